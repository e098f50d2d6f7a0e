"""TrELM: moves a linear head towards a new person's windows in closed form, and no further than they ask.

With H the person's features, T the scores wanted for them and B_s the weights so far, it minimises

    |B|^2 / 2 + mu |B - B_s|^2 / 2 + C |H B - T|^2 / 2

The hidden layer is the model's own features, whitened by the taught covariance. So |B - B_s|^2 is how much the
scores of what was taught would change, and the sums over H need only the person's means and covariance.
"""

import numpy as np

from harstream_models.model import Floats
from harstream_models.settings import Adapt


def solve(gram: Floats, cross: Floats, source: Floats, metric: Floats, settings: Adapt) -> Floats:
    """B, from H'H, H'T and B_s. Lengths are measured as B' metric B; the paper's metric is the identity."""
    left = (1 + settings.mu) * metric + settings.c * gram
    return np.linalg.solve(left, settings.c * cross + settings.mu * metric @ source)


def fitted(
    weights: Floats, wanted: Floats, means: Floats, within: Floats, metric: Floats, settings: Adapt
) -> tuple[Floats, Floats]:
    """Weights and bias under which windows around `means` [K, D], with covariance `within`, score `wanted` [K, K].

    Every label weighs the same. The bias is free, which is the same as centring both sides.
    """
    centre, level = means.mean(0), wanted.mean(0)
    spread = (means - centre).T / len(means)
    weights = solve(within + spread @ (means - centre), spread @ (wanted - level), weights, metric, settings)
    return weights, level - centre @ weights
