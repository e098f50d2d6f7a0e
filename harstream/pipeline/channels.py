"""Finds a model's channels among a source's, and notices those that die while the rest go on."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harstream.errors import HarstreamError
from harstream_adapters.formats.table.ranges import abridged
from harstream_common.schema import schema_of, stem_and_unit
from harstream_models.model import Floats
from harstream_models.recipe import Recipe

NAMED_IN_FULL = 12
ROUNDING = 2e-6  # Resampling moves a constant by less than this share of itself.
MOVEMENT = 0.2  # This share of an everyday movement's size spans many steps of even a coarse sensor.
DEAD_AFTER_S = 7.5  # An axis is dead once it has not followed this much movement.
MAGNETOMETER_DEAD_AFTER_S = 30  # A magnetometer is slow, and follows only turns.
_ACCELERATION = re.compile(r"(?P<place>.+_)?(?P<sensor>acc|linacc|gravity)(?P<axis>_[xyz](?: \(.+\))?)")
# Acceleration is linear acceleration plus gravity, so any two give the third: the first, and the second with a sign.
_DERIVED = {"acc": ("linacc", "gravity", 1), "linacc": ("acc", "gravity", -1), "gravity": ("acc", "linacc", -1)}


class Selection(NamedTuple):
    """How a model's channels are made from a source's."""

    columns: NDArray[np.intp]
    addends: list[tuple[int, int, int]]  # A channel that is derived, the column that is added to it, and its sign.
    absent: list[int]  # The channels of a fused stream's absent sources.

    def of(self, values: Floats) -> Floats:
        chosen = values.take(self.columns, axis=1)
        for channel, column, sign in self.addends:
            chosen[:, channel] += sign * values[:, column]
        if self.absent:
            chosen[:, self.absent] = np.nan
        return chosen


@lru_cache(maxsize=64)
def pick(
    offered: tuple[str, ...], wanted: tuple[str, ...], *, exactly: bool, absent: tuple[str, ...] = ()
) -> Selection | None:
    """None if the two are already the same. `absent` names the sources that a fused stream lacks."""
    if offered == wanted:
        return None
    place = {name.casefold(): column for column, name in enumerate(offered)}
    prefixes = tuple(f"{source}_" for source in absent)
    found, missing = Selection(np.zeros(len(wanted), np.intp), [], []), []
    for channel, name in enumerate(wanted):
        if name.casefold() in place:
            found.columns[channel] = place[name.casefold()]
        elif name.casefold().startswith(prefixes):
            found.absent.append(channel)
        elif terms := _terms(name.casefold(), place):
            found.columns[channel] = terms[0]
            found.addends.append((channel, *terms[1:]))
        else:
            missing.append(name)
    if missing or (exactly and place.keys() - {name.casefold() for name in wanted}):
        message = f"the model has the channels {listed(wanted)}, but the data has {listed(offered)}"
        if missing and len(wanted) > NAMED_IN_FULL:
            message += f"; it lacks {listed(missing)}"
        raise HarstreamError("bad_input", "; ".join([message, *_advice(missing, offered, wanted)]))
    return found


def _terms(name: str, place: dict[str, int]) -> tuple[int, int, int] | None:
    """The two columns from which an acceleration can be derived, and the sign of the second."""
    if not (match := _ACCELERATION.fullmatch(name)):
        return None
    *sensors, sign = _DERIVED[match["sensor"]]
    first, second = (place.get(f"{match['place'] or ''}{sensor}{match['axis']}") for sensor in sensors)
    return None if first is None or second is None else (first, second, int(sign))


def _advice(missing: list[str], offered: tuple[str, ...], wanted: tuple[str, ...]) -> Iterator[str]:
    """The settings that would make the missing channels out of those that are offered."""
    if _found_among(missing, offered, have_units=False):
        yield (
            "the data states no units: give them with `units` (--units acc=g,gyro=deg/s), "
            "or for Sensor Logger with `platform` (--platform ios, or android)"
        )
    if _found_among(missing, offered, have_units=True):
        yield "the model was taught with no units: leave out `units`, or for Sensor Logger set `platform` to unknown"
    if any(name.startswith("column_") for name in (*missing, *offered)):
        yield "one of them had no header: name the values on a line with `columns`"
    if missing and not schema_of(wanted).receivers:
        signal = shlex.quote(",".join(abridged(wanted)))
        yield f"if the model was taught on this table's columns, choose them with `signal` (--signal {signal})"


def _found_among(missing: list[str], offered: tuple[str, ...], *, have_units: bool) -> bool:
    """Whether the offered channels that have units, or have none, hold a missing one of the other sort."""
    theirs, ours = ([stem_and_unit(name.casefold()) for name in names] for names in (offered, missing))
    stems = {stem: column for column, (stem, unit) in enumerate(theirs) if bool(unit) == have_units}
    return any(stem in stems or _terms(stem, stems) for stem, unit in ours if bool(unit) != have_units)


def listed(channels: Sequence[str]) -> str:
    if len(channels) <= NAMED_IN_FULL:
        return f"[{', '.join(channels)}]"
    return f"[{', '.join(channels[:3])}, ..., {', '.join(channels[-2:])}] ({len(channels)} in all)"


class Place(NamedTuple):
    """The motion sensors that move together."""

    columns: NDArray[np.intp]
    thresholds: Floats  # The range in a window above which a channel shows that its place moves.
    calibrated: bool  # Whether any of them has a known unit.


class DeadChannels:
    """One value is no fault by itself: a coarse sensor at rest, and a gyroscope that zeroes itself, give just that.

    So an axis is dead only once it has kept its value while its place was moving. A radio always has noise, so it is
    dead if all its subcarriers keep their values. A single subcarrier, RSSI or any other channel may well be constant.
    """

    def __init__(self, recipe: Recipe, channels: tuple[str, ...]) -> None:
        self.names: tuple[str, ...] = ()
        self._channels, self._window_s = channels, recipe.window_s
        self._every = self._wait = max(1, round(recipe.window_s / recipe.hop_s))
        self._dead_after_s, thresholds = np.full((2, len(channels)), [[DEAD_AFTER_S], [np.inf]])
        schema, places = schema_of(channels), defaultdict[str, list[int]](list)
        for triad in schema.triads if recipe.sensor.clocked else ():
            places[triad.place] += triad.columns
            if triad.sensor == "mag":
                self._dead_after_s[list(triad.columns)] = MAGNETOMETER_DEAD_AFTER_S
            elif triad.typical:
                thresholds[list(triad.columns)] = MOVEMENT * triad.typical
        radios = [list(receiver.subcarriers) for receiver in schema.receivers]
        self._places = [
            Place(np.array(own), thresholds[own], bool(np.isfinite(thresholds[own]).any())) for own in places.values()
        ]
        # If a stream's only sensor is a dead radio, its windows are reported as stuck instead.
        self._radios = radios if len(radios) + len(places) > 1 else []
        self._judged = np.array([column for own in (*places.values(), *self._radios) for column in own], np.intp)
        self._unmoved_s = np.zeros(len(channels))
        self._values: Floats = np.zeros(len(channels), np.float32)

    def observe(self, window: Floats, *, moving: bool) -> None:
        """Skips windows that overlap the last one. `moving` is the model's verdict, for sensors with no known unit."""
        self._wait -= 1
        if self._wait or not len(self._judged):
            return
        self._wait, last = self._every, window[-1]
        slack = ROUNDING * np.abs(last)
        flat = np.abs(last - window[0]) <= slack
        if not flat[self._judged].any():  # Nearly always, the two ends show that every channel lives.
            self._unmoved_s[:], self.names = 0, ()
            return
        ranges = np.ptp(window, axis=0)
        flat = ranges <= slack
        self._unmoved_s[np.abs(last - self._values) > slack] = 0
        for columns, thresholds, calibrated in self._places:
            moved = (ranges[columns] > thresholds).any() if calibrated else moving and not flat[columns].all()
            if moved:
                self._unmoved_s[columns] += self._window_s
        for radio in self._radios:
            self._unmoved_s[radio] = DEAD_AFTER_S if flat[radio].all() else 0
        self._unmoved_s[~flat], self._values = 0, last.copy()
        self.names = tuple(self._channels[column] for column in np.flatnonzero(self._unmoved_s >= self._dead_after_s))
