"""Rows of numbers between separators."""

import math
import re

import msgspec
import numpy as np
from numpy.typing import NDArray

from harstream_adapters.imu import cells
from harstream_adapters.imu.plan import Plan

_SUMMARY = re.compile(rb'(?i)\n"?(?:totals?|sum|average|mean)"?[,;\t]')  # What a spreadsheet puts below the rows.
_parse_json_numbers = msgspec.json.Decoder(list[float]).decode


class Table:
    def __init__(self, plan: Plan, separator: str, decimal_mark: str | None, first_row: str) -> None:
        self.plan = plan
        self._separator, self._mark = separator, decimal_mark
        self._width = len(plan.names)
        self._used = np.array(plan.used)
        # Between commas, a decimal comma is in quotes, which only `parse_line` reads.
        between, mark = separator.encode(), b"," if decimal_mark == "," != separator else b"."
        self._between = between
        self._in_numbers = b"0123456789+-eE ".replace(between, b"") + mark
        self._not_structure = bytes(set(range(256)) - set(between + b'\n"' + b"." * (mark == b",")))
        self._to_json = bytes.maketrans(mark + between + b"\n", b".,,")
        self._plain = between * (self._width - 1) + b"\n"
        self._to_cells = bytes.maketrans(mark + b"\n", b"." + between)
        # Some tools end each row with a separator.
        self._row_end = first_row[len(first_row.rstrip(separator + " ")) :].encode() + b"\n"

    def parse_block(self, block: bytes) -> NDArray[np.float64] | None:
        """The plan's columns of whole lines at once, or None if any line needs a closer look."""
        if len(self._row_end) > 1:
            block = block.replace(self._row_end, b"\n")
        skeleton = block.translate(None, self._in_numbers)
        count = len(skeleton) // self._width
        if skeleton == self._plain * count and self.plan.written_clock is None:
            try:  # A JSON parser reads numbers three times as fast as numpy does, but not all spellings.
                numbers = _parse_json_numbers(b"[%b]" % block.translate(self._to_json)[:-1])
                return np.fromiter(numbers, np.float64, count * self._width).reshape(count, -1).take(self._used, 1)
            except ValueError:
                pass
        skeleton = block.translate(None, self._not_structure)
        count = len(skeleton) // self._width
        regular = skeleton == self._plain * count and not _SUMMARY.search(b"\n" + block)
        return self._parse_columns(block, count) if regular else None

    def _parse_columns(self, block: bytes, count: int) -> NDArray[np.float64] | None:
        parts = block.translate(self._to_cells).split(self._between)
        table = np.empty((count, len(self._used)))
        try:
            for place, index in enumerate(self.plan.used):
                column = parts[index : -1 : self._width]
                if index == self.plan.written_clock:
                    table[:, place] = [cells.seconds(cell.decode().strip()) for cell in column]
                elif b"_" in b"".join(column):  # Python reads 1_0 as ten.
                    return None
                else:
                    table[:, place] = list(map(float, column))
        except ValueError:
            return None
        return None if self.plan.written_clock is not None and np.isnan(table[:, -1]).any() else table

    def parse_line(self, line: str) -> list[float] | None:
        """The plan's columns of one line. Raises ValueError, with the cause, if it is no row."""
        if _SUMMARY.match(b"\n" + line[:16].encode()):
            raise ValueError("a row of totals")
        found = cells.split(line, self._separator)
        if self._separator != " " and line.count(self._separator) >= self._width - 1:
            found += [""] * (self._width - len(found))
        if len(found) != self._width:
            raise ValueError(f"{len(found)} values where {self._width} are expected")
        row = []
        for index in self.plan.used:
            cell = found[index]
            if index == self.plan.written_clock:
                value = moment[0] if (moment := cells.moment(cell)) else None
            else:
                value = cells.number(cell, self._mark)
            if value is None and not cells.is_missing(cell):
                raise ValueError(f"{cell[:40]!r} in column {self.plan.names[index]!r} is not a number")
            row.append(math.nan if value is None else value)
        return row
