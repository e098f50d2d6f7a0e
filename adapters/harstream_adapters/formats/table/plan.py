"""Which of a table's columns are the clock and the channels, and how to bring them to our names and units."""

import math
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from harstream_adapters.formats.imu import conventions, units
from harstream_adapters.formats.imu.names import Column, parse_name
from harstream_adapters.formats.nodes import NodeFilter
from harstream_adapters.formats.table import banner, cells, judgement, ranges, roles
from harstream_adapters.formats.table.cells import Cell
from harstream_adapters.formats.table.clocks import MAX_STAMP, TIME_UNITS, ClockColumn, choose_clock
from harstream_adapters.formats.table.tags import Tags
from harstream_adapters.samples import DecodeStats, Rows
from harstream_adapters.settings import SourceSettings
from harstream_common.schema import schema_of

MAX_VALUE = 1e15  # Squares of such values still add up in float32.
_UNUSED = "Not used as signal: "
SAMPLE_ROWS = 4  # Enough to tell rows from a banner, a column of text from a gap, and a clock's step.


class _Channel(NamedTuple):
    column: int
    name: str
    scale: float = 1.0
    limit: float = MAX_VALUE


class ColumnPlan:
    """Made from the names and the first rows. `judge` lets the values overrule names that the user did not give."""

    def __init__(
        self,
        names: Sequence[str],
        rows: list[list[Cell]],
        preamble: Sequence[str],
        settings: SourceSettings,
        stats: DecodeStats,
        tags: Tags | None = None,
        *,
        judge: bool = False,
    ) -> None:
        self._stats, self.names, self.tags = stats, tuple(names), tags
        self.tagged = tags.among(names) if tags else []
        table = list(zip(*rows, strict=True))
        if (node := _node_column(names, table, settings, self.tagged)) is not None:  # It is read as one more tag.
            self.tags, self.tagged = tags or Tags((), stats), [*self.tagged, node]
        self._nodes = None if node is None else NodeFilter(settings.node, stats)
        plain = conventions.columns_of(
            ["-" if at in self.tagged else n for at, n in enumerate(names)], preamble, settings
        )
        columns, notes, doubts = list(roles.by_names(plain)), list[str](), list[str]()
        taught = _taught_columns(columns, settings, self.tagged) if judge else {}
        if taught and len(rows) >= judgement.FEWEST_ROWS and judgement.is_shifted(columns, table, taught):
            taught, settings = {}, replace(settings, signal=None)
        if judge and (taught or len(rows) >= judgement.FEWEST_ROWS):
            columns, notes, doubts = judgement.by_values(columns, table, settings, taught)
        numeric = tuple(_is_numeric(column, values) for column, values in zip(columns, table, strict=True))
        if judge:
            columns = roles.by_file_name(columns, numeric, settings)
        configured = tuple(settings.units.items())
        channels, remarks = _choose_channels(tuple(columns), numeric, configured)
        if settings.signal:
            plainly = _choose_channels(plain, (True,) * len(plain), configured)[0]
            channels, notes = _wanted_channels(settings, roles.by_names(plain), [*channels, *plainly], self.tagged)
            taken = {channel.column for channel in channels}
            columns = [
                c._replace(role="other") if at in taken and c.role == "time" else c for at, c in enumerate(columns)
            ]
            remarks = [remark for remark in remarks if not remark.startswith(_UNUSED)]
        elif doubts:
            named = shlex.quote(",".join(ranges.abridged([channel.name for channel in channels])))
            stats.doubt = (
                f"{'; '.join(doubts)}; say which are signal with `signal` (now --signal {named}), "
                "or name every column with `columns`"
            )
        elif judge and not taught and (unknown := ", ".join(roles.unknown_triple(columns))):
            stats.doubt = (
                f'nothing says what {unknown} measure; name them with `columns`, as in "acc_x (g)", '
                "or keep them as plain numbers with `signal`"
            )
        for note in (*notes, *remarks):
            stats.note(note)
        stats.stated_rate_hz = banner.stated_rate_hz(preamble) or stats.stated_rate_hz
        table = [() if at in self.tagged else values for at, values in enumerate(table)]
        self._clock = choose_clock(columns, table, settings, stats)
        self.as_setting = _as_setting(columns, channels, self._clock)
        if channels and tags:
            channels = [*channels, *map(_Channel, self.tagged, tags.channels)]
        self.channels = tuple(channel.name for channel in channels)
        if node is not None:
            channels = [*channels, _Channel(node, "")]
        # The columns that `rows` takes, in its order: the channels, the tags, the node, then the clock.
        self.used = [channel.column for channel in channels]
        self.written_clock = self._clock.column if self._clock and self._clock.written else None
        scale, limit = [channel.scale for channel in channels], [channel.limit for channel in channels]
        if self._clock:
            self.used.append(self._clock.column)
            scale.append(self._clock.scale)
            limit.append(MAX_STAMP)
        self._scale, self._limit = np.array([scale]), np.array([limit])

    def rows(self, table: NDArray[np.float64]) -> list[Rows]:
        sound = np.abs(table) <= self._limit
        if np.count_nonzero(sound) < sound.size:
            unsound = table[~sound.all(axis=1)]
            not_finite = int(np.count_nonzero(~np.isfinite(unsound).all(axis=1)))
            self._stats.dropped += Counter(not_finite=not_finite, absurd=len(unsound) - not_finite)
            if not self._stats.first_fault:
                place = int(np.argwhere(~sound)[0, 1])
                name = self.names[self.used[place]]
                fix = "; to do without it, name the others with `signal`" if place < len(self.channels) else ""
                self._stats.first_fault = (
                    f"column {name!r} has values that are missing, infinite or absurdly large{fix}"
                )
            if not len(table := table[sound.all(axis=1)]):
                return []
        self._stats.packets += len(table)
        if self._nodes and not len(table := self._of_one_node(self._nodes, table)):
            return []
        table, width = table * self._scale, len(self.channels)
        if self._clock:
            return [Rows(self.channels, table[:, :width].astype(np.float32), table[:, -1], self._clock.period_s)]
        return [Rows(self.channels, table[:, :width].astype(np.float32), None)]

    def count_damage(self, cause: str) -> None:
        self._stats.dropped["damaged"] += 1
        self._stats.first_fault = self._stats.first_fault or cause

    def _of_one_node(self, nodes: NodeFilter, table: NDArray[np.float64]) -> NDArray[np.float64]:
        codes, kept = table[:, len(self.channels)], np.zeros(len(table), np.bool_)
        for code, count in Counter(codes.tolist()).items():
            if nodes.keeps(self._stats.tag_cells[int(code)].upper().replace(":", "-"), count):
                kept |= codes == code
            else:
                self._stats.dropped["other_sender"] += count
        return table[kept]


