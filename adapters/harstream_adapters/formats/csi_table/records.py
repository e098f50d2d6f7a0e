"""Turns lines into records: their cells and its arrays of numbers, each by name."""

import binascii
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.formats.csi_table import FEWEST_VALUES
from harstream_adapters.formats.table import cells
from harstream_adapters.formats.table.cells import Cell
from harstream_adapters.formats.table.numbers import NumberParser

MAX_VALUES = 8192
BARE = "column"  # The name of the array that unnamed columns make.

_MAX_DEPTH = 4
_HEADER_LINES = 16
_LONG_CELL = 2 * FEWEST_VALUES - 1
_ARRAY = re.compile(rf"(\[[-+\d\s.,;eEij()'\[\]]{{{_LONG_CELL},}}?\])(?![,;]? ?[\[\]])")
_OBJECT = re.compile(r"""\{ ?(["'])""")  # In JSON, or as Python prints a dictionary.
_NUMBER_IN_NAME = re.compile(r"(?:(?<![^\W_])-)?\d{1,9}")
_HELD = "\x01"  # Stands for an array while its line is split.
_COMPLEX = re.compile(r"\(?[-+]?\d[-+.\deE ]*[ij]\)?")

Array = NDArray[Any]


class Record(NamedTuple):
    cells: dict[str, Cell]
    arrays: dict[str, Array]


class _Columns(NamedTuple):
    separator: str
    names: tuple[str, ...]
    families: dict[str, list[int]]  # Columns whose names differ only in a number make an array.
    single: list[int]  # The other columns.
    stretch: range  # The columns whose number may vary from row to row.


class LineParser:
    """The first two rows that are equally wide settle the columns. `bare` says that unnamed numbers are CSI."""

    def __init__(self, *, bare: bool) -> None:
        self._bare = bare
        self._columns: _Columns | None = None
        self._width, self._settled = 0, False
        self.above: deque[str] = deque(maxlen=_HEADER_LINES)  # The lines before the first row.

    def parse(self, line: str) -> list[Record]:
        """No record for a line of words. Raises ValueError, with the cause, for a damaged row."""
        if match := _OBJECT.search(line):
            text = line[match.start() :].rstrip(", ")
            return _from_json(text.replace("'", '"') if match[1] == "'" else text)
        line = line.replace("−", "-")
        pieces = _ARRAY.split(line) if "[" in line else [line]
        line, held = _HELD.join(pieces[::2]), pieces[1::2]
        if not self._settled and (columns := self._columns_for(line)):
            width = line.count(columns.separator)
            self._columns, self._settled, self._width = columns, width == self._width and bool(self._columns), width
        if not (columns := self._columns):
            self.above.append(line)
            return []
        row = _split(line, columns.separator, len(columns.names))
        if not held and (not any(map(str.isdigit, line)) or tuple(row[:3]) == columns.names[:3]):
            return []
        return [_from_row(row, held, columns)]

    def parse_block(self, lines: bytes) -> NDArray[np.float64] | None:
        """Whole lines at once, if they are rows of nothing but numbers."""
        if not (self._settled and self._columns):
            return None
        return NumberParser(len(self._columns.names), self._columns.separator.encode()).parse(lines)

    def records_of(self, numbers: Array, wanted: Sequence[str]) -> list[Record] | None:
        """None unless these rows have the settled columns, and the wanted arrays are made of columns."""
        columns = self._columns if self._settled else None
        if not columns or numbers.shape[1] != len(columns.names) or not columns.families.keys() >= set(wanted):
            return None
        names = [columns.names[at] or "-" for at in columns.single]
        arrays = (numbers.take(columns.families[name], axis=1) for name in wanted)
        return [
            Record(dict(zip(names, single, strict=True)), dict(zip(wanted, own, strict=True)))
            for single, *own in zip(numbers.real.take(columns.single, axis=1).tolist(), *arrays, strict=True)
        ]

    def start_again(self) -> None:
        """The rows so far hold no CSI, so they must not settle the columns."""
        self._columns, self._settled = None, False

    def _columns_for(self, line: str) -> _Columns | None:
        if line.lstrip().startswith(("#", "%", "//")):
            return None
        splits = ((one, cells.split(line, one)) for one in cells.SEPARATORS if one in line.strip())
        separator, row = next((one for one in splits if _is_row(one[1], one[0])), (",", [line.strip()]))
        if not _is_row(row, separator) or _counts_columns(row):
            return None
        headers = []
        for above in reversed(self.above):
            names = cells.split(above.lstrip("#%/ "), separator)
            if _counts_columns(names) or (len(names) > 1 and not _is_row(names, separator)):
                filled = _split(line, separator, len(names))
                columns = _named_columns(separator, tuple(names), filled)
                if len(names) == len(filled) or (columns.stretch and len(row) - len(columns.single) >= FEWEST_VALUES):
                    headers.append(columns)
        # A row of units may fit too, but it repeats itself.
        named = max(headers, key=lambda columns: len(set(columns.names)), default=None)
        return named or _unnamed_columns(separator, row, bare=self._bare)


