"""Publishes the topics on ZeroMQ, and binds its sockets so that only the right people can open them."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import zmq

from harstream import keys, locations
from harstream.errors import HarstreamError
from harstream.outputs import Host
from harstream.protocol.messages import Message, ModelState, Publish
from harstream.store import disk

LINGER_MS = 200  # The last events can leave in this time, and a stuck peer cannot hold up a stop for longer.
HANDSHAKE_MS = 5000
DOMAIN = "harstream"
BACKLOG = 10_000  # Messages kept for a subscriber that falls behind. It misses later ones, and sees that in `seq`.
LONGEST_SUBSCRIPTION = 1024


@asynccontextmanager
async def serve(host: Host, address: str) -> AsyncIterator[Publish]:
    socket = host.zeromq.socket(zmq.PUB)
    socket.sndhwm, socket.maxmsgsize = BACKLOG, LONGEST_SUBSCRIPTION
    send, encode, more = socket.send, msgspec.json.Encoder().encode, int(zmq.SNDMORE)

    def publish(message: Message) -> None:
        name = message.model if isinstance(message, ModelState) else message.stream
        send(f"{message.topic}/{name}/".encode(), more)
        send(encode(message))

    with bound(socket, address, host.config.security.keys):
        yield publish


@contextmanager
def context(key_folder: str | None) -> Iterator[zmq.Context[Any]]:
    with ExitStack() as stack:
        opened = stack.enter_context(zmq.Context())
        if key_folder:
            from zmq.auth.thread import ThreadAuthenticator

            authenticator = ThreadAuthenticator(opened)
            authenticator.start()
            stack.callback(authenticator.stop)
            authenticator.configure_curve_callback(DOMAIN, keys.AllowedClients(Path(key_folder)))
        yield opened


@contextmanager
def bound(socket: zmq.Socket[Any], address: str, key_folder: str | None) -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(socket.close, LINGER_MS)
        try:
            if path := locations.ipc_path(address):
                stack.callback(os.close, _lock_path(path))
                socket.bind(address)
                stack.callback(path.unlink, missing_ok=True)
                path.chmod(0o660)  # The daemon's umask has kept others out until now.
            else:
                # A domain also turns away ZMTP 1.0, which has no greeting: a web page's POST could pass for it.
                socket.zap_domain, socket.handshake_ivl = DOMAIN.encode(), HANDSHAKE_MS
                if key_folder:
                    socket.curve_secretkey, socket.curve_server = keys.server_secret(Path(key_folder)), True
                socket.ipv6 = "[" in address
                socket.bind(address)
        except (OSError, zmq.ZMQError) as error:
            raise HarstreamError("failed", f"cannot listen on {address}: {os.strerror(error.errno or 0)}") from None
        yield


def _lock_path(path: Path) -> int:
    """Without this check, ZeroMQ would replace another daemon's socket, or even an ordinary file."""
    if path.exists() and not path.is_socket():
        raise HarstreamError("bad_input", f"{path} exists and is not a socket; choose another address")
    disk.make_folder(path.parent)
    if (lock := disk.lock(path.with_name(f"{path.name}.lock"))) is None:
        raise HarstreamError("busy", f"another harstream daemon is listening on {path}")
    if not locations.refusal(path):
        os.close(lock)
        raise HarstreamError("busy", f"another program is listening on {path}")
    return lock
