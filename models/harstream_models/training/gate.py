"""Judges a lesson before it is served: says why it should not be, and what to do next."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from msgspec import structs

from harstream_models.features.motion import motion_of
from harstream_models.head.lda import LDA
from harstream_models.head.moments import Moments
from harstream_models.head.open_set import OpenSetHead
from harstream_models.head.statistics import ClassStatistics
from harstream_models.head.traits import MOVEMENT
from harstream_models.model import Arrays, Floats
from harstream_models.recipe import WINDOWS_TO_ADAPT, WINDOWS_TO_LEARN
from harstream_models.report import Estimate, SecondTake
from harstream_models.training.dataset import Examples
from harstream_models.training.estimates import Forecast, Recalls, recalls
from harstream_models.training.feature_set import FeatureSet
from harstream_models.windows import stuck

LEAST_RECALL, HOPELESS_RECALL = 0.6, 0.15
MOST_HARM = 0.2
# Distances between two labels' means, in standard deviations. Two postures can be close and still differ, in one
# angle. Two movements that differ do so in many ways.
SAME, CLOSE, UNLIKE = 3.9, 9.8, 22.0
CHANCE = 10.2  # How far one window lies from its label's mean. The mean of n lies 1 / sqrt(n) as far.
FAR_NEARER = 0.75  # A distance that shrinks to this share of another is no accident of one sitting.
TYPICAL = 1.5  # A label's own windows lie at 1.
PROBE_GAIN = 4.0
NOTICEABLE = 0.02  # A smaller share of errors names no label as the one that is confused.
MOST_REJECTED = 0.5  # The estimate of a rejected label. Two names for one activity would each get half of it.
WIDE = 0.3  # With a range this wide, one take cannot tell.
SECOND_TAKE_S = 20


class Objection(NamedTuple):
    labels: Iterable[int]  # Those of the lesson's labels that are at fault.
    reason: str


class Judgement(NamedTuple):
    parts: dict[str, Arrays]  # The model's statistics and forecast after the lesson.
    estimates: list[Estimate]
    reasons: list[str]  # To reject it.
    notes: list[str]
    second_take: SecondTake | None


def assess(
    old: ClassStatistics,
    stored: Arrays | None,
    features: FeatureSet,
    extract: Callable[[Floats], Floats],
    objected: list[str],
    *,
    adapting: bool,
) -> Judgement:
    """`stored` is the model's forecast, `extract` gave the `features`, and `objected` is what the method objects."""
    examples, shown, known = features.examples, features.moments(), len(old.recall)
    recipe, labels = examples.recipe, examples.labels
    update = ClassStatistics.with_adaptation if adapting else ClassStatistics.with_lesson
    new = update(old.for_labels(np.arange(len(labels))), shown)
    before, after = old.head(recipe), new.head(recipe)
    found, apart = recalls(old, before, after, features, update), after.distances(recipe)
    new = replace(new, recall=found.after)
    was = Forecast.stored(stored) if stored else Forecast.untested(old, before, recipe)
    forecast = was.updated(new, after, recipe, examples.shown, found, adapting=adapting)
    motions = {label: _Motion(_some(examples, label), old, extract) for label in examples.shown}
    objections = faults(examples, WINDOWS_TO_ADAPT if adapting else WINDOWS_TO_LEARN)
    if not objections:
        objections += _wrong_motion(examples, motions, known)
        objections = objections or list(_mislabelled(old, before, shown, features, motions))
        objections += _alike(new, before, features, found, apart, motions)
    objections = objections or list(_harms(examples, old, found, apart, was, forecast))
    objections = objections or [Objection(examples.shown, reason) for reason in objected]
    rejected = {label for objection in objections for label in objection.labels}

    def estimate(label: int) -> Estimate:
        taught, errors = label in examples.shown, found.confusion[label]
        earlier = round(float((found.before if taught else was.expected)[label]), 3) if label < known else None
        one = Estimate(
            label=labels[label],
            taught=taught,
            before=earlier,
            after=round(float(forecast.expected[label]), 3),
            confused_with=labels[errors.argmax()] if errors.max() >= NOTICEABLE else None,
        )
        measured = earlier if taught else None
        if label in rejected:
            measured = None if measured and measured > MOST_REJECTED else measured
            return structs.replace(one, after=min(one.after, MOST_REJECTED), measured=measured, rejected=True)
        low, high = forecast.range(label, new.taught.takes[label], recipe)
        return structs.replace(one, low=low, high=high, measured=measured)

    estimates = list(map(estimate, range(len(labels))))
    parts = new.parts(recipe) | {"forecast": forecast.part()}
    if objections:
        return Judgement(parts, estimates, [objection.reason for objection in objections], [], None)
    added = examples.shown[examples.shown >= known]
    notes = [
        f"'{labels[label]}' is close to '{labels[apart[label].argmin()]}'. If they get mixed up, teach each once more."
        for label in added
        if apart[label].min() < CLOSE
    ]
    return Judgement(parts, estimates, [], notes, _second_take(examples, [estimates[label] for label in added]))


