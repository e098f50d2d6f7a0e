"""Finds a text's layout: where its rows begin, how they are written, and which line above them is the header."""

import re
from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from harstream_adapters.formats.imu import conventions
from harstream_adapters.formats.imu.names import parse_name, sensor_named
from harstream_adapters.formats.imu.units import is_unit
from harstream_adapters.formats.table import cells
from harstream_adapters.formats.table.plan import Cell, ColumnPlan, needs_more_rows
from harstream_adapters.formats.table.rows import Pairs, Table, named_values
from harstream_adapters.samples import DecodeStats
from harstream_adapters.settings import SourceSettings

MAX_COLUMNS = 4096
_MEMORY_LINES = 128
_SAMPLE_ROWS = 4  # Enough to tell rows from a banner, a column of text from a gap, and a clock's step.
_CONVINCING_ROWS = 16  # Enough to overturn a layout, or to show that a column without a name only counts.
_MAX_SAMPLE_LINES = 8  # Over which one sample of named values may be spread.

Layout = Table | Pairs


class Line(NamedTuple):
    number: int
    text: str
    separator: str = ""  # Set if the line could be a row of a table.
    cells: tuple[str, ...] = ()
    named: dict[str, Cell] | None = None


def _classify(number: int, text: str, configured_width: int) -> Line:
    """The separator that leaves nothing but data is best. Failing that, a row may have some cells of text."""
    if text.lstrip().startswith(("#", "//", "%")) or "CSI_DATA" in text or "\0" in text:
        return Line(number, text)
    if any(map(str.isdigit, text)) and (named := named_values(text)):
        return Line(number, text, named=named)
    mostly_data = None
    for separator in cells.SEPARATORS:
        if separator in text.strip() and 1 < len(found := cells.split(text, separator)) <= MAX_COLUMNS:
            data, filled = _count_data(found), sum(map(bool, found))
            if data == filled:
                return Line(number, text, separator, tuple(found))
            if separator != " " and (data > 2 or (data == 2 and filled <= 4)):
                mostly_data = mostly_data or Line(number, text, separator, tuple(found))
    if mostly_data:
        return mostly_data
    if configured_width <= 1 and cells.number(text.strip()) is not None:
        return Line(number, text, ",", (text.strip(),))
    return Line(number, text)


def _count_data(found: Sequence[str]) -> int:
    return sum(cells.number(cell) is not None or cells.moment(cell) is not None for cell in found if cell)


def _names_motion(names: Sequence[str]) -> bool:
    """Whether these are a motion sensor's columns, which no banner or damage would spell by chance."""
    roles = [parse_name(name).role for name in names]
    return roles.count("axis") >= 3 or ("time" in roles and "axis" in roles)


def is_new_header(text: str, current: tuple[str, ...]) -> bool:
    """Whether the line gives the same number of columns another meaning, which the rows after it would not show."""
    splits = [names for separator in cells.SEPARATORS if len(names := cells.split(text, separator)) == len(current)]
    return any(tuple(names) != current and _names_motion(names) and not _count_data(names) for names in splits)


def _split_names(text: str, row: Line) -> list[str] | None:
    """The line's cells, if they can be the names of the row's columns."""
    text = re.sub(r"^\s*(?:#|//|%)\s*(?=[^\s,;])", "", text)
    # The row's last cells may be empty, so there may be more names than cells.
    room = row.text.count(row.separator) + 1 if row.separator != " " else len(row.cells)
    for separator in dict.fromkeys((row.separator, *cells.SEPARATORS)):
        if separator == " " and '"' not in text:
            names = re.findall(r"\S+(?: +[(\[][^)\]]*[)\]])?", text)  # A unit in brackets stays with its name.
        else:
            names = cells.split(text, separator)
        if not len(row.cells) <= len(names) <= room or 2 * _count_data(names) >= len(names):
            continue
        alike = separator == row.separator
        if (alike and separator != " " and len(names) > 1) or _names_motion(names):
            return names
        # A short banner may happen to have as many words as there are columns.
        if alike and len(names) not in (2, 3, 4) and all(re.fullmatch(r"[\w.-]*\w( ?[(\[].*)?", one) for one in names):
            return names
    return None


def _header_above(above: list[str], row: Line) -> tuple[list[str] | None, list[str]]:
    """The column names, and the lines before them. Units or axes may have a row of their own."""
    for at in range(len(above) - 1, max(-1, len(above) - 9), -1):
        if not any(map(str.isalpha, above[at])) or not (names := _split_names(above[at], row)):
            continue
        upper = cells.split(above[at - 1], row.separator) if at else []
        if 0 < len(upper) <= len(names) and not _count_data(upper):
            upper += [""] * (len(names) - len(upper))
            bare = [name.strip("()[]") for name in names]
            units = sum(is_unit(name) or name == "-" for name in bare)
            if all(upper[1:]) and (2 * units >= len(names) or all(name[:1] in "([" for name in names)):
                names = [f"{top} ({unit})" if unit.strip("-") else top for top, unit in zip(upper, bare, strict=True)]
                return names, above[: at - 1]
            if any(upper[1:]) and sum(c.role == "axis" and not c.sensor for c in map(parse_name, names)) >= 3:
                return _join_groups(upper, names), above[: at - 1]
        return names, above[:at]
    return None, above


def _join_groups(groups: list[str], names: list[str]) -> list[str]:
    joined, group = [], ""
    for upper, name in zip(groups, names, strict=True):
        group = upper or group
        both = f"{group} {name}".strip()
        joined.append(both if parse_name(name).role == parse_name(both).role == "axis" else name or upper)
    return joined


