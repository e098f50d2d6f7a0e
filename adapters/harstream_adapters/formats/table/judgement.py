"""Lets a table's first values settle the roles that the names of its columns leave open."""

import math
import statistics
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from harstream_adapters.formats.imu import units
from harstream_adapters.formats.imu.names import Column
from harstream_adapters.formats.table import roles, series
from harstream_adapters.formats.table.banner import EPOCH_S
from harstream_adapters.formats.table.series import Values
from harstream_adapters.settings import SourceSettings
from harstream_common.axes import words_of
from harstream_common.schema import GRAVITY

FEWEST_ROWS = 16  # Fewer values show nothing.
ENOUGH_ROWS = 64  # A signal may rise or stand still by chance, but seldom for this long.
WIDE = 30  # A table of this many bare numbers may be CSI.
LEFT_OUT = "Left out as"
_NO_GRAVITY = 0.4  # In any usual unit, gravity is 1 or more.
_AIR_PRESSURES = ((950, 1060), (95_000, 106_000))  # In hPa and in Pa.


class Judgement(NamedTuple):
    columns: list[Column]
    notes: list[str]  # One for each change.
    doubts: list[str]  # What the values cannot settle, and how it is read for now.


def by_values(
    named: Sequence[Column],
    table: Sequence[Values],
    settings: SourceSettings,
    taught: Mapping[int, str],
    *,
    final: bool = True,
) -> Judgement:
    """The columns, as their values so far suggest. `table` is [column][row].

    `taught` has the columns that a model takes, each with its sensor, if any. They stay signal whatever their values.
    Unless the values are `final`, a change says only that more of them are needed.
    """
    columns, notes, doubts = list(named), list[str](), list[str]()
    for at in taught:
        if columns[at].role == "bookkeeping" or columns[at].guessed:
            columns[at] = columns[at]._replace(role="other", guessed=False)
    numbers = [series.numbers_in(values) for values in table]
    whole = [len(found) == len(values) for found, values in zip(numbers, table, strict=True)]

    def leave_out(indices: Sequence[int], cause: str) -> None:
        for index in indices:
            columns[index] = columns[index]._replace(role="bookkeeping")
        if indices:
            listed = ", ".join(columns[index].name for index in indices)
            notes.append(f"{LEFT_OUT} {cause}: {listed}. If that is wrong, name the channels with `signal`.")

    def doubt(indices: Sequence[int], question: str) -> None:
        if indices and not taught:
            doubts.append(f"{', '.join(columns[index].name for index in indices)[:200]} {question}")

    def candidates() -> list[int]:
        plain = (at for at, column in enumerate(columns) if column.role == "other" and not column.axis)
        return [at for at in plain if numbers[at] and at not in taught]

    signal = [at for at, column in enumerate(columns) if column.role in ("axis", "other") and numbers[at]]
    sparse = [at for at in signal if not whole[at] and series.is_sparse(table[at])]
    for triple in roles.triples(columns) if sparse else ():  # One axis with gaps is damage; three are a slower sensor.
        if not set(triple) <= set(sparse):
            sparse = [at for at in sparse if at not in triple]
    if len(sparse) < len(signal):
        leave_out([at for at in sparse if at not in taught], "mostly empty")
    triples = roles.triples(columns)

    rising = [at for at in candidates() if _may_be_clock(columns[at], numbers[at])]
    if len(rising) < len(signal):
        clocks, unsure = (rising, []) if taught else _clocks_among(rising, columns, table)
        doubt([at for at in unsure if at in clocks], "may be a signal that rises, though read as a clock")
        doubt([at for at in unsure if at not in clocks], "may be a clock, though read as a signal that rises")
        counters = [at for at in clocks if series.only_counts(numbers[at]) or settings.rate]
        for at in clocks:
            columns[at] = roles.as_clock(columns[at])
        leave_out(counters, "a counter or a clock")
    elif not final:
        doubt(rising, "all rise so far")

    unnamed = all(roles.is_unnamed(columns[at]) for at in signal)
    if unnamed:
        pairs = (pair for pair in pairwise(candidates()) if series.is_position(*(numbers[at] for at in pair)))
        leave_out(next(pairs, ()), "a position")
    steady = [at for at in candidates() if not roles.is_measured(columns[at]) and series.is_steady(numbers[at])]
    labels = steady
    if unnamed and not taught:
        labels = _labels_at_the_edges(candidates(), numbers)
    elif not taught and triples:
        labels = [at for at in steady if not roles.is_symbol(columns[at])]
        doubt([at for at in steady if at not in labels], "may hold labels, though read as a sensor at rest")
    elif not taught:
        labels = []
    # Among bare numbers, no sensor stands before a clock that leads the signal.
    first = next((at for at in signal if at not in labels), 0)
    start = first if unnamed and columns[first].role == "time" else 0
    doubt([at for at in labels if at >= start], "may be a sensor at rest, though left out as a label")
    leave_out(labels, "a label or a person's number")

    full = [at for at in candidates() if whole[at]]
    if unnamed and len(full) < WIDE:
        totals = [at for at in full[3:] if series.is_total(numbers, at, full[(end := full.index(at)) - 3 : end])]
    else:
        complete = [triple for triple in triples if all(whole[at] for at in triple)]
        totals = [at for at in full if any(series.is_total(numbers, at, triple) for triple in complete)]
    leave_out(totals, "the total of three axes")

    for triple in triples:
        if triple[0] in taught:
            sensor = _as_taught(columns[triple[0]], taught[triple[0]], [numbers[at] for at in triple], settings)
            for at in triple if sensor else ():
                columns[at] = columns[at]._replace(role="axis", sensor=sensor)
        elif all(whole[at] for at in triple) and (change := _by_gravity(columns, triple, numbers, settings, final)):
            notes.append(f"{', '.join(columns[at].name for at in triple)} {change[1]}")
            for at in triple:
                columns[at] = columns[at]._replace(role="axis", sensor=change[0])
    return Judgement(columns, notes, doubts)


