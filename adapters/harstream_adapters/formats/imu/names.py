"""What a column's name says about it."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal, NamedTuple

from harstream_adapters.formats.imu.units import QUANTITIES, is_unit, size_of
from harstream_common.axes import SENSOR, SENSORS, spellings

_TIME = (
    r"(?:(?:unix|epoch|utc|host|device|sensor|system|sample|logging|rel|relative|elapsed|arduino|chip|local)_?)?"
    r"(?:t|ts|time|time_?stamp|date_?time|date|epoch?|elapsed|uptime|stamp|zeit|temps|tempo|tiempo|时间戳?|时刻|日期"
    rf"|time_?fine|time_?elapsed|time_?since_?start)(?:(?:(?<!^t)|_)_?(?P<unit>{'|'.join(QUANTITIES['time'][1])}))?"
    r"|(?P<bare>seconds?|secs?|ms|millis|milliseconds|us|micros|microseconds|nanos)(?:_?elapsed)?"
)
_BOOKKEEPING = (
    r"(?:(?:packet|sample|frame|row|seq|sequence)_?)(?:counter|count|index|idx|id|no|nr|num|number)?"
    r"|counter|index|idx|id|no|nr|samples|unnamed_0|numero_amostra|amostra|序号|编号"
    r"|label|labels|class|activity|activity_?id|subject|subject_?id|标签|类别"
)
_BRACKETED = re.compile(r"(.*?)\s*[(\[]([^()\[\]]*)[)\]]")
_MAX_NAME = 200


class Column(NamedTuple):
    name: str  # As written.
    role: Literal["axis", "time", "bookkeeping", "other"]
    unit: str = ""
    sensor: str = ""  # Empty for a bare x, y or z.
    axis: str = ""
    place: str = ""
    abbreviated: bool = False  # Such as "by" or "hz", which are axes only beside the other two.
    guessed: bool = False  # A clock that no plain name shows.


def _fold(text: str) -> str:
    return re.sub(r"[\W_]+", "_", text.casefold()).strip("_")


@lru_cache(maxsize=4096)
def split_unit(name: str) -> tuple[str, str]:
    """The name without its unit, and that unit, which is empty if none is stated."""
    text = unicodedata.normalize("NFKC", name[:_MAX_NAME]).strip()
    if match := _BRACKETED.fullmatch(text):
        return match[1], match[2].strip()
    match = re.fullmatch(r"(.*?)(?: in |\s*/\s*| )([^ ]+)", text)  # "Time/s", "acc x in g"
    return (match[1], match[2]) if match and is_unit(match[2]) else (text, "")


@lru_cache(maxsize=4096)
def parse_name(name: str) -> Column:
    if len(name) > _MAX_NAME:
        return Column(name, "other")
    text, unit = split_unit(name)
    text = _fold(text)
    if (match := re.fullmatch(_TIME, text)) and text not in ("t_min", "t_h"):  # Those are temperatures as often.
        unit = unit or match["unit"] or match["bare"] or ""
        if text != "t" or not unit or size_of(unit, "time"):  # "T (°C)" is no clock.
            return Column(name, "time", unit)
    if name in ("-", "#") or re.fullmatch(_BOOKKEEPING, text):
        return Column(name, "bookkeeping")
    for place, sensor, axis, suffix, abbreviated in spellings(text):
        if not suffix or suffix == "raw" or any(size_of(suffix, q) for q in ([sensor] if sensor else SENSORS)):
            return Column(name, "axis", unit or suffix.replace("raw", ""), sensor, axis, place, abbreviated)
    return Column(name, "other", unit)


def sensor_named(text: str) -> str | None:
    """The sensor that a file's name or a line of a banner speaks of, in whole words."""
    match = re.search(rf"(?<![^\W\d_]){SENSOR}(?:_?uncalibrated)?(?![^\W\d_])", _fold(text[:_MAX_NAME]))
    return match.lastgroup if match else None
