"""FeitCSI's records, from an Intel AX200 or AX210."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.csi.decoder import FramedDecoder
from harstream_adapters.csi.fields import column, complex_pairs, macs
from harstream_adapters.csi.framing import Grammar, Records
from harstream_adapters.csi.packets import CsiPackets, Device, Mode
from harstream_adapters.csi.tones import DATA, nearest_bins, occupied

DEVICE = Device(antennas=2, tones=DATA)
CLOCK_AT = 88  # In the firmware's header.

_CSI_AT = 272
_MAX_TONES = 4096

_Shape = tuple[Mode, int, int, int]  # With tones, antennas and streams.


@lru_cache(maxsize=256)
def mode(tones: int, bandwidth_mhz: int, channel: int = 0) -> Mode:
    if (layout := occupied(tones, bandwidth_mhz)) is None:
        return Mode(DEVICE, bandwidth_mhz, channel, unusable="unknown_layout")
    legacy = tones == 52
    return Mode(DEVICE, 20 if legacy else bandwidth_mhz, channel, nearest_bins(DEVICE.tones, *layout), legacy)


def _measure(csi_size: int, rx: int, tx: int, tones: int, flags: int) -> tuple[int, _Shape] | None:
    if 1 <= rx <= 2 and 1 <= tx <= 4 and 0 < tones <= _MAX_TONES and csi_size == 4 * rx * tx * tones:
        return _CSI_AT + csi_size, (mode(tones, 20 << (flags >> 3 & 7)), tones, rx, tx)
    return None


_GRAMMAR = Grammar("<I42xBB4xI37xB", _measure, rb"[\1\2][\1-\4].{5}[\0-\x10]\0\0", landmark_at=46)
recognises = _GRAMMAR.recognises


class Decoder(FramedDecoder[_Shape]):
    grammar = _GRAMMAR

    def _decode(self, data: bytes, boundary: bool) -> list[CsiPackets]:
        return [_packets(records) for records in self._split(data, boundary)]


def _packets(records: Records[_Shape]) -> CsiPackets:
    mode, tones, rx, tx = records.shape
    table = records.bytes_at(0, _CSI_AT + 4 * tones * rx * tx)
    csi = unpack(table, _CSI_AT, tones, rx, tx)
    chains = table[:, 60:68:4].astype(np.float32)  # Minus dBm, or 0 for an absent chain.
    milliwatts = np.where(chains, 10 ** (chains / -10), np.float32(1e-13))
    rssi = 10 * np.log10(milliwatts[:, 0] + milliwatts[:, 1])
    return CsiPackets(mode, records.order, csi, column(table, CLOCK_AT, "<u4"), rssi, macs(table, 68))


def unpack(
    table: NDArray[np.uint8], offset: int, tones: int, rx: int, tx: int, *, imaginary_first: bool = False
) -> NDArray[np.complex64]:
    pairs = table[:, offset : offset + 4 * tones * rx * tx].view("<i2")
    return complex_pairs(pairs, imaginary_first=imaginary_first).reshape(-1, rx, tx, tones).transpose(0, 3, 1, 2)
