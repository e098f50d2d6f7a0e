"""Judges a lesson before it is served: says why it should not be, and what to do next."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from harstream_models.features.motion import motion_of
from harstream_models.head.lda import LDA
from harstream_models.head.moments import Moments
from harstream_models.head.open_set import Head
from harstream_models.head.statistics import ClassStatistics
from harstream_models.model import Floats
from harstream_models.recipe import Recipe
from harstream_models.report import Estimate
from harstream_models.training.dataset import Examples
from harstream_models.training.estimates import Update, estimate
from harstream_models.training.feature_set import FeatureSet
from harstream_models.windows import stuck

WINDOWS_TO_LEARN, WINDOWS_TO_ADAPT = 3, 1  # The least signal of a label, in windows laid end to end.
LEAST_RECALL, HOPELESS_RECALL = 0.6, 0.15
MOST_HARM = 0.2
# Distances between two labels' means, in standard deviations. Two postures can be close and still differ, in one
# angle. Two movements that differ do so in many ways.
SAME, CLOSE, UNLIKE = 3.9, 9.8, 22.0
CHANCE = 10.2  # How far one window lies from its label's mean. The mean of n lies 1 / sqrt(n) as far.
FAR_NEARER = 0.75  # A distance that shrinks to this share of another is no accident of one sitting.
TYPICAL = 1.5  # A label's own windows lie at 1.
PROBE_GAIN = 4.0


class Judgement(NamedTuple):
    statistics: ClassStatistics  # After the lesson.
    estimates: list[Estimate]
    reasons: list[str]  # To reject it.
    notes: list[str]


def assess(
    old: ClassStatistics, features: FeatureSet, update: Update, extract: Callable[[Floats], Floats]
) -> Judgement:
    """`extract` gives the features of windows, as it gave `features`."""
    examples, shown, known = features.examples, features.moments(), len(old.recall)
    recipe, labels = examples.recipe, examples.labels
    new = update(old.for_labels(np.arange(len(labels))), shown)
    before, after = old.head(recipe), new.head(recipe)
    estimates, distances = estimate(old, before, after, features, update), _distances(after, recipe)
    motions = {label: _Motion(_some(examples, label), old, extract) for label in examples.shown}
    reasons = list(_wrong_motion(examples, motions, known)) or list(_mislabelled(old, before, shown, features, motions))
    notes = []
    for label in examples.shown[examples.shown >= known]:
        name, nearest = labels[label], distances[label].argmin()
        if (twin := _twin(before, features, label, distances[label], motions)) is not None:
            reasons.append(_looks_like(name, labels[twin]))
        elif distances[label, nearest] < _same(examples, label):
            reasons.append(_looks_like(name, labels[nearest]))
        elif estimates[label].after < LEAST_RECALL:
            reasons.append(_looks_like(name, estimates[label].confused_with or labels[nearest]))
        elif distances[label, nearest] < CLOSE:
            notes.append(f"'{name}' is close to '{labels[nearest]}'. If they get mixed up, teach each once more.")
    reasons = reasons or list(_harms(old, estimates, distances))
    recall = np.array([one.after for one in estimates], np.float32)
    return Judgement(replace(new, recall=recall), estimates, reasons, notes)


def faults(examples: Examples, fewest_windows: int) -> list[str]:
    """What is wrong with the signal itself."""
    reasons, recipe = [], examples.recipe
    for label in examples.shown:
        name, seconds, needed = examples.labels[label], examples.seconds(label), fewest_windows * recipe.window_samples
        if stuck(_some(examples, label).windows(), recipe, examples.lesson.channels).mean() > 0.5:
            reasons.append(f"the sensor's values do not change during '{name}'; check the sensor, then teach it again")
        elif round(seconds * recipe.rate_hz) < needed:
            more = "repeat it" if recipe.gesture else "show it"
            reasons.append(
                f"'{name}' is too short: only {int(seconds)} {recipe.sensor.unit} of it can be used; "
                f"{more} for at least {np.ceil(needed / recipe.rate_hz):g} {recipe.sensor.unit}, and better for longer"
            )
    return reasons


class _Motion:
    """How much a label of the lesson moves, beside the known labels. A level of 1 is the edge of stillness.

    No turn of the sensor changes that, so it tells a careless lesson from an honest one in new conditions.
    """

    def __init__(self, examples: Examples, old: ClassStatistics, extract: Callable[[Floats], Floats]) -> None:
        self._windows, self._old, self._extract = examples.windows(), old, extract
        levels = motion_of(examples.recipe, examples.lesson.channels).level(self._windows)
        self.level, self.throughout = float(np.median(levels)), bool(np.mean(levels > 1) > 0.8)

    def taught_level(self, label: int) -> float:
        """A model keeps only features. So scale these windows' movement, see how the features follow, and find by
        least squares the scale at which they meet the label's."""
        gain, rest = PROBE_GAIN if self.level < 1 else 1 / PROBE_GAIN, self._windows.mean(1, keepdims=True)
        scaled = rest + np.float32(gain) * (self._windows - rest)
        here, there = (np.median(self._extract(windows), axis=0) for windows in (self._windows, scaled))
        slope = (there - here) / np.log(gain)
        weighted = slope / self._old.taught.pooled_variances()
        log_scale = weighted @ (self._old.taught.means[label] - here) / (weighted @ slope + 1e-9)
        return float(self.level * np.exp(2 * np.clip(log_scale, -20, 20)))


