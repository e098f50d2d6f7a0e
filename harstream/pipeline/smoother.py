"""Turns the verdicts on single windows into a steady label."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harstream_models import UNKNOWN
from harstream_models.recipe import Recipe

FIDGET_NOVELTY = 6  # A window stranger than this shows a real movement.


class Reading(NamedTuple):
    label: str
    top: str | None
    confidence: float
    probabilities: dict[str, float]


class Smoother:
    """Keeps two running sums of evidence, in seconds: for another label, and against the present one.

    The label changes when one reaches `hold_s`. A label that has been seen at rest is a posture, and gets `linger_s`
    instead: a fidget spoils every window that holds it, and nobody takes another posture without moving.
    """

    def __init__(self, recipe: Recipe) -> None:
        self._hop_s, self._settings = recipe.hop_samples / recipe.rate_hz, recipe.smoothing
        self.reset()

    def reset(self) -> None:
        self._label = self._challenger = UNKNOWN
        self._for = self._against = 0.0
        self._posture = self._unmoved = False

    def read(self, labels: Sequence[str], shares: list[float], novelty: float, moving: bool, *, stuck: bool) -> Reading:
        """What one window's verdict comes to, on a stream and in a recording alike."""
        probabilities = dict(zip(labels, shares, strict=True))
        top = max(probabilities, key=probabilities.__getitem__, default=None)
        if stuck:  # What a stuck sensor resembles says nothing about anybody.
            self.reset()
        label = self.update(probabilities, top, math.inf if stuck else novelty, moving)
        return Reading(label, top, 0.0 if top is None else probabilities[top], probabilities)

    def update(self, probabilities: Mapping[str, float], top: str | None, novelty: float, moving: bool) -> str:
        settings, sureness, known = self._settings, self._settings.sureness, novelty <= 1
        if self._label != UNKNOWN and self._label not in probabilities:  # A swap has removed it.
            self.reset()
        if (share := known * probabilities.get(self._label, 0.0)) >= sureness:
            return self._settle(self._label, moving)
        self._unmoved &= not moving
        if known and top and top != self._challenger and probabilities[top] > sureness:
            self._challenger, self._for = top, 0.0
        lead = (known * probabilities.get(self._challenger, 0.0) - sureness) / (1 - sureness)
        self._for = max(0.0, self._for + self._hop_s * lead)
        self._against = max(0.0, self._against + self._hop_s * (1 - 2 * share))
        if self._for > (settings.linger_s if self._unmoved else settings.hold_s):
            return self._settle(self._challenger, moving)
        if self._against > (settings.linger_s if self._posture and novelty < FIDGET_NOVELTY else settings.hold_s):
            self._label, self._posture, self._unmoved = UNKNOWN, False, False
        return self._label

    def _settle(self, label: str, moving: bool) -> str:
        self._posture = not moving or (self._posture and label == self._label)
        self._label, self._for, self._against, self._unmoved = label, 0.0, 0.0, not moving
        return label
