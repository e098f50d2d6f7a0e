"""Judges a lesson before it is served: says why it should not be, and what to do next."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harstream_models.estimates import Update, estimate
from harstream_models.examples import Examples, Features
from harstream_models.head import Head
from harstream_models.knowledge import Knowledge
from harstream_models.motion import moving
from harstream_models.pauses import stuck
from harstream_models.recipe import Recipe
from harstream_models.report import Estimate
from harstream_models.statistics import Statistics
from harstream_models.version import Floats

WINDOWS_TO_LEARN, WINDOWS_TO_ADAPT = 3, 1  # Laid end to end.
LEAST_RECALL = 0.6
MOST_HARM = 0.2
# Distances between two labels' means, in standard deviations. Two postures can be close and still differ, in one
# angle. Two movements that differ do so in many ways.
SAME, CLOSE, UNLIKE = 3.9, 9.8, 22.0
CHANCE = 10.2  # How far one window lies from its label's mean. The mean of n lies 1 / sqrt(n) as far.
TYPICAL = 1.5  # A label's own windows lie at 1.


class Judgement(NamedTuple):
    knowledge: Knowledge  # After the lesson.
    estimates: list[Estimate]
    reasons: list[str]  # To reject it.
    notes: list[str]


def assess(old: Knowledge, features: Features, update: Update) -> Judgement:
    examples, shown, known = features.examples, features.statistics(), len(old.recall)
    recipe, labels = examples.recipe, examples.labels
    new = update(old.for_labels(np.arange(len(labels))), shown)
    before, after = old.head(recipe), new.head(recipe)
    estimates, distances = estimate(old, before, after, features, update), _distances(after, recipe)
    reasons, notes = list(_mislabelled(old, before, shown, features)), []
    for label in examples.shown[examples.shown >= known]:
        name, nearest, twin = labels[label], distances[label].argmin(), _twin(before, features, label)
        if twin is not None and distances[label, twin] < CLOSE:
            reasons.append(_looks_like(name, labels[twin]))
        elif distances[label, nearest] < _same(examples, label) or estimates[label].after < LEAST_RECALL:
            reasons.append(_looks_like(name, estimates[label].confused_with or labels[nearest]))
        elif distances[label, nearest] < CLOSE:
            notes.append(f"'{name}' is close to '{labels[nearest]}'. If they get mixed up, teach each once more.")
    recall = np.array([one.after for one in estimates], np.float32)
    return Judgement(replace(new, recall=recall), estimates, reasons or list(_harms(estimates, distances)), notes)


def faults(examples: Examples, fewest_windows: int) -> list[str]:
    """What is wrong with the signal itself."""
    reasons, recipe = [], examples.recipe
    for label in examples.shown:
        name, seconds, needed = examples.labels[label], examples.seconds(label), fewest_windows * recipe.window_samples
        if np.concatenate([stuck(windows) for windows in _some(examples, label).batches()]).mean() > 0.5:
            reasons.append(f"the sensor's values do not change during '{name}'; check the sensor, then teach it again")
        elif round(seconds * recipe.rate_hz) < needed:
            more = "repeat it" if recipe.gesture else "show it"
            reasons.append(
                f"'{name}' is too short: only {int(seconds)} {recipe.unit} of it can be used; "
                f"{more} for at least {np.ceil(needed / recipe.rate_hz):g} {recipe.unit}, and better for longer"
            )
    return reasons


def _some(examples: Examples, label: int) -> Examples:
    own = examples[examples.label == label]
    return own[:: max(1, len(own) // 16)]


def _same(examples: Examples, label: int) -> float:
    """Below this distance, the label is no different from another. A short lesson lies further off by chance."""
    windows = max(WINDOWS_TO_LEARN, examples.seconds(label) / examples.recipe.window_s)
    return float(np.sqrt(SAME**2 + CHANCE**2 / windows))


def _distances(head: Head, recipe: Recipe) -> Floats:
    """Between the labels' means. A label is endlessly far from itself, so that it is never its own nearest."""
    distances: Floats = np.sqrt(recipe.head.temperature * (head.gaps + head.gaps.T))
    np.fill_diagonal(distances, np.inf)
    return distances


def _mislabelled(old: Knowledge, before: Head, shown: Statistics, features: Features) -> Iterator[str]:
    """Known labels for which the lesson shows what the model knows as quite another label."""
    examples, known = features.examples, len(old.recall)
    if not len(again := examples.shown[examples.shown < known]):
        return
    # What was shown, as labels of their own beside the known ones.
    apart = shown.for_labels(np.concatenate([np.full(known, len(examples.labels)), again]))
    trial = old.for_labels(np.arange(known + len(again))).with_lesson(apart).head(examples.recipe)
    unshown = ~np.isin(np.arange(known), again)
    were, are = _distances(before, examples.recipe), _distances(trial, examples.recipe)[known:, :known]
    np.fill_diagonal(were, 0)
    for label, distances in zip(again, are, strict=True):
        taken = unshown & (distances < _same(examples, label)) & (were[label] > CLOSE)
        if (twin := _twin(before, features, label)) is not None:
            taken[twin] |= were[label, twin] > UNLIKE
        if taken.any():
            name, other = examples.labels[label], examples.labels[taken.argmax()]
            yield f"what was shown as '{name}' looks just like '{other}'; show it again, or show both in one lesson"


def _twin(head: Head, features: Features, label: int) -> int | None:
    """The known label of which this movement is a typical case, if there is one."""
    examples, plain = features.examples, features.plain[features.examples.label == label]
    if not len(head.bias):
        return None
    scores = head.scores(plain)
    votes = np.bincount(scores.argmax(1))
    typical = np.median(head.novelty(plain, scores)) * examples.recipe.head.tolerance <= TYPICAL
    if not typical or votes.max() < 0.8 * len(plain):
        return None
    moves = moving(_some(examples, label).windows(), examples.recipe, examples.lesson.channels).mean() > 0.8
    return int(votes.argmax()) if moves else None


def _looks_like(name: str, other: str) -> str:
    return (
        f"'{name}' looks like '{other}'; if they differ, demonstrate for longer and more distinctly; "
        f"if they are the same, teach or `adapt` '{other}' instead"
    )


def _harms(estimates: list[Estimate], distances: Floats) -> Iterator[str]:
    """A few seconds of one label say little, so the known labels that were shown must lose as a group."""
    losses = [one.before - one.after for one in estimates if one.taught and one.before is not None]
    shown_lose = sum(losses) > MOST_HARM * len(losses)
    for one, apart in zip(estimates, distances, strict=True):
        if one.before is not None and one.before - one.after > MOST_HARM and (shown_lose or not one.taught):
            other = one.confused_with or estimates[apart.argmin()].label
            yield (
                f"'{one.label}' would fall from {one.before:.0%} to {one.after:.0%}, mistaken for '{other}'; "
                f"demonstrate more distinctly, or show both in one lesson"
            )
