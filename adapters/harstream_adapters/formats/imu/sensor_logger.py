"""The `sensor_logger` format: the JSON messages that the Sensor Logger app pushes, one to a line or a request."""

import math
import re
from collections import defaultdict

import msgspec
import numpy as np

from harstream_adapters.formats.imu import conventions, units
from harstream_adapters.formats.imu.merge import Merger
from harstream_adapters.samples import DecodeStats, Rows
from harstream_adapters.settings import SourceSettings

MAX_MESSAGE_BYTES = 4 << 20
_SETTLING_S = 0.5  # Sensors start one after another. Waiting this long spares most restarts.
_MAX_WAITING = 50_000  # Readings kept while a sensor is awaited.
# In order of preference, where two measure the same.
_SENSORS = (
    *("totalacceleration", "accelerometeruncalibrated", "accelerometer", "gravity"),
    *("gyroscope", "gyroscopeuncalibrated", "magnetometer", "magnetometeruncalibrated"),
)

Readings = dict[str, list[tuple[float, float, float, float]]]  # By name: time, x, y, z.


class _Reading(msgspec.Struct):
    name: str
    time: float = 0.0  # Nanoseconds.
    values: msgspec.Raw = msgspec.Raw(b"null")
    accuracy: float | None = None


class _Axes(msgspec.Struct):
    x: float
    y: float
    z: float


class _Message(msgspec.Struct, rename="camel"):
    payload: list[_Reading]
    session_id: str = ""


_decode_message = msgspec.json.Decoder(_Message, strict=False).decode  # Some versions write the time as a string.
_decode_axes = msgspec.json.Decoder(_Axes, strict=False).decode


def recognises(head: bytes) -> bool:
    return b'"payload"' in head and b'"messageId"' in head and bool(re.search(rb'"payload"\s*:\s*\[', head))


class Decoder:
    def __init__(self, settings: SourceSettings) -> None:
        self.stats = DecodeStats()
        self._settings = settings
        self._partial = bytearray()
        self._session: str | None = None
        self._heard: set[str] = set()  # The session's sensors.
        self._restart = False
        self._begin()

    def _begin(self) -> None:
        self._waiting: Readings = defaultdict(list)
        self._unmerged = 0
        self._android = False
        self._merger: Merger | None = None
        self._scales: dict[str, float] = {}

    def feed(self, data: bytes, *, boundary: bool = False) -> list[Rows]:
        runs = []
        *ended, rest = (data.replace(b"\r", b"\n") + (b"\n" if boundary else b"")).split(b"\n")
        for piece in ended:
            line, self._partial = self._partial + piece, bytearray()
            if line.strip():
                runs += self._read(line)
        self._partial += rest[: MAX_MESSAGE_BYTES + 1 - len(self._partial)]
        return runs

    def finish(self) -> list[Rows]:
        return self.feed(b"", boundary=True) + self._merge()

    def _read(self, line: bytearray) -> list[Rows]:
        try:
            message = _decode_message(line if len(line) <= MAX_MESSAGE_BYTES else b"")
        except (ValueError, RecursionError) as cause:
            self.stats.dropped["damaged"] += 1
            self.stats.first_fault = self.stats.first_fault or f"a message is not Sensor Logger's JSON: {cause}"
            return []
        if not (readings := [reading for reading in message.payload if reading.name.casefold() in _SENSORS]):
            if not self.stats.packets:
                self.stats.first_fault = "the messages hold no motion sensor; turn on the accelerometer and record"
            return []
        if not self.stats.packets:
            self.stats.first_fault = None
        if message.session_id != self._session or self._unmerged > _MAX_WAITING:
            self._restart, self._session, self._heard = self._session is not None, message.session_id, set()
            self._begin()
        if new := {reading.name.casefold() for reading in readings} - self._heard:
            self._heard |= new
            if self._merger:
                self._restart = True
                self._begin()
        for reading in readings:
            self._keep(reading)
        times = [row[0] for rows in self._waiting.values() for row in rows]
        return self._merge() if self._merger or (times and max(times) - min(times) >= _SETTLING_S) else []

    def _keep(self, reading: _Reading) -> None:
        try:
            axes = _decode_axes(reading.values)
        except ValueError:
            self.stats.dropped["damaged"] += 1
            return
        self.stats.packets += 1
        if not (math.hypot(axes.x, axes.y, axes.z) <= units.MAX_MOTION and 0 <= reading.time < 1e19):
            self.stats.dropped["absurd"] += 1
            return
        self._android |= reading.accuracy is not None  # Only Android reports it.
        self._unmerged += 1
        self._waiting[reading.name.casefold()].append((reading.time / 1e9, axes.x, axes.y, axes.z))

    def _merge(self) -> list[Rows]:
        if not self._waiting:
            return []
        merger = self._merger = self._merger or self._choose_sensors()
        for index, (name, scale) in enumerate(self._scales.items()):
            rows = sorted(row for row in self._waiting[name] if row[0] > merger.latest(index))
            if late := len(self._waiting[name]) - len(rows):
                self.stats.dropped["out_of_order"] += late
            table = np.array(rows).reshape(-1, 4)
            merger.add(index, table[:, 0], (table[:, 1:] * scale).astype(np.float32))
        self._waiting.clear()
        runs = [Rows(run.channels, run.values, run.time, restart=self._restart) for run in merger.take()]
        if runs:
            self._restart, self._unmerged = False, 0
        return runs

    def _choose_sensors(self) -> Merger:
        platform = self._settings.platform or self._platform_shown()
        channels: dict[str, tuple[str, ...]] = {}
        for name in _SENSORS:
            sensor, unit = conventions.sensor_logger_sensor(name, platform) or ("", "")
            if name in self._heard and sensor not in channels:
                self._scales[name] = units.size_of(unit, sensor) or 1.0
                suffix = f" ({units.QUANTITIES[sensor][0]})" if unit else ""
                channels[sensor] = tuple(f"{sensor}_{axis}{suffix}" for axis in "xyz")
                if not unit:
                    self.stats.note(
                        f"The sign of {sensor} depends on the phone, so its values are used as they are. "
                        'Set `platform` to "ios", or to "android" (also for an iPhone that standardises units).'
                    )
        return Merger(list(channels.values()))

    def _platform_shown(self) -> str | None:
        if self._android or "totalacceleration" in self._heard:
            return "android"
        if rows := self._waiting.get("accelerometeruncalibrated"):  # Gravity is 1 on iOS, and 9.8 on Android.
            return "ios" if np.median([math.hypot(*row[1:]) for row in rows]) < 4 else "android"
        return None
