"""Finds a text's layout: where its rows begin, how they are written, and which line above them is the header."""

import math
import re
from collections import Counter, deque
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from harstream_adapters.formats.imu import conventions
from harstream_adapters.formats.imu.names import parse_name, sensor_named
from harstream_adapters.formats.imu.units import is_unit
from harstream_adapters.formats.table import banner, cells
from harstream_adapters.formats.table.cells import Cell
from harstream_adapters.formats.table.judgement import ENOUGH_ROWS, FEWEST_ROWS, WIDE
from harstream_adapters.formats.table.plan import SAMPLE_ROWS, ColumnPlan, needs_more_rows
from harstream_adapters.formats.table.rows import Pairs, Table, named_values
from harstream_adapters.formats.table.tags import Tags
from harstream_adapters.samples import DecodeStats
from harstream_adapters.settings import SourceSettings

MAX_COLUMNS = 4096
_MEMORY_LINES = 640
_CONVINCING_ROWS = 16  # Enough to overturn a layout.
_NEAR_LINES = 8  # A header further above its rows must name a motion sensor's columns.
_CHECKPOINTS = (1, SAMPLE_ROWS, FEWEST_ROWS, ENOUGH_ROWS)  # Judging the rows anew after each one would be slow.
_MAX_SAMPLE_LINES = 8  # Over which one sample of named values may be spread.

_DIGIT = re.compile(r"\d")

Layout = Table | Pairs


class Line(NamedTuple):
    number: int
    text: str
    separator: str = ""  # Set if the line could be a row of a table.
    cells: tuple[str, ...] = ()
    named: dict[str, Cell] | None = None
    plain: bool = False  # Each cell is a number as Python writes it, which spares a closer look at any.


def _classify(number: int, text: str, configured_width: int) -> Line:
    """The separator that leaves nothing but data is best. Failing that, a row may have some cells of text."""
    if text.lstrip().startswith(("#", "//", "%")) or "CSI_DATA" in text or "\0" in text:
        return Line(number, text)
    if any(map(str.isdigit, text)) and (named := named_values(text)):
        return Line(number, text, named=named)
    mostly_data = None
    for separator in cells.SEPARATORS:
        if separator in text.strip() and 1 < len(found := cells.split(text, separator)) <= MAX_COLUMNS:
            if _are_plain(found):
                return Line(number, text, separator, tuple(found), plain=True)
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


def _are_plain(found: Sequence[str]) -> bool:
    try:
        return math.isfinite(sum(map(float, found))) and "_" not in "".join(found)
    except ValueError:
        return False


def _count_data(found: Sequence[str]) -> int:
    return sum(map(_is_data, found))


@lru_cache(maxsize=256)  # Each name of a header is asked about several times.
def _is_data(cell: str) -> bool:
    return bool(cell) and (
        cells.number(cell) is not None or bool(_DIGIT.search(cell) and (cells.moment(cell) or cells.unit_in(cell)))
    )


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
    text = re.sub(
        r"(?i)^\s*(?:#+|//|%|;(?=[^;]*$))\s*(?:(?:columns?|fields?|format|headers?)\s*[:=,]\s*)?(?=[^\s,;])", "", text
    )
    # The row's last cells may be empty, so there may be more names than cells.
    room = row.text.count(row.separator) + 1 if row.separator != " " else len(row.cells)
    for separator in dict.fromkeys((row.separator, *cells.SEPARATORS)):
        if separator == " " and '"' not in text:
            names = re.findall(r"\S+(?: +[(\[][^)\]]*[)\]])?", text)  # A unit in brackets stays with its name.
        else:
            names = cells.split(text, separator)
        if 2 * _count_data(names) >= len(names):
            continue
        # A spreadsheet pads the header to the width of any notes and formulas, which an empty column sets apart.
        own = [*names, ""].index("", 1)
        padded = separator != " " and text.count(separator) + 1 == room > own + 1
        if padded and _names_motion(names[:own]) and not _names_motion(names[own:]):
            return names[:own] + ["-"] * (room - own)
        filled = cells.without_side_cells(row.cells, len(names))
        if not len(filled) <= len(names) <= room or (len(filled) < len(row.cells) and not _names_motion(names)):
            continue
        alike = separator == row.separator
        if (alike and separator != " " and len(names) > 1) or _names_motion(names):
            return names
        # A short banner may happen to have as many words as there are columns.
        if alike and len(names) not in (2, 3, 4) and all(re.fullmatch(r"[\w.-]*\w( ?[(\[].*)?", one) for one in names):
            return names
    return None


