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
from harstream_models.settings import Knobs

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Arrays = dict[str, NDArray[Any]]

INPUT, OUTPUT = "windows", "features"  # The two ends of a model's graph.
EVENTS, DETECTORS = "events", "detectors"  # The parts of a model with events. Serving reads the second.
PRETRAINED = "pretrain"  # Stands for the method in the result of Cosmo's unlabelled stage.


class ModelMetadata(msgspec.Struct, frozen=True, kw_only=True):
    """The only place where label names are kept. Arrays refer to a label by its position here."""

    recipe: Recipe
    channels: tuple[str, ...]
    labels: tuple[str, ...]  # The activities.
    method: str  # The method that `train` used.
    counter_examples: bool = False  # Whether it has been shown ordinary life.
    senders: tuple[str, ...] = ()  # The CSI senders whose signal taught it, where the recordings name them.
    events: tuple[str, ...] = ()
    knobs: dict[str, Knobs] = {}  # Of the labels that have had one turned.

    @property
    def all_labels(self) -> tuple[str, ...]:
        return self.labels + self.events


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
    """Events come after the activities."""
    if label not in (known := metadata.all_labels):
        raise ModelError(f"the model does not know '{label}'; it knows {', '.join(known) or 'no label yet'}")
    return known.index(label)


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
