"""What a column's name says about it."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal, NamedTuple

from harstream_adapters.formats.imu.units import QUANTITIES, size_of

_SENSORS = {
    "linacc": r"(?:lin|linear|user)_?acc(?:el|eleration|elerometer)?|线性加速度",
    "gravity": r"grav(?:ity)?|重力",
    "acc": r"(?:total_?|accelerometer_?)?(?:acc|accl|accel|acce|acel|acceleration|accelerometer)|g_?force|加速度计?",
    "gyro": r"gyro?|gyroscope|giro|(?:gyro_?)?rotation(?=_?rate|$)(?:_?rate)?|gyro_?rotation"
    r"|ang(?:ular)?_?(?:vel|velocity|rate)|角速度|陀螺仪",
    "mag": r"mag|magn|magneto|magnetometer|magnetic(?:_?field)?|磁场|磁力计",
}
_ABBREVIATIONS = {"a": "acc", "ac": "acc", "gf": "acc", "la": "linacc", "m": "mag", "b": "mag", "h": "mag"}
_ABBREVIATIONS |= {"g": "gyro", "gy": "gyro", "w": "gyro", "as": "gyro"}

_SENSOR = "(?:" + "|".join(f"(?P<{sensor}>{spellings})" for sensor, spellings in _SENSORS.items()) + ")"
_AXIS = r"(?P<axis>[xyz])(?:_?axis|轴)?"
_SUFFIX = r"(?:_(?P<unit>.+))?"
_PATTERNS = (
    rf"(?:(?P<place>.+?)_?)??{_SENSOR}_?{_AXIS}{_SUFFIX}",
    rf"(?:(?P<place>.+?)_)??{_AXIS}_?{_SENSOR}{_SUFFIX}",
    rf"(?:(?P<place>.+?)_)??(?P<short>{'|'.join(_ABBREVIATIONS)})_?{_AXIS}{_SUFFIX}",
    rf"{_AXIS}{_SUFFIX}",
)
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


def _fold(text: str) -> str:
    return re.sub(r"[\W_]+", "_", text.casefold()).strip("_")


@lru_cache(maxsize=4096)
def parse_name(name: str) -> Column:
    if len(name) > _MAX_NAME:
        return Column(name, "other")
    text, unit = unicodedata.normalize("NFKC", name).strip(), ""
    if match := _BRACKETED.fullmatch(text):
        text, unit = match[1], match[2].strip()
    elif match := re.fullmatch(r"(.*?)(?: in |\s*/\s*| )([^ ]+)", text):  # "Time/s", "acc x in g"
        text, unit = match.groups() if any(size_of(match[2], q) for q in ("time", "acc", "gyro", "mag")) else (text, "")
    text = _fold(text)
    if (match := re.fullmatch(_TIME, text)) and text not in ("t_min", "t_h"):  # Those are temperatures as often.
        unit = unit or match["unit"] or match["bare"] or ""
        if text != "t" or not unit or size_of(unit, "time"):  # "T (°C)" is no clock.
            return Column(name, "time", unit)
    if name in ("-", "#") or re.fullmatch(_BOOKKEEPING, text):
        return Column(name, "bookkeeping")
    for pattern in _PATTERNS:
        if match := re.fullmatch(pattern, text):
            parts = {key: value for key, value in match.groupdict().items() if value}
            sensor = next((key for key in _SENSORS if key in parts), _ABBREVIATIONS.get(parts.get("short", ""), ""))
            suffix = parts.get("unit", "")
            if not suffix or suffix == "raw" or any(size_of(suffix, q) for q in ([sensor] if sensor else _SENSORS)):
                unit = unit or suffix.replace("raw", "")
                return Column(name, "axis", unit, sensor, parts["axis"], parts.get("place", ""), "short" in parts)
    return Column(name, "other")


def sensor_named(text: str) -> str | None:
    """The sensor that a file's name or a line of a banner speaks of, in whole words."""
    match = re.search(rf"(?<![^\W\d_]){_SENSOR}(?:_?uncalibrated)?(?![^\W\d_])", _fold(text[:_MAX_NAME]))
    return match.lastgroup if match else None
