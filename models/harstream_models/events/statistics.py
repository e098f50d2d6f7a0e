"""All that a model keeps for its events: Gaussians that add up over lessons. Dropping a label's removes it exactly."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from harstream_models import UNKNOWN
from harstream_models.model import Arrays, Floats, ModelMetadata


class Aspect(IntEnum):
    """What a Gaussian is of. The numbers are stored."""

    PEAK = 0  # The features of a demonstration around its peak.
    CENTRE = 1  # Those around its centre.
    OPENING = 2  # Those of the first in a run of repetitions.
    FOLLOWING = 3  # Those of a later one.
    OTHER = 4  # Those of every other peak. An activity and ordinary life have no others.
    STRENGTH = 5  # The logarithm of the envelope at a demonstration's peak.
    OTHER_STRENGTH = 6
    DURATION = 7  # The logarithm of a demonstration's seconds.
    SECONDS = 8  # Its count is the length of the signal that the label's other peaks come from.
    MISTAKEN = 9  # The features at which an event fired, and which a correction has given to this label.


class Key(NamedTuple):
    label: str
    aspect: Aspect
    sensor: int = 0
    scale: int = 0  # A position in the sensor's `scales_s`.


@dataclass(frozen=True, eq=False)
class Gaussian:
    count: float  # A demonstration counts 1, however many augmented copies it has.
    mean: Floats
    covariance: Floats

    @classmethod
    def of(cls, rows: Floats, weights: Floats) -> Self:
        shares = weights / weights.sum(dtype=float)
        away = rows - (mean := shares @ rows)
        return cls(float(weights.sum()), mean, away.T * shares @ away)

    def __add__(self, other: Self) -> Self:
        share, apart = other.count / (self.count + other.count), other.mean - self.mean
        covariance = (1 - share) * (self.covariance + share * np.outer(apart, apart)) + share * other.covariance
        return type(self)(self.count + other.count, self.mean + share * apart, covariance)


Statistics = dict[Key, Gaussian]


def merged(earlier: Statistics, later: Statistics) -> Statistics:
    return earlier | {key: earlier[key] + own if key in earlier else own for key, own in later.items()}


def to_part(statistics: Statistics, metadata: ModelMetadata) -> Arrays:
    """Each row of "keys" ends with its Gaussian's size. "values" has the count, mean and covariance of each in turn."""
    owners = {label: number for number, label in _owners(metadata).items()}
    keys = [(owners[key.label], *key[1:], len(own.mean)) for key, own in statistics.items()]
    values = [np.r_[own.count, own.mean, own.covariance[np.triu_indices(len(own.mean))]] for own in statistics.values()]
    return {"keys": np.array(keys, np.int32), "values": np.concatenate(values, dtype=np.float32)}


def from_part(part: Arrays, metadata: ModelMetadata) -> Statistics:
    owners, values, statistics = _owners(metadata), part["values"].astype(float), Statistics()
    for owner, aspect, sensor, scale, size in part["keys"].tolist():
        count, mean, triangle, values = np.split(values, np.cumsum([1, size, size * (size + 1) // 2]))
        if len(triangle) != size * (size + 1) // 2 or count.item() <= 0:
            raise ValueError("a Gaussian is incomplete")
        covariance, upper = np.empty((size, size)), np.triu_indices(size)
        covariance[upper] = covariance.T[upper] = triangle
        statistics[Key(owners[owner], Aspect(aspect), sensor, scale)] = Gaussian(count.item(), mean, covariance)
    return statistics


def _owners(metadata: ModelMetadata) -> dict[int, str]:
    """Activities count up from 0 and events down from -2, so that a new label changes no other's number."""
    events = {-1 - number: label for number, label in enumerate((UNKNOWN, *metadata.events))}
    return dict(enumerate(metadata.labels)) | events
