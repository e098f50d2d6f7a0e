"""Network addresses in settings."""

import errno
import ipaddress
import socket
from functools import lru_cache
from urllib.parse import urlsplit

from harstream_adapters.samples import SensorError
from harstream_adapters.settings import SourceSettings

Sender = tuple[str, int]  # IP address and port. Port 0 stands for any.
_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def host_and_port(address: str, scheme: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.hostname.encode("idna"):
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise SensorError(
        f"`source` is '{scheme}:{address}'; it should be {scheme}:HOST:PORT with a port from 1 to 65535, "
        f"as in {scheme}:{'192.168.1.20' if scheme == 'tcp' else '0.0.0.0'}:5005"
    )


def listen(address: str, scheme: str, kind: socket.SocketKind) -> socket.socket:
    host, port = host_and_port(address, scheme)
    sock = None
    try:
        # "localhost" may list ::1 first, while sensors mostly speak IPv4.
        family, *_, where = min(socket.getaddrinfo(host, port, type=kind), key=lambda found: found[0])
        sock = socket.socket(family, kind)
        if kind == socket.SOCK_STREAM:  # For UDP this would let two programs split the datagrams between them.
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind(where)
    except OSError as error:
        if sock:
            sock.close()
        advice = {
            errno.EADDRINUSE: "; stop the program that uses it, or tap a running daemon with --stream",
            errno.EADDRNOTAVAIL: "; HOST is this machine's address, or 0.0.0.0 for all of them, not the sensor's",
        }.get(error.errno or 0, "")
        raise SensorError(f"cannot listen on {scheme}:{address}: {error.strerror}{advice}") from error
    sock.setblocking(False)
    return sock


@lru_cache(maxsize=1024)
def _plain(host: str) -> _Address:
    address = ipaddress.ip_address(host.partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    try:
        return _plain(host).is_loopback
    except ValueError:
        return host == "localhost"


class Admission:
    """Who may send to a stream, by its `allow` and `sender` settings."""

    def __init__(self, settings: SourceSettings) -> None:
        try:
            self._networks = [ipaddress.ip_network(entry, strict=False) for entry in settings.allow]
        except ValueError as error:
            raise SensorError(f'`allow` takes addresses such as "192.168.1.20" or "192.168.1.0/24": {error}') from None
        self.wanted = _parse_sender(settings.sender) if settings.sender else None

    def allows(self, host: str) -> bool:
        return not self._networks or any(_plain(host) in network for network in self._networks)

    def wants(self, sender: Sender) -> bool:
        return not self.wanted or (self.wanted[0] == _plain(sender[0]) and self.wanted[1] in (0, sender[1]))


def _parse_sender(text: str) -> tuple[_Address, int]:
    try:
        if text.count(":") > 1 and not text.startswith("["):
            return _plain(text), 0
        parts = urlsplit(f"//{text}")
        return _plain(parts.hostname or ""), parts.port or 0
    except ValueError:
        raise SensorError(f'`sender` is {text!r}; it should be like "192.168.1.20" or "192.168.1.20:4210"') from None
