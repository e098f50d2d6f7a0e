"""What one immutable version of a model consists of."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET, structs
from numpy.typing import NDArray

from harstream_models import UNKNOWN, ModelError
from harstream_models.plugins import CLOSED_FORM, ENCODERS, FEATURES, METHODS, NO_ENCODER
from harstream_models.recipe import Recipe

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Arrays = dict[str, NDArray[Any]]

INPUT, OUTPUT = "windows", "features"  # The two ends of a model's graph.
PRETRAINED = "pretrain"  # Stands for the method in the result of Cosmo's unlabelled stage.
NO_LABEL_YET = "the model has no label yet, so all is `unknown` already; teach an activity first"


class ModelMetadata(msgspec.Struct, frozen=True, kw_only=True):
    """The only place where label names are kept. Arrays refer to a label by its position here."""

    recipe: Recipe
    channels: tuple[str, ...]
    labels: tuple[str, ...]
    method: str  # The method that `train` used.
    counter_examples: bool = False  # Whether it has been shown ordinary life.
    senders: tuple[str, ...] = ()  # The CSI senders whose signal taught it, where the recordings name them.


@dataclass(frozen=True, eq=False)
class Model:
    """`graph` is the features and the encoder, as one ONNX model. Serving reads the parts "head" and "bearings".

    A part that has an array "label" holds rows that belong to those labels, and `forget` removes them with the label.
    """

    metadata: ModelMetadata
    graph: bytes
    arrays: dict[str, Arrays]


def check_label(label: str) -> None:
    if not label.strip():
        raise ModelError("a label cannot be empty")
    if label.strip().casefold() == UNKNOWN:
        raise ModelError(f"the label '{label}' is reserved for activities that the model was not taught")


def position_of(label: str, metadata: ModelMetadata) -> int:
    if label not in metadata.labels:
        raise ModelError(f"the model does not know '{label}'; it knows {', '.join(metadata.labels) or 'no label yet'}")
    return metadata.labels.index(label)


def without_plugins(metadata: ModelMetadata) -> ModelMetadata:
    """Metadata that names only what is built in, so that a model from elsewhere can never cause an import.

    The graph holds all that the plug-ins computed. So the model answers as before, and learns in closed form.
    """
    recipe, method = structs.replace(metadata.recipe, plugins=UNSET), metadata.method
    if (
        recipe.features not in (UNSET, *FEATURES.built_in)
        or recipe.network not in (NO_ENCODER, *ENCODERS.built_in)
        or method not in (PRETRAINED, *METHODS.built_in)
    ):
        recipe = structs.replace(recipe, features=UNSET, network=NO_ENCODER)
        method = PRETRAINED if method == PRETRAINED else CLOSED_FORM
    return structs.replace(metadata, recipe=recipe, method=method)


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    """The inverse of `prefixed`. It leaves out arrays with other names."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
