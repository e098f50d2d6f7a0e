"""Nexmon's datagrams from Broadcom chips: live, or saved as pcap or pcapng."""

import re
import struct
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.formats.csi import pcap
from harstream_adapters.formats.csi.decoder import CsiDecoder
from harstream_adapters.formats.csi.framing import Framer, Grammar, Records, column, macs
from harstream_adapters.formats.csi.packets import CsiPackets, Device, Mode
from harstream_adapters.formats.csi.subcarriers import DATA
from harstream_adapters.samples import SensorError
from harstream_adapters.settings import SourceSettings


class _Chip(NamedTuple):
    cores: int
    floats: tuple[int, int] | None = None  # Bits of mantissa with its sign, and of exponent; otherwise 16-bit integers.


_CHIPS = {"4339": _Chip(1), "43455c0": _Chip(1), "4358": _Chip(2, (9, 5)), "4366c0": _Chip(4, (12, 6))}
_CHIP_FIELDS = {
    1: "4339",
    0x65: "43455c0",
    0xA6DC: "43455c0",
    3: "4358",
    0xDEAD: "4358",
    0x6A: "4366c0",
    0xE834: "4366c0",
}
_SUBCARRIERS = {0x1000: 64, 0x1800: 128, 0x2000: 256}  # By the chanspec's bandwidth bits.
_MAGIC = b"\x11\x11"
_CSI_AT = 18
_FIELDS = "2s10xBBHH"  # Magic, two bytes of core and stream, chanspec, chip
_TRAILER = 4  # A Raspberry Pi adds this many bytes to some frames.
_PORT = (5500).to_bytes(2)


class _Shape(NamedTuple):
    subcarriers: int
    core: int
    stream: int
    chanspec: int
    chip: int
    extra: int = 0  # Bytes by which the header is longer than usual.


def _shape(subcarriers: int, low: int, high: int, chanspec: int, chip: int) -> _Shape:
    both = low | high  # Chips differ in which byte they use.
    return _Shape(subcarriers, both & 7, both >> 3 & 7, chanspec, chip)


def _measure_datagram(magic: bytes, low: int, high: int, chanspec: int, chip: int) -> tuple[int, _Shape] | None:
    if magic == _MAGIC and (subcarriers := _SUBCARRIERS.get(chanspec & 0x3800)) and (low | high) < 64:
        return _CSI_AT + 4 * subcarriers, _shape(subcarriers, low, high, chanspec, chip)
    return None


def _measure_record(layout: pcap.Pcap, lengths: bytes, magic: bytes, *fields: int) -> tuple[int, _Shape | None] | None:
    stored, sent = struct.unpack(layout.byte_order + "II", lengths)
    if not 14 <= stored <= sent <= pcap.MAX_FRAME:
        return None
    size = pcap.RECORD_HEADER + stored
    subcarriers = (size - layout.payload_at - _CSI_AT) // 256 * 64  # Some frames have a few bytes more.
    if magic != _MAGIC or size < layout.payload_at + _CSI_AT:
        return size, None
    if stored < sent:
        return None  # tcpdump's snapshot length cut it.
    if subcarriers not in _SUBCARRIERS.values():
        return size, None
    spare = size - layout.payload_at - _CSI_AT - 4 * subcarriers
    if spare > _TRAILER and (fields[3] not in _CHIP_FIELDS or _SUBCARRIERS.get(fields[2] & 0x3800) != subcarriers):
        return size, _Shape(subcarriers, 0, 0, 0, 0, spare)
    return size, _shape(subcarriers, *fields)


_KNOWN_CHIP = b"|".join(re.escape(field.to_bytes(2, "little")) for field in _CHIP_FIELDS)
_DATAGRAMS = Grammar("<" + _FIELDS, _measure_datagram, _MAGIC + b".{14}(?:" + _KNOWN_CHIP + b")", landmark_at=0)


