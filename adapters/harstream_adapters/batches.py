"""Recovers the steady clock of samples that were stamped on arrival, in batches, as from Bluetooth or a USB adapter.

Every decision depends only on the rows so far, so chunking changes nothing. The rows of a steady source pass at once.
A batch waits for the first row of the next, which shows that it is complete.
"""

import math
from collections import deque
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.samples import DecodeStats

CLOSE_S = 0.004  # The stamps of a batch are on average no further apart.
PAUSE_S = 0.012  # A step this long ends a batch.
MAX_SPAN_S, MAX_ROWS = 0.5, 1000  # Of a batch's stamps. A longer run of close ones is from a fast, steady sensor.
MAX_PAUSE_S, MAX_PERIOD_S = 12.0, 0.2  # A longer pause, in all or for each row before it, is a silence.
GAP_S = 0.1  # Batches that stay this late have lost rows. A shorter loss cannot be told from jitter.
_SUSPECT_BATCHES = 3  # This many in a row are watched for before any row waits, except at the very start.
_FIRST_ROWS = 3  # The very start.
_OPENING_BATCHES, _OPENING_S = 4, 1.5  # The rate is first measured over this much.
_LOOKAHEAD_BATCHES = 3  # After a stall, the rows catch up within this many. After a loss they never do.
_RATE_BATCHES, _NEW_RATE_BATCHES = 32, 4
_GAIN, _MAX_STRETCH = (
    0.15,
    0.25,
)  # The share of its lateness that a batch makes up, and the most that this stretches it.
_LONG_INTERVAL = 1.25  # A gap lies only in an interval that is this many times the usual one.

Times = NDArray[np.float64]


class Run(NamedTuple):
    values: NDArray[np.float32]
    time: Times


class _Batch(NamedTuple):
    values: NDArray[np.float32]
    time: Times  # For the case that it is no batch after all.
    stamp: float  # Its last.
    interval_s: float  # Since the last stamp of the one before.


class Debatcher:
    """For one unbroken run of rows, whose stamps never fall."""

    def __init__(self, stats: DecodeStats) -> None:
        self._stats = stats
        self._stamp = self._time = (
            math.nan
        )  # Of the last row that has passed or is in a complete batch; that was given.
        self._shift_s = 0.0  # Batches can leave time ahead of the stamps, and it must not fall afterwards.
        self._rows = self._close_rows = self._suspects = 0
        self._waiting = False
        self._open: list[tuple[NDArray[np.float32], Times, Times]] = []  # The values, times and stamps of a batch.
        self._open_rows = self._unlike = 0
        self._queue: list[_Batch] = []
        self._pace: _Pace | None = None

    def push(self, values: NDArray[np.float32], time: Times, stamps: Times) -> list[Run]:
        """`time` is given to rows that are in no batch. It differs from `stamps` where those repeat."""
        runs: list[Run] = []
        while True:
            if self._waiting:
                taken = self._gather(values, time, stamps, runs)
            elif (taken := self._watch(stamps)) == len(stamps):
                runs.append(self.steady(values, time))
            elif taken:
                runs.append(self.steady(values[:taken], time[:taken]))
            if taken == len(stamps):
                return _joined(runs)
            values, time, stamps = values[taken:], time[taken:], stamps[taken:]

    def steady(self, values: NDArray[np.float32], time: Times) -> Run:
        if self._shift_s:
            time = np.maximum(time + self._shift_s, self._time)
        self._time = time.item(-1)
        return Run(values, time)

    def finish(self) -> list[Run]:
        """Give up the rows that wait."""
        if self._open:
            self._close()
        if not self._pace and len(self._queue) > 2:
            self._confirm(self._queue[:-1])  # The last may be cut short.
        return _joined(self._release())

    def _watch(self, stamps: Times) -> int:
        """How many rows pass before some must wait."""
        count, first_step = len(stamps), stamps.item(0) - self._stamp
        steps = stamps[1:] - stamps[:-1] if count > 1 else None
        if not (first_step <= CLOSE_S or self._close_rows > 1 or (steps is not None and steps.min() <= CLOSE_S)):
            self._close_rows, self._suspects = 1, 0
        elif steps is None and first_step <= CLOSE_S and self._rows >= _FIRST_ROWS:
            self._close_rows += 1
        else:
            count = self._scan(np.array([first_step]) if steps is None else np.concatenate(([first_step], steps)))
        if count:
            self._stamp, self._rows = stamps.item(count - 1), self._rows + count
        return count

    def _scan(self, steps: Times) -> int:
        close = steps <= CLOSE_S
        if (early := close[: max(0, _FIRST_ROWS - self._rows)]).any():
            self._waiting = True
            return int(early.argmax())
        starts = np.flatnonzero(~close)
        if not len(starts):
            self._close_rows += len(steps)
            return len(steps)
        sizes = np.diff(starts, prepend=-self._close_rows)
        bursts = (sizes > 1) & (steps[starts] >= np.maximum(PAUSE_S, sizes * CLOSE_S / 2))
        marks = b"\1" * self._suspects + bursts.tobytes()
        if (found := marks.find(b"\1" * _SUSPECT_BATCHES)) >= 0:
            self._waiting = True
            return int(starts[found + _SUSPECT_BATCHES - 1 - self._suspects])
        self._close_rows, self._suspects = len(steps) - int(starts[-1]), len(marks) - len(marks.rstrip(b"\1"))
        return len(steps)

    def _gather(self, values: NDArray[np.float32], time: Times, stamps: Times, runs: list[Run]) -> int:
        """Takes rows up to the end of a batch, and returns how many."""
        first, before = (self._open[0][2].item(0), self._open[-1][2].item(-1)) if self._open else (stamps.item(0),) * 2
        count, pause_s, overlong = 0, 0.0, False
        for stamp in map(float, stamps):
            rows = self._open_rows + count
            if (pause_s := stamp - before) >= PAUSE_S:
                break
            if overlong := rows >= MAX_ROWS or stamp - first > min(MAX_SPAN_S, PAUSE_S + rows * CLOSE_S):
                break
            count, before = count + 1, stamp
        if count:
            self._open.append((values[:count], time[:count], stamps[:count]))
            self._open_rows += count
        if count < len(stamps):
            rows = self._open_rows
            alike = rows > 1 and 2 * (before - first) <= pause_s <= min(MAX_PAUSE_S, rows * MAX_PERIOD_S)
            self._unlike = 0 if alike else self._unlike + 1
            self._close()
            runs += self._release() if overlong else self._advance()
        return count

    def _close(self) -> None:
        values, time, stamps = map(np.concatenate, zip(*self._open, strict=True)) if self._open[1:] else self._open[0]
        self._queue.append(_Batch(values, time, stamp := stamps.item(-1), stamp - self._stamp))
        self._open, self._open_rows, self._stamp = [], 0, stamp

    def _advance(self) -> list[Run]:
        if self._unlike > (_RATE_BATCHES if self._pace else _SUSPECT_BATCHES - 1):
            return self._release()
        if not self._pace:
            measured = len(self._queue) >= _OPENING_BATCHES and self._stamp - self._queue[0].stamp >= _OPENING_S
            if not (measured or len(self._queue) >= _RATE_BATCHES):
                return []
            if not self._confirm(self._queue):
                return self._release()
        return self._place(final=False)

    def _confirm(self, opening: list[_Batch]) -> bool:
        first, *others = opening
        pace = _Pace(others)
        if sum(len(batch.values) for batch in others) < 2 * len(others) or not 0 < pace.period_s <= MAX_PERIOD_S:
            return False
        # The rows before the first batch have their times already, so it has to begin after them.
        pace.lead_s = max(self._shift_s, self._time + len(first.values) * pace.period_s - first.stamp)
        self._pace, self._stats.batch_s = pace, median(batch.interval_s for batch in others)
        self._stats.note("The samples were stamped in batches, so they are spread evenly.")
        return True

    def _place(self, *, final: bool) -> list[Run]:
        runs = []
        while self._pace and self._queue and (time := self._pace.times(self._queue, self._time, final)) is not None:
            batch, self._time = self._queue.pop(0), time.item(-1)
            self._shift_s = self._time - batch.time.item(-1)
            runs.append(Run(batch.values, time))
        return runs

    def _release(self) -> list[Run]:
        runs = self._place(final=True) + [self.steady(batch.values, batch.time) for batch in self._queue]
        self._queue, self._pace, self._waiting = [], None, False
        self._rows, self._close_rows, self._suspects, self._unlike = _FIRST_ROWS, 0, 0, 0
        return runs


