"""What an unfamiliar column is, judged by the words in its name and by its first values.

Only signal may reach a model. From a label, a clock or a position, it would learn the recording and not the activity.
"""

import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import PurePath
from typing import NamedTuple

from harstream_adapters.formats.imu import units
from harstream_adapters.formats.imu.names import Column, sensor_named, split_unit
from harstream_adapters.formats.table import cells
from harstream_adapters.formats.table.banner import EPOCH_S
from harstream_adapters.formats.table.cells import Cell
from harstream_adapters.formats.table.clocks import MAX_STAMP
from harstream_adapters.settings import SourceSettings
from harstream_common.axes import ABBREVIATIONS, words_of
from harstream_common.schema import GRAVITY

FEWEST_ROWS = 16  # Fewer values show nothing.
ENOUGH_ROWS = 64  # A signal may rise or stand still by chance, but seldom for this long.
_NO_GRAVITY = 0.4  # In any usual unit, gravity is 1 or more.
_LARGE_STAMP = 1e5  # Values this large that only rise are a clock, however uneven their steps.
_AIR_PRESSURES = ((950, 1060), (95_000, 106_000))  # In hPa and in Pa.
LEFT_OUT = "Left out as"
WIDE = 30  # A table of this many bare numbers may be CSI.

_UNNAMED = re.compile(r"column_\d+")
_CLOCK = re.compile(
    r"time|stamp|clock|epoch|elapsed|millis|micros|nanos|zeit|tijd|tiempo|czas|время|时间|時間"
    r"|(?:^|_)(?:t|ts|tick|ticks|date|[mun]?secs?)(?:_|$)"
)
_BOOKKEEPING = re.compile(
    r"(?:^|_)(?:labels?|class|activity|action|gesture|exercise|annotation|category|target|truth|gt|subject|subj"
    r"|user|person|participant|volunteer|patient|trial|session|take|rep|repetition|id|uid|index|idx|seq|sequence|counter"
    r"|lat|latitude|lon|lng|longitude|gps|gnss|location)\d*(?:_|$)"
)
# Among features, "user_load" and "heat_index" are measured, while "user_no" and "room_id" are not.
_QUALIFIER = re.compile(
    r"\d+|no|nr|num|number|code|name|type|true|ground|encoded|row|sample|frame|packet|pkt|msg|record|of|the"
)
_IDENTIFIES = re.compile(r"(?:^|_)(?:labels?|class|annotation|id|uid|idx|seq|latitude|longitude|lat|lon|lng)\d*$|gps")
_SYMBOL = re.compile(r"(?:[^\W\d_]|ch|channel|in|input|val|value|sensor)_?\d*")  # Such as "p", "a0" or "ch2".
_NAVIGATION = re.compile(
    r"(?:^|_)(?:long|alt|altitude|height|speed|velocity|bearing|course|accuracy|satellites|hdop)(?:_|$)"
)
_POSITION = re.compile(r"(?:^|_)(?:lat|latitude|gps|gnss|location)(?:_|$)")
# Beside axes, these only count, describe or repeat them.
_BESIDE_AXES = re.compile(
    r"total$|^a_?t$|(?:^|_)(?:total|magnitude|norm|abs|absolute|resultant|svm|smv|vm|enmo|count|cnt|sample|packet"
    r"|frame|number|num|age|gender|sex|weight|accuracy|status|covariance\d*|battery|hour|minute)(?:_|$)"
)
_MEASURED = re.compile(
    r"temp|press|baro|humid|rssi|heart|light|lux|quat|roll|pitch|yaw|angle|orient|(?:^|_)(?:hr|q[\dwxyz])$"
    r"|(?:^|_)(?:fsr|flex|force|strain|emg|ecg|ppg|eda|gsr|adc|analog|voltage|altitude|distance|co2)\d*(?:_|$)"
)
_NO_MOTION = re.compile(r"pos|orient|euler|angle|quat|attitude|vector|bias|offset|cov|std|mean|var|(?:^|_)q(?:_|$)")
_NODE = re.compile(
    r"(?:(?:src|source|rx)_)?(?:node|device|dev|board|receiver|rx|sensor|esp|esp32|anchor|station|link|antenna|core"
    r"|ip|addr|address|host|src|source|sender|tx)(?:_?(?:id|name|ip|no|num|index|idx))?"
)
_AXIS_WORD = re.compile(r"(?P<before>.*?)(?:(?:^|_)(?P<axis>[xyz])(?:_?axis)?(?P<after>[_\d].*)?|(?P<last>[xyz]))")

