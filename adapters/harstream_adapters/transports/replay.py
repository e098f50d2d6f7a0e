"""A recording, played in sensor time."""

import asyncio
import stat
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from harstream_adapters.files.recording import RecordingReader
from harstream_adapters.samples import DecodeStats, Samples, SensorError
from harstream_adapters.settings import SourceSettings
from harstream_adapters.transports.connection import Connection
from harstream_adapters.transports.intake import Intake, absolute

LIVE = False
_TICK_S = 0.01
_MAX_ROWS = 512  # At one wake-up, so that other streams get their turn.


def check(address: str, settings: SourceSettings, base: Path) -> str:
    path = absolute(address, base)
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        raise  # The caller lists what else `source` could be.
    except OSError as error:
        raise SensorError(f"`source` {path} cannot be read: {error.strerror}") from error
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise SensorError(f'`source` {path} is not a file; use serial:{path} for a device, or "-" for a pipe')
    return str(path)


async def serve(address: str, connection: Connection) -> None:
    [intake] = connection.intakes  # Each stream plays the recording for itself.
    while True:
        pacer = _Pacer(intake)
        recording = RecordingReader(Path(address), intake.settings, intake.new_reader)
        runs, earlier = recording.samples(), intake.reader.stats
        while True:
            batch = await asyncio.to_thread(_read_ahead, runs)
            intake.reader.format, intake.reader.stats = recording.format, _sum(recording.stats, earlier)
            if not batch:
                break
            for samples in batch:
                await pacer.play(samples, address)
        recording.check()
        if not intake.settings.loop:
            intake.problem = "the recording has ended"
            return
        await asyncio.sleep(_TICK_S / intake.settings.speed)
        intake.switch(intake.new_reader(intake.settings))


def _read_ahead(runs: Iterator[Samples]) -> list[Samples]:
    batch, rows = [], 0
    while rows < _MAX_ROWS and (samples := next(runs, None)):
        batch.append(samples)
        rows += len(samples.values)
    return batch


def _sum(stats: DecodeStats, earlier: DecodeStats) -> DecodeStats:
    total = DecodeStats(senders=stats.senders.copy(), following=stats.following, stated_rate_hz=stats.stated_rate_hz)
    total.absorb(earlier)
    total.absorb(stats)
    return total


class _Pacer:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._anchor: tuple[float, float] | None = None  # A sensor time, and when it is due.

    async def play(self, samples: Samples, name: str) -> None:
        if samples.time is None:
            raise SensorError(f"{name} has no clock to replay it by; set `rate` to its samples a second")
        if samples.restart or not self._anchor:
            self._anchor = samples.time.item(0), time.monotonic()
        due = self._anchor[1] + (samples.time - self._anchor[0]) / self._intake.settings.speed
        start = 0
        while start < len(due):
            wait_s = due[start] - time.monotonic()
            await asyncio.sleep(max(wait_s, _TICK_S) if wait_s > 0 else 0)
            end = min(int(np.searchsorted(due, time.monotonic(), "right")), start + _MAX_ROWS)
            if end > start:
                restart, part = samples.restart and not start, slice(start, end)
                played = replace(samples, values=samples.values[part], time=samples.time[part], restart=restart)
                self._intake.deliver([played], time.time())
                start = end
