"""Binds ZeroMQ sockets so that only the right people can open them."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import zmq

from harstream import keys, locations
from harstream.errors import HarstreamError
from harstream.store import disk

LINGER_MS = 200  # Long enough for the last events to leave, and no stuck peer can hold up a stop.
HANDSHAKE_MS = 5000
DOMAIN = "harstream"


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
                stack.callback(os.close, _claim(path))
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


def _claim(path: Path) -> int:
    """ZeroMQ would take the path over, be it another daemon's socket or somebody's file."""
    if path.exists() and not path.is_socket():
        raise HarstreamError("bad_input", f"{path} exists and is not a socket; choose another address")
    disk.make_folder(path.parent)
    if (lock := disk.lock(path.with_name(f"{path.name}.lock"))) is None:
        raise HarstreamError("busy", f"another harstream daemon is listening on {path}")
    if not locations.refusal(path):
        os.close(lock)
        raise HarstreamError("busy", f"another program is listening on {path}")
    return lock
