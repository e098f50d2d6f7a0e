"""One source of a fused stream, moved onto the host's clock.

Every decision depends only on this source's own samples and arrivals, so a recording replays as the live stream went.
"""

import math
from collections import deque
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.samples import Samples, SensorError, interpolate
from harstream_common.schema import schema_of
from harstream_common.stuck import ROUNDING, ROUNDING_DB, is_stuck

ABSENT_AFTER_S = 2.0  # A source that is further behind than this is absent, and the others go on without it.
MARGIN_S = 0.1  # Sources are served in turn, so their samples come this far out of the order of arrival.
WARM_UP_S = 0.5  # One arrival says little about a clock, so the first samples wait for more.
AHEAD_S = 0.5  # A sample this far in the future shows that its clock has jumped.
SETTLE_S, MAX_SLEW = 0.5, 0.2  # A better estimate is eased in, because time must not step.
STUCK_S = 1.5
BRIDGE_S, LONG_BRIDGE_S = 0.5, 1.5  # Longer gaps are not filled. CSI and slow sensors get the second limit.
SLOW_HZ = 6
_STUCK = "is stuck: it repeats one value"
_LAST_ARRIVAL = 1e10  # In the year 2286.

Times = NDArray[np.float64]
Values = NDArray[np.float32]

SPAN_S = 2.0  # The quickest arrival of each such span is kept.
SPANS = 60  # The line is fitted to this many spans.
MAX_DRIFT = 0.1  # Crystals stay within 1e-4, but a sketch's loop or an RC oscillator can be some percent off.
SHIFT_S = 0.05  # Arrivals this far from the line mean that it has moved, as when a sensor with no clock loses rows.
SHIFT_SPANS = 5  # Later arrivals must last this long to be believed, since congestion looks the same.

Point = tuple[float, float]  # A sensor time, and its arrival minus that.


class ClockEstimate:
    """A sensor's clock against the host's, from when its samples arrive.

    The way to the host only ever adds delay. So `arrival - sensor time` scatters upwards from a line, whose height is
    the clocks' offset and whose slope is their drift.
    """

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


