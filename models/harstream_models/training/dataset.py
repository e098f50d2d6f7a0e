"""A lesson, and the windows that are chosen from it. Their number is bounded, however long the lesson is."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from harstream_models import UNKNOWN
from harstream_models.events.scenes import Scene
from harstream_models.features.motion import motion_of
from harstream_models.model import Floats, Indices, Mask
from harstream_models.recipe import Recipe
from harstream_models.training.augment import augmented
from harstream_models.windows import stuck, window_at

MOST_WINDOWS = 800  # For each label.
STEPS_PER_WINDOW = 8
FOLDS = 3
BATCH_VALUES = 2**18
CALIBRATION_WINDOWS = 256


@dataclass(frozen=True, eq=False)
class Take:
    """An unbroken stretch of one activity: [samples, channels] at the recipe's rate, at least half a window long."""

    label: str
    signal: Floats
    recording: int  # Takes cut from one recording share it.
    domain: str = ""


@dataclass(frozen=True, eq=False)
class Lesson:
    channels: tuple[str, ...]
    takes: list[Take]
    unlabelled: list[Floats] = field(default_factory=list)
    events: tuple[str, ...] = ()  # The events that it shows. They have no takes.
    scenes: list[Scene] = field(default_factory=list)  # All of it once more, if it or its model has events.

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(take.label for take in self.takes))


