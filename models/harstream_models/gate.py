"""Judges a lesson before it is served, with no old data at hand."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from harstream_models.examples import Examples, Features
from harstream_models.head import Head
from harstream_models.knowledge import Knowledge
from harstream_models.report import Estimate
from harstream_models.statistics import Statistics
from harstream_models.version import Floats

FEWEST_WINDOWS = 3  # Laid end to end.
LEAST_RECALL = 0.6
MOST_HARM = 0.2
LEAST_GAP = 5.0
DRAWS = 2000
SPREAD = 2.0

Update = Callable[[Knowledge, Statistics], Knowledge]


def assess(old: Knowledge, features: Features, update: Update) -> tuple[Knowledge, list[Estimate], list[str]]:
    """The knowledge after the lesson, what it is expected to get right, and any reasons to reject it."""
    examples = features.examples
    recipe, labels, known = examples.recipe, examples.labels, len(old.recall)
    grown = old.for_labels(np.arange(len(labels)))
    new = update(grown, features.statistics())
    head = new.head(recipe)
    confusion = _simulated(head, recipe.head.temperature)
    recall = confusion.diagonal().copy()
    if known:
        before = _simulated(old.head(recipe), recipe.head.temperature).diagonal()
        recall[:known] = np.minimum(old.recall * recall[:known] / before, 1)
    held_out = _held_out(grown, features, update)
    for label in np.flatnonzero(held_out.sum(1)):
        confusion[label] = held_out[label] / held_out[label].sum()
        recall[label] = confusion[label, label]
    np.fill_diagonal(confusion, 0)
    estimates = [
        Estimate(
            label=name,
            taught=bool(label in examples.shown),
            before=round(float(old.recall[label]), 3) if label < known else None,
            after=round(float(recall[label]), 3),
            confused_with=labels[confusion[label].argmax()] if confusion[label].max() >= 0.02 else None,
        )
        for label, name in enumerate(labels)
    ]
    reasons = faults(examples) or _confusions(estimates, head)
    return replace(new, recall=recall.astype(np.float32)), estimates, reasons


def faults(examples: Examples) -> list[str]:
    """What is wrong with the signal itself."""
    reasons, recipe = [], examples.recipe
    unit = "rows" if recipe.kind == "table" else "s"
    for label in examples.shown:
        name, seconds, needed = examples.labels[label], examples.seconds(label), FEWEST_WINDOWS * recipe.window_s
        stuck = np.concatenate([_stuck(windows) for windows in examples[examples.label == label][::4].batches()])
        if stuck.mean() > 0.5:
            reasons.append(f"the sensor's values do not change during '{name}'; check the sensor, then teach it again")
        elif seconds < needed:
            reasons.append(
                f"'{name}' is too short: {seconds:.0f} {unit} of it are usable; show it for {needed:.0f} {unit} or more"
            )
    return reasons


def _stuck(windows: Floats) -> np.ndarray:
    """A working sensor has noise, however still it lies."""
    return np.asarray((np.ptp(windows, axis=1) <= 1e-6 * np.abs(windows[:, 0])).all(1))


def _confusions(estimates: list[Estimate], head: Head) -> list[str]:
    reasons = []
    gaps = head.gaps + np.diag(np.full(len(estimates), np.inf))
    for estimate, apart in zip(estimates, gaps, strict=True):
        name, other = estimate.label, estimate.confused_with or estimates[apart.argmin()].label
        if estimate.before is None and (estimate.after < LEAST_RECALL or apart.min() < LEAST_GAP):
            reasons.append(
                f"'{name}' looks like '{other}'; if they differ, demonstrate for longer and more distinctly; "
                f"if they are the same, teach or `adapt` '{other}' instead"
            )
        elif estimate.before is not None and estimate.before - estimate.after > MOST_HARM:
            reasons.append(
                f"'{name}' would fall from {estimate.before:.0%} to {estimate.after:.0%}, mistaken for '{other}'; "
                f"demonstrate more distinctly, or teach both in one lesson"
            )
    return reasons


def _held_out(old: Knowledge, features: Features, update: Update) -> Floats:
    """Counts [truth, answer] of the lesson's windows, each answered by a head that learned from other windows."""
    examples = features.examples
    counts = np.zeros((len(examples.labels),) * 2)
    for learned, tested in examples.folds():
        partial = update(old, features.statistics(learned))
        present = partial.taught.counts > 0
        tested = tested & present[examples.label]
        if tested.any():
            scores = np.where(present, partial.head(examples.recipe).scores(features.plain[tested]), -np.inf)
            np.add.at(counts, (examples.label[tested], scores.argmax(1)), 1)
    return counts


def _simulated(head: Head, temperature: float) -> Floats:
    """Shares [truth, answer] if each label were a Gaussian around its mean. The gaps alone determine them."""
    size = len(head.gaps)
    centring = np.eye(size) - 1 / size
    spreads, axes = np.linalg.eigh(-centring @ head.gaps @ centring / temperature)
    noise = np.random.default_rng(0).standard_normal((DRAWS, size)) @ (axes * np.sqrt(np.maximum(spreads, 0))).T
    answers = [np.bincount((SPREAD * noise - gaps).argmax(1), minlength=size) for gaps in head.gaps]
    return (np.array(answers) + np.eye(size)) / (DRAWS + 1)