def _split(line: str, separator: str, width: int) -> list[str]:
    """The cells, with the empty ones at the end if they make up the width."""
    row = cells.split(line, separator)
    return row + [""] * (width - len(row)) if separator != " " and line.count(separator) + 1 >= width else row


def _is_value(cell: str) -> bool:
    return cells.number(cell) is not None or bool(_COMPLEX.fullmatch(cell))


def _is_row(row: Sequence[str], separator: str) -> bool:
    if len(row) > 1 and sum(map(_is_value, row)) >= (max(2, len(row) / 3) if separator != " " else 0.8 * len(row)):
        return True
    # An array in a cell counts only once the line has been split at its true separator.
    return any(cell == _HELD or (len(cell) >= _LONG_CELL and _array(cell) is not None) for cell in row)


def _counts_columns(row: Sequence[str]) -> bool:
    """Whether this is a header that numbers its columns, as pandas writes one."""
    return any(",".join(map(str, range(first, first + FEWEST_VALUES))) in ",".join(row) for first in (0, 1))


def _named_columns(separator: str, names: tuple[str, ...], row: Sequence[str]) -> _Columns:
    groups: defaultdict[str, list[int]] = defaultdict(list)
    for index, name in enumerate(names):
        groups[re.sub(r"-?\d+", "", name) if name else "-"].append(index)
    families = {
        stem: sorted(indices, key=lambda at: [int(number) for number in _NUMBER_IN_NAME.findall(names[at])])
        for stem, indices in groups.items()
        if len(indices) >= FEWEST_VALUES and stem != "-"
    }
    stretch = range(0)
    if len(families) == 1 and (only := next(iter(families.values()))) == list(range(only[0], only[-1] + 1)):
        stretch = range(only[0], only[-1] + 1)
    elif not families and len(row) - len(names) >= FEWEST_VALUES - 1:  # An array was written without its brackets.
        at = next(
            (at for at in reversed(range(len(names))) if re.search("(?i)csi|data|amp", names[at])), len(names) - 1
        )
        families, stretch = {names[at]: [at]}, range(at, at + 1)
    taken = {index for indices in families.values() for index in indices}
    return _Columns(separator, names, families, [at for at in range(len(names)) if at not in taken], stretch)


def _unnamed_columns(separator: str, row: Sequence[str], *, bare: bool) -> _Columns:
    """The array is the complex cells or, if that is wanted, the longest run of numbers."""
    kinds = "".join("c" if _COMPLEX.fullmatch(cell) else "n" if _is_value(cell) else "-" for cell in row)
    runs = [match.span() for match in re.finditer("c[cn]*c" if "c" in kinds or not bare else "n+", kinds)]
    stretch = max((range(*span) for span in runs), key=len, default=range(0))
    if len(stretch) < FEWEST_VALUES or _HELD in row:
        stretch = range(0)
    names = tuple(f"column_{index + 1}" for index in range(len(row)))
    single = [at for at in range(len(row)) if at not in stretch]
    return _Columns(separator, names, {BARE: list(stretch)} if stretch else {}, single, stretch)


