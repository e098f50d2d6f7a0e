"""CSI as the tool stored it, before any filter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.formats.csi.memory import Arena

WRAP_32_S = 2**32 / 1e6  # The period of a 32-bit microsecond clock.
NO_SENDER = -1
_LONG_STRETCH = 32  # Packets

_Index = slice | NDArray[np.intp]
Parts = NDArray[np.int8 | np.int16 | np.float32]  # [packet, subcarrier, rx, tx, 2]: real, then imaginary


@dataclass(frozen=True, eq=False)
class Device:
    """What holds for every packet from one kind of receiver. It fixes the channels of the signal."""

    antennas: int
    subcarriers: tuple[int, ...]  # Numbered as on a 20 MHz channel.
    has_rssi: bool = True
    tick_s: float = 1e-6
    clock_period: float | None = WRAP_32_S
    separate_gains: bool = False  # Whether each antenna's values are scaled on their own.

    @cached_property
    def channels(self) -> tuple[str, ...]:
        powers = tuple(
            f"rx{rx}_tx0_tone{subcarrier} (dB)" for rx in range(self.antennas) for subcarrier in self.subcarriers
        )
        return (*powers, "rssi (dBm)") if self.has_rssi else powers


@dataclass(frozen=True, eq=False)
class Mode:
    """How a packet was sent and received."""

    device: Device
    bandwidth_mhz: int
    channel: int = 0  # The radio channel, in the tool's own terms; 0 where it is not stated.
    bins: NDArray[np.intp] | None = None  # Where the device's subcarriers are stored; None if they are all, in order.
    legacy: bool = False  # Measured on another training field than the device's other packets, so not comparable.
    unusable: str | None = None  # Why these packets stay out of the signal.


@dataclass(slots=True)
class CsiPackets:
    """Packets of one shape and mode. Those of other shapes may lie between them: `order` tells."""

    mode: Mode
    order: NDArray[np.int64]  # Rises through the stream.
    parts: Parts  # Every stored value, in the narrowest type that holds it.
    ticks: NDArray[np.integer] | None  # The receiver's clock as stored, in units of `mode.device.tick_s`.
    rssi: NDArray[np.float32] | None  # dBm
    sender: NDArray[np.int64] | None = None  # MAC addresses as numbers, or NO_SENDER.
    antennas: NDArray[np.intp] | None = None  # [packet, rx]: each row's antenna, unless they are 0, 1, ...
    legacy: NDArray[np.int64] | None = None  # 1 for a legacy frame, where those share a mode with the others.
    tags: NDArray[np.float32] | None = None  # [packet, tag]: what a Reader's `tags` ask of a table.

    def __len__(self) -> int:
        return len(self.order)

    @property
    def csi(self) -> NDArray[np.complex64]:
        return as_complex(self.parts)


@dataclass(frozen=True)
class CsiArrays:
    """Packets in the order of the stream."""

    csi: NDArray[np.complex64]  # [packet, subcarrier, rx, tx]; NaN beyond a packet's own shape
    shape: NDArray[np.int64]  # [packet, 3]
    antennas: NDArray[np.int64]  # [packet, rx]: each row's antenna, or -1
    clock: NDArray[np.float64]  # Seconds as the receiver counts them, wraps included; NaN where there is no clock.
    rssi: NDArray[np.float32]  # dBm; NaN where not stated
    sender: NDArray[np.str_]  # Empty where not stated
    bandwidth_mhz: NDArray[np.int64]
    channel: NDArray[np.int64]


def as_complex(parts: Parts) -> NDArray[np.complex64]:
    return parts.astype(np.float32).view(np.complex64)[..., 0]


def as_parts(csi: NDArray[np.complex64]) -> Parts:
    return csi[..., None].view(np.float32)


def spell_mac(sender: int) -> str:
    return "" if sender == NO_SENDER else sender.to_bytes(6).hex(":")


def stack(*blocks: Sequence[CsiPackets]) -> CsiArrays:
    """Merges what a decoder gave, call by call. The values become complex only here, straight in their final place."""
    groups = [group for block in blocks for group in block]
    shapes = (group.parts.shape[1:4] for group in groups)
    count, (subcarriers, rx, tx) = sum(map(len, groups)), map(max, zip((0, 0, 0), *shapes, strict=True))
    # With the decoder's own order of axes in memory, a group is converted in one sweep.
    model = max((group.parts[:1, ..., 0] for group in groups), key=np.size, default=np.empty(0))
    csi = Arena().empty_like(np.empty_like(model, np.complex64, shape=(count, subcarriers, rx, tx)))
    whole_numbers = np.full((5 + rx, count), -1)
    (bandwidth_mhz, channel), shape, antennas = whole_numbers[:2], whole_numbers[2:5], whole_numbers[5:]
    clock, rssi, sender = np.full(count, np.nan), np.full(count, np.nan, np.float32), np.zeros(count, "U17")
    for group, at in zip(groups, _places(blocks), strict=True):
        own = group.parts.shape[1:4]
        for rows, places in _stretches(at):
            if own == csi.shape[1:]:
                as_parts(csi)[places] = group.parts[rows]
            else:
                csi[places] = np.nan
                csi[places, : own[0], : own[1], : own[2]] = as_complex(group.parts[rows])
        shape[0, at], shape[1, at], shape[2, at] = own
        antennas[: own[1], at] = np.arange(own[1])[:, None] if group.antennas is None else group.antennas.T
        bandwidth_mhz[at], channel[at] = group.mode.bandwidth_mhz, group.mode.channel
        if group.ticks is not None:
            clock[at] = group.ticks * group.mode.device.tick_s
        if group.rssi is not None:
            rssi[at] = group.rssi
        if group.sender is not None:
            sender[at] = _spell_macs(group.sender)
    return CsiArrays(csi, shape.T, antennas.T, clock, rssi, sender, bandwidth_mhz, channel)


def _places(blocks: Sequence[Sequence[CsiPackets]]) -> Iterator[_Index]:
    first = 0
    for block in blocks:
        if len(block) > 1:
            order = np.sort(np.concatenate([group.order for group in block]))
            yield from (first + order.searchsorted(group.order) for group in block)
        elif block:
            yield slice(first, first + len(block[0]))
        first += sum(map(len, block))


def _stretches(at: _Index) -> list[tuple[slice, _Index]]:
    """A group's rows and their places, as slices if few other packets lie between, since those need no copy."""
    if isinstance(at, slice) or len(ends := np.flatnonzero(np.diff(at) > 1) + 1) * _LONG_STRETCH > len(at):
        return [(slice(None), at)]
    edges = pairwise([0, *ends.tolist(), len(at)])
    return [(slice(start, end), slice(at[start], at[end - 1] + 1)) for start, end in edges]


def _spell_macs(senders: NDArray[np.int64]) -> str | NDArray[np.str_]:
    if senders.min() == senders.max():
        return spell_mac(senders.item(0))
    distinct = np.unique(senders)
    return np.array([spell_mac(sender) for sender in distinct.tolist()]).take(distinct.searchsorted(senders))
