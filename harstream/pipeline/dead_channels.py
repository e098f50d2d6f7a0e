"""Finds channels that have died while the rest of their stream goes on."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harstream_common.schema import schema_of
from harstream_models.model import Floats
from harstream_models.recipe import Recipe

ROUNDING = 2e-6  # Resampling moves a constant by less than this share of itself.
MOVEMENT = 0.2  # Of an everyday movement's size: many steps of even a coarse sensor.
PATIENCE_S = 7.5  # Of movement that a channel does not follow.
MAGNETOMETER_PATIENCE_S = 30  # It is slow, and follows only turns.


class Place(NamedTuple):
    """The motion sensors that move together."""

    columns: NDArray[np.intp]
    thresholds: Floats  # The range in a window above which a channel shows that its place moves.
    calibrated: bool  # Whether any of them has a known unit.


class DeadChannels:
    """One value is no fault by itself: a coarse sensor at rest, and a gyroscope that zeroes itself, give just that.

    So an axis is dead only once it has kept its value while its place was moving. A radio always has noise, so its
    tones are dead if all of them keep their values. Single tones, RSSI and any other channel may well be constant.
    """

    def __init__(self, recipe: Recipe, channels: tuple[str, ...]) -> None:
        self.names: tuple[str, ...] = ()
        self._channels, self._window_s = channels, recipe.window_s
        self._every = self._wait = max(1, round(recipe.window_s / recipe.hop_s))
        self._patience_s, thresholds = np.full((2, len(channels)), [[PATIENCE_S], [np.inf]])
        schema, places = schema_of(channels), defaultdict[str, list[int]](list)
        for triad in schema.triads if recipe.sensor.clocked else ():
            places[triad.place] += triad.columns
            if triad.sensor == "mag":
                self._patience_s[list(triad.columns)] = MAGNETOMETER_PATIENCE_S
            elif triad.typical:
                thresholds[list(triad.columns)] = MOVEMENT * triad.typical
        radios = [list(receiver.subcarriers) for receiver in schema.receivers]
        self._places = [
            Place(np.array(own), thresholds[own], bool(np.isfinite(thresholds[own]).any())) for own in places.values()
        ]
        # A stream that is one radio alone is stuck as a whole, which its windows say.
        self._radios = radios if len(radios) + len(places) > 1 else []
        self._judged = np.array([column for own in (*places.values(), *self._radios) for column in own], np.intp)
        self._unmoved_s = np.zeros(len(channels))
        self._values: Floats = np.zeros(len(channels), np.float32)

    def observe(self, window: Floats, *, moving: bool) -> None:
        """Overlapping windows are passed over. `moving` is the model's verdict, for sensors with no known unit."""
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
            if (ranges[columns] > thresholds).any() if calibrated else moving and not flat[columns].all():
                self._unmoved_s[columns] += self._window_s
        for radio in self._radios:
            self._unmoved_s[radio] = PATIENCE_S if flat[radio].all() else 0
        self._unmoved_s[~flat], self._values = 0, last.copy()
        self.names = tuple(self._channels[column] for column in np.flatnonzero(self._unmoved_s >= self._patience_s))
