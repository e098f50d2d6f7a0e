"""The Linux 802.11n CSI Tool's log, from an Intel 5300."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.formats.csi.decoder import FramedDecoder
from harstream_adapters.formats.csi.framing import Grammar, Records, column, macs
from harstream_adapters.formats.csi.packets import NO_SENDER, CsiPackets, Device, Mode, Parts
from harstream_adapters.settings import SourceSettings

DEVICE = Device(antennas=3, subcarriers=(*range(-28, -1, 2), -1, *range(1, 28, 2), 28))

_CSI_CODE, _FRAME_CODE = 0xBB, 0xC1
_MAX_FRAME = 4096  # The logger's buffer.
_CSI_AT = 23  # Offsets count from the record's start, three bytes before its body.
_MODES = (Mode(DEVICE, 20), Mode(DEVICE, 40))
_MILLIWATTS = np.where(np.arange(256), 10 ** (np.arange(256) / 10 - 4.4), 1e-9).astype(np.float32)  # 0 is absent.
_CACHED_BYTES = 2**21  # Tables for more CSI at once than this are not kept.
_TEN = np.array(10, np.float32)

_Shape = tuple[int, int, bool]  # Antennas, streams, 40 MHz
_FRAME: _Shape = (0, 0, False)  # A copy of the 802.11 frame, logged just before its CSI in monitor mode.


def packed_size(rx: int, tx: int) -> int:
    return 60 * rx * tx + 12


def _measure(length: int, code: int, rx: int, tx: int, csi_size: bytes, flags: int) -> tuple[int, _Shape] | None:
    if code == _FRAME_CODE and 20 < length <= _MAX_FRAME:
        return length + 2, _FRAME
    sized = length - 21 == int.from_bytes(csi_size, "little") == packed_size(rx, tx)
    if code == _CSI_CODE and 1 <= rx <= 3 and 1 <= tx <= 3 and sized:
        return length + 2, (rx, tx, bool(flags & 0x08))
    return None


_GRAMMAR = Grammar(">HB8xBB6x2sxB", _measure, rb"\xbb.{8}[\1-\3]{2}", landmark_at=2)
recognises = _GRAMMAR.recognises


class Decoder(FramedDecoder[_Shape]):
    grammar = _GRAMMAR

    def __init__(self, settings: SourceSettings) -> None:
        super().__init__(settings)
        self._frames = np.array([[-1], [NO_SENDER]])  # Rows of order and sender, from the last frame copy onward.

    def _decode(self, data: bytes, boundary: bool) -> list[CsiPackets]:
        groups = []
        for records in self._split(data, boundary):
            if records.shape == _FRAME:
                self._frames = np.hstack([self._frames, [records.order, macs(records.bytes_at(11, 8), 2)]])
            else:
                groups.append(_packets(records))
        if self._frames[0, -1] >= 0:
            order, senders = self._frames
            for group in groups:
                group.sender = senders[order.searchsorted(group.order) - 1]
            self._frames = self._frames[:, -1:]
        return groups


def _packets(records: Records[_Shape]) -> CsiPackets:
    rx, tx, wide = records.shape
    table = records.bytes_at(0, _CSI_AT + packed_size(rx, tx))
    parts, antennas = unpack(table, _CSI_AT, rx, tx, selection=table[:, 18])
    rssi = np.log10(np.add.reduce(_MILLIWATTS.take(table[:, 13:16].T))) * _TEN - table[:, 17]  # Less the AGC's gain.
    return CsiPackets(_MODES[wide], records.order, parts, column(table, 3, "<u4"), rssi, None, antennas)


def unpack(
    table: NDArray[np.uint8], offset: int, rx: int, tx: int, selection: NDArray[np.uint8]
) -> tuple[Parts, NDArray[np.intp] | None]:
    """The bit-packed CSI at `offset` in each row, and its rows' antennas where they may not be the first `rx`."""
    count, size = len(table), packed_size(rx, tx)
    positions = _bit_positions if count * size < _CACHED_BYTES else _bit_positions.__wrapped__
    columns, shifts, factors, firsts = positions(rx, tx, 1 << (count | 63).bit_length())
    words = table[:, offset : offset + size].flatten().view("<u2")
    upper = words[1:] * factors[: len(words) - 1]
    words >>= shifts[: len(words)]
    lower = words[:-1]
    lower |= upper
    stored = words.reshape(count, -1).take(columns, axis=1, mode="wrap")  # Of the modes, it checks the least.
    rows, antennas = _permutations(rx)
    ordered = stored.reshape(count * rx, -1).take(rows.take(selection, axis=0) + firsts[:count], axis=0)
    parts = ordered.view(np.int8).reshape(count, rx, 30, tx, 2).swapaxes(1, 2)
    return parts, None if rx == 3 else antennas.take(selection, axis=0)


class _BitPositions(NamedTuple):
    """A value takes 16 bits, and each subcarrier 3 more. So no two values begin in the same 16-bit word."""

    columns: NDArray[np.intp]  # The word in which each of a packet's values begins, by antenna, subcarrier and stream.
    shifts: NDArray[np.uint16]  # For each word of each packet, the bit at which a value begins.
    factors: NDArray[np.uint16]  # These move the rest of that value up from the next word.
    firsts: NDArray[np.intp]  # [packet, rx]: the packet's first row.


@lru_cache(maxsize=8)
def _bit_positions(rx: int, tx: int, packets: int) -> _BitPositions:
    """They are repeated for each packet, because numpy takes three times as long to broadcast them."""
    bits = 16 * np.arange(30 * rx * tx).reshape(30, rx, tx).swapaxes(0, 1) + 3 * np.arange(1, 31)[:, None]
    shifts = np.zeros(packed_size(rx, tx) // 2, np.uint16)
    shifts[bits // 16] = bits % 16
    firsts = np.arange(packets * rx).reshape(-1, rx) // rx * rx
    return _BitPositions(bits.ravel() // 16, np.tile(shifts, packets), np.tile(1 << 16 - shifts, packets), firsts)


@cache
def _permutations(rx: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For each antenna_sel byte: the stored rows in the order to give them out, and the antennas of those."""
    stored = np.arange(rx)
    antennas = (np.arange(256)[:, None] >> 2 * stored) & 3
    ranked = np.sort(antennas)
    antennas[(ranked[:, -1] == 3) | (np.diff(ranked) == 0).any(axis=1)] = stored  # Not a choice of antennas at all.
    rows = np.where(antennas.max(axis=1, keepdims=True) < rx, antennas.argsort(), stored)
    return rows, np.take_along_axis(antennas, rows, axis=1)
