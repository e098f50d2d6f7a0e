"""Means and one pooled covariance: enough to add or remove a label at once, and nothing that can be played back."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from harstream_models.version import Floats

Indices = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Statistics:
    """Of D features under K labels. A label that was not shown has a count of 0."""

    counts: Floats  # [K]
    means: Floats  # [K, D]
    variances: Floats  # [K, D]
    covariance: Floats  # [D, D], within labels. Its diagonal is the variances' mean, weighted by the counts.

    @classmethod
    def of(cls, features: Floats, labels: Indices, size: int) -> Self:
        """From rows of features and their labels' positions among `size`."""
        counts, means, away, variances = moments(features, labels, size)
        return cls(counts, means, variances, away.T @ away / max(1, len(away)))

    def __add__(self, other: Self) -> Self:
        """As if both sets of windows had been seen together."""
        counts = self.counts + other.counts
        share = (other.counts / np.maximum(counts, 1e-9))[:, None]
        apart = other.means - self.means
        between = apart * np.sqrt(share * (1 - share))
        variances = (1 - share) * self.variances + share * other.variances + between**2
        scatter = self.covariance * self.counts.sum() + other.covariance * other.counts.sum()
        covariance = (scatter + (between.T * counts) @ between) / max(counts.sum(), 1e-9)
        return type(self)(counts, self.means + share * apart, variances, covariance)

    def for_labels(self, positions: Indices) -> Self:
        """The labels at `positions`, where a position past the end gives a label not yet shown."""
        counts, means, variances = (take_rows(array, positions) for array in (self.counts, self.means, self.variances))
        return self._with(counts, means, variances)

    def capped(self, most: Floats) -> Self:
        """With each label counting for at most `most` windows."""
        return self._with(np.minimum(self.counts, most), self.means, self.variances)

    def widened(self, extra: Floats) -> Self:
        """With `extra` [K, D] variance that no two features share."""
        pooled = _pooled(self.counts, extra)
        return replace(self, variances=self.variances + extra, covariance=self.covariance + np.diag(pooled))

    def moved(self, drift: Floats) -> Self:
        return replace(self, means=self.means + drift * (self.counts > 0)[:, None])

    def _with(self, counts: Floats, means: Floats, variances: Floats) -> Self:
        """Keeps the pooled correlations and rescales them, or a dropped label's variances could be worked out."""
        scale = np.sqrt(_pooled(counts, variances) / np.maximum(self.covariance.diagonal(), 1e-20))
        return type(self)(counts, means, variances, self.covariance * scale * scale[:, None])


def moments(features: Floats, labels: Indices, size: int) -> tuple[Floats, Floats, Floats, Floats]:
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
