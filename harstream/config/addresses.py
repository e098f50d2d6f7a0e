"""The addresses that the daemon listens on."""

import socket
from pathlib import Path

from harstream.errors import HarstreamError
from harstream.locations import ipc_path
from harstream_common import addresses

IPC_PATH_BYTES = 107


def listen(address: str) -> socket.socket:
    try:
        return addresses.listen(address)
    except OSError as error:
        raise HarstreamError("failed", f"cannot listen on {address}: {error.strerror}; see [endpoints]") from None


def zeromq(address: str, base: Path, *, keys: bool) -> str:
    """The address with any path made absolute, if it is safe to bind."""
    if not address.isprintable():
        raise ValueError(f"{address!r} holds a control character")
    if path := ipc_path(address):
        if str(path).startswith("@"):
            raise ValueError("an abstract socket is open to every user; give a path")
        if len(bytes(base / path)) > IPC_PATH_BYTES:
            raise ValueError(f"a socket's path holds at most {IPC_PATH_BYTES} bytes; choose a shorter one")
        return f"ipc://{base / path}"
    if not address.startswith("tcp://"):
        raise ValueError(f"{address!r} is neither ipc://PATH nor tcp://HOST:PORT")
    host, port = addresses.host_and_port(address.removeprefix("tcp://"))
    if not keys and not addresses.is_loopback(host):
        raise ValueError(f"{address} is open to the network; run `harstream keys DIR`, and set keys in [security]")
    return f"tcp://127.0.0.1:{port}" if host.lower() == "localhost" else address  # ZeroMQ binds to no names.
