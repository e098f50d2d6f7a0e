"""The files in which tcpdump and Wireshark save packets."""

import io
import struct
from typing import Any, NamedTuple

from harstream_adapters.samples import DecodeStats

FILE_HEADER = 24
RECORD_HEADER = 16
MAX_FRAME = 262_144  # tcpdump's own limit.
MAX_BLOCK = MAX_FRAME + 4096

_SECTION = b"\n\r\r\n"
_MAX_INTERFACES = 256
_IP_AND_UDP = 28
_LINK_HEADERS = {1: 14, 12: 0, 101: 0, 113: 16, 228: 0, 276: 20}  # Ethernet, raw IP, and Linux's two for `-i any`.
_MAGICS = {0xA1B2C3D4: 10**6, 0xA1B23C4D: 10**9}
_INTERFACE_BLOCK, _ENHANCED_PACKET = 1, 6
_PACKET_BLOCKS = (2, _ENHANCED_PACKET)


class Pcap(NamedTuple):
    """How a pcap file's records are laid out."""

    byte_order: str = "<"
    ticks_per_s: int = 10**6
    payload_at: int = RECORD_HEADER + 14 + _IP_AND_UDP  # Where a record's UDP payload starts.


def read_header(head: bytes) -> Pcap | None:
    """The layout that the file header at the start of `head` states, if there is one."""
    if len(head) >= FILE_HEADER:
        for byte_order in "<>":
            magic, link = struct.unpack_from(byte_order + "I16xI", head)
            if magic in _MAGICS:
                return Pcap(byte_order, _MAGICS[magic], RECORD_HEADER + _LINK_HEADERS.get(link, 14) + _IP_AND_UDP)
    return None


def is_pcapng(head: bytes) -> bool:
    return head.startswith(_SECTION) and head[8:12] in (b"\x4d\x3c\x2b\x1a", b"\x1a\x2b\x3c\x4d")


class PcapngConverter:
    """Rewrites a pcapng stream as pcap records laid out as LAYOUT. The library reads one whole block at a time."""

    LAYOUT = Pcap("<", 10**9, RECORD_HEADER + _IP_AND_UDP)

    def __init__(self, stats: DecodeStats) -> None:
        from pcapng import FileScanner

        self._stats, self._scanner = stats, FileScanner(None)
        self._held, self._lost = b"", False

    def convert(self, data: bytes, boundary: bool) -> bytes:
        buffer, position = self._held + data, 0
        records: list[bytes] = []
        while position + 12 <= len(buffer):
            opens_section = buffer.startswith(_SECTION, position)
            byte_order = ("<" if buffer[position + 8] == 0x4D else ">") if opens_section else self._scanner.endianness
            kind, size = struct.unpack_from(byte_order + "II", buffer, position)
            end = position + size
            plausible = 12 <= size <= MAX_BLOCK and not size % 4 and (kind == _ENHANCED_PACKET or not self._lost)
            if plausible and end > len(buffer) and not boundary:
                break
            if plausible and buffer[end - 4 : end] == buffer[position + 4 : position + 8]:  # It ends with its size too.
                if opens_section or kind in _PACKET_BLOCKS or (kind == _INTERFACE_BLOCK and self._has_room()):
                    records.append(self._read(buffer[position:end], kind))
                position, self._lost = end, False
            else:
                if not self._lost:
                    self._stats.dropped["damaged"] += 1
                found = buffer.find(struct.pack(self._scanner.endianness + "I", _ENHANCED_PACKET), position + 1)
                position, self._lost = found if found >= 0 else len(buffer) - 3, True
        self._held = buffer[position:]
        if boundary:
            if self._held and not self._lost:
                self._stats.dropped["damaged"] += 1
            self._held, self._lost = b"", False
        return b"".join(records)

    def _has_room(self) -> bool:
        section = self._scanner.current_section
        return section is not None and len(section.interfaces) < _MAX_INTERFACES

    def _read(self, raw: bytes, kind: int) -> bytes:
        self._scanner.stream = io.BytesIO(raw)
        try:
            block = next(iter(self._scanner))
            return _record(block) if kind in _PACKET_BLOCKS else b""
        except Exception:  # The library raises all kinds on a damaged block.
            self._stats.dropped["damaged"] += 1
            return b""


def _record(block: Any) -> bytes:
    link = _LINK_HEADERS.get(block.interface.link_type, 14)
    ticks, per_s = block.timestamp_high << 32 | block.timestamp_low, round(1 / block.timestamp_resolution)
    packet: bytes = block.packet_data[link:]
    if len(packet) < _IP_AND_UDP:
        return b""
    return struct.pack("<4I", *divmod(ticks * 10**9 // per_s, 10**9), len(packet), len(packet)) + packet
