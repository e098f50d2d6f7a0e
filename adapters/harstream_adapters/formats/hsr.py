"""The `harstream` recording format (.hsr), which stores `Samples` exactly. See docs/reference/storage.md.

A file is a row of blocks that each carry their own checksums, so it reads up to a cut and resumes after damage.
"""

import math
import struct
from zlib import crc32

import msgspec
import numpy as np

from harstream_adapters.samples import DecodeStats, Samples, SensorError
from harstream_adapters.settings import SourceSettings

SUFFIX = ".hsr"
VERSION = 1
MAX_BLOCK_BYTES = 4 << 20

_MAGIC = b"\x89HSR"
_HEADER = struct.Struct("<4sHHII")  # Magic, version, kind, length of the body, its CRC-32.
_HEADER_BYTES = _HEADER.size + 4  # Then the header's own CRC-32, so that a damaged length is not waited for.
_RUN = struct.Struct("<IId")  # CRC-32 of the channel list, flags, arrival.
_CHANNELS, _SAMPLES = 1, 2
_Names = tuple[tuple[str, ...], tuple[str, ...]]  # The channels, and a fused stream's absent sources.
_TIMED, _RESTART = 1, 2
_TIME, _VALUE = np.dtype("<f8"), np.dtype("<f4")


def recognises(head: bytes) -> bool:
    return _MAGIC + VERSION.to_bytes(2, "little") in head or head.startswith(_MAGIC)


def _block(kind: int, body: bytes) -> bytes:
    header = _HEADER.pack(_MAGIC, VERSION, kind, len(body), crc32(body))
    return b"".join((header, crc32(header).to_bytes(4, "little"), body))


class Encoder:
    """What `encode` returns, joined in order, is a recording."""

    def __init__(self) -> None:
        self._names: _Names | None = None
        self._channels_crc = 0

    def encode(self, samples: Samples) -> bytes:
        blocks = []
        if (names := (samples.channels, samples.absent)) != self._names:
            body = msgspec.json.encode(names)
            self._names, self._channels_crc = names, crc32(body)
            blocks.append(_block(_CHANNELS, body))
        arrival = math.nan if samples.arrival is None else samples.arrival
        rows = (MAX_BLOCK_BYTES - _RUN.size) // (8 + 4 * len(samples.channels))
        for start in range(0, len(samples.values), rows):
            flags = 0 if samples.time is None else _TIMED
            if samples.restart and not start:
                flags |= _RESTART
            time = b"" if samples.time is None else np.asarray(samples.time[start : start + rows], _TIME).tobytes()
            values = np.asarray(samples.values[start : start + rows], _VALUE).tobytes()
            blocks.append(_block(_SAMPLES, _RUN.pack(self._channels_crc, flags, arrival) + time + values))
        return b"".join(blocks)


class Decoder:
    def __init__(self, settings: SourceSettings) -> None:
        self.stats = DecodeStats()
        self._buffer = bytearray()
        self._in_step = True
        self._channels: tuple[str, ...] = ()
        self._absent: tuple[str, ...] = ()
        self._channels_crc = 0
        self._last_time = -math.inf

    @property
    def context(self) -> bytes:
        names = _block(_CHANNELS, msgspec.json.encode((self._channels, self._absent))) if self._channels else b""
        return names + self._buffer

    def feed(self, data: bytes, *, boundary: bool = False) -> list[Samples]:
        buffer, at, runs = self._buffer, 0, []
        buffer += data
        while len(buffer) - at >= _HEADER_BYTES:
            magic, version, kind, length, checksum = _HEADER.unpack_from(buffer, at)
            start = at + _HEADER_BYTES
            if magic == _MAGIC and crc32(buffer[at : start - 4]) == int.from_bytes(buffer[start - 4 : start], "little"):
                if version != VERSION:
                    raise SensorError(f"the recording has format version {version}; upgrade harstream to read it")
                if len(buffer) < start + length <= start + MAX_BLOCK_BYTES:
                    break
                if length <= MAX_BLOCK_BYTES and crc32(body := buffer[start : start + length]) == checksum:
                    try:
                        runs += self._read(kind, body)
                    except ValueError:
                        self.stats.dropped["damaged"] += 1
                    at, self._in_step = start + length, True
                    continue
            self._count_damage()
            found = buffer.find(_MAGIC, at + 1)
            at = found if found >= 0 else len(buffer) - len(_MAGIC)
        del buffer[:at]
        return runs

    def finish(self) -> list[Samples]:
        runs = []
        while self._buffer:  # A cut block may hide whole ones that were appended to it.
            self._count_damage()
            found = self._buffer.find(_MAGIC, 1)
            del self._buffer[: found if found > 0 else len(self._buffer)]
            runs += self.feed(b"")
        return runs

    def _count_damage(self) -> None:
        """One stretch of damage counts once."""
        if self._in_step:
            self.stats.dropped["damaged"] += 1
        self._in_step = False

    def _read(self, kind: int, body: bytearray) -> list[Samples]:
        if kind == _CHANNELS:
            (self._channels, self._absent), self._channels_crc = msgspec.json.decode(body, type=_Names), crc32(body)
            return []
        if kind != _SAMPLES or len(body) <= _RUN.size or not self._channels:
            raise ValueError("no samples, or no channels for them")
        channels_crc, flags, arrival = _RUN.unpack_from(body)
        time_bytes = 8 if flags & _TIMED else 0
        count, spare = divmod(len(body) - _RUN.size, time_bytes + 4 * len(self._channels))
        if spare or channels_crc != self._channels_crc:
            raise ValueError("samples of other channels")
        values = np.ndarray((count, len(self._channels)), _VALUE, body, _RUN.size + count * time_bytes)
        time = np.ndarray(count, _TIME, body, _RUN.size) if time_bytes else None
        if np.count_nonzero(np.isfinite(values)) < values.size:
            raise ValueError("values that are not finite")
        restart = bool(flags & _RESTART)
        if time is not None:
            first, last = time.item(0), time.item(-1)
            if not math.isfinite(last - first) or (count > 1 and np.count_nonzero(time[1:] >= time[:-1]) < count - 1):
                raise ValueError("time that falls")
            restart |= first < self._last_time  # The block that said so was lost, or two recordings were joined.
            self._last_time = last
        self.stats.packets += count
        arrival = arrival if math.isfinite(arrival) else None
        return [Samples(self._channels, values, time, arrival, restart, self._absent)]
