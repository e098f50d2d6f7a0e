"""What the channels' names say about them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harstream_models.errors import ModelError
from harstream_models.version import Floats

GRAVITY = 9.80665
# The size of an everyday movement in each canonical unit.
TYPICAL = {"m/s^2": GRAVITY, "rad/s": 2.0, "uT": 50.0}

_AXIS = re.compile(r"(?:(?P<place>.+)_)?(?P<sensor>acc|linacc|gyro|mag)_(?P<axis>[xyz])(?: \((?P<unit>.*)\))?")
_TONE = re.compile(r"(?P<link>.+)_tone-?\d+ \(dB\)")


@dataclass(frozen=True)
class Triad:
    """One sensor's x, y and z."""

    place: str
    sensor: str
    columns: tuple[int, int, int]
    typical: float | None  # None where the unit is not known.


def triads(channels: Sequence[str]) -> list[Triad]:
    found: dict[tuple[str, str, str], dict[str, int]] = {}
    for column, name in enumerate(channels):
        if match := _AXIS.fullmatch(name):
            found.setdefault((match["place"] or "", match["sensor"], match["unit"]), {})[match["axis"]] = column
    return [
        Triad(place, sensor, (axes["x"], axes["y"], axes["z"]), TYPICAL.get(unit))
        for (place, sensor, unit), axes in found.items()
        if len(axes) == 3
    ]


def links(channels: Sequence[str]) -> list[list[int]]:
    """The columns of each CSI antenna pair, in the order of their tones."""
    found: dict[str, list[int]] = {}
    for column, name in enumerate(channels):
        if match := _TONE.fullmatch(name):
            found.setdefault(match["link"], []).append(column)
    if not found:
        raise ModelError(
            f"a CSI recipe needs CSI, but the channels are {', '.join(channels[:6])}; try `imu` or `table`"
        )
    return list(found.values())


def tone_groups(channels: Sequence[str], per_link: int) -> Floats:
    """A matrix [channels, groups] that averages neighbouring tones, which carry the same signal and separate noise."""
    groups = [group for link in links(channels) for group in np.array_split(link, min(per_link, len(link)))]
    return averages(groups, len(channels)).T


def averages(groups: Sequence[Sequence[int] | np.ndarray], size: int) -> Floats:
    """A matrix [groups, size] whose rows each average one group."""
    matrix = np.zeros((len(groups), size), np.float32)
    for row, group in zip(matrix, groups, strict=True):
        row[group] = 1 / len(group)
    return matrix


def segments(count: int, size: int) -> Floats:
    """A matrix [count, size] that averages consecutive stretches."""
    return averages(np.array_split(np.arange(size), count), size)
