"""CSI as the tool stored it, before any filter."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

WRAP_32_S = 2**32 / 1e6  # The period of a 32-bit microsecond clock.
NO_SENDER = -1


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


def stack(groups: Sequence[CsiPackets]) -> CsiArrays:
    """Merge one decoder's packets."""
    count = sum(map(len, groups))
    largest = np.max([(0, 0, 0), *(group.csi.shape[1:] for group in groups)], axis=0)
    arrays = CsiArrays(
        csi=np.full((count, *largest), np.nan, np.complex64),
        shape=np.empty((count, 3), np.int64),
        antennas=np.full((count, largest[1]), -1),
        clock=np.full(count, np.nan),
        rssi=np.full(count, np.nan, np.float32),
        sender=np.zeros(count, "U17"),
        bandwidth_mhz=np.empty(count, np.int64),
        channel=np.empty(count, np.int64),
    )
    order = np.sort(np.concatenate([np.empty(0, np.int64), *(group.order for group in groups)]))
    for group in groups:
        at = order.searchsorted(group.order)
        arrays.shape[at] = subcarriers, rx, tx = group.csi.shape[1:]
        arrays.csi[at, :subcarriers, :rx, :tx] = group.csi
        arrays.antennas[at, :rx] = np.arange(rx) if group.antennas is None else group.antennas
        arrays.bandwidth_mhz[at], arrays.channel[at] = group.mode.bandwidth_mhz, group.mode.channel
        if group.ticks is not None:
            arrays.clock[at] = group.ticks * group.mode.device.tick_s
        if group.rssi is not None:
            arrays.rssi[at] = group.rssi
        if group.sender is not None:
            senders, which = np.unique(group.sender, return_inverse=True)
            arrays.sender[at] = np.array([spell_mac(sender) for sender in senders.tolist()])[which]
    return arrays
