"""The CSI datagrams of RuView's ESP32 nodes. They state no time or sender."""

from functools import lru_cache

import numpy as np

from harstream_adapters.formats.csi import esp32_buffer
from harstream_adapters.formats.csi.decoder import FramedDecoder
from harstream_adapters.formats.csi.esp32 import DEVICE
from harstream_adapters.formats.csi.framing import Grammar, Records, column
from harstream_adapters.formats.csi.packets import CsiPackets, Mode
from harstream_adapters.formats.nodes import NodeFilter
from harstream_adapters.settings import SourceSettings

PORT = 5005
MAX_BINS = 1024  # The size of the firmware's own buffer.

_MAGIC, _RSSI_AT, _CSI_AT = b"\1\0\x11\xc5", 16, 20
_MAX_ANTENNAS, _MAX_MHZ = 4, 7125
_OTHER_NODE = Mode(DEVICE, 20, unusable="other_sender")

_Shape = tuple[str, int, int]  # The node, the first antenna's number of bins, and the channel in MHz.


def _measure(magic: bytes, node: int, antennas: int, bins: int, mhz: int) -> tuple[int, _Shape] | None:
    if magic == _MAGIC and antennas <= _MAX_ANTENNAS and 0 < antennas * bins <= MAX_BINS and mhz <= _MAX_MHZ:
        return _CSI_AT + 2 * antennas * bins, (str(node), bins, mhz)
    return None


# The port also gets vital signs, features and clock beacons, whose magic numbers differ in the first two bytes.
_GRAMMAR = Grammar("<4sBBHI", _measure, _MAGIC, landmark_at=0, foreign=rb"(?!\x01\0)..\x11\xc5")
recognises = _GRAMMAR.recognises


@lru_cache(maxsize=256)
def _mode(bins: int, layout: int, mhz: int) -> Mode:
    if not (layouts := esp32_buffer.layouts(bins)):
        return Mode(DEVICE, 20, mhz, unusable="unknown_layout")
    return Mode(DEVICE, layouts[layout].bandwidth_mhz, mhz, layouts[layout].bins)


class Decoder(FramedDecoder[_Shape]):
    grammar = _GRAMMAR

    def __init__(self, settings: SourceSettings) -> None:
        super().__init__(settings)
        self._nodes = NodeFilter(settings.node, self.stats)

    def _decode(self, data: bytes, boundary: bool) -> list[CsiPackets]:
        found = sorted(self._split(data, boundary), key=lambda records: records.order.item(0))
        return [group for records in found for group in self._packets(records)]

    def _packets(self, records: Records[_Shape]) -> list[CsiPackets]:
        """The header names neither the chip nor the secondary channel, on which the order of the bins depends."""
        node, bins, mhz = records.shape
        table = records.bytes_at(0, _CSI_AT + 2 * bins)
        parts, rssi = esp32_buffer.unpack(table[:, _CSI_AT:]), column(table, _RSSI_AT, "i1").astype(np.float32)
        if not self._nodes.keeps(node, len(table)):
            return [CsiPackets(_OTHER_NODE, records.order, parts, None, rssi)]
        layouts = esp32_buffer.likeliest(parts)
        if len(kinds := set(layouts.tolist())) == 1:
            return [CsiPackets(_mode(bins, kinds.pop(), mhz), records.order, parts, None, rssi)]
        masks = {kind: layouts == kind for kind in kinds}
        return [
            CsiPackets(_mode(bins, kind, mhz), records.order[own], parts[own], None, rssi[own])
            for kind, own in masks.items()
        ]
