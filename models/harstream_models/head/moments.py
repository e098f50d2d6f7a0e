"""Means and one pooled covariance: enough to add or remove a label at once, and nothing that can be played back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from harstream_models.model import Floats, Indices

FLOOR = 0.01  # No feature is trusted to vary less than this share of the typical variance.
FEWEST_DRAWS = 4096  # For the regression in `extended`.


@dataclass(frozen=True, eq=False)
class Moments:
    """The moments of D features under K labels. A label that was not shown has a count of 0."""

    counts: Floats  # [K]
    means: Floats  # [K, D]
    variances: Floats  # [K, D]
    covariance: Floats  # [D, D], within labels. Its diagonal is the variances' mean, weighted by the counts.
    takes: Floats  # [K]: how many takes each label was shown in, which tells how well its variances are known.

    @classmethod
    def of(cls, features: Floats, labels: Indices, size: int) -> Self:
        """From rows of features and their labels' positions among `size`."""
        counts, means, away, variances = deviations(features, labels, size)
        return cls(counts, means, variances, away.T @ away / max(1, len(away)), np.minimum(counts, 1))

    def __add__(self, other: Self) -> Self:
        """As if both sets of windows had been seen together."""
        counts = self.counts + other.counts
        share = (other.counts / np.maximum(counts, 1e-9))[:, None]
        apart = other.means - self.means
        between = apart * np.sqrt(share * (1 - share))
        variances = (1 - share) * self.variances + share * other.variances + between**2
        scatter = self.covariance * self.counts.sum() + other.covariance * other.counts.sum()
        covariance = (scatter + (between.T * counts) @ between) / max(counts.sum(), 1e-9)
        return type(self)(counts, self.means + share * apart, variances, covariance, self.takes + other.takes)

    def for_labels(self, positions: Indices) -> Self:
        """The labels at `positions`, where a position past the end gives a label not yet shown."""
        counts, means, variances = (take_rows(array, positions) for array in (self.counts, self.means, self.variances))
        return replace(self, takes=take_rows(self.takes, positions))._with(counts, means, variances)

    def capped(self, most: Floats) -> Self:
        """With each label counting for at most `most` windows."""
        return self._with(np.minimum(self.counts, most), self.means, self.variances)

    def widened(self, extra: Floats) -> Self:
        """With `extra` [K, D] variance that no two features share."""
        pooled = _pooled(self.counts, extra)
        return replace(self, variances=self.variances + extra, covariance=self.covariance + np.diag(pooled))

    def moved(self, drift: Floats) -> Self:
        return replace(self, means=self.means + drift * (self.counts > 0)[:, None])

    def pooled_variances(self) -> Floats:
        variances = self.covariance.diagonal()
        floored: Floats = variances + FLOOR * np.median(variances) + np.float32(1e-6)
        return floored

    def draw(self, count: int, rng: "np.random.Generator") -> Floats:
        """Synthetic features [K, count, D] with each label's mean and variances, and the pooled correlations."""
        return self.means[:, None] + np.sqrt(self.variances)[:, None] * self._noise(count, rng)

    def extended(self, encode: Callable[[Floats], Floats], rng: "np.random.Generator") -> Self:
        """With further features that are a function of these, estimated from synthetic features.

        The new ones are regressed on the old. Their covariance is then what the old explain plus what is left, which
        keeps the whole matrix positive definite. Covariances taken straight from the draws would not.
        """
        size, shown = len(self.counts), np.flatnonzero(self.counts)
        labels = np.resize(shown, max(FEWEST_DRAWS, 4 * len(self.covariance)) if len(shown) else 0)
        drawn = self.means[labels] + np.sqrt(self.variances)[labels] * self._noise(len(labels), rng)
        spread = np.sqrt(self.pooled_variances())
        inputs = deviations(drawn, labels, size)[2] / spread
        _, means, outputs, variances = deviations(encode(drawn), labels, size)
        slopes = np.linalg.solve(inputs.T @ inputs + np.eye(len(spread), dtype=np.float32), inputs.T @ outputs)
        residuals, slopes = outputs - inputs @ slopes, slopes / spread[:, None]
        across = self.covariance @ slopes
        own = slopes.T @ across + residuals.T @ residuals / max(1, len(labels))
        whole = replace(self, covariance=np.block([[self.covariance, across], [across.T, own]]))
        return whole._with(self.counts, np.hstack([self.means, means]), np.hstack([self.variances, variances]))

    def _noise(self, count: int, rng: "np.random.Generator") -> Floats:
        """Rows of about unit variance, with the pooled correlations."""
        spread = np.sqrt(self.pooled_variances())
        correlation = self.covariance / np.outer(spread, spread) + 0.02 * np.eye(len(spread), dtype=np.float32)
        noise: Floats = rng.standard_normal((count, len(spread)), np.float32) @ np.linalg.cholesky(correlation).T
        return noise

    def _with(self, counts: Floats, means: Floats, variances: Floats) -> Self:
        """Rescales the covariance to these variances. Otherwise a forgotten label's could be worked out from it."""
        scale = np.sqrt(_pooled(counts, variances) / np.maximum(self.covariance.diagonal(), 1e-20))
        return type(self)(counts, means, variances, self.covariance * scale * scale[:, None], self.takes * (counts > 0))


def deviations(features: Floats, labels: Indices, size: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Each label's count and mean, each row less its label's mean, and each label's variances."""
    member = (labels == np.arange(size)[:, None]).astype(np.float32)
    counts = member.sum(1)
    average = member / np.maximum(counts, 1)[:, None]
    means = average @ features
    away = features - means[labels]
    return counts, means, away, average @ away**2


def take_rows(array: Floats, positions: Indices) -> Floats:
    """Rows of `array`, and zeros for positions past its end."""
    return np.concatenate([array, np.zeros((1, *array.shape[1:]), array.dtype)])[np.minimum(positions, len(array))]


def _pooled(counts: Floats, variances: Floats) -> Floats:
    pooled: Floats = counts @ variances / max(counts.sum(), 1e-9)
    return pooled
