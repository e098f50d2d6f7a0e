"""The windows that a lesson is learned from. Their number is bounded, however long the lesson is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from harstream_models.errors import ModelError
from harstream_models.lesson import Lesson, padded
from harstream_models.motion import motion_of
from harstream_models.pauses import on_topic, stuck
from harstream_models.recipe import Recipe
from harstream_models.statistics import Indices, Statistics, moments
from harstream_models.variation import varied
from harstream_models.version import Floats

MOST_WINDOWS = 800  # For each label.
FEWEST_VIEWS = 200  # A label with fewer windows has each of them varied several times.
STEPS_PER_WINDOW = 8
MANY_TAKES = 12
FOLDS = 3
LARGEST_FEATURE = 1e12  # Squares of more would overflow the statistics.
BATCH_VALUES = 2**18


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

    def __getitem__(self, rows: Indices | NDArray[np.bool_] | slice) -> Self:
        return replace(self, label=self.label[rows], take=self.take[rows], start=self.start[rows])

    @property
    def shown(self) -> Indices:
        return np.unique(self.label)

    def windows(self, rng: "np.random.Generator | None" = None) -> Floats:
        """Every window at once, varied if there is an `rng`. Index first, or use `batches`."""
        size, channels = self.recipe.window_samples, self.lesson.channels
        shifts = rng.normal(0, self.recipe.variation.shift * size, len(self)) if rng else np.zeros(len(self))
        windows = np.empty((len(self), size, len(channels)), np.float32)
        for window, take, start in zip(windows, self.take, self.start + shifts.astype(int), strict=True):
            window[:] = _mirrored(padded(self.lesson.takes[take].signal, size), start, size)
        return varied(windows, self.recipe, channels, rng) if rng else windows

    def batches(self, rng: "np.random.Generator | None" = None) -> Iterator[Floats]:
        step = max(1, BATCH_VALUES // (self.recipe.window_samples * len(self.lesson.channels)))
        return (self[start : start + step].windows(rng) for start in range(0, len(self), step))

    def folds(self) -> Iterator[tuple[NDArray[np.bool_], NDArray[np.bool_]]]:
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
        """How much of the label's signal its windows cover."""
        own, size = self[self.label == label], self.recipe.window_samples
        new = np.where(np.diff(own.take, prepend=-1) != 0, size, np.minimum(np.diff(own.start, prepend=0), size))
        return float(new.sum() / self.recipe.rate_hz)


@dataclass(frozen=True, eq=False)
class Features:
    """Of each example as it was recorded, and of varied views of the examples."""

    examples: Examples
    plain: Floats
    views: Floats
    source: Indices  # The example behind each view.

    @classmethod
    def of(cls, examples: Examples, extract: Callable[[Floats], Floats]) -> Self:
        repeats = -(-FEWEST_VIEWS // np.bincount(examples.label)[examples.label])
        source = np.repeat(np.arange(len(examples)), repeats)
        rng = np.random.default_rng(examples.recipe.seed)
        plain, views = (
            np.concatenate([extract(windows) for windows in batches])
            for batches in (examples.batches(), examples[source].batches(rng))
        )
        if len(wild := source[~(np.abs(views).max(1) < LARGEST_FEATURE)]):
            name = examples.labels[examples.label[wild[0]]]
            raise ModelError(f"'{name}' holds values far beyond a sensor's range; check its recordings and their units")
        return cls(examples, plain, views, source)

    @property
    def view_labels(self) -> Indices:
        return self.examples.label[self.source]

    def statistics(self, rows: NDArray[np.bool_] | None = None) -> Statistics:
        """Of these examples and their views. A few takes understate how much one sitting differs from the next."""
        rows = np.ones(len(self.examples), bool) if rows is None else rows
        examples, recipe, size = self.examples[rows], self.examples.recipe, len(self.examples.labels)
        takes = np.bincount(examples.label[np.unique(examples.take, return_index=True)[1]], minlength=size)
        # Of the plain windows, so that what the variations already stand in for is not widened twice.
        extra = moments(self.plain[rows], examples.label, size)[-1] * recipe.head.caution
        # Many takes show by themselves how days differ, and varying them all would only blur the label.
        broad = (takes >= MANY_TAKES) & (np.bincount(examples.label, minlength=size) >= FEWEST_VIEWS)
        plain, viewed = rows & broad[self.examples.label], rows[self.source]
        labels = np.concatenate([self.view_labels[viewed], self.examples.label[plain]])
        views = Statistics.of(np.concatenate([self.views[viewed], self.plain[plain]]), labels, size)
        return views.widened(extra / np.maximum(takes, 1, dtype=np.float32)[:, None])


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
    return examples if recipe.kind == "table" or not len(examples) else examples[_relevant(examples)]


def _relevant(examples: Examples) -> NDArray[np.bool_]:
    motion = motion_of(examples.recipe, examples.lesson.channels)
    measures = [(motion.energies(windows), stuck(windows)) for windows in examples.batches()]
    energies, frozen = map(np.concatenate, zip(*measures, strict=True))
    # A label that is mostly stuck keeps those windows, for the gate to find and name.
    mostly_stuck = 2 * np.bincount(examples.label, frozen) > np.bincount(examples.label)
    keep: NDArray[np.bool_] = ~frozen | mostly_stuck[examples.label]
    for take in np.unique(examples.take[keep]):
        if len(examples.lesson.takes[take].signal) >= 2 * examples.recipe.window_samples:
            rows = keep & (examples.take == take)
            keep[rows] = on_topic(energies[rows], examples.recipe)
    return keep


def _mirrored(signal: Floats, start: int, size: int) -> Floats:
    """The window at `start`. Past either end, the signal runs backwards."""
    if 0 <= start <= len(signal) - size:
        return signal[start : start + size]
    last = len(signal) - 1
    return np.take(signal, last - np.abs(np.arange(start, start + size) % (2 * last) - last), axis=0)
