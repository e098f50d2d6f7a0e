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
    covariance: Floats  # [D, D], within labels.
    weight: Floats  # [1]: the windows behind the covariance, which outlasts a forgotten label.

    @classmethod
    def of(cls, features: Floats, labels: Indices, size: int, weight: float = 1.0) -> Self:
        """From rows of features and their labels' positions among `size`. Each row counts as `weight` windows."""
        member = (labels == np.arange(size)[:, None]).astype(np.float32)
        counts = member.sum(1)
        average = member / np.maximum(counts, 1)[:, None]
        means = average @ features
        away = features - means[labels]
        covariance = away.T @ away / max(1, len(away))
        return cls(counts * weight, means, average @ away**2, covariance, counts.sum(keepdims=True) * weight)

    def __add__(self, other: Self) -> Self:
        """As if both sets of windows had been seen together."""
        counts, weight = self.counts + other.counts, self.weight + other.weight
        share = (other.counts / np.maximum(counts, 1e-9))[:, None]
        apart = other.means - self.means
        between = apart * np.sqrt(share * (1 - share))
        scatter = self.covariance * self.weight + other.covariance * other.weight + (between.T * counts) @ between
        variances = (1 - share) * self.variances + share * other.variances + between**2
        return type(self)(counts, self.means + share * apart, variances, scatter / np.maximum(weight, 1e-9), weight)

    def for_labels(self, positions: Indices) -> Self:
        """The labels at `positions`, where a position past the end gives a label not yet shown."""
        counts, means, variances = (take_rows(array, positions) for array in (self.counts, self.means, self.variances))
        kept = np.float32(counts.any())
        return type(self)(counts, means, variances, self.covariance * kept, self.weight * kept)

    def moved(self, drift: Floats) -> Self:
        return replace(self, means=self.means + drift)


def take_rows(array: Floats, positions: Indices) -> Floats:
    """Rows of `array`, and zeros for positions past its end."""
    return np.concatenate([array, np.zeros((1, *array.shape[1:]), array.dtype)])[np.minimum(positions, len(array))]