def _node_column(
    names: Sequence[str], table: list[tuple[Cell, ...]], settings: SourceSettings, tagged: list[int]
) -> int | None:
    """The column that tells apart several devices whose rows take turns, or among which `node` chooses."""
    for at, name in enumerate(names):
        if at in tagged or not roles.names_node(name) or name in (settings.signal or ()):
            continue
        # In a table with no axes, a column called "sensor" may well be a signal.
        if settings.node or (judgement.takes_turns(name, table[at]) and any(parse_name(one).axis for one in names)):
            return at
    return None


def needs_more_rows(
    names: Sequence[str], rows: list[list[Cell]], preamble: Sequence[str], settings: SourceSettings, *, judge: bool
) -> bool:
    """Whether the rows so far leave open which columns are signal, which is the clock, or the clock's unit."""
    if len(rows) >= judgement.ENOUGH_ROWS:
        return False
    columns, table = roles.by_names(conventions.columns_of(names, preamble, settings)), list(zip(*rows, strict=True))
    clocks = [(c, values) for c, values in zip(columns, table, strict=True) if c.role == "time"]
    if len(rows) < SAMPLE_ROWS:
        for column, cell in zip(columns, rows[0], strict=True):
            # A magnetometer is often slower than the other sensors, and leaves its cells empty.
            if judge and (
                column.role == "other" or roles.names_node(column.name) or (column.sensor == "mag" and len(names) > 5)
            ):
                return True
            if column.role in ("axis", "other") and (isinstance(cell, str) or math.isnan(cell)):
                return True
        if len(clocks) > 1:
            return True
        for column, (first, *_) in clocks:
            if isinstance(first, str):
                if not cells.moment(first):
                    return True
            elif not math.isfinite(first) or not ("time" in settings.units or units.size_of(column.unit, "time")):
                return True
    elif any(not c.unit and len(set(values)) == 1 and not isinstance(values[0], str) for c, values in clocks[:1]):
        return True  # The clock has not ticked yet, so its step is unknown.
    if not judge:
        return False
    # A model's columns are in no doubt, but it takes as many rows to tell that bare numbers have not shifted.
    taught = {} if roles.is_unnamed(columns[0]) else _taught_columns(columns, settings, ())
    judged, _, doubts = judgement.by_values(columns, table, settings, taught, final=False)
    if judged == list(columns) and not doubts:
        return False
    # A count before whole sensors of three axes is so usual that fewer rows are enough to show it.
    usual = len(names) in (4, 7, 10) and roles.is_unnamed(judged[0]) and judged[0].guessed
    return not (usual and len(rows) >= judgement.FEWEST_ROWS)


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
    if conventions.is_unturned_sensorlog(columns):
        notes.append('Accelerations have the iPhone\'s sign. Set `platform` to "ios" to share a model with Android.')
    if ignored:
        notes.append(f"{_UNUSED}{', '.join(ignored)}.")
    return channels, notes


