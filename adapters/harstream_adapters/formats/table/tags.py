"""Cells that travel beside the samples, such as a label or a person: each as its number in `stats.tag_cells`."""

from collections.abc import Sequence

from harstream_adapters.formats.table import cells
from harstream_adapters.formats.table.cells import Cell
from harstream_adapters.samples import DecodeStats, SensorError

MAX_DISTINCT = 65_536


class Tags:
    def __init__(self, names: Sequence[str], stats: DecodeStats) -> None:
        self.names, self._stats = tuple(names), stats
        self.channels = tuple(f"tag {name}" for name in names)
        self._codes: dict[Cell, int] = {}

    def among(self, columns: Sequence[str]) -> list[int]:
        """Each tag's column. It is named as in the header, in any case, or as `column_2` or `2`."""
        places = {key: at for at in range(len(columns)) for key in (f"column_{at + 1}", str(at + 1))}
        places |= {name.casefold(): at for at, name in enumerate(columns)}
        for name in self.names:
            if name.casefold() not in places:
                raise SensorError(f"there is no column {name!r}; the columns are {', '.join(columns)[:400]}")
        return [places[name.casefold()] for name in self.names]

    def code(self, cell: Cell) -> int:
        if isinstance(cell, float) and cell != cell:  # NaN is unequal to itself, so it is no key.
            cell = ""
        if (code := self._codes.get(cell)) is None:
            if len(self._codes) >= MAX_DISTINCT:
                raise SensorError(f"{' and '.join(self.names)} cannot have over {MAX_DISTINCT} different values")
            if (text := _spelled(cell)) != cell:
                code = self.code(text)
            else:
                code = len(self._stats.tag_cells)
                self._stats.tag_cells.append(text)
            self._codes[cell] = code
        return code


def _spelled(cell: Cell) -> str:
    """2, 2.0 and 2e0 are one label, and every way to leave a cell empty gives no text."""
    text = str(cell).strip()
    if text.casefold() in ("", "nan", "null", "n/a", "#n/a"):
        return ""
    value = cells.number(text)
    return str(int(value)) if value is not None and value.is_integer() and not text.isdigit() else text
