"""PicoScenes' frames, from an Intel 5300, QCA9300, AX200, AX210 or software-defined radio."""

import math
import struct
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.formats.csi import atheros, feitcsi, intel5300
from harstream_adapters.formats.csi.decoder import FramedDecoder
from harstream_adapters.formats.csi.framing import Grammar, Records, column, macs
from harstream_adapters.formats.csi.packets import CsiPackets, Device, Mode, Parts, as_parts
from harstream_adapters.formats.csi.subcarriers import LEGACY, nearest_bins
from harstream_adapters.settings import SourceSettings

Unpack = Callable[[NDArray[np.uint8]], tuple[Parts, NDArray[np.intp] | None]]

_MAX_LINKS = 8  # Antennas, and streams
_SMALLEST, _LARGEST = 1e-15, 1e15  # Their squares, summed or inverted, still fit in a float32.
_RSSI_AT = {1: [21, 22], 2: [23, 24], 3: [28], 4: [36], 5: [38]}  # By version of RxSBasic; early ones add the noise.
_CSI_HEADERS = {  # By version: device, bandwidth, Hz, subcarriers, antennas, size. Then where antenna_sel is.
    1: (struct.Struct("<HxHQ12xHxBxxI"), 30),
    2: (struct.Struct("<HxHQ12xHxBxx2xI"), 30),
    3: (struct.Struct("<HxHQ12xHxB3xx2xI"), 32),
    4: (struct.Struct("<H2xHQ12xHxB3xx2xI"), 33),
}
_MATRIX_TYPES = {b"CD@": "<c16", b"CF ": "<c8"}  # Complex, double or float, and the bits of a part.

MAX_FRAME = 2**23  # Radios can store whole baseband signals beside the CSI.

_MAGIC = struct.pack("<I", 0x20150315)
_BATCH = 512  # Frames compared with one layout at a time, which keeps the work linear when no two are alike.
_SENDER_END = 16  # In an 802.11 frame.


@dataclass(frozen=True)
class Layout:
    structure: NDArray[np.intp]  # The bytes that settle all the rest: frames that agree in them share this layout.
    mode: Mode
    unpack: Unpack
    clock: tuple[int, str]  # Offset and type
    rssi_at: list[int]  # Signed bytes that add up to dBm.
    segments_end: int
    frame_at: int  # The 802.11 frame.


@dataclass(frozen=True)
class _Segment:
    version: int
    start: int
    end: int


def read_layout(frame: memoryview) -> Layout | None:
    """None for a frame without CSI. Raises ValueError or struct.error if it is damaged, or of a version not known."""
    version, count = struct.unpack_from("<HB", frame, 8)
    position = 11 if version == 1 else 13  # Version 2 counts the 802.11 frames, and puts a length before each.
    structure, segments = [8, 9, 10], {}
    for _ in range(count):
        size, name_size = struct.unpack_from("<IB", frame, position)
        name, segment_version = struct.unpack_from(f"<{name_size}sH", frame, position + 5)
        start, end = position + 7 + name_size, position + 4 + size
        if not start <= end <= len(frame):
            raise ValueError("a segment passes the frame's end")
        segments[name.rstrip(b"\0")] = _Segment(segment_version, start, end)
        structure += range(position, start)
        position = end
    basic, csi, firmware = (segments.get(name) for name in (b"RxSBasic", b"CSI", b"MVMExtra"))
    if basic is None or csi is None:
        return None
    if basic.version not in _RSSI_AT or csi.version not in _CSI_HEADERS:
        raise ValueError("a segment's version is not known")
    rssi_at = [basic.start + at for at in _RSSI_AT[basic.version]]
    if rssi_at[-1] >= basic.end:
        raise ValueError("RxSBasic is too short")
    mode, unpack = _read_csi(frame[: csi.end], csi, structure)
    clock = (basic.start + 2, "<u8")
    if mode.device is feitcsi.DEVICE and firmware and firmware.end - firmware.start >= feitcsi.CLOCK_AT + 6:
        clock = (firmware.start + 2 + feitcsi.CLOCK_AT, "<u4")  # RxSBasic's can be zero.
    elif mode.device.clock_period is None and basic.version >= 4:
        clock = (basic.start + 10, "<u8")  # The host's, which is sure to count nanoseconds.
    frame_at = position if version == 1 else position + 4
    return Layout(np.array(structure), mode, unpack, clock, rssi_at, position, frame_at)