def with_clocks(columns: Sequence[Column], table: Sequence[Values]) -> list[Column]:
    """The columns, with those that rise as a clock does marked as one. Counters are not."""
    judged = list(columns)
    for at, values in enumerate(table):
        numbers = series.numbers_in(values)
        if (
            columns[at].role == "other"
            and numbers
            and _may_be_clock(columns[at], numbers)
            and not series.only_counts(numbers)
        ):
            judged[at] = roles.as_clock(columns[at])
    return judged


def is_shifted(columns: Sequence[Column], table: Sequence[Values], taught: Mapping[int, str]) -> bool:
    """Whether bare numbers have gained a clock since a model was taught, which gives the later ones other names."""
    numbers = {at: series.numbers_in(table[at]) for at, column in enumerate(columns) if roles.is_unnamed(column)}
    spare = [own for at, own in numbers.items() if at not in taught and own and not series.is_bookkeeping(own)]
    return bool(spare) and any(numbers.get(at) and series.rises(numbers[at], named_so=False) for at in taught)


def takes_turns(name: str, values: Values) -> bool:
    """Whether a column of identifiers keeps returning to an earlier one, as when several devices share a log."""
    identifies = roles.names_node(name) or words_of(name) in ("id", "port") or all(isinstance(c, str) for c in values)
    changes = sum(a != b for a, b in pairwise(values))
    return identifies and 1 < len(set(values)) <= min(changes, len(values) / 2) and "" not in values


def _may_be_clock(column: Column, values: Sequence[float]) -> bool:
    return not roles.is_measured(column) and series.rises(values, named_so=roles.names_clock(column))


