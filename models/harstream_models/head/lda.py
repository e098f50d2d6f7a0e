"""Linear discriminant analysis: which label a window is, if it is one of them."""

from dataclasses import dataclass

import numpy as np

from harstream_models.model import Floats
from harstream_models.recipe import Recipe


@dataclass(frozen=True, eq=False)
class LDA:
    """For K labels and D features."""

    weights: Floats  # [D, K]
    bias: Floats  # [K]
    gaps: Floats  # [K, K]: by how much a label's score leads each other's, at its own mean.

    def scores(self, features: Floats) -> Floats:
        """[windows, labels]: log odds against the best label, whose own score is therefore 0."""
        scores: Floats = features @ self.weights + self.bias
        scores -= np.maximum.reduce(scores, 1, keepdims=True)
        return scores

    def distances(self, recipe: Recipe) -> Floats:
        """Between the labels' means. A label is endlessly far from itself, so that it is never its own nearest."""
        apart: Floats = np.sqrt(recipe.head.temperature * (self.gaps + self.gaps.T))
        np.fill_diagonal(apart, np.inf)
        return apart


def discriminant(means: Floats, covariance: Floats, temperature: float) -> tuple[Floats, Floats]:
    """The weights and bias that score Gaussians with these means [K, D] and one covariance."""
    centre = means.sum(0) / max(1, len(means))
    weights: Floats = np.linalg.solve(covariance, (means - centre).T) / temperature
    return weights, -np.vecdot(means + centre, weights.T) / 2


def gaps_at(means: Floats, weights: Floats, bias: Floats) -> Floats:
    scores = means @ weights + bias
    gaps: Floats = np.maximum(scores.diagonal()[:, None] - scores, 0)
    return gaps
