"""CURVE keys, for ZeroMQ over TCP.

DIR/server.key          the daemon's key pair
DIR/allowed/NAME.pub    one file for each client that may connect
DIR/NAME.client.key     that client's key pair and the daemon's public key: move it to the client
"""

from pathlib import Path
from typing import Annotated

import msgspec
import zmq

from harstream.errors import HarstreamError
from harstream.store import disk

Key = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}\Z")]


class KeyPair(msgspec.Struct, omit_defaults=True):
    public: Key
    secret: Key
    server: Key | None = None


class AllowedClients:
    """Asked at each connection, so that deleting a client's file shuts it out with no restart."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "allowed"

    def callback(self, _domain: str, key: bytes) -> bool:
        try:
            return any(path.read_bytes().strip() == key for path in self._folder.glob("*.pub"))
        except OSError:
            return False


def create(folder: Path, client: str) -> Path:
    """Allow a new client, making the daemon's keys first if there are none. Returns the client's key file."""
    server, allowed, own = folder / "server.key", folder / "allowed" / f"{client}.pub", folder / f"{client}.client.key"
    if allowed.exists():
        raise HarstreamError("bad_input", f"{client} has a key already; delete {allowed} to replace it")
    disk.make_folder(allowed.parent)
    if not server.exists():
        disk.write(server, msgspec.json.encode(_fresh()))
    pair = _fresh(server=read(server).public)
    disk.write(own, msgspec.json.encode(pair), 0o600)
    disk.write(allowed, pair.public.encode())
    return own


def read(path: Path) -> KeyPair:
    try:
        return msgspec.json.decode(path.read_bytes(), type=KeyPair)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "not a key file"
        raise HarstreamError("bad_input", f"{path}: {cause}; `harstream keys` makes keys") from None


def _fresh(server: str | None = None) -> KeyPair:
    public, secret = zmq.curve_keypair()
    return KeyPair(public.decode(), secret.decode(), server)
