"""Lines that an ESP32 prints under ESP32-CSI-Tool, esp-csi or esp-radar."""

import binascii
import codecs
import re
import struct
from collections import defaultdict
from functools import cache, lru_cache
from itertools import accumulate, groupby
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.formats.csi.decoder import CsiDecoder
from harstream_adapters.formats.csi.framing import swapped
from harstream_adapters.formats.csi.packets import CsiPackets, Device, Mode
from harstream_adapters.formats.csi.subcarriers import LEGACY, nearest_bins
from harstream_adapters.settings import SourceSettings

MAX_LINE = 16_384  # Bytes from CSI_DATA to the last value. The longest real lines have about 3,000.
# Subcarrier +1 is left out, because the chip's first word of CSI can be junk, and may hold it.
DEVICE = Device(antennas=1, subcarriers=tuple(subcarrier for subcarrier in LEGACY if subcarrier != 1))

_MARK = b"CSI_DATA"
_MAC = re.compile(rb"[0-9A-Fa-f]{2}(?::[0-9A-Fa-f]{2}){5}")
_LINE_START = re.compile(_MARK + rb"\"?[,;\t][^\n]{0,100}?" + _MAC.pattern)
_CLOSE = re.compile(rb"[\]\r\n]")
_HEADER_END = re.compile(rb"[\w,;\t\" ]{0,40}[\r\n]")  # ESP32-CSI-Tool calls its last column CSI_DATA.
_FAULT = (
    "a CSI_DATA line is not as the firmware prints it: the serial line cannot keep up with the packets, "
    "a spreadsheet has reformatted its numbers, or it holds amplitudes or phases in place of raw CSI"
)
SPLIT_WORDS_FAULT = (
    "a C5 or C61 prints frames of 106 values, which are 12-bit numbers cut into bytes and then scaled; "
    "set CSI_FORCE_LLTF to 1 in the firmware's app_main.c, and flash it again"
)
_LF, _CR, _BRACKET = b"\n\r]"
_HARMLESS = bytes(range(128)) + codecs.BOM_UTF8  # Any other byte between packets is damage.
_CSI_TOOL, _RADAR, _EARLY_RADAR, _C5_C6 = 26, 30, 28, 15  # A firmware is known by its number of fields.
SPLIT_WORDS = 106
_DOUBTED_LINES = 5  # After this many that neither format reads, this one takes them, and says what is wrong.
_Kind = tuple[int, tuple[bytes, ...]]

# By the number of fields before the values, plus one: the sender, RSSI, time and sig_mode, and then what settles the
# mode: the length, the channel and, on classic chips, the secondary channel, rx_state and sig_mode.
_COLUMNS = {
    _CSI_TOOL: (itemgetter(2, 3, 18, 5), itemgetter(24, 16, 17, 21, 5)),
    25: (itemgetter(2, 3, 18, 5), itemgetter(22, 16, 17, 21, 5)),  # esp-csi
    _RADAR: (itemgetter(5, 6, 21, 8), itemgetter(27, 19, 20, 24, 8)),
    _EARLY_RADAR: (itemgetter(5, 6, 21, 8), itemgetter(25, 19, 20, 24, 8)),  # It lacks the two gains.
    _C5_C6: (itemgetter(2, 3, 9, 0), itemgetter(12, 8)),  # esp-csi on the C5 and C6, which has no sig_mode
}

# Arrays, because numpy takes long to convert a Python number.
_COMMA, _SPACE, _GAP, _OTHER, _NIBBLE = (np.array(byte, np.uint8) for byte in (*b", ", 0, 14, 16))
_BYTE = np.array(256, np.uint16)
_UNKNOWN = np.iinfo(np.int16).min
_NUMBER = re.compile(rb"-?\d{1,5}")


def recognises(head: bytes) -> bool:
    """Lines with other fields than the firmware's, such as a label that a script has added, are left to `csi_table`."""
    if not (first := _LINE_START.search(head)):
        return False
    lines = head[first.start() : first.start() + 2 * MAX_LINE].split(_MARK, _DOUBTED_LINES + 1)[1:]
    if any(Decoder(SourceSettings()).packets(_MARK + line) for line in lines):
        return True
    from harstream_adapters.formats import csi_table

    return len(_LINE_START.findall(head)) > _DOUBTED_LINES and not csi_table.recognises(head)


