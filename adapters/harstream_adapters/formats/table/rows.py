"""The two layouts of a row: a `Table` of numbers between separators, and `Pairs` of names and values.

Pairs look like `ax:0.12 ay:0.03` or `AcX = 120 | AcY = -48`, or are JSON objects.
"""

import math
import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.formats.imu.names import sensor_named
from harstream_adapters.formats.table import cells
from harstream_adapters.formats.table.cells import Cell
from harstream_adapters.formats.table.numbers import NumberParser
from harstream_adapters.formats.table.plan import ColumnPlan
from harstream_adapters.samples import SensorError

_SUMMARY = re.compile(rb'(?i)\n"?(?:totals?|sum|average|mean)"?[,;\t]')  # What a spreadsheet puts below the rows.

MAX_PAIRS_LINE = 8192
_MAX_DEPTH = 4
_MAX_TEMPLATE_NUMBERS = 64

_NUMBER = r"[-+]?(?:(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d++)?+|(?i:nan|inf|ovf)\b)"
_NAME = r"[^\W\d][\w ./^°()\[\]-]{0,60}?"
_GAP = r"[\s,;|>]*+"
# A word after a value is its unit if it is a well-known one, or if it cannot begin the next name.
_UNIT = (
    r"(?: ?(?P<unit>(?:m/s\^?[2²]|rad/s|deg/s|°/s|dps|[uµμ]T|m?g|ms)\b(?! ?[:=])"
    r"|[a-zA-Z°µμ%][\w/^°²]{0,11}+(?![^,;|\t:=]*+[:=])))?"
)
_PAIR = re.compile(
    rf"{_GAP}(?:(?P<group>{_NAME})\s*[:=-]>?\s*(?=[xyzXYZ]\s*[:=]))?"
    rf"(?P<name>{_NAME})\s*[:=]\s*[(\[]?(?P<values>{_NUMBER}(?:[\s,]++{_NUMBER}){{2}}|{_NUMBER})[)\]]?{_UNIT}{_GAP}"
)
_PLAIN_NUMBER = r"-?(?:0|[1-9]\d{0,19})(?:\.\d{1,20})?(?:[eE][-+]?\d\d?)?"  # Valid in JSON too.
_LONE_NUMBER = re.compile(rf"(?<=[:=,;\[\s]){_PLAIN_NUMBER}(?![\w.])", re.ASCII)
_TAGGED = re.compile(rf"(?P<name>[^\W\d]\w{{0,30}})[\s,;]++(?P<values>{_NUMBER}(?:[\s,;]++{_NUMBER}){{2}})\s*")