def _header_above(above: list[str], row: Line) -> tuple[list[str] | None, list[str]]:
    """The column names, and the other lines. Units or axes may have a row of their own."""
    for at in reversed(range(len(above))):
        far = len(above) - at > _NEAR_LINES
        if far and not above[at].lstrip().startswith(("#", "//", "%")):
            break
        if not any(map(str.isalpha, above[at])) or not (names := _split_names(above[at], row)):
            continue
        if far and not _names_motion(names):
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
        return names, above[:at] + above[at + 1 :]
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

    def __init__(self, settings: SourceSettings, stats: DecodeStats, *, plans: bool = True) -> None:
        """Unless it `plans`, it only tells whether it `has_rows`."""
        self._settings, self._stats, self._plans = settings, stats, plans
        self._lines: deque[Line] = deque(maxlen=_MEMORY_LINES)
        self._rows: list[Line] = []  # The latest lines that look like rows of one table.
        self._header: list[str] | None = None
        self._preamble: list[str] = []
        self._strays = 0  # Rows in a row that do not fit those.
        self.tags: Tags | None = None
        self.has_rows = False  # The lines are a table or named values, though their columns may still be in doubt.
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
        if line.separator and self._rows and self.has_rows and not self.has_layout and not self._continues(line):
            self._strays += 1
            if self._strays < _CONVINCING_ROWS:  # It is one damaged row among those that are being judged.
                line = Line(number, text)
        elif line.separator:
            self._strays = 0
        if line.separator and not (self._rows and self._continues(line)):
            self.has_rows = False
            self._rows = []
            self._header, self._preamble = _header_above(self.texts, line)
        self._lines.append(line)
        if line.named:
            return self._find_pairs(ended=False)
        if line.separator:
            self._rows = [*self._rows[-ENOUGH_ROWS:], line]
            if len(self._rows) == 2 and (rate := banner.rate_in_rows(self._rows[0].cells, line.cells)):
                self._stats.stated_rate_hz = rate
                self._rows = []
                return None
            return self._find_table(ended=False)
        if self._rows and not self._header and not (self.has_rows and not self.has_layout):
            self._rows = []
        return None

    def finish(self) -> Found | None:
        if self.has_layout:
            return None
        return self._find_pairs(ended=True) or (self._find_table(ended=True) if self._rows else None)

    def _continues(self, line: Line) -> bool:
        first = self._rows[0]
        width = len(self._header or first.cells)
        fits = len(cells.without_side_cells(line.cells, width)) <= width if self._header else len(line.cells) == width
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
        familiar = _names_motion(self._header or ())
        if self.has_layout and not familiar:
            needed = _CONVINCING_ROWS
        else:
            marked = cells.decimal_mark_of([first.cells], first.separator) or not re.search(
                "[.,]", "".join(first.cells)
            )
            needed = 1 if (configured or familiar) and marked else SAMPLE_ROWS
        count = len(self._rows)
        if count < needed and not (ended and (names or count > 1)):
            return None
        self.has_rows = True
        ended = ended or self._is_oldest(first.number)
        if not (self._plans and (ended or count in _CHECKPOINTS)):
            return None
        names = names or [f"column_{index + 1}" for index in range(width)]
        names[0] = names[0] or "-"  # An index, as pandas writes it.
        texts = [[*row.cells, *[""] * width][:width] for row in self._rows]
        texts, suffixes = (texts, {}) if all(row.plain for row in self._rows) else _without_units(texts)
        mark = cells.decimal_mark_of(texts, first.separator)
        rows = [[cells.value(cell, mark) for cell in row] for row in texts]
        names = [
            f"{n} ({suffixes[at]})" if at in suffixes and not parse_name(n).unit else n for at, n in enumerate(names)
        ]
        if not (plan := self._plan(names, rows, self._preamble, ended)):
            return None
        if "column_" in "".join(plan.as_setting):
            self._stats.note(
                'The columns have no names. Give them with `columns`, as in ["time (ms)", "acc_x (g)", ...].'
            )
        if len(plan.channels) >= WIDE and len({name.rstrip("0123456789") for name in plan.channels}) <= 3:
            self._stats.note("If these numbers are CSI, say so with `format`: csi_amplitude or csi_iq.")
        self._shape, self._stats.columns = (first.separator, width), plan.as_setting
        return self._found(Table(plan, first.separator, mark, first.text, suffixes), first.number)

    def _plan(self, names: list[str], rows: list[list[Cell]], preamble: list[str], ended: bool) -> ColumnPlan | None:
        """None while more rows are needed, or if no column is a signal."""
        settings, judge = self._settings, not self._settings.columns
        if not ended and needs_more_rows(names, rows, preamble, settings, judge=judge):
            return None
        plan = ColumnPlan(names, rows, preamble, settings, self._stats, self.tags, judge=judge)
        if plan.channels:
            return plan
        cause = "in `signal`" if settings.signal else "a signal; counters, times and labels are left out"
        self._stats.first_fault = self._stats.first_fault or f"none of the columns {', '.join(names)[:200]} is {cause}"
        if len(self._lines) == _MEMORY_LINES:
            self._lines.clear()
        return None

    def _is_oldest(self, number: int) -> bool:
        """Whether the next line would push this one out of memory."""
        return len(self._lines) == _MEMORY_LINES and self._lines[0].number >= number

    def _complaint(self, first: Line, width: int) -> str | None:
        if (configured := self._settings.columns) and len(configured) != width:
            return f"{width} values, but `columns` names {len(configured)}"
        if not self._header and not configured and self._preamble:
            above = cells.split(self._preamble[-1], first.separator)
            if first.separator != " " and len(above) > 2 and _names_motion(above):
                hint = "; decimal commas need another separator, or quotes" if width > len(above) + 1 else ""
                return f"{width} values, but the header names {len(above)}{hint}"
        for tags in zip(*(row.cells for row in self._rows if not row.plain), strict=False):
            if len({sensor_named(tag) for tag in tags if tag[:1].isalpha()} - {None}) > 1:
                return "rows of different sensors take turns; give each sensor its own columns, or its own file"
        return None

    def _find_pairs(self, *, ended: bool) -> Found | None:
        """A sample is the lines from one set of names until that set comes again."""
        lines = [line for line in self._lines if line.named]
        shapes = [frozenset(key.casefold() for key in line.named or ()) for line in lines]
        counts = Counter(shapes)
        opening = next((shape for shape in shapes if counts[shape] >= counts[shapes[-1]] > 1), None)
        starts = [index for index, shape in enumerate(shapes) if shape == opening]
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
        needed = _CONVINCING_ROWS if self.has_layout else 1 if _names_motion(names) else SAMPLE_ROWS
        if len(rows) < needed and not ended:
            return None
        self.has_rows = any(not isinstance(cell, str) for cell in rows[-1])
        first = lines[starts[0]].number
        ended = ended or self._is_oldest(first)
        if not (self._plans and (ended or len(rows) in _CHECKPOINTS)):
            return None
        plan = self._plan(names, rows, [line.text for line in self._lines if line.number < first], ended)
        return self._found(Pairs(plan, keys, lines[-1].text), first) if plan else None

    def _found(self, layout: Layout, first_row: int) -> Found:
        if not self.has_layout:  # Later, the layout before has counted them.
            before = (line for line in self._lines if line.number < first_row and line.cells)
            others = sum(len(line.cells) > 2 and _count_data(line.cells) == len(line.cells) for line in before)
            if others > 2:  # A capture begins inside a row, and a logger may state its start and its rate.
                self._stats.dropped["damaged"] += others
                self._stats.first_fault = f"{others} rows before line {first_row} have another number of values"
        rows = [(line.number, line.text) for line in self._lines if line.number >= first_row]
        return Found(layout, rows, [line.text for line in self._lines if line.number < first_row])


def _without_units(rows: list[list[str]]) -> tuple[list[list[str]], dict[int, str]]:
    """The rows without the unit that a column repeats in each cell, and those units. A time keeps its own."""
    suffixes = {}
    for index, column in enumerate(zip(*rows, strict=True)):
        unit = cells.unit_in(first := next(filter(None, column), ""))
        if unit and not cells.moment(first) and all(cell.endswith(unit) or cells.is_missing(cell) for cell in column):
            suffixes[index] = unit
    return [[cell.removesuffix(suffixes.get(at, "")).strip() for at, cell in enumerate(row)] for row in rows], suffixes
