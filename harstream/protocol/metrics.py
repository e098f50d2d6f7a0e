"""The counters that the daemon keeps, as outputs see them."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from harstream.protocol.messages import JobState, ModelState, StreamStatus


@dataclass(slots=True)
class Histogram:
    """For one writer. prometheus-client's takes two locks for each value, which every window would pay for."""

    bounds: Sequence[float]
    counts: list[int]  # One for each bound, and one for the values above them all.
    total: float = 0.0

    @classmethod
    def empty(cls, bounds: Sequence[float]) -> "Histogram":
        return cls(bounds, [0] * (len(bounds) + 1))

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.total += value

    def copy(self) -> "Histogram":
        return Histogram(self.bounds, self.counts.copy(), self.total)


class StreamMetrics(NamedTuple):
    status: StreamStatus
    labels: tuple[str, ...]
    latency_s: Histogram


class Metrics(NamedTuple):
    streams: list[StreamMetrics]
    models: list[ModelState]
    job_outcomes: Mapping[JobState, int]
    job_durations_s: Histogram