Values = Sequence[Cell]


class Judgement(NamedTuple):
    columns: list[Column]
    notes: list[str]  # One for each change.
    doubts: list[str]  # What the values cannot settle, and how it is read for now.


def is_unnamed(column: Column) -> bool:
    return bool(_UNNAMED.fullmatch(column.name))


@lru_cache(maxsize=64)  # A folder of recordings repeats one header.
def by_names(plain: tuple[Column, ...]) -> tuple[Column, ...]:
    """The columns, with a role for those whose names are not among the plain ones but hold a telling word."""
    columns = _with_triples(list(plain))
    axes = Counter(column.axis for column in columns)
    if len(columns) > 2 and axes["y"] > max(axes["x"], axes["z"]):  # A spare y is a label, as in scikit-learn.
        columns = [c._replace(role="bookkeeping", axis="") if c.name == "y" else c for c in columns]
    motion = any(column.role == "axis" for column in columns)
    words = [words_of(split_unit(column.name)[0]) if column.role == "other" else "" for column in columns]
    navigates = any(map(_POSITION.search, words))
    for index, text in enumerate(words):
        column = columns[index]
        if not text or (column.axis and not navigates):
            continue
        if motion and _CLOCK.search(text) and (not column.unit or units.size_of(column.unit, "time")):
            columns[index] = _as_clock(column)
        elif (
            (_BOOKKEEPING.search(text) and (motion or _only_identifies(text)))
            or (navigates and _NAVIGATION.search(text))
            or (motion and _BESIDE_AXES.search(text))
        ):
            columns[index] = column._replace(role="bookkeeping")
    if {"ax", "ay", "az"} <= set(names := [split_unit(c.name)[0] for c in plain]) and {"atotal", "aT"} & set(names):
        # These are Physics Toolbox's names for its linear accelerometer.
        for index in map(names.index, ("ax", "ay", "az")):
            columns[index] = columns[index]._replace(sensor="linacc", unit="m/s^2")
    return tuple(columns)


def _only_identifies(text: str) -> bool:
    words = text.split("_")
    return bool(_IDENTIFIES.search(text)) or all(_BOOKKEEPING.search(w) or _QUALIFIER.fullmatch(w) for w in words)


def _as_clock(column: Column) -> Column:
    stated = (word for word in words_of(column.name).split("_") if len(word) > 1 and units.size_of(word, "time"))
    return column._replace(role="time", unit=column.unit or next(stated, ""), guessed=True)


def _with_triples(columns: list[Column]) -> list[Column]:
    """Three names that differ only in x, y and z are one sensor. Its unit or a word in the names says which."""
    groups: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for index, column in enumerate(columns):
        # The "b" of "f_b_x (m/s^2)" is no magnetic field.
        misfit = column.abbreviated and units.is_unit(column.unit) and not units.size_of(column.unit, column.sensor)
        if (column.role == "other" or misfit) and (match := _AXIS_WORD.fullmatch(words_of(split_unit(column.name)[0]))):
            stem = f"{match['before']}_{(match['after'] or '').strip('_')}".strip("_")
            groups[stem][match["axis"] or match["last"]] = index
    found = {}
    for stem, axes in groups.items():
        if len(axes) == 3 and not _NO_MOTION.search(stem) and not _BOOKKEEPING.search(stem):
            found[stem] = _sensor_of(stem, next(filter(None, (columns[at].unit for at in axes.values())), ""))
    known = [c for at, c in enumerate(columns) if not any(at in groups[stem].values() for stem in found)]
    sensors = Counter(sensor for sensor, *_ in found.values()) + Counter(c.sensor for c in known if c.axis == "x")
    needs_place = max(sensors.values(), default=0) > 1
    for stem, (sensor, place, unit) in found.items():
        for axis, index in groups[stem].items():
            name, own_place = columns[index].name, place if needs_place else ""
            columns[index] = Column(name, "axis" if sensor else "other", unit, sensor, axis, own_place)
    for triple in _triples(columns):  # In "x,y,z (g)", the last axis states the unit of all three.
        if len(stated := [columns[index] for index in triple if columns[index].unit]) == 1:
            for index in triple:
                columns[index] = columns[index]._replace(unit=stated[0].unit, sensor=stated[0].sensor)
    return columns