class Table:
    """`suffixes` has the unit of each column that repeats it in every cell."""

    def __init__(
        self, plan: ColumnPlan, separator: str, decimal_mark: str | None, first_row: str, suffixes: dict[int, str]
    ) -> None:
        self.plan, self._suffixes = plan, suffixes
        self._only_numbers = plan.written_clock is None and not plan.tagged
        self._separator, self._mark = separator, decimal_mark
        self._width = len(plan.names)
        self._used = np.array(plan.used)
        # Between commas, a decimal comma is in quotes, which only `parse_line` reads.
        between, mark = separator.encode(), b"," if decimal_mark == "," and separator != "," else b"."
        self._between = between
        self._numbers = NumberParser(self._width, between, mark)
        self._not_structure = bytes(set(range(256)) - set(between + (b'\n".' if mark == b"," else b'\n"')))
        self._plain = between * (self._width - 1) + b"\n"
        self._to_cells = bytes.maketrans(mark + b"\n", b"." + between)
        # Some tools end each row with a separator or a semicolon.
        ending = re.search(rf"(?:{re.escape(separator)} *)?(?:; *)?$" if separator != ";" else "(?:; *)?$", first_row)
        surplus = first_row.count(separator) >= self._width or (separator != ";" and first_row.rstrip().endswith(";"))
        self._row_end = (ending[0] if ending and surplus else "").encode() + b"\n"

    def parse_block(self, block: bytes) -> NDArray[np.float64] | None:
        """The plan's columns of whole lines at once, or None if any line needs a closer look."""
        if len(self._row_end) > 1:
            block = block.replace(self._row_end, b"\n")
        if self._only_numbers and (numbers := self._numbers.parse(block)) is not None:
            return numbers.take(self._used, 1)
        skeleton = block.translate(None, self._not_structure)
        count = len(skeleton) // self._width
        regular = skeleton == self._plain * count and not _SUMMARY.search(b"\n" + block)
        return self._parse_columns(block, count) if regular else None

    def of_numbers(self, numbers: NDArray[np.inexact]) -> NDArray[np.float64] | None:
        """The plan's columns of rows that need no parsing, or None if they must be read as text."""
        fits = self._only_numbers and numbers.shape[1] == self._width and numbers.dtype == np.float64
        return numbers.take(self._used, 1).astype(np.float64, copy=False) if fits else None

    def _parse_columns(self, block: bytes, count: int) -> NDArray[np.float64] | None:
        parts = block.translate(self._to_cells).split(self._between)
        table = np.empty((count, len(self._used)))
        try:
            for place, index in enumerate(self.plan.used):
                column = parts[index : -1 : self._width]
                if self.plan.tags and index in self.plan.tagged:
                    table[:, place] = [self.plan.tags.code(cell.decode()) for cell in column]
                elif index == self.plan.written_clock:
                    table[:, place] = [cells.seconds(cell.decode().strip()) for cell in column]
                elif b"_" in b"".join(column):  # Python reads 1_0 as ten.
                    return None
                else:
                    table[:, place] = list(map(float, column))
        except SensorError:
            raise
        except ValueError:
            return None
        return None if self.plan.written_clock is not None and np.isnan(table[:, -1]).any() else table

    def parse_line(self, line: str) -> list[float] | None:
        """The plan's columns of one line. Raises ValueError, with the cause, if it is no row."""
        if _SUMMARY.match(b"\n" + line[:16].encode()):
            raise ValueError("a row of totals")
        found = list(cells.without_side_cells(cells.split(line, self._separator), self._width))
        if self._separator != " " and line.count(self._separator) >= self._width - 1:
            found += [""] * (self._width - len(found))
        if len(found) != self._width:
            raise ValueError(f"{len(found)} values where {self._width} are expected")
        row = []
        for index in self.plan.used:
            cell = found[index]
            value: float | None
            if self.plan.tags and index in self.plan.tagged:
                value = self.plan.tags.code(cell)
            elif index == self.plan.written_clock:
                value = moment[0] if (moment := cells.moment(cell)) else None
            else:
                value = cells.number(cell.removesuffix(self._suffixes.get(index, "")), self._mark)
            if value is None and not cells.is_missing(cell):
                raise ValueError(f"{cell[:40]!r} in column {self.plan.names[index]!r} is not a number")
            row.append(math.nan if value is None else value)
        return row


def named_values(line: str) -> dict[str, Cell] | None:
    """None unless the whole line is made of names and values."""
    line = line.strip()
    if line.startswith("{"):
        try:
            return dict(_flatten("", cells.from_json(line.removesuffix(",")), 0)) or None
        except (ValueError, RecursionError, OverflowError):
            return None
    if len(line) > MAX_PAIRS_LINE:
        return None
    if (match := _TAGGED.fullmatch(line)) and sensor_named(match["name"]):  # "ACC,1,2,3"
        return dict(_triple(match["name"], match["values"]))
    found: dict[str, Cell] = {}
    unitless: list[str] = []
    at, group = 0, ""
    while at < len(line):
        if not (match := _PAIR.match(line, at)):
            return None
        at, name = match.end(), match["name"].strip()
        # In "Rotation X: 1, Y: 2, Z: 3 rad/s" the first axis names the sensor, and the last one the unit.
        if match["group"] or name[-2:].lower() == " x":
            group, unitless = match["group"] or name[:-2], []
            name = name[-1]
        if name.lower() not in ("x", "y", "z"):
            group, unitless = "", []
        pairs = dict(_triple(name, match["values"]))
        if group:
            pairs = {_axis_name(group, name): next(iter(pairs.values()))}
        if pairs.keys() & found.keys():
            return None
        found |= pairs
        unitless += pairs
        if unit := match["unit"]:
            found |= {f"{key} ({unit})": found.pop(key) for key in unitless}
            unitless = []
    return found or None


def _axis_name(group: str, axis: str) -> str:
    sensor, bracket, unit = group.partition("(")
    sensor = "gyro" if sensor.strip().lower() == "rotation" else sensor
    return f"{sensor.strip()} {axis} {bracket}{unit}".strip()


