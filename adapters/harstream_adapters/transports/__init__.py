"""The transports, built in and plugged in: what each must offer, and which of them a `source` names.

ConnectionPool -> a transport -> Connection -> for each stream: SenderSelector -> Intake -> Reader
"""

import re
from collections.abc import Awaitable, Hashable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Protocol

from harstream_adapters.samples import SensorError
from harstream_adapters.settings import SourceSettings, own_settings
from harstream_adapters.transports.connection import Connection
from harstream_common.plugins import Registry


class Transport(Protocol):
    """A transport is a module, or any object, with these two functions. Another package offers one by an entry point:

        [project.entry-points."harstream.transports"]
        acme = "acme_sensor.transport"

    Users then write `source = "acme:ADDRESS"`, so the name is in small letters. Three more members are optional:

    - `Settings` is a msgspec.Struct for the stream's table `transport_settings`, in which any other key is an error.
      `serve` finds it in `connection.own_settings`.
    - `LIVE = False` says that the input can wait, as a file does. No window is then skipped, arrival is never the
      clock, and each stream gets a connection of its own. Otherwise streams with one address share one `serve`.
    - `identity(address)` returns a value that is equal for all spellings of one address.
    """

    def check(self, address: str, settings: SourceSettings, base: Path) -> str:
        """The address, with any path made absolute from `base`. It opens nothing, and raises SensorError if wrong."""
        ...

    def serve(self, address: str, connection: Connection) -> Awaitable[None]:
        """Usually an `async def`, which passes bytes to `connection.receive` until it is cancelled or the input ends.

        It runs on the daemon's loop, so it must never block. When the device goes away, it calls
        `connection.interrupt` and tries again. It raises SensorError only if it can never work.
        """
        ...


@dataclass(frozen=True)
class Entry:
    """A transport's row in the table. Its module is imported when it is first used."""

    name: str
    example: str
    module: str = ""  # Empty for a plug-in.
    keys: tuple[str, ...] = ()  # The settings that only some transports use.
    prefixed: bool = True  # Whether `source` begins with the name and a colon.

    @cached_property
    def transport(self) -> Transport:
        found: Transport = REGISTRY.load(self.name)
        return found

    @property
    def live(self) -> bool:
        """Whether the sender does not wait, so that late windows are skipped."""
        return bool(getattr(self.transport, "LIVE", True))

    def identity(self, address: str) -> Hashable:
        with REGISTRY.blaming(self.name):
            return self.name, getattr(self.transport, "identity", str)(address)

    def own_settings(self, settings: SourceSettings) -> Any:
        with REGISTRY.blaming(self.name):
            return own_settings(self.transport, self.name, "transport_settings", settings.transport_settings)


TRANSPORTS = (
    SERIAL := Entry("serial", "serial:/dev/ttyUSB0", "serial_port", ("baud",)),
    Entry("udp", "udp:HOST:PORT", "udp", ("allow", "sender")),
    Entry("tcp", "tcp:HOST:PORT", "tcp"),
    Entry("http", "http:HOST:PORT", "http_push", ("allow", "sender", "token")),
    TAIL := Entry("tail", "tail:PATH", "tail"),
    STDIN := Entry("stdin", '"-"', "stdin", prefixed=False),
    REPLAY := Entry("replay", "a recording's path", "replay", ("speed", "loop"), prefixed=False),
)
_MODULES = {one.name: f"{__name__}.{one.module}" for one in TRANSPORTS}
REGISTRY = Registry("transport", "harstream.transports", _MODULES, SensorError, callables=("check", "serve"))
_PREFIXED = {one.name: one for one in TRANSPORTS if one.prefixed}


@cache
def plugins() -> dict[str, Entry]:
    return {name.lower(): Entry(name, f"{name}:ADDRESS") for name in REGISTRY.installed()}


def find(source: str) -> tuple[Entry, str]:
    """The transport that `source` names, and the address within it."""
    if not source or "\0" in source:
        raise SensorError(f"`source` is {source!r}; it should be {_examples()}")
    if source == "-":
        return STDIN, source
    if source.startswith(("/dev/tty", "/dev/serial/", "/dev/cu.", "/dev/rfcomm", "/dev/pts/")):
        return SERIAL, source
    if prefix := re.match(r"([\w.+-]+):(?://)?", source):
        name = prefix[1].lower()
        if entry := _PREFIXED.get(name) or plugins().get(name):
            return entry, source[prefix.end() :]
    return REPLAY, source


def check(settings: SourceSettings, base: Path) -> str:
    """The settings' `source` in its usual spelling. Raises SensorError if its transport cannot work with them."""
    entry, address = find(settings.source)
    for key in sorted({key for other in TRANSPORTS for key in other.keys} - set(entry.keys)):
        if getattr(settings, key) != getattr(SourceSettings(), key):
            users = " and ".join(other.example for other in TRANSPORTS if key in other.keys)
            raise SensorError(f"`{key}` has no effect on the source {settings.source!r}; it is for {users}")
    entry.own_settings(settings)
    try:
        with REGISTRY.blaming(entry.name):
            address = entry.transport.check(address, settings, base)
            return entry.name + ":" + address if entry.prefixed else address
    except FileNotFoundError as error:  # Whatever names no transport was taken for a recording's path.
        raise SensorError(f"`source` {error.filename} does not exist; it should be {_examples()}") from None


def _examples() -> str:
    *others, last = (entry.example for entry in (*TRANSPORTS, *plugins().values()))
    return f"{', '.join(others)} or {last}"
