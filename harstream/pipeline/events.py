"""Smooths the answers to single windows into a steady label, and emits an event when that label changes."""

import math
from collections.abc import Callable, Mapping

from harstream.pipeline.inference import Answer
from harstream.pipeline.spotter import Occurrence
from harstream.protocol.messages import Activity, Event
from harstream_models import UNKNOWN
from harstream_models.features.motion import SENSITIVITY, motion_score
from harstream_models.recipe import Recipe
from harstream_models.settings import UNTURNED, Knobs

FIDGET_NOVELTY = 6  # A window with a higher novelty shows a real movement.
NEAR_NOVELTY = 2  # Below this, an unknown window that is closest to the present activity may be a few odd steps of it,
NEAR_WEIGHT = 1 / 3  # and so counts this much against it.
MOST_LENIENCY = 2  # At the highest sensitivity, a window may have this many times the usual novelty.

Emit = Callable[[Activity | Event], None]


class Smoother:
    """Keeps two running sums of evidence, in seconds: for another label, and against the present one.

    The label changes when one reaches `hold_s`. A label that has been seen at rest is a posture, and gets `linger_s`
    instead: a fidget spoils every window that holds it, and nobody takes another posture without moving.
    """

    def __init__(self, recipe: Recipe) -> None:
        self._hop_s, self._settings = recipe.hop_samples / recipe.rate_hz, recipe.smoothing
        self._near_weight = 1.0 if recipe.gesture else NEAR_WEIGHT
        self.reset()

    def reset(self) -> None:
        self._label = self._challenger = UNKNOWN
        self._for = self._against = 0.0
        self._posture = self._unmoved = False

    def suspend(self) -> None:
        """A gap may hide a movement, so a posture no longer lingers."""
        self._posture = self._unmoved = False

    def update(self, probabilities: Mapping[str, float], top: str | None, novelty: float, moving: bool) -> str:
        settings, sureness, known = self._settings, self._settings.sureness, novelty <= 1
        if self._label != UNKNOWN and self._label not in probabilities:  # A new version has removed the label.
            self.reset()
        # A window counts as taught or as not, so the evidence for a label is its share of all labels' probability.
        total = sum(probabilities.values())
        shares = {label: part / total for label, part in probabilities.items()} if known and total else {}
        if (share := shares.get(self._label, 0.0)) >= sureness:
            return self._settle(self._label, moving)
        self._unmoved &= not moving
        if top and top != self._challenger and shares.get(top, 0.0) > sureness:
            self._challenger, self._for = top, 0.0
        lead = (shares.get(self._challenger, 0.0) - sureness) / (1 - sureness)
        self._for = max(0.0, self._for + self._hop_s * lead)
        weight = self._near_weight if top == self._label and 1 < novelty < NEAR_NOVELTY and not self._posture else 1.0
        self._against = max(0.0, self._against + self._hop_s * weight * (1 - 2 * share))
        if self._for > (settings.linger_s if self._unmoved else settings.hold_s):
            return self._settle(self._challenger, moving)
        if self._against > (settings.linger_s if self._posture and novelty < FIDGET_NOVELTY else settings.hold_s):
            self._label, self._posture, self._unmoved = UNKNOWN, False, False
        return self._label

    def _settle(self, label: str, moving: bool) -> str:
        self._posture = not moving or (self._posture and label == self._label)
        self._label, self._for, self._against, self._unmoved = label, 0.0, 0.0, not moving
        return label


class Debouncer:
    """Withholds an activity until it has lasted its `least_s`, and until its `cooldown_s` has passed since it ended."""

    def __init__(self) -> None:
        self._label, self._since = UNKNOWN, 0.0
        self._ended: dict[str, float] = {}

    def allows(self, label: str, knobs: Knobs, now: float) -> bool:
        """Takes the label of each window. A clock that has started anew ends a cooldown."""
        if label != self._label:
            self._label, self._since = label, now
        cooling = 0 <= now - self._ended.get(label, -math.inf) < knobs.cooldown_s
        return not cooling and now - self._since >= knobs.least_s

    def ended(self, label: str, now: float) -> None:
        self._ended[label] = now

    def interrupt(self) -> None:
        self._label = UNKNOWN


class EventEmitter:
    """Publishes an activity for each answer, and a `start` and an `end` for each episode of a label."""

    def __init__(self, stream: str, publish: Emit, recipe: Recipe) -> None:
        self._stream, self._publish = stream, publish
        self.smoother, self._debouncer = Smoother(recipe), Debouncer()
        self.latest: Activity | None = None  # None after an interruption.
        self.count, self.sensitivity = 0, SENSITIVITY
        self.sensor_time = 0.0
        self._episode = UNKNOWN
        self._episode_start = self._episode_end = 0.0
        self._suspended = False  # Whether the episode has yet to be seen again after a gap.

    def emit(self, answer: Answer) -> Activity:
        model, window, time, shares, novelty, motion, _, _ = answer
        score = None if window.stuck else motion_score(motion)
        moving = score is not None and score > 100 - self.sensitivity
        probabilities = dict(zip(model.labels, shares, strict=True))
        top = max(probabilities, key=probabilities.__getitem__, default=None)
        if window.stuck:  # What a stuck sensor's signal resembles says nothing about the person.
            self.smoother.reset()
            novelty, probabilities = math.inf, dict.fromkeys(probabilities, 0.0)
        confidence = 0.0 if top is None else probabilities[top]
        if (knobs := model.knobs) and top and top in knobs:
            novelty /= MOST_LENIENCY ** knobs[top].lean
        label = self.smoother.update(probabilities, top, novelty, motion > 1)
        allowed = not knobs or self._debouncer.allows(label, knobs.get(label, UNTURNED), window.end)
        if label != self._episode and (window.fading or not allowed):
            label = UNKNOWN
        self.count, self.sensor_time = self.count + 1, window.end
        self._suspended = self._suspended and not (top == self._episode and novelty <= 1)
        if not self._suspended:
            self._episode_end = window.end
        shown = UNKNOWN if self._suspended and label == self._episode else label
        self.latest = activity = Activity(
            self._stream, self.count, time, moving, shown, top, confidence, probabilities, model.number, score
        )
        self._publish(activity)
        if label != self._episode:
            self._end(time)
            self._episode, self._episode_start, self._episode_end = label, window.end, window.end
            if label != UNKNOWN:
                self._publish(Event(self._stream, "start", label, time))
        return activity

    def once(self, found: Occurrence, time: float) -> None:
        self._publish(Event(self._stream, "once", found.label, time, confidence=found.confidence, count=found.count))

    def suspend(self) -> None:
        """Keep the present episode open across a short gap. Its label is withheld until a window shows it again."""
        self.latest, self._suspended = None, True
        self.smoother.suspend()

    def interrupt(self, time: float) -> None:
        """End the present episode, because the signal has broken off."""
        self._end(time)
        self.latest = None
        self.smoother.reset()
        self._debouncer.interrupt()

    def _end(self, time: float) -> None:
        label, self._episode, self._suspended = self._episode, UNKNOWN, False
        if label != UNKNOWN:
            self._debouncer.ended(label, self.sensor_time)
            self._publish(Event(self._stream, "end", label, time, round(self._episode_end - self._episode_start, 3)))