def _sensor_of(stem: str, unit: str) -> tuple[str, str, str]:
    """The sensor, its place and its unit. The sensor is empty if nothing tells."""
    words = re.findall(r"[^\W\d_]+|\d+", stem)
    fitting = [sensor for sensor in ("acc", "gyro", "mag") if units.size_of(unit, sensor)]
    if sensor := sensor_named(stem):
        rest = [word for word in words if not sensor_named(word) and word not in ("lin", "linear", "angular")]
    elif fitting:
        sensor, rest = fitting[0], [word for word in words if ABBREVIATIONS.get(word) != fitting[0]]
    elif words[:1] in (["a"], ["g"], ["w"], ["m"]):
        sensor, rest = ABBREVIATIONS[words[0]], words[1:]
    else:
        return "", "_".join(words), unit
    unit = unit or next((word for word in rest if units.size_of(word, sensor)), "")
    return sensor, "_".join(word for word in rest if word != unit), unit


def _triples(columns: Sequence[Column]) -> list[list[int]]:
    groups: defaultdict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for index, column in enumerate(columns):
        if column.axis and column.role in ("axis", "other"):
            bare = len(split_unit(column.name)[0]) == 1
            groups[("", "") if bare else (column.place, column.sensor)][column.axis] = index
    return [[axes[axis] for axis in "xyz"] for axes in groups.values() if len(axes) == 3]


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
    numbers = [_numbers(values) for values in table]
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
    sparse = [at for at in signal if not whole[at] and _is_sparse(table[at])]
    for triple in _triples(columns):  # One axis with gaps is damage, and all three are a slower sensor.
        if not set(triple) <= set(sparse):
            sparse = [at for at in sparse if at not in triple]
    if len(sparse) < len(signal):
        leave_out([at for at in sparse if at not in taught], "mostly empty")

    rising = [at for at in candidates() if _may_be_clock(columns[at], numbers[at])]
    if len(rising) < len(signal):
        clocks, unsure = (rising, []) if taught else _clocks_among(rising, columns, table)
        doubt([at for at in unsure if at in clocks], "may be a signal that rises, though read as a clock")
        doubt([at for at in unsure if at not in clocks], "may be a clock, though read as a signal that rises")
        counters = [at for at in clocks if _only_counts(numbers[at]) or settings.rate]
        for at in clocks:
            columns[at] = _as_clock(columns[at])
        leave_out(counters, "a counter or a clock")
    elif not final:
        doubt(rising, "all rise so far")

    unnamed = all(is_unnamed(columns[at]) for at in signal)
    if unnamed:
        pairs = (pair for pair in pairwise(candidates()) if _is_position(*(numbers[at] for at in pair)))
        leave_out(next(pairs, ()), "a position")
    labels = steady = [at for at in candidates() if not _is_measured(columns[at]) and _is_steady(numbers[at])]
    if unnamed and not taught:
        labels = _labels_at_the_edges(candidates(), numbers)
    elif not taught and _triples(columns):
        labels = [at for at in steady if not _SYMBOL.fullmatch(words_of(columns[at].name))]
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
        totals = [at for at in full[3:] if _is_total(numbers, at, full[(end := full.index(at)) - 3 : end])]
    else:
        triples = [triple for triple in _triples(columns) if all(whole[at] for at in triple)]
        totals = [at for at in full if any(_is_total(numbers, at, triple) for triple in triples)]
    leave_out(totals, "the total of three axes")

    for triple in _triples(columns):
        if triple[0] in taught:
            sensor = _as_taught(columns[triple[0]], taught[triple[0]], [numbers[at] for at in triple], settings)
            for at in triple if sensor else ():
                columns[at] = columns[at]._replace(role="axis", sensor=sensor)
        elif all(whole[at] for at in triple) and (change := _by_gravity(columns, triple, numbers, settings, final)):
            notes.append(f"{', '.join(columns[at].name for at in triple)} {change[1]}")
            for at in triple:
                columns[at] = columns[at]._replace(role="axis", sensor=change[0])
    return Judgement(columns, notes, doubts)


