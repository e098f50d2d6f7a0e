"""FeitCSI's records, from an Intel AX200 or AX210."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.formats.csi.decoder import FramedDecoder
from harstream_adapters.formats.csi.framing import Grammar, Records, column, macs, swapped
from harstream_adapters.formats.csi.packets import CsiPackets, Device, Mode, Parts
from harstream_adapters.formats.csi.subcarriers import DATA, nearest_bins, occupied

DEVICE = Device(antennas=2, subcarriers=DATA)
CLOCK_AT = 88  # In the firmware's header.

_CSI_AT = 272
_MAX_SUBCARRIERS = 4096

_Shape = tuple[Mode, int, int, int]  # With subcarriers, antennas and streams.


@lru_cache(maxsize=256)
def mode(subcarriers: int, bandwidth_mhz: int, channel: int = 0) -> Mode:
    if (layout := occupied(subcarriers, bandwidth_mhz)) is None:
        return Mode(DEVICE, bandwidth_mhz, channel, unusable="unknown_layout")
    legacy = subcarriers == 52
    return Mode(DEVICE, 20 if legacy else bandwidth_mhz, channel, nearest_bins(DEVICE.subcarriers, *layout), legacy)


def _measure(csi_size: int, rx: int, tx: int, subcarriers: int, flags: int) -> tuple[int, _Shape] | None:
    if 1 <= rx <= 2 and 1 <= tx <= 4 and 0 < subcarriers <= _MAX_SUBCARRIERS and csi_size == 4 * rx * tx * subcarriers:
        return _CSI_AT + csi_size, (mode(subcarriers, 20 << (flags >> 3 & 7)), subcarriers, rx, tx)
    return None


_GRAMMAR = Grammar("<I42xBB4xI37xB", _measure, rb"[\1\2][\1-\4].{5}[\0-\x10]\0\0", landmark_at=46)
recognises = _GRAMMAR.recognises


class Decoder(FramedDecoder[_Shape]):
    grammar = _GRAMMAR

    def _decode(self, data: bytes, boundary: bool) -> list[CsiPackets]:
        return [_packets(records) for records in self._split(data, boundary)]


def _packets(records: Records[_Shape]) -> CsiPackets:
    mode, subcarriers, rx, tx = records.shape
    table = records.bytes_at(0, _CSI_AT + 4 * subcarriers * rx * tx)
    parts = unpack(table, _CSI_AT, subcarriers, rx, tx)
    chains = table[:, 60:68:4].astype(np.float32)  # Minus dBm, or 0 for an absent chain.
    milliwatts = np.where(chains, 10 ** (chains / -10), np.float32(1e-13))
    rssi = 10 * np.log10(milliwatts[:, 0] + milliwatts[:, 1])
    return CsiPackets(mode, records.order, parts, column(table, CLOCK_AT, "<u4"), rssi, macs(table, 68))


def unpack(
    table: NDArray[np.uint8], offset: int, subcarriers: int, rx: int, tx: int, *, imaginary_first: bool = False
) -> Parts:
    pairs = table[:, offset : offset + 4 * subcarriers * rx * tx].view("<i2")
    return (swapped(pairs) if imaginary_first else pairs).reshape(-1, rx, tx, subcarriers, 2).transpose(0, 3, 1, 2, 4)