def _clocks_among(rising: list[int], columns: list[Column], table: Sequence[Values]) -> tuple[list[int], list[int]]:
    """Those of the rising columns that are read as clocks or counters, and those whose reading is only a guess."""
    if not rising:
        return [], []
    stated = [at for at, column in enumerate(columns) if column.role == "time"]
    numbers = {at: series.numbers_in(table[at]) for at in (*stated, *rising)}
    clocks, unsure = list[int](), list[int]()
    for at in sorted(rising, key=lambda at: numbers[at][0] < EPOCH_S[0]):
        values, bare = numbers[at], roles.is_unnamed(columns[at])
        whole = all(value % 1 == 0 for value in values)
        others = [numbers[one] for one in (*stated, *clocks) if len(numbers[one]) > 1]
        timed = stated or not all(map(series.only_counts, others))
        leads = all(series.is_bookkeeping(found) for found in map(series.numbers_in, table[:at]) if found)
        pressure = any(low < values[0] < high for low, high in _AIR_PRESSURES) and (values[0] > 1e4 or not whole)
        if (
            roles.names_clock(columns[at])
            or values[0] >= EPOCH_S[0]
            or (series.only_counts(values) and whole and (leads or not pressure))
            or any(series.keeps_pace(values, other) for other in others if whole or not pressure)
            or (bare and not timed and (not pressure or (whole and leads)))
        ):
            clocks.append(at)
            continue
        unsure.append(at)
        # A log of motion needs a clock, while a table of features does without.
        if not timed and (leads if bare else roles.triples(columns) and not pressure and (whole or values[0] < 1)):
            clocks.append(at)
    return clocks, unsure


def _labels_at_the_edges(signal: list[int], numbers: list[list[float]]) -> list[int]:
    """Labels stand before or after the signal. A steady column within it is a dead axis or a null subcarrier."""
    varying = [at for at in signal if not series.is_steady(numbers[at])]
    if not varying:
        return []
    edges = [at for at in signal if not varying[0] <= at <= varying[-1]]
    inner = [numbers[at] for at in signal if at not in varying and at not in edges]
    if len(signal) >= WIDE and inner and not any(map(any, inner)):
        return [at for at in edges if any(numbers[at])]
    last = [at for at in edges if at > varying[-1]]
    if last and len(last) % 3 == len(varying) % 3 == 0 and not any(any(numbers[at]) for at in last):
        return [at for at in edges if at not in last]  # Three zeros after whole sensors are a gyroscope at rest.
    # Among whole sensors of three axes, only a number that is spelled unlike the others is a label.
    if len(signal) in (3, 6, 9) and len(varying) % 3:
        fractions = all(isinstance(numbers[at][0], float) for at in varying)
        return [at for at in edges if fractions and isinstance(numbers[at][0], int) and any(numbers[at])]
    return edges


def _by_gravity(
    columns: list[Column], triple: list[int], numbers: list[list[float]], settings: SourceSettings, final: bool
) -> tuple[str, str] | None:
    """Another sensor for the triple, and the reason, if gravity is missing from an `acc` or shows in a nameless one."""
    first, axes = columns[triple[0]], [numbers[at] for at in triple]
    if first.sensor not in ("", "acc"):
        return None
    taken = {column.sensor for column in columns if column.place == first.place}
    mean, size = math.hypot(*map(statistics.fmean, axes)), statistics.median(map(math.hypot, *axes))
    if not first.sensor:
        if not first.unit and "acc" not in taken and any(0.85 < mean / one < 1.15 for one in (1, GRAVITY)):
            return "acc", "show gravity, so they are read as `acc`. If that is wrong, name them with `columns`."
        return None
    scale = _acc_scale(first, settings)
    if mean * (scale or 1) > 0.5 * GRAVITY:  # Someone who jumps is weightless most of the time, but not on average.
        return None
    # All zeros come from a sensor that is asleep, and a size near 1 may be gravity in g, whatever the unit says.
    if "linacc" in taken or not 0 < size * (scale or 1) < 0.3 * GRAVITY or 0.85 < mean <= size + 1e-9 < 1.15:
        return None
    if not scale and final and (mean > _NO_GRAVITY or 0.9 < size < 1.1):
        return None
    return "linacc", "show no gravity, so they are read as `linacc`. If that is wrong, name them with `columns`."


def _as_taught(first: Column, sensor: str, axes: list[list[float]], settings: SourceSettings) -> str:
    """The sensor that a model knows the triple as, unless that is `linacc` and gravity plainly shows."""
    if sensor != "linacc" or first.sensor == sensor or not all(axes):
        return sensor
    mean = math.hypot(*map(statistics.fmean, axes)) * (_acc_scale(first, settings) or GRAVITY)
    return first.sensor if mean > 0.75 * GRAVITY else sensor


def _acc_scale(first: Column, settings: SourceSettings) -> float:
    """Zero if the unit is not known."""
    return abs(units.size_of(first.unit, "acc") or units.configured_size(settings.units, "acc") or 0)