def _joined(runs: list[Run]) -> list[Run]:
    return [Run(*map(np.concatenate, zip(*runs, strict=True)))] if len(runs) > 1 else runs


class _Pace:
    """A clock that counts rows, and is pulled gently towards the batches' stamps, so that their jitter evens out."""

    def __init__(self, opening: list[_Batch]) -> None:
        self.lead_s = 0.0  # How far it is meant to run ahead of the stamps.
        usual_s = median(batch.interval_s for batch in opening)
        period_s = median(batch.interval_s / len(batch.values) for batch in opening)
        self._recent = deque(
            (
                (len(batch.values), batch.interval_s)
                for batch in opening
                if batch.interval_s <= 1.6 * max(usual_s, len(batch.values) * period_s)
            ),
            _RATE_BATCHES,
        )
        self._measured_until = opening[-1].stamp
        self._misses: list[tuple[int, float]] = []

    @property
    def period_s(self) -> float:
        rows, seconds = map(sum, zip(*self._recent, strict=True))
        return float(seconds / rows)

    def times(self, queue: list[_Batch], after: float, final: bool) -> Times | None:
        """Those of the first batch, or None while only later ones can tell a gap from a stall."""
        batch, period_s, due, late_s = queue[0], self.period_s, after - self.lead_s, []
        for one in queue[:_LOOKAHEAD_BATCHES]:
            due += len(one.values) * period_s
            late_s.append(one.stamp - due)
        rows, limit_s, gap_s = len(batch.values), max(GAP_S, 2 * period_s), 0.0
        if min(late_s) > limit_s and batch.interval_s > _LONG_INTERVAL * median(one for _, one in self._recent):
            if len(late_s) < _LOOKAHEAD_BATCHES and not final:
                return None
            gap_s = min(late_s)
        if batch.stamp > self._measured_until:
            self._measure(rows, batch.interval_s, gap=bool(gap_s), missed=abs(late_s[0]) > limit_s)
        stretch = min(max(_GAIN * (late_s[0] - gap_s) / (rows * period_s), -_MAX_STRETCH), _MAX_STRETCH)
        if final and len(queue) == 1:  # The last batch may be cut short, and then only seems late.
            stretch = 0.0
        return after + gap_s + period_s * (1 + stretch) * np.arange(1.0, rows + 1)

    def _measure(self, rows: int, interval_s: float, *, gap: bool, missed: bool) -> None:
        """Batches that keep missing their time show that the sensor's rate has changed."""
        self._misses = [*self._misses[1 - 2 * _NEW_RATE_BATCHES :], (rows, interval_s)] if missed else []
        if len(self._misses) >= _NEW_RATE_BATCHES:
            self._recent = deque(self._misses, _RATE_BATCHES)
        elif not gap:
            self._recent.append((rows, interval_s))
