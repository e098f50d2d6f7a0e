"""What apps and loggers leave unsaid in their column names, known from their documentation."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePath

from harstream_adapters.formats.imu.names import Column, parse_name, sensor_named
from harstream_adapters.formats.imu.units import size_of
from harstream_adapters.settings import SourceSettings

# Beside axes, these only describe or repeat them.
_BESIDE_AXES = re.compile(
    r"(?i)status|accuracy|n|tgf|gftotal|absolute (?:acceleration|field)? ?\(.*|year|month|day|utc_\w+|battery.*"
)
_SENSOR_LOGGER = {"accelerometer": "linacc", "totalacceleration": "acc", "accelerometeruncalibrated": "acc"}
_SENSORLOG = ("accelerometeracceleration", "motionuseracceleration", "motionrotationrate", "motiongravity")


def names_from_tag(row: Sequence[str]) -> list[str]:
    """I2Cdevlib's sketches have no header, and open each row with "a/g:" or "a/g/m:"."""
    sensors = row[0].removesuffix(":").split("/") if row[0] in ("a/g:", "a/g/m:") else []
    names = ["-", *(sensor + axis for sensor in sensors for axis in "xyz")]
    return names if sensors and len(names) == len(row) else []


def sensor_logger_sensor(name: str, platform: str | None) -> tuple[str, str] | None:
    """The sensor and unit behind one of Sensor Logger's names.

    On iOS, unless the app is told to standardise, accelerations point the other way and the uncalibrated one is in g.
    """
    name = name.casefold()
    sensor = _SENSOR_LOGGER.get(name) or sensor_named(name)
    if sensor in ("gyro", "mag"):
        return sensor, "rad/s" if sensor == "gyro" else "uT"
    if platform == "ios":
        return (sensor, "-g" if name.endswith("uncalibrated") else "-m/s^2") if sensor else None
    return (sensor, "m/s^2" if platform == "android" or name == "totalacceleration" else "") if sensor else None


def is_sensor_logger(columns: Sequence[Column]) -> bool:
    return any(column.name.casefold().replace(" ", "_") == "seconds_elapsed" for column in columns)


def columns_of(names: Sequence[str], preamble: Sequence[str], settings: SourceSettings) -> tuple[Column, ...]:
    columns = _by_app(tuple(names), _has_slashes(preamble), settings.platform, settings.signal or settings.taught)
    if any(column.role == "axis" and not column.sensor for column in columns):
        banner = preamble[-1] if preamble else ""
        return _name_bare_axes(columns, settings.source, banner, settings.platform)
    return columns


@lru_cache(maxsize=64)  # A folder of recordings repeats one header.
def _by_app(
    written: tuple[str, ...], slashes: bool, platform: str | None, wanted: tuple[str, ...]
) -> tuple[Column, ...]:
    columns, names = list(map(parse_name, written)), set(map(str.casefold, written))
    if names & {"sampletimefine", "packetcounter"} or ("counter" in names and slashes):
        columns = [_xsens(column, manager=slashes) for column in columns]
    elif any("angular_velocity" in name for name in names) and any("linear_acceleration" in name for name in names):
        columns = [_ros(column) for column in columns]
    elif "gfx" in names:
        columns = [_physics_toolbox(column) for column in columns]
    elif any(name.startswith(_SENSORLOG) for name in names):
        columns = _sensorlog(columns, platform, wanted)
    elif is_sensor_logger(columns):
        columns = [_sensor_logger(column, platform) for column in columns]
    if any(column.role == "axis" for column in columns):
        columns = [c._replace(role="bookkeeping") if _BESIDE_AXES.fullmatch(c.name) else c for c in columns]
    return tuple(columns)


def _has_slashes(preamble: Sequence[str]) -> bool:
    return any(line.startswith("//") for line in preamble)


