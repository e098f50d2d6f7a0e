"""How people spell a motion sensor's axes, such as `acc_x`, `Gyro Y`, `x_accel` or `wrist_ax`."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

SENSORS = {
    "linacc": r"(?:lin|linear|user)_?acc(?:el|eleration|elerometer)?|线性加速度",
    "gravity": r"grav(?:ity)?|重力",
    "acc": r"(?:total_?|accelerometer_?)?(?:acc|accl|accel|acce|acel|acceleration|accelerometer)|g_?force|加速度计?",
    "gyro": r"gyro?|gyroscope|giro|(?:gyro_?)?rotation(?=_?rate|$)(?:_?rate)?|gyro_?rotation"
    r"|ang(?:ular)?_?(?:vel|velocity|rate)|角速度|陀螺仪",
    "mag": r"mag|magn|magneto|magnetometer|magnetic(?:_?field)?|磁场|磁力计",
}
ABBREVIATIONS = {"a": "acc", "ac": "acc", "gf": "acc", "la": "linacc", "m": "mag", "b": "mag", "h": "mag"}
ABBREVIATIONS |= {"g": "gyro", "gy": "gyro", "w": "gyro", "as": "gyro"}
SENSOR = "(?:" + "|".join(f"(?P<{sensor}>{spellings})" for sensor, spellings in SENSORS.items()) + ")"

_AXIS = r"(?P<axis>[xyz])(?:_?axis|轴)?"
_SUFFIX = r"(?:_(?P<suffix>.+))?"
# These are slow to compile and many streams never need them all, so each is compiled on first use.
_PATTERNS = (
    rf"(?:(?P<place>.+?)_?)??{SENSOR}_?{_AXIS}{_SUFFIX}",
    rf"(?:(?P<place>.+?)_)??{_AXIS}_?{SENSOR}{_SUFFIX}",
    rf"(?:(?P<place>.+?)_)??(?P<short>{'|'.join(ABBREVIATIONS)})_?{_AXIS}{_SUFFIX}",
    rf"{_AXIS}{_SUFFIX}",
)
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


class Spelling(NamedTuple):
    place: str
    sensor: str  # Empty for a bare x, y or z.
    axis: str
    suffix: str  # What follows, which may be a unit.
    abbreviated: bool  # Such as "by" or "hz", which are axes only beside the other two.


@lru_cache(maxsize=4096)
def words_of(name: str) -> str:
    """The words in lower case with underscores between them, also where capitals parted them."""
    return _WORD_BREAK.sub("_", name).strip("_").casefold()


def spellings(words: str) -> Iterator[Spelling]:
    """The ways to read a name as an axis, the likeliest first. It is in lower case, with underscores for gaps."""
    for pattern in _PATTERNS:
        if match := re.fullmatch(pattern, words):
            parts = {key: value for key, value in match.groupdict().items() if value}
            sensor = next((key for key in SENSORS if key in parts), ABBREVIATIONS.get(parts.get("short", ""), ""))
            yield Spelling(parts.get("place", ""), sensor, parts["axis"], parts.get("suffix", ""), "short" in parts)
