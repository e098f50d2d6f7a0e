"""Turns the verdicts on single windows into a steady label."""

import math
from collections.abc import Mapping

from harstream_models import UNKNOWN
from harstream_models.recipe import Recipe


class Smoother:
    """Evidence fades over `memory_s`. The label changes once another has led for `hold_s`."""

    def __init__(self, recipe: Recipe) -> None:
        hop_s, settings = recipe.hop_samples / recipe.rate_hz, recipe.smoothing
        self._kept = math.exp(-hop_s / settings.memory_s) if settings.memory_s else 0.0
        self._hold = round(settings.hold_s / hop_s)
        self.reset()

    def reset(self) -> None:
        self._scores: dict[str, float] = {}
        self._label = self._leader = UNKNOWN
        self._led = 0

    def update(self, probabilities: Mapping[str, float], known: bool) -> str:
        old, kept = self._scores.get, self._kept
        # Built anew from this window's labels, so that one which a swap has removed is gone at once.
        scores = {label: kept * old(label, 0.0) + known * share for label, share in probabilities.items()}
        scores[UNKNOWN] = kept * old(UNKNOWN, 0.0) + (not known)
        leader = max(scores, key=scores.__getitem__)
        self._scores, self._led = scores, self._led + 1 if leader == self._leader else 1
        self._leader = leader
        if self._led > self._hold or self._label not in scores:
            self._label = leader
        return self._label
