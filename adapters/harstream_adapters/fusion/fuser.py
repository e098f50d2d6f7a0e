"""Joins the sources' tracks on one even grid, live or from a recording.

An absent source's channels are left out, never filled in.
"""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from harstream_adapters.fusion.track import ABSENT_AFTER_S, MARGIN_S, Times, Track, Values
from harstream_adapters.samples import DecodeStats, Samples, SensorError

FUSED = "fused"
RATE_HZ, MAX_RATE_HZ = 100.0, 2000.0
MAX_SOURCES = 16
STEP_BACK_S = 0.5  # An arrival this far before the last shows that the host's clock was set back.
_MAX_ROWS = 1024  # In one run.

SourceObserver = Callable[[str, Samples], None]  # Gets each source's own samples, with its name.

MANIFEST = "fused.json"  # A fused recording is a folder with this list, and one .hsr file for each source.
REPLAY_STRIDE_S = 1.0


class Alignment(Struct):
    offset_s: float | None  # The host's clock minus the sensor's, with the shortest delay on the way.
    drift_ppm: float | None  # Above zero, the sensor's clock is fast.
    absent_s: float
    complaint: str | None


class Fuser:
    """Joins once the sources have moved on by `stride_s`, which changes the cost and the delay but not the rows."""

    def __init__(
        self,
        names: Iterable[str],
        rate_hz: float | None,
        stride_s: float,
        on_source_samples: SourceObserver | None = None,
    ) -> None:
        self._on_source_samples = on_source_samples
        self._names, self._rate_hz, self._stride_s = tuple(names), rate_hz or RATE_HZ, stride_s
        self._absent_rows: Counter[str] = Counter()
        self._restart = False
        self._begin()

    def _begin(self) -> None:
        self._tracks = {name: Track(name) for name in self._names}
        self._now = self._started = -math.inf
        self._next = 0  # Of the grid's instants, counted from the Unix epoch.

    def push(self, name: str, samples: Samples) -> list[Samples]:
        if self._on_source_samples:
            self._on_source_samples(name, samples)
        runs, arrival = [], samples.arrival or 0.0
        if arrival < self._tracks[name].heard - STEP_BACK_S:
            runs, self._restart = self.finish(), True
            self._begin()
        if self._started == -math.inf:
            self._started = arrival
            for track in self._tracks.values():
                track.known = arrival
        self._now = max(self._now, arrival)
        self._tracks[name].add(samples)
        until = self._until()
        return runs + list(self._join(until)) if until >= self._next / self._rate_hz + self._stride_s else runs

    def finish(self) -> list[Samples]:
        for track in self._tracks.values():
            track.release()
            if not track.channels:
                track.known = -math.inf
        return list(self._join(self._until()))

    def complaint(self, name: str, now: float) -> str | None:
        """What was wrong with a source's samples no longer holds once it is silent."""
        track = self._tracks[name]
        if track.complaint and now <= track.heard + ABSENT_AFTER_S + MARGIN_S:
            return track.complaint
        return "is silent" if now > track.known + ABSENT_AFTER_S + MARGIN_S else None

    def alignment(self, name: str) -> Alignment:
        track, absent_s = self._tracks[name], self._absent_rows[name] / self._rate_hz
        if not (estimate := track.estimate):
            return Alignment(None, None, absent_s, track.complaint)
        return Alignment(estimate.offset_s, 1e6 * (1 / (1 + estimate.drift) - 1), absent_s, track.complaint)

    def _until(self) -> float:
        """The host time up to which every source that is waited for has given its samples."""
        given_up = self._now - ABSENT_AFTER_S - MARGIN_S
        waited_for = [track.known for track in self._tracks.values() if track.known >= given_up]
        return min(*waited_for, self._now) if waited_for else given_up

    def _join(self, until: float) -> Iterator[Samples]:
        rate_hz, tracks = self._rate_hz, list(self._tracks.values())
        if until <= self._started:
            return
        if not self._next:  # Sources never start at the same instant, so start with the last that is on time.
            firsts = [first for track in tracks if (first := track.next_after(0)) <= self._started + ABSENT_AFTER_S]
            self._next = math.floor(max([*firsts, self._started - ABSENT_AFTER_S]) * rate_hz) + 1
        end = math.floor(until * rate_hz - 0.5)
        while self._next < end:
            if end - self._next > _MAX_ROWS:  # Perhaps after hours in which all were silent.
                resumes = min(until, *(track.next_after(self._next / rate_hz) for track in tracks))
                self._next = max(self._next, min(end - 1, math.floor(resumes * rate_hz)))
            stop = min(end, self._next + _MAX_ROWS)
            halves = np.arange(2 * self._next - 1, 2 * stop, dtype=np.float64) / (2 * rate_hz)
            grid, self._next = halves[1::2], stop
            values, real = zip(*(track.take(grid, halves[::2]) for track in tracks), strict=True)
            present = np.array(real)
            changes = () if present.all() else np.flatnonzero((present[:, 1:] != present[:, :-1]).any(0)) + 1
            for first, last in pairwise((0, *changes, len(grid))):
                if chosen := present[:, first].nonzero()[0].tolist():
                    rows = np.concatenate([values[index][first:last] for index in chosen], axis=1)
                    yield self._samples([tracks[index] for index in chosen], rows, grid[first:last])

    def _samples(self, present: list[Track], values: Values, time: Times) -> Samples:
        absent = tuple(name for name, track in self._tracks.items() if track not in present)
        for name in absent:
            self._absent_rows[name] += len(time)
        # Rows that were still waiting when the last source fell silent must not pass for fresh ones.
        arrival = self._now if self._now - time.item(-1) < 2 * ABSENT_AFTER_S else time.item(-1)
        restart, self._restart = self._restart, False
        return Samples(sum((track.channels for track in present), ()), values, time, arrival, restart, absent)


def combined_stats(all_stats: Mapping[str, DecodeStats]) -> DecodeStats:
    """The sources' counts added up, with each remark under its source's name."""
    total = DecodeStats()
    for name, stats in all_stats.items():
        fault, notes = stats.first_fault and f"{name}: {stats.first_fault}", [f"{name}: {n}" for n in stats.notes]
        total.absorb(DecodeStats(stats.packets, stats.dropped, notes=notes, first_fault=fault))
    return total


class Manifest(msgspec.Struct):
    sources: Annotated[tuple[str, ...], Meta(min_length=1, max_length=MAX_SOURCES)]  # In the order of their channels.
    rate: Annotated[float, Meta(gt=0, le=MAX_RATE_HZ)] | None = None


def read_manifest(text: str) -> Manifest:
    try:
        return msgspec.json.decode(text, type=Manifest)
    except ValueError as error:
        raise SensorError(f"{MANIFEST} cannot be read: {error}") from None


def replay(fuser: Fuser, sources: Mapping[str, Iterable[Samples]]) -> Iterator[Samples]:
    """Give the fuser the sources' samples in the order in which they arrived."""
    for *_, name, samples in heapq.merge(*(_in_order(name, runs) for name, runs in sources.items())):
        yield from fuser.push(name, samples)
    yield from fuser.finish()


def _in_order(name: str, runs: Iterable[Samples]) -> Iterator[tuple[int, float, str, Samples]]:
    """Arrivals from after the host's clock was set back sort behind all from before."""
    steps_back, latest = 0, 0.0
    for samples in runs:
        arrival = samples.arrival or 0.0
        if arrival < latest - STEP_BACK_S:
            steps_back += 1
        latest = arrival
        yield steps_back, arrival, name, samples
