"""Self-training on unlabelled recordings, cut into runs: a few windows in a row, which mostly show one activity."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from harstream_models import ModelError
from harstream_models.head.statistics import ClassStatistics
from harstream_models.model import Floats, Indices
from harstream_models.recipe import Recipe
from harstream_models.report import Progress
from harstream_models.training.dataset import MOST_WINDOWS, Examples, Lesson, Take
from harstream_models.training.feature_set import LARGEST_FEATURE, FeatureSet

MOST_UNLABELLED = 12_000  # Windows.
MOST_VALUES = 2**24  # Of all their features together, which a pretrained file holds.


class Unlabelled(NamedTuple):
    """Its fields are the arrays of a pretrained file's part "unlabelled"."""

    rows: Floats  # Each window's features.
    run: Indices

    @classmethod
    def of(cls, windows: Examples, run: Indices, extract: Callable[[Floats], Floats], progress: Progress) -> Self:
        """From what `runs` gives. The windows are augmented, as the labelled ones are."""
        rows, done = np.empty((len(run), extract(windows[:1].windows()).shape[1]), np.float32), 0
        for batch in windows.batches(np.random.default_rng(windows.recipe.seed)):
            rows[done : done + len(batch)] = extract(batch)
            done += len(batch)
            progress(done / len(run))
        if not np.abs(rows).max() < LARGEST_FEATURE:
            raise ModelError("the unlabelled recordings hold values far beyond a sensor's range; check their units")
        return cls(rows, run)


def runs(lesson: Lesson, recipe: Recipe, feature_count: int) -> tuple[Examples, Indices]:
    """A bounded number of windows, in runs spread evenly over the recordings, and the number of each one's run."""
    size, length = recipe.window_samples, recipe.cosmo.run_windows
    step = max(1, size // (16 if recipe.gesture else 2))  # A gesture is over within a window or two.
    found = []
    for take, signal in enumerate(lesson.unlabelled):
        starts = np.arange(0, max(0, len(signal) - size) + 1, step)
        found += [(take, part) for part in np.array_split(starts, -(-len(starts) // length))]
    count = min(len(found), max(1, min(MOST_VALUES // feature_count, MOST_UNLABELLED) // length))
    chosen = [found[number * len(found) // count] for number in range(count)]
    run = np.repeat(np.arange(count), [len(starts) for _, starts in chosen])
    takes, parts = zip(*chosen, strict=True)
    nameless = Lesson(lesson.channels, [Take("", signal, number) for number, signal in enumerate(lesson.unlabelled)])
    return Examples(nameless, recipe, ("",), np.zeros_like(run), np.array(takes)[run], np.concatenate(parts)), run


def with_pseudo_labels(labelled: FeatureSet, unlabelled: Unlabelled, empty: ClassStatistics) -> tuple[FeatureSet, str]:
    """The labelled features, joined by the unlabelled rows that got a label, and a note for the report.

    Only the first features decide the labels: those that `empty` is made for.
    """
    size = len(empty.doubt)
    deciding = labelled.mapped(lambda rows: rows[:, :size])
    chosen, labels = _self_trained(deciding, unlabelled.rows[:, :size], unlabelled.run, empty)
    note = f"{len(chosen)} of {len(unlabelled.rows)} unlabelled windows were model-labelled and learned from."
    return _joined(labelled, unlabelled.rows[chosen], labels), note


def _self_trained(labelled: FeatureSet, rows: Floats, run: Indices, empty: ClassStatistics) -> tuple[Indices, Indices]:
    """Some of the rows, and a label for each.

    In each round a run gets the label that its rows score best together, and the head learns from those too. Runs
    that the labelled windows alone would call `unknown` stay out for good.
    """
    examples = labelled.examples
    empty = empty.for_labels(np.arange(len(examples.labels)))
    chosen = labels = np.zeros(0, np.intp)
    for number in range(examples.recipe.cosmo.guessing_rounds):
        head = empty.with_lesson(_joined(labelled, rows[chosen], labels).moments()).head(examples.recipe)
        scores = head.scores(rows)
        if not number:
            familiar = np.bincount(run, head.novelty(rows) <= 1) > np.bincount(run) / 2
        totals = np.zeros((len(familiar), scores.shape[1]))
        np.add.at(totals, run, scores)
        pseudo_labels = np.where(familiar, totals.argmax(1), -1)[run]
        own = (np.flatnonzero(pseudo_labels == label) for label in examples.shown)
        chosen = np.concatenate([some[:: len(some) // (2 * MOST_WINDOWS) + 1] for some in own])
        labels = pseudo_labels[chosen]
    return chosen, labels


def _joined(labelled: FeatureSet, rows: Floats, labels: Indices) -> FeatureSet:
    """The rows as further views of their labels' examples: they teach the head, and the gate never tests on them."""
    source = np.empty(len(rows), np.intp)
    for label in np.unique(labels):
        source[labels == label] = np.resize(np.flatnonzero(labelled.examples.label == label), np.sum(labels == label))
    return replace(labelled, views=np.concatenate([labelled.views, rows]), source=np.r_[labelled.source, source])