def _read_csi(frame: memoryview, segment: _Segment, structure: list[int]) -> tuple[Mode, Unpack]:
    header, selection_at = _CSI_HEADERS[segment.version]
    device, width, hertz, subcarriers, rx, size = header.unpack_from(frame, segment.start)
    at, selection_at, mhz = segment.start + header.size, segment.start + selection_at, hertz // 10**6
    structure += (byte for byte in range(segment.start, at) if byte != selection_at)
    if not (subcarriers and 0 < rx <= _MAX_LINKS and at + size <= len(frame) and mhz < 10**6):
        raise ValueError("the CSI's dimensions are wrong")

    def streams(packed_size: Callable[[int], int], most: int) -> int:
        """Extra sounding adds streams that the header leaves out, so the size is what tells."""
        return [packed_size(tx) for tx in range(1, most + 1)].index(size) + 1

    if device == 0x5300 and rx <= 3:
        tx = streams(lambda tx: intel5300.packed_size(rx, tx), 3)
        return Mode(intel5300.DEVICE, width, mhz), lambda t: intel5300.unpack(t, at, rx, tx, t[:, selection_at])
    if device == 0x9300 and subcarriers in (56, 114):
        tx = streams(lambda tx: atheros.packed_size(subcarriers, rx, tx), 4)
        return atheros.mode(subcarriers, mhz), lambda t: (atheros.unpack(t, at, subcarriers, rx, tx), None)
    if device in (0x2000, 0x2100):
        tx = streams(lambda tx: 4 * subcarriers * rx * tx, _MAX_LINKS)
        mode = feitcsi.mode(subcarriers, width, mhz)
        return mode, lambda t: (feitcsi.unpack(t, at, subcarriers, rx, tx, imaginary_first=True), None)
    start, rx, unpack = _read_matrix(frame, at + 2 * subcarriers, subcarriers)
    structure += range(at, start)
    return _radio_mode(bytes(frame[at : at + 2 * subcarriers]), rx, width, mhz), unpack


def _read_matrix(frame: memoryview, at: int, subcarriers: int) -> tuple[int, int, Unpack]:
    """A radio's matrix of [subcarrier, stream, antenna, measurement]: where its values start, and how many antennas."""
    magic, rank = struct.unpack_from("4sB", frame, at)
    if magic not in (b"BBv1", b"BBv2") or not 1 <= rank <= 4:
        raise ValueError("not a signal matrix")
    header = struct.Struct(f"<5x{rank}{'I' if magic == b'BBv1' else 'Q'}3sc")
    *dimensions, kind, majority = header.unpack_from(frame, at)
    rows, tx, rx, _ = shape = (*dimensions, 1, 1, 1)[:4]
    within_limits = all(shape) and max(tx, rx) <= _MAX_LINKS and subcarriers <= 4096
    if kind not in _MATRIX_TYPES or rows != subcarriers or not within_limits:
        raise ValueError("the matrix does not hold CSI")
    dtype, start = np.dtype(_MATRIX_TYPES[kind]), at + header.size
    end = start + math.prod(shape) * dtype.itemsize
    if end > len(frame):
        raise ValueError("the matrix passes the segment's end")

    def unpack(table: NDArray[np.uint8]) -> tuple[Parts, None]:
        values = table[:, start:end].view(dtype)
        matrix = (
            values.reshape(-1, *shape) if majority == b"R" else np.moveaxis(values.reshape(-1, *shape[::-1]).T, -1, 0)
        )
        csi = matrix[..., 0].swapaxes(2, 3)
        with np.errstate(all="ignore"):
            size = np.abs(csi)
            sound = (size < _LARGEST).all(axis=(1, 2, 3), keepdims=True) & (size > _SMALLEST)
        return as_parts(np.where(sound, csi, 0).astype(np.complex64)), None

    return start, rx, unpack


@cache
def _radio(antennas: int) -> Device:
    return Device(antennas, LEGACY, tick_s=1e-9, clock_period=None)


@lru_cache(maxsize=64)
def _radio_mode(subcarrier_numbers: bytes, rx: int, width: int, mhz: int) -> Mode:
    stored = np.frombuffer(subcarrier_numbers, "<i2").astype(np.int64)
    centred = stored - (stored.min() + stored.max()) // 2  # A narrow frame may sit anywhere in a wide channel.
    return Mode(_radio(rx), width, mhz, nearest_bins(LEGACY, centred.tolist()), legacy=len(stored) == len(LEGACY))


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
            self.stats.dropped["damaged"] += 1
            return None
        if found:
            pick = itemgetter(*found.structure.tolist())
            self._recent.append((found, pick, pick(frame)))
        return found


def _packets(table: NDArray[np.uint8], order: NDArray[np.int64], layout: Layout, *, named: bool) -> CsiPackets:
    parts, antennas = layout.unpack(table)
    rssi = table.view(np.int8).take(layout.rssi_at, axis=1).sum(axis=1, dtype=np.float32)
    sender = macs(table, layout.frame_at + 10) if named else None
    mode = layout.mode if named else replace(layout.mode, unusable="no_sender")
    return CsiPackets(mode, order, parts, column(table, *layout.clock), rssi, sender, antennas)
