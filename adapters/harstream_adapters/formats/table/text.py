"""The `text` format: one sample a line, from a sketch, an app or a spreadsheet."""

import re

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.formats.imu.units import check_units
from harstream_adapters.formats.table.layout import Found, Layout, LayoutDetector, is_new_header
from harstream_adapters.formats.table.lines import MAX_LINE_BYTES, LineCutter, readable
from harstream_adapters.formats.table.numbers import block_end
from harstream_adapters.formats.table.rows import Table
from harstream_adapters.formats.table.tags import Tags
from harstream_adapters.samples import DecodeStats, Rows, SensorError
from harstream_adapters.settings import SourceSettings

_SMALL_BYTES = 512  # A block with an odd line is halved down to this, then read line by line.
_DETECTION_LINES = 2048
_JSON_ARRAY = re.compile(rb"\[\s*(?:\{|$)")


def recognises(head: bytes) -> bool:
    """A table that cannot be used counts too, so that the decoder gets to say why."""
    detector, start = LayoutDetector(SourceSettings(), stats := DecodeStats(), plans=False), 0
    head = head.replace(b"\r", b"\n")
    for number in range(_DETECTION_LINES):
        if (end := head.find(b"\n", start)) < 0:
            break
        if text := readable(head[start:end]):
            detector.add(number, text)
        if detector.has_rows or stats.first_fault:
            return True
        start = end + 1
    return False


class Decoder:
    def __init__(self, settings: SourceSettings) -> None:
        check_units(settings.units)
        self.stats = DecodeStats()
        self._detector = LayoutDetector(settings, self.stats)
        self._named = bool(settings.columns)
        self._layout: Layout | None = None
        self._cutter = LineCutter()
        self._line_number = 0
        self._doubted = False  # The detector holds lines that the layout could not read.
        self._loose: list[list[float]] = []
        self._runs: list[Rows] = []
        self._header_lines: list[str] = []

    @property
    def context(self) -> bytes:
        lines = self._header_lines if self._layout else self._detector.texts
        return "".join(f"{line}\n" for line in lines).encode() + self._cutter.partial

    def carry(self, tags: tuple[str, ...]) -> None:
        self._detector.tags = Tags(tags, self.stats)

    def take_numbers(self, numbers: NDArray[np.inexact]) -> bool:
        """Rows of an array, in place of their text, which the next `feed` gives. False if it needs the text."""
        layout = None if self._doubted else self._layout
        if not isinstance(layout, Table) or (table := layout.of_numbers(numbers)) is None:
            return False
        self._add(layout, table)
        return True

    def feed(self, data: bytes, *, boundary: bool = False) -> list[Rows]:
        data, start = self._cutter.whole_lines(data, boundary), 0
        while start < len(data):
            end = block_end(data, start) if self._layout and not self._doubted else data.find(b"\n", start) + 1
            self._read_block(data[start:end])
            start = end
        return self._collect()

    def finish(self) -> list[Rows]:
        runs = self.feed(b"", boundary=True)
        if found := self._detector.finish():
            self._adopt(found)
        return runs + self._collect()

    def _read_block(self, block: bytes) -> None:
        layout = None if self._doubted else self._layout
        if layout and len(block) <= MAX_LINE_BYTES and (table := layout.parse_block(block)) is not None:
            self._add(layout, table)
        elif len(block) > _SMALL_BYTES and (middle := block.rfind(b"\n", 0, len(block) // 2) + 1):
            self._read_block(block[:middle])
            self._read_block(block[middle:])
        else:
            for line in block.split(b"\n")[:-1]:
                self._line_number += 1
                if self._line_number == 1 and _JSON_ARRAY.match(line):
                    self.stats.first_fault = "this is one JSON array; export CSV, or write one JSON object a line"
                if text := readable(line):
                    self._read_line(self._line_number, text)

    def _add(self, layout: Layout, table: NDArray[np.float64]) -> None:
        if self._loose:
            self._flush()
        self._line_number += len(table)
        self._runs += layout.plan.rows(table)

    def _read_line(self, number: int, text: str) -> None:
        if self._layout and self._parse(self._layout, number, text):
            self._detector.clear()
            self._doubted = False
            return
        if self._layout and is_new_header(text, self._layout.plan.names):
            if self._named:
                self.stats.note(f"`columns` overrules this header; check that they agree: {text[:200]}")
                self._header_lines = [text]
            else:
                self._flush()
                self._layout, self._detector.has_layout = None, False
        self._doubted = True
        if found := self._detector.add(number, text):
            self._adopt(found)

    def _parse(self, layout: Layout, number: int, text: str) -> bool:
        try:
            if (row := layout.parse_line(text)) is not None:
                self._loose.append(row)
        except SensorError:
            raise
        except ValueError as cause:
            remark = text.lstrip().startswith(("#", "//")) or all(name in text for name in layout.plan.names)
            damaged = not remark and (any(map(str.isdigit, text)) or not text.isprintable())
            self.stats.dropped["damaged" if damaged else "other_line"] += 1
            if damaged and not self.stats.first_fault:
                self.stats.first_fault = f"line {number}: {cause}"
            return False
        return True

    def _adopt(self, found: Found) -> None:
        self._flush()
        self._layout, self._header_lines, self._doubted = found.layout, found.above, False
        self._detector.clear()
        self._detector.has_layout = True
        for number, text in found.lines:
            self._parse(found.layout, number, text)

    def _flush(self) -> None:
        if self._loose and self._layout:
            self._runs += self._layout.plan.rows(np.array(self._loose))
            self._loose = []

    def _collect(self) -> list[Rows]:
        if self._loose:
            self._flush()
        runs, self._runs = self._runs, []
        return runs if len(runs) < 2 else _joined(runs)


def _joined(runs: list[Rows]) -> list[Rows]:
    """One run in place of many, since each costs the later stages a fixed time."""
    first = runs[0]
    if any(run.channels is not first.channels for run in runs):
        return runs
    clock = None if first.clock is None else np.concatenate([run.clock for run in runs if run.clock is not None])
    return [Rows(first.channels, np.concatenate([run.values for run in runs]), clock, first.clock_period)]
