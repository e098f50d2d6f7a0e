"""A whole recording as arrays, for programs and notebooks."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from harstream_adapters.files.recording import RecordingReader
from harstream_adapters.formats import Decoder
from harstream_adapters.formats.csi.decoder import CsiDecoder
from harstream_adapters.formats.csi.packets import CsiArrays, CsiPackets, CsiStack
from harstream_adapters.reader import Reader
from harstream_adapters.samples import DecodeStats, Samples, SensorError
from harstream_adapters.settings import SourceSettings

_BLOCK_BYTES = 2**20  # Decoding CSI in larger pieces than a stream's saves a quarter of the time.


class _Signal(NamedTuple):
    channels: tuple[str, ...]
    values: NDArray[np.float32]
    time: NDArray[np.float64] | None
    restarts: NDArray[np.intp]
    tally: DecodeStats


class Recording:
    """The signal of CSI is computed when it is first asked for, because many callers want only `raw`."""

    def __init__(self, format: str, raw: CsiArrays | None, signal: _Signal | Callable[[], _Signal]) -> None:
        self.format = format
        self.raw = raw  # For CSI, every valid packet as the tool stored it: `raw.csi` is complex.
        self._signal = signal

    @property
    def channels(self) -> tuple[str, ...]:
        return self._computed().channels

    @property
    def values(self) -> NDArray[np.float32]:
        """[sample, channel]: the signal that models see."""
        return self._computed().values

    @property
    def time(self) -> NDArray[np.float64] | None:
        """Sensor seconds. None if nothing tells the rate."""
        return self._computed().time

    @property
    def restarts(self) -> NDArray[np.intp]:
        """The samples that do not continue the one before. Time may fall only there."""
        return self._computed().restarts

    @property
    def tally(self) -> DecodeStats:
        return self._computed().tally

    def _computed(self) -> _Signal:
        if callable(self._signal):
            self._signal = self._signal()
        return self._signal


def read(path: str | os.PathLike[str], **settings: Any) -> Recording:
    """Read a recording in any format. The keywords are a stream's settings, such as `rate`, `units` or `mac`."""
    try:
        chosen = msgspec.convert(settings, SourceSettings)
    except msgspec.ValidationError as error:
        raise SensorError(f"wrong setting: {error}") from None
    kept = _KeptCsi(Path(path))
    reader = RecordingReader(Path(path), chosen, partial(_PacketReader, kept))
    runs = list(reader.samples())
    reader.check(need_samples=not kept.packets)
    raw = kept.packets.arrays() if kept.packets else None
    if raw and kept.settings:
        signal = partial(_csi_signal, str(path), kept.chunks, kept.settings, reader.stats)
        return Recording(reader.format or "", raw, signal)
    return Recording(reader.format or "", raw, _joined(str(path), runs, reader.stats))


class _KeptCsi:
    """A file's packets, and the bytes from which its signal can be decoded later."""

    def __init__(self, path: Path) -> None:
        self.packets, self.chunks = CsiStack(), list[bytes]()
        self.settings: SourceSettings | None = None
        self._path, self._bytes = path, 0

    def add_bytes(self, data: bytes) -> None:
        self.chunks.append(data)
        self._bytes += len(data)

    def add_packets(self, groups: list[CsiPackets]) -> None:
        # A fifth more room than the bytes so far suggest costs nothing until it is written.
        self.packets.add(groups, share=min(1, 0.8 * self._bytes / (self._path.stat().st_size or 1)) or 1)


class _PacketReader(Reader):
    """Decodes CSI only as far as its packets. Other formats give their samples."""

    def __init__(self, kept: _KeptCsi, settings: SourceSettings) -> None:
        super().__init__(settings, kept.add_packets)
        self._kept, self._waiting, self._waiting_bytes = kept, list[bytes](), 0

    def finish(self) -> list[Samples]:
        samples = [] if self._decoder else self._detect(ended=True)
        if isinstance(self._decoder, CsiDecoder):
            self._decode_waiting(self._decoder, boundary=True)
            self._decoder.finish()  # A table holds back its first packets, and its last.
            return []
        return samples + super().finish()

    def _decode(self, decoder: Decoder, data: bytes, arrival: float | None, boundary: bool) -> list[Samples]:
        if not isinstance(decoder, CsiDecoder):
            return super()._decode(decoder, data, arrival, boundary)
        self._waiting.append(data)
        self._waiting_bytes += len(data)
        if self._waiting_bytes >= _BLOCK_BYTES:
            self._decode_waiting(decoder, boundary=False)
        return []

    def _decode_waiting(self, decoder: CsiDecoder, *, boundary: bool) -> None:
        block, self._waiting, self._waiting_bytes = b"".join(self._waiting), [], 0
        self._kept.settings = replace(self._settings, format=self.format)
        self._kept.add_bytes(block)
        decoder.packets(block, boundary=boundary)


def _csi_signal(name: str, chunks: list[bytes], settings: SourceSettings, first_reading: DecodeStats) -> _Signal:
    reader = Reader(settings)
    runs = [run for chunk in chunks for run in reader.feed(chunk)] + reader.finish()
    if skipped := first_reading.dropped["unrecognised"]:
        reader.stats.dropped["unrecognised"] = skipped
    for note in first_reading.notes:
        reader.stats.note(note)
    return _joined(name, runs, reader.stats)


def _joined(name: str, runs: list[Samples], stats: DecodeStats) -> _Signal:
    channels = runs[0].channels if runs else ()
    if other := next((run.channels for run in runs if run.channels != channels), None):
        raise SensorError(f"{name}: the channels change part-way, from {channels} to {other}; use read_samples")
    times = [run.time for run in runs if run.time is not None]
    starts = np.cumsum([0, *(len(run.values) for run in runs)], dtype=np.intp)
    return _Signal(
        channels=channels,
        values=np.concatenate([run.values for run in runs]) if runs else np.empty((0, 0), np.float32),
        time=np.concatenate(times) if runs and len(times) == len(runs) else None,
        restarts=starts[[index for index, run in enumerate(runs) if run.restart and index]],
        tally=stats,
    )
