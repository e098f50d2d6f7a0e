"""Ordinary life, which is none of the labels. It is many things, so it is kept as the means of several clusters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from harstream_models.head.moments import deviations
from harstream_models.model import Arrays, Floats, Indices, Mask

MOST_CLUSTERS, MOST_FROM_A_LESSON = 32, 12
ROUNDS = 10  # Of k-means.
ALIKE = 0.1  # The mean squared difference of two clusters, in variances.
LEAST_SHARE = 0.02  # A smaller cluster is a few stray windows, whose features are not worth keeping.


@dataclass(frozen=True, eq=False)
class CounterExamples:
    """Its fields are the arrays of a model's part "counter". The clusters share the labels' covariance."""

    counts: Floats  # [C]
    means: Floats  # [C, D]
    corrected: Floats  # [C]: 1 for a mistake that was corrected, which counts however like a label it is.

    @classmethod
    def none(cls, size: int) -> Self:
        return cls(np.zeros(0, np.float32), np.zeros((0, size), np.float32), np.zeros(0, np.float32))

    @classmethod
    def stored(cls, part: Arrays) -> Self:
        return cls(**{"corrected": np.zeros_like(part["counts"])} | part)

    @classmethod
    def of(cls, plain: Floats, views: Floats, source: Indices, spread: Floats, most: int) -> Self:
        """The windows as recorded are clustered, so that no cluster forms around an augmentation."""
        size = min(most, MOST_FROM_A_LESSON, len(plain))
        counts, means, _, _ = deviations(views, _kmeans(plain / spread, size)[source], size)
        return cls(counts, means, np.zeros_like(counts))[counts >= LEAST_SHARE * len(views)]

    def __getitem__(self, rows: Mask) -> Self:
        return type(self)(self.counts[rows], self.means[rows], self.corrected[rows])

    def joined(self, other: Self, spread: Floats, novelty: Callable[[Floats], Floats]) -> Self:
        """While there are too many, two that are alike become one. Failing that, the least like any label goes."""
        counts, means = np.concatenate([self.counts, other.counts]), np.concatenate([self.means, other.means])
        corrected = np.concatenate([self.corrected, other.corrected])
        while len(counts) > MOST_CLUSTERS:
            apart = _squared_distances(means / spread, means / spread) / len(spread)
            np.fill_diagonal(apart, np.inf)
            kept, gone = pair = list(np.unravel_index(apart.argmin(), apart.shape))
            if apart[kept, gone] < ALIKE:
                means[kept], counts[kept] = np.average(means[pair], 0, counts[pair]), counts[pair].sum()
                corrected[kept] = corrected[pair].max()
            else:
                gone = novelty(means).argmax()
            counts, means, corrected = (np.delete(array, gone, 0) for array in (counts, means, corrected))
        return type(self)(counts, means, corrected)

    def mapped(self, encode: Callable[[Floats], Floats], size: int) -> Self:
        """With an encoder's outputs after the features, which makes `size` in all."""
        if not len(self.counts):
            return self.none(size)
        return replace(self, means=np.hstack([self.means, encode(self.means)]))

    def nearest(self, means: Floats, spread: Floats) -> Indices:
        """For each cluster, which of these means lies nearest."""
        nearest: Indices = _squared_distances(self.means / spread, means / spread).argmin(1)
        return nearest


def _kmeans(points: Floats, count: int) -> Indices:
    """Each point's cluster. It starts as k-means++ does."""
    points, rng = points - points.mean(0), np.random.default_rng(0)
    centres = points[:1]
    for _ in range(count - 1):
        odds = _squared_distances(points, centres).min(1).astype(np.float64) + 1e-9
        centres = np.vstack([centres, points[rng.choice(len(points), p=odds / odds.sum())]])
    for _ in range(ROUNDS):
        clusters: Indices = _squared_distances(points, centres).argmin(1)
        centres = deviations(points, clusters, count)[1]
    return clusters


def _squared_distances(rows: Floats, others: Floats) -> Floats:
    distances: Floats = np.vecdot(rows, rows)[:, None] - 2 * rows @ others.T + np.vecdot(others, others)
    return np.maximum(distances, 0)
