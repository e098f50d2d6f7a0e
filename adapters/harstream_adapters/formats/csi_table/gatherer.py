"""Joins the rows of a table that has one for each subcarrier into a record for each packet."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from harstream_adapters.formats.csi_table.records import MAX_VALUES, Record, numbers_in
from harstream_adapters.formats.table import roles
from harstream_adapters.formats.table.cells import Cell
from harstream_common.axes import words_of

_MAX_ORIGINS = 16  # Whose rows may take turns.
_INDEX = re.compile(r"(?:sub_?carrier|subc?|sc|tone|carrier)(?:_?(?:index|idx|id|no|nr|num|number))?")
_ANTENNA = re.compile(r"(?:(?:rx|tx)_?)?(?:ant|antenna|core|stream|link|rx|tx)(?:_?(?:index|idx|id))?")
_PART = re.compile(r"(?:csi_)?(?:amp\w*|mag\w*|abs|real\w*|imag\w*|re|im|i|q|csi)")

_Key = tuple[Cell, ...]


class _Columns(NamedTuple):
    origin: list[str]  # These tell nodes and senders apart.
    place: list[str]  # These place a row in its packet: any antennas, and then the subcarrier.
    parts: list[str]  # These hold CSI.


@lru_cache(maxsize=64)
def _columns(names: tuple[str, ...]) -> _Columns | None:
    index = [name for name in names if _INDEX.fullmatch(words_of(name))][:1]
    parts = [name for name in names if _PART.fullmatch(words_of(name))]
    antennas = [name for name in names if _ANTENNA.fullmatch(words_of(name))]
    origin = [name for name in names if name not in antennas and (roles.names_node(name) or "mac" in name.casefold())]
    return _Columns(origin, antennas + index, parts) if index and parts else None


def is_one_subcarrier(record: Record) -> bool:
    return not record.arrays and _columns(tuple(record.cells)) is not None


class PacketGatherer:
    """A packet ends when one of its subcarriers comes again."""

    def __init__(self) -> None:
        self._packets: dict[tuple[_Key, _Key], dict[_Key, dict[str, Cell]]] = {}

    def add(self, record: Record) -> list[Record]:
        """The packets that this row shows to be complete."""
        columns = _columns(names := tuple(record.cells))
        assert columns
        origin, place = (tuple(record.cells[name] for name in own) for own in (columns.origin, columns.place))
        if isinstance(place[-1], str):
            raise ValueError(f"{columns.place[-1]!r} is not a number")
        rows = self._packets.get((names, origin), {})
        ends = place in rows or len(rows) >= MAX_VALUES or len(self._packets) > _MAX_ORIGINS
        complete = []
        if ends:  # So have the packets that began before it, which keeps all in order.
            for key in list(self._packets):
                complete.append(_joined(self._packets.pop(key)))
                if key == (names, origin):
                    break
        self._packets.setdefault((names, origin), {})[place] = record.cells
        return complete

    def finish(self) -> list[Record]:
        packets, self._packets = self._packets, {}
        return [_joined(rows) for rows in packets.values()]


def _joined(by_place: dict[_Key, dict[str, Cell]]) -> Record:
    first = next(iter(by_place.values()))
    columns = _columns(tuple(first))
    assert columns
    rows = [by_place[place] for place in sorted(by_place, key=lambda place: (str(place[:-1]), place[-1]))]
    record = Record({name: cell for name, cell in first.items() if name not in (*columns.place, *columns.parts)}, {})
    with suppress(ValueError):  # A record with no array counts as damage.
        record.arrays.update({f"csi_{name}": numbers_in([str(row[name]) for row in rows]) for name in columns.parts})
    return record