def _wanted_channels(
    settings: SourceSettings, columns: Sequence[Column], usual: list[_Channel], tagged: list[int]
) -> tuple[list[_Channel], list[str]]:
    """The channels that `signal` names, each from the column that can be read as it, and a note on any other."""
    found = _offered_channels(settings, columns, usual, tagged)
    found = {re.sub(r" \(.*\)$", "", name): one for name, one in found.items()} | found
    wanted = dict.fromkeys(ranges.expanded(settings.signal or ()))
    missing = [name for name in wanted if name.casefold() not in found]
    notes = [f"No column gives these channels of `signal`: {', '.join(missing)[:200]}."] if missing else []
    return list(dict.fromkeys(found[name.casefold()] for name in wanted if name not in missing)), notes


def _taught_columns(columns: Sequence[Column], settings: SourceSettings, tagged: Sequence[int]) -> dict[int, str]:
    """The columns that can be read as a model's channels, each with the sensor that the model knows it as."""
    if not settings.taught:
        return {}
    usual = _choose_channels(tuple(columns), (True,) * len(columns), tuple(settings.units.items()))[0]
    found = _offered_channels(settings, columns, usual, tagged)
    sensors = {settings.taught[at]: one.sensor for one in schema_of(settings.taught).triads for at in one.columns}
    taught: dict[int, str] = {}
    for name in settings.taught:
        if channel := found.get(name.casefold()):
            column = columns[channel.column]
            # An `acc` beside gravity gives `linacc` by subtraction, and is not one itself.
            derived = any(other.sensor == "gravity" and other.place == column.place for other in columns)
            keeps = channel.column in taught or (derived and column.sensor)
            taught[channel.column] = column.sensor if keeps else sensors.get(name, column.sensor)
    return taught


def _offered_channels(
    settings: SourceSettings, columns: Sequence[Column], usual: list[_Channel], tagged: Sequence[int]
) -> dict[str, _Channel]:
    """Every channel that a column can be read as, by its name in lower case."""
    offered = [*usual, *(_Channel(at, name) for at, c in enumerate(columns) for name in (c.name, f"column_{at + 1}"))]
    for at, column in enumerate(columns):
        if column.axis and column.sensor in ("", "acc"):  # Only the values tell these apart.
            offered += [_axis_channel(at, column._replace(sensor=one), settings.units)[0] for one in ("acc", "linacc")]
    return {one.name.casefold(): one for one in reversed(offered) if one.column not in tagged}


def _as_setting(columns: list[Column], channels: list[_Channel], clock: ClockColumn | None) -> tuple[str, ...]:
    """The names as `columns` would give them, so that a column with no name keeps the role it was judged to have."""
    judged = {channel.column: channel.name for channel in channels}
    if clock:
        unit = next((f" ({unit})" for unit, scale in TIME_UNITS.items() if scale == clock.scale), "")
        judged[clock.column] = "time" if clock.written else f"time{unit}"
    return tuple(judged.get(at, "-") if roles.is_unnamed(c) else c.name for at, c in enumerate(columns))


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
