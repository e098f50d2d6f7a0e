"""A connection to a sensor that serves its data, made again whenever it breaks."""

import asyncio
import os
import socket
import time
from pathlib import Path

from harstream_adapters.settings import SourceSettings
from harstream_adapters.transports.addresses import host_and_port
from harstream_adapters.transports.intake import RETRY_S, Intake
from harstream_adapters.transports.watch import pump

_CONNECT_S = 5.0
# A sensor that loses power closes nothing, and only unanswered probes show that it has gone.
_KEEPALIVE = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 3}


def check(address: str, settings: SourceSettings, base: Path) -> str:
    host_and_port(address, "tcp")
    return address


async def serve(address: str, intake: Intake) -> None:
    host, port = host_and_port(address, "tcp")
    while True:
        try:
            with await _connect(host, port) as sock:
                intake.problem = None
                try:
                    await pump(sock.fileno(), lambda data: intake.receive(data, time.time()))
                finally:
                    intake.release()
            intake.interrupt(f"{address} closed the connection; connecting again")
        except OSError as error:
            cause = os.strerror(error.errno) if (error.errno or 0) > 0 and error.errno else error.strerror
            intake.problem = f"cannot connect to {address}: {cause or 'no answer'}"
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
                await asyncio.wait_for(loop.sock_connect(sock, where), _CONNECT_S)
                return sock.dup()
            except OSError as error:
                failure = error
    raise failure
