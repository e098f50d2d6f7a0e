"""Units as tools spell them, and their size in ours."""

import math
import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

from harstream_adapters.samples import SensorError
from harstream_common.schema import GRAVITY

MAX_MOTION = 1e8  # Above any motion sensor's raw count.

_ACCELERATION = {
    **dict.fromkeys(("m/s2", "m/s/s", "ms-2", "mps2", "ms2", "mss", "m_s2", "m/sec2"), 1.0),
    **dict.fromkeys(("g", "g's", "gs"), GRAVITY),
    "mg": GRAVITY / 1000,
    "cm/s2": 0.01,
    "ft/s2": 0.3048,
}
_TURNING = {
    **dict.fromkeys(("rad/s", "rad/sec", "rads", "rad_s", "radps", "rads-1"), 1.0),
    **dict.fromkeys(("radians/second", "radians/s", "radians/sec"), 1.0),
    **dict.fromkeys(("deg/s", "deg/sec", "°/s", "o/s", "°/sec", "dps", "deg_s", "degs"), math.pi / 180),
    **dict.fromkeys(("degrees/second", "degrees/s", "degrees/sec"), math.pi / 180),
    "mdps": math.pi / 180_000,
    "rpm": math.pi / 30,
}
_FIELD = {"ut": 1.0, "microtesla": 1.0, "nt": 1e-3, "mt": 1e3, "t": 1e6, "tesla": 1e6}
_FIELD |= {"gauss": 100.0, "g": 100.0, "mgauss": 0.1, "mg": 0.1}
_TIME = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds", "秒"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "millisecond", "milliseconds", "毫秒"), 1e-3),
    **dict.fromkeys(("us", "usec", "micros", "microsecond", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nsec", "nanos", "nanosecond", "nanoseconds"), 1e-9),
    **dict.fromkeys(("min", "minutes"), 60.0),
    **dict.fromkeys(("h", "hours"), 3600.0),
}

# Quantity -> our unit, and the size of each spelling in it.
QUANTITIES = {
    "acc": ("m/s^2", _ACCELERATION),
    "linacc": ("m/s^2", _ACCELERATION),
    "gravity": ("m/s^2", _ACCELERATION),
    "gyro": ("rad/s", _TURNING),
    "mag": ("uT", _FIELD),
    "time": ("s", _TIME),
}
_EXAMPLES = {"gyro": '"deg/s" or "rad/s"', "mag": '"uT" or "gauss"', "time": '"s", "ms", "us" or "ns"'}
_COUNTS = re.compile(r"(.+)/(\d+\.?\d*)")


@lru_cache(maxsize=1024)
def size_of(unit: str, quantity: str) -> float | None:
    """How many of our units `unit` is. "g/16384" is a raw count, and "-g" turns the sign."""
    spelling = unicodedata.normalize("NFKC", unit).casefold().replace("μ", "u").replace("−", "-")
    spelling = re.sub(r"[\s^*·]", "", spelling)
    sign, spelling = (-1.0, spelling[1:]) if spelling.startswith("-") else (1.0, spelling)
    counts = 1.0
    if (match := _COUNTS.fullmatch(spelling)) and 1e-3 < float(match[2]) < 1e10:
        spelling, counts = match[1], float(match[2])
    size = QUANTITIES[quantity][1].get(spelling)
    return size and sign * size / counts


def is_unit(text: str) -> bool:
    return any(size_of(text, quantity) for quantity in QUANTITIES)


def examples(quantity: str) -> str:
    return _EXAMPLES.get(quantity, '"g" or "m/s^2"')


def configured_size(units: Mapping[str, str], quantity: str) -> float | None:
    """What the `units` setting says of a quantity. Its "acc" covers the other accelerations too."""
    unit = units.get(quantity) or (units.get("acc") if quantity in ("linacc", "gravity") else None)
    return size_of(unit, quantity) if unit else None


def check_units(units: Mapping[str, str]) -> None:
    for quantity, unit in units.items():
        if quantity not in QUANTITIES:
            raise SensorError(f"`units` has the key {quantity!r}, which is not one of {', '.join(QUANTITIES)}")
        if not (size := size_of(unit, quantity)) or (quantity == "time" and size < 0):
            raise SensorError(f"`units.{quantity}` is {unit!r}, which is not a unit such as {examples(quantity)}")
