"""Options that say which sensor to listen to."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from harstream.cli.options import Sensor, Streaming
from harstream.errors import HarstreamError

if TYPE_CHECKING:
    from harstream_adapters import SourceSettings

Source = Annotated[
    str,
    Parameter(
        help='A path, serial:/dev/ttyUSB0, udp:HOST:PORT, tcp:HOST:PORT, http:HOST:PORT, tail:PATH or "-". '
        "Several, each as NAME=SOURCE, are fused.",
    ),
]
ConfigFile = Annotated[Path | None, Parameter(help="With --stream: open that stream's sources, with no daemon.")]


@Parameter(name="*", group=Group("Sensor", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class Link(Sensor):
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


LINK = Link()


def positive(seconds: float) -> float:
    if not 0 < seconds < math.inf:
        raise HarstreamError("bad_request", "--seconds must be a number above 0")
    return seconds


def chosen(sources: tuple[str, ...], config: Path | None, where: Streaming, link: Link) -> "SourceSettings | None":
    """None stands for a running daemon's stream."""
    if sources and (where.stream or config):
        raise HarstreamError("bad_request", "give a SOURCE, or --stream to tap a running daemon, not both")
    if sources:
        return link.checked(sources)
    if link != Link(token=link.token):
        raise HarstreamError("bad_request", "a stream has its sensor's settings from the configuration; leave them out")
    if config is None:
        return None
    from harstream.config.file import load_config

    streams = load_config(config).streams
    if (name := where.stream or (next(iter(streams)) if len(streams) == 1 else "")) not in streams:
        raise HarstreamError("not_found", f"choose one of the streams of {config} with --stream: {', '.join(streams)}")
    return streams[name]
