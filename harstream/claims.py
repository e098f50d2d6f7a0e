"""The ports and devices that a configuration takes, and which of them cannot be had together."""

import os
from collections.abc import Iterator
from ipaddress import ip_address
from typing import NamedTuple

from harstream import addresses
from harstream_adapters import SourceSettings, transports
from harstream_adapters.transports.addresses import host_and_port


class Claim(NamedTuple):
    owner: str  # Its place in the configuration.
    spelling: str
    resource: str
    host: str = ""
    shareable: bool = False  # With those that spell the host alike.

    def overlaps(self, other: "Claim") -> bool:
        return self.resource == other.resource and _hosts_overlap(self.host, other.host)


def of_stream(owner: str, settings: SourceSettings) -> Iterator[Claim]:
    """A `tcp:` source connects and does not listen, and any number may read one file, so those take nothing."""
    for name, part in settings.sources.items():
        yield from of_stream(f"{owner}.sources.{name}", part)
    if not settings.source:
        return
    transport, address = transports.find(settings.source)
    match transport.module:
        case "serial_port":
            yield Claim(owner, settings.source, f"the serial device {os.path.realpath(address)}")
        case "stdin":
            yield Claim(owner, settings.source, "standard input")
        case "udp":
            host, port = host_and_port(address, "udp")
            yield Claim(owner, settings.source, f"UDP port {port}", host, shareable=True)
        case "http_push":
            host, port = host_and_port(address, "http")
            yield Claim(owner, settings.source, f"TCP port {port}", host)


def of_endpoint(owner: str, address: str) -> Iterator[Claim]:
    if address and not address.startswith("ipc://"):
        host, port = addresses.host_and_port(address.removeprefix("tcp://"))
        yield Claim(owner, address, f"TCP port {port}", host)


def check(claims: list[Claim]) -> None:
    """Raises ValueError, which names both, if two exclude each other."""
    earlier: dict[str, list[Claim]] = {}
    for claim in claims:
        for other in earlier.setdefault(claim.resource, []):
            if claim.overlaps(other) and not (claim.shareable and claim.host == other.host):
                fix = "write the same host in both to share it" if claim.shareable else "give each its own"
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
