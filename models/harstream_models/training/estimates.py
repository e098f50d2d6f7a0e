"""How well each label will be recognised after a lesson, worked out with no old data at hand."""

from collections.abc import Callable

import numpy as np

from harstream_models.head.lda import LDA
from harstream_models.head.moments import Moments
from harstream_models.head.statistics import ClassStatistics
from harstream_models.model import Floats
from harstream_models.report import Estimate
from harstream_models.training.feature_set import FeatureSet

DRAWS = 2000
SPREAD = 2.2  # Scores vary this many times as much on another day as the taught covariance says.
NOTICEABLE = 0.02

Update = Callable[[ClassStatistics, Moments], ClassStatistics]


def estimate(old: ClassStatistics, before: LDA, after: LDA, features: FeatureSet, update: Update) -> list[Estimate]:
    """A label that the lesson shows is tested on its windows. Any other is simulated, under both heads."""
    examples = features.examples
    labels, temperature, known = examples.labels, examples.recipe.head.temperature, len(old.recall)
    confusion = _simulated(after, temperature)
    was, will_be = old.recall.copy(), confusion.diagonal().copy()
    will_be[:known] = np.minimum(was * will_be[:known] / _simulated(before, temperature).diagonal(), 1)
    held_out = _held_out(old.for_labels(np.arange(len(labels))), features, update)
    for label in examples.shown:
        if label < known:
            was[label] = np.mean(before.scores(features.plain[examples.label == label]).argmax(1) == label)
        if tested := held_out[label].sum():
            # Held-out windows come from the same sitting, and the simulation knows no outliers, so a new label gets
            # the worse of the two. A known label gets the held-out one, as its `before` is from the same windows.
            if label < known or held_out[label, label] / tested < confusion[label, label]:
                confusion[label] = held_out[label] / tested
            will_be[label] = confusion[label, label]
    np.fill_diagonal(confusion, 0)
    return [
        Estimate(
            label=name,
            taught=bool(label in examples.shown),
            before=round(float(was[label]), 3) if label < known else None,
            after=round(float(will_be[label]), 3),
            confused_with=labels[confusion[label].argmax()] if confusion[label].max() >= NOTICEABLE else None,
        )
        for label, name in enumerate(labels)
    ]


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
