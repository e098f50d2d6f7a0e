"""A recording, played in sensor time."""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from harstream_adapters import transports
from harstream_adapters.files import Stored
from harstream_adapters.samples import Samples, SensorError, Tally
from harstream_adapters.settings import SourceSettings
from harstream_adapters.transports.intake import Intake, absolute

_TICK_S = 0.01
_MAX_ROWS = 512  # At one wake-up, so that other streams get their turn.


def check(address: str, settings: SourceSettings, base: Path) -> str:
    path = absolute(address, base)
    try:
        if path.is_file() or path.is_dir():
            return str(path)
        exists = path.exists()
    except OSError as error:
        raise SensorError(f"`source` {path} cannot be read: {error.strerror}") from error
    if exists:
        raise SensorError(f'`source` {path} is not a file; use serial:{path} for a device, or "-" for a pipe')
    raise SensorError(f"`source` {path} does not exist; it should be {transports.examples()}")


async def serve(address: str, intake: Intake) -> None:
    pacer = _Pacer(intake)
    while True:
        stored = Stored(Path(address), intake.settings, intake.new_reader)
        runs, earlier = stored.samples(), intake.reader.tally
        while True:
            batch = await asyncio.to_thread(_read_ahead, runs)
            intake.reader.format, intake.reader.tally = stored.format, _sum(stored.tally, earlier)
            if not batch:
                break
            for samples in batch:
                await pacer.play(samples, address)
        stored.check()
        if not intake.settings.loop:
            intake.problem = "the recording has ended"
            return
        await asyncio.sleep(_TICK_S / intake.settings.speed)
        intake.switch(intake.new_reader(intake.settings))
        pacer.rewind()


def _read_ahead(runs: Iterator[Samples]) -> list[Samples]:
    batch, rows = [], 0
    while rows < _MAX_ROWS and (samples := next(runs, None)):
        batch.append(samples)
        rows += len(samples.values)
    return batch


def _sum(tally: Tally, earlier: Tally) -> Tally:
    total = Tally(senders=tally.senders.copy(), following=tally.following, stated_rate_hz=tally.stated_rate_hz)
    total.absorb(earlier)
    total.absorb(tally)
    return total


class _Pacer:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._anchor: tuple[float, float] | None = None  # A sensor time, and when it is due.

    def rewind(self) -> None:
        self._anchor = None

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
