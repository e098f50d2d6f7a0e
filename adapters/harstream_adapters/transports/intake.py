"""Where a transport leaves its bytes."""

import asyncio
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from harstream_adapters.formats import FORMATS
from harstream_adapters.reader import Reader
from harstream_adapters.samples import Samples, SensorError
from harstream_adapters.settings import SourceSettings
from harstream_adapters.transports.pace import Pace
from harstream_adapters.transports.patience import Patience

RETRY_S = 0.5
READ_BYTES = 32 * 1024  # At one wake-up, so that other streams get their turn.
_BARREN_BYTES = 2048
SILENCE_S = 3.0  # After this long, what was wrong with the last bytes no longer explains anything.

# It may return the sensor time of the next sample that it needs at once. Earlier ones then come in batches.
Consumer = Callable[[Samples], float | None]


class Intake:
    def __init__(
        self, settings: SourceSettings, on_samples: Consumer, new_reader: Callable[[SourceSettings], Reader]
    ) -> None:
        self.settings = settings
        self.new_reader = new_reader
        self.reader = new_reader(settings)
        self.problem: str | None = None  # The transport's own.
        self.doubt: Callable[[], str | None] = lambda: None  # The transport's, about whose samples these are.
        self.device: str | None = None  # Which one the transport follows, where several may send.
        self.latest: Samples | None = None
        self.holding: asyncio.TimerHandle | None = None  # Set while bytes are left undecoded.
        self._on_samples = on_samples
        self._restart = False
        self._barren_bytes = 0  # Since the last samples.
        self._refusal: str | None = None
        self._old_fault: str | None = None  # One that samples have followed.
        self._arrival: float | None = None
        self._patience, self._pace = Patience(), Pace()
        self._held: list[bytes] = []
        self._held_end: tuple[float | None, bool] = None, False  # The last one's arrival, and whether it is a datagram.

    def receive(self, data: bytes, arrival: float | None, boundary: bool = False) -> bool:
        """Whether the source is giving samples."""
        self._barren_bytes += len(data)
        if not self.holding:
            return self._decode(data, arrival, boundary, may_hold=True)
        self._held.append(data)
        self._held_end = arrival, boundary
        if self._barren_bytes > READ_BYTES:
            self.release(may_hold=True)
        return True

    def rest_s(self) -> float:
        """How long a transport may leave its bytes with the kernel."""
        return self.holding.when() - asyncio.get_running_loop().time() if self.holding else 0.0

    def release(self, may_hold: bool = False) -> None:
        """Decode what is held. A transport calls this before it stops."""
        if self.holding:
            self.holding.cancel()
        held, self._held, self.holding = self._held, [], None
        if held:
            arrival, boundary = self._held_end
            self._decode(self.joined(held) if boundary else b"".join(held), arrival, boundary, may_hold=may_hold)

    def joined(self, datagrams: Iterable[bytes]) -> bytes:
        """Datagrams of a known format, as one."""
        if FORMATS[self.reader.format or ""].textual:
            return b"\n".join([datagram.removesuffix(b"\n") for datagram in datagrams])
        return b"".join(datagrams)

    def deliver(self, runs: list[Samples], arrival: float | None = None) -> float | None:
        """Returns what the consumer last did."""
        due = None
        for samples in runs:
            samples.restart |= self._restart
            samples.arrival = arrival or samples.arrival or time.time()
            self._restart, self.latest, self._barren_bytes, self._refusal = False, samples, 0, None
            self._old_fault = self.reader.tally.first_fault
            due = self._on_samples(samples)
        return due

    def interrupt(self, problem: str | None) -> None:
        """Bytes were lost. What was learnt, such as a header, holds for those that follow."""
        self.release()
        self.problem = problem
        self._barren_bytes, self._refusal = 0, None
        self.deliver(self.reader.interrupt())
        self._old_fault = self.reader.tally.first_fault if self.latest else None

    def switch(self, reader: Reader) -> None:
        """The bytes start anew, from another file or sender."""
        self.release()
        reader.tally.absorb(self.reader.tally)
        self.reader, self._restart = reader, self.latest is not None
        self._pace = Pace()

    def problems(self) -> str | None:
        """All that is wrong at present."""
        rate_hz = self.reader.assumed_rate_hz
        wrong_rate = self._pace.complaint(rate_hz, time.time()) if rate_hz else None
        return "; ".join(filter(None, (self.problem or self.why_barren(), self.doubt(), wrong_rate))) or None

    def why_barren(self) -> str | None:
        cause = self._barren_cause()
        if cause and self._arrival and time.time() - self._arrival > SILENCE_S:
            # A source that has never worked would most likely fail in the same way again.
            return None if self.latest else f"the sensor is silent now; before that: {cause}"
        return cause

    def _barren_cause(self) -> str | None:
        tally = self.reader.tally
        if self._refusal or self.holding or self._barren_bytes < (_BARREN_BYTES if self.latest else 1):
            return self._refusal
        if not self.reader.format:
            return "data arrives, but in no format known so far"
        if self.settings.mac and (others := [sender for sender in tally.senders if sender != tally.following]):
            return f"no packets come from `mac` {self.settings.mac}; heard: {', '.join(others[:8])}"
        return f"{self.reader.format} data arrives, but gives no samples" + (
            f": {tally.first_fault}" if tally.first_fault not in (None, self._old_fault) else ""
        )

    def _decode(self, data: bytes, arrival: float | None, boundary: bool, *, may_hold: bool) -> bool:
        self._arrival = arrival
        try:
            runs = self.reader.feed(data, arrival=arrival, boundary=boundary)
        except SensorError as error:
            self._refusal = str(error)
            self.switch(self.new_reader(self.settings))
            return False
        due = self.deliver(runs, arrival)
        if runs and arrival and self.reader.assumed_rate_hz and (times := runs[-1].time) is not None:
            self._pace.observe(times.item(-1), arrival)
        if may_hold and due is not None and arrival and (times := runs[-1].time) is not None:
            self._patience.observe(times.item(-1), arrival)
            if (wait_s := self._patience.wait_s(due, time.time())) and not self.reader.timed_by_arrival:
                self.holding = asyncio.get_running_loop().call_later(wait_s, self.release, True)
        return bool(runs)


def absolute(path: str, base: Path) -> Path:
    if not path:
        raise SensorError("`source` names no path")
    return (base / os.path.expanduser(path)).absolute()  # noqa: PTH111  Path.expanduser raises for an unknown user.
