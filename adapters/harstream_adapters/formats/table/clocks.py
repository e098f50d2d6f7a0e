"""Which of a table's columns is its clock, and in what unit it counts."""

import math
import statistics
from itertools import pairwise
from typing import NamedTuple

from harstream_adapters.formats.imu import units
from harstream_adapters.formats.imu.names import Column
from harstream_adapters.formats.table import banner, cells
from harstream_adapters.formats.table.cells import Cell
from harstream_adapters.samples import DecodeStats
from harstream_adapters.settings import SourceSettings

MAX_STAMP = 1e19
TIME_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


class ClockColumn(NamedTuple):
    column: int
    scale: float
    period_s: float | None = None
    written: bool = False  # As text, such as 2024-01-02T10:00:00.


def choose_clock(
    columns: list[Column], table: list[tuple[Cell, ...]], settings: SourceSettings, stats: DecodeStats
) -> ClockColumn | None:
    """The one that ticks most often. Among equals, a count with a stated unit is best, then a written time, then a
    count whose unit must be worked out.
    """
    stamps = {
        index: [value for value in table[index] if not isinstance(value, str) and abs(value) <= MAX_STAMP]
        for index, column in sorted(enumerate(columns), key=lambda pair: pair[1].guessed)
        if column.role == "time" and table[index]
    }
    stated, written, unstated, unclear = [], [], [], []
    notes: dict[int, str] = {}
    # Bare numbers count as motion, so that a board's uptime in microseconds is not taken for a date in seconds.
    motion = any(column.role == "axis" or column.name.startswith("column_") for column in columns)
    advice = f"Set `units.time` to {units.examples('time')}"
    for index, values in stamps.items():
        name, scale = columns[index].name, units.size_of(columns[index].unit, "time")
        if not values:
            unclear.append(f"Column {name!r} is not used: {table[index][0]!r} is no number or time of day.")
        elif columns[index].guessed and not _advances(values):
            unclear.append(f"Column {name!r} is not used: it does not advance as a clock does.")
        elif scale := scale or units.configured_size(settings.units, "time"):
            stated.append(_counted(index, scale))
        elif unit := _unit_of_stamps(values, motion=motion):
            unstated.append(_counted(index, TIME_UNITS[unit]))
            notes[index] = (
                f"Column {name!r} states no unit. Only {unit} gives a likely rate. {advice} if that is wrong."
            )
        else:
            unclear.append(f"Column {name!r} states no unit and its values do not tell, so it is not used. {advice}.")
    for index, found in enumerate(table):
        if moment := next(filter(None, (cells.moment(cell) for cell in found if isinstance(cell, str))), None):
            written.append(ClockColumn(index, 1.0, moment[1], written=True))

    def merit(clock: ClockColumn) -> tuple[int, bool]:
        ticks = {cell for cell in table[clock.column] if isinstance(cell, str) == clock.written and cell == cell}
        return len(ticks), not columns[clock.column].guessed

    best = max([*stated, *written, *unstated], key=merit, default=None)
    for note in unclear if not best else [notes[best.column]] if best.column in notes else []:
        stats.note(note)
    return best


def _advances(stamps: list[float]) -> bool:
    steps = [later - earlier for earlier, later in pairwise(stamps)]
    return len(steps) < 3 or sum(step < 0 for step in steps) < sum(step > 0 for step in steps) / 4


def _counted(column: int, scale: float) -> ClockColumn:
    return ClockColumn(
        column, scale, 2**32 * scale if 1e-6 <= scale <= 1e-3 else None
    )  # As millis() and micros() wrap.


def _unit_of_stamps(stamps: list[float], *, motion: bool) -> str | None:
    """Units lie a factor of 1000 apart, so only one gives a date in this century, or a rate of 2 to 2000 Hz."""
    steps = [later - earlier for earlier, later in pairwise(stamps) if later > earlier]
    step = statistics.median_low(steps) if steps else 0.0
    for unit, scale in TIME_UNITS.items():
        if banner.EPOCH_S[0] <= stamps[0] * scale <= banner.EPOCH_S[1] and (step * scale <= 1 or not motion):
            return unit
    if not step or math.isclose(step, 1):  # Seconds, milliseconds and a row counter all step by one.
        return None
    return next((unit for unit, scale in TIME_UNITS.items() if step * scale < 0.5), None)
