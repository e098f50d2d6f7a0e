"""One stream's choice among the devices that send to its port. Each has its own reader, so bytes never mix."""

import asyncio
import time
from collections import deque

from harstream_adapters.reader import Reader
from harstream_adapters.samples import SensorError
from harstream_adapters.transports.addresses import Admission, Sender
from harstream_adapters.transports.intake import Intake

MAX_CANDIDATES = 32
_HOST_QUIET_S = 3.0  # Another device takes over after this long without samples,
_PORT_QUIET_S = 0.8  # and another port of the same device, as after its restart, after this long.
_BACKLOG_BYTES = 1 << 20
_ONE_SHOT_PORTS = 16

Message = tuple[Sender, bytes, float]  # With its arrival.


class Audience:
    """Follows the first sender that gives samples, for as long as it does."""

    def __init__(self, intake: Intake) -> None:
        self.intake = intake
        self.admission = Admission(intake.settings)
        self._followed: Sender | None = None
        self._heard_at = -float("inf")  # When it last gave samples, on the monotonic clock.
        self._candidates: dict[Sender, Reader] = {}
        self._backlog: deque[Message] = deque()  # What others sent since then, which a successor should not lose.
        self._backlog_bytes = 0
        self._timer: asyncio.TimerHandle | None = None
        self._strangers: dict[Sender, Message] = {}  # The latest messages, while each comes from a new port.
        self._any_port = bool(self.admission.wanted)

    def hear(self, sender: Sender, data: bytes, arrival: float) -> None:
        if self._any_port:
            sender = sender[0], 0
        if sender != self._followed:
            self._hear_other((sender, data, arrival))
            return
        if self.intake.receive(data, arrival, True):
            self._heard_at = time.monotonic()
            if self._backlog:
                self._drop(len(self._backlog))
        if self._strangers:
            self._strangers.clear()

    def follows(self, sender: Sender) -> bool:
        return self._followed == ((sender[0], 0) if self._any_port else sender)

    def refuse(self, host: str, messages: int = 1) -> None:
        self.intake.reader.tally.dropped["not_allowed"] += messages
        if not self._followed:
            self.intake.problem = f"data comes from {host}, which `allow` does not list"

    def close(self) -> None:
        self.intake.release()
        if self._timer:
            self._timer.cancel()

    def _hear_other(self, message: Message) -> None:
        if self._is_one_shot(message):
            return
        if not self._followed:
            self._followed, self.intake.problem = message[0], None
            self.hear(*message)
            self._strangers[message[0]] = message
            return
        self._backlog.append(message)
        self._backlog_bytes += len(message[1]) + 256
        while self._backlog_bytes > _BACKLOG_BYTES and len(self._backlog) > 1:
            self._drop(1)
        if not self._timer:
            self._review()

    def _is_one_shot(self, message: Message) -> bool:
        """Some senders, such as shell scripts, open a new port for each message. Their address is all that lasts."""
        sender = message[0]
        if sender in self._strangers or next(iter(self._strangers), sender)[0] != sender[0]:
            self._strangers.clear()
        self._strangers[sender] = message
        if len(self._strangers) < _ONE_SHOT_PORTS or self.intake.settings.mac:
            if len(self._strangers) >= _ONE_SHOT_PORTS:
                self._strangers.clear()
            return False
        messages, self._strangers = list(self._strangers.values()), {}
        if all(message[0] != self._followed for message in messages):
            return False
        self._any_port, self._followed, self._backlog_bytes = True, (sender[0], 0), 0
        self._backlog.clear()
        self.intake.switch(self.intake.new_reader(self.intake.settings))
        for earlier in messages:
            self.hear(*earlier)
        return True

    def _review(self) -> None:
        self._timer = None
        while self._backlog and self._followed:
            sender, data, arrival = self._backlog[0]
            quiet_s = _PORT_QUIET_S if sender[0] == self._followed[0] else _HOST_QUIET_S
            if sender != self._followed and (wait_s := self._heard_at + quiet_s - time.monotonic()) > 0:
                self._timer = asyncio.get_running_loop().call_later(wait_s, self._review)
                return
            self._backlog.popleft()
            self._backlog_bytes -= len(data) + 256
            if sender != self._followed:
                self._audition(sender, data, arrival)
            elif self.intake.receive(data, arrival, True):
                self._heard_at = time.monotonic()

    def _audition(self, sender: Sender, data: bytes, arrival: float) -> None:
        reader = self._candidates.pop(sender, None) or self.intake.new_reader(self.intake.settings)
        try:
            runs = reader.feed(data, arrival=arrival, boundary=True)
        except SensorError:
            return
        if not runs:
            self._candidates[sender] = reader
            if len(self._candidates) > MAX_CANDIDATES:
                del self._candidates[next(iter(self._candidates))]
            return
        self._candidates.clear()
        self._followed, self._heard_at = sender, time.monotonic()
        others = [message for message in self._backlog if message[0] != sender]
        self._backlog = deque(message for message in self._backlog if message[0] == sender)
        self._backlog_bytes -= sum(len(message[1]) + 256 for message in others)
        self.intake.switch(reader)
        reader.tally.dropped["other_sender"] += len(others)
        self.intake.deliver(runs, arrival)

    def _drop(self, count: int) -> None:
        tally = self.intake.reader.tally
        if not tally.dropped["other_sender"] and self._followed and not self.intake.settings.mac:
            tally.note(
                f"Several devices send here. This stream follows {_spell(self._followed)} and not "
                f"{_spell(self._backlog[0][0])}. Set `sender` to choose."
            )
        tally.dropped["other_sender"] += count
        for _ in range(count):
            self._backlog_bytes -= len(self._backlog.popleft()[1]) + 256


def _spell(sender: Sender) -> str:
    host = f"[{sender[0]}]" if ":" in sender[0] else sender[0]
    return f"{host}:{sender[1]}" if sender[1] else host
