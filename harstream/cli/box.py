"""Finds the box that a command is about: its daemon if that is running, and otherwise its files."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import Group, Parameter

from harstream import locations
from harstream.cli.options import Daemon
from harstream.client import Client

if TYPE_CHECKING:
    from harstream.config.places import Places

LOCAL_CONFIG = Path("harstream.toml")


@Parameter(name="*", group=Group("Where", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Box(Daemon):
    config: Path | None = None
    """The daemon's configuration. Otherwise the running daemon's, ./harstream.toml, then the system's."""

    def running(self) -> Client | None:
        """A client, unless the daemon is known to be stopped."""
        if self.control or not self.config:
            address = Client(self.control).address
            # If the daemon that was named is stopped, another box's files must not stand in for it.
            if not _stopped(address) or (self._only_an_address() and self.places().control != address):
                return self.client()
        if self.file().exists() and not _stopped(address := self.places().control):
            return Daemon(control=address, key=self.key).client()
        return None

    def is_local(self, client: Client) -> bool:
        """Whether that daemon's files are on this machine. A loopback address alone may be a tunnel to another."""
        if locations.ipc_path(client.address):
            return True
        return not self._only_an_address() and self.places().control == client.address

    def file(self) -> Path:
        """It need not exist."""
        from harstream.config.places import SYSTEM_CONFIG

        return self.config or next(filter(Path.exists, (LOCAL_CONFIG, SYSTEM_CONFIG)), LOCAL_CONFIG)

    def places(self) -> "Places":
        """With no configuration, the default ones."""
        from harstream.config.file import read_config
        from harstream.config.places import places_in

        path = self.file()
        return places_in(read_config(path) if path.exists() else "", path)

    def _only_an_address(self) -> bool:
        return bool(self.control or os.environ.get("HARSTREAM_CONTROL")) and not self.config


def _stopped(address: str) -> bool:
    return isinstance(locations.refusal_at(address), FileNotFoundError | ConnectionRefusedError)


BOX = Box()
