"""Linear discriminant analysis as it is served, with an open-set score."""

from dataclasses import dataclass

import numpy as np

from harstream_models.model import Floats

TINY = np.float32(1e-6)


@dataclass(frozen=True, eq=False)
class LDA:
    """For K labels and D features. Its fields are the arrays of a model's part "head"."""

    weights: Floats  # [D, K]
    bias: Floats  # [K]
    means: Floats  # [K, D]
    reach: Floats  # [K, D]: one over how far each feature may stray from the label's mean.
    gaps: Floats  # [K, K]: by how much a label's score leads each other's, at its own mean.

    def scores(self, features: Floats) -> Floats:
        scores: Floats = features @ self.weights + self.bias
        scores -= np.maximum.reduce(scores, 1, keepdims=True)
        return scores

    def novelty(self, features: Floats, scores: Floats) -> Floats:
        """Distance from the best label, 1 at the edge of the familiar. It grows on the way to another label too."""
        best = scores.argmax(1)
        away = (features - self.means.take(best, 0)) * self.reach.take(best, 0)
        gaps = self.gaps.take(best, 0)
        lost = (gaps + scores) / (gaps + TINY)
        novelty: Floats = np.vecdot(away, away) * np.exp(np.maximum.reduce(lost, 1))
        return novelty


def softmax(scores: Floats) -> Floats:
    """Probabilities from a head's scores. Those are at most 0, so nothing overflows."""
    odds = np.exp(scores)
    shares: Floats = odds / np.add.reduce(odds, -1, keepdims=True)
    return shares
