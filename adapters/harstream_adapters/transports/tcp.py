"""A connection to a sensor that serves its data, made again whenever it breaks."""

import asyncio
import os
import socket
from pathlib import Path

from harstream_adapters.settings import SourceSettings
from harstream_adapters.transports import sockets
from harstream_adapters.transports.coalescing import pump
from harstream_adapters.transports.connection import Connection
from harstream_adapters.transports.intake import RETRY_S

_CONNECT_S = 5.0
# A sensor that loses power closes nothing, and only unanswered probes show that it has gone.
_KEEPALIVE = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 3}


identity = sockets.identity


def check(address: str, settings: SourceSettings, base: Path) -> str:
    sockets.host_and_port(address, "tcp")
    return address


async def serve(address: str, connection: Connection) -> None:
    host, port = sockets.host_and_port(address, "tcp")
    while True:
        try:
            with await _connect(host, port) as sock:
                connection.problem = None
                await pump(sock.fileno(), connection.receive)
            connection.interrupt(f"{address} closed the connection; connecting again")
        except OSError as error:
            # asyncio puts its own words in `strerror`. The resolver's codes are negative, and keep theirs.
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            connection.problem = f"cannot connect to {address}: {cause or 'no answer'}"
        await asyncio.sleep(RETRY_S)


async def _connect(host: str, port: int) -> socket.socket:
    loop, failure = asyncio.get_running_loop(), OSError()
    for family, kind, _, _, where in await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM):
        with socket.socket(family, kind) as sock:
            sock.setblocking(False)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for option, value in _KEEPALIVE.items():
                if hasattr(socket, option):
                    sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
            try:
                async with asyncio.timeout(_CONNECT_S):  # In Python 3.11, `wait_for` can swallow a cancellation.
                    await loop.sock_connect(sock, where)
                return sock.dup()
            except OSError as error:
                failure = error
    raise failure
