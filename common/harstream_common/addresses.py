"""Network addresses, as settings spell them."""

import ipaddress
import re
import socket
from contextlib import suppress
from functools import lru_cache

IpAddress = ipaddress.IPv4Address | ipaddress.IPv6Address


def host_and_port(address: str) -> tuple[str, int]:
    """Raises ValueError unless the address is HOST:PORT. An IPv6 host comes back without its brackets."""
    if (match := re.fullmatch(r"\[?([^\s\0/\[\]]+)\]?:([0-9]{1,5})", address)) and 0 < int(match[2]) < 65536:
        with suppress(UnicodeError):
            match[1].encode("idna")  # The resolver would fail on such a name with no OSError.
            return match[1], int(match[2])
    raise ValueError(f'{address!r} is not HOST:PORT, such as "127.0.0.1:9477"')


def listen(address: str, kind: socket.SocketKind = socket.SOCK_STREAM, *, dual_stack: bool = False) -> socket.socket:
    """A bound socket that does not block. With `dual_stack`, the host [::] takes IPv4 too. Raises OSError."""
    # "localhost" may list ::1 first, while sensors mostly speak IPv4.
    family, *_, where = min(socket.getaddrinfo(*host_and_port(address), type=kind), key=lambda found: found[0])
    with socket.socket(family, kind) as sock:
        if family == socket.AF_INET6:
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, not dual_stack)
        if kind == socket.SOCK_STREAM:  # For UDP this would let two programs split the datagrams between them.
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind(where)
        if kind == socket.SOCK_STREAM:
            sock.listen()
        sock.setblocking(False)
        return sock.dup()


@lru_cache(maxsize=1024)
def ip_address(host: str) -> IpAddress:
    """The address without its zone, and as IPv4 if it is one mapped into IPv6. Raises ValueError for a name."""
    address = ipaddress.ip_address(host.partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
