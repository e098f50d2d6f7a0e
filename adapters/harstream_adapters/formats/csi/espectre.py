"""The datagrams of Micro-ESPectre's streamer. They state no time, RSSI or sender."""

from dataclasses import replace
from functools import cache

from harstream_adapters.formats.csi import esp32_buffer
from harstream_adapters.formats.csi.decoder import FramedDecoder
from harstream_adapters.formats.csi.esp32 import DEVICE
from harstream_adapters.formats.csi.framing import Grammar
from harstream_adapters.formats.csi.packets import CsiPackets, Mode

PORT = 5001

_BINS = 64
_C5, _C6 = 5, 6
# The sixth byte is the low byte of the number of subcarriers. In earlier firmware, whose header has no flags, it is
# the high byte.
_HEADER_BYTES = {_BINS: 7, 0: 6}

_Shape = tuple[Mode, int]  # With the size of the header.


@cache
def _mode(chip: int) -> Mode:
    """Each chip is a device of its own, so that the packets of two unlike boards are never mixed."""
    layout = esp32_buffer.layout(_BINS, centred=chip in (_C5, _C6))
    return Mode(replace(DEVICE, has_rssi=False), layout.bandwidth_mhz, bins=layout.bins)


def _measure(magic: bytes, chip: int, sixth: int) -> tuple[int, _Shape] | None:
    if magic == b"SC" and chip <= _C6 and (header := _HEADER_BYTES.get(sixth)):
        return header + 2 * _BINS, (_mode(chip), header)
    return None


_GRAMMAR = Grammar("<2sB2xBx", _measure, rb"SC[\0-\6]..?\x40\0", landmark_at=0)
recognises = _GRAMMAR.recognises


class Decoder(FramedDecoder[_Shape]):
    grammar = _GRAMMAR

    def _decode(self, data: bytes, boundary: bool) -> list[CsiPackets]:
        groups = []
        for records in self._split(data, boundary):
            mode, header = records.shape
            parts = esp32_buffer.unpack(records.bytes_at(header, 2 * _BINS))
            groups.append(CsiPackets(mode, records.order, parts, None, None))
        return groups
