"""Sensors that share a clock but not their sampling instants, as one signal."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.samples import Samples, interpolate

MAX_GAP_S = 1.0  # A sensor's values are not invented across a longer silence, or one of four of its steps.
_RATE_SAMPLES = 32


@dataclass
class _Track:
    time: NDArray[np.float64]
    values: NDArray[np.float32]
    step_s: float = 0.0


class Merger:
    """The fastest sensor sets the instants, and the others are interpolated to them, where all have data."""

    def __init__(self, channels: list[tuple[str, ...]]) -> None:
        self.channels = tuple(name for names in channels for name in names)
        self._tracks = [_Track(np.empty(0), np.empty((0, len(names)), np.float32)) for names in channels]
        self._leader: _Track | None = None
        self._merged_until = -np.inf

    def add(self, sensor: int, time: NDArray[np.float64], values: NDArray[np.float32]) -> None:
        track = self._tracks[sensor]
        track.time, track.values = np.concatenate([track.time, time]), np.concatenate([track.values, values])

    def latest(self, sensor: int) -> float:
        time = self._tracks[sensor].time
        return time.item(-1) if len(time) else -np.inf

    def take(self) -> list[Samples]:
        """The samples that no later data can change."""
        if any(len(track.time) < (1 if self._leader else 2) for track in self._tracks):
            return []
        leader = self._leader = self._leader or self._choose_leader()
        until = min(track.time[-1] for track in self._tracks)
        time = leader.time[(leader.time > self._merged_until) & (leader.time <= until)]
        covered = np.ones(len(time), bool)
        columns = []
        for track in self._tracks:
            values, known = interpolate(track.time, track.values, time, max(MAX_GAP_S, 4 * track.step_s))
            columns.append(values)
            covered &= known
            keep = max(0, int(np.searchsorted(track.time, until, "right")) - 1)
            track.time, track.values = track.time[keep:], track.values[keep:]
        self._merged_until = until
        if not covered.any():
            return []
        return [Samples(self.channels, np.hstack(columns)[covered], time[covered])]

    def _choose_leader(self) -> _Track:
        for track in self._tracks:
            track.step_s = float(np.median(np.diff(track.time[:_RATE_SAMPLES])))
        fastest = min(track.step_s for track in self._tracks)
        return next(track for track in self._tracks if track.step_s <= 1.1 * fastest)  # Jitter must not decide a tie.
