"""One line of a table, as people and spreadsheets write it."""

import csv
import math
import re
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import chain

import msgspec

from harstream_adapters.formats.imu.units import is_unit, size_of

Cell = float | str  # A number, or the text that is none. A number written with no fraction is an int.

SEPARATORS = ("\t", ";", "|", ",", " ")  # The comma comes late, because it may be the decimal mark.
DAY_S = 86_400.0

_MISSING = frozenset(("", "na", "n/a", "#n/a", "null", "none", "-", "--", "?", "ovf"))  # Arduino prints "ovf".
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# A serial monitor's time, or ESP-IDF's log prefix.
_PREFIX = re.compile(rf"\d\d:\d\d:\d\d[.:]\d{{3}} -> |(?:{_COLOUR.pattern})?[IWD] \(\d+\) [\w.-]+: ")
_LISTED = re.compile(r"\s*[(\[{]([-+\d\s.,eE]++)[)\]}],?\s*")  # As Python prints a tuple or a list.
_NUMERIC = re.compile(r"[-+]?[\d.,]*\d(?:[eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([., '])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_TIME_OF_DAY = re.compile(r"(?:\S+(?: \w+ \d{4})?,?[ T_])?(\d\d?):(\d\d)(?::(\d\d)(?:[.,:](\d{1,9}))?)? ?([AaPp][Mm])?")
_MINUTES = re.compile(r"(\d\d?):(\d\d[.,]\d{1,9})")  # As a spreadsheet shows a time with a fraction.
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*+(?:[eE][-+]?\d+)? ?([^\d\s.,:][^\s,:]{0,11})")
_NOT_FINITE = re.compile(r"(?<=[\[,: ])(?:-?(?:Infinity|inf)|NaN|nan)(?= ?[,\]}])")
_ISO = re.compile(r"\d{4}([-/])\d\d\1\d\d[ T]\d")


def undecorate(line: str) -> str:
    line = _COLOUR.sub("", line[prefix.end() :] if (prefix := _PREFIX.match(line)) else line)
    return listed[1] if (listed := _LISTED.fullmatch(line)) else line


def split(line: str, separator: str) -> list[str]:
    """The cells, without the empty ones at the end, and without a semicolon that only ends the row."""
    if separator != ";":
        line = line.rstrip().removesuffix(";")
    if '"' in line:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:
            return []
    elif separator == " ":
        return line.split()
    else:
        cells = line.split(separator)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def without_side_cells(row: Sequence[str], width: int) -> Sequence[str]:
    """An empty cell after the last column sets apart the notes and formulas that stand beside a table."""
    return row[:width] if len(row) > width and not row[width] else row


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def number(cell: str, decimal_mark: str | None = None) -> float | None:
    """With no decimal mark given, a lone point or comma is one."""
    if not (decimal_mark == "," and "." in cell) and "_" not in cell:
        try:
            return float(cell)
        except ValueError:
            pass
    cell = unicodedata.normalize("NFKC", cell).replace("−", "-").strip("'")
    match = _GROUPED.fullmatch(cell)
    if match and (match[1] not in ".," or decimal_mark not in (None, match[1]) or len(re.findall("[.,]", cell)) > 1):
        cell = cell.replace(match[1], "")
    if _NUMERIC.fullmatch(cell) and len(re.findall("[.,]", cell)) <= 1:
        return float(cell.replace(",", "."))
    return None


def value(cell: str, decimal_mark: str | None = None) -> Cell:
    if (found := number(cell, decimal_mark)) is None:
        return cell
    return int(found) if len(cell) < 16 and cell.lstrip("-").isdigit() else found


def unit_in(cell: str) -> str:
    """The unit of a cell such as "20.0 ms", or nothing."""
    return match[1] if (match := _WITH_UNIT.fullmatch(cell)) and is_unit(match[1]) else ""


def decimal_mark_of(rows: Sequence[Sequence[str]], separator: str) -> str | None:
    """The mark that the cells show beyond doubt, which "1,234" alone does not."""
    for cell in chain.from_iterable(rows):
        found = re.findall("[.,]", cell)
        if found and _NUMERIC.fullmatch(cell) and (len(set(found)) > 1 or not _GROUPED.fullmatch(cell)):
            return str(found[-1])
    if separator == ",":
        return "."
    for column in zip(*rows, strict=False):  # Beside 768, a count of 1.024 has its thousands marked.
        grouped = next(filter(None, map(_GROUPED.fullmatch, column)), None)
        if grouped and grouped[1] in ".," and any(re.fullmatch(r"-?[1-9]\d\d", cell) for cell in column):
            return "," if grouped[1] == "." else "."
    return None


def moment(cell: str) -> tuple[float, float | None] | None:
    """A written time in seconds, and the period after which it wraps.

    Of a date such as 01/02/2024, which can be read in two ways, only the time of day is used.
    """
    if _ISO.match(cell):
        try:
            parsed = datetime.fromisoformat(cell.replace("/", "-").removesuffix(" UTC"))
            return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp(), None
        except (ValueError, OverflowError):
            pass
    if match := _TIME_OF_DAY.fullmatch(cell):
        hours = int(match[1])
        if match[5]:
            hours = hours % 12 + (12 if match[5].lower() == "pm" else 0)
        return hours * 3600 + int(match[2]) * 60 + float(f"{match[3] or 0}.{match[4] or 0}"), DAY_S
    if match := _MINUTES.fullmatch(cell):
        return int(match[1]) * 60 + float(match[2].replace(",", ".")), 3600.0
    if (
        (unit := unit_in(cell))
        and (size := size_of(unit, "time"))
        and (count := number(cell.removesuffix(unit))) is not None
    ):
        return count * size, None
    return None


def seconds(cell: str) -> float:
    return found[0] if (found := moment(cell)) else math.nan


def from_json(text: str) -> object:
    """Python writes NaN and Infinity, which JSON lacks. They are given as the texts that `float` reads."""
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return msgspec.json.decode(_NOT_FINITE.sub(lambda found: f'"{float(found[0])}"', text))
