"""What every CSI decoder shares: the way from packets of every shape and sender to one signal with fixed channels."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.formats.csi import memory
from harstream_adapters.formats.csi.framing import Framer, Grammar, Shape
from harstream_adapters.formats.csi.gain import GainNormaliser, RssiFilter
from harstream_adapters.formats.csi.packets import NO_SENDER, CsiPackets, Mode, spell_mac
from harstream_adapters.formats.csi.senders import MacSelector, Origin, SenderMode, count_sender, parse_mac
from harstream_adapters.samples import DecodeStats, Rows
from harstream_adapters.settings import SourceSettings

_BULK_BYTES = 2**15  # A chunk of this size comes from a file.

_Number = TypeVar("_Number", bound=np.number)


class CsiDecoder(ABC):
    """Give the bytes either to `feed`, for the signal, or to `packets`, for what the tool stored."""

    def __init__(self, settings: SourceSettings) -> None:
        self.stats = DecodeStats()
        self.on_packets: Callable[[list[CsiPackets]], None] | None = None  # Sees the raw packets behind `feed` too.
        self._signal = SignalBuilder(settings, self.stats)

    @abstractmethod
    def _decode(self, data: bytes, boundary: bool) -> list[CsiPackets]:
        """The packets that `data` completes, in groups that are not empty."""

    def packets(self, data: bytes, *, boundary: bool = False) -> list[CsiPackets]:
        """Every valid packet that `data` completes. Pass `boundary` at the end of a datagram or of the input."""
        if len(data) >= _BULK_BYTES:
            memory.keep_freed(2**24 if len(data) >= 2**20 else 2**22)
        groups = self._decode(data, boundary)
        for group in groups:
            self.stats.packets += len(group.order)
        if self.on_packets:
            self.on_packets(groups)
        return groups

    def last_packets(self) -> list[CsiPackets]:
        """The input has ended."""
        return self.packets(b"", boundary=True)

    def feed(self, data: bytes, *, boundary: bool = False) -> list[Rows]:
        return self._signal.rows(self.packets(data, boundary=boundary))

    def finish(self) -> list[Rows]:
        return self._signal.rows(self.last_packets(), final=True)


class FramedDecoder(CsiDecoder, Generic[Shape]):
    """For a format whose records state their length."""

    grammar: Grammar[Shape]

    def __init__(self, settings: SourceSettings) -> None:
        super().__init__(settings)
        self._split = Framer(self.grammar, self.stats).split


@dataclass(slots=True)
class _Measured:
    """Usable packets, reduced to what the signal needs."""

    order: NDArray[np.int64]
    origins: list[Origin]
    power: NDArray[np.float32]  # [packet, antenna * subcarrier]
    clock: NDArray[np.float64] | None
    rssi: NDArray[np.float32] | None
    legacy: NDArray[np.int64] | None
    complete: bool  # Every antenna is known to be in every packet.
    tags: NDArray[np.float32] | None

    def only(self, keep: NDArray[np.bool_]) -> "_Measured":
        return _Measured(
            self.order[keep],
            [self.origins[index] for index in np.flatnonzero(keep).tolist()],
            self.power[keep],
            None if self.clock is None else self.clock[keep],
            None if self.rssi is None else self.rssi[keep],
            None if self.legacy is None else self.legacy[keep],
            self.complete,
            None if self.tags is None else self.tags[keep],
        )


class SignalBuilder:
    def __init__(self, settings: SourceSettings, stats: DecodeStats) -> None:
        self._mac, self._stats = None if settings.mac is None else parse_mac(settings.mac), stats
        self.tag_channels: tuple[str, ...] = ()
        self._selector = MacSelector(stats)
        self._opening: list[_Measured] = []  # Held back until it is clear whom to follow.
        self._normaliser: GainNormaliser | None = None
        if self._mac is not None:
            stats.following = spell_mac(self._mac)

    def rows(self, groups: list[CsiPackets], *, final: bool = False) -> list[Rows]:
        parts = self._opening + [part for group in groups if (part := self._measure(group))]
        if not parts:
            return []
        batch = parts[0] if len(parts) == 1 else _merge(parts)
        if self._selector.origin is None and not self._selector.choose(batch.origins, final=final):
            self._opening = [batch]
            return []
        self._opening = []
        rows = []
        for sender_mode, kept, restart in self._selector.select(batch.origins, batch.clock):
            device = sender_mode.device
            if restart or self._normaliser is None:
                self._normaliser, self._rssi = GainNormaliser(device), RssiFilter()
            width = device.antennas * len(device.subcarriers)
            values = self._normaliser.decibels(batch.power[kept, :width], complete=batch.complete)
            if device.has_rssi and batch.rssi is not None:
                rssi = self._rssi.filter(batch.rssi[kept], None if batch.legacy is None else batch.legacy[kept])
                values = np.concatenate((values, rssi[:, None]), axis=1)
            clock = None if batch.clock is None else batch.clock[kept]
            channels = device.channels
            if batch.tags is not None:
                channels, values = channels + self.tag_channels, np.concatenate((values, batch.tags[kept]), axis=1)
            rows.append(Rows(channels, values, clock, device.clock_period, restart))
        return rows

    def _measure(self, group: CsiPackets) -> _Measured | None:
        mode, dropped = group.mode, self._stats.dropped
        if mode.unusable:
            dropped[mode.unusable] += len(group)
            if mode.unusable == "unknown_layout":
                count = group.parts.shape[1]
                self._stats.note(f"Packets of {count} subcarriers are left out: their layout is not known.")
            return None
        clock = None if group.ticks is None else group.ticks * mode.device.tick_s
        power = _power(group)
        # Nearly always, each antenna's first subcarrier is enough to show that none is silent.
        first_subcarriers = power[:, :: len(mode.device.subcarriers)]
        complete = bool(np.count_nonzero(first_subcarriers) == first_subcarriers.size)
        part = _Measured(
            group.order, self._origins(group), power, clock, group.rssi, group.legacy, complete, group.tags
        )
        if self._mac is not None:
            if group.sender is None:
                self._stats.note("These packets do not name their sender, so `mac` has no effect.")
            elif others := np.count_nonzero(group.sender != self._mac):
                dropped["other_sender"] += int(others)
                part = part.only(group.sender == self._mac)
        if not complete:
            audible = part.power.max(axis=1) > 0
            if silent := len(audible) - np.count_nonzero(audible):
                dropped["all_zero"] += int(silent)
                part = part.only(audible)
        return part if part.origins else None

    def _origins(self, group: CsiPackets) -> list[Origin]:
        if group.sender is None:
            return [_origin(NO_SENDER, group.mode)] * len(group.order)
        senders = group.sender.tolist()
        if senders.count(senders[0]) == len(senders):
            count_sender(self._stats, senders[0], len(senders))
            return [_origin(senders[0], group.mode)] * len(senders)
        for sender, count in Counter(senders).items():
            count_sender(self._stats, sender, count)
        return [_origin(sender, group.mode) for sender in senders]


@lru_cache(maxsize=1024)
def _origin(sender: int, mode: Mode) -> Origin:
    return SenderMode(sender, mode.device, mode.bandwidth_mhz, mode.legacy), mode.channel


def _power(group: CsiPackets) -> NDArray[np.float32]:
    """Power at the device's antennas and subcarriers; zero at antennas that a packet lacks.

    It is summed over the spatial streams. A sender mixes its antennas into streams differently from packet to packet,
    which upsets any one stream by many dB and leaves their sum alone.
    """
    device, bins = group.mode.device, group.mode.bins
    parts = group.parts.transpose(3, 0, 2, 1, 4)
    if parts.shape[2] > device.antennas:
        parts = parts[:, :, : device.antennas]
    csi = parts.astype(np.float32).view(np.complex64)
    streams = np.abs(csi if bins is None else csi.take(bins, axis=3))
    streams *= streams
    power: NDArray[np.float32] = streams[0]
    for stream in range(1, len(streams)):
        power = power + streams[stream]
    count, rows, subcarriers, _ = power.shape
    if rows < device.antennas or group.antennas is not None:
        spread = np.zeros((count, device.antennas, subcarriers, 1), np.float32)
        spread[np.arange(count)[:, None], np.arange(rows) if group.antennas is None else group.antennas] = power
        power = spread
    return np.ascontiguousarray(power).reshape(count, -1)


def _merge(parts: list[_Measured]) -> _Measured:
    order = np.concatenate([part.order for part in parts])
    ranks, width = order.argsort(kind="stable"), max(part.power.shape[1] for part in parts)

    def merged(columns: list[NDArray[_Number] | None]) -> NDArray[_Number] | None:
        if (known := next((column for column in columns if column is not None), None)) is None:
            return None
        pairs = zip(parts, columns, strict=True)
        return np.concatenate([np.zeros_like(part.order, known.dtype) if c is None else c for part, c in pairs])[ranks]

    origins = [origin for part in parts for origin in part.origins]
    powers = [part.power for part in parts]
    if any(power.shape[1] < width for power in powers):  # From different devices.
        powers = [np.pad(power, [(0, 0), (0, width - power.shape[1])]) for power in powers]
    return _Measured(
        order[ranks],
        [origins[index] for index in ranks.tolist()],
        np.concatenate(powers)[ranks],
        merged([part.clock for part in parts]),
        merged([part.rssi for part in parts]),
        merged([part.legacy for part in parts]),
        all(part.complete for part in parts),
        merged([part.tags for part in parts]),
    )
