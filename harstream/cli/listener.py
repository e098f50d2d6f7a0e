"""Reads a source, or taps a running daemon's stream, for commands that have no event loop."""

import asyncio
import time
from collections import Counter
from collections.abc import Generator
from pathlib import Path

import msgspec

from harstream.cli.display import progress_bar
from harstream.cli.options import Streaming
from harstream_adapters import DecodeStats, Reader, Samples, Source, SourceSettings, read_samples, transports
from harstream_adapters.diagnostics.survey import Survey
from harstream_adapters.diagnostics.surveyor import Surveyor, survey_path, survey_source
from harstream_adapters.source import FusedSource

TICK_S = 0.05
BAUD_SEARCH_S = 12

Batch = list[tuple[str, Samples]]  # Each with the name of its source in a fused stream, or else with "".


class Listener:
    """`batches` gives what has arrived at each tick, so that the caller keeps control while the sensor is silent."""

    def __init__(self, settings: SourceSettings | None, where: Streaming) -> None:
        self._settings, self._where = settings, where
        self.live = settings is None or bool(settings.sources) or transports.find(settings.source)[0].live
        self.problem: str | None = None

    def batches(self) -> Generator[Batch, None, None]:
        if self._settings is None:
            yield from self._tapped()
        elif path := _path_of(self._settings):
            yield from ([("", samples)] for samples in read_samples(path, self._settings))
        else:
            yield from self._received(self._settings)

    def _tapped(self) -> Generator[Batch, None, None]:
        reader = Reader(SourceSettings(format="harstream"))
        with self._where.client() as client:
            for piece in client.tap(self._where.stream):
                yield [("", samples) for samples in reader.feed(piece)]
                time.sleep(TICK_S)

    def _received(self, settings: SourceSettings) -> Generator[Batch, None, None]:
        arrived: Batch = []
        source: Source | FusedSource
        if settings.sources:
            source = FusedSource(
                settings, lambda _: None, on_source_samples=lambda name, samples: arrived.append((name, samples))
            )
        else:
            source = Source(settings, lambda samples: arrived.append(("", samples)))
        with asyncio.Runner() as runner:
            task = runner.get_loop().create_task(source.run())
            while not task.done():
                runner.run(asyncio.wait([task], timeout=TICK_S))
                self.problem = source.problem
                yield arrived
                arrived.clear()
            task.result()


def survey(settings: SourceSettings | None, where: Streaming, seconds: float, wait_s: float = 0) -> Survey:
    if settings is None:
        return _survey_stream(where, seconds)
    if path := _path_of(settings):
        return survey_path(path, settings)
    if any(one.source.startswith("serial:") and not one.baud for one in settings.singles().values()):
        wait_s = wait_s or BAUD_SEARCH_S
    return asyncio.run(_survey_source(settings, seconds, wait_s))


async def _survey_source(settings: SourceSettings, seconds: float, wait_s: float) -> Survey:
    task, started = asyncio.create_task(survey_source(settings, seconds, wait_s)), time.monotonic()
    with progress_bar() as advance:
        while not task.done():
            advance("listening", (time.monotonic() - started) / seconds)
            await asyncio.wait([task], timeout=TICK_S)
    return task.result()


def _survey_stream(where: Streaming, seconds: float) -> Survey:
    surveyor, started, stats = Surveyor(), time.monotonic(), DecodeStats()
    with where.client() as client, progress_bar() as advance:
        streams = client.status().streams
        name = where.stream or next(iter(streams))  # Among several, the daemon refuses the tap and lists them.
        before = streams.get(name)
        for batch in Listener(None, where).batches():
            for _, samples in batch:
                surveyor.add(samples)
                stats.packets += len(samples.values)
            if (share := (time.monotonic() - started) / seconds) >= 1:
                break
            advance("listening", share)
        after = client.status().streams[name]
    stats.following = after.sender
    stats.dropped = Counter(after.dropped) - Counter(before.dropped if before else {})
    problem = None if stats.packets else after.reason
    found = surveyor.report(SourceSettings(source=f"stream {name}"), after.format, stats, problem)
    if found.good and after.state != "up":
        found.good, found.verdict = False, f"Data comes, but the stream is {after.state}: {after.reason}."
    return msgspec.structs.replace(found, config="")  # A running stream needs no suggested configuration.


def _path_of(settings: SourceSettings) -> Path | None:
    replayed = not settings.sources and transports.find(settings.source)[0] is transports.REPLAY
    return Path(settings.source) if replayed else None
