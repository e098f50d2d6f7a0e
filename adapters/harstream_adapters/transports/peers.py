"""The devices that send to a port: which may send, and the evidence that one is, or is not, one heard before."""

import ipaddress
import math
from dataclasses import dataclass
from urllib.parse import urlsplit

from harstream_adapters.reader import Reader
from harstream_adapters.samples import Samples, SensorError
from harstream_adapters.settings import SourceSettings
from harstream_common.addresses import IpAddress, ip_address

Address = tuple[str, int | str]  # The host, with a port, 0 for any port, or the ID that a phone gives itself.

_SLACK_S, _DRIFT = 2.0, 0.01
_CLOCK_PERIODS_S = (2**32 / 1e6, 86_400, 2**32 / 1e3)  # Of micros(), the time of day and millis().
_DATE_S = 1e9  # A larger stamp is a date, which all devices share.

Endpoint = tuple[str, int]  # IP address and port. Port 0 stands for any.


@dataclass(slots=True, eq=False)
class Peer:
    address: Address
    reader: Reader
    heard: float = -math.inf  # When its last message came, on the monotonic clock.
    trials: int = 0  # How many of its messages were decoded to find out whether it is a sensor.
    latest: Samples | None = None
    concurrent: bool = False  # It sent while the followed device did.
    rival: bool = False  # It is known to be another sensor.
    claim_ends: float = math.inf  # Until when it gets the stream back, once it has been replaced.


def spell(address: Address, *, with_port: bool = True) -> str:
    host, port = address
    if isinstance(port, str):
        return f"{host} (phone {port[:8]})"
    if not (port and with_port):
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def same_machine(one: Address, other: Address) -> bool:
    return one[1] == other[1] if isinstance(one[1], str) and isinstance(other[1], str) else one[0] == other[0]


def could_be(new: Peer, old: Peer) -> bool:
    """Whether `new` may be `old` at another address: it has the same channels, and its clock ran on or started anew."""
    assert new.latest
    if not old.latest:
        return True
    if new.reader.stats.node != old.reader.stats.node:
        return False
    if same_machine(new.address, old.address):
        return True
    if isinstance(new.address[1], str) and isinstance(old.address[1], str):
        return False
    if new.latest.channels != old.latest.channels:
        return False
    if not (stamps := _stamps(new, old)):
        return True
    _, stamp, longest_s = stamps
    return stamp <= longest_s or _runs_on(*stamps)


def surely_is(new: Peer, old: Peer) -> bool:
    """Whether `new` carries on the time since `old` started, or has its ID."""
    if isinstance(new.address[1], str):
        return new.address[1] == old.address[1]
    stamps = _stamps(new, old)
    return stamps is not None and stamps[2] < stamps[1] < _DATE_S and _runs_on(*stamps)


def _stamps(new: Peer, old: Peer) -> tuple[float, float, float] | None:
    """The old device's last stamp, the new one's first, and the most seconds that can lie between them."""
    if not (new.latest and old.latest and new.reader.clock.uses_stamps) or new.latest.time is None:
        return None
    if old.latest.time is None or not (new.latest.arrival and old.latest.arrival):
        return None
    silence_s = max(0.0, new.latest.arrival - old.latest.arrival)
    return old.latest.time.item(-1), new.latest.time.item(0), silence_s * (1 + _DRIFT) + _SLACK_S


def _runs_on(last: float, stamp: float, longest_s: float) -> bool:
    return any((stamp - last + _SLACK_S) % period <= longest_s + _SLACK_S for period in _CLOCK_PERIODS_S)


class Admission:
    """Who may send to a stream, by its `allow` and `sender` settings."""

    def __init__(self, settings: SourceSettings) -> None:
        try:
            self._networks = [ipaddress.ip_network(entry, strict=False) for entry in settings.allow]
        except ValueError as error:
            raise SensorError(f'`allow` takes addresses such as "192.168.1.20" or "192.168.1.0/24": {error}') from None
        self.wanted = _parse_sender(settings.sender) if settings.sender else None

    def allows(self, host: str) -> bool:
        return not self._networks or any(ip_address(host) in network for network in self._networks)

    def wants(self, sender: Endpoint) -> bool:
        return not self.wanted or (self.wanted[0] == ip_address(sender[0]) and self.wanted[1] in (0, sender[1]))


def _parse_sender(text: str) -> tuple[IpAddress, int]:
    try:
        if text.count(":") > 1 and not text.startswith("["):
            return ip_address(text), 0
        parts = urlsplit(f"//{text}")
        return ip_address(parts.hostname or ""), parts.port or 0
    except ValueError:
        raise SensorError(f'`sender` is {text!r}; it should be like "192.168.1.20" or "192.168.1.20:4210"') from None