def _clocks_among(rising: list[int], columns: list[Column], table: Sequence[Values]) -> tuple[list[int], list[int]]:
    """Those of the rising columns that are read as clocks or counters, and those whose reading is only a guess."""
    if not rising:
        return [], []
    stated = [at for at, column in enumerate(columns) if column.role == "time"]
    numbers = {at: _numbers(table[at]) for at in (*stated, *rising)}
    clocks, unsure = list[int](), list[int]()
    for at in sorted(rising, key=lambda at: numbers[at][0] < EPOCH_S[0]):
        values, bare = numbers[at], is_unnamed(columns[at])
        whole = all(value % 1 == 0 for value in values)
        others = [numbers[one] for one in (*stated, *clocks) if len(numbers[one]) > 1]
        timed = stated or not all(map(_only_counts, others))
        leads = all(is_bookkeeping(found) for found in map(_numbers, table[:at]) if found)
        pressure = any(low < values[0] < high for low, high in _AIR_PRESSURES) and (values[0] > 1e4 or not whole)
        if (
            _CLOCK.search(words_of(columns[at].name))
            or values[0] >= EPOCH_S[0]
            or (_only_counts(values) and whole and (leads or not pressure))
            or any(_keeps_pace(values, other) for other in others if whole or not pressure)
            or (bare and not timed and (not pressure or (whole and leads)))
        ):
            clocks.append(at)
            continue
        unsure.append(at)
        # A log of motion needs a clock, while a table of features does without.
        if not timed and (leads if bare else _triples(columns) and not pressure and (whole or values[0] < 1)):
            clocks.append(at)
    return clocks, unsure


def _keeps_pace(values: Sequence[float], clock: Sequence[float]) -> bool:
    """Whether the values count the same time as the clock, in any unit."""
    span = clock[-1] - clock[0]
    return any(math.isclose(values[-1] - values[0], span * 1000.0**power, rel_tol=0.05) for power in range(-3, 4))


def is_shifted(columns: Sequence[Column], table: Sequence[Values], taught: Mapping[int, str]) -> bool:
    """Whether bare numbers have gained a clock since a model was taught, which gives the later ones other names."""
    numbers = {at: _numbers(table[at]) for at, column in enumerate(columns) if is_unnamed(column)}
    spare = [values for at, values in numbers.items() if at not in taught and values and not is_bookkeeping(values)]
    return bool(spare) and any(numbers.get(at) and _rises(numbers[at], named_so=False) for at in taught)


def _as_taught(first: Column, sensor: str, axes: list[list[float]], settings: SourceSettings) -> str:
    """The sensor that a model knows the triple as, unless that is `linacc` and gravity plainly shows."""
    if sensor != "linacc" or first.sensor == sensor or not all(axes):
        return sensor
    mean = math.hypot(*map(statistics.fmean, axes)) * (_acc_scale(first, settings) or GRAVITY)
    return first.sensor if mean > 0.75 * GRAVITY else sensor


def _acc_scale(first: Column, settings: SourceSettings) -> float:
    """Zero if the unit is not known."""
    return abs(units.size_of(first.unit, "acc") or units.configured_size(settings.units, "acc") or 0)


def with_clocks(columns: Sequence[Column], table: Sequence[Values]) -> list[Column]:
    """The columns, with those that rise as a clock does marked as one. Counters are not."""
    judged = list(columns)
    for at, values in enumerate(table):
        numbers = _numbers(values)
        if (
            columns[at].role == "other"
            and numbers
            and _may_be_clock(columns[at], numbers)
            and not _only_counts(numbers)
        ):
            judged[at] = _as_clock(columns[at])
    return judged


@lru_cache(maxsize=4096)
def names_node(name: str) -> bool:
    return bool(_NODE.fullmatch(words_of(name)))


def takes_turns(name: str, values: Values) -> bool:
    """Whether a column of identifiers keeps returning to an earlier one, as when several devices share a log."""
    identifies = names_node(name) or words_of(name) in ("id", "port") or all(isinstance(cell, str) for cell in values)
    changes = sum(a != b for a, b in pairwise(values))
    return identifies and 1 < len(set(values)) <= min(changes, len(values) / 2) and "" not in values


def unknown_triple(columns: Sequence[Column]) -> list[str]:
    """The names of an x, y and z that nothing shows the sensor of, in a table with no other motion."""
    triples = _triples(columns)
    return [] if not triples or any(columns[x].sensor for x, *_ in triples) else [columns[at].name for at in triples[0]]


