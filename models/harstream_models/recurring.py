"""Finds unknown movements that keep coming back. Of each it keeps the times, and its features' mean and variance.

Whole episodes are clustered, and not windows: an episode's mean is far steadier, and a transition makes none.
"""

import math
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from harstream_models.head.statistics import ClassStatistics
from harstream_models.head.traits import MOVEMENT
from harstream_models.model import Floats, ModelMetadata
from harstream_models.recipe import WINDOWS_TO_LEARN, Recipe

# These two are mean squared differences, in a movement's typical variances.
STEADY = 1.2  # A window that lies further from an episode's mean is no part of it.
ALIKE = 0.6  # Episodes whose means lie closer are one movement.
# These count windows laid end to end.
SHORTEST, LONGEST = 1.5, 24  # Of an episode. A longer one is cut into several, so that it is noticed while it lasts.
PAUSE = 1.5  # After a longer pause between two episodes, the movement happens another time.
PATIENCE = 2  # A longer run of known windows ends an episode.

STRAYS = 2  # So many windows in a row may differ from their episode.
LEAST_UNKNOWN = 0.2  # Of an episode's windows. A movement that resembles a label is refused only now and then.
LEAST_TIMES, MOST_TIMES = 2, 200
MOST_WINDOWS = 2400  # What a cluster has seen counts for no more, so that it follows a slow change.
FEWEST_CLUSTERS, MOST_CLUSTERS, MOST_VALUES = 8, 48, 2**15  # Of one model. The last bounds clusters times features.
LARGEST_SQUARE = 1e24  # Much more would overflow the statistics.

Interval = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Summary:
    """Of some windows' features. It lacks an encoder's outputs if the encoder has changed since."""

    windows: int
    mean: Floats
    variance: Floats

    def __add__(self, other: Self) -> Self:
        short, long = sorted((self, other), key=lambda one: len(one.mean))
        size, windows = len(short.mean), self.windows + other.windows
        mean, variance, share = long.mean.copy(), long.variance.copy(), short.windows / windows
        apart = short.mean - mean[:size]
        mean[:size] += share * apart
        variance[:size] += share * (short.variance - variance[:size] + (1 - share) * apart**2)
        return type(self)(min(windows, MOST_WINDOWS), mean, variance)

    def first(self, size: int) -> Self:
        return type(self)(self.windows, self.mean[:size], self.variance[:size])


@dataclass(frozen=True, eq=False)
class Cluster:
    id: str
    summary: Summary
    times: tuple[Interval, ...]  # In order, and apart.
    signature: str  # This and `probe` are those of the `FeatureSpace` in which it was seen.
    probe: Floats
    dismissed: bool = False  # It still takes in its episodes, so that they do not become a suggestion again.

    @property
    def rank(self) -> tuple[int, int]:
        return len(self.times), self.summary.windows

    def since(self, oldest: float) -> Self | None:
        """Without the times that began earlier."""
        if self.times[0][0] >= oldest:
            return self
        times = tuple((max(start, oldest), end) for start, end in self.times if end >= oldest)
        return replace(self, times=times) if times else None

    def joined(self, other: Self) -> Self:
        """The id that lives on is the one that a user may have seen."""
        times: list[Interval] = []
        for start, end in sorted(self.times + other.times):
            if times and start <= times[-1][1]:
                start, end = times[-1][0], max(end, times.pop()[1])
            times.append((start, end))
        return replace(
            max(self, other, key=lambda one: one.rank),
            summary=self.summary + other.summary,
            times=tuple(times[-MOST_TIMES:]),
            dismissed=self.dismissed or other.dismissed,
        )


