"""Measures a recording or a live source, in flat memory."""

import asyncio
import time
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from harstream_adapters.diagnostics.survey import (
    Excerpt,
    Survey,
    config_for,
    dead_channels,
    takes_in,
    unit_faults,
    verdict_on,
    verdict_on_sources,
)
from harstream_adapters.files.recording import RecordingReader
from harstream_adapters.formats.csi.packets import CsiPackets
from harstream_adapters.formats.hsr import SUFFIX
from harstream_adapters.fusion.fuser import Fuser
from harstream_adapters.reader import Reader
from harstream_adapters.samples import DecodeStats, Samples
from harstream_adapters.settings import SourceSettings
from harstream_adapters.source import FusedSource, Source

EXCERPT_ROWS = 2000
_BATCH_ROWS = 256  # Measuring costs little more for this many rows than for one.
_TICK_S = 0.05
_GAP_S, _GAP_STEPS = 1.0, 5  # A gap is longer than both this and so many usual steps.
_STEP_EDGES_S = np.append(0, 2 ** np.arange(-20, 30, 0.25))


def survey_path(path: Path, settings: SourceSettings | None = None) -> Survey:
    """Raises SensorError if the recording holds no packet at all."""
    settings, surveyor = msgspec.structs.replace(settings or SourceSettings(), source=str(path)), Surveyor()
    stored = RecordingReader(
        path, settings, partial(Reader, on_packets=surveyor.add_packets), surveyor.on_source_samples
    )
    for samples in stored.samples():
        surveyor.add(samples)
    stored.check(need_samples=False)
    parts = {
        name: surveyor.sources[name].report(
            SourceSettings(source=name + SUFFIX), reader.format, reader.stats, stored=True
        )
        for name, reader in stored.sources.items()
    }
    whole = surveyor.report(settings, stored.format, stored.stats, stored=True)
    return _with_sources(whole, parts, stored.fuser, settings) if stored.fuser else whole


async def survey_source(settings: SourceSettings, seconds: float, wait_s: float = 0) -> Survey:
    """Wait up to `wait_s` for the first samples, then listen for `seconds`, or until the input ends."""
    surveyor = Surveyor()
    source: Source | FusedSource
    if settings.sources:
        source = FusedSource(settings, surveyor.add, on_source_samples=surveyor.on_source_samples)
    else:
        source = Source(settings, surveyor.add, reader=partial(Reader, on_packets=surveyor.add_packets))
    running, deadline = asyncio.create_task(source.run()), time.monotonic() + wait_s
    while not (surveyor.whole or running.done()) and time.monotonic() < deadline:
        await asyncio.sleep(_TICK_S)
    await asyncio.wait([running], timeout=seconds)
    # Stopping a source changes its problem, and the end of an input that gave samples is no fault.
    problem = None if running.done() and surveyor.whole else source.problem
    problems = {name: source.problem_of(name) for name in source.sources} if isinstance(source, FusedSource) else {}
    try:
        await asyncio.wait_for(running, 0)
    except TimeoutError:
        source.finish()
    whole = surveyor.report(source.settings, source.format, source.stats, problem)
    if isinstance(source, Source):
        return whole
    parts = {
        name: surveyor.sources[name].report(one.settings, one.format, one.stats, problems[name])
        for name, one in source.sources.items()
    }
    found = msgspec.structs.replace(settings, sources={name: one.settings for name, one in source.sources.items()})
    return _with_sources(whole, parts, source.fuser, found)


def _with_sources(whole: Survey, parts: dict[str, Survey], fuser: Fuser, settings: SourceSettings) -> Survey:
    for name, part in parts.items():
        part.alignment, part.excerpt, part.config = fuser.alignment(name), None, ""
    whole.sources, whole.source = parts, whole.source or " + ".join(parts)
    whole.good, whole.verdict = verdict_on_sources(whole)
    whole.config = config_for(whole, settings)
    return whole


def _kind(samples: Samples) -> tuple[object, ...]:
    return samples.channels, samples.absent, samples.time is None


