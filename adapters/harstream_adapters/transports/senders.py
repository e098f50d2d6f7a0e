"""One stream's choice among the devices that send to its port. Each has its own reader, so bytes never mix."""

import asyncio
import math
import time
from collections import deque
from contextlib import suppress

from msgspec.structs import replace

from harstream_adapters.reader import Reader
from harstream_adapters.samples import Samples, SensorError
from harstream_adapters.transports.intake import SILENCE_S, Intake
from harstream_adapters.transports.peers import Address, Admission, Peer, could_be, same_machine, spell, surely_is

MAX_CANDIDATES = 32
_HOST_QUIET_S = 3.0  # A new address may take over after this long without samples.
_PORT_QUIET_S = 0.8  # The same for a new port of the followed host, as after its restart.
_NOTICE_S = 30.0  # For how long a change of host that may be a change of sensor is reported.
_CLAIM_S = 600.0  # For how long an address that was surely given up may come back. DHCP hands it to others in time.
_MAX_TRIALS = 300  # A sender whose first messages give no samples is no sensor, and costs no more decoding.
_BACKLOG_BYTES = 1 << 20
_MESSAGE_COST = 256  # Counted as bytes, so that empty messages fill the backlog too.
_ONE_SHOT_PORTS = 16

Message = tuple[Address, bytes, float]  # With its arrival.