def is_bookkeeping(values: Sequence[float]) -> bool:
    """Whether the values are those of a clock, a counter or a label."""
    return _is_steady(values) or _rises(values, named_so=False)


def by_file_name(columns: list[Column], numeric: Sequence[bool], settings: SourceSettings) -> list[Column]:
    """Three bare numbers in a file that is named after a sensor are its axes."""
    signal = [at for at, column in enumerate(columns) if column.role in ("axis", "other") and numeric[at]]
    if len(signal) != 3 or not all(is_unnamed(columns[at]) for at in signal) or ":" in settings.source[2:]:
        return columns
    if not (sensor := sensor_named(PurePath(settings.source).name)):
        return columns
    axes = dict(zip(signal, "xyz", strict=True))
    return [Column(c.name, "axis", "", sensor, axes[at]) if at in axes else c for at, c in enumerate(columns)]


def _numbers(values: Values) -> list[float]:
    return [cell for cell in values if not isinstance(cell, str) and abs(cell) <= MAX_STAMP]


def _may_be_clock(column: Column, values: Sequence[float]) -> bool:
    return not _is_measured(column) and _rises(values, named_so=bool(_CLOCK.search(words_of(column.name))))


def _is_measured(column: Column) -> bool:
    """Whether its name or its unit shows a physical quantity, which may well drift or stand still."""
    return bool(_MEASURED.search(words_of(column.name)) or (column.unit and not units.size_of(column.unit, "time")))


def _is_sparse(values: Values) -> bool:
    """A column that only begins late is not."""
    absent = [cells.is_missing(cell) if isinstance(cell, str) else math.isnan(cell) for cell in values]
    since_first = absent[absent.index(False) :]
    return 3 * sum(since_first) > len(since_first)


def _usual_step(values: Sequence[float]) -> float:
    return statistics.median_low([b - a for a, b in pairwise(values) if b > a] or [0])


def _only_counts(values: Sequence[float]) -> bool:
    return _usual_step(values) == 1 and values[0] < EPOCH_S[0]


def _rises(values: Sequence[float], *, named_so: bool) -> bool:
    """As a clock or a counter does, which may repeat a value, skip some and wrap."""
    steps = [b - a for a, b in pairwise(values)]
    rises, falls = [step for step in steps if step > 0], sum(step < 0 for step in steps)
    if min(values) < 0 or not rises or 16 * len(rises) < len(steps):
        return False
    if 4 * steps.count(1) > 3 * len(steps):
        return True
    if falls > len(steps) // 32:
        return False
    if named_so or min(values) > _LARGE_STAMP:
        return True
    usual = _usual_step(values)
    return 2 * len(rises) >= len(steps) and 4 * sum(0.6 <= step / usual <= 1.6 for step in rises) >= 3 * len(rises)


def _is_steady(values: Sequence[float]) -> bool:
    """Whole numbers that seldom change."""
    changes = sum(a != b for a, b in pairwise(values))
    return all(value >= -1 and value % 1 == 0 for value in values) and changes <= len(values) // 16


def _labels_at_the_edges(signal: list[int], numbers: list[list[float]]) -> list[int]:
    """Labels stand before or after the signal. A steady column within it is a dead axis or a null subcarrier."""
    varying = [at for at in signal if not _is_steady(numbers[at])]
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


def _is_position(*pair: list[float]) -> bool:
    """Degrees of latitude and longitude have many digits, barely change, and are repeated between fixes."""
    return all(
        1 < abs(values[0]) <= 180
        and round(values[0], 4) != values[0]
        and max(values) - min(values) < 0.01
        and 4 * len(set(values)) <= len(values) + 3
        for values in pair
    )


def _is_total(numbers: list[list[float]], column: int, triple: Sequence[int]) -> bool:
    sizes = list(map(math.hypot, *(numbers[at] for at in triple)))
    errors = [abs(total - size) for total, size in zip(numbers[column], sizes, strict=True)]
    # An axis that carries gravity is close to the total too, so the total must be far closer than any axis is.
    nearest = min(sum(abs(size - abs(v)) for v, size in zip(numbers[at], sizes, strict=True)) for at in triple)
    return max(errors) <= 0.02 * max(sizes) and 2 * sum(errors) < nearest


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
