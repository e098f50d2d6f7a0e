"""A sensor's clock against the host's, from when its samples arrive.

The way to the host only ever adds delay. So `arrival - sensor time` scatters upwards from a line, whose height is the
clocks' offset and whose slope is their drift.
"""

from collections import deque
from collections.abc import Sequence
from itertools import pairwise

SPAN_S = 2.0  # The quickest arrival of each such span is kept,
SPANS = 60  # for this many spans.
MAX_DRIFT = 0.1  # Crystals stay within 1e-4, but a sketch's loop or an RC oscillator can be some percent off.
SHIFT_S = 0.05  # Arrivals this far from the line mean that it has moved, as when a sensor with no clock loses rows.
SHIFT_SPANS = 5  # Later arrivals must last this long to be believed, since congestion looks the same.

Point = tuple[float, float]  # A sensor time, and its arrival minus that.


class Envelope:
    def __init__(self, time: float, arrival: float, drift: float = 0.0) -> None:
        self.drift = drift  # Host seconds that each sensor second lasts, minus one.
        self._through = self._quickest = (time, arrival - time)
        self._points: deque[Point] = deque(maxlen=SPANS)
        self._span_ends = time + SPAN_S

    @property
    def offset_s(self) -> float:
        return self.host_time(self._quickest[0]) - self._quickest[0]

    def host_time(self, time: float) -> float:
        return time + self._through[1] + self.drift * (time - self._through[0])

    def observe(self, time: float, arrival: float) -> None:
        point = time, arrival - time
        if time >= self._span_ends:
            self._fit()
            self._quickest, self._span_ends = point, time + SPAN_S
        above = self._above(point)
        if above < self._above(self._quickest):
            self._quickest = point
        if above < -SHIFT_S and len(self._points) > SHIFT_SPANS:
            self._points.clear()
        if above < 0:
            self._through = point

    def _above(self, point: Point) -> float:
        return point[1] - self._through[1] - self.drift * (point[0] - self._through[0])

    def _fit(self) -> None:
        self._points.append(self._quickest)
        points = list(self._points)
        if len(points) > SHIFT_SPANS and min(map(self._above, points[-SHIFT_SPANS:])) > SHIFT_S:
            points = points[-SHIFT_SPANS:]
            self._points = deque(points, SPANS)
        if len(points) > 2:
            self.drift = max(-MAX_DRIFT, min(MAX_DRIFT, _slope_beneath(points)))
        self._through = min(points, key=self._above)


def _slope_beneath(points: Sequence[Point]) -> float:
    """Of the line that no point is below and all are nearest to: the lower hull's edge at their mean time."""
    hull: list[Point] = []
    for point in points:
        while len(hull) > 1 and _slope(hull[-2], hull[-1]) >= _slope(hull[-1], point):
            hull.pop()
        hull.append(point)
    middle = sum(time for time, _ in points) / len(points)
    return next(_slope(left, right) for left, right in pairwise(hull) if right[0] >= middle)


def _slope(left: Point, right: Point) -> float:
    return (right[1] - left[1]) / (right[0] - left[0])
