"""Hears a source, or a running daemon's stream, from an ordinary command."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import msgspec

from harstream.cli.display import progress_bar
from harstream.cli.options import Streaming
from harstream_adapters import Reader, Samples, Source, SourceSettings, Tally, read_samples, transports
from harstream_adapters.survey import Survey, Surveyor, survey_path, survey_source

TICK_S = 0.1


class Listener:
    """Iterates over samples, and gives None at each tick so that the caller keeps control while the sensor is silent."""

    def __init__(self, settings: SourceSettings | None, where: Streaming) -> None:
        self._settings, self._where = settings, where
        self.live = settings is None or transports.find(settings.source)[0].live
        self.problem: str | None = None

    def __iter__(self) -> Iterator[Samples | None]:
        if self._settings is None:
            return self._tapped()
        if path := _path_of(self._settings):
            return read_samples(path, self._settings)
        return self._heard(self._settings)

    def _tapped(self) -> Iterator[Samples | None]:
        reader = Reader(SourceSettings(format="harstream"))
        with self._where.client() as client:
            for piece in client.tap(self._where.stream):
                yield from (*reader.feed(piece), None)
                time.sleep(TICK_S)

    def _heard(self, settings: SourceSettings) -> Iterator[Samples | None]:
        arrived: list[Samples] = []
        source = Source(settings, arrived.append)
        with asyncio.Runner() as runner:
            task = runner.get_loop().create_task(source.run())
            while not task.done():
                runner.run(asyncio.wait([task], timeout=TICK_S))
                self.problem = source.problem
                yield from (*arrived, None)
                arrived.clear()
            task.result()


def survey(settings: SourceSettings | None, where: Streaming, seconds: float) -> Survey:
    if settings:
        path = _path_of(settings)
        return survey_path(path, settings) if path else asyncio.run(survey_source(settings, seconds))
    surveyor, started, tally = Surveyor(), time.monotonic(), Tally()
    with where.client() as client, progress_bar() as advance:
        before = client.status().streams.get(where.stream or "")
        for samples in Listener(None, where):
            if samples:
                surveyor.add(samples)
                tally.packets += len(samples.values)
            if (share := (time.monotonic() - started) / seconds) >= 1:
                break
            advance("listening", share)
        after = client.status().streams[where.stream or ""]
    tally.following = after.sender
    tally.dropped.update(after.dropped)
    tally.dropped -= Counter(before.dropped if before else {})
    found = surveyor.report(SourceSettings(source=f"stream {where.stream}"), after.format, tally, after.reason)
    return msgspec.structs.replace(found, config="")  # It is configured already.


def _path_of(settings: SourceSettings) -> Path | None:
    return Path(settings.source) if transports.find(settings.source)[0].module == "replay" else None
