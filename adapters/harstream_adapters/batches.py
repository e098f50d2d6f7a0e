"""Recovers the steady clock of samples that were stamped on arrival, in batches, as from Bluetooth or a USB adapter.

Every decision depends only on the rows so far, so chunking changes nothing. The rows of a steady source pass at once.
A batch waits for the first row of the next, which shows that it is complete.
"""

import math
from collections import deque
from itertools import pairwise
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
_OPENING_BATCHES, _OPENING_S = 4, 2.5  # The rate is first measured over this much.
_LOOKAHEAD_BATCHES = 3  # After a stall, the rows catch up within this many. After a loss they never do.
_RATE_BATCHES, _NEW_RATE_BATCHES = 32, 4  # The rate is measured over so many, and anew once so many have missed it.
_REFIT_BATCHES = 16  # A rate that holds is worked out again only this often.
_GAIN, _MAX_STRETCH = (
    0.15,
    0.25,
)  # The share of its lateness that a batch makes up, and the most that this stretches it.
_LONG_INTERVAL = 1.25  # A gap lies only in an interval that is this many times the usual one.
_SURE_JITTERS = 6  # A smaller gap may come from a rate that is too high, so it still counts towards the rate.
_GAP_FACTOR = 1.6  # An interval this many times as long as expected is left out of the first measure of the rate.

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
        self._stamp = math.nan  # Of the last row that has passed, or is in a complete batch.
        self._time = math.nan  # The last that was given.
        self._shift_s = 0.0  # Batches can leave time ahead of the stamps, and it must not fall afterwards.
        self._rows = self._close_rows = 0  # That have passed: in all, and in the present run of close stamps.
        self._suspects = self._unlike = 0  # How many in a row looked like batches while passing, or not while waiting.
        self.waiting = False
        self._open: list[tuple[NDArray[np.float32], Times, Times]] = []  # The values, times and stamps of a batch.
        self._open_rows = 0
        self._queue: list[_Batch] = []
        self._pace: _Pace | None = None

    def pass_first_rows(self) -> None:
        """Let no row wait until several batches have been seen."""
        self._rows = max(self._rows, _FIRST_ROWS)

    def passes(self, stamps: Times, shortest_s: float, longest_s: float) -> bool:
        """Takes rows whose steps alone show that they keep their stamps, at far less cost than `push`."""
        if self.waiting or self._shift_s:
            return False
        if shortest_s > CLOSE_S and self._close_rows <= 1:
            self._close_rows, self._suspects = 1, 0
        elif longest_s <= CLOSE_S and self._rows >= _FIRST_ROWS:
            self._close_rows += len(stamps)
        else:
            return False
        self._stamp = self._time = stamps.item(-1)
        self._rows += len(stamps)
        return True

    def push(self, values: NDArray[np.float32], time: Times, stamps: Times) -> list[Run]:
        """`time` is given to rows that are in no batch. It differs from `stamps` where those repeat."""
        step_s = stamps.item(0) - self._stamp
        if len(stamps) == 1 and time is stamps and self.passes(stamps, step_s, step_s):  # Arrival is the clock.
            return [Run(values, time)]
        runs: list[Run] = []
        while True:
            if self.waiting:
                taken = self._gather(values, time, stamps, runs)
            elif taken := self._watch(stamps):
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
            cut_short = len(self._queue[-1].values) < len(self._queue[-2].values)
            self._confirm(self._queue[:-1] if cut_short else self._queue)
        return _joined(self._release())

    def _watch(self, stamps: Times) -> int:
        """How many rows pass before some must wait."""
        if count := self._scan(np.concatenate(([stamps.item(0) - self._stamp], stamps[1:] - stamps[:-1]))):
            self._stamp, self._rows = stamps.item(count - 1), self._rows + count
        return count

    def _scan(self, steps: Times) -> int:
        close = steps <= CLOSE_S
        if (early := close[: max(0, _FIRST_ROWS - self._rows)]).any():
            self.waiting = True
            return int(early.argmax())
        starts = np.flatnonzero(~close)
        if not len(starts):
            self._close_rows += len(steps)
            return len(steps)
        sizes = np.diff(starts, prepend=-self._close_rows)
        pauses_s = steps[starts]
        bursts = (sizes > 1) & (pauses_s >= np.maximum(PAUSE_S, sizes * CLOSE_S / 2))
        bursts &= pauses_s <= np.minimum(MAX_PAUSE_S, sizes * MAX_PERIOD_S)
        marks = b"\1" * self._suspects + bursts.tobytes()
        if (found := marks.find(b"\1" * _SUSPECT_BATCHES)) >= 0:
            self.waiting = True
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
            if alike and not self._pace:
                self._stats.batch_s = pause_s
            self._close()
            runs += self._release() if overlong else self._advance()
        return count

    def _close(self) -> None:
        values, time, stamps = map(np.concatenate, zip(*self._open, strict=True)) if self._open[1:] else self._open[0]
        self._queue.append(_Batch(values, time, stamp := stamps.item(-1), stamp - self._stamp))
        self._open, self._open_rows, self._stamp = [], 0, stamp

    def _advance(self) -> list[Run]:
        if self._unlike > (_RATE_BATCHES if self._pace else max(2, len(self._queue) // 2)):
            return self._release()
        if not self._pace:
            measured = len(self._queue) >= _OPENING_BATCHES and self._stamp - self._queue[0].stamp >= _OPENING_S
            if not (measured or len(self._queue) >= _RATE_BATCHES):
                return []
            if not self._confirm(self._queue):
                return self._release()
        return self._place(final=False)

    def _confirm(self, opening: list[_Batch]) -> bool:
        pace = _Pace(opening, self._time, self._shift_s)
        if sum(len(batch.values) for batch in opening[1:]) < 2 * len(opening[1:]) or pace.period_s > MAX_PERIOD_S:
            return False
        self._pace, self._stats.batch_s = pace, pace.interval_s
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
        self._queue, self._pace, self.waiting = [], None, False
        self._rows, self._close_rows, self._suspects, self._unlike = _FIRST_ROWS, 0, 0, 0
        return runs


def _joined(runs: list[Run]) -> list[Run]:
    return [Run(*map(np.concatenate, zip(*runs, strict=True)))] if len(runs) > 1 else runs


class _Interval(NamedTuple):
    seconds: float
    rows: int  # Of the batch at its end.
    rows_before: int  # Of the batch at its start.


class _Pace:
    """A clock that counts rows, and is pulled gently towards the batches' stamps, so that their jitter evens out."""

    def __init__(self, opening: list[_Batch], after: float, least_lead_s: float) -> None:
        """The rows before the opening have their times already, up to `after`."""
        intervals = [
            _Interval(one.interval_s, len(one.values), len(before.values)) for before, one in pairwise(opening)
        ]
        self._recent = deque(_without_gaps(intervals), _RATE_BATCHES)
        self._misses: list[_Interval] = []
        self._measured_until, self._measured, self._rows_before = opening[-1].stamp, 0, 0
        self._fit()
        # How far this clock is meant to run ahead of the stamps.
        self._lead_s = max(least_lead_s, after + len(opening[0].values) * self.period_s - self._end_of(opening[0]))

    def times(self, queue: list[_Batch], after: float, final: bool) -> Times | None:
        """Those of the first batch, or None while only later ones can tell a gap from a stall."""
        batch, period_s, due, late_s = queue[0], self.period_s, after - self._lead_s, []
        for one in queue[:_LOOKAHEAD_BATCHES]:
            due += len(one.values) * period_s
            late_s.append(self._end_of(one) - due)
        rows, limit_s, gap_s = len(batch.values), max(GAP_S, 2 * period_s, 2 * self._jitter_s), 0.0
        if min(late_s) > limit_s and batch.interval_s > _LONG_INTERVAL * self.interval_s:
            if len(late_s) < _LOOKAHEAD_BATCHES and not final:
                return None
            gap_s = min(late_s)
        if batch.stamp > self._measured_until:
            interval = _Interval(batch.interval_s, rows, self._rows_before)
            self._measure(interval, gap=gap_s > _SURE_JITTERS * self._jitter_s, missed=abs(late_s[0]) > limit_s)
        self._rows_before = rows
        stretch = min(max(_GAIN * (late_s[0] - gap_s) / (rows * period_s), -_MAX_STRETCH), _MAX_STRETCH)
        if final and len(queue) == 1:  # The last batch may be cut short, and then only seems late.
            stretch = 0.0
        return after + gap_s + period_s * (1 + stretch) * np.arange(1.0, rows + 1)

    def _end_of(self, batch: _Batch) -> float:
        """When its last row was sampled, but for a constant."""
        return batch.stamp + ((len(batch.values) - self._mean_rows) * self.period_s if self._stamps_first else 0.0)

    def _measure(self, interval: _Interval, *, gap: bool, missed: bool) -> None:
        """Batches that keep missing their time show that the sensor's rate has changed."""
        self._misses = [*self._misses[1 - 2 * _NEW_RATE_BATCHES :], interval] if missed else []
        if len(self._misses) >= _NEW_RATE_BATCHES:
            self._recent = deque(self._misses, _RATE_BATCHES)
        elif not gap:
            self._recent.append(interval)
        self._measured += 1
        if missed or self._measured < _RATE_BATCHES or not self._measured % _REFIT_BATCHES:
            self._fit()

    def _fit(self) -> None:
        """A stamp on arrival follows its rows, but a device may also stamp a batch with the time of its first row.

        Batches of unequal size tell which, because an interval then fits either the batch after it or the one before.
        """
        seconds, *rows = np.array(self._recent).T
        periods_s = [float(seconds.sum() / one.sum()) for one in rows]
        errors_s = [np.abs(seconds - one * period_s) for one, period_s in zip(rows, periods_s, strict=True)]
        self._stamps_first = bool(errors_s[1].sum() < errors_s[0].sum() / 2)  # Arrival is the usual case.
        self.period_s, self._jitter_s = periods_s[self._stamps_first], median(errors_s[self._stamps_first].tolist())
        self.interval_s, self._mean_rows = median(seconds.tolist()), float(rows[0].mean())


def _without_gaps(intervals: list[_Interval]) -> list[_Interval]:
    """A long interval that the short ones beside it make up for is only jitter."""
    period_s = median(one.seconds / one.rows for one in intervals)
    usual_s = median(one.seconds for one in intervals)
    spare_s = [0.0, *(max(0.0, min(one.rows, one.rows_before) * period_s - one.seconds) for one in intervals), 0.0]
    return [
        one
        for one, earlier_s, later_s in zip(intervals, spare_s, spare_s[2:], strict=False)
        if one.seconds - earlier_s - later_s <= _GAP_FACTOR * max(usual_s, max(one.rows, one.rows_before) * period_s)
    ]
