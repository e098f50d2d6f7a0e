"""How long bytes may wait undecoded.

Decoding fifty packets costs little more than decoding one, and only the packet that completes a window is urgent.
"""

import math

MAX_WAIT_S = 0.5
_MARGIN_S = 0.015  # So that the backlog is gone before the urgent packet comes.
_SPAN_S = 1.0
_STEADY_S = 0.05  # From one span to the next, the least delay of a source that keeps to the wall clock moves less.


class Patience:
    """Learns how soon after its sensor time a sample can arrive. A source that runs ahead is never kept waiting."""

    def __init__(self) -> None:
        self._span_began = -math.inf
        self._least = self._least_before = math.inf  # Of arrival less sensor time, in this span and the last.
        self._steady = False

    def observe(self, sensor_time: float, arrival: float) -> None:
        if not 0 <= (age_s := arrival - self._span_began) < _SPAN_S:
            self._steady = 0 < age_s < 3 * _SPAN_S and abs(self._least - self._least_before) < _STEADY_S
            self._span_began, self._least_before, self._least = arrival, self._least, math.inf
        if (delay := arrival - sensor_time) < self._least:
            self._least = delay
            self._steady &= delay > self._least_before - _STEADY_S

    def wait_s(self, due: float, now: float) -> float:
        """How long it surely is until the sample of sensor time `due` arrives; 0 if that is too short to matter."""
        if not self._steady:
            return 0.0
        wait_s = due + min(self._least, self._least_before) - _MARGIN_S - now
        return min(wait_s, MAX_WAIT_S) if wait_s > _MARGIN_S else 0.0
