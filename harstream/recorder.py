"""Writes what a sensor gives into a recording, so that a crash cuts off nothing that has arrived."""

from collections import Counter
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

import msgspec

from harstream.errors import HarstreamError, storing
from harstream.pipeline.stopwatch import Stopwatch
from harstream.store import disk
from harstream_adapters import Samples, SourceSettings
from harstream_adapters.formats.hsr import SUFFIX, Encoder
from harstream_adapters.fusion.fuser import MANIFEST, Manifest


class Recorder:
    """One .hsr file in `folder`, or for a fused stream a folder of them. Nothing is created before the first sample."""

    def __init__(self, folder: Path, seconds: float, settings: SourceSettings | None) -> None:
        disk.make_folder(folder)
        self._sources = settings.sources if settings else {}
        self._manifest = Manifest(tuple(self._sources), settings.rate if settings else None)
        self.path = folder / f"{datetime.now():%Y%m%d-%H%M%S-%f}{'' if self._sources else SUFFIX}"
        self.samples: Counter[str] = Counter()
        self._stopwatches = {name: Stopwatch(seconds) for name in self._sources or [""]}
        self._files: dict[str, tuple[BinaryIO, Encoder]] = {}
        self._open = ExitStack()

    @property
    def progress(self) -> float:
        return max(stopwatch.progress for stopwatch in self._stopwatches.values())

    def write(self, source: str, samples: Samples) -> None:
        if self._stopwatches[source].progress == 1:
            return
        if samples.time is None:
            raise HarstreamError("bad_input", "the data has no clock to count seconds by; give its rate with --rate")
        with storing(str(self.path)):
            if not self._files:
                self._create()
            (file, encoder), samples = self._files[source], self._stopwatches[source].trim(samples)
            file.write(encoder.encode(samples))
            file.flush()
        self.samples[source] += len(samples.values)

    def close(self) -> None:
        with storing(str(self.path)):
            self._open.close()

    def _create(self) -> None:
        if self._sources:
            disk.make_folder(self.path)
            disk.write(self.path / MANIFEST, msgspec.json.encode(self._manifest) + b"\n")
        for name in self._stopwatches:
            path = self.path / f"{name}{SUFFIX}" if name else self.path
            self._files[name] = self._open.enter_context(disk.create(path)), Encoder()
