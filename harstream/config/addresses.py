"""The addresses, ports and devices that a configuration takes: which are safe, and which exclude each other."""

import os
from collections.abc import Hashable, Iterator
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

from harstream.locations import ipc_path
from harstream_adapters import SourceSettings, transports
from harstream_adapters.transports import sockets
from harstream_common.addresses import host_and_port, is_loopback

IPC_PATH_BYTES = 107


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
    host, port = host_and_port(address.removeprefix("tcp://"))
    if not keys and not is_loopback(host):
        raise ValueError(f"{address} is open to the network; run `harstream keys DIR`, and set keys in [security]")
    return f"tcp://127.0.0.1:{port}" if host.lower() == "localhost" else address  # ZeroMQ binds to no names.


class Claim(NamedTuple):
    owner: str  # Its place in the configuration.
    spelling: str
    resource: str
    host: str = ""
    connection: Hashable = None  # Streams share the resource if this is set and equal.

    def excludes(self, other: "Claim") -> bool:
        if self.connection and self.connection == other.connection:
            return False
        return self.resource == other.resource and _hosts_overlap(self.host, other.host)


def stream_claims(owner: str, settings: SourceSettings) -> Iterator[Claim]:
    """A `tcp:` source connects and does not listen, and any number may read one file, so those take nothing."""
    for place, one in settings.singles(owner).items():
        transport, address = transports.find(one.source)
        if transport is transports.SERIAL:
            device = f"the serial device {os.path.realpath(address)}"
            yield Claim(place, one.source, device, connection=transport.identity(address))
        elif transport is transports.STDIN:
            yield Claim(place, one.source, "standard input")
        elif protocol := {"udp": "UDP", "http": "TCP"}.get(transport.name):
            host, port = sockets.host_and_port(address, transport.name)
            yield Claim(place, one.source, f"{protocol} port {port}", host, transport.identity(address))


def endpoint_claims(owner: str, address: str) -> Iterator[Claim]:
    if address and not address.startswith("ipc://"):
        host, port = host_and_port(address.removeprefix("tcp://"))
        yield Claim(owner, address, f"TCP port {port}", host)


def check_claims(claims: list[Claim]) -> None:
    """Raises ValueError, which names both, if two exclude each other."""
    earlier: dict[str, list[Claim]] = {}
    for claim in claims:
        for other in earlier.setdefault(claim.resource, []):
            if claim.excludes(other):
                shareable = claim.connection and other.connection
                fix = "write the same host in both to share it" if shareable else "give each its own"
                both = f"{other.owner} ({other.spelling}) and {claim.owner} ({claim.spelling})"
                raise ValueError(f"{both} both take {claim.resource}; {fix}")
        earlier[claim.resource].append(claim)


def _hosts_overlap(*hosts: str) -> bool:
    try:
        one, other = (ip_address("127.0.0.1" if host == "localhost" else host) for host in hosts)
    except ValueError:  # A name may stand for any of this machine's addresses.
        return True
    if one.version != other.version:  # Only :: listens on both families.
        return "::" in (str(one), str(other))
    return one == other or one.is_unspecified or other.is_unspecified
