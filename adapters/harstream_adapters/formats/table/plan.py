"""Which of a table's columns are the clock and the channels, and how to bring them to our names and units."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.formats.imu import conventions, units
from harstream_adapters.formats.imu.names import Column, parse_name
from harstream_adapters.formats.table import cells
from harstream_adapters.samples import DecodeStats, Rows
from harstream_adapters.settings import SourceSettings

MAX_VALUE = 1e15  # Squares of such values still add up in float32.
_MAX_STAMP = 1e19
_EPOCH_S = (1e9, 4e9)  # The years 2001 to 2096.
_TIME_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}

Cell = float | str  # A number, or the text that is none.


class _Channel(NamedTuple):
    column: int
    name: str
    scale: float = 1.0
    limit: float = MAX_VALUE


class _Clock(NamedTuple):
    column: int
    scale: float
    period_s: float | None = None
    written: bool = False  # As text, such as 2024-01-02T10:00:00.


class ColumnPlan:
    """Made from the names and the first rows."""

    def __init__(
        self,
        names: Sequence[str],
        rows: list[list[Cell]],
        preamble: Sequence[str],
        settings: SourceSettings,
        stats: DecodeStats,
    ) -> None:
        self._stats = stats
        columns = conventions.apply_conventions([parse_name(name) for name in names], preamble, settings)
        table = list(zip(*rows, strict=True))
        numeric = tuple(_is_numeric(column, values) for column, values in zip(columns, table, strict=True))
        channels, notes = _choose_channels(tuple(columns), numeric, tuple(settings.units.items()))
        for note in notes:
            stats.note(note)
        stats.stated_rate_hz = conventions.stated_rate_hz(preamble) or stats.stated_rate_hz
        self._clock = _choose_clock(columns, table, settings, stats)
        self.names = tuple(names)
        self.channels = tuple(channel.name for channel in channels)
        # The columns that `rows` takes, in its order: the channels, then the clock.
        self.used = [channel.column for channel in channels]
        self.written_clock = self._clock.column if self._clock and self._clock.written else None
        scale, limit = [channel.scale for channel in channels], [channel.limit for channel in channels]
        if self._clock:
            self.used.append(self._clock.column)
            scale.append(self._clock.scale)
            limit.append(_MAX_STAMP)
        self._scale, self._limit = np.array([scale]), np.array([limit])

    def rows(self, table: NDArray[np.float64]) -> list[Rows]:
        sound = np.abs(table) <= self._limit
        if np.count_nonzero(sound) < sound.size:
            unsound = table[~sound.all(axis=1)]
            not_finite = int(np.count_nonzero(~np.isfinite(unsound).all(axis=1)))
            self._stats.dropped += Counter(not_finite=not_finite, absurd=len(unsound) - not_finite)
            if not self._stats.first_fault:
                name = self.names[self.used[int(np.argwhere(~sound)[0, 1])]]
                self._stats.first_fault = f"column {name!r} has values that are missing, infinite or absurdly large"
            if not len(table := table[sound.all(axis=1)]):
                return []
        self._stats.packets += len(table)
        table = table * self._scale
        if self._clock:
            return [Rows(self.channels, table[:, :-1].astype(np.float32), table[:, -1], self._clock.period_s)]
        return [Rows(self.channels, table.astype(np.float32), None)]


def needs_more_rows(names: Sequence[str], row: list[Cell], settings: SourceSettings) -> bool:
    """Whether one row leaves open which columns hold numbers, or the clock's unit."""
    columns = [parse_name(name) for name in names]
    if any(isinstance(cell, str) and c.role in ("axis", "other") for c, cell in zip(columns, row, strict=True)):
        return True
    clocks = [c for c, cell in zip(columns, row, strict=True) if c.role == "time" and not isinstance(cell, str)]
    return bool(clocks) and "time" not in settings.units and not any(units.size_of(c.unit, "time") for c in clocks)


def _is_numeric(column: Column, values: Sequence[Cell]) -> bool:
    words = [value for value in values if isinstance(value, str)]
    if not words:
        return True
    strange = sum(not cells.is_missing(word) for word in words)
    if len(words) == len(values):  # An axis is kept, so that its rows are refused with the cause.
        return column.role == "axis" and not column.abbreviated and strange > 0
    return column.role == "axis" or 2 * strange <= len(values)