def _triple(name: str, text: str) -> Iterator[tuple[str, float]]:
    values = [math.nan if part.lower() == "ovf" else float(part) for part in re.split(r"[\s,;]+", text)]
    return zip([name] if len(values) == 1 else [_axis_name(name, axis) for axis in "xyz"], values, strict=True)


def _flatten(name: str, value: object, depth: int) -> Iterator[tuple[str, Cell]]:
    if isinstance(value, dict | list):
        if isinstance(value, list):
            value = dict(zip("xyz" if len(value) == 3 else range(len(value)), value, strict=True))
        for key, inner in value.items():
            if depth < _MAX_DEPTH:
                yield from _flatten(f"{name}_{key}" if name else str(key), inner, depth + 1)
    elif isinstance(value, str):
        yield name, value if (number := cells.number(value)) is None else number
    else:
        yield name, float(value) if isinstance(value, int | float) else ""


def _template(line: str, wanted: list[str]) -> tuple[re.Pattern[bytes], list[int]] | None:
    """A pattern for lines like this one, and which of its numbers are the wanted values.

    To learn that, the line is read again with each number replaced by its own place.
    """
    *before, end = _LONE_NUMBER.split(line)
    if not 1 < len(before) <= _MAX_TEMPLATE_NUMBERS or len(line) > MAX_PAIRS_LINE // 4:
        return None
    probe = named_values("".join(f"{text}{place}" for place, text in enumerate(before)) + end) or {}
    numbers = {key.casefold(): value for key, value in probe.items() if isinstance(value, float)}
    if not all(0 <= numbers.get(key, -1) < len(before) for key in wanted):
        return None
    pattern = "(?m)^" + "".join(f"{_loosely(text)}({_PLAIN_NUMBER})" for text in before) + re.escape(end) + "$"
    return re.compile(pattern.encode()), [int(numbers[key]) for key in wanted]


def _loosely(text: str) -> str:
    """Sketches pad their numbers to a fixed width."""
    return re.escape(text.rstrip(" ")) + " {0,16}" if re.search("[:=] *$", text) else re.escape(text)


class Pairs:
    """A sample may take several lines. It is complete when each of its names has come."""

    def __init__(self, plan: ColumnPlan, keys: list[str], example: str) -> None:
        self.plan = plan
        self._wanted = [keys[index].casefold() for index in plan.used]
        # Only a longer array than the first has one of these names.
        numbered = filter(None, (re.fullmatch(r"(.+_)(\d{1,4})", key.casefold()) for key in keys))
        self._beyond = {f"{match[1]}{int(match[2]) + 1}" for match in numbered} - {key.casefold() for key in keys}
        self._sample: dict[str, Cell] = {}
        self._tagged = {keys[index].casefold() for index in plan.tagged}
        self._template = None if plan.tagged else _template(example, self._wanted)

    def parse_block(self, block: bytes) -> NDArray[np.float64] | None:
        """The plan's columns of whole lines at once, if each differs from the example only in its numbers."""
        if not self._template or self._sample:
            return None
        pattern, columns = self._template
        if len(rows := pattern.findall(block)) != block.count(b"\n"):
            return None
        return np.fromiter(map(float, chain.from_iterable(rows)), np.float64).reshape(len(rows), -1).take(columns, 1)

    def parse_line(self, line: str) -> list[float] | None:
        """The plan's columns once a sample is complete. Raises ValueError, with the cause, for other lines."""
        found = {key.casefold(): value for key, value in (named_values(line) or {}).items()}
        if not (new := {key: found[key] for key in self._wanted if key in found}):
            raise ValueError("none of the names that earlier lines had")
        if not self._beyond.isdisjoint(found):
            raise ValueError("an array is longer than in earlier lines")
        missing = [key for key in self._wanted if key not in self._sample] if new.keys() & self._sample.keys() else []
        self._sample = new if missing else self._sample | new
        if len(self._sample) == len(set(self._wanted)):
            if missing:
                self.plan.count_damage(f"a line has no value for {missing[0]!r}")
            sample, self._sample = self._sample, {}
            return [self._number(key, sample[key]) for key in self._wanted]
        if missing:
            raise ValueError(f"no value for {missing[0]!r}")
        return None

    def _number(self, key: str, cell: Cell) -> float:
        if self.plan.tags and key in self._tagged:
            return self.plan.tags.code(cell)
        return cells.seconds(cell) if isinstance(cell, str) else cell