class Decoder(CsiDecoder):
    """A packet runs from CSI_DATA to its closing bracket, so host times, prompts and logs around it do no harm."""

    def __init__(self, settings: SourceSettings) -> None:
        super().__init__(settings)
        self._held = b""
        self._lines = 0
        self._gap_counted = False  # Whether damage has been counted since the last CSI_DATA.

    def _decode(self, data: bytes, boundary: bool) -> list[CsiPackets]:
        gap, *pieces = (self._held + data).split(_MARK)
        self._held = b""
        if not boundary:
            tail = pieces[-1] if pieces else gap
            if pieces and len(tail) <= MAX_LINE + len(_MARK) and not _CLOSE.search(tail):
                self._held = _MARK + pieces.pop()
            else:
                self._held = tail[1 - len(_MARK) :].rpartition(b"]")[2]  # It may be the start of a mark.
        if not self._gap_counted and gap.translate(None, _HARMLESS):
            self._gap_counted = True
            self.stats.dropped["damaged"] += 1
        return self._parse(pieces) if pieces else []

    def _parse(self, pieces: list[bytes]) -> list[CsiPackets]:
        texts, kinds = [], []
        numbers: list[int] = []
        damaged, counted = 0, False
        for piece in pieces:
            head, _, rest = piece.partition(b"[")
            text, closed, gap = rest.partition(b"]")
            try:
                whole = closed and _LF not in head and _CR not in head and _BRACKET not in head
                plain = whole and head[:1] == b"," and len(piece) <= MAX_LINE
                if not (plain and (header := _read_header(head.split(b",")))):
                    fields, text, gap = _unusual(piece)
                    header = _read_header(fields)
            except ValueError:
                header = None
            if header:
                numbers += header[0]
                kinds.append(header[1])
                texts.append(text)
                counted = not gap.isascii() and bool(gap.translate(None, _HARMLESS))
            else:
                counted = not (_HEADER_END.match(piece) and piece.isascii())
            damaged += counted
        self._gap_counted = counted

        values, starts, counts = parse_lists(texts)
        lines: defaultdict[tuple[Mode, int, bool] | None, list[int]] = defaultdict(list)
        first = 0
        for alike, run in groupby(zip(kinds, counts, strict=True)):
            lines[_shape(*alike)] += range(first, first := first + len(list(run)))
        if damaged := damaged + len(lines.pop(None, ())):
            self.stats.dropped["damaged"] += damaged
            self.stats.first_fault = _FAULT
        table = np.ndarray((len(texts), 4), np.int64, struct.pack(f"{len(numbers)}q", *numbers))
        groups = []
        for shape, members in lines.items():
            assert shape is not None
            mode, count, signed_bytes = shape
            if mode.unusable and count == SPLIT_WORDS:
                self.stats.first_fault = SPLIT_WORDS_FAULT
            index = np.array(members)
            heads = table.take(index, axis=0)
            pairs = np.ndarray((len(values) - count + 1, count), np.int16, values, 0, (2, 2))[starts[index]]
            if signed_bytes:  # Early versions of ESP32-CSI-Tool print them unsigned.
                pairs = pairs.astype(np.int8).astype(np.int16)
            parts = swapped(pairs).reshape(len(index), -1, 1, 1, 2)
            levels = heads[:, 1].astype(np.float32)
            groups.append(
                CsiPackets(mode, index + self._lines, parts, heads[:, 2], levels, heads[:, 0], None, heads[:, 3])
            )
        self._lines += len(texts)
        return groups


def _read_header(fields: list[bytes]) -> tuple[tuple[int, int, int, bool], _Kind] | None:
    """The sender, RSSI, time and whether the frame is legacy; and what settles the mode."""
    try:
        varying, settling = _COLUMNS[width := len(fields)]
        mac, rssi, time, sig_mode = varying(fields)
        return (_sender(mac), _RSSI[rssi], int(time) & 0xFFFF_FFFF, sig_mode == b"0"), (width, settling(fields))
    except (KeyError, ValueError):
        return None


def _unusual(piece: bytes) -> tuple[list[bytes], bytes, bytes]:
    """The fields, values and following text of a line that a spreadsheet rewrote, or whose values are in base64."""
    close = _CLOSE.search(piece)
    end = close.start() if close else len(piece)
    line = piece[:end].replace(b'"', b"")
    if end > MAX_LINE or line[:1] not in (b",", b";", b"\t"):
        raise ValueError
    head, bracket, text = line.partition(b"[")
    fields = [field.strip().removesuffix(b".0") for field in head.split(line[:1])]
    if not bracket:
        values = np.frombuffer(binascii.a2b_base64(fields[-1], strict_mode=True), np.int8)
        if not len(values):
            raise ValueError
        text = b" ".join(b"%d" % value for value in values.tolist())
    elif piece[end : end + 1] != b"]":
        raise ValueError
    return fields, text, piece[end:]


_RSSI = {b"%d" % level: level if level < 128 else level - 256 for level in range(-128, 256)}  # Some print it unsigned.


@lru_cache(maxsize=1024)
def _sender(mac: bytes) -> int:
    if not _MAC.fullmatch(mac):
        raise ValueError
    return int(mac.replace(b":", b""), 16)