@lru_cache(maxsize=64)  # A folder of recordings repeats one header.
def _choose_channels(
    columns: tuple[Column, ...], numeric: tuple[bool, ...], configured: tuple[tuple[str, str], ...]
) -> tuple[list[_Channel], list[str]]:
    axes = Counter((column.place, column.sensor) for column in columns if column.abbreviated)
    groups: dict[object, list[_Channel]] = {}
    ignored, unitless = [], []
    for index, column in enumerate(columns):
        if column.role in ("time", "bookkeeping") or not numeric[index]:
            if column.role != "time" and column.name not in ("", "-"):
                ignored.append(column.name)
        elif column.role == "other" or (column.abbreviated and axes[column.place, column.sensor] < 3):
            groups[index] = [_Channel(index, column.name or f"column_{index + 1}")]
        else:
            channel, unit_known = _axis_channel(index, column, dict(configured))
            groups.setdefault((column.place, column.sensor), []).append(channel)
            if not unit_known:
                unitless.append(column.sensor)
    channels = [channel for group in groups.values() for channel in sorted(group, key=lambda one: one.name)]
    uses = Counter(channel.name for channel in channels)
    channels = [c if uses[c.name] == 1 else c._replace(name=f"{c.name} #{c.column + 1}") for c in channels]
    notes = [_unit_note(sensor, columns) for sensor in dict.fromkeys(unitless)]
    if ignored:
        notes.append(f"Not used as signal: {', '.join(ignored)}.")
    return channels, notes


def _axis_channel(index: int, column: Column, configured: dict[str, str]) -> tuple[_Channel, bool]:
    name = "_".join(filter(None, (column.place, column.sensor, column.axis)))
    sensor = column.sensor
    if sensor and (scale := units.size_of(column.unit, sensor) or units.configured_size(configured, sensor)):
        return _Channel(index, f"{name} ({units.QUANTITIES[sensor][0]})", scale, units.MAX_MOTION), True
    return _Channel(index, f"{name} ({column.unit})" if column.unit else name), bool(column.unit)


def _unit_note(sensor: str, columns: Sequence[Column]) -> str:
    if not sensor:
        return 'Nothing says what x, y and z measure. Name them with `columns`, as in "acc_x (g)".'
    if conventions.is_sensor_logger(columns):
        return (
            f"The sign and unit of {sensor} depend on the phone, so its values are used as they are. "
            'Keep Metadata.csv beside the file, or set `platform` to "ios" or "android".'
        )
    return (
        f"The unit of {sensor} is not stated, so its values are used as they are. "
        f"Set `units.{sensor}` to {units.examples(sensor)} to share a model with other sensors."
    )


def _choose_clock(
    columns: list[Column], table: list[tuple[Cell, ...]], settings: SourceSettings, stats: DecodeStats
) -> _Clock | None:
    """A count with a stated unit is best, then a written time, then a count whose unit must be worked out."""
    stamps = {
        index: [value for value in table[index] if not isinstance(value, str) and abs(value) <= _MAX_STAMP]
        for index, column in enumerate(columns)
        if column.role == "time"
    }
    counts = [index for index, values in stamps.items() if values]
    for index in counts:
        if scale := units.size_of(columns[index].unit, "time") or units.configured_size(settings.units, "time"):
            return _counted(index, scale)
    for index, values in enumerate(table):
        for value in values:
            if isinstance(value, str) and (found := cells.moment(value)):
                return _Clock(index, 1.0, found[1], written=True)
    for index in counts:
        name = columns[index].name
        advice = f"Set `units.time` to {units.examples('time')}"
        if unit := _unit_of_stamps(stamps[index], motion=any(column.role == "axis" for column in columns)):
            stats.note(f"Column {name!r} states no unit. Only {unit} gives a likely rate. {advice} if that is wrong.")
            return _counted(index, _TIME_UNITS[unit])
        stats.note(f"Column {name!r} states no unit and its values do not tell, so it is not used. {advice}.")
    for index in stamps.keys() - counts:
        stats.note(f"Column {columns[index].name!r} is not used: {table[index][0]!r} is no number or time of day.")
    return None


def _counted(column: int, scale: float) -> _Clock:
    return _Clock(column, scale, 2**32 * scale if 1e-6 <= scale <= 1e-3 else None)  # As millis() and micros() wrap.


def _unit_of_stamps(stamps: list[float], *, motion: bool) -> str | None:
    """Units lie a factor of 1000 apart, so only one gives a date in this century, or a rate of 2 to 2000 Hz."""
    steps = [later - earlier for earlier, later in pairwise(stamps) if later > earlier]
    step = statistics.median_low(steps) if steps else 0.0
    for unit, scale in _TIME_UNITS.items():
        if _EPOCH_S[0] <= stamps[0] * scale <= _EPOCH_S[1] and (step * scale <= 1 or not motion):
            return unit
    if not step or math.isclose(step, 1):  # Seconds, milliseconds and a row counter all step by one.
        return None
    return next((unit for unit, scale in _TIME_UNITS.items() if step * scale < 0.5), None)