class Track:
    def __init__(self, name: str) -> None:
        self.name = name
        self.channels: tuple[str, ...] = ()  # With the source's name in front.
        self.known = -math.inf  # The host time up to which no further sample can come.
        self.heard = -math.inf
        self.complaint: str | None = None  # Why samples that arrive are not used.
        self.estimate: ClockEstimate | None = None
        self._offered: tuple[str, ...] = ()
        self._held: list[tuple[Times, Values, float]] = []
        self._floor = -math.inf
        self._bridge_s = 0.0
        self._last = (0.0, 0.0)  # The latest sample's sensor time and host time.
        self._unchanged = np.empty((1, 0), np.float32), 0.0  # A row, and since when the signal has stayed at it.
        self._times: list[Times] = []
        self._values: list[Values] = []

    def add(self, samples: Samples) -> None:
        time, values, arrival = samples.time, samples.values, samples.arrival
        if time is None or arrival is None or not 0 < arrival < _LAST_ARRIVAL:
            raise SensorError(f"source {self.name} has no arrival times to align it by; `record` the sources together")
        silence_s, self.heard, last = arrival - self.heard, arrival, time.item(-1)
        if self._is_stuck(samples, last):
            self.complaint = _STUCK
            return
        if was_stuck := self.complaint == _STUCK:
            self.complaint = None
        if samples.channels is not self._offered and samples.channels != self._offered:
            self._rename(samples.channels)
        if samples.restart or silence_s > ABSENT_AFTER_S:
            self._held = []
        elif self.estimate and not self._held:
            if arrival <= self.known + ABSENT_AFTER_S and self.estimate.host_time(last) <= arrival + AHEAD_S:
                self.estimate.observe(last, arrival)
                self._follow(self.estimate, time, values)
                return
            if not was_stuck:
                self.complaint = "does not keep pace with the wall clock; check its `rate` and time unit"
        self._held.append((time, values, arrival))
        if arrival - self._held[0][2] >= WARM_UP_S:
            self.release()

    def release(self) -> None:
        """End the warm-up. New samples are never joined to older ones, nor put at times already fused."""
        if not self._held:
            return
        times, values, arrivals = zip(*self._held, strict=True)
        time, self._held = np.concatenate(times), []
        # Only the quickest arrival counts, since the first may be those of a backlog.
        delay, at = min((arrival - part.item(-1), part.item(-1)) for part, arrival in zip(times, arrivals, strict=True))
        self.estimate = ClockEstimate(at, at + delay, self.estimate.drift if self.estimate else 0.0)
        if arrivals[-1] > self.known + ABSENT_AFTER_S:
            self._floor = arrivals[-1] + MARGIN_S
        if self._times:
            self._floor = max(self._floor, self._times[-1].item(-1) + self._bridge_s)
        if not self._bridge_s:
            sparse = bool(schema_of(self.channels).receivers) or len(time) - 1 < SLOW_HZ * (time[-1] - time[0])
            self._bridge_s = LONG_BRIDGE_S if sparse else BRIDGE_S
        last = time.item(-1)
        self._last = last, self.estimate.host_time(last)
        self._keep(self._last[1] + (time - last) * (1 + self.estimate.drift), np.concatenate(values))

    def next_after(self, moment: float) -> float:
        """The first host time from `moment` on for which there may be a value."""
        time = self._joined()[0] if self._times else np.empty(0)
        after = int(time.searchsorted(moment))
        if after == len(time):
            return math.inf
        return moment if after and time[after] - time[after - 1] <= self._bridge_s else time.item(after)

    def take(self, grid: Times, edges: Times) -> tuple[Values, NDArray[np.bool_]]:
        """The values at the grid's instants, and which of them are real. `edges` bound each instant's cell."""
        if not self._times:
            return np.empty((len(grid), 0), np.float32), np.zeros(len(grid), bool)
        time, values = self._joined()
        taken, real = interpolate(time, values, grid, self._bridge_s)
        bounds = time.searchsorted(edges)
        counts = bounds[1:] - bounds[:-1]
        if (crowded := counts > 1).any():  # A faster source is averaged, so that it does not alias.
            sums = np.add.reduceat(values[: bounds[-1]], bounds[:-1][counts > 0])
            taken[crowded] = sums[crowded[counts > 0]] / counts[crowded, None]
        spent = max(0, bounds.item(-1) - 1)
        self._times, self._values = [time[spent:]], [values[spent:]]
        return taken, real

    def _follow(self, estimate: ClockEstimate, time: Times, values: Values) -> None:
        (since, placed), last = self._last, time.item(-1)
        error = estimate.host_time(last) - placed - (last - since) * (1 + estimate.drift)
        pace = 1 + estimate.drift + max(-MAX_SLEW, min(MAX_SLEW, error / max(SETTLE_S, last - since)))
        self._last = last, placed + (last - since) * pace
        self._keep(placed + (time - since) * pace, values)

    def _keep(self, time: Times, values: Values) -> None:
        self.known = max(self._last[1], self._floor)
        if time.item(0) <= self._floor:
            time, values = time[time > self._floor], values[time > self._floor]
        elif self.complaint and time.item(0) > self._floor + 2 * ABSENT_AFTER_S:
            self.complaint = None
        if len(time):
            self._times.append(time)
            self._values.append(values)

    def _joined(self) -> tuple[Times, Values]:
        if len(self._times) > 1:
            self._times, self._values = [np.concatenate(self._times)], [np.concatenate(self._values)]
        return self._times[0], self._values[0]

    def _rename(self, offered: tuple[str, ...]) -> None:
        prefix = f"{self.name}_"
        self._offered, self.channels = offered, tuple(prefix + name.removeprefix(prefix) for name in offered)
        if self._times:
            self._floor = self.known
        self.estimate, self._bridge_s = None, 0.0
        self._held, self._times, self._values = [], [], []

    def _is_stuck(self, samples: Samples, time: float) -> bool:
        """Fewer than three channels, such as a switch's, may well stay the same."""
        values, (row, since) = samples.values, self._unchanged
        if row.size == values.shape[1] > 2 and time >= since:
            first = row.item(0)
            # One value clears nearly every packet, for far less than the whole test costs.
            suspect = abs(values.item(-1, 0) - first) <= max(ROUNDING_DB, ROUNDING * abs(first))
            if suspect and is_stuck(np.concatenate([row, values]), samples.channels):
                return time - since > STUCK_S
        self._unchanged = values[-1:], time
        return False
