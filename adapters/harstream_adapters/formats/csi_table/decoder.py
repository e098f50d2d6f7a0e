"""Decodes complex cells, I/Q or amplitudes, in columns, arrays or hex, or a row for each subcarrier."""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.formats.csi import esp32
from harstream_adapters.formats.csi.decoder import CsiDecoder
from harstream_adapters.formats.csi.packets import NO_SENDER, CsiPackets, Device, Mode, as_parts
from harstream_adapters.formats.csi_table import FEWEST_VALUES, Kind, values
from harstream_adapters.formats.csi_table.gatherer import PacketGatherer, is_one_subcarrier
from harstream_adapters.formats.csi_table.plan import Plan, is_only_csi, node_of, plan_for, sender_of
from harstream_adapters.formats.csi_table.records import BARE, LineParser, Record
from harstream_adapters.formats.imu.units import check_units
from harstream_adapters.formats.nodes import NodeFilter
from harstream_adapters.formats.table import banner, cells, judgement
from harstream_adapters.formats.table.lines import MAX_LINE_BYTES, LineCutter, readable
from harstream_adapters.formats.table.numbers import block_end
from harstream_adapters.formats.table.tags import Tags
from harstream_adapters.samples import SensorError
from harstream_adapters.settings import SourceSettings

MAX_SIZES = 32  # Of packets, in one stream.
_DETECTION_RECORDS = 4  # This many rows without CSI show a plain table.
_ESP32_LINES = 3
_MAX_SECONDS = 4e12  # As microseconds, it fits in 64 bits.


def holds_csi(lines: list[bytes]) -> bool:
    parser, rows, sizes = LineParser(bare=False), 0, Counter[int]()
    for line in lines:
        if rows >= _DETECTION_RECORDS and b"{" not in line:
            break
        with suppress(ValueError):
            for record in parser.parse(readable(line)):
                if is_one_subcarrier(record):
                    return True
                if not (names := values.csi_arrays(record, any_name=False)):
                    rows += 1
                    parser.start_again()
                    continue
                sizes[size := len(record.arrays[names[0]])] += 1
                # Lines that `esp32` cannot read may only be damaged.
                if b"CSI_DATA" not in line or (sizes[size] >= _ESP32_LINES and values.is_usual(size)):
                    return True
    return False


class _Packet(NamedTuple):
    order: int
    csi: NDArray[np.complex64]
    ticks: int
    level: float
    sender: int
    tags: list[int]


