"""The `[mqtt]` table of the configuration."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Self

import msgspec
from msgspec import Meta

from harstream_models.extras import how_to_install

Level = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]{1,64}\Z")]
Prefix = Annotated[str, Meta(pattern=r"\A([\w-]+(/[\w-]+)*)?\Z", max_length=200)]
_HOST = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-fA-F]*:[0-9a-fA-F]*:[\w:.%]*", re.ASCII)
_FILES = ("password_file", "ca_file", "cert_file", "key_file")


class Broker(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    host: str
    box: Level  # This daemon's name on the broker. It has no default, because every new Raspberry Pi has one host name.
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    username: str | None = None
    password_file: str | None = None
    tls: bool | None = None  # By default on, if a certificate is named or the port is 8883.
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    discovery_prefix: Prefix = "homeassistant"  # "" turns discovery off.

    def files(self) -> list[Path]:
        return [Path(name) for key in _FILES if (name := getattr(self, key))]

    def checked(self, base: Path) -> Self:
        """With the defaults filled in, and with absolute paths. Raises ValueError."""
        if not _HOST.fullmatch(self.host):
            raise ValueError('host: give only a name or an address, such as "broker.local"; `port` and `tls` are keys')
        for key, needed in (("password_file", "username"), ("key_file", "cert_file")):
            if getattr(self, key) and not getattr(self, needed):
                raise ValueError(f"{key}: set {needed} too")
        certified = bool(self.ca_file or self.cert_file)
        if certified and self.tls is False:
            raise ValueError("tls: it is false, but a certificate is named")
        files = {key: base / Path(name).expanduser() for key in _FILES if (name := getattr(self, key))}
        for key, path in files.items():
            if not path.is_file():
                raise ValueError(f"{key}: there is no file {path}")
        if not find_spec("paho"):
            raise ValueError(f"MQTT needs paho-mqtt; {how_to_install('mqtt')}")
        tls = (certified or self.port == 8883) if self.tls is None else self.tls
        port = self.port or (8883 if tls else 1883)
        return msgspec.structs.replace(self, tls=tls, port=port, **{key: str(path) for key, path in files.items()})
