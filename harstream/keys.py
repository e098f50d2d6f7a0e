"""CURVE keys, for ZeroMQ over TCP.

DIR/server.key          the daemon's key pair
DIR/allowed/NAME.pub    one file for each client that may connect
DIR/NAME.client.key     that client's key pair and the daemon's public key: move it to the client
"""

from contextlib import suppress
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

    def __post_init__(self) -> None:
        try:
            zmq.curve_public((self.server or self.public).encode())  # Not all 40 such characters are Z85.
            if zmq.curve_public(self.secret.encode()).decode() != self.public:
                raise ValueError("the keys are not a pair")
        except zmq.ZMQError:
            raise ValueError("a key is not Z85") from None


class AllowedClients:
    """Asked at each connection, so that deleting a client's file shuts it out with no restart."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def callback(self, _domain: str, key: bytes) -> bool:
        return key in _allowed(self._folder)


def create(folder: Path, client: str) -> Path:
    """Allow a new client, making the daemon's keys first if there are none. Returns the client's key file."""
    server, allowed, own = folder / "server.key", folder / "allowed" / f"{client}.pub", folder / f"{client}.client.key"
    if allowed.exists():
        raise HarstreamError("bad_input", f"{client} has a key already; delete {allowed} to replace it")
    disk.make_folder(allowed.parent)
    if not server.exists():
        disk.replace(server, msgspec.json.encode(_fresh()))
    pair = _fresh(server=_read(server).public)
    disk.replace(own, msgspec.json.encode(pair), 0o600)
    disk.replace(allowed, pair.public.encode())
    return own


def read(path: Path) -> KeyPair:
    """A client's key file."""
    if not (pair := _read(path)).server:
        raise HarstreamError("bad_input", f"{path} is the daemon's own key; a client needs a NAME.client.key")
    return pair


def server_secret(folder: Path) -> bytes:
    secret = _read(folder / "server.key").secret.encode()
    if not _allowed(folder):
        raise HarstreamError("bad_input", f"{folder / 'allowed'} lists no client; `harstream keys` adds one")
    return secret


def _allowed(folder: Path) -> set[bytes]:
    found = set()
    for path in folder.glob("allowed/*.pub"):
        with suppress(OSError):  # One unreadable file must not shut out the others.
            found.add(path.read_bytes().strip())
    return found


def _read(path: Path) -> KeyPair:
    try:
        return msgspec.json.decode(path.read_bytes(), type=KeyPair)
    except (OSError, ValueError, RecursionError) as error:
        cause = error.strerror if isinstance(error, OSError) else "not a key file"
        raise HarstreamError("bad_input", f"{path}: {cause}; `harstream keys` makes keys") from None


def _fresh(server: str | None = None) -> KeyPair:
    public, secret = zmq.curve_keypair()
    return KeyPair(public.decode(), secret.decode(), server)
