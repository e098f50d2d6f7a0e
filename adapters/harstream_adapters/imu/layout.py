"""Where the rows of a text begin, and how they are written."""

import re
from collections import deque
from itertools import pairwise
from typing import NamedTuple

from harstream_adapters.imu import cells, tools
from harstream_adapters.imu.header import header_above, is_familiar
from harstream_adapters.imu.lines import MAX_COLUMNS, Line, classify
from harstream_adapters.imu.names import sensor_named
from harstream_adapters.imu.pairs import Pairs
from harstream_adapters.imu.plan import Cell, Plan, needs_more_rows
from harstream_adapters.imu.table import Table
from harstream_adapters.samples import Tally
from harstream_adapters.settings import SourceSettings

_MEMORY_LINES = 128
_SAMPLE_ROWS = 4  # Enough to tell rows from a banner, a column of text from a gap, and a clock's step.
_CONVINCING_ROWS = 16  # Enough to overturn a layout, or to show that a column without a name only counts.
_MAX_SAMPLE_LINES = 8  # Over which one sample of named values may be spread.

Layout = Table | Pairs


class Found(NamedTuple):
    layout: Layout
    lines: list[tuple[int, str]]  # The rows that showed it, still to be decoded.


class Finder:
    """Reads line by line, and answers as soon as the lines so far leave no doubt."""

    def __init__(self, settings: SourceSettings, tally: Tally) -> None:
        self._settings, self._tally = settings, tally
        self._lines: deque[Line] = deque(maxlen=_MEMORY_LINES)
        self._rows: list[Line] = []  # The latest lines that look like rows of one table.
        self._header: list[str] | None = None
        self._preamble: list[str] = []
        self._shape = "", 0  # The separator and width of the table last found.
        self.sceptical = False  # Another layout has held so far, and damage must not pass for a new one.

    def clear(self) -> None:
        self._lines.clear()
        self._rows = []

    def add(self, number: int, text: str) -> Found | None:
        line = classify(number, text, len(self._settings.columns or ()))
        if line.separator and not (self._rows and self._continues(line)):
            self._rows = []
            self._header, self._preamble = header_above([above.text for above in self._lines], line)
        self._lines.append(line)
        if line.named:
            return self._find_pairs(ended=False)
        if line.separator:
            self._rows = [*self._rows[-_CONVINCING_ROWS:], line]
            return self._find_table(ended=False)
        if self._rows and not self._header:
            self._rows = []
        return None

    def finish(self) -> Found | None:
        return (
            None if self.sceptical else self._find_pairs(ended=True) or (self._find_table(True) if self._rows else None)
        )

    def _continues(self, line: Line) -> bool:
        first = self._rows[0]
        fits = len(line.cells) <= len(self._header) if self._header else len(line.cells) == len(first.cells)
        return fits and line.separator == first.separator

    def _find_table(self, ended: bool) -> Found | None:
        first, configured = self._rows[0], self._settings.columns
        width = len(self._header or first.cells)
        if self.sceptical and not self._header and (first.separator, width) == self._shape:
            return None  # These are bad rows of the same table.
        names = list(configured or self._header or tools.names_from_tag(first.cells))
        if complaint := self._complaint(first, width):
            self._tally.first_fault = self._tally.first_fault or f"line {first.number}: {complaint}"
            return None
        mark = cells.decimal_mark_of([row.cells for row in self._rows], first.separator)
        rows = [[*(_value(cell, mark) for cell in row.cells), *[""] * (width - len(row.cells))] for row in self._rows]
        counts = not names and width % 3 == 1 < width and _only_counts([row[0] for row in rows])
        familiar = is_familiar(self._header or ())
        if counts or (self.sceptical and not familiar):
            needed = _CONVINCING_ROWS
        elif not (configured or familiar) or (not mark and re.search("[.,]", "".join(first.cells))):
            needed = _SAMPLE_ROWS
        else:
            needed = _SAMPLE_ROWS if needs_more_rows(names, rows[0], self._settings) else 1
        if len(rows) < needed and not (ended and (names or len(rows) > 1)):
            return None
        if not names:
            self._tally.note(
                'The columns have no names. Give them with `columns`, as in ["time (ms)", "acc_x (g)", ...].'
            )
            names = [f"column_{index + 1}" for index in range(width)]
            if counts and len(rows) >= _CONVINCING_ROWS:
                self._tally.note("The first column only counts up, so it is not used. Name it to make it the clock.")
                names[0] = "-"
        names[0] = names[0] or "-"  # An index, as pandas writes it.
        plan = Plan(names, rows, self._preamble, self._settings, self._tally)
        if not plan.channels:
            cause = f"none of the columns {', '.join(names)[:200]} is a signal; counters, times and labels are left out"
            self._tally.first_fault = self._tally.first_fault or cause
            return None
        self._shape, self._tally.columns = (first.separator, width), tuple(names)
        lines = [(line.number, line.text) for line in self._lines if line.number >= first.number]
        return Found(Table(plan, first.separator, mark, first.text), lines)

    def _complaint(self, first: Line, width: int) -> str | None:
        if (configured := self._settings.columns) and len(configured) != width:
            return f"{width} values, but `columns` names {len(configured)}"
        if not self._header and not configured and self._preamble:
            above = cells.split(self._preamble[-1], first.separator)
            if first.separator != " " and len(above) > 2 and is_familiar(above):
                hint = "; decimal commas need another separator, or quotes" if width > len(above) + 1 else ""
                return f"{width} values, but the header names {len(above)}{hint}"
        for tags in zip(*(row.cells for row in self._rows), strict=False):
            if len({sensor_named(tag) for tag in tags if tag[:1].isalpha()} - {None}) > 1:
                return "rows of different sensors take turns; give each sensor its own columns, or its own file"
        return None

    def _find_pairs(self, *, ended: bool) -> Found | None:
        """A sample is the lines from one set of names until that set comes again."""
        lines = [line for line in self._lines if line.named]
        shapes = [frozenset(key.casefold() for key in line.named or ()) for line in lines]
        starts = [index for index, shape in enumerate(shapes) if shape == shapes[-1]]
        if len(starts) < 2 or starts[-1] - starts[-2] > _MAX_SAMPLE_LINES:
            if not (ended and lines and is_familiar(list(shapes[-1]))):
                return None
            starts = [len(lines) - 1, len(lines)]
        samples = [
            {key: value for line in lines[start:end] for key, value in (line.named or {}).items()}
            for start, end in pairwise(starts)
        ]
        keys = list(samples[-1])
        names = list(self._settings.columns or keys)
        rows = [[sample.get(key, "") for key in keys] for sample in samples]
        if len(names) != len(keys) or len(keys) > MAX_COLUMNS:
            self._tally.first_fault = f"line {lines[-1].number}: {len(keys)} values, but `columns` names {len(names)}"
            return None
        doubtful = not is_familiar(names) or needs_more_rows(names, rows[0], self._settings)
        if len(rows) < (_CONVINCING_ROWS if self.sceptical else _SAMPLE_ROWS if doubtful else 1) and not ended:
            return None
        first = lines[starts[0]].number
        plan = Plan(
            names, rows, [line.text for line in self._lines if line.number < first], self._settings, self._tally
        )
        pending = [(line.number, line.text) for line in self._lines if line.number >= first]
        return Found(Pairs(plan, keys, lines[-1].text), pending) if plan.channels else None


def _value(cell: str, mark: str | None = None) -> Cell:
    return cell if (value := cells.number(cell, mark)) is None else value


def _only_counts(values: list[Cell]) -> bool:
    steps = [b - a for a, b in pairwise(values) if isinstance(a, float) and isinstance(b, float)]
    return len(steps) == len(values) - 1 and all(0 < step <= 4 * min(steps) for step in steps)
