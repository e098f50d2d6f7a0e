"""Decides whose packets make the signal.

Every decision depends only on the packets before it, so how they are batched never changes it.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.formats.csi.packets import NO_SENDER, Device, spell_mac
from harstream_adapters.samples import DecodeStats, SensorError

MAX_SENDERS = 256  # Tracked at a time. The rarer half is forgotten to make room.
OPENING_PACKETS = 256  # At most this many are held back while no sender leads.
CLEAR_LEAD = 16  # A sender is followed once it has sent this many packets.
LEAD_PER_RIVAL_PACKET = 8  # Each packet of another sender adds this many, because traffic comes in bursts.
OVERTAKING_LEAD = 128  # The least lead, in packets, with which a rival takes over.
MAX_CREDIT = 1000  # The packets of the followed sender add to the lead that a rival needs, up to this many.
RIVAL_RATIO = 1.5  # A rival gains ground only while it sends this many times as often.
RETURN_RATIO = 0.5  # A sender that was replaced during its silence gains ground at this ratio, and needs CLEAR_LEAD.
SENDER_TIMEOUT_S = 10.0  # A silence after which another sender takes over.
MODE_TIMEOUT_S = 1.0  # A silence after which the same sender takes over in another mode.


class SenderMode(NamedTuple):
    """Packets are comparable only if they agree in all of this."""

    sender: int
    device: Device
    bandwidth_mhz: int
    legacy: bool


Origin = tuple[SenderMode, int]  # With the radio channel.
Run = tuple[SenderMode, slice | list[int], bool]  # Which packets, and whether the signal restarts with them.
_ALL = slice(None)


@dataclass(slots=True)
class _Rival:
    lead: float = 0.0
    streak: int = 0  # Packets since the followed sender's last one.
    followed_packets: int = 0  # The selector's count when this rival was last heard.


def parse_mac(text: str) -> int:
    """A MAC address as people write it: with colons, dashes, dots, spaces or nothing, in either case."""
    groups = re.split(r"[-:.\s]+", text.strip().lower().removeprefix("0x"))
    digits = "".join(group.zfill(2) for group in groups) if len(groups) == 6 else "".join(groups)
    if not re.fullmatch("[0-9a-f]{12}", digits):
        raise SensorError(f"mac {text!r} is not a MAC address: write six pairs of hex digits, as in 24:0a:c4:01:02:03")
    return int(digits, 16)


class MacSelector:
    """Follows the dominant sender, and stays with it until another is far busier, or for as long as it is silent."""

    def __init__(self, stats: DecodeStats) -> None:
        self._stats = stats
        self.origin: Origin | None = None
        self._followed_packets = 0
        self._heard = np.nan
        self._rivals: dict[SenderMode, _Rival] = {}
        self._awaited: SenderMode | None = None  # The sender that was replaced during its silence.

    def choose(self, origins: Sequence[Origin], *, final: bool) -> bool:
        """Pick a sender from the stream's first packets. False if it takes more of them."""
        counts: Counter[SenderMode] = Counter()
        for heard, (sender_mode, _) in enumerate(origins[:OPENING_PACKETS], start=1):
            counts[sender_mode] += 1
            # With no senders to tell apart, a wrong start is unlikely and soon put right.
            needed = 3 if sender_mode.sender == NO_SENDER else CLEAR_LEAD
            if counts[sender_mode] >= needed + LEAD_PER_RIVAL_PACKET * (heard - counts[sender_mode]):
                break
        else:
            if not final and len(origins) < OPENING_PACKETS:
                return False
        [(leader, _)] = counts.most_common(1)
        self._follow(next(origin for origin in origins if origin[0] == leader))
        return True

    def select(self, origins: list[Origin], clock: NDArray[np.float64] | None) -> list[Run]:
        """The packets to keep, in runs that a change of sender, mode or radio channel separates."""
        assert self.origin is not None
        if origins.count(self.origin) == len(origins):
            self._followed_packets += len(origins)
            self._heard = np.nan if clock is None else clock.item(-1)
            return [(self.origin[0], _ALL, False)]
        kept: list[int] = []
        runs: list[Run] = [(self.origin[0], kept, False)]
        times = [np.nan] * len(origins) if clock is None else clock.tolist()
        for index, (origin, time) in enumerate(zip(origins, times, strict=True)):
            if origin != self.origin:
                sender_mode, followed = origin[0], self.origin[0]
                if sender_mode != followed and not self._overtakes(sender_mode, followed, time):
                    self._stats.dropped["other_mode" if sender_mode.sender == followed.sender else "other_sender"] += 1
                    continue
                self._follow(origin)
                kept = []
                runs.append((sender_mode, kept, True))
            kept.append(index)
            self._followed_packets += 1
            self._heard = time
        return [run for run in runs if run[1]]

    def _follow(self, origin: Origin) -> None:
        if self.origin is None or origin[0] != self.origin[0]:
            self._followed_packets, self._rivals = 0, {}
            self._stats.following = spell_mac(origin[0].sender) or self._stats.node
        self.origin = origin

    def _overtakes(self, sender_mode: SenderMode, followed: SenderMode, time: float) -> bool:
        if (rival := self._rivals.get(sender_mode)) is None:
            if len(self._rivals) >= MAX_SENDERS:
                ranked = sorted(self._rivals.items(), key=lambda item: item[1].lead + item[1].streak)
                self._rivals = dict(ranked[MAX_SENDERS // 2 :])
            rival = self._rivals[sender_mode] = _Rival()
        missed, rival.followed_packets = self._followed_packets - rival.followed_packets, self._followed_packets
        awaited = sender_mode == self._awaited
        rival.lead = max(0.0, rival.lead - (RETURN_RATIO if awaited else RIVAL_RATIO) * missed) + 1
        if awaited and rival.lead >= CLEAR_LEAD:
            self._awaited = None
            return True
        rival.streak = 1 if missed else rival.streak + 1
        timeout_s = MODE_TIMEOUT_S if sender_mode.sender == followed.sender else SENDER_TIMEOUT_S
        silence = (time - self._heard) % (sender_mode.device.clock_period or np.inf)
        unopposed = rival.streak >= CLEAR_LEAD
        needed_lead = OVERTAKING_LEAD + min(self._followed_packets, MAX_CREDIT)
        if not (unopposed and silence >= timeout_s) and rival.lead < needed_lead:
            return False
        if unopposed and sender_mode.sender != followed.sender:
            self._awaited = self._awaited or followed
        return True


def count_sender(stats: DecodeStats, sender: int, packets: int) -> None:
    if sender == NO_SENDER:
        return
    name = spell_mac(sender)
    if name not in stats.senders and len(stats.senders) >= MAX_SENDERS:
        for rare, _ in stats.senders.most_common()[MAX_SENDERS // 2 :]:
            del stats.senders[rare]
    stats.senders[name] += packets