def _wrong_motion(examples: Examples, motions: dict[int, _Motion], known: int) -> Iterator[str]:
    """Known movements that were shown at rest, and known postures that were shown moving."""
    for label, motion in motions.items():
        if label >= known or not examples.recipe.sensor.physical:
            continue
        name, taught = examples.labels[label], motion.taught_level(label)
        # Two stillnesses may differ a good deal, and so may two faint movements. One of each need not.
        margin = 2 if motion.level < 0.5 < taught else 16
        if motion.level < 1 and taught > margin * motion.level:
            yield (
                f"nothing moved during '{name}', unlike when it was taught; "
                "do it with the sensor in place while the lesson runs"
            )
        elif motion.level > 3 and taught < min(2, motion.level / 8):
            yield (
                f"there was movement during '{name}', which was taught as keeping still; "
                "get into position first, with a longer --delay, and show it again"
            )


def _mislabelled(
    old: ClassStatistics, before: LDA, shown: Moments, features: FeatureSet, motions: dict[int, _Motion]
) -> Iterator[str]:
    """Known labels for which the lesson shows another label, or one and the same thing."""
    examples, known = features.examples, len(old.recall)
    if not len(again := examples.shown[examples.shown < known]):
        return
    # What was shown is put beside what was taught as labels of its own. An adaptation may be what it sets right.
    apart = shown.for_labels(np.concatenate([np.full(known, len(examples.labels)), again]))
    both = replace(old, adapted=None).for_labels(np.arange(known + len(again))).with_lesson(apart)
    distances = _distances(both.head(examples.recipe), examples.recipe)
    were, row = distances[:known, :known], dict(zip(again, range(known, len(distances)), strict=True))
    names = examples.labels

    def taken_for(label: int) -> int | None:
        to_taught = distances[row[label], :known]
        other = int(to_taught.argmin())
        nearer = to_taught[other] < min(UNLIKE, FAR_NEARER * to_taught[label]) and were[label, other] > CLOSE
        recognised = np.mean(before.scores(features.plain[examples.label == label]).argmax(1) == label) > 0.5
        return other if nearer and not recognised else None

    taken = {label: taken_for(label) for label in again}
    for label, other in taken.items():
        # After a turn of the sensor, one posture may lie where another was. Showing both then sets both right.
        if other is not None and other not in taken:
            yield (
                f"what was shown as '{names[label]}' looks just like '{names[other]}'; "
                "show it again, or show both in one lesson"
            )
        elif other is not None and taken[other] == label and label < other and motions[label].level > 1:
            yield f"'{names[label]}' and '{names[other]}' look swapped; show each when it is asked for"
    merged = [
        pair
        for pair in combinations(again, 2)
        if distances[row[pair[0]], row[pair[1]]] < min(max(_same(examples, one) for one in pair), were[pair] / 3)
    ]
    if merged:
        listed = ", ".join(f"'{names[label]}'" for label in np.unique(merged))
        yield f"the same thing was shown for {listed}; do each with the sensor in place when it is asked for"


def _twin(head: Head, features: FeatureSet, label: int, distances: Floats, motions: dict[int, _Motion]) -> int | None:
    """The label of which a new one is only another sitting, if there is one."""
    examples, motion = features.examples, motions[label]
    # CSI features see only change, so one stillness is like any other, although its noise differs between sittings.
    still_radio = examples.recipe.sensor.level_misleads and motion.level < 1
    for other, its in motions.items():
        if still_radio and its.level < 1 and distances[other] < CLOSE:
            return other
    if not len(head.bias):
        return None
    plain = features.plain[examples.label == label]
    scores = head.scores(plain)
    votes, novelty = np.bincount(scores.argmax(1)), np.median(head.novelty(plain))
    if votes[best := int(votes.argmax())] < 0.8 * len(plain):
        return None
    if still_radio:
        return best if novelty <= 1 and motion.taught_level(best) < 1 else None
    typical = novelty <= TYPICAL * head.usual[best]
    return best if motion.throughout and typical and distances[best] < CLOSE else None


def _harms(old: ClassStatistics, estimates: list[Estimate], distances: Floats) -> Iterator[str]:
    """A few seconds of one label say little, so those that were shown must lose as a group, or all but vanish."""
    losses = [one.before - one.after for one in estimates if one.taught and one.before is not None]
    shown_lose = sum(losses) > MOST_HARM * len(losses)
    for one, apart, recall in zip(estimates, distances, old.recall, strict=False):
        assert one.before is not None
        falls = one.before - one.after > MOST_HARM and (shown_lose or not one.taught)
        if falls or (one.after < HOPELESS_RECALL and recall >= LEAST_RECALL):
            other = one.confused_with or estimates[apart.argmin()].label
            yield (
                f"'{one.label}' would fall from {one.before if falls else recall:.0%} to {one.after:.0%}, "
                f"mistaken for '{other}'; demonstrate more distinctly, or show both in one lesson"
            )


def _looks_like(name: str, other: str) -> str:
    return (
        f"'{name}' looks like '{other}'; if they differ, demonstrate for longer and more distinctly; "
        f"if they are the same, teach or `adapt` '{other}' instead"
    )


def _some(examples: Examples, label: int) -> Examples:
    own = examples[examples.label == label]
    return own[:: max(1, len(own) // 16)]


def _same(examples: Examples, label: int) -> float:
    """Below this distance, the label is no different from another. A short lesson lies further off by chance."""
    windows = max(WINDOWS_TO_LEARN, examples.seconds(label) / examples.recipe.window_s)
    return float(np.sqrt(SAME**2 + CHANCE**2 / windows))


def _distances(head: LDA, recipe: Recipe) -> Floats:
    """Between the labels' means. A label is endlessly far from itself, so that it is never its own nearest."""
    distances: Floats = np.sqrt(recipe.head.temperature * (head.gaps + head.gaps.T)) / recipe.gate.scale
    np.fill_diagonal(distances, np.inf)
    return distances