class FeatureSpace:
    """What one version's features are, and how far apart two movements lie in them."""

    def __init__(
        self, metadata: ModelMetadata, statistics: ClassStatistics, extract: Callable[[Floats], Floats]
    ) -> None:
        recipe, traits, size = metadata.recipe, statistics.traits, len(statistics.doubt)
        self._recipe, self.size = recipe, size
        self._fixed = int(np.sum(statistics.doubt == statistics.doubt.min()))  # An encoder's outputs follow these.
        spreads = traits.spreads[MOVEMENT]
        weights = traits.weights[MOVEMENT] / np.where(spreads > 0, spreads**2, statistics.taught.pooled_variances())
        self._counted = np.flatnonzero(weights[: self._fixed])
        self._weights = weights[self._counted]
        # Two graphs compute the same features if they agree on a window of noise. So it holds for any graph.
        steps = np.arange(recipe.window_samples * len(metadata.channels), dtype=np.float64)
        self._probe = extract(np.sin(steps**2).reshape(1, recipe.window_samples, -1).astype(np.float32))[0]
        self._signature = f"{recipe.window_samples} at {recipe.rate_hz:g} Hz of {', '.join(metadata.channels)}"

    def distance(self, one: Floats, other: Floats) -> float:
        away = one[self._counted] - other[self._counted]
        return float(self._weights.dot(away * away))

    def cluster(self, summary: Summary, time: Interval) -> Cluster:
        return Cluster(secrets.token_hex(3), summary, (time,), self._signature, self._probe)

    def adopted(self, cluster: Cluster) -> Cluster | None:
        """As much of a cluster as holds for these features."""
        if cluster.probe is self._probe:
            return cluster
        size = min(self.size, len(cluster.probe))
        agree = np.isclose(cluster.probe[:size], self._probe[:size], rtol=1e-3, atol=1e-3)
        if cluster.signature != self._signature or not agree[: self._fixed].all():
            return None
        kept = self.size if agree.all() and size == self.size else self._fixed
        summary = cluster.summary.first(kept)
        return replace(cluster, summary=summary, probe=self._probe) if len(summary.mean) >= self._fixed else None

    def with_episode(self, clusters: Iterable[Cluster], episode: Cluster) -> list[Cluster]:
        """The clusters once they have taken it in. If they are too many, the stalest of the rarer half goes."""
        others = list(clusters)
        while others:
            nearest = min(others, key=lambda one: self.distance(one.summary.mean, episode.summary.mean))
            if self.distance(nearest.summary.mean, episode.summary.mean) > ALIKE:
                break
            others.remove(nearest)
            episode = nearest.joined(episode)
        if len(others) >= np.clip(MOST_VALUES // self.size, FEWEST_CLUSTERS, MOST_CLUSTERS):
            rarer = sorted(others, key=lambda one: one.rank)[: len(others) // 2]
            others.remove(min(rarer, key=lambda one: one.times[-1][1]))
        return [*others, episode]

    def suggested(self, clusters: Iterable[Cluster]) -> list[Cluster]:
        """Those that have come back, and hold about as much as a lesson must. The most frequent is first."""
        least = (WINDOWS_TO_LEARN + SHORTEST) * _overlap(self._recipe)
        found = [one for one in clusters if len(one.times) >= LEAST_TIMES and one.summary.windows >= least]
        return sorted((one for one in found if not one.dismissed), key=lambda one: one.rank, reverse=True)


class Episode:
    """A run of windows that move alike. It begins with an unknown one."""

    def __init__(self, space: FeatureSpace, recipe: Recipe, features: Floats) -> None:
        self._space, self._overlap = space, _overlap(recipe)
        self._sum = features.astype(np.float64)
        self._squares = self._sum**2
        self._windows = self._unknown = 1
        self._strays = self._known = 0  # In a row.

    def takes(self, features: Floats | None, *, unknown: bool) -> bool:
        """`features` is None for a window that cannot be part of any episode."""
        self._known = 0 if unknown else self._known + 1
        if (
            features is None
            or self._known > PATIENCE * self._overlap
            or not self._space.distance(features, self._sum / self._windows) < STEADY
        ):
            self._strays += 1
            return False
        self._sum += features
        self._squares += np.square(features, dtype=np.float64)
        self._windows, self._unknown, self._strays = self._windows + 1, self._unknown + unknown, 0
        return True

    @property
    def over(self) -> bool:
        """A young episode bears no stray, because its first windows are often the way into the movement."""
        return self._strays > (STRAYS if self._windows > STRAYS else 0) or self._windows >= LONGEST * self._overlap

    def summary(self) -> Summary | None:
        """None if it was too short to be more than a transition, was mostly known, or held absurd values."""
        if self._windows < math.ceil(SHORTEST * self._overlap) or self._unknown < LEAST_UNKNOWN * self._windows:
            return None
        if not self._squares.max() < LARGEST_SQUARE:
            return None
        mean = self._sum / self._windows
        variance = np.maximum(self._squares / self._windows - mean**2, 0)
        return Summary(self._windows, mean.astype(np.float32), variance.astype(np.float32))


def _overlap(recipe: Recipe) -> float:
    """How many windows end within the length of one. Windows that do not overlap count as if they did by half."""
    return max(2, recipe.window_samples / recipe.hop_samples)
