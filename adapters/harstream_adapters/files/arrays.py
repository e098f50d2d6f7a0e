"""A whole recording as arrays, for programs and notebooks."""

import os
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from harstream_adapters.clock import Clock
from harstream_adapters.files.recording import RecordingReader
from harstream_adapters.formats import Decoder
from harstream_adapters.formats.csi.decoder import CsiDecoder, SignalBuilder
from harstream_adapters.formats.csi.memory import Arena
from harstream_adapters.formats.csi.packets import CsiArrays, CsiPackets, stack
from harstream_adapters.reader import Reader
from harstream_adapters.samples import DecodeStats, Samples, SensorError
from harstream_adapters.settings import SourceSettings

_CHUNK_BYTES = 2**20  # Decoding CSI in larger pieces than a stream's saves a fifth of the time.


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
    blocks, arena = list[list[CsiPackets]](), Arena()

    def keep(block: list[CsiPackets]) -> None:
        for group in block:
            group.parts = arena.copy(group.parts)
        blocks.append(block)

    stored = RecordingReader(Path(path), chosen, partial(_PacketReader, on_packets=keep), chunk_bytes=_CHUNK_BYTES)
    runs = list(stored.samples())
    stored.check(need_samples=not any(blocks))
    if not any(blocks):
        return Recording(stored.format or "", None, _joined(str(path), runs, stored.stats))
    signal = partial(_csi_signal, str(path), blocks, stored.settings, stored.stats)
    return Recording(stored.format or "", stack(*blocks), signal)


class _PacketReader(Reader):
    """Decodes CSI only as far as its packets. Other formats give their samples."""

    def finish(self) -> list[Samples]:
        samples = [] if self._decoder else self._detect(ended=True)
        if not isinstance(self._decoder, CsiDecoder):
            return samples + super().finish()
        self._decoder.last_packets()
        return []

    def _decode(self, decoder: Decoder, data: bytes, arrival: float | None, boundary: bool) -> list[Samples]:
        if not isinstance(decoder, CsiDecoder):
            return super()._decode(decoder, data, arrival, boundary)
        decoder.packets(data)
        return []


def _csi_signal(name: str, blocks: list[list[CsiPackets]], settings: SourceSettings, so_far: DecodeStats) -> _Signal:
    stats = deepcopy(so_far)  # This may fail, and be asked for again.
    builder, clock = SignalBuilder(settings, stats), Clock(settings.rate, stats)
    signal = [rows for block in blocks for rows in builder.rows(block)] + builder.rows([], final=True)
    return _joined(name, [run for rows in signal for run in clock.time(rows, None)] + clock.finish(), stats)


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
