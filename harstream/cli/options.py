"""Options that several commands share: which daemon or folder to use, and how to read a sensor."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from cyclopts import Group, Parameter

from harstream import locations
from harstream.client import Client
from harstream.errors import HarstreamError
from harstream_common.validation import in_words

if TYPE_CHECKING:
    from harstream_adapters import SourceSettings

Json = Annotated[bool, Parameter(help="Print JSON.")]
Force = Annotated[bool, Parameter(help="Keep the result even if the quality gate rejects it.")]
Events = Annotated[
    tuple[str, ...], Parameter(name="--event", help="A label that happens once, such as a fall. It may be repeated.")
]
ModelDir = Annotated[Path, Parameter(help="The model's folder.")]
Source = Annotated[
    str,
    Parameter(
        help='A path, serial:/dev/ttyUSB0, udp:HOST:PORT, tcp:HOST:PORT, http:HOST:PORT, tail:PATH or "-". '
        "Several, each as NAME=SOURCE, are fused.",
    ),
]
StreamsFile = Annotated[Path | None, Parameter(help="With --stream: open that stream's sources, with no daemon.")]


@Parameter(name="*", group=Group("Where", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Daemon:
    control: str | None = None
    """The daemon's control address. Otherwise HARSTREAM_CONTROL, the user's socket, then the system's."""
    key: Path | None = None
    """A client key file, for a daemon on TCP. Otherwise HARSTREAM_KEY."""

    def client(self) -> Client:
        client = Client(self.control, key=self.key)
        if (path := locations.ipc_path(client.address)) and (cause := locations.refusal(path)):
            absent = "start one with `harstream run`, or give its address with --control"
            fix = "join its group" if isinstance(cause, PermissionError) else absent
            raise HarstreamError("unreachable", f"no daemon can be reached at {path} ({cause.strerror}); {fix}")
        return client


@Parameter(name="*", group=Group("Where", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Streaming(Daemon):
    stream: str | None = None
    """A stream of the running daemon. Not needed if it has only one."""


@Parameter(name="*", group=Group("Where", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Target(Streaming):
    model: Path | None = None
    """Work on this model folder, with no daemon."""

    def __post_init__(self) -> None:
        if self.model and (self.stream or self.control):
            raise HarstreamError("bad_request", "give --model for a folder, or --stream for a daemon, not both")


@Parameter(name="*", group=Group("Sensor", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class Layout:
    format: str | None = None
    """The data's format. Detected when left out."""
    columns: str | None = None
    """Column names for lines with no header, as in "time (s),acc_x (g),acc_y (g),acc_z (g)"."""
    signal: str | None = None
    """The channels to take from a table, whatever their values suggest, as in acc_x,column_7,sub_0..sub_63."""
    units: str | None = None
    """Units that the data does not state, as in acc=g,gyro=deg/s,time=ms."""
    arrays: str | None = None
    """Those to read of a .npz, .mat or JSON file, as in acc,gyro. Otherwise all of one length."""
    mac: str | None = None
    """The CSI sender to follow. Otherwise the dominant one."""
    node: str | None = None
    """The ID of the RuView node or WitMotion WiFi sensor to follow. Otherwise the first that is heard."""
    platform: str | None = None
    """The phone behind Sensor Logger's data, where the data does not tell: ios, android or unknown."""
    chip: str | None = None
    """Overrides the chip that Nexmon packets name."""

    def settings(self, **more: Any) -> "SourceSettings":
        from harstream_adapters import SourceSettings

        pairs = [pair.partition("=") for pair in self.units.split(",")] if self.units else []
        given = {
            "format": self.format,
            "columns": self.columns and [column.strip() for column in self.columns.split(",")],
            "signal": self.signal and [channel.strip() for channel in self.signal.split(",")],
            "units": {sensor.strip(): unit.strip() for sensor, _, unit in pairs},
            "arrays": self.arrays and [name.strip() for name in self.arrays.split(",")],
            "mac": self.mac,
            "node": self.node,
            "platform": self.platform and self.platform.casefold(),
            "chip": self.chip,
        }
        try:
            return msgspec.convert(
                {key: value for key, value in (given | more).items() if value is not None}, SourceSettings
            )
        except msgspec.ValidationError as error:
            raise HarstreamError("bad_request", re.sub(r"^`|`\$\.", "`--", in_words(error))) from None


@Parameter(name="*", group=Group("Sensor", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class Sensor(Layout):
    rate: float | None = None
    """Samples a second, for data that has no clock."""

    def settings(self, **more: Any) -> "SourceSettings":
        return super().settings(rate=self.rate, **more)


@Parameter(name="*", group=Group("Sensor", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class LiveSensor(Sensor):
    baud: int | None = None
    """Of a serial port. Searched for when left out."""
    token: Annotated[str | None, Parameter(env_var="HARSTREAM_TOKEN")] = None
    """The secret that an HTTP push must carry."""

    def checked(self, sources: tuple[str, ...]) -> "SourceSettings":
        from harstream_adapters import SourceSettings, check_source

        if len(sources) == 1:
            return check_source(self._for(sources[0], self.baud), Path.cwd())
        named = {match[1]: match[2] for text in sources if (match := re.fullmatch(r"([^=:/]+)=(.+)", text))}
        if len(named) < len(sources):
            example = "wrist=udp:0.0.0.0:5005 room=serial:/dev/ttyUSB0"
            raise HarstreamError("bad_request", f"give one SOURCE, or fuse several under different names: {example}")
        each = {name: self._for(one, self.baud if "/dev/" in one else None) for name, one in named.items()}
        return check_source(SourceSettings(sources=each), Path.cwd())

    def _for(self, source: str, baud: int | None) -> "SourceSettings":
        return self.settings(source=source, baud=baud, token=self.token if source.startswith("http:") else None)


def positive(seconds: float) -> float:
    if not 0 < seconds < math.inf:
        raise HarstreamError("bad_request", "--seconds must be a number above 0")
    return seconds


def chosen_source(
    sources: tuple[str, ...], config: Path | None, where: Streaming, sensor: LiveSensor
) -> "SourceSettings | None":
    """The settings of the source to open, or None to tap a running daemon's stream."""
    if sources and (where.stream or config):
        raise HarstreamError("bad_request", "give a SOURCE, or --stream to tap a running daemon, not both")
    if sources:
        return sensor.checked(sources)
    if sensor != LiveSensor(token=sensor.token):
        raise HarstreamError("bad_request", "a stream has its sensor's settings from the configuration; leave them out")
    if config is None:
        return None
    from harstream.config.file import load_config

    streams = load_config(config).streams
    if (name := where.stream or (next(iter(streams)) if len(streams) == 1 else "")) not in streams:
        raise HarstreamError("not_found", f"choose one of the streams of {config} with --stream: {', '.join(streams)}")
    return streams[name]


# A command's signature needs a default for each group. They are frozen, so one of each serves.
DAEMON, STREAMING, TARGET, LAYOUT, SENSOR = Daemon(), Streaming(), Target(), Layout(), Sensor()
LIVE_SENSOR = LiveSensor()
