"""Datagrams. Streams that name the same port share one socket."""

import asyncio
import socket
import struct
import sys
import time
from bisect import bisect_right
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from harstream_adapters.settings import SourceSettings
from harstream_adapters.transports import reverse_path
from harstream_adapters.transports.addresses import Admission, Sender, host_and_port, listen
from harstream_adapters.transports.audience import Audience
from harstream_adapters.transports.intake import READ_BYTES, Intake
from harstream_adapters.transports.watch import Watch

RECEIVE_BUFFER_BYTES = 4 << 20  # Linux grants no more than net.core.rmem_max.
_MAX_DATAGRAM_BYTES = 65535
_DATAGRAM_COST = 256  # Counted as bytes, so that a flood of empty ones leaves other streams their turn too.
_KERNEL_OVERHEAD = 2048  # A driver charges the buffer for a whole block, however short the datagram.
_MAX_ROUTES = 4096
_JOIN_S = 0.5  # Waiting datagrams are decoded together if they arrived this close,
_JOIN_UNCLOCKED_S = 0.05  # or this close, where arrival is their only clock.
_SO_TIMESTAMP, _SO_RXQ_OVFL = 29, 40  # Linux's; the socket module does not name them.
_TIMEVAL = struct.Struct("@ll")
_STAMP_SPACE = socket.CMSG_SPACE(_TIMEVAL.size) + socket.CMSG_SPACE(4)

_Datagram = tuple[bytes, list[tuple[int, int, bytes]], int, Any]  # As recvmsg gives it.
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
    port = _ports[key]
    port.seat([*port.audiences, audience])
    intake.problem = f"nothing has arrived on udp:{address} for this stream"
    if key[2] == reverse_path.NEXMON_PORT and (warning := reverse_path.warning()):
        intake.problem += f"; {warning}"
    try:
        await loop.create_future()
    finally:
        audience.close()
        port.seat([other for other in port.audiences if other is not audience])
        if not port.audiences:
            _ports.pop(key).close()


class _Port:
    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock
        self.audiences: list[Audience] = []
        self._routes: dict[Sender, tuple[list[Audience], list[Audience]]] = {}
        self._overflows = 0
        with suppress(OSError):
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER_BYTES)
        if sys.platform == "linux":  # Each datagram then tells how long it has waited, and how many found no room.
            sock.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
            sock.setsockopt(socket.SOL_SOCKET, _SO_RXQ_OVFL, 1)
        self._gauge = _Gauge(sock.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF))
        self._watch = Watch(sock.fileno(), self._drain)

    def close(self) -> None:
        self._watch.close()
        self.socket.close()

    def seat(self, audiences: list[Audience]) -> None:
        self.audiences = audiences
        self._routes.clear()

    def _drain(self) -> float:
        """Empty the socket before decoding: under load, many datagrams cost little more to decode than one."""
        waiting: dict[Any, list[_Datagram]] = defaultdict(list)
        receive, budget = self.socket.recvmsg, READ_BYTES * len(self.audiences)
        try:
            while budget > 0:
                datagram = receive(_MAX_DATAGRAM_BYTES, _STAMP_SPACE)
                waiting[datagram[3]].append(datagram)
                budget -= len(datagram[0]) + _DATAGRAM_COST
        except OSError:
            pass
        for address, datagrams in waiting.items():
            self._gauge.count(datagrams)
            sender = address[:2]
            admitted, refusing = self._routes.get(sender) or self._route(sender)
            if admitted and len(ancillary := datagrams[-1][1]) > 1:
                self._count_overflows(int.from_bytes(ancillary[1][2], sys.byteorder), admitted[0])
            for audience in admitted:
                if len(datagrams) == 1:
                    audience.hear(sender, datagrams[0][0], _arrival(datagrams[0]))
                else:
                    _hand_over(datagrams, sender, audience)
            for audience in refusing:
                audience.refuse(sender[0], len(datagrams))
        rest_s = self._gauge.safe_s if budget > 0 else 0.0
        for audience in self.audiences:
            if (rest_s := min(rest_s, audience.intake.rest_s())) <= 0:
                break
        return rest_s

    def _count_overflows(self, total: int, audience: Audience) -> None:
        """Whose they were is not known, so they count against the stream that is heard next."""
        if total > self._overflows:
            audience.intake.reader.tally.dropped["overflow"] += total - self._overflows
            self._overflows = total

    def _route(self, sender: Sender) -> tuple[list[Audience], list[Audience]]:
        """Streams that name this sender keep it from those that name none."""
        if len(self._routes) >= _MAX_ROUTES:
            self._routes.clear()
        wanting = [audience for audience in self.audiences if audience.admission.wants(sender)]
        wanting = [audience for audience in wanting if audience.admission.wanted] or wanting
        admitted = [audience for audience in wanting if audience.admission.allows(sender[0])]
        route = self._routes[sender] = admitted, [audience for audience in wanting if audience not in admitted]
        return route


class _Gauge:
    """How long a socket may go unread at its present traffic, and use no more than a quarter of its buffer."""

    def __init__(self, buffer_bytes: int) -> None:
        self.safe_s = 0.0
        self._room, self._used, self._since = buffer_bytes / 4, 0, time.monotonic()

    def count(self, datagrams: list[_Datagram]) -> None:
        self._used += len(datagrams) * (2 * len(datagrams[-1][0]) + _KERNEL_OVERHEAD)
        if (span_s := time.monotonic() - self._since) > 1:
            self.safe_s, self._used, self._since = span_s * self._room / self._used, 0, self._since + span_s


def _arrival(datagram: _Datagram) -> float:
    seconds, microseconds = _TIMEVAL.unpack(datagram[1][0][2]) if datagram[1] else (time.time(), 0)
    return float(seconds + microseconds * 1e-6)


def _hand_over(datagrams: list[_Datagram], sender: Sender, audience: Audience) -> None:
    start = 0
    while start < len(datagrams):
        end, data, reader = start + 1, datagrams[start][0], audience.intake.reader
        if reader.format and audience.follows(sender):
            span_s = _JOIN_UNCLOCKED_S if reader.timed_by_arrival else _JOIN_S
            end = bisect_right(datagrams, _arrival(datagrams[start]) + span_s, end, key=_arrival)
            data = audience.intake.joined([datagram[0] for datagram in datagrams[start:end]])
        audience.hear(sender, data, _arrival(datagrams[end - 1]))
        start = end
