"""What one immutable version of a model consists of."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from harstream_models import UNKNOWN
from harstream_models.errors import ModelError
from harstream_models.recipe import Recipe

Floats = NDArray[np.floating[Any]]
Arrays = dict[str, NDArray[Any]]


class Card(msgspec.Struct, frozen=True, kw_only=True):
    """The only place where label names are kept. Arrays refer to a label by its position here."""

    recipe: Recipe
    channels: tuple[str, ...]
    labels: tuple[str, ...]
    method: str  # The method that `train` used.
    senders: tuple[str, ...] = ()  # The CSI senders whose signal taught it, where the recordings name them.


@dataclass(frozen=True, eq=False)
class Version:
    """`graph` is an ONNX model from windows to features. Of the parts in `arrays`, serving needs only "head"."""

    card: Card
    graph: bytes
    arrays: dict[str, Arrays]


def check_label(label: str) -> None:
    if not label.strip():
        raise ModelError("a label cannot be empty")
    if label.strip().casefold() == UNKNOWN:
        raise ModelError(f"the label '{label}' is reserved for activities that the model was not taught")
