"""Turns what `Recognizer` is given, arrays or paths with their labels, into recordings."""

import os
from collections.abc import Set
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
from msgspec import structs

from harstream import names
from harstream.datasets.arrays import ArrayLayout, ArrayReader, LabelType, as_signals, label_names
from harstream.datasets.lessons import with_events
from harstream.datasets.recordings import Decoded, Recording, naming
from harstream.errors import HarstreamError
from harstream.protocol.requests import Attachment
from harstream.store.bundle import ARRAYS, Bundle
from harstream_common.schema import schema_of
from harstream_models.recipe import Recipe

LAYOUT_PART = "array_layout"


def as_recordings(signals: Any, reader: ArrayReader, noun: str = "signal") -> list[Recording]:
    found = []
    for number, signal in enumerate(as_signals(signals)):
        if isinstance(signal, str | os.PathLike):
            found.append(Recording(Attachment(name=names.printable(str(signal))), Path(signal)))
        else:
            with naming(name := f"{noun} {number}"):
                found.append(Recording(Attachment(name=name), Decoded(reader.read(signal))))
    return found


def as_lesson(found: list[Recording], labels: Any, events: Any, domains: Any) -> tuple[list[Recording], LabelType]:
    """The recordings with their labels, and the type in which those were given. `events` is a label, or several."""
    if not found:
        raise HarstreamError("bad_input", "there are no signals to learn from")
    taught, label_type = label_names(labels, len(found))
    groups = [""] * len(found) if domains is None else label_names(domains, len(found))[0]
    found = [
        Recording(structs.replace(one.about, label=names.answer(label)), one.content, group)
        for one, label, group in zip(found, taught, groups, strict=True)
    ]
    marked = np.ravel(np.array(list(events) if isinstance(events, Set) else events, object))
    return with_events(found, label_names(marked, len(marked))[0]), label_type


def require_full_features(recipe: Recipe, channels: tuple[str, ...]) -> None:
    if channels and recipe.features is msgspec.UNSET and (shortfall := recipe.sensor.shortfall(schema_of(channels))):
        raise HarstreamError("bad_input", shortfall)


def stored_layout(bundle: Bundle) -> ArrayLayout | None:
    part = bundle.files.get(LAYOUT_PART + ARRAYS)
    return None if part is None else ArrayLayout.from_part(safetensors.numpy.load(part))
