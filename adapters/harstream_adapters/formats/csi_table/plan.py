"""What the first packets of a table show: how to read their CSI, and their clock, node, sender and RSSI."""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from harstream_adapters.formats.csi import esp32
from harstream_adapters.formats.csi_table import FEWEST_VALUES, Kind, values
from harstream_adapters.formats.csi_table.records import BARE, Array, Record
from harstream_adapters.formats.imu.names import Column, parse_name
from harstream_adapters.formats.table import judgement, roles, series
from harstream_adapters.formats.table.cells import Cell
from harstream_adapters.formats.table.clocks import choose_clock
from harstream_adapters.formats.table.tags import Tags
from harstream_adapters.samples import DecodeStats
from harstream_adapters.settings import SourceSettings
from harstream_common.axes import words_of

_EDGE_COLUMNS = 4  # A clock, a counter or a label may be among this many at either end of bare numbers.
_NULL_DB = -300.0
_RECEIVER = re.compile(r"rx|rec|dst|dest|dmac|node|device|board")
_LEVEL = re.compile(r"(?:.+_)?rssi?(?:_?d_?bm?)?")
_FORMS = {
    "complex": "complex numbers",
    "parts": "real and imaginary parts",
    "pairs": "pairs of I and Q",
    "halves": "all I and then all Q",
    "amplitude": "amplitudes",
    "decibels": "amplitudes in dB",
}


class Plan(NamedTuple):
    """What the first packets showed."""

    reading: values.Reading
    trim: tuple[int, int]
    sender: str | None
    nodes: list[str]
    busiest_node: str
    level: str | None
    clock: str | None
    scale: float
    period_s: float | None
    tags: list[str]


def plan_for(
    records: list[Record], kind: Kind | None, tags: Tags | None, settings: SourceSettings, stats: DecodeStats
) -> Plan:
    """Raises ValueError, with the cause, if the records do not show how to read them."""
    names = values.csi_arrays(records[-1], any_name=bool(kind))
    if not (records := _usual(_with_finite_nulls(records, names), names)):
        raise ValueError("its CSI has values that are missing, infinite or absurdly large")
    if "CSI_DATA" in records[0].cells.values() and len(records[0].arrays[names[0]]) == esp32.SPLIT_WORDS:
        raise ValueError(esp32.SPLIT_WORDS_FAULT)
    trim = _ends_of_bare_numbers(records, kind) if names == (BARE,) else (0, 0)
    if any(trim):
        records = [values.trimmed(record, *trim) for record in records]
    if not (reading := values.reading_of(records, names, kind)):
        raise ValueError(values.AMBIGUOUS)
    table = {name: [record.cells.get(name, "") for record in records] for name in records[-1].cells}
    tagged = [list(table)[at] for at in tags.among(list(table))] if tags else []
    sender, nodes = _origin_columns({name: found for name, found in table.items() if name not in tagged})
    # Each node has a clock of its own.
    busiest = _commonest([node_of(record, nodes) for record in records])
    own = [record for record in records if node_of(record, nodes) == busiest]
    table = {name: [one.cells.get(name, "") for one in own] for name in table if name not in (sender, *nodes, *tagged)}
    columns = _columns_of(table, sender, list(records[-1].cells))
    if len(own) >= judgement.FEWEST_ROWS // 4:
        columns = judgement.with_clocks(columns, list(table.values()))
    clock = choose_clock(columns, [tuple(found) for found in table.values()], settings, stats)
    levels = (c.name for c, found in zip(columns, table.values(), strict=True) if _is_level(c, found))
    named = " and ".join(name.strip("_") or "numbered columns" for name in names)
    stats.note(f"The CSI is read from {named}, as {_FORMS[reading.form]}.")
    name, scale, period_s = (columns[clock.column].name, clock.scale, clock.period_s) if clock else (None, 1.0, None)
    return Plan(reading, trim, sender, nodes, busiest, next(levels, None), name, scale, period_s, tagged)


def is_only_csi(numbers: Array, kind: Kind | None) -> bool:
    """Whether a row of bare numbers leaves no room for a clock or a label."""
    return np.iscomplexobj(numbers) or len(numbers) / (2 if kind == "iq" else 1) in values.USUAL_SIZES