class Found(NamedTuple):
    layout: Layout
    lines: list[tuple[int, str]]  # The rows that showed it, still to be decoded.
    above: list[str]  # The lines before them, the header included.


class LayoutDetector:
    """Reads line by line, and answers as soon as the lines so far leave no doubt."""

    def __init__(self, settings: SourceSettings, stats: DecodeStats) -> None:
        self._settings, self._stats = settings, stats
        self._lines: deque[Line] = deque(maxlen=_MEMORY_LINES)
        self._rows: list[Line] = []  # The latest lines that look like rows of one table.
        self._header: list[str] | None = None
        self._preamble: list[str] = []
        self._shape = "", 0  # The separator and width of the table last found.
        self.has_layout = False  # Another layout has held so far, and damage must not pass for a new one.

    @property
    def texts(self) -> list[str]:
        return [line.text for line in self._lines]

    def clear(self) -> None:
        self._lines.clear()
        self._rows = []

    def add(self, number: int, text: str) -> Found | None:
        line = _classify(number, text, len(self._settings.columns or ()))
        if line.separator and not (self._rows and self._continues(line)):
            self._rows = []
            self._header, self._preamble = _header_above(self.texts, line)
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
        if self.has_layout:
            return None
        return self._find_pairs(ended=True) or (self._find_table(ended=True) if self._rows else None)

    def _continues(self, line: Line) -> bool:
        first = self._rows[0]
        fits = len(line.cells) <= len(self._header) if self._header else len(line.cells) == len(first.cells)
        return fits and line.separator == first.separator

    def _find_table(self, ended: bool) -> Found | None:
        first, configured = self._rows[0], self._settings.columns
        width = len(self._header or first.cells)
        if self.has_layout and not self._header and (first.separator, width) == self._shape:
            return None  # These are bad rows of the same table.
        names = list(configured or self._header or conventions.names_from_tag(first.cells))
        if complaint := self._complaint(first, width):
            self._stats.first_fault = self._stats.first_fault or f"line {first.number}: {complaint}"
            return None
        mark = cells.decimal_mark_of([row.cells for row in self._rows], first.separator)
        rows = [[*(_value(cell, mark) for cell in row.cells), *[""] * (width - len(row.cells))] for row in self._rows]
        # Sensors have three axes each, so one column beyond those may be a counter.
        counts = not names and width > 1 and width % 3 == 1 and _only_counts([row[0] for row in rows])
        familiar = _names_motion(self._header or ())
        if counts or (self.has_layout and not familiar):
            needed = _CONVINCING_ROWS
        elif not (configured or familiar) or (not mark and re.search("[.,]", "".join(first.cells))):
            needed = _SAMPLE_ROWS
        else:
            needed = _SAMPLE_ROWS if needs_more_rows(names, rows[0], self._settings) else 1
        if len(rows) < needed and not (ended and (names or len(rows) > 1)):
            return None
        if not names:
            self._stats.note(
                'The columns have no names. Give them with `columns`, as in ["time (ms)", "acc_x (g)", ...].'
            )
            names = [f"column_{index + 1}" for index in range(width)]
            if counts and len(rows) >= _CONVINCING_ROWS:
                self._stats.note("The first column only counts up, so it is not used. Name it to make it the clock.")
                names[0] = "-"
        names[0] = names[0] or "-"  # An index, as pandas writes it.
        plan = ColumnPlan(names, rows, self._preamble, self._settings, self._stats)
        if not plan.channels:
            cause = f"none of the columns {', '.join(names)[:200]} is a signal; counters, times and labels are left out"
            self._stats.first_fault = self._stats.first_fault or cause
            return None
        self._shape, self._stats.columns = (first.separator, width), tuple(names)
        return self._found(Table(plan, first.separator, mark, first.text), first.number)

    def _complaint(self, first: Line, width: int) -> str | None:
        if (configured := self._settings.columns) and len(configured) != width:
            return f"{width} values, but `columns` names {len(configured)}"
        if not self._header and not configured and self._preamble:
            above = cells.split(self._preamble[-1], first.separator)
            if first.separator != " " and len(above) > 2 and _names_motion(above):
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
            if not (ended and lines and _names_motion(list(shapes[-1]))):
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
            self._stats.first_fault = f"line {lines[-1].number}: {len(keys)} values, but `columns` names {len(names)}"
            return None
        doubtful = not _names_motion(names) or needs_more_rows(names, rows[0], self._settings)
        if len(rows) < (_CONVINCING_ROWS if self.has_layout else _SAMPLE_ROWS if doubtful else 1) and not ended:
            return None
        first = lines[starts[0]].number
        preamble = [line.text for line in self._lines if line.number < first]
        plan = ColumnPlan(names, rows, preamble, self._settings, self._stats)
        return self._found(Pairs(plan, keys, lines[-1].text), first) if plan.channels else None

    def _found(self, layout: Layout, first_row: int) -> Found:
        rows = [(line.number, line.text) for line in self._lines if line.number >= first_row]
        return Found(layout, rows, [line.text for line in self._lines if line.number < first_row])


def _value(cell: str, mark: str | None = None) -> Cell:
    return cell if (value := cells.number(cell, mark)) is None else value


def _only_counts(values: list[Cell]) -> bool:
    steps = [b - a for a, b in pairwise(values) if isinstance(a, float) and isinstance(b, float)]
    return len(steps) == len(values) - 1 and all(0 < step <= 4 * min(steps) for step in steps)
