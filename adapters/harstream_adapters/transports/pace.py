"""Checks a stated rate against the arrivals of a live source that has no clock.

The rate is measured over short spans, and most of them must agree, so a stall or the burst after it decides nothing.
"""

from collections import deque
from statistics import median

_SPAN_S = 0.5  # A span ends at the first arrival after this long, so it holds whole batches.
_MIN_SPANS, _MAX_SPANS = 4, 16
_AGREEING_SHARE = 0.75
_WRONG_FACTOR = 1.3  # A rate that is off by this factor is wrong,
_SAME_FACTOR = 1.15  # and two within this one count as the same, so that the complaint does not flicker.
_SILENCE_S = 3.0


class Pace:
    def __init__(self) -> None:
        self._mark: tuple[float, float] | None = None  # The sensor time and the arrival at which this span began.
        self._paces: deque[float] = deque(maxlen=_MAX_SPANS)  # Sensor seconds for each real one.
        self._spans_s: deque[float] = deque(maxlen=_MAX_SPANS)
        self._wrong: float | None = None

    def observe(self, sensor_time: float, arrival: float) -> None:
        if self._mark and sensor_time > self._mark[0] and (span_s := arrival - self._mark[1]) >= 0:
            if span_s < _SPAN_S:
                return
            self._paces.append((sensor_time - self._mark[0]) / span_s)
            self._spans_s.append(span_s)
            self._judge()
        self._mark = sensor_time, arrival

    def complaint(self, stated_hz: float, now: float) -> str | None:
        if not (self._wrong and self._mark) or now - self._mark[1] > max(_SILENCE_S, 3 * median(self._spans_s)):
            return None
        measured_hz = float(f"{stated_hz * self._wrong:.2g}")
        return (
            f"its rate is stated as {stated_hz:g} Hz, but about {measured_hz:g} samples arrive a second; "
            f"set `rate = {measured_hz:g}`, and teach again whatever was taught at the wrong rate"
        )

    def _judge(self) -> None:
        paces, usual = self._paces, median(self._paces)
        agreeing = max(sum(pace > _WRONG_FACTOR for pace in paces), sum(pace < 1 / _WRONG_FACTOR for pace in paces))
        if _same(usual, 1):
            self._wrong = None
        elif len(paces) >= _MIN_SPANS and agreeing >= _AGREEING_SHARE * len(paces):
            self._wrong = self._wrong if self._wrong and _same(usual, self._wrong) else usual


def _same(one: float, other: float) -> bool:
    return 1 / _SAME_FACTOR < one / other < _SAME_FACTOR
