"""Whether a stream has drifted from what its model was taught, so that an `adapt` is due.

An untaught activity and a moved sensor both give unfamiliar windows. But one activity lies nearest to one label,
however long it lasts, whereas a moved sensor or a changed room makes one label after another unfamiliar.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from harstream_common.schema import schema_of
from harstream_models.features.filters import averages
from harstream_models.model import Arrays, Floats
from harstream_models.recipe import Recipe

# Each of these counts windows. There are 120 to a minute at the usual hop.
MEMORY = 600
TO_LOSE, TO_REGAIN = 40, 60  # A label is lost by so many unfamiliar windows, and all are regained by so many others.
TO_CHANGE = 30  # The label that is being lost changes only when another has led by so many.
LOST_LABELS = 3  # With fewer labels lost, unfamiliar windows count for less.
DRIFTED_ABOVE, SETTLED_BELOW = 0.5, 0.35

GROUPS_PER_LINK, MOST_GROUPS = 12, 24
PROFILES_PER_TAKE, KEPT_PROFILES = 4, 16  # Of each label.
LEAST_SPREAD = 0.011  # No profile is trusted to repeat more closely than this share of the mean amplitude.
CHANGED = 1.5  # The distance of a profile, in standard deviations, at which the room has changed.
FRAGILE = 7.0  # Labels further apart than this survive a larger change, as the square of their distance.
TINY = np.float32(1e-20)


class DriftMonitor:
    """Of one stream under one version of a model."""

    def __init__(self) -> None:
        self.level, self.alarm = 0.0, False
        self._share = 0.0  # Of recent windows that were unfamiliar.
        self._lost: dict[int, float] = {}  # From 0 to 1, by label.
        self._losing = self._lead = 0

    def observe(
        self, recipe: Recipe, probabilities: Sequence[float], novelty: float, moving: bool, room_change: float | None
    ) -> None:
        """`room_change` is None for a model without a `Room`."""
        # A still room is `unknown` unless it was taught, and so is the time between gestures. Neither is drift.
        if recipe.gesture or not probabilities or (recipe.sensor.level_misleads and not moving and novelty > 1):
            return
        unfamiliar = novelty > recipe.sensor.drift_novelty if room_change is None else novelty > 1 or room_change > 1
        if unfamiliar:
            self._lose(probabilities.index(max(probabilities)))
        elif self._lost:
            self._lost = {label: lost - lost / TO_REGAIN for label, lost in self._lost.items() if lost > 0.01}
        self._share += (unfamiliar - self._share) / MEMORY
        needed = max(2, min(len(probabilities), LOST_LABELS))
        self.level = self._share * min(1, sum(self._lost.values()) / needed) ** 1.5
        self.alarm = self.level > (SETTLED_BELOW if self.alarm else DRIFTED_ABOVE)

    def _lose(self, best: int) -> None:
        """An activity between two labels flickers between them, so the loss goes to the one that leads."""
        if best == self._losing:
            self._lead = min(self._lead + 1, TO_CHANGE)
        elif self._lead:
            self._lead -= 1
        else:
            self._losing = best
        lost = self._lost.get(self._losing, 0)
        self._lost[self._losing] = lost + (1 - lost) / TO_LOSE


class Room:
    """How far a CSI window's mean amplitudes lie from those of the lessons. Above 1, the room has changed.

    The features leave this profile out, so a changed room costs accuracy long before it makes windows `unknown`.
    A model's part "room" holds a few profiles of each label, which never reach the head.
    """

    def __init__(self, profiles: Floats, channels: tuple[str, ...], nearest: float) -> None:
        """`nearest` is the distance between the model's two nearest labels."""
        self._channels, centre = channels, profiles.mean(0)
        size, away = len(centre), profiles - centre
        covariance = away.T @ away / max(1, len(away) - 1) + LEAST_SPREAD**2 * np.eye(size)
        edge = CHANGED * max(1, nearest / FRAGILE) ** 2 * np.sqrt(size)
        # A profile's mean is 1, so one matrix both takes the centre away and whitens.
        whiten = (np.eye(size) - centre / size) @ np.linalg.inv(np.linalg.cholesky(covariance)).T
        self._whiten = (whiten / edge).astype(np.float32)

    @staticmethod
    def is_known(part: Arrays, labels: int) -> bool:
        """A model that began without profiles gains them label by label, and a few labels' would seem too alike."""
        return 2 * len(np.unique(part["label"])) > labels

    def changes(self, windows: Floats) -> Floats:
        away = _profiles(windows, self._channels) @ self._whiten
        changes: Floats = np.sqrt(np.vecdot(away, away))
        return changes


def room_after(
    part: Arrays | None, shown: Iterable[tuple[int, Floats, int]], channels: tuple[str, ...], *, adapting: bool
) -> Arrays:
    """The part "room" after a lesson, from each shown label with its windows and its number of takes."""
    rows = {int(label): part["profile"][part["label"] == label] for label in np.unique(part["label"])} if part else {}
    for label, windows, takes in shown:
        count = min(PROFILES_PER_TAKE * takes, KEPT_PROFILES, len(windows))
        stretches = np.array_split(_profiles(windows, channels), count)
        earlier = [] if adapting else list(rows.get(label, ()))
        rows[label] = np.array([*earlier, *(stretch.mean(0) for stretch in stretches)][-KEPT_PROFILES:])
    labels = np.repeat(list(rows), [len(profiles) for profiles in rows.values()])
    return {"label": labels, "profile": np.concatenate(list(rows.values()))}


def _profiles(windows: Floats, channels: tuple[str, ...]) -> Floats:
    """Each window's amplitude in groups of subcarriers, as a multiple of their mean."""
    over_time, groups = _averages(windows.shape[1], channels)
    amplitudes = np.exp(np.minimum(over_time @ windows, 20)) @ groups + TINY
    profiles: Floats = amplitudes * (groups.shape[1] / np.add.reduce(amplitudes, 1, keepdims=True))
    return profiles


@lru_cache(maxsize=64)
def _averages(samples: int, channels: tuple[str, ...]) -> tuple[Floats, Floats]:
    """The average over time, which also turns decibels into natural logarithms, and that over each group."""
    links = schema_of(channels).links
    per_link = int(np.clip(MOST_GROUPS // len(links), 1, GROUPS_PER_LINK))
    groups = [group for link in links for group in np.array_split(link, min(per_link, len(link)))]
    return np.full(samples, np.log(10) / 20 / samples, np.float32), averages(groups, len(channels)).T.copy()
