"""A version, ready to answer."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harstream_models.errors import ModelError
from harstream_models.head import Head, softmax
from harstream_models.motion import motion_of, moving
from harstream_models.runtime import Extractor
from harstream_models.version import Arrays, Card, Floats

__all__ = ["Classifier", "Verdicts", "moving"]


class Verdicts(NamedTuple):
    probabilities: Floats  # [windows, labels]
    known: NDArray[np.bool_]  # False means that the answer is `unknown`.
    moving: NDArray[np.bool_]
    novelty: Floats  # At most 1 for familiar windows.


class Classifier:
    def __init__(self, card: Card, graph: bytes, head: Arrays) -> None:
        self.card = card
        self._extract = Extractor(graph)
        self._motion = motion_of(card.recipe, card.channels)
        try:
            self._head = Head(**head)
        except TypeError:
            raise ModelError("the model's head is damaged: it does not hold the arrays that a head needs") from None

    def classify(self, windows: Floats) -> Verdicts:
        scores, novelty = self._assess(windows)
        probabilities = softmax(scores) if self.card.labels else scores
        return Verdicts(probabilities, novelty <= 1, self._motion.level(windows) > 1, novelty)

    def judge(self, batches: Iterable[Floats]) -> tuple[str | None, bool, float]:
        """One verdict over all of a recording's windows: the best label, whether it is known, and the confidence."""
        if not self.card.labels:
            return None, False, 0.0
        votes, strangeness, total = np.zeros(len(self.card.labels)), 0.0, 0.0
        for windows in filter(len, batches):
            scores, novelty = self._assess(windows)
            # A gesture's recording is judged by the gesture, not by the pauses around it.
            weights = self._motion.level(windows) + 1e-6 if self.card.recipe.gesture else np.ones(len(windows))
            votes += weights @ softmax(scores)
            strangeness += float(weights @ np.log(novelty + 1e-6))
            total += float(weights.sum())
        if not total:
            return None, False, 0.0
        return self.card.labels[votes.argmax()], strangeness <= 0, float(votes.max() / votes.sum())

    def _assess(self, windows: Floats) -> tuple[Floats, Floats]:
        if not self.card.labels or not len(windows):
            nothing = np.zeros((len(windows), len(self.card.labels)), np.float32)
            return nothing, np.full(len(windows), np.inf, np.float32)
        features = self._extract(windows)
        scores = self._head.scores(features)
        return scores, self._head.novelty(features, scores)
