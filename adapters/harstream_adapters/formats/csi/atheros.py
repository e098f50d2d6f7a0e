"""The Atheros CSI Tool's log, in either byte order."""

import struct
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.formats.csi.decoder import FramedDecoder
from harstream_adapters.formats.csi.framing import Grammar, Records, column, macs
from harstream_adapters.formats.csi.packets import CsiPackets, Device, Mode, Parts
from harstream_adapters.formats.csi.subcarriers import band, nearest_bins

DEVICE = Device(antennas=3, subcarriers=tuple(band(1, 28)), separate_gains=True)

_CSI_AT = 27  # Offsets count from the record's start, two bytes before its header.
_MAX_CSI = 4096
_SENDER_AT = 10  # In the 802.11 frame that follows the CSI.
_NOISE_DBM = -95  # The driver's nominal noise floor, from which RSSI counts.


class _Shape(NamedTuple):
    byte_order: str
    mode: Mode
    dimensions: tuple[int, int, int]  # Subcarriers, antennas, streams
    frame_at: int | None


def packed_size(subcarriers: int, rx: int, tx: int) -> int:
    return subcarriers * rx * tx * 5 // 2


@lru_cache(maxsize=256)
def mode(subcarriers: int, mhz: int, failed: bool = False) -> Mode:
    wide = subcarriers == 114
    bins = nearest_bins(DEVICE.subcarriers, band(2, 58)) if wide else None
    return Mode(DEVICE, 40 if wide else 20, mhz, bins, unusable="failed_frame" if failed else None)


def _measure(
    length: bytes, size_and_mhz: bytes, error: int, subcarriers: int, rx: int, tx: int, payload: bytes
) -> tuple[int, _Shape | None] | None:
    for byte_order in "<>":
        size, csi_size, mhz, frame_size = struct.unpack(byte_order + "4H", length + size_and_mhz + payload)
        if size != 25 + csi_size + frame_size or csi_size > _MAX_CSI or mhz > 7200 or rx > 3 or tx > 4:
            continue
        if subcarriers not in (56, 114) or not 0 < packed_size(subcarriers, rx, tx) <= csi_size:
            return size + 2, None
        frame_at = _CSI_AT + csi_size if frame_size >= _SENDER_AT + 6 else None
        return size + 2, _Shape(byte_order, mode(subcarriers, mhz, error != 0), (subcarriers, rx, tx), frame_at)
    return None


# Some versions open the file with one byte that flags its byte order.
_GRAMMAR = Grammar("2s8x4sB3xBBB4x2s", _measure, rb"[\x38\x72][\1-\3][\1-\4]", landmark_at=18, preamble=1)
recognises = _GRAMMAR.recognises


class Decoder(FramedDecoder[_Shape]):
    grammar = _GRAMMAR

    def _decode(self, data: bytes, boundary: bool) -> list[CsiPackets]:
        return [_packets(records) for records in self._split(data, boundary)]


def _packets(records: Records[_Shape]) -> CsiPackets:
    byte_order, mode, dimensions, frame_at = records.shape
    table = records.bytes_at(0, frame_at + _SENDER_AT + 6 if frame_at else _CSI_AT + packed_size(*dimensions))
    parts, ticks = unpack(table, _CSI_AT, *dimensions), column(table, 2, byte_order + "u8")
    rssi = column(table, 21, "i1") + np.float32(_NOISE_DBM)
    return CsiPackets(mode, records.order, parts, ticks, rssi, macs(table, frame_at + _SENDER_AT) if frame_at else None)


def unpack(table: NDArray[np.uint8], offset: int, subcarriers: int, rx: int, tx: int) -> Parts:
    """The 10-bit CSI at `offset` in each row. Five bytes hold four numbers, imaginary parts first."""
    # Each group becomes the top five bytes of a word. Working in place keeps a block of a file in the cache.
    groups = subcarriers * rx * tx // 2
    words = np.ndarray((len(table), groups), "<u8", table, offset - 3, (table.shape[1], 5)).copy()
    words >>= 12
    halves = words.view(np.uint32)
    halves >>= _to_the_bottom(groups)  # Now each half holds one value, in its lowest 20 bits.
    imaginary = halves << 22
    halves >>= 4
    halves |= imaginary
    pairs = halves.view(np.int16)
    pairs >>= 6  # Each number was at the top of its quarter, so the shift back extends its sign.
    return pairs.reshape(-1, subcarriers, tx, rx, 2).swapaxes(2, 3)


@cache
def _to_the_bottom(groups: int) -> NDArray[np.uint32]:
    return np.tile(np.array([12, 0], np.uint32), groups)
