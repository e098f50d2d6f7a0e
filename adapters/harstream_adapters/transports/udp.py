"""Datagrams that are sent to a port of this machine."""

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
from harstream_adapters.transports import sockets
from harstream_adapters.transports.coalescing import READ_BYTES, ReadWatcher
from harstream_adapters.transports.connection import Connection
from harstream_adapters.transports.intake import Waiting
from harstream_adapters.transports.peers import Admission, Endpoint
from harstream_adapters.transports.senders import SenderSelector

RECEIVE_BUFFER_BYTES = 4 << 20  # Linux grants no more than net.core.rmem_max.
_MAX_DATAGRAM_BYTES = 65535
_DATAGRAM_COST = 256  # Counted as bytes, so that a flood of empty ones leaves other streams their turn too.
_KERNEL_OVERHEAD = 2048  # A driver charges the buffer for a whole block, however short the datagram.
_JOIN_S = 0.5  # Waiting datagrams are decoded together if they arrived this close.
_JOIN_UNCLOCKED_S = 0.05  # The same, where arrival is their only clock.
_SO_TIMESTAMP, _SO_RXQ_OVFL = 29, 40  # Linux's; the socket module does not name them.
_TIMEVAL = struct.Struct("@ll")
_STAMP_SPACE = socket.CMSG_SPACE(_TIMEVAL.size) + socket.CMSG_SPACE(4)

_Datagram = tuple[bytes, list[tuple[int, int, bytes]], int, Any]  # As recvmsg gives it.
NEXMON_PORT = 5500
IPV4_SETTINGS = Path("/proc/sys/net/ipv4/conf")


identity = sockets.identity


def check(address: str, settings: SourceSettings, base: Path) -> str:
    sockets.host_and_port(address, "udp")
    Admission(settings)
    return address


def serve(address: str, connection: Connection) -> asyncio.Future[None]:
    sock = connection.resources.enter_context(sockets.listen(address, "udp", socket.SOCK_DGRAM))
    connection.resources.callback(_Port(sock, connection).watcher.close)
    problem = f"nothing has arrived on udp:{address} for this stream"
    if sock.getsockname()[1] == NEXMON_PORT and (warning := _reverse_path_warning()):
        problem += f"; {warning}"
    connection.problem = Waiting(problem)
    return asyncio.get_running_loop().create_future()


class _Port:
    def __init__(self, sock: socket.socket, connection: Connection) -> None:
        self._socket, self._connection = sock, connection
        self._overflows = 0
        with suppress(OSError):
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER_BYTES)
        if sys.platform == "linux":  # Each datagram then tells how long it has waited, and how many found no room.
            sock.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
            sock.setsockopt(socket.SOL_SOCKET, _SO_RXQ_OVFL, 1)
        self._gauge = _BufferGauge(sock.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF))
        self.watcher = ReadWatcher(sock.fileno(), self._drain)

    def _drain(self) -> float:
        """Empty the socket before decoding: under load, many datagrams cost little more to decode than one."""
        waiting: dict[Any, list[_Datagram]] = defaultdict(list)
        receive, budget = self._socket.recvmsg, READ_BYTES * len(self._connection.intakes)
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
            admitted, refusing = self._connection.route(sender)
            if admitted and len(ancillary := datagrams[-1][1]) > 1:
                self._count_overflows(int.from_bytes(ancillary[1][2], sys.byteorder), admitted[0])
            for selector in admitted:
                if len(datagrams) == 1:
                    selector.receive(sender, datagrams[0][0], _arrival(datagrams[0]))
                else:
                    _hand_over(datagrams, sender, selector)
            for selector in refusing:
                selector.refuse(sender[0], len(datagrams))
        return min(self._gauge.safe_s, self._connection.rest_s()) if budget > 0 else 0.0

    def _count_overflows(self, total: int, selector: SenderSelector) -> None:
        """The senders of lost datagrams are not known, so the loss counts against the stream that is heard next."""
        if total > self._overflows:
            selector.intake.reader.stats.dropped["overflow"] += total - self._overflows
            self._overflows = total


class _BufferGauge:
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


def _hand_over(datagrams: list[_Datagram], sender: Endpoint, selector: SenderSelector) -> None:
    start = 0
    while start < len(datagrams):
        end, data, reader = start + 1, datagrams[start][0], selector.intake.reader
        if reader.format and selector.follows(sender):
            span_s = _JOIN_UNCLOCKED_S if reader.clock.uses_arrival else _JOIN_S
            end = bisect_right(datagrams, _arrival(datagrams[start]) + span_s, end, key=_arrival)
            data = selector.intake.joined([datagram[0] for datagram in datagrams[start:end]])
        selector.receive(sender, data, _arrival(datagrams[end - 1]))
        start = end


def _reverse_path_warning() -> str | None:
    """Linux's reverse-path filter drops Nexmon's packets, because their source, 10.10.10.10, has no route.

    Strict mode (1) always drops them. Loose mode (2) does on an interface with no address, such as a monitor's.
    """
    with suppress(OSError):
        for interface in sorted(path.name for path in IPV4_SETTINGS.glob("wl*")):
            # The kernel uses the larger of the two.
            if on := [name for name in ("all", interface) if int((IPV4_SETTINGS / name / "rp_filter").read_text())]:
                return (
                    f"rp_filter is on for {interface}, and the kernel then drops Nexmon's packets; "
                    f"run `sudo sysctl {' '.join(f'net.ipv4.conf.{name}.rp_filter=0' for name in on)}`"
                )
    return None
