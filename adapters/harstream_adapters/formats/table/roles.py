"""What an unfamiliar column is, judged by the words in its name.

Only signal may reach a model. From a label, a clock or a position, it would learn the recording and not the activity.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePath

from harstream_adapters.formats.imu import units
from harstream_adapters.formats.imu.names import Column, sensor_named, split_unit
from harstream_adapters.settings import SourceSettings
from harstream_common.axes import ABBREVIATIONS, words_of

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
            columns[index] = as_clock(column)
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


def as_clock(column: Column) -> Column:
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
    for triple in triples(columns):  # In "x,y,z (g)", the last axis states the unit of all three.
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


def triples(columns: Sequence[Column]) -> list[list[int]]:
    groups: defaultdict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for index, column in enumerate(columns):
        if column.axis and column.role in ("axis", "other"):
            bare = len(split_unit(column.name)[0]) == 1
            groups[("", "") if bare else (column.place, column.sensor)][column.axis] = index
    return [[axes[axis] for axis in "xyz"] for axes in groups.values() if len(axes) == 3]


def unknown_triple(columns: Sequence[Column]) -> list[str]:
    """The names of an x, y and z that nothing shows the sensor of, in a table with no other motion."""
    found = triples(columns)
    return [] if not found or any(columns[x].sensor for x, *_ in found) else [columns[at].name for at in found[0]]


def by_file_name(columns: list[Column], numeric: Sequence[bool], settings: SourceSettings) -> list[Column]:
    """Three bare numbers in a file that is named after a sensor are its axes."""
    signal = [at for at, column in enumerate(columns) if column.role in ("axis", "other") and numeric[at]]
    if len(signal) != 3 or not all(is_unnamed(columns[at]) for at in signal) or ":" in settings.source[2:]:
        return columns
    if not (sensor := sensor_named(PurePath(settings.source).name)):
        return columns
    axes = dict(zip(signal, "xyz", strict=True))
    return [Column(c.name, "axis", "", sensor, axes[at]) if at in axes else c for at, c in enumerate(columns)]


def is_unnamed(column: Column) -> bool:
    return bool(_UNNAMED.fullmatch(column.name))


def is_measured(column: Column) -> bool:
    """Whether its name or its unit shows a physical quantity, which may well drift or stand still."""
    return bool(_MEASURED.search(words_of(column.name)) or (column.unit and not units.size_of(column.unit, "time")))


@lru_cache(maxsize=4096)
def names_node(name: str) -> bool:
    return bool(_NODE.fullmatch(words_of(name)))


def names_clock(column: Column) -> bool:
    return bool(_CLOCK.search(words_of(column.name)))


def is_symbol(column: Column) -> bool:
    return bool(_SYMBOL.fullmatch(words_of(column.name)))
