"""A sensor's own time stamps, made fit to resample by.

Every decision depends only on the rows so far, so chunking changes nothing. A row waits only when its stamp is in
doubt: one that jumps waits for the next row, and one that repeats waits for the next tick. Rows that were stamped in
batches are then spread by `batches`, unless they are CSI, whose packets really do come in bursts.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.batches import Debatcher
from harstream_adapters.samples import DecodeStats, Rows, Samples
from harstream_common.schema import schema_of

JUMP_S = 1.5  # A longer step needs a second stamp to confirm it. Clocks that tick in whole seconds stay below.
STEP_BACK_S = 0.5  # Rows up to this far behind came late or twice. Further back is a wild stamp or a reset.
WRAP_GAP_S = 60.0  # A fall that only a longer silence could explain as a wrap is a reset.
FROZEN_ROWS = 2000  # A clock that stands still for this many rows is not usable.
FROZEN_S = 2.0  # Nor is one that stands still for this long by arrival.
_BULK_ROWS = 32

Row = NDArray[np.float32]
Times = NDArray[np.float64]


class Clock:
    def __init__(self, rate_hz: float | None, stats: DecodeStats) -> None:
        self._rate_hz, self._stats = rate_hz, stats
        self._channels: tuple[str, ...] = ()
        self._restart = False
        self._arrival: float | None = None
        self._done: list[Samples] = []
        self._accepted: list[tuple[Row, float, float]] = []  # With its time and its stamp.
        self._debatcher: Debatcher | None = None
        self._reset()

    def _reset(self) -> None:
        self._last: float | None = None  # The latest stamp believed, unwrapped.
        self._origin: float | None = None  # The first stamp believed.
        self._wrapped_s = 0.0
        self._jump_s = JUMP_S
        self._jumped: tuple[float, float] | None = None  # Where the latest jump ended, and its length.
        self._suspect: tuple[Row, float] | None = None
        self._repeats: list[Row] = []
        self._repeats_since: float | None = None
        self._fallback: _FallbackClock | None = None

    @property
    def uses_arrival(self) -> bool:
        return self._fallback is not None and not self._fallback.rate_hz

    @property
    def uses_stamps(self) -> bool:
        return self._fallback is None

    @property
    def holds_batch(self) -> bool:
        return self._debatcher is not None and self._debatcher.waiting

    @property
    def assumed_rate_hz(self) -> float | None:
        """The stated rate, while time is counted by it."""
        return self._fallback.rate_hz if self._fallback else None

    def time(self, rows: Rows, arrival: float | None) -> list[Samples]:
        if not len(rows.values):
            return self.finish() if rows.restart else []
        if rows.restart or (rows.channels is not self._channels and rows.channels != self._channels):
            self._break(announce=rows.restart or bool(self._channels))
            self._channels = rows.channels
            self._debatcher = None if schema_of(rows.channels).receivers else Debatcher(self._stats)
        self._arrival = arrival
        if rows.clock is None:
            self._emit_unclocked(rows.values)
        elif not self._take_regular(rows.values, rows.clock):
            self._take_in_stretches(rows.values, rows.clock, rows.clock_period)
        return self._collect()

    def finish(self) -> list[Samples]:
        """Give up the rows that wait. Whatever follows is a new run."""
        self._break(announce=bool(self._channels))
        return self._collect()

    def _take_regular(self, values: NDArray[np.float32], stamps: Times) -> bool:
        if self._suspect or self._repeats or self._fallback:
            return False
        time = stamps + self._wrapped_s if self._wrapped_s else stamps
        shortest_s = longest_s = self._jump_s if self._last is None else time.item(0) - self._last
        if len(time) > 1:  # On few rows, `argmin` is several times as fast as `min`.
            steps = time[1:] - time[:-1]
            shortest_s, longest_s = (
                min(steps.item(steps.argmin()), shortest_s),
                max(steps.item(steps.argmax()), longest_s),
            )
        if not 0 < shortest_s <= longest_s <= self._jump_s:
            return False
        if self._last is None:
            self._origin = time.item(0)
        self._last = time.item(-1)
        self._flush()
        if not self._debatcher or self._debatcher.passes(time, shortest_s, longest_s):
            self._give(values, time)
        else:
            self._emit(values, time, time)
        return True

    def _take_in_stretches(self, values: NDArray[np.float32], stamps: Times, period: float | None) -> None:
        """Only the rows around an odd stamp are judged one by one."""
        steps, each = np.diff(stamps), stamps.tolist()
        odd = np.flatnonzero((steps <= 0) | (steps > JUMP_S)) + 1
        for start, end in pairwise([0, *odd.tolist(), len(each)]):
            for at in range(start, end):
                if end - at >= _BULK_ROWS and self._take_regular(values[at:end], stamps[at:end]):
                    break
                self._judge(values[at], each[at], period)

    def _judge(self, row: Row, stamp: float, period: float | None) -> None:
        if self._last is None:
            self._accept(row, stamp + self._wrapped_s)
            return
        time = stamp + self._wrapped_s
        step = time - self._last
        if self._fallback:
            if step == 0:
                self._emit_unclocked(row[None])
            else:
                self._break(announce=True)
                self._accept(row, stamp)
        elif period and not self._suspect and step < -period / 2 and 0 < step + period <= self._jump_s:
            self._wrapped_s += period
            self._judge(row, stamp, None)
        elif self._suspect:
            self._settle_suspect(time, period)
            self._judge(row, stamp, period)
        elif step == 0:
            self._repeat(row)
        elif 0 < step <= self._jump_s:
            self._release_repeats(over_s=step)
            self._accept(row, time)
        elif -STEP_BACK_S <= step < 0:
            self._stats.dropped["out_of_order"] += 1
        else:
            self._suspect = row, stamp

    def _settle_suspect(self, following: float, period: float | None) -> None:
        """If the next stamp continues from a jump, the jump was a gap or a reset. Otherwise it was a wild stamp."""
        assert self._suspect and self._last is not None
        (row, stamp), self._suspect = self._suspect, None
        time = stamp + self._wrapped_s
        step = time - self._last
        if period and following < self._last - period / 2 and following + period - self._last <= self._jump_s:
            following += period
        if following < time - STEP_BACK_S or (step < 0 and following >= self._last):
            self._stats.dropped["wild_time"] += 1
            return
        if period and 0 < step + period <= min(WRAP_GAP_S, period / 2):
            self._wrapped_s += period
            time, step = stamp + self._wrapped_s, step + period
        if step < 0:
            self._break(announce=True)
            self._accept(row, stamp)
            return
        if self._jumped and self._jumped[0] == self._last:  # Two in a row: the sensor is slow, and rows need not wait.
            self._jump_s = 2 * min(step, self._jumped[1])
        self._jumped = time, step
        self._release_repeats(over_s=0.0)
        self._accept(row, time)

    def _repeat(self, row: Row) -> None:
        if not self._repeats:
            self._repeats_since = self._arrival
        self._repeats.append(row)
        waited_s = self._arrival - self._repeats_since if self._arrival and self._repeats_since else 0.0
        if len(self._repeats) >= FROZEN_ROWS or waited_s > FROZEN_S:
            self._freeze()

    def _release_repeats(self, over_s: float) -> None:
        """Rows that share a stamp come from a coarse clock, so spread them up to its next tick."""
        if self._repeats and self._last is not None:
            spacing = over_s / (len(self._repeats) + 1)
            self._accepted += [(row, self._last + spacing * n, self._last) for n, row in enumerate(self._repeats, 1)]
            self._repeats = []

    def _freeze(self) -> None:
        self._stats.note("The sensor's clock stands still, so time is taken from `rate`, or else from arrival.")
        self._flush()
        self._end_batches()
        self._fallback = _FallbackClock(self._rate_hz or self._stats.stated_rate_hz, self._last, self._repeats_since)
        self._restart |= not self._fallback.rate_hz and self._arrival is None
        self._emit_unclocked(np.array(self._repeats))
        self._repeats = []

    def _break(self, *, announce: bool) -> None:
        if self._repeats and self._last == self._origin:  # The clock never ticked.
            self._freeze()
        self._release_repeats(over_s=0.0)
        if self._suspect and self._last is not None:
            # No stamp follows to confirm this jump. One that goes forward is at worst a lone row after a gap.
            row, time = self._suspect[0], self._suspect[1] + self._wrapped_s
            if 0 < time - self._last <= WRAP_GAP_S:
                self._accept(row, time)
            else:
                self._stats.dropped["wild_time"] += 1
        self._flush()
        self._end_batches()
        self._debatcher = self._debatcher and Debatcher(self._stats)
        self._reset()
        self._restart |= announce

    def _accept(self, row: Row, time: float) -> None:
        if self._last is None:
            self._origin = time
        self._last = time
        self._accepted.append((row, time, time))

    def _flush(self) -> None:
        if self._accepted:
            rows, times, stamps = zip(*self._accepted, strict=True)
            self._accepted = []
            self._emit(np.array(rows), np.array(times), np.array(stamps))

    def _emit_unclocked(self, values: NDArray[np.float32]) -> None:
        self._flush()
        if not self._fallback:
            self._fallback = _FallbackClock(self._rate_hz or self._stats.stated_rate_hz)
            if self._debatcher:  # A script may send one burst of rows, and await its answers.
                self._debatcher.pass_first_rows()
        time = self._fallback.times(len(values), self._arrival)
        self._emit(values, time, None if self._fallback.rate_hz else time)

    def _emit(self, values: NDArray[np.float32], time: Times | None, stamps: Times | None) -> None:
        """Time that is counted by a rate has no stamps."""
        if not self._debatcher or time is None:
            self._give(values, time)
        elif stamps is None:
            self._give(*self._debatcher.steady(values, time))
        else:
            for run in self._debatcher.push(values, time, stamps):
                self._give(*run)

    def _end_batches(self) -> None:
        for run in self._debatcher.finish() if self._debatcher else ():
            self._give(*run)

    def _give(self, values: NDArray[np.float32], time: Times | None) -> None:
        self._done.append(Samples(self._channels, values, time, self._arrival, self._restart))
        self._restart = False

    def _collect(self) -> list[Samples]:
        self._flush()
        done, self._done = self._done, []
        return done


class _FallbackClock:
    """Time for rows with no usable clock: from a rate, or else from when they arrive."""

    def __init__(self, rate_hz: float | None, after: float | None = None, arrival: float | None = None) -> None:
        self.rate_hz = rate_hz
        self._start = after or 0.0
        self._counted = 0 if after is None else 1
        self._last, self._arrival = self._start, arrival
        self._spacing_s = 0.0

    def times(self, count: int, arrival: float | None) -> Times | None:
        if self.rate_hz:
            self._counted += count
            return self._start + np.arange(self._counted - count, self._counted) / self.rate_hz
        if arrival is None:
            return None
        elapsed_s = 0.0 if self._arrival is None else max(0.0, arrival - self._arrival)  # Wall clocks step back too.
        if elapsed_s <= JUMP_S or not self._spacing_s:  # After a longer silence, rows keep their earlier spacing.
            self._spacing_s = elapsed_s / count
        before, self._last, self._arrival = self._last, self._last + elapsed_s, arrival
        if count == 1:
            return np.array([self._last])
        return np.maximum(self._last - self._spacing_s * np.arange(count - 1, -1, -1), before)
