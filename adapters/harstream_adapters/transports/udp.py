"""Datagrams. Streams that name the same port share one socket."""

import asyncio
import socket
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path

from harstream_adapters.formats import FORMATS
from harstream_adapters.settings import SourceSettings
from harstream_adapters.transports.addresses import Admission, Sender, host_and_port, listen
from harstream_adapters.transports.audience import Audience
from harstream_adapters.transports.intake import READ_BYTES, Intake

RECEIVE_BUFFER_BYTES = 4 << 20  # Linux grants no more than net.core.rmem_max.
_MAX_DATAGRAMS = 64  # At one wake-up, so that a flood leaves other streams their turn.
_MAX_ROUTES = 4096
_JOIN_S = 0.1  # Waiting lines are decoded together if they arrived this close.
_SO_TIMESTAMP = 29  # Linux's; the socket module does not name it.
_TIMEVAL = struct.Struct("@ll")
_STAMP_SPACE = socket.CMSG_SPACE(_TIMEVAL.size)

_ports: dict[tuple[asyncio.AbstractEventLoop, str, int], "_Port"] = {}


def check(address: str, settings: SourceSettings, base: Path) -> str:
    host_and_port(address, "udp")
    Admission(settings)
    return address


async def serve(address: str, intake: Intake) -> None:
    loop, audience = asyncio.get_running_loop(), Audience(intake)
    key = (loop, *host_and_port(address, "udp"))
    if key not in _ports:
        _ports[key] = _Port(listen(address, "udp", socket.SOCK_DGRAM))
        loop.add_reader(_ports[key].socket, _ports[key].drain)
    port = _ports[key]
    port.seat([*port.audiences, audience])
    intake.problem = f"nothing has arrived on udp:{address} for this stream"
    try:
        await loop.create_future()
    finally:
        audience.close()
        port.seat([other for other in port.audiences if other is not audience])
        if not port.audiences:
            loop.remove_reader(_ports.pop(key).socket)
            port.socket.close()


class _Port:
    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock
        self.audiences: list[Audience] = []
        self._routes: dict[Sender, tuple[list[Audience], list[Audience]]] = {}
        with suppress(OSError):
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER_BYTES)
        if sys.platform == "linux":  # The kernel's time tells how long a datagram has waited for us.
            sock.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)

    def seat(self, audiences: list[Audience]) -> None:
        self.audiences = audiences
        self._routes.clear()

    def drain(self) -> None:
        waiting: dict[Sender, list[tuple[bytes, float]]] = {}
        budget = READ_BYTES
        for _ in range(_MAX_DATAGRAMS):
            try:
                data, stamps, _, sender = self.socket.recvmsg(65535, _STAMP_SPACE)
            except OSError:
                break
            seconds, microseconds = _TIMEVAL.unpack(stamps[0][2]) if stamps else (time.time(), 0)
            waiting.setdefault(sender[:2], []).append((data, seconds + microseconds * 1e-6))
            if (budget := budget - len(data)) <= 0:
                break
        for sender, datagrams in waiting.items():
            admitted, refusing = self._routes.get(sender) or self._route(sender)
            for audience in admitted:
                for data, arrival in _joined(datagrams, audience) if len(datagrams) > 1 else datagrams:
                    audience.hear(sender, data, arrival)
            for audience in refusing:
                for _ in datagrams:
                    audience.refuse(sender[0])

    def _route(self, sender: Sender) -> tuple[list[Audience], list[Audience]]:
        """Streams that name this sender keep it from those that name none."""
        if len(self._routes) >= _MAX_ROUTES:
            self._routes.clear()
        wanting = [audience for audience in self.audiences if audience.admission.wants(sender)]
        wanting = [audience for audience in wanting if audience.admission.wanted] or wanting
        admitted = [audience for audience in wanting if audience.admission.allows(sender[0])]
        route = self._routes[sender] = admitted, [audience for audience in wanting if audience not in admitted]
        return route


def _joined(datagrams: list[tuple[bytes, float]], audience: Audience) -> list[tuple[bytes, float]]:
    """Under load, many lines cost little more to decode than one."""
    name = audience.intake.reader.format
    if not name or not FORMATS[name].textual:
        return datagrams
    groups: list[list[tuple[bytes, float]]] = []
    for datagram in datagrams:
        if groups and datagram[1] - groups[-1][0][1] <= _JOIN_S:
            groups[-1].append(datagram)
        else:
            groups.append([datagram])
    return [(b"\n".join([data.removesuffix(b"\n") for data, _ in group]), group[-1][1]) for group in groups]
