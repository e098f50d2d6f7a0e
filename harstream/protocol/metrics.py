"""The counters that the daemon keeps, as outputs see them."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harstream.protocol.messages import JobState, ModelState, StreamStatus


class Histogram:
    """For one writer, so that no window pays for a lock."""

    def __init__(self, bounds: Sequence[float]) -> None:
        self.bounds, self.total = bounds, 0.0
        self.counts = [0] * (len(bounds) + 1)  # The last one counts the values above all bounds.

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.total += value

    def copy(self) -> "Histogram":
        snapshot = Histogram(self.bounds)
        snapshot.counts, snapshot.total = self.counts.copy(), self.total
        return snapshot


class StreamMetrics(NamedTuple):
    status: StreamStatus
    labels: tuple[str, ...]
    latency_s: Histogram


class Metrics(NamedTuple):
    streams: list[StreamMetrics]
    models: list[ModelState]
    job_outcomes: Mapping[JobState, int]
    job_durations_s: Histogram
