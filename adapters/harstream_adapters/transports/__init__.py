"""The table of transports. Each is a module that fits `TransportModule`, and hands bytes to an `Intake`."""

from importlib import import_module
from pathlib import Path
from typing import NamedTuple, Protocol, cast

from harstream_adapters.samples import SensorError
from harstream_adapters.settings import SourceSettings
from harstream_adapters.transports.intake import Intake


class TransportModule(Protocol):
    def check(self, address: str, settings: SourceSettings, base: Path) -> str:
        """The address made absolute. Raises SensorError if it or the settings cannot work."""
        ...

    async def serve(self, address: str, intake: Intake) -> None: ...


class Transport(NamedTuple):
    prefix: str
    example: str
    module: str
    live: bool = True  # The sender does not wait, so late windows are skipped.
    settings: tuple[str, ...] = ()  # Those that only some transports use.

    def load(self) -> TransportModule:
        return cast(TransportModule, import_module(f"{__name__}.{self.module}"))


TRANSPORTS = {
    "serial": Transport("serial:", "serial:/dev/ttyUSB0", "serial_port", settings=("baud",)),
    "udp": Transport("udp:", "udp:HOST:PORT", "udp", settings=("allow", "sender")),
    "tcp": Transport("tcp:", "tcp:HOST:PORT", "tcp"),
    "http": Transport("http:", "http:HOST:PORT", "http_push", settings=("allow", "sender", "token")),
    "tail": Transport("tail:", "tail:PATH", "tail"),
    "stdin": Transport("", '"-"', "stdin", live=False),
    "replay": Transport("", "a recording's path", "replay", live=False, settings=("speed", "loop")),
}
OWN_SETTINGS = {key for transport in TRANSPORTS.values() for key in transport.settings}


def find(source: str) -> tuple[Transport, str]:
    """The transport that `source` names, and the address within it."""
    if not source or "\0" in source:
        raise SensorError(f"`source` is {source!r}; it should be {examples()}")
    if source == "-":
        return TRANSPORTS["stdin"], source
    if source.startswith(("/dev/tty", "/dev/serial/", "/dev/cu.", "/dev/rfcomm", "/dev/pts/")):
        return TRANSPORTS["serial"], source
    for transport in TRANSPORTS.values():
        if transport.prefix and source.lower().startswith(transport.prefix):
            return transport, source[len(transport.prefix) :].removeprefix("//")
    return TRANSPORTS["replay"], source


def examples() -> str:
    return ", ".join(transport.example for transport in TRANSPORTS.values()).replace(", a rec", " or a rec")