@dataclass(frozen=True, eq=False)
class Examples:
    """Where each chosen window is. The windows themselves are cut on demand."""

    lesson: Lesson
    recipe: Recipe
    labels: tuple[str, ...]  # All of the model's, old ones first.
    label: Indices
    take: Indices
    start: Indices

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: Indices | Mask | slice) -> Self:
        return replace(self, label=self.label[rows], take=self.take[rows], start=self.start[rows])

    @property
    def shown(self) -> Indices:
        return np.unique(self.label)

    def windows(self, rng: "np.random.Generator | None" = None) -> Floats:
        """Every window at once, augmented if there is an `rng`. Index first, or use `batches`."""
        size, channels = self.recipe.window_samples, self.lesson.channels
        shifts = rng.normal(0, self.recipe.variation.shift * size, len(self)) if rng else np.zeros(len(self))
        windows = np.empty((len(self), size, len(channels)), np.float32)
        for window, take, start in zip(windows, self.take, self.start + shifts.astype(int), strict=True):
            window[:] = window_at(self.lesson.takes[take].signal, start, size)
        return augmented(windows, self.recipe, channels, rng) if rng else windows

    def sample(self, count: int = CALIBRATION_WINDOWS) -> Floats:
        """Evenly spread windows as they were recorded: all of them, or between `count` and twice as many."""
        return self[:: max(1, len(self) // count)].windows()

    def batches(self, rng: "np.random.Generator | None" = None) -> Iterator[Floats]:
        step = max(1, BATCH_VALUES // (self.recipe.window_samples * len(self.lesson.channels)))
        return (self[start : start + step].windows(rng) for start in range(0, len(self), step))

    def folds(self) -> Iterator[tuple[Mask, Mask]]:
        """Rows to learn from and rows to test on: consecutive thirds of each label, sharing no sample."""
        fold = np.empty(len(self), int)
        for label in self.shown:
            rows = np.flatnonzero(self.label == label)
            fold[rows] = np.arange(len(rows)) * FOLDS // len(rows)
            takes = np.unique(self.take[rows], return_inverse=True)[1]
            if takes.max() + 1 >= 2 * FOLDS:
                fold[rows] = takes * FOLDS // (takes.max() + 1)
        size = self.recipe.window_samples
        position = self.take * (self.start.max() + 2 * size) + self.start
        for number in np.unique(fold):
            held = np.sort(position[fold == number])
            overlapping = np.searchsorted(held, position + size) > np.searchsorted(held, position - size, "right")
            yield ~overlapping, fold == number

    def seconds(self, label: int) -> float:
        """How much of the label's signal its windows cover, counting overlaps once."""
        own, size = self[self.label == label], self.recipe.window_samples
        new = np.where(np.diff(own.take, prepend=-1) != 0, size, np.minimum(np.diff(own.start, prepend=0), size))
        return float(new.sum() / self.recipe.rate_hz)


def choose(lesson: Lesson, recipe: Recipe, known: tuple[str, ...] = ()) -> Examples:
    """Evenly spread windows of each label, without pauses and without getting into position."""
    size = recipe.window_samples
    step = max(1, min(recipe.hop_samples, size // STEPS_PER_WINDOW))
    places: dict[str, list[tuple[int, int]]] = {}
    for number, take in enumerate(lesson.takes):
        if 2 * len(take.signal) >= size:
            places.setdefault(take.label, []).append((number, max(0, len(take.signal) - size)))
    labels = tuple(dict.fromkeys([*known, *places]))
    rows = [np.zeros((0, 3), np.intp)]
    for name, found in places.items():
        takes, slack = np.array(found).T
        ends = np.cumsum(counts := slack // step + 1)
        picks = np.linspace(0, ends[-1] - 1, min(ends[-1], MOST_WINDOWS)).round().astype(np.intp)
        which = np.searchsorted(ends, picks, "right")
        starts = (picks - (ends - counts)[which]) * step + slack[which] % step // 2
        rows.append(np.column_stack([np.full(len(picks), labels.index(name)), takes[which], starts]))
    examples = Examples(lesson, recipe, labels, *np.concatenate(rows).T)
    return examples[_relevant(examples)] if recipe.sensor.physical and len(examples) else examples


def _relevant(examples: Examples) -> Mask:
    """Which windows are neither stuck, nor a pause, nor the way into position."""
    recipe, channels = examples.recipe, examples.lesson.channels
    motion = motion_of(recipe, channels)
    measures = [(motion.energies(windows), stuck(windows, recipe, channels)) for windows in examples.batches()]
    energies, frozen = map(np.concatenate, zip(*measures, strict=True))
    # A label that is mostly stuck keeps those windows, for the gate to find and name.
    mostly_stuck = 2 * np.bincount(examples.label, frozen) > np.bincount(examples.label)
    keep: Mask = ~frozen | mostly_stuck[examples.label]
    if examples.labels == (UNKNOWN,):  # Pauses are part of ordinary life.
        return keep
    kept = np.flatnonzero(keep)
    for rows in np.split(kept, np.flatnonzero(np.diff(examples.take[kept])) + 1):
        if len(examples.lesson.takes[examples.take[rows[0]]].signal) >= 2 * recipe.window_samples:
            keep[rows] = _showing_activity(energies[rows], examples.recipe)
    return keep


def _showing_activity(energies: Floats, recipe: Recipe) -> Mask:
    """Of one take, from each window's motion energies [windows, signals], where 1 is the edge of stillness."""
    level = energies.max(1)
    whole = recipe.sensor.learns_approach and not recipe.gesture and np.median(level) > 1
    keep = np.ones(len(level), bool) if whole else _in_position(energies)
    if recipe.gesture:  # Most of the take may be pauses, so only its liveliest windows show how much the gesture moves.
        active, least, share = np.quantile(level[keep], 0.9), 1.5, recipe.sensor.gesture_share
    else:
        active, least, share = np.quantile(level[keep], 0.6), 4, 0.1
    return keep & (level >= share * active) if active > least else keep


def _in_position(energies: Floats) -> Mask:
    """From the first window that moves like most of the take, to the last."""
    profile = np.log(energies + 0.5)
    distance = np.abs(profile - np.median(profile, axis=0)).mean(1)
    usual = distance <= max(3 * np.median(distance), 1.0)
    between: Mask = np.logical_or.accumulate(usual) & np.logical_or.accumulate(usual[::-1])[::-1]
    return between
