"""CSI as the tool stored it, before any filter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

WRAP_32_S = 2**32 / 1e6  # The period of a 32-bit microsecond clock.
NO_SENDER = -1
_NO_CSI = np.empty(0, np.complex64)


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
    csi: NDArray[np.complex64]  # [packet, subcarrier, rx, tx], every stored value
    ticks: NDArray[np.integer] | None  # The receiver's clock as stored, in units of `mode.device.tick_s`.
    rssi: NDArray[np.float32] | None  # dBm
    sender: NDArray[np.int64] | None = None  # MAC addresses as numbers, or NO_SENDER.
    antennas: NDArray[np.intp] | None = None  # [packet, rx]: each row's antenna, unless they are 0, 1, ...
    legacy: NDArray[np.int64] | None = None  # 1 for a legacy frame, where those share a mode with the others.
    tags: NDArray[np.float32] | None = None  # [packet, tag]: what a Reader's `tags` ask of a table.

    def __len__(self) -> int:
        return len(self.order)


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


def spell_mac(sender: int) -> str:
    return "" if sender == NO_SENDER else sender.to_bytes(6).hex(":")


class CsiStack:
    """Merges one decoder's packets as they come, so that only one copy of a large file's CSI is ever held."""

    def __init__(self) -> None:
        self._csi = np.empty((0, 0, 0, 0), np.complex64)
        self._groups: list[tuple[slice | NDArray[np.intp], tuple[int, ...], CsiPackets]] = []  # Place, shape, the rest
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, groups: Sequence[CsiPackets], share: float = 1.0) -> None:
        """`share` is roughly how much of the whole input has been decoded, which tells how much room to make."""
        if not groups:
            return
        first, count = self._count, self._count + sum(map(len, groups))
        largest = tuple(map(max, self._csi.shape[1:], *(group.csi.shape[1:] for group in groups)))
        if count > len(self._csi) or largest != self._csi.shape[1:]:
            # With the decoder's own order of axes in memory, storing a group is a plain copy.
            room = max(round(count / share), 2 * first)
            held, self._csi = self._csi[:first], np.empty_like(groups[0].csi, shape=(room, *largest))
            self._store(slice(first), held)
        order = np.sort(np.concatenate([group.order for group in groups])) if len(groups) > 1 else None
        for group in groups:
            at = slice(first, count) if order is None else first + order.searchsorted(group.order)
            self._store(at, group.csi)
            self._groups.append((at, group.csi.shape[1:], replace(group, csi=_NO_CSI)))
        self._count = count

    def arrays(self) -> CsiArrays:
        count = self._count
        shape, antennas = np.empty((count, 3), np.int64), np.full((count, self._csi.shape[2]), -1)
        clock, rssi = np.full(count, np.nan), np.full(count, np.nan, np.float32)
        sender, (bandwidth_mhz, channel) = np.zeros(count, "U17"), np.empty((2, count), np.int64)
        for at, own_shape, group in self._groups:
            shape[at], rx = own_shape, own_shape[1]
            antennas[at, :rx] = np.arange(rx) if group.antennas is None else group.antennas
            bandwidth_mhz[at], channel[at] = group.mode.bandwidth_mhz, group.mode.channel
            if group.ticks is not None:
                clock[at] = group.ticks * group.mode.device.tick_s
            if group.rssi is not None:
                rssi[at] = group.rssi
            if group.sender is not None:
                sender[at] = _spell_macs(group.sender)
        return CsiArrays(self._csi[:count], shape, antennas, clock, rssi, sender, bandwidth_mhz, channel)

    def _store(self, at: slice | NDArray[np.intp], csi: NDArray[np.complex64]) -> None:
        _, subcarriers, rx, tx = csi.shape
        if csi.shape[1:] != self._csi.shape[1:]:
            self._csi[at] = np.nan
        self._csi[at, :subcarriers, :rx, :tx] = csi


def _spell_macs(senders: NDArray[np.int64]) -> str | NDArray[np.str_]:
    if senders.min() == senders.max():
        return spell_mac(senders.item(0))
    distinct = np.unique(senders)
    return np.array([spell_mac(sender) for sender in distinct.tolist()]).take(distinct.searchsorted(senders))


def stack(groups: Sequence[CsiPackets]) -> CsiArrays:
    (stacked := CsiStack()).add(groups)
    return stacked.arrays()
