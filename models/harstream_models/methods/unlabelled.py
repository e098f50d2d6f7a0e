"""Unlabelled recordings as runs: a few windows in a row, which mostly show one activity."""

from dataclasses import replace

import numpy as np

from harstream_models.examples import MOST_WINDOWS, Examples, Features
from harstream_models.knowledge import Knowledge
from harstream_models.lesson import Lesson, Take
from harstream_models.recipe import Recipe
from harstream_models.statistics import Indices
from harstream_models.version import Floats

MOST_UNLABELLED = 12_000  # Windows.


def runs(lesson: Lesson, recipe: Recipe, most: int) -> tuple[Examples, Indices]:
    """About `most` windows or fewer, in runs spread evenly over the recordings, and the number of each one's run."""
    size, length = recipe.window_samples, recipe.cosmo.run_windows
    step = max(1, size // (16 if recipe.gesture else 2))  # A gesture is over within a window or two.
    found = []
    for take, signal in enumerate(lesson.unlabelled):
        starts = np.arange(0, max(0, len(signal) - size) + 1, step)
        found += [(take, part) for part in np.array_split(starts, -(-len(starts) // length))]
    count = min(len(found), max(1, min(most, MOST_UNLABELLED) // length))
    chosen = [found[number * len(found) // count] for number in range(count)]
    run = np.repeat(np.arange(count), [len(starts) for _, starts in chosen])
    takes, parts = zip(*chosen, strict=True)
    nameless = Lesson(lesson.channels, [Take("", signal, number) for number, signal in enumerate(lesson.unlabelled)])
    return Examples(nameless, recipe, ("",), np.zeros_like(run), np.array(takes)[run], np.concatenate(parts)), run


def guess_labels(labelled: Features, rows: Floats, run: Indices) -> tuple[Indices, Indices]:
    """Some of the rows, and a label for each, by self-training: a run gets the label that its rows score best together,
    the head learns from that too, and so on. Runs that the labels alone would call `unknown` stay out for good."""
    examples = labelled.examples
    empty = Knowledge.empty(np.zeros(rows.shape[1])).for_labels(np.arange(len(examples.labels)))
    chosen = labels = np.zeros(0, np.intp)
    for number in range(examples.recipe.cosmo.guessing_rounds):
        head = empty.with_lesson(joined(labelled, rows[chosen], labels).statistics()).head(examples.recipe)
        scores = head.scores(rows)
        if not number:
            familiar = np.bincount(run, head.novelty(rows, scores) <= 1) > np.bincount(run) / 2
        totals = np.zeros((len(familiar), scores.shape[1]))
        np.add.at(totals, run, scores)
        guesses = np.where(familiar, totals.argmax(1), -1)[run]
        own = (np.flatnonzero(guesses == label) for label in examples.shown)
        chosen = np.concatenate([some[:: len(some) // (2 * MOST_WINDOWS) + 1] for some in own])
        labels = guesses[chosen]
    return chosen, labels


def joined(labelled: Features, rows: Floats, labels: Indices) -> Features:
    """The rows as further views of their labels' examples: they teach the head, and the gate never tests on them."""
    source = np.empty(len(rows), np.intp)
    for label in np.unique(labels):
        source[labels == label] = np.resize(np.flatnonzero(labelled.examples.label == label), np.sum(labels == label))
    return replace(labelled, views=np.concatenate([labelled.views, rows]), source=np.r_[labelled.source, source])