@cache
def _records(layout: pcap.Pcap) -> Grammar[_Shape]:
    fields = f"<8x8s{layout.payload_at - pcap.RECORD_HEADER}x{_FIELDS}"
    return Grammar(fields, partial(_measure_record, layout), _MAGIC, layout.payload_at)


def _opens_with_datagram(head: bytes) -> bool:
    return len(head) >= _CSI_AT and _DATAGRAMS.measure(_DATAGRAMS.header.unpack_from(head)) is not None


def recognises(head: bytes) -> bool:
    if pcap.is_pcapng(head) or pcap.read_header(head) or _opens_with_datagram(head):
        return True
    return _DATAGRAMS.recognises(head) or _records(pcap.Pcap()).recognises(head)


class Decoder(CsiDecoder):
    def __init__(self, settings: SourceSettings) -> None:
        super().__init__(settings)
        self._chip = None if settings.chip is None else settings.chip.strip().lower().removeprefix("bcm")
        if self._chip is not None and self._chip not in _CHIPS:
            raise SensorError(f"chip {settings.chip!r} is not one that Nexmon supports: use one of {_chip_names()}")
        self._head = b""
        self._framer: Framer[_Shape] | None = None
        self._layout: pcap.Pcap | None = None  # None for bare datagrams.
        self._pcapng: pcap.PcapngConverter | None = None

    def _decode(self, data: bytes, boundary: bool) -> list[CsiPackets]:
        if self._framer is None:
            data = self._open(self._head + data, boundary)
            if self._framer is None:
                return []
        if self._pcapng:
            data = self._pcapng.convert(data, boundary)
        groups = [group for records in self._framer.split(data, boundary) for group in self._packets(records)]
        if boundary and self._layout and not (groups or self.stats.packets):
            self.stats.first_fault = "the capture holds no whole Nexmon packet; use `tcpdump -s 0 dst port 5500`"
        return groups

    def _open(self, head: bytes, boundary: bool) -> bytes:
        """Choose the container as soon as `head` shows it, and return the bytes to frame."""
        opening = not self.stats.dropped
        if opening and pcap.is_pcapng(head):
            self._layout, self._pcapng = pcap.PcapngConverter.LAYOUT, pcap.PcapngConverter(self.stats)
        elif opening and (layout := pcap.read_header(head)):
            self._layout, head = layout, head[pcap.FILE_HEADER :]
        elif (start := 0 if opening and _opens_with_datagram(head) else _DATAGRAMS.find(head, 6, len(head))) is None:
            keep = 2 * pcap.Pcap().payload_at
            if len(head) > keep or (boundary and head):
                self.stats.dropped["damaged"] = 1
            self._head = b"" if boundary else head[-keep:]
            return b""
        else:
            # A growing pcap file can be joined in the middle. Then a UDP header precedes the datagram.
            if start and head.startswith(_PORT, start - 6):
                self._layout = pcap.Pcap()
                start -= self._layout.payload_at
            if start > 0:
                self.stats.dropped["damaged"], head = 1, head[start:]
        self._framer = Framer(_records(self._layout) if self._layout else _DATAGRAMS, self.stats)
        return head

    def _packets(self, records: Records[_Shape]) -> list[CsiPackets]:
        shape, layout = records.shape, self._layout
        if shape.extra:
            self.stats.first_fault = (
                f"its packets have a header of {_CSI_AT + shape.extra} bytes, where nexmon_csi's has {_CSI_AT}, so a "
                "modified firmware wrote them; capture with nexmon_csi itself, or save the CSI as a table of complex "
                "numbers with that firmware's own reader"
            )
            mode = Mode(_device(1, False, 1), 20, unusable="unknown_header")
            zeros = np.zeros((len(records.order), shape.subcarriers, 1, 1, 2), np.int8)
            return [CsiPackets(mode, records.order, zeros, None, None)]
        chip = _CHIPS.get(self._chip or _CHIP_FIELDS.get(shape.chip, ""))
        if chip is None:
            self.stats.note(f"The packets name a chip that is not known: set `chip` to one of {_chip_names()}.")
        at = layout.payload_at if layout else 0
        whole = records.bytes_at(0, at + _CSI_AT + 4 * shape.subcarriers)
        stated = whole[:, at + 2] != _MAGIC[0]  # Older firmware has more magic in place of the RSSI.
        counted = np.count_nonzero(stated)
        groups = []
        for which in (stated, ~stated) if 0 < counted < len(stated) else (slice(None),):
            table, has_rssi = whole[which], bool(stated[which][0])
            stored = table[:, at + _CSI_AT :]
            pairs = _unpack_floats(stored, *chip.floats) if chip and chip.floats else stored.view("<i2")
            parts = pairs.reshape(len(table), -1, 1, 1, 2)
            ticks = None
            if layout:
                seconds, fraction = (column(table, offset, layout.byte_order + "u4") for offset in (0, 4))
                ticks = seconds * np.int64(layout.ticks_per_s) + fraction
            mode = _mode(shape, chip, has_rssi, layout.ticks_per_s if layout else 1)
            rssi = column(table, at + 2, "i1").astype(np.float32) if has_rssi else None
            antennas = np.full((len(table), 1), shape.core) if shape.core else None
            sender = macs(table, at + 4)
            groups.append(CsiPackets(mode, records.order[which], parts, ticks, rssi, sender, antennas))
        return groups


