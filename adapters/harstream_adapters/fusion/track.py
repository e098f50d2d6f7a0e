"""One source of a fused stream, moved onto the host's clock.

Every decision depends only on this source's own samples and arrivals, so a recording replays as the live stream went.
"""

import math

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.fusion.envelope import Envelope
from harstream_adapters.samples import Samples, SensorError

PATIENCE_S = 2.0  # A source that is further behind than this is absent, and the others go on without it.
MARGIN_S = 0.1  # Sources are served in turn, so their samples come this far out of the order of arrival.
WARM_UP_S = 0.5  # One arrival says little about a clock, so the first samples wait for more.
AHEAD_S = 0.5  # A sample this far in the future shows that its clock has jumped.
SETTLE_S, MAX_SLEW = 0.5, 0.2  # A better estimate is eased in, because time must not step.
STUCK_S = 1.5
BRIDGE_S, LONG_BRIDGE_S = 0.5, 1.5  # Longer gaps are not filled. Those of CSI and of slow sensors may be the longer.
SLOW_HZ = 6
_STUCK = "is stuck: it repeats one value"
_LAST_ARRIVAL = 1e10  # In the year 2286.

Times = NDArray[np.float64]
Values = NDArray[np.float32]


class Track:
    def __init__(self, name: str) -> None:
        self.name = name
        self.channels: tuple[str, ...] = ()  # With the source's name in front.
        self.known = -math.inf  # The host time up to which no further sample can come.
        self.heard = -math.inf
        self.complaint: str | None = None  # Why samples that arrive are not used.
        self.envelope: Envelope | None = None
        self._offered: tuple[str, ...] = ()
        self._held: list[tuple[Times, Values, float]] = []
        self._floor = -math.inf
        self._bridge_s = 0.0
        self._last = (0.0, 0.0)  # The latest sample's sensor time and host time.
        self._repeated = (b"", 0.0)  # The latest row, and since when it has been the same.
        self._times: list[Times] = []
        self._values: list[Values] = []

    def add(self, samples: Samples) -> None:
        time, values, arrival = samples.time, samples.values, samples.arrival
        if time is None or arrival is None or not 0 < arrival < _LAST_ARRIVAL:
            raise SensorError(f"source {self.name} has no arrival times to align it by; `record` the sources together")
        silence_s, self.heard, last = arrival - self.heard, arrival, time.item(-1)
        if self._is_stuck(values, last):
            self.complaint = _STUCK
            return
        if was_stuck := self.complaint == _STUCK:
            self.complaint = None
        if samples.channels is not self._offered and samples.channels != self._offered:
            self._rename(samples.channels)
        if samples.restart or silence_s > PATIENCE_S:
            self._held = []
        elif self.envelope and not self._held:
            if arrival <= self.known + PATIENCE_S and self.envelope.host_time(last) <= arrival + AHEAD_S:
                self.envelope.observe(last, arrival)
                self._follow(self.envelope, time, values)
                return
            if not was_stuck:
                self.complaint = "does not keep pace with the wall clock; check its `rate` and time unit"
        self._held.append((time, values, arrival))
        if arrival - self._held[0][2] >= WARM_UP_S:
            self.release()

    def release(self) -> None:
        """End the warm-up. What follows is never joined to what went before, nor put where others have gone on."""
        if not self._held:
            return
        times, values, arrivals = zip(*self._held, strict=True)
        time, self._held = np.concatenate(times), []
        # Only the quickest arrival counts, since the first may be those of a backlog.
        delay, at = min((arrival - part.item(-1), part.item(-1)) for part, arrival in zip(times, arrivals, strict=True))
        self.envelope = Envelope(at, at + delay, self.envelope.drift if self.envelope else 0.0)
        if arrivals[-1] > self.known + PATIENCE_S:
            self._floor = arrivals[-1] + MARGIN_S
        if self._times:
            self._floor = max(self._floor, self._times[-1].item(-1) + self._bridge_s)
        if not self._bridge_s:
            sparse = "_tone" in self.channels[0] or len(time) - 1 < SLOW_HZ * (time[-1] - time[0])
            self._bridge_s = LONG_BRIDGE_S if sparse else BRIDGE_S
        last = time.item(-1)
        self._last = last, self.envelope.host_time(last)
        self._keep(self._last[1] + (time - last) * (1 + self.envelope.drift), np.concatenate(values))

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
        found = time.searchsorted(grid)
        after, before = np.minimum(found, len(time) - 1), np.maximum(found - 1, 0)
        span, earlier = time[after] - time[before], values[before]
        share = ((grid - time[before]) / np.maximum(span, 1e-9)).clip(0, 1).astype(np.float32)
        taken = earlier + share[:, None] * (values[after] - earlier)
        bounds = time.searchsorted(edges)
        counts = bounds[1:] - bounds[:-1]
        if (crowded := counts > 1).any():  # A faster source is averaged, so that it does not alias.
            sums = np.add.reduceat(values[: bounds[-1]], bounds[:-1][counts > 0])
            taken[crowded] = sums[crowded[counts > 0]] / counts[crowded, None]
        spent = max(0, bounds.item(-1) - 1)
        self._times, self._values = [time[spent:]], [values[spent:]]
        return taken, (after > before) & (span <= self._bridge_s)

    def _follow(self, envelope: Envelope, time: Times, values: Values) -> None:
        (since, placed), last = self._last, time.item(-1)
        error = envelope.host_time(last) - placed - (last - since) * (1 + envelope.drift)
        pace = 1 + envelope.drift + max(-MAX_SLEW, min(MAX_SLEW, error / max(SETTLE_S, last - since)))
        self._last = last, placed + (last - since) * pace
        self._keep(placed + (time - since) * pace, values)

    def _keep(self, time: Times, values: Values) -> None:
        self.known = max(self._last[1], self._floor)
        if time.item(0) <= self._floor:
            time, values = time[time > self._floor], values[time > self._floor]
        elif self.complaint and time.item(0) > self._floor + 2 * PATIENCE_S:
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
        self.envelope, self._bridge_s = None, 0.0
        self._held, self._times, self._values = [], [], []

    def _is_stuck(self, values: Values, time: float) -> bool:
        """Fewer than three channels, such as a switch's, may well stay the same."""
        row, (same, since) = values[-1].tobytes(), self._repeated
        if row != same or row != values[0].tobytes() or time < since:
            self._repeated = row, time
            return False
        return time - since > STUCK_S and values.shape[1] > 2
