"""What the channels' names say about them. Later stages ask here, and parse no names themselves."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from harstream_common.axes import SENSORS, spellings, words_of

GRAVITY = 9.80665
# The size of an everyday movement in each unit. Recordings arrive in the first three; arrays may state the others.
TYPICAL = {"m/s^2": GRAVITY, "rad/s": 2.0, "uT": 50.0, "g": 1.0, "deg/s": math.degrees(2.0)}

_AXIS = re.compile(rf"(?:(?P<place>.+)_)?(?P<sensor>{'|'.join(SENSORS)})_(?P<axis>[xyz])")
_UNIT = re.compile(r"(?P<stem>.*?)(?: ?[(\[](?P<unit>[^()\[\]]*)[)\]])?", re.DOTALL)
_SUBCARRIER = re.compile(r"(?P<link>(?:(?P<receiver>.+)_)?rx\d+_tx\d+|.+)_tone-?\d+ \(dB\)")
_RSSI = re.compile(r"(?:(?P<receiver>.+)_)?rssi \(dBm\)")

Columns = tuple[int, ...]


@dataclass(frozen=True)
class Triad:
    """One sensor's x, y and z."""

    place: str
    sensor: str  # acc, linacc, gyro, mag or gravity.
    unit: str  # Empty where the names state none.
    columns: Columns

    @property
    def typical(self) -> float | None:
        """The size of an everyday movement, or None where the unit is not known."""
        return TYPICAL.get(self.unit)

    @property
    def unit_suffix(self) -> str:
        return f" ({self.unit})" if self.unit else ""


@dataclass(frozen=True)
class Receiver:
    """One source of CSI. It has a name only in a fused stream."""

    name: str
    links: tuple[Columns, ...]  # The subcarriers of each pair of antennas.
    rssi: Columns  # One column, or none.

    @property
    def subcarriers(self) -> Columns:
        return tuple(column for link in self.links for column in link)

    @property
    def columns(self) -> Columns:
        return self.subcarriers + self.rssi


@dataclass(frozen=True)
class Schema:
    channels: tuple[str, ...]
    triads: tuple[Triad, ...]
    receivers: tuple[Receiver, ...]
    rssi: Columns  # Also of sources that send no CSI.
    others: Columns  # Whatever is no axis of a triad, no subcarrier and no RSSI.
    # A device's own estimates of gravity. They measure nothing new, so they are among `others` and not `triads`.
    gravities: tuple[Triad, ...]

    @property
    def places(self) -> dict[str, dict[str, Triad]]:
        """For each place, by sensor, all the vectors that turn together."""
        places: dict[str, dict[str, Triad]] = {}
        for triad in self.triads + self.gravities:
            places.setdefault(triad.place, {})[triad.sensor] = triad
        return places

    @property
    def links(self) -> tuple[Columns, ...]:
        return tuple(link for receiver in self.receivers for link in receiver.links)

    @property
    def subcarriers(self) -> Columns:
        return tuple(column for link in self.links for column in link)

    @property
    def summary(self) -> str:
        """The first few names, for a message."""
        return ", ".join(self.channels if len(self.channels) <= 6 else (*self.channels[:6], "..."))

    def select(self, columns: Iterable[int]) -> "Schema":
        return schema_of(tuple(self.channels[column] for column in columns))


@lru_cache(maxsize=64)
def schema_of(channels: tuple[str, ...]) -> Schema:
    axes: dict[tuple[str, str, str], dict[str, int]] = {}
    links: dict[str, dict[str, list[int]]] = {}
    rssi: dict[str, int] = {}
    for column, name in enumerate(channels):
        if match := _SUBCARRIER.fullmatch(name):
            links.setdefault(match["receiver"] or "", {}).setdefault(match["link"], []).append(column)
        elif match := _RSSI.fullmatch(name):
            rssi[match["receiver"] or ""] = column
        elif found := _axis(name):
            axes.setdefault(found[:3], {})[found[3]] = column
    vectors = [Triad(*key, (own["x"], own["y"], own["z"])) for key, own in axes.items() if len(own) == 3]
    triads = tuple(one for one in vectors if one.sensor != "gravity")
    gravities = tuple(one for one in vectors if one.sensor == "gravity")
    receivers = tuple(
        Receiver(name, tuple(map(tuple, own.values())), (rssi[name],) if name in rssi else ())
        for name, own in links.items()
    )
    claimed = {*rssi.values()}.union(*(one.columns for one in triads), *(one.columns for one in receivers))
    others = tuple(column for column in range(len(channels)) if column not in claimed)
    return Schema(channels, triads, receivers, tuple(rssi.values()), others, gravities)


def stem_and_unit(name: str) -> tuple[str, str]:
    """The unit is empty where the name states none."""
    parts = _UNIT.fullmatch(name)
    assert parts  # Every text matches.
    return parts["stem"], parts["unit"] or ""


def _axis(name: str) -> tuple[str, str, str, str] | None:
    """The place, sensor, unit and axis of a name as recordings have it, or of a plain one such as `ax` or `Acc X`."""
    stem, unit = stem_and_unit(name)
    if match := _AXIS.fullmatch(stem):
        return match["place"] or "", match["sensor"], unit, match["axis"]
    found = next((one for one in spellings(words_of(stem)) if one.sensor and not one.suffix), None)
    return (found.place, found.sensor, unit, found.axis) if found else None