def _from_row(row: list[str], held: list[str], columns: _Columns) -> Record:
    surplus, stretch = len(row) - len(columns.names), columns.stretch
    if surplus and (not stretch or len(stretch) + surplus < FEWEST_VALUES):
        raise ValueError(f"{len(row)} values where {len(columns.names)} are expected")
    record, arrays = Record({}, {}), iter(held)
    for stem, indices in columns.families.items():
        values = row[stretch.start : stretch.stop + surplus] if stretch else [row[at] for at in indices]
        while values and not values[-1]:  # A shorter packet leaves the last columns empty.
            values.pop()
        record.arrays[stem] = numbers_in(values)
    for at in columns.single:
        cell = row[at + surplus if at >= stretch.stop else at]
        _put(record, columns.names[at] or "-", next(arrays, "") if cell == _HELD else cell)
    return record


def _from_json(text: str) -> list[Record]:
    try:
        fields = dict(_flatten("", cells.from_json(text), 0))
        for name, value in fields.items():
            # A message may list several nodes, each with its own array.
            if isinstance(value, list) and value and all(map(_holds_array, value)):
                shared = {key: cell for key, cell in fields.items() if key != name}
                return [_from_fields(shared | dict(_flatten("", node, 0))) for node in value]
        return [_from_fields(fields)]
    except (RecursionError, OverflowError, TypeError, KeyError, IndexError) as error:
        raise ValueError("an array holds something other than numbers") from error


def _holds_array(value: object) -> bool:
    return isinstance(value, dict) and any(
        isinstance(one, list) and len(one) >= FEWEST_VALUES for one in value.values()
    )


def _from_fields(fields: dict[str, object]) -> Record:
    record = Record({}, {})
    for name, value in fields.items():
        if isinstance(value, str):
            _put(record, name, value)
        elif not isinstance(value, list):
            record.cells[name] = float(value) if isinstance(value, int | float) else ""
        elif len(value) >= FEWEST_VALUES and isinstance(value[0], dict):  # One object for each subcarrier.
            record.arrays.update({f"{name}_{key}": _listed([one[key] for one in value]) for key in value[0]})
        elif value and not isinstance(value[0], dict) and len(array := _listed(value)) >= FEWEST_VALUES:
            record.arrays[name] = array
    return record


def _flatten(name: str, value: object, depth: int) -> Iterator[tuple[str, object]]:
    if not isinstance(value, dict):
        yield name, value
    elif depth < _MAX_DEPTH:
        for key, inner in value.items():
            yield from _flatten(f"{name}_{key}" if name else key, inner, depth + 1)


def _listed(values: list[Any]) -> Array:
    if values and isinstance(values[0], str):
        texts = list(map(str, values))
        return numbers_in(texts) if all(map(_is_value, texts)) else np.empty(0)
    return np.array(values, np.float64).ravel()


def _put(record: Record, name: str, cell: str) -> None:
    if len(cell) >= _LONG_CELL and (array := _array(cell)) is not None:
        record.arrays[name] = array
    else:
        record.cells[name] = cells.value(cell)


def _array(cell: str) -> Array | None:
    """The numbers in a cell that lists them, or that holds signed bytes in hex or base64."""
    with suppress(ValueError):
        if re.fullmatch(r"(?:0x)?[\da-fA-F]++|(?:[\da-fA-F]{2}[ :])++[\da-fA-F]{2}", cell) and (
            re.search("[a-fA-F]", cell) or " " not in cell
        ):
            return np.frombuffer(bytes.fromhex(cell.removeprefix("0x").replace(":", "")), np.int8).astype(np.float64)
        if re.fullmatch(r"[A-Za-z\d+/]{64,}+=*", cell):
            return np.frombuffer(binascii.a2b_base64(cell), np.int8).astype(np.float64)
        if cell.count("[") == cell.count("]"):
            joined = re.sub(r" *([-+]) *(?=[\d.eE]+[ij])", r"\1", cell) if "j" in cell or "i" in cell else cell
            if len(parts := joined.translate(_BETWEEN_NUMBERS).split()) >= FEWEST_VALUES:
                return numbers_in(parts)
    return None


_BETWEEN_NUMBERS = str.maketrans("[](),;|'", " " * 8)


def numbers_in(parts: Sequence[str]) -> Array:
    try:
        return np.array(parts, np.float64)
    except ValueError:
        plain = [part.replace(",", ".").replace(" ", "").replace("i", "j").replace("+-", "-") for part in parts]
    try:
        return np.array(plain, np.float64) if "j" not in "".join(plain) else np.array(list(map(complex, plain)))
    except ValueError:
        raise ValueError("a value of the CSI is missing, or is not a number") from None
