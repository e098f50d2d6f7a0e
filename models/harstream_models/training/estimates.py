"""How well each label will be recognised after a lesson, worked out with no old data at hand.

`recalls` says what the lesson's own sitting shows, and the gate judges by that. A `Forecast` is of the next take.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from harstream_models.head.lda import LDA
from harstream_models.head.moments import Moments, take_rows
from harstream_models.head.statistics import ClassStatistics
from harstream_models.model import Arrays, Floats, Indices
from harstream_models.recipe import Recipe
from harstream_models.training.feature_set import FeatureSet

DRAWS = 2000
SPREAD = 2.2  # Scores vary this many times as much on another day as the taught covariance says.
MOST_UNTESTED, MOST_TESTED = 0.97, 0.99  # Now and then a take goes wrong, however far apart the labels lie.
UNTESTED_WEIGHT = 2  # The figure that follows from the statistics counts as much as this many tests.
MOST_TAKES = 4  # More takes in one lesson are likely from one sitting, and tell no more about the next.
REACH = 1.64  # A range reaches this many standard deviations to either side.
STEPS = 20  # A range is rounded outwards to a twentieth.
NORMAL = NormalDist()

Update = Callable[[ClassStatistics, Moments], ClassStatistics]


class Recalls(NamedTuple):
    """The share of each label's windows whose best label is right, under conditions like the lesson's."""

    before: Floats  # Of the known labels. For one that was shown, the old head's score on the lesson.
    after: Floats
    confusion: Floats  # [truth, answer], with 0 on the diagonal.


def simulated_recalls(old: ClassStatistics, before: LDA, after: LDA, recipe: Recipe) -> Recalls:
    """From the two heads alone."""
    temperature, known = recipe.head.temperature, len(old.recall)
    confusion = _simulated(after, temperature)
    was, will_be = old.recall.copy(), confusion.diagonal().copy()
    will_be[:known] = np.minimum(was * will_be[:known] / _simulated(before, temperature).diagonal(), 1)
    np.fill_diagonal(confusion, 0)
    return Recalls(was, will_be.astype(np.float32), confusion)


def recalls(old: ClassStatistics, before: LDA, after: LDA, features: FeatureSet, update: Update) -> Recalls:
    """A label that the lesson shows is tested on its windows. Any other is simulated, under both heads."""
    examples = features.examples
    labels, known = examples.labels, len(old.recall)
    was, will_be, confusion = simulated_recalls(old, before, after, examples.recipe)
    held_out = _held_out(old.for_labels(np.arange(len(labels))), features, update)
    for label in examples.shown:
        if label < known:
            was[label] = np.mean(before.scores(features.plain[examples.label == label]).argmax(1) == label)
        # Held-out windows come from the same sitting, and the simulation knows no outliers, so a new label gets
        # the worse of the two. A known label gets the held-out one, as its `before` is from the same windows.
        if (tested := held_out[label].sum()) and (label < known or held_out[label, label] / tested < will_be[label]):
            confusion[label] = held_out[label] / tested
            will_be[label] = confusion[label, label]
    np.fill_diagonal(confusion, 0)
    return Recalls(was, will_be, confusion)


@dataclass(frozen=True, eq=False)
class Forecast:
    """What each label is expected to score on its next take. Its fields are the arrays of a model's part "forecast".

    A later lesson of a label is a test of it, because the model scores the lesson before it learns from it.
    """

    expected: Floats
    tests: Floats
    scored: Floats  # The sum of the tests' scores.

    @classmethod
    def stored(cls, part: Arrays) -> Self:
        return cls(part["expected"], part["tests"], part["scored"])

    @classmethod
    def untested(cls, statistics: ClassStatistics, head: LDA, recipe: Recipe) -> Self:
        none = np.zeros(len(statistics.recall))
        return cls(_untested(statistics, head, recipe), none, none)

    def part(self) -> Arrays:
        arrays = {name: array.astype(np.float32) for name, array in vars(self).items()}
        return arrays | {"label": np.arange(len(self.expected))}

    def updated(
        self, new: ClassStatistics, head: LDA, recipe: Recipe, shown: Indices, found: Recalls, *, adapting: bool
    ) -> Self:
        """After a lesson that showed these labels. An adaptation means new conditions, so earlier tests lapse."""
        known, everyone = len(self.expected), np.arange(len(new.recall))
        expected, tests, scored = (take_rows(array, everyone) for array in vars(self).values())
        expected[:known] *= np.minimum(found.after[:known] / np.maximum(found.before, 1e-6), 1)
        again = shown[shown < known]
        if adapting:
            tests[again] = scored[again] = 0
        else:
            tests[again] += 1
            scored[again] += np.minimum(1 - recipe.sensor.lasting_errors * (1 - found.before[again]), MOST_TESTED)
        blend = (UNTESTED_WEIGHT * _untested(new, head, recipe) + scored) / (UNTESTED_WEIGHT + tests)
        return type(self)(np.where(np.isin(everyone, shown), blend, np.minimum(expected, blend)), tests, scored)

    def range(self, label: int, takes: float, recipe: Recipe) -> tuple[float, float]:
        """Where the next take's score falls nine times in ten.

        Scores are taken to be normal on the probit scale. Half their variance lies in the next take itself, and half in
        the takes that were taught, which more takes and tests reduce.
        """
        evidence = np.clip(takes, 1, MOST_TAKES) + self.tests[label]
        spread = recipe.sensor.sitting_spread * math.sqrt((1 + 1 / evidence) / 2)
        centre = NORMAL.inv_cdf(float(np.clip(self.expected[label], 0.001, 0.999))) * math.hypot(1, spread)
        low, high = (STEPS * NORMAL.cdf(centre + side * REACH * spread) for side in (-1, 1))
        return math.floor(low) / STEPS, math.ceil(high) / STEPS


def _untested(statistics: ClassStatistics, head: LDA, recipe: Recipe) -> Floats:
    """From the distance to the nearest label, less the part of it that is an accident of few takes.

    Half of the held-out errors count too. The rest come from learning a short lesson without a third of it.
    """
    accident = recipe.sensor.sitting_distance / np.clip(statistics.taught.takes, 1, MOST_TAKES)
    margins = (head.distances(recipe).min(1, initial=np.inf) - accident) / (2 * SPREAD)
    by_distance = np.minimum([NORMAL.cdf(margin) for margin in margins.tolist()], MOST_UNTESTED)
    expected: Floats = np.minimum(by_distance, (1 + statistics.recall) / 2)
    return expected


def _held_out(old: ClassStatistics, features: FeatureSet, update: Update) -> Floats:
    """Counts [truth, answer] of the lesson's windows, each answered by a head that learned from other windows."""
    examples = features.examples
    counts = np.zeros((len(examples.labels),) * 2)
    for learned, tested in examples.folds():
        partial = update(old, features.moments(learned))
        present = partial.taught.counts > 0
        tested = tested & np.isin(examples.label, examples.label[learned])
        if tested.any():
            scores = np.where(present, partial.head(examples.recipe).scores(features.plain[tested]), -np.inf)
            np.add.at(counts, (examples.label[tested], scores.argmax(1)), 1)
    return counts


def _simulated(head: LDA, temperature: float) -> Floats:
    """Shares [truth, answer] if each label were a Gaussian around its mean. The gaps alone determine them."""
    size = len(head.gaps)
    centring = np.eye(size) - 1 / max(1, size)
    spreads, axes = np.linalg.eigh(-centring @ (head.gaps + head.gaps.T) @ centring / (2 * temperature))
    noise = np.random.default_rng(0).standard_normal((DRAWS, size)) @ (axes * np.sqrt(np.maximum(spreads, 0))).T
    answers = [np.bincount((SPREAD * noise - gaps).argmax(1), minlength=size) for gaps in head.gaps]
    shares: Floats = (np.reshape(answers, (size, size)) + np.eye(size)) / (DRAWS + 1)
    return shares