class Surveyor:
    def __init__(self) -> None:
        self._channels: tuple[str, ...] = ()
        self.sources: defaultdict[str, Surveyor] = defaultdict(Surveyor)  # Of a fused stream.
        self.whole = False  # Whether there have been samples with no source absent.
        self._batch: list[Samples] = []
        self._batch_rows = 0
        self._other_channels = self._partial = False
        self._absent: set[str] = set()
        self._count = self._restarts = 0
        self._last: float | None = None
        self._timed = True
        self._seconds = self._longest_step_s = 0.0
        self._steps = np.zeros((3, len(_STEP_EDGES_S)))  # By length of step: their count, sum and sum of squares.
        self._lowest = self._highest = np.empty(0, np.float32)
        self._excerpt: list[NDArray[np.float64]] = []  # Rows of seconds and values.
        self._stride = 1
        self._amplitude, self._raw_values = 0.0, 0

    def add_packets(self, groups: list[CsiPackets]) -> None:
        for group in groups:
            self._amplitude += float(np.abs(group.csi).sum(dtype=np.float64))
            self._raw_values += group.csi.size

    def on_source_samples(self, source: str, samples: Samples) -> None:
        self.sources[source].add(samples)

    def add(self, samples: Samples) -> None:
        if self._batch and (samples.restart or _kind(samples) != _kind(self._batch[0])):
            self._measure()
        self.whole |= not samples.absent
        self._batch.append(samples)
        self._batch_rows += len(samples.values)
        if self._batch_rows >= _BATCH_ROWS:
            self._measure()

    def _measure(self) -> None:
        times = [run.time for run in self._batch if run.time is not None]
        values = np.concatenate([run.values for run in self._batch])
        samples = replace(self._batch[0], values=values, time=np.concatenate(times) if times else None)
        self._batch, self._batch_rows = [], 0
        self._absent.update(samples.absent)
        if not self._count or (self._partial and not samples.absent):
            self._partial, self._excerpt = bool(samples.absent), []
            self._channels, self._lowest, self._highest = samples.channels, samples.values[0], samples.values[0]
        if samples.restart and self._count:
            self._restarts += 1
        elapsed = self._time(samples)
        if samples.channels == self._channels:
            self._lowest = np.minimum(self._lowest, samples.values.min(axis=0))
            self._highest = np.maximum(self._highest, samples.values.max(axis=0))
            self._keep(np.arange(self._count, self._count + len(elapsed)), elapsed, samples.values)
        elif not samples.absent:
            self._other_channels = True
        self._count += len(samples.values)

    def _time(self, samples: Samples) -> NDArray[np.float64]:
        """Count the steps, and give each sample's seconds from the start."""
        if samples.time is None:
            self._timed = False
            return np.zeros(len(samples.values))
        last = None if samples.restart else self._last
        steps = np.diff(samples.time, prepend=samples.time[0] if last is None else last).clip(0)
        elapsed: NDArray[np.float64] = self._seconds + steps.cumsum()
        self._last, self._seconds = samples.time.item(-1), elapsed.item(-1)
        self._longest_step_s = max(self._longest_step_s, float(steps.max()))
        if last is None:  # The first sample of a run follows no step.
            steps = steps[1:]
        bins = np.searchsorted(_STEP_EDGES_S, steps, "right") - 1
        self._steps += [np.bincount(bins, steps**power, len(_STEP_EDGES_S)) for power in range(3)]
        return elapsed

    def _keep(self, numbers: NDArray[np.int_], elapsed: NDArray[np.float64], values: NDArray[np.float32]) -> None:
        while numbers[-1] >= EXCERPT_ROWS * self._stride:
            self._stride *= 2
            self._excerpt = [row for row in self._excerpt if row[0] % self._stride == 0]
        kept = numbers % self._stride == 0
        self._excerpt.extend(np.column_stack([numbers[kept], elapsed[kept], values[kept]]))

    def report(
        self,
        settings: SourceSettings,
        format: str | None = None,
        stats: DecodeStats | None = None,
        problem: str | None = None,
        *,
        stored: bool = False,
    ) -> Survey:
        if self._batch:
            self._measure()
        stats = stats or DecodeStats(packets=self._count)
        timed = self._timed and self._seconds > 0
        usual_s = _STEP_EDGES_S[np.searchsorted(self._steps[0].cumsum(), self._steps[0].sum() / 2)]
        is_gap = max(_GAP_S, _GAP_STEPS * usual_s) <= _STEP_EDGES_S
        gaps, gap_seconds, _ = self._steps[:, is_gap].sum(axis=1).tolist()
        count, total, squares = self._steps[:, ~is_gap].sum(axis=1).tolist()
        rows = np.array(self._excerpt).reshape(-1, 2 + len(self._channels))
        faults, hints = unit_faults(self._channels, rows[:, 2:])
        survey = Survey(
            source=settings.source,
            format=format,
            baud=settings.baud,
            packets=stats.packets,
            samples=self._count,
            seconds=self._seconds if timed else None,
            rate_hz=(count + gaps) / self._seconds if timed else stats.stated_rate_hz,
            mean_raw_amplitude=self._amplitude / self._raw_values if self._raw_values else None,
            jitter_ms=round(1000 * max(0.0, squares / count - (total / count) ** 2) ** 0.5, 3) if timed else None,
            columns=stats.columns,
            channels=list(self._channels),
            senders=dict(stats.senders.most_common()),
            following=stats.following,
            gaps=int(gaps),
            gap_seconds=gap_seconds,
            longest_gap_s=self._longest_step_s if gaps else 0.0,
            restarts=self._restarts,
            damaged=stats.damaged,
            dropped={reason: count for reason, count in stats.dropped.most_common() if count},
            notes=[*stats.notes, *hints],
            first_fault=stats.first_fault,
            excerpt=Excerpt(rows[:, 1 if timed else 0], rows[:, 2:], timed) if len(rows) else None,
        )
        if stored:
            survey.takes = takes_in(survey)
        if stats.first_fault:
            survey.notes.append(f"First fault: {stats.first_fault}.")
        if self._other_channels:
            survey.notes.append("The channels change part-way. These are the first.")
        survey.notes += [f"Source {name} was absent at times." for name in sorted(self._absent)]
        dead, doubts = dead_channels(self._channels, self._lowest, self._highest) if len(rows) > 1 else ([], [])
        survey.notes += doubts
        problem = problem if self._count else problem or stats.first_fault
        survey.good, survey.verdict = verdict_on(
            survey, found=[*dead, *faults, *filter(None, [stats.doubt])], problem=problem, stored=stored
        )
        survey.config = config_for(survey, settings)
        return survey
