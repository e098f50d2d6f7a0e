"""Finds a model's channels among a source's, and notices those that die while the rest go on."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harstream.errors import HarstreamError
from harstream_common.schema import schema_of
from harstream_models.model import Floats
from harstream_models.recipe import Recipe

NAMED_IN_FULL = 12
ABSENT = -1
ROUNDING = 2e-6  # Resampling moves a constant by less than this share of itself.
MOVEMENT = 0.2  # This share of an everyday movement's size spans many steps of even a coarse sensor.
DEAD_AFTER_S = 7.5  # An axis is dead once it has not followed this much movement.
MAGNETOMETER_DEAD_AFTER_S = 30  # A magnetometer is slow, and follows only turns.


@lru_cache(maxsize=64)
def pick(
    offered: tuple[str, ...], wanted: tuple[str, ...], *, exactly: bool, absent: tuple[str, ...] = ()
) -> NDArray[np.intp] | None:
    """The columns that hold the wanted channels, or None if the two are already the same.

    Those of a fused stream's `absent` sources are ABSENT.
    """
    if offered == wanted:
        return None
    place = {name.casefold(): column for column, name in enumerate(offered)}
    prefixes = tuple(f"{source}_" for source in absent)
    place = {name.casefold(): ABSENT for name in wanted if name.casefold().startswith(prefixes)} | place
    missing = [name for name in wanted if name.casefold() not in place]
    if missing or (exactly and len(place) != len({name.casefold() for name in wanted})):
        message = f"the model has the channels {listed(wanted)}, but the data has {listed(offered)}"
        if missing and len(wanted) > NAMED_IN_FULL:
            message += f"; it lacks {listed(missing)}"
        if any(name.partition(" (")[0].casefold() in place for name in missing):
            message += "; the data states no units: give them with `units` (--units acc=g,gyro=deg/s)"
        if any(name.startswith("column_") for name in (*missing, *offered)):
            message += "; one of them had no header: name the values on a line with `columns`"
        raise HarstreamError("bad_input", message)
    return np.array([place[name.casefold()] for name in wanted])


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