def faults(examples: Examples, fewest_windows: int) -> list[Objection]:
    """What is wrong with the signal itself."""
    objections, recipe = [], examples.recipe
    for label in examples.shown:
        name, seconds, needed = examples.labels[label], examples.seconds(label), fewest_windows * recipe.window_samples
        if stuck(_some(examples, label).windows(), recipe, examples.lesson.channels).mean() > 0.5:
            reason = f"the sensor's values do not change during '{name}'; check the sensor, then teach it again"
            objections.append(Objection([label], reason))
        elif round(seconds * recipe.rate_hz) < needed:
            more = "repeat it" if recipe.gesture else "show it"
            reason = (
                f"'{name}' is too short: only {int(seconds)} {recipe.sensor.unit} of it can be used; "
                f"{more} for at least {np.ceil(needed / recipe.rate_hz):g} {recipe.sensor.unit}, and better for longer"
            )
            objections.append(Objection([label], reason))
    return objections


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

    def rests_beside(self, taught: float) -> bool:
        # Two stillnesses may differ a good deal, and so may two faint movements. One of each need not.
        margin = 2 if self.level < 0.5 < taught else 16
        return self.level < 1 and taught > margin * self.level


def at_rest(examples: Examples, old: ClassStatistics, extract: Callable[[Floats], Floats], label: int) -> bool:
    """Whether nothing moves in these examples, although the label is a movement."""
    motion = _Motion(examples, old, extract)
    return examples.recipe.sensor.physical and motion.rests_beside(motion.taught_level(label))


def _wrong_motion(examples: Examples, motions: dict[int, _Motion], known: int) -> Iterator[Objection]:
    """Known movements that were shown at rest, and known postures that were shown moving."""
    for label, motion in motions.items():
        if label >= known or not examples.recipe.sensor.physical:
            continue
        name, taught = examples.labels[label], motion.taught_level(label)
        if motion.rests_beside(taught):
            yield Objection(
                [label],
                f"nothing moved during '{name}', unlike when it was taught; "
                "do it with the sensor in place while the lesson runs",
            )
        elif motion.level > 3 and taught < min(2, motion.level / 8):
            yield Objection(
                [label],
                f"there was movement during '{name}', which was taught as keeping still; "
                "get into position first, with a longer --delay, and show it again",
            )


def _mislabelled(
    old: ClassStatistics, before: LDA, shown: Moments, features: FeatureSet, motions: dict[int, _Motion]
) -> Iterator[Objection]:
    """Known labels for which the lesson shows another label, or one and the same thing."""
    examples, known = features.examples, len(old.recall)
    if not len(again := examples.shown[examples.shown < known]):
        return
    # What was shown is put beside what was taught as labels of its own. An adaptation may be what it sets right.
    apart = shown.for_labels(np.concatenate([np.full(known, len(examples.labels)), again]))
    both = replace(old, adapted=None).for_labels(np.arange(known + len(again))).with_lesson(apart)
    between = both.head(examples.recipe).distances(examples.recipe)
    were, row = between[:known, :known], dict(zip(again, range(known, len(between)), strict=True))
    names = examples.labels

    def taken_for(label: int) -> int | None:
        to_taught = between[row[label], :known]
        other = int(to_taught.argmin())
        nearer = to_taught[other] < min(UNLIKE, FAR_NEARER * to_taught[label]) and were[label, other] > CLOSE
        recognised = np.mean(before.scores(features.plain[examples.label == label]).argmax(1) == label) > 0.5
        return other if nearer and not recognised else None

    taken = {label: taken_for(label) for label in again}
    for label, other in taken.items():
        # After a turn of the sensor, one posture may lie where another was. Showing both then sets both right.
        if other is not None and other not in taken:
            yield Objection(
                [label],
                f"what was shown as '{names[label]}' looks just like '{names[other]}'; "
                "show it again, or show both in one lesson",
            )
        elif other is not None and taken[other] == label and label < other and motions[label].level > 1:
            reason = f"'{names[label]}' and '{names[other]}' look swapped; show each when it is asked for"
            yield Objection([label, other], reason)
    merged = [
        pair
        for pair in combinations(again, 2)
        if between[row[pair[0]], row[pair[1]]] < min(max(_same(examples, one) for one in pair), were[pair] / 3)
    ]
    if merged:
        listed = ", ".join(f"'{names[label]}'" for label in np.unique(merged))
        reason = f"the same thing was shown for {listed}; do each with the sensor in place when it is asked for"
        yield Objection(np.unique(merged), reason)