def _chip_names() -> str:
    return ", ".join(f"bcm{name}" for name in _CHIPS)


@cache
def _device(cores: int, has_rssi: bool, ticks_per_s: int) -> Device:
    return Device(cores, DATA, has_rssi, 1 / ticks_per_s, clock_period=None)


@lru_cache(maxsize=256)
def _mode(shape: _Shape, chip: _Chip | None, has_rssi: bool, ticks_per_s: int) -> Mode:
    """The signal is the primary 20 MHz channel, the only part that frames of every width fill."""
    device = _device(chip.cores if chip else 1, has_rssi, ticks_per_s)
    primary = (shape.chanspec >> 8 & 7) % (shape.subcarriers // 64)
    centre = 64 * primary + 32 - shape.subcarriers // 2
    unusable = None
    if chip is None or shape.core >= chip.cores:
        unusable = "unknown_chip"
    elif shape.stream:
        unusable = "extra_stream"
    channel = (shape.chanspec & 0xFF) + centre // 16
    bins = (centre + np.array(DATA)) % shape.subcarriers
    return Mode(device, shape.subcarriers * 20 // 64, channel, bins, unusable=unusable)


def _unpack_floats(stored: NDArray[np.uint8], mantissa: int, exponent: int) -> NDArray[np.int16]:
    """As the vendor's decoder does it: each packet is scaled so that its highest bit is bit 10, and truncated."""
    words = np.ascontiguousarray(stored).view("<i4")
    powers = words << (32 - exponent) >> (32 - exponent)
    shifts = (exponent + mantissa, exponent)  # Of the real and imaginary magnitudes; each one's sign is above it.
    real, imaginary = (words >> shift & 2 ** (mantissa - 1) - 1 for shift in shifts)
    # A float's exponent is the place of its highest bit. Reading it from the bits is several times as fast as frexp.
    highest = (real | imaginary).astype(np.float32).view(np.int32)
    highest >>= 23
    highest += powers
    down = np.subtract(highest.max(axis=1, keepdims=True) - 127, powers, out=powers)
    for part, shift in zip((real, imaginary), shifts, strict=True):
        sign = np.left_shift(words, 32 - shift - mantissa, out=highest)
        sign >>= 31
        part <<= 10
        part >>= down
        part ^= sign
        part -= sign
    real &= 0xFFFF
    imaginary <<= 16
    real |= imaginary
    pairs: NDArray[np.int16] = real.view(np.int16)
    return pairs