class SenderSelector:
    """Follows the first sensor that gives samples, also to a new address, and never one that is known to be another."""

    def __init__(self, intake: Intake) -> None:
        self.intake = intake
        self.admission = Admission(intake.settings)
        self._followed: Address | None = None
        self._heard_at = -math.inf  # When it last gave samples, on the monotonic clock.
        self._arrival = -math.inf  # When those samples arrived, in Unix seconds.
        self._others: dict[Address, Peer] = {}
        self._replaced: list[Peer] = []  # Those that were followed before, the first one first.
        self._backlog: deque[Message] = deque()  # What others have sent since, kept for whoever takes over.
        self._backlog_bytes = 0
        self._timer: asyncio.TimerHandle | None = None
        self._new_ports: dict[Address, Message] = {}  # The latest messages, while each comes from a new port.
        self._any_port = bool(self.admission.wanted)
        self._notice = "", -math.inf  # The warning about the last change of address, and when it expires.
        self._contexts: dict[Address | None, bytes] = {}  # By sender. None is that of a serial or TCP line.
        intake.sender_warning = self._sender_warning

    def inherit(self, other: "SenderSelector") -> None:
        """Take over the headers that another stream on this connection has seen."""
        readers = {other._followed: other.intake.reader} | {key: one.reader for key, one in other._others.items()}
        self._contexts |= other._contexts
        for sender, reader in readers.items():
            with suppress(SensorError):
                if context := reader.context:
                    self._contexts[sender] = context

    def prime(self, reader: Reader, sender: Address | None) -> None:
        """Show a new reader the header that its sender sent before this stream began."""
        if sender and sender not in self._contexts:  # Port 0 stands for any port of the host.
            host, port = sender
            sender = next((key for key in self._contexts if key and key[0] == host and 0 in (key[1], port)), sender)
        if (context := self._contexts.pop(sender, None)) and not reader.format:
            with suppress(SensorError):
                reader.skip(context)

    def receive(self, sender: Address, data: bytes, arrival: float) -> None:
        if self._any_port and not isinstance(sender[1], str):
            sender = sender[0], 0
        if sender != self._followed:
            self._receive_other((sender, data, arrival))
            return
        if self.intake.receive(data, arrival, True):
            self._heard_at, self._arrival = time.monotonic(), arrival
            while self._backlog:
                self._ignore(self._next_waiting(), concurrent=True)
        if self._new_ports:
            self._new_ports.clear()

    def follows(self, sender: Address) -> bool:
        return self._followed == ((sender[0], 0) if self._any_port else sender)

    def refuse(self, host: str, messages: int = 1) -> None:
        self.intake.reader.stats.dropped["not_allowed"] += messages
        if not self._followed:
            reason = "is not the `sender`" if self.admission.allows(host) else "`allow` does not list"
            self.intake.problem = f"the only data so far came from {host}, which {reason}"

    def close(self) -> None:
        self.intake.release()
        if self._timer:
            self._timer.cancel()

    def _sender_warning(self) -> str | None:
        now, followed = time.monotonic(), self._followed
        rivals = [one.address for one in self._others.values() if one.rival and now - one.heard < 2 * SILENCE_S]
        if not (rivals and followed):
            return self._notice[0] if now < self._notice[1] else None
        shared = any(rival[0] == followed[0] for rival in rivals)
        own, *others = (spell(address, with_port=shared) for address in (followed, *rivals))
        choice = f'set `sender = "{spell((followed[0], 0) if not shared else followed)}"` to choose'
        if shared and isinstance(followed[1], str):
            choice = "give each phone a stream and a port of its own"
        elif (node := self.intake.reader.stats.node) and all(
            self._others[rival].reader.stats.node != node for rival in rivals
        ):
            choice = f'set `node = "{node}"` to choose'
        return f"another sender, {min(others)}, is being ignored, and this stream follows {own}; {choice}"

    def _receive_other(self, message: Message) -> None:
        sender, _, arrival = message
        if self._is_one_shot(message):
            return
        if not self._followed:
            self._followed, self.intake.problem = sender, None
            self.intake.device = spell(sender)
            self.prime(self.intake.reader, sender)
            self.receive(*message)
            self._new_ports[sender] = message
        elif claimant := self._claimant(sender):
            self._follow_again(claimant, message)
        elif arrival < self._arrival or self._is_excluded(sender):
            self._ignore(message, concurrent=True)
        else:
            self._backlog.append(message)
            self._backlog_bytes += len(message[1]) + _MESSAGE_COST
            while self._backlog_bytes > _BACKLOG_BYTES and len(self._backlog) > 1:
                self._next_waiting()
                self.intake.reader.stats.dropped["other_sender"] += 1
            if not self._timer:
                self._review()

    def _is_one_shot(self, message: Message) -> bool:
        """Some senders, such as shell scripts, open a new port for each message. Their address is all that lasts."""
        sender = message[0]
        if sender in self._new_ports or next(iter(self._new_ports), sender)[0] != sender[0]:
            self._new_ports.clear()
        self._new_ports[sender] = message
        if len(self._new_ports) < _ONE_SHOT_PORTS:
            return False
        messages, self._new_ports = list(self._new_ports.values()), {}
        if self.intake.settings.mac or isinstance(sender[1], str) or all(m[0] != self._followed for m in messages):
            return False
        self._any_port, self._followed, self._backlog_bytes = True, (sender[0], 0), 0
        self._backlog.clear()
        self._others = {address: one for address, one in self._others.items() if address[0] != sender[0]}
        self._replaced = [one for one in self._replaced if one.address[0] != sender[0]]
        self.intake.switch(self.intake.new_reader(self.intake.settings))
        self.intake.device = sender[0]
        for earlier in messages:
            self.receive(*earlier)
        return True

    def _is_like(self, sender: Address, known: Address) -> bool:
        """A machine stays the same on a new port. On the followed one's machine, only the port tells senders apart."""
        assert self._followed
        return sender == known or (same_machine(sender, known) and not same_machine(sender, self._followed))

    def _is_excluded(self, sender: Address) -> bool:
        if (known := self._others.get(sender)) and (known.concurrent or known.rival):
            return True
        return any(one.rival and self._is_like(sender, one.address) for one in self._others.values())

    def _claimant(self, sender: Address) -> Peer | None:
        now = time.monotonic()
        return next(
            (one for one in self._replaced if now < one.claim_ends and self._is_like(sender, one.address)), None
        )

    def _next_waiting(self) -> Message:
        message = self._backlog.popleft()
        self._backlog_bytes -= len(message[1]) + _MESSAGE_COST
        return message

    def _review(self) -> None:
        self._timer = None
        while self._backlog and self._followed:
            sender = self._backlog[0][0]
            quiet_s = _PORT_QUIET_S if same_machine(sender, self._followed) else _HOST_QUIET_S
            if (wait_s := self._heard_at + quiet_s - time.monotonic()) > 0:
                self._timer = asyncio.get_running_loop().call_later(wait_s, self._review)
                return
            message = self._next_waiting()
            if self._is_excluded(sender):
                self._ignore(message)
            else:
                self._try_successor(message)

    def _device(self, sender: Address) -> Peer:
        device = self._others.pop(sender, None) or Peer(sender, self.intake.new_reader(self.intake.settings))
        self.prime(device.reader, sender)
        if len(self._others) >= MAX_CANDIDATES:  # Stray traffic must not make the stream forget a rival.
            del self._others[min(self._others.values(), key=lambda one: (one.rival, one.heard)).address]
        self._others[sender], device.heard = device, time.monotonic()
        return device

    @staticmethod
    def _decode(device: Peer, message: Message) -> list[Samples]:
        try:
            runs = device.reader.feed(message[1], arrival=message[2], boundary=True)
        except SensorError:
            return []
        device.latest = runs[0] if runs else device.latest
        return runs

    def _ignore(self, message: Message, *, concurrent: bool = False) -> None:
        self.intake.reader.stats.dropped["other_sender"] += 1
        device = self._device(message[0])
        device.concurrent |= concurrent
        if not device.rival and device.trials < _MAX_TRIALS:
            device.trials += 1
            device.rival = bool(self._decode(device, message))

    def _try_successor(self, message: Message) -> None:
        assert self._followed
        self.intake.release()
        new = self._device(message[0])
        old = Peer(self._followed, self.intake.reader, latest=self.intake.latest)
        if not (runs := self._decode(new, message)):
            return
        runs = self._under_known_names(new, old, message) or runs
        if not could_be(new, old):
            new.rival = True
            self.intake.reader.stats.dropped["other_sender"] += 1
            return
        if old.latest:
            self._note_replacement(new, old)
        self._follow(new, runs, message[2])

    def _note_replacement(self, new: Peer, old: Peer) -> None:
        now, sure = time.monotonic(), surely_is(new, old)
        self._replaced.append(old)
        del self._replaced[1:-MAX_CANDIDATES]
        for one in self._replaced:
            if sure and same_machine(one.address, old.address):
                one.claim_ends = now + _CLAIM_S
        self._notice = (
            f"it now follows {spell(new.address)}, since {spell(old.address)} fell silent; "
            "if that is another sensor, set `sender` to choose",
            now + (SILENCE_S if sure or same_machine(new.address, old.address) else _NOTICE_S),
        )

    def _under_known_names(self, new: Peer, old: Peer, message: Message) -> list[Samples]:
        """A board that changes its address without a restart does not print its header again."""
        columns, known = new.reader.stats.columns, old.reader.stats.columns
        if not old.latest or len(columns) != len(known) or columns == known or "column_" not in "".join(columns):
            return []
        named = Peer(new.address, self.intake.new_reader(replace(self.intake.settings, columns=known)))
        if not (runs := self._decode(named, message)) or runs[0].channels != old.latest.channels:
            return []
        new.reader, new.latest = named.reader, named.latest
        return runs

    def _follow_again(self, claimant: Peer, message: Message) -> None:
        assert self._followed
        if message[0] == claimant.address:  # Its old reader knows its header, and its counts were carried over.
            device, stats = claimant, claimant.reader.stats
            stats.packets = 0
            stats.dropped.clear()
        else:
            device = self._device(message[0])
        if runs := self._decode(device, message):
            self._device(self._followed).rival = True
            del self._replaced[self._replaced.index(claimant) :]
            self._notice = "", -math.inf
            self._follow(device, runs, message[2])

    def _follow(self, device: Peer, runs: list[Samples], arrival: float) -> None:
        self._others.pop(device.address, None)
        self._followed, self._heard_at, self._arrival = device.address, time.monotonic(), arrival
        self.intake.switch(device.reader)
        self.intake.device = spell(device.address)
        self.intake.deliver(runs, arrival)
        waiting, self._backlog, self._backlog_bytes = self._backlog, deque(), 0
        for message in waiting:
            if message[0] != device.address:
                self._ignore(message, concurrent=True)
            elif self.intake.receive(*message[1:], True):
                self._arrival = message[2]