@lru_cache(maxsize=256)
def _shape(kind: _Kind, count: int) -> tuple[Mode, int, bool] | None:
    """A line's mode, its number of values and whether they are bytes; or None if it is damaged."""
    fields, (length, channel, *state) = kind
    secondary, rx_state, sig_mode = state or (b"0", b"0", b"0")
    if not all(number.isdigit() and len(number) < 6 for number in (length, channel, secondary, rx_state)):
        return None
    # ESP32-CSI-Tool usually prints only the first training field, whatever length it states.
    complete = count == int(length) or (fields == _CSI_TOOL and count == 128 and int(length) > count)
    if not complete or count % 2 or not count:
        return None
    # In place of rx_state, later esp-csi prints rx_format, which repeats sig_mode. Only a header would tell which.
    failed = int(rx_state) > 0 and (fields == _CSI_TOOL or rx_state != sig_mode)
    return _mode(count // 2, fields, int(channel), int(secondary) > 0, failed), count, fields == _CSI_TOOL


@lru_cache(maxsize=256)
def _mode(bins: int, fields: int, channel: int, secondary: bool, failed: bool) -> Mode:
    stored: list[int] | None = None
    classic = fields != _C5_C6
    # esp-radar leaves the null subcarriers out, and its HT output types append further training fields.
    if bins == len(LEGACY) or (fields in (_RADAR, _EARLY_RADAR) and bins > len(LEGACY)):
        stored = list(LEGACY)
    elif classic and bins >= 64:  # The legacy training field comes first in every frame, so all frames compare.
        stored = list(range(-32, 32)) if secondary else [*range(32), *range(-32, 0)]
    elif not classic and bins in (57, 64, 117, 128, 245, 256):
        stored = list(range(-(bins // 2), bins - bins // 2))
    elif not classic and bins == 26:  # The C5's legacy training field has every second subcarrier.
        stored = list(range(-25, 26, 2))
    width = 40 if not classic and bins in (117, 128) else 20
    if stored is None or failed:
        return Mode(DEVICE, width, channel, unusable="failed_frame" if failed else "unknown_layout")
    return Mode(DEVICE, width, channel, nearest_bins(DEVICE.subcarriers, stored))


def parse_lists(texts: list[bytes]) -> tuple[NDArray[np.int16], NDArray[np.intp], list[int]]:
    """The numbers in all `texts`, where each text's begin, and how many it has: -1 if anything else is in it.

    Spaces and commas separate. Numbers are 16-bit.
    """
    symbols = _symbols(b" ".join([b"  ", *texts, b""]))
    gaps = symbols[3:] == _GAP
    ends = (gaps[1:] > gaps[:-1]).nonzero()[0]
    # The four characters that end a number, at four bits each, index a table of values.
    twos = symbols[:-1] * _NIBBLE + symbols[1:]
    fours = twos.astype(np.uint16)
    values = _table().take((fours[:-2] * _BYTE + fours[2:]).take(ends, mode="wrap"), mode="wrap")  # It checks least.
    if len(values) and np.minimum.reduce(values) < -99:
        longest = (values < -99).nonzero()[0]  # These fill all four, so the gap before them is still to be checked.
        values[longest[symbols[ends[longest] - 1] != _GAP]] = _UNKNOWN
    edges = ends.searchsorted([0, *accumulate([len(text) + 1 for text in texts])])
    starts, counts = edges[:-1], (edges[1:] - edges[:-1]).tolist()
    if len(values) and np.minimum.reduce(values) == _UNKNOWN:
        for index in np.unique(edges.searchsorted(np.flatnonzero(values == _UNKNOWN), "right") - 1).tolist():
            words = texts[index].replace(b",", b" ").split(b" ")
            numbers = [int(word) for word in words if _NUMBER.fullmatch(word)]
            if len(numbers) == counts[index] and min(numbers) >= -(2**15) and max(numbers) < 2**15:
                values[starts[index] : starts[index] + len(numbers)] = numbers
            else:
                counts[index] = -1
    return values, starts, counts


def _symbols(text: bytes) -> NDArray[np.uint8]:
    """Four bits for each character. In ASCII, the comma, the minus sign and the digits lie close together."""
    characters = np.frombuffer(text, np.uint8)
    symbols: NDArray[np.uint8] = (characters - _COMMA) * (characters != _SPACE).view(np.uint8)
    return np.minimum(symbols, np.full_like(symbols, _OTHER), out=symbols)


@cache
def _table() -> NDArray[np.int16]:
    """The numbers of up to three digits, by their last four characters. Longer ones are rare, and are left unknown."""
    table = np.full((16, 16, 16, 16), _UNKNOWN, np.int16)
    spellings = _symbols(b"".join(b"%4d" % value for value in range(-999, 1000))).reshape(-1, 4)
    for value, spelling in enumerate(spellings.tolist(), -999):
        ending: tuple[Any, ...] = (..., *spelling[-1 - len(str(value)) :])
        table[ending] = value
    return table.ravel()
