"""The `sensor_logger` format: the JSON messages that the Sensor Logger app pushes, one to a line or a request."""

import math
import re
from bisect import insort
from collections import defaultdict
from typing import NamedTuple

import msgspec
import numpy as np

from harstream_adapters.formats.imu import conventions, units
from harstream_adapters.formats.imu.merge import Merger
from harstream_adapters.samples import DecodeStats, Rows
from harstream_adapters.settings import SourceSettings

MAX_MESSAGE_BYTES = 4 << 20
_SETTLING_S = 0.5  # Sensors start one after another. Waiting this long spares most restarts.
_MAX_WAITING = 50_000  # Readings kept while a sensor or a message is awaited.
_PATIENCE_S, _MAX_OVERTAKING = 1.5, 64  # A missing message is given up once the later ones span this, or are so many.
_SEAMLESS_S = 0.05  # A message that begins this soon after the last has none missing before it.
_MAX_BATCH_S = 60.0
_ACCESSORIES = {"wrist motion": "The watch's", "headphone": "The headphones'"}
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
    message_id: int = 0


class _Batch(NamedTuple):
    """A message's readings of motion."""

    session: str
    number: int
    readings: list[_Reading]
    start_s: float
    end_s: float


_decode_message = msgspec.json.Decoder(_Message, strict=False).decode  # Some versions write the time as a string.
_decode_axes = msgspec.json.Decoder(_Axes, strict=False).decode


def recognises(head: bytes) -> bool:
    return b'"payload"' in head and b'"messageId"' in head and bool(re.search(rb'"payload"\s*:\s*\[', head))


class _Sequencer:
    """Puts a recording's messages back in order. One waits only while an earlier one is missing."""

    def __init__(self) -> None:
        self._last: _Batch | None = None
        self._held: list[_Batch] = []

    def add(self, batch: _Batch) -> list[_Batch]:
        ready = self.flush() if self._last and batch.session != self._last.session else []
        insort(self._held, batch, key=lambda one: one.number)
        while self._held and self._is_due(first := self._held[0]):
            ready.append(self._held.pop(0))
            if not self._last or first.end_s > self._last.end_s:
                self._last = first
        return ready

    def flush(self) -> list[_Batch]:
        held, self._held, self._last = self._held, [], None
        return held

    def _is_due(self, first: _Batch) -> bool:
        last, held = self._last, self._held
        return (
            not last
            or first.number <= last.number + 1
            or first.start_s - last.end_s <= _SEAMLESS_S
            or held[-1].start_s - first.start_s >= _PATIENCE_S
            or len(held) > _MAX_OVERTAKING
            or sum(len(one.readings) for one in held[1:]) > _MAX_WAITING
        )


class Decoder:
    def __init__(self, settings: SourceSettings) -> None:
        self.stats = DecodeStats()
        self._settings = settings
        self._partial, self._sequencer = bytearray(), _Sequencer()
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
            if line.strip() and (batch := self._read(line)):
                runs += self._take(self._sequencer.add(batch))
        self._partial += rest[: MAX_MESSAGE_BYTES + 1 - len(self._partial)]
        return runs

    def finish(self) -> list[Rows]:
        return self.feed(b"", boundary=True) + self._take(self._sequencer.flush()) + self._merge()

    def _read(self, line: bytearray) -> _Batch | None:
        try:
            message = _decode_message(line if len(line) <= MAX_MESSAGE_BYTES else b"")
        except (ValueError, RecursionError) as cause:
            self.stats.dropped["damaged"] += 1
            self.stats.first_fault = self.stats.first_fault or f"a message is not Sensor Logger's JSON: {cause}"
            return None
        for name in _ACCESSORIES.keys() & {reading.name.casefold() for reading in message.payload}:
            self.stats.note(f"{_ACCESSORIES[name]} motion is left out: only the phone's own sensors are read.")
        if not (readings := [reading for reading in message.payload if reading.name.casefold() in _SENSORS]):
            if not self.stats.packets:
                self.stats.first_fault = (
                    "the messages hold no motion sensor of the phone's own, and a watch's is not read; "
                    "turn on the accelerometer and record"
                )
            return None
        times = [reading.time / 1e9 for reading in readings]
        return _Batch(message.session_id, message.message_id, readings, min(times), max(times))

    def _take(self, batches: list[_Batch]) -> list[Rows]:
        return [run for batch in batches for run in self._take_one(batch)]

    def _take_one(self, batch: _Batch) -> list[Rows]:
        readings = batch.readings
        if (span_s := batch.end_s - batch.start_s) <= _MAX_BATCH_S:
            self.stats.batch_s = span_s
        if not self.stats.packets:
            self.stats.first_fault = None
        if batch.session != self._session or self._unmerged > _MAX_WAITING:
            self._restart, self._session, self._heard = self._session is not None, batch.session, set()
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
                        'Set `platform` to "ios", or to "android" (also for an iPhone that standardises units), '
                        "before teaching: a model needs the `platform` that it was taught with."
                    )
        return Merger(list(channels.values()))

    def _platform_shown(self) -> str | None:
        if self._android or "totalacceleration" in self._heard:
            return "android"
        if rows := self._waiting.get("accelerometeruncalibrated"):  # Gravity is 1 on iOS, and 9.8 on Android.
            return "ios" if np.median([math.hypot(*row[1:]) for row in rows]) < 4 else "android"
        return None