def _xsens(column: Column, *, manager: bool) -> Column:
    """MT Manager, which writes // comments, counts time at 10 kHz and turns in rad/s. The DOT app does neither."""
    if column.name.casefold() == "sampletimefine":
        return column._replace(unit="ms/10" if manager else "us")
    if column.role != "axis" or column.unit:
        return column
    if column.place == "free":  # Without gravity, and in the earth's frame.
        return column._replace(place="earth", sensor="linacc", unit="m/s^2")
    units = {"acc": "m/s^2", "gyro": "rad/s" if manager else "deg/s", "mag": "a.u."}
    return column._replace(unit=units.get(column.sensor, ""))


def _ros(column: Column) -> Column:
    """The "linear acceleration" of a sensor_msgs/Imu includes gravity. Its header has the sensor's own time."""
    if column.name.endswith("header.stamp"):
        return column._replace(role="time", unit="ns")
    if re.search(r"header[./]|covariance|orientation", column.name):
        return column._replace(role="bookkeeping")
    if column.sensor not in ("linacc", "gyro"):
        return column
    sensor, unit = ("acc", "m/s^2") if column.sensor == "linacc" else ("gyro", "rad/s")
    place = "" if column.place == "field" else column.place  # rostopic puts "field." before every name.
    return column._replace(sensor=sensor, unit=column.unit or unit, place=place)


def _physics_toolbox(column: Column) -> Column:
    """Its "gF" is in g, and its "a" is without gravity."""
    kinds = {"gf": ("acc", "g"), "a": ("linacc", "m/s^2"), "w": ("gyro", "rad/s"), "b": ("mag", "uT")}
    if column.role != "axis" or not (kind := kinds.get(column.name.casefold().partition(column.axis)[0])):
        return column
    return column._replace(sensor=kind[0], unit=column.unit or kind[1])


def is_unturned_sensorlog(columns: Sequence[Column]) -> bool:
    return any(column.name.casefold().startswith(_SENSORLOG) and _is_in_g(column) for column in columns)


def _is_in_g(column: Column) -> bool:
    return column.sensor != "mag" and column.unit in ("g", "G")


def _sensorlog(columns: list[Column], platform: str | None, wanted: tuple[str, ...]) -> list[Column]:
    """SensorLog puts "motion" before the sensors that iOS has filtered, which matters only beside the raw one.

    A model or `signal` may ask for that name. The signs are the iPhone's, unless `platform` asks for the usual ones.
    """
    raw = {column.sensor for column in columns if not column.place}

    def plain(column: Column) -> Column:
        asked = any(name.startswith(f"motion_{column.sensor}_") for name in wanted)
        if column.place == "motion" and column.sensor not in raw and not asked:
            column = column._replace(place="")
        return column._replace(unit="-g") if platform == "ios" and _is_in_g(column) else column

    return [plain(column) if column.role == "axis" else column for column in columns]


def _sensor_logger(column: Column, platform: str | None) -> Column:
    """In one table of all Sensor Logger's sensors, "accelerometer" is without gravity too."""
    found = sensor_logger_sensor(column.name[:-2], platform) if column.sensor and not column.unit else None
    return column._replace(sensor=found[0], unit=found[1]) if found else column


@lru_cache(maxsize=16)
def _name_bare_axes(columns: tuple[Column, ...], source: str, above: str, platform: str | None) -> tuple[Column, ...]:
    """What x, y and z measure is told by the file's name, a banner ("Gyroscope in degrees/second") or their unit."""
    stem = PurePath(source).name.split(".csv")[0].split(".CSV")[0]
    sensor, unit = sensor_named(stem), ""
    if is_sensor_logger(columns):
        sensor, unit = sensor_logger_sensor(stem, platform) or (None, "")
    elif (banner := re.fullmatch(r"(.+) in (\S+)", above.strip())) and sensor_named(banner[1]):
        sensor, unit = sensor_named(banner[1]), banner[2]

    def named(column: Column) -> Column:
        fitting = [one for one in (sensor, "acc", "gyro", "mag") if one and size_of(column.unit, one)]
        return column._replace(sensor=fitting[0] if fitting else sensor or "", unit=column.unit or unit)

    return tuple(named(column) if column.role == "axis" and not column.sensor else column for column in columns)
