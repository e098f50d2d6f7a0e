"""Changes to a version that need no lesson."""

from dataclasses import replace

import msgspec
import numpy as np

from harstream_models.errors import ModelError
from harstream_models.knowledge import Knowledge
from harstream_models.version import Arrays, Card, Version, check_label


def forget(version: Version, label: str) -> Version:
    card = version.card
    gone = position_of(label, card)
    kept = np.delete(np.arange(len(card.labels)), gone)
    knowledge = Knowledge.from_parts(version.arrays).for_labels(kept)
    card = msgspec.structs.replace(card, labels=tuple(card.labels[position] for position in kept))
    purged = {name: _without(part, gone) for name, part in version.arrays.items() if "label" in part}
    return Version(card, version.graph, version.arrays | purged | knowledge.parts(card.recipe))


def _without(part: Arrays, gone: int) -> Arrays:
    """A part whose rows belong to labels, such as the replay memory, less one label's rows."""
    rest = {name: array[part["label"] != gone] for name, array in part.items()}
    return rest | {"label": rest["label"] - (rest["label"] > gone)}


def rename(version: Version, old: str, new: str) -> Version:
    labels = list(version.card.labels)
    check_label(new)
    if new in labels:
        raise ModelError(f"the model already knows '{new}'; choose another name, or `forget` it first")
    labels[position_of(old, version.card)] = new
    return replace(version, card=msgspec.structs.replace(version.card, labels=tuple(labels)))


def position_of(label: str, card: Card) -> int:
    if label not in card.labels:
        raise ModelError(f"the model does not know '{label}'; it knows {', '.join(card.labels) or 'no label yet'}")
    return card.labels.index(label)