def _ends_of_bare_numbers(records: list[Record], kind: Kind | None) -> tuple[int, int]:
    """How many numbers before and after the CSI are something else, such as a clock or a label."""
    table = np.array([record.arrays[BARE] for record in records])
    width, per_subcarrier = table.shape[1], 2 if kind == "iq" else 1
    if is_only_csi(table[0], kind):
        return 0, 0
    spare = next((n for n in range(1, 2 * _EDGE_COLUMNS) if (width - n) / per_subcarrier in values.USUAL_SIZES), 0)
    odd = [series.is_bookkeeping(column) and any(column) for column in table.T.tolist()]
    before = max((at + 1 for at in range(_EDGE_COLUMNS) if odd[at]), default=0)
    after = max((at + 1 for at in range(_EDGE_COLUMNS) if odd[-1 - at]), default=0)
    if before + after < spare and not (before and after):  # Such as RSSI, or a label of 0.
        before, after = (before, spare - before) if not table[:, -1].any() else (spare - after, after)
    return (before, after) if width - before - after >= FEWEST_VALUES else (0, 0)


def _with_finite_nulls(records: list[Record], names: tuple[str, ...]) -> list[Record]:
    """In dB, a null subcarrier is minus infinity. It is so in every packet, which damage is not."""
    name = names[0] if len(names) == 1 else None
    if name is None or not all(name in one.arrays and (one.arrays[name] == -np.inf).any() for one in records):
        return records
    finite = (np.where(one.arrays[name] == -np.inf, _NULL_DB, one.arrays[name]) for one in records)
    return [Record(one.cells, {name: array}) for one, array in zip(records, finite, strict=True)]


def _usual(records: list[Record], names: tuple[str, ...]) -> list[Record]:
    """Those with sound numbers, of the commonest size."""
    records = [record for record in records if names and record.arrays.keys() >= set(names)]
    found = values.Reading(names, "parts" if len(names) == 2 else "complex").csi(records)
    sound = [record for record, csi in zip(records, found, strict=True) if not isinstance(csi, str)]
    sizes = [len(record.arrays[names[0]]) for record in sound]
    return [record for record, size in zip(sound, sizes, strict=True) if size == max(sizes, key=sizes.count)]


def _commonest(nodes: list[str]) -> str:
    return Counter(nodes).most_common(1)[0][0]


def _origin_columns(table: dict[str, list[Cell]]) -> tuple[str | None, list[str]]:
    """The column with the sender's MAC address, and those that tell nodes apart."""
    macs = [name for name, found in table.items() if _is_mac(name, found[-1])]
    sender = min(macs, key=lambda name: bool(_RECEIVER.search(name.casefold())), default=None)
    named = [one for one in table if one in macs or roles.names_node(one) or judgement.takes_turns(one, table[one])]
    # A board may log strangers' frames, so only the address of a receiver names a node.
    nodes = [name for name in named if name not in macs or re.search("(?i)rx|rec|node|device|board", name)]
    return sender, [name for name in nodes if name != sender]


def _is_mac(name: str, cell: Cell) -> bool:
    return bool(values.MAC.fullmatch(str(cell)) or ("mac" in words_of(name).split("_") and _digits(cell)))


def _digits(cell: Cell) -> str:
    """A MAC address as 12 hex digits, or nothing. One that was read as a number has lost its leading zeros."""
    text = f"{cell:012.0f}" if not isinstance(cell, str) else re.sub("[:-]", "", cell)
    return text if re.fullmatch(r"[\da-fA-F]{12}", text, re.ASCII) else ""


@lru_cache(maxsize=1024)
def sender_of(cell: Cell) -> int:
    if not (digits := _digits(cell)):
        raise ValueError(f"{cell!r} is not a MAC address")
    return int(digits, 16)


def node_of(record: Record, columns: list[str]) -> str:
    found = (record.cells.get(name, "") for name in columns)
    return "/".join(cell if isinstance(cell, str) else f"{cell:.0f}" for cell in found).replace(":", "-").upper() or "-"


def _columns_of(table: dict[str, list[Cell]], sender: str | None, order: list[str]) -> list[Column]:
    """An ESP32's line with no header has its RSSI and its clock at known distances from the sender."""
    columns = {name: parse_name(name) for name in table}
    if "local_timestamp" in columns:
        columns["local_timestamp"] = Column("local_timestamp", "time", "us")
    elif sender and sender.startswith("column_") and ["CSI_DATA"] in [found[:1] for found in table.values()]:
        after = order[order.index(sender) :]
        for name in columns.keys() & after[1:2]:
            columns[name] = Column(name, "other", "dBm")
        for name in columns.keys() & after[16 if len(after) > 20 else 7 :][:1]:
            columns[name] = Column(name, "time", "us", guessed=True)
    return list(columns.values())


def _is_level(column: Column, found: list[Cell]) -> bool:
    named = column.unit == "dBm" or _LEVEL.fullmatch(words_of(column.name))
    return bool(named) and 2 * sum(not isinstance(cell, str) and cell < 0 for cell in found) > len(found)
