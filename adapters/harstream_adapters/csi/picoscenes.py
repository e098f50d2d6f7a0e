"""PicoScenes' frames, from an Intel 5300, QCA9300, AX200, AX210 or software-defined radio."""

import struct
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.csi.decoder import FramedDecoder
from harstream_adapters.csi.fields import column, macs
from harstream_adapters.csi.framing import Grammar, Records
from harstream_adapters.csi.packets import CsiPackets
from harstream_adapters.csi.picoscenes_layout import Layout, read_layout
from harstream_adapters.settings import SourceSettings

MAX_FRAME = 2**23  # Radios can store whole baseband signals beside the CSI.

_MAGIC = struct.pack("<I", 0x20150315)
_BATCH = 512  # Frames compared with one layout at a time, which keeps the work linear when no two are alike.
_SENDER_END = 16  # In an 802.11 frame.


def _measure(length: int, magic: bytes, version: int, segments: int) -> tuple[int, bool] | None:
    sound = magic == _MAGIC and version in (1, 2) and segments and 16 <= length <= MAX_FRAME
    return (length + 4, True) if sound else None


# The 802.11 frame that PicoScenes itself sends repeats the magic, but with another version after it.
_GRAMMAR = Grammar("<I4sHB", _measure, _MAGIC, landmark_at=4)
recognises = _GRAMMAR.recognises


class Decoder(FramedDecoder[bool]):
    """Frames describe themselves. One is read in Python, and all that are laid out alike are then read together."""

    grammar = _GRAMMAR

    def __init__(self, settings: SourceSettings) -> None:
        super().__init__(settings)
        self._recent: deque[tuple[Layout, Callable[[bytes], object], object]] = deque(maxlen=8)

    def _decode(self, data: bytes, boundary: bool) -> list[CsiPackets]:
        return [
            group
            for frames in self._split(data, boundary)
            for start in range(0, len(frames.starts), _BATCH)
            for group in self._groups(frames.only(slice(start, start + _BATCH)))
        ]

    def _groups(self, frames: Records[bool]) -> list[CsiPackets]:
        groups = []
        sizes = column(frames.bytes_at(0, 4), 0, "<u4") + 4
        while len(sizes):
            start = int(frames.starts[0])
            taken = np.zeros(len(sizes), bool)
            if layout := self._layout(frames.buffer[start : start + int(sizes[0])]):
                # Frames whose 802.11 part is too short to name a sender go together, and so do the others.
                end = layout.frame_at + _SENDER_END
                whole = bool(sizes[0] >= end)
                taken = sizes >= end if whole else (sizes >= layout.segments_end) & (sizes < end)
                table = frames.only(taken).bytes_at(0, end if whole else layout.segments_end)
                alike = (table.take(layout.structure, axis=1) == table[0, layout.structure]).all(axis=1)
                if whole:
                    anonymous = table[:, layout.frame_at] & 0xEF == 0xC4  # Acknowledgements and clear-to-send.
                    alike &= anonymous == anonymous[0]
                taken[taken] = alike
                table = table if alike.all() else table[alike]
                groups.append(_packets(table, frames.order[taken], layout, named=whole and not anonymous[0]))
            taken[0] = True
            frames, sizes = frames.only(~taken), sizes[~taken]
        return groups

    def _layout(self, frame: bytes) -> Layout | None:
        for layout, pick, structure in self._recent:
            if len(frame) >= layout.segments_end and pick(frame) == structure:
                return layout
        try:
            found = read_layout(memoryview(frame))
        except (ValueError, struct.error):
            self.tally.dropped["damaged"] += 1
            return None
        if found:
            pick = itemgetter(*found.structure.tolist())
            self._recent.append((found, pick, pick(frame)))
        return found


def _packets(table: NDArray[np.uint8], order: NDArray[np.int64], layout: Layout, *, named: bool) -> CsiPackets:
    csi, antennas = layout.unpack(table)
    rssi = table.view(np.int8).take(layout.rssi_at, axis=1).sum(axis=1, dtype=np.float32)
    sender = macs(table, layout.frame_at + 10) if named else None
    mode = layout.mode if named else replace(layout.mode, unusable="no_sender")
    return CsiPackets(mode, order, csi, column(table, *layout.clock), rssi, sender, antennas)