def _alike(
    new: ClassStatistics,
    before: OpenSetHead,
    features: FeatureSet,
    found: Recalls,
    apart: Floats,
    motions: dict[int, _Motion],
) -> Iterator[Objection]:
    """New labels that cannot be told from another."""
    examples, known = features.examples, len(found.before)
    for label in examples.shown[examples.shown >= known]:
        other = _twin(before, features, label, apart[label], motions)
        if other is None and apart[label].min() < _same(examples, label):
            other = int(apart[label].argmin())
        if other is None and found.after[label] < LEAST_RECALL:
            other = int(found.confusion[label].argmax())
        if other is None:
            other = _within_a_take(new, examples, label, known)
        if other is not None:
            name, its = examples.labels[label], examples.labels[other]
            cure = "demonstrate for longer and more distinctly"
            if other not in examples.shown:
                cure = "show both in one lesson, for longer and more distinctly"
            same = f"if they are the same, teach or `adapt` '{its}' instead"
            yield Objection([label], f"'{name}' looks like '{its}'; if they differ, {cure}; {same}")


def _within_a_take(new: ClassStatistics, examples: Examples, label: int, known: int) -> int | None:
    """The known label from which a new one differs no more than two takes of one activity do, if there is one.

    Another take of a known activity lies near that one and far from the next, while a new activity lies about as far
    from both. Only the features that count for novelty are compared, because the rest follow where a person stands.
    """
    recipe, taught = examples.recipe, new.taught
    if recipe.gesture or not known:
        return None
    weights = new.traits.weights[MOVEMENT] / taught.pooled_variances()
    apart = np.sqrt((taught.means[:known] - taught.means[label]) ** 2 @ weights)
    nearest = np.argsort(apart)[:2]
    # Whoever shows both in one lesson knows that they differ, and gives the model a second take to tell them by.
    if np.isin(nearest, examples.shown).any():
        return None
    first, second = apart[nearest[0]], apart[nearest[-1]]
    return int(nearest[0]) if first * max(0.6, first / (second + 1e-9)) < recipe.sensor.twin_within else None


def _twin(
    head: OpenSetHead, features: FeatureSet, label: int, apart: Floats, motions: dict[int, _Motion]
) -> int | None:
    """The label of which a new one is only another sitting, if there is one."""
    examples, motion = features.examples, motions[label]
    # CSI features see only change, so one stillness is like any other, although its noise differs between sittings.
    still_radio = examples.recipe.sensor.level_misleads and motion.level < 1
    for other, its in motions.items():
        if still_radio and its.level < 1 and apart[other] < CLOSE:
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
    if best in examples.shown or (examples.recipe.sensor.twin_within and not examples.recipe.gesture):
        return None  # The distance between the two judges such a label better.
    typical = novelty <= TYPICAL * head.usual[best]
    return best if motion.throughout and typical and apart[best] < CLOSE else None


def _harms(
    examples: Examples, old: ClassStatistics, found: Recalls, apart: Floats, was: Forecast, forecast: Forecast
) -> Iterator[Objection]:
    """A few seconds of one label say little, so those that were shown must lose as a group, or all but vanish."""
    known, labels = len(found.before), examples.labels
    losses, again = found.before - found.after[:known], examples.shown[examples.shown < known]
    shown_lose = losses[again].sum() > MOST_HARM * len(again)
    for label in range(known):
        falls = losses[label] > MOST_HARM and (shown_lose or label not in again)
        if falls or (found.after[label] < HOPELESS_RECALL and old.recall[label] >= LEAST_RECALL):
            start, end = was.expected[label], forecast.expected[label]
            if label in again:
                start, end = found.before[label] if falls else start, found.after[label]
            other = labels[found.confusion[label].argmax() if found.confusion[label].any() else apart[label].argmin()]
            yield Objection(
                examples.shown,
                f"'{labels[label]}' would fall from {start:.0%} to {end:.0%}, "
                f"mistaken for '{other}'; demonstrate more distinctly, or show both in one lesson",
            )


def _second_take(examples: Examples, added: list[Estimate]) -> SecondTake | None:
    """For those of the new labels that were shown in a single recording."""
    recordings = {(take.label, take.recording) for take in examples.lesson.takes}
    if not (once := [one for one in added if sum(label == one.label for label, _ in recordings) == 1]):
        return None
    return SecondTake(
        labels=[one.label for one in once],
        seconds=max(SECOND_TAKE_S, float(np.ceil((WINDOWS_TO_LEARN + 2) * examples.recipe.window_s))),
        advised=any(round((one.high or 0) - (one.low or 0), 2) > WIDE for one in once),
    )


def _some(examples: Examples, label: int) -> Examples:
    own = examples[examples.label == label]
    return own[:: max(1, len(own) // 16)]


def _same(examples: Examples, label: int) -> float:
    """Below this distance, the label is no different from another. A short lesson lies further off by chance."""
    windows = max(WINDOWS_TO_LEARN, examples.seconds(label) / examples.recipe.window_s)
    return float(np.sqrt(SAME**2 + CHANCE**2 / windows))
