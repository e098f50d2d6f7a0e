"""What one line could be, judged by itself."""

from collections.abc import Sequence
from typing import NamedTuple

from harstream_adapters.imu import cells
from harstream_adapters.imu.pairs import named_values
from harstream_adapters.imu.plan import Cell

MAX_COLUMNS = 4096


class Line(NamedTuple):
    number: int
    text: str
    separator: str = ""  # Set if the line could be a row of a table.
    cells: tuple[str, ...] = ()
    named: dict[str, Cell] | None = None


def classify(number: int, text: str, configured_width: int) -> Line:
    """The separator that leaves nothing but data is best. Failing that, a row may have some cells of text."""
    if text.lstrip().startswith(("#", "//", "%")) or "CSI_DATA" in text or "\0" in text:
        return Line(number, text)
    if any(map(str.isdigit, text)) and (named := named_values(text)):
        return Line(number, text, named=named)
    mostly_data = None
    for separator in cells.SEPARATORS:
        if separator in text.strip() and 1 < len(found := cells.split(text, separator)) <= MAX_COLUMNS:
            data, filled = count_data(found), sum(map(bool, found))
            if data == filled:
                return Line(number, text, separator, tuple(found))
            if separator != " " and (data > 2 or (data == 2 and filled <= 4)):
                mostly_data = mostly_data or Line(number, text, separator, tuple(found))
    if mostly_data:
        return mostly_data
    if configured_width <= 1 and cells.number(text.strip()) is not None:
        return Line(number, text, ",", (text.strip(),))
    return Line(number, text)


def count_data(found: Sequence[str]) -> int:
    return sum(cells.number(cell) is not None or cells.moment(cell) is not None for cell in found if cell)
