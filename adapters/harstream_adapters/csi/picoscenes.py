"""PicoScenes' frames, from an Intel 5300, QCA9300, AX200, AX210 or software-defined radio."""

import struct
from dataclasses import replace

import numpy as np

from ..settings import SourceSettings
from .decoder import CsiDecoder
from .fields import column, macs
from .framing import Framer, Grammar, Records
from .packets import CsiPackets
from .picoscenes_layout import Layout, read_layout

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


class Decoder(CsiDecoder):
    """Frames describe themselves. One is read in Python, and all that are laid out alike are then read together."""

    def __init__(self, settings: SourceSettings) -> None:
        super().__init__(settings)
        self._framer = Framer(_GRAMMAR, self.tally)

    def _decode(self, data: bytes, boundary: bool) -> list[CsiPackets]:
        return [
            group
            for frames in self._framer.split(data, boundary)
            for start in range(0, len(frames.starts), _BATCH)
            for group in self._groups(frames.only(slice(start, start + _BATCH)))
        ]

    def _groups(self, frames: Records[bool]) -> list[CsiPackets]:
        groups, everything = [], np.frombuffer(frames.buffer, np.uint8)
        while len(frames.starts):
            sizes = column(frames.bytes_at(0, 4), 0, "<u4") + 4
            start = int(frames.starts[0])
            try:
                layout = read_layout(memoryview(frames.buffer)[start : start + int(sizes[0])])
            except (ValueError, struct.error):
                self.tally.dropped["damaged"] += 1
                layout = None
            if layout is None:
                frames = frames.only(slice(1, None))
                continue
            structure = everything.take(frames.starts[:, None] + layout.structure, mode="clip")
            alike = (structure == structure[0]).all(axis=1) & (sizes >= layout.segments_end)
            # Acknowledgements and clear-to-send frames do not name their sender.
            control = everything.take(frames.starts + layout.frame_at, mode="clip")
            named = (sizes >= layout.frame_at + _SENDER_END) & (control & 0xEF != 0xC4)
            alike &= named == named[0]
            groups.append(_packets(frames.only(alike), layout, named=bool(named[0])))
            frames = frames.only(~alike)
        return groups


def _packets(frames: Records[bool], layout: Layout, *, named: bool) -> CsiPackets:
    table = frames.bytes_at(0, layout.fields_end)
    csi, antennas = layout.unpack(table)
    rssi = table.view(np.int8)[:, layout.rssi_at].sum(axis=1, dtype=np.float32)
    sender = macs(frames.bytes_at(layout.frame_at, _SENDER_END), 10) if named else None
    mode = layout.mode if named else replace(layout.mode, unusable="no_sender")
    return CsiPackets(mode, frames.order, csi, column(table, *layout.clock), rssi, sender, antennas)