class TableDecoder(CsiDecoder):
    def __init__(self, settings: SourceSettings, kind: Kind | None) -> None:
        super().__init__(settings)
        check_units(settings.units)
        self._settings, self.kind = settings, kind
        self._cutter, self._parser, self._gatherer = LineCutter(), LineParser(bare=bool(self.kind)), PacketGatherer()
        self._nodes = NodeFilter(None, self.stats)
        self._tags: Tags | None = None
        self._opening: list[Record] = []
        self._plan: Plan | None = None
        self._waiting: list[tuple[int, Record]] = []  # With their lines. They are converted together.
        self._modes: dict[int, Mode] = {}
        self._found: defaultdict[Mode, list[_Packet]] = defaultdict(list)
        self._lines = self._count = 0
        self._ended = False

    @property
    def context(self) -> bytes:
        return "".join(f"{line}\n" for line in self._parser.above).encode() + self._cutter.partial

    def carry(self, tags: tuple[str, ...]) -> None:
        self._tags = Tags(tags, self.stats)
        self._signal.tag_channels = self._tags.channels

    def last_packets(self) -> list[CsiPackets]:
        self._ended = True
        return super().last_packets()

    def take_numbers(self, numbers: NDArray[np.inexact]) -> bool:
        """Rows of an array, in place of their text, which the next `feed` gives. False if it needs the text."""
        if not (self._plan and (records := self._parser.records_of(numbers, self._plan.reading.names))):
            return False
        self._waiting += enumerate(records, self._lines + 1)
        self._lines += len(records)
        return True

    def _decode(self, data: bytes, boundary: bool) -> list[CsiPackets]:
        data, start = self._cutter.whole_lines(data, boundary), 0
        while start < len(data):
            end = block_end(data, start) if self._plan else data.find(b"\n", start) + 1
            self._read_block(data[start:end])
            start = end
        if self._ended:
            for last in self._gatherer.finish():
                self._guarded(self._take, last)
            if self._opening:
                self._open()
        if self._plan:
            self._add_waiting(self._plan)
        if self._ended and not (self._count or self.stats.first_fault):
            self.stats.first_fault = f"no line holds an array, or columns, of {FEWEST_VALUES} or more CSI values"
        found, self._found = self._found, defaultdict(list)
        return [self._group(mode, packets) for mode, packets in found.items()]

    def _read_block(self, block: bytes) -> None:
        numbers = self._parser.parse_block(block) if self._plan and len(block) <= MAX_LINE_BYTES else None
        if numbers is None or not self.take_numbers(numbers):
            for line in block.split(b"\n")[:-1]:
                self._lines += 1
                if text := readable(line):
                    self._guarded(self._read, text)

    def _guarded(self, step: Callable[..., None], *arguments: object, line: int = 0) -> None:
        try:
            step(*arguments)
        except SensorError:
            raise
        except ValueError as cause:
            self.stats.dropped["damaged"] += 1
            self.stats.first_fault = self.stats.first_fault or f"line {line or self._lines}: {str(cause)[:200]}"

    def _read(self, text: str) -> None:
        if text == "\0":
            raise ValueError(f"it is not text, or is longer than {MAX_LINE_BYTES >> 10} KB")
        records = self._parser.parse(text)
        if not records and (self._plan or self._opening):
            self.stats.dropped["other_line" if text.isprintable() else "damaged"] += 1
        for record in records:
            if is_one_subcarrier(record):
                for packet in self._gatherer.add(record):
                    self._guarded(self._take, packet)
            else:
                self._take(record, is_json="{" in text)

    def _take(self, record: Record, *, is_json: bool = False) -> None:
        names = self._plan.reading.names if self._plan else values.csi_arrays(record, any_name=bool(self.kind))
        if not names or not all(name in record.arrays for name in names):
            if not (self._plan or self._opening):
                self._parser.start_again()
            elif not is_json:  # Other kinds of message may share a log of JSON lines.
                raise ValueError("its CSI is missing, or is not all numbers")
            else:
                self.stats.dropped["other_line"] += 1
        elif self._plan:
            self._waiting.append((self._lines, record))
        else:
            self._opening.append(record)
            doubtful = BARE in names and not is_only_csi(record.arrays[BARE], self.kind)
            if len(self._opening) >= (judgement.ENOUGH_ROWS if doubtful else judgement.FEWEST_ROWS):
                self._open()

    def _open(self) -> None:
        records, self._opening = self._opening, []
        try:
            self._plan = plan_for(records, self.kind, self._tags, self._settings, self.stats)
        except SensorError:
            raise
        except ValueError as cause:
            self.stats.first_fault = str(cause)
            self.stats.dropped["unknown_layout"] += len(records)
            return
        self.stats.stated_rate_hz = banner.stated_rate_hz(self._parser.above)
        if self._plan.nodes:
            self._nodes = NodeFilter(self._settings.node or self._plan.busiest_node, self.stats)
        elif self._settings.node:
            self.stats.note("These packets do not name their node, so `node` has no effect.")
        for record in records:
            self._guarded(self._take, record)

    def _add_waiting(self, plan: Plan) -> None:
        waiting, self._waiting = self._waiting, []
        records = [values.trimmed(record, *plan.trim) if any(plan.trim) else record for _, record in waiting]
        for (line, _), record, csi in zip(waiting, records, plan.reading.csi(records), strict=True):
            self._guarded(self._add, plan, record, csi, line=line)

    def _add(self, plan: Plan, record: Record, csi: NDArray[np.complex64] | str) -> None:
        if isinstance(csi, str):
            raise ValueError(csi)
        found = record.cells
        stamp = found.get(plan.clock, "") if plan.clock else 0
        seconds = cells.seconds(stamp) if isinstance(stamp, str) else stamp * plan.scale
        level = found.get(plan.level, "") if plan.level else 0
        if not abs(seconds) < _MAX_SECONDS or isinstance(level, str) or not abs(level) < 256:
            raise ValueError("its time or its RSSI is not a number")
        sender = sender_of(found.get(plan.sender, "")) if plan.sender else NO_SENDER
        if plan.nodes and not self._nodes.keeps(node_of(record, plan.nodes), 1):
            mode = _unusable("other_sender")
        else:
            mode = self._modes.get(len(csi)) or self._new_mode(plan, csi)
        tags = [self._tags.code(found.get(name, "")) for name in plan.tags] if self._tags else []
        if mode.unusable:
            csi = csi[:1]
        self._found[mode].append(_Packet(self._count, csi, round(seconds * 1e6), level, sender, tags))
        self._count += 1

    def _new_mode(self, plan: Plan, csi: NDArray[np.complex64]) -> Mode:
        if not csi.any() or len(self._modes) >= MAX_SIZES:
            return _unusable("unknown_layout" if csi.any() else "all_zero")
        if len(csi) not in values.USUAL_SIZES:
            self.stats.note(f"No known radio gives {len(csi)} subcarriers, so they are taken as they stand.")
        band = values.band_of(csi[None])
        # Packets of two sizes compare only if they begin with the same training field, as an ESP32's do.
        device = _device(band.antennas, band.subcarriers, bool(plan.level), plan.period_s, len(csi) % 64 and len(csi))
        self._modes[len(csi)] = Mode(device, band.bandwidth_mhz, bins=band.bins)
        return self._modes[len(csi)]

    def _group(self, mode: Mode, packets: list[_Packet]) -> CsiPackets:
        assert self._plan
        order, csi, ticks, levels, senders, tags = map(np.array, zip(*packets, strict=True))
        return CsiPackets(
            mode,
            order,
            as_parts(csi.reshape(len(order), mode.device.antennas, -1, 1).swapaxes(1, 2)),
            ticks if self._plan.clock else None,
            levels.astype(np.float32) if self._plan.level else None,
            senders if self._plan.sender else None,
            tags=tags.astype(np.float32) if self._tags else None,
        )


@lru_cache(maxsize=256)
def _device(antennas: int, subcarriers: tuple[int, ...], has_rssi: bool, period_s: float | None, _size: int) -> Device:
    return Device(antennas, subcarriers, has_rssi, clock_period=period_s)


@lru_cache
def _unusable(reason: str) -> Mode:
    return Mode(esp32.DEVICE, 20, unusable=reason)
