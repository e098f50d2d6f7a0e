"""One stream's end of a connection: it decodes the bytes, hands on the samples, and says what is wrong with them."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median

from harstream_adapters.formats import is_textual
from harstream_adapters.reader import Reader
from harstream_adapters.samples import Samples, SensorError
from harstream_adapters.settings import SourceSettings
from harstream_adapters.transports.coalescing import READ_BYTES, ReadCoalescer

RETRY_S = 0.5
_UNDECODABLE_BYTES = 2048
SILENCE_S = 3.0  # After this long, what was wrong with the last bytes no longer explains anything.

# A consumer may return the sensor time of the next sample that it needs at once. Earlier ones then come in batches.
Consumer = Callable[[Samples], float | None]

_SPAN_S = 0.5  # A span ends at the first arrival after this long, so it holds whole batches.
_MIN_SPANS, _MAX_SPANS = 4, 16
_AGREEING_SHARE = 0.75
_WRONG_FACTOR = 1.3  # A rate that is off by this factor is wrong.
_SAME_FACTOR = 1.15  # Two rates within this factor count as the same, so that the complaint does not flicker.


class Waiting(str):
    """A problem that says only that no samples have come yet. Any other is a fault that somebody has to mend."""


class Intake:
    def __init__(
        self, settings: SourceSettings, on_samples: Consumer, new_reader: Callable[[SourceSettings], Reader]
    ) -> None:
        self.settings = settings
        self.new_reader = new_reader
        self.reader = new_reader(settings)
        self.problem: str | None = None  # What the transport reports.
        self.sender_warning: Callable[[], str | None] = lambda: None  # About whose samples these are.
        self.device: str | None = None  # The device that is followed, where several may send.
        self.latest: Samples | None = None
        self.holding: asyncio.TimerHandle | None = None  # Set while bytes are left undecoded.
        self._on_samples = on_samples
        self._restart = False
        self._bytes_since_samples = 0
        self._refusal: str | None = None
        self._old_fault: str | None = None  # A fault that samples have since followed, so it explains nothing.
        self._arrival: float | None = None
        self._coalescer, self._rate_monitor = ReadCoalescer(), RateMonitor()
        self._held: list[bytes] = []
        self._held_end: tuple[float | None, bool] = None, False  # The last chunk's arrival and `boundary`.

    def receive(self, data: bytes, arrival: float | None, boundary: bool = False) -> bool:
        """Decode the bytes, now or later. Returns whether the source is giving samples."""
        self._bytes_since_samples += len(data)
        if not self.holding:
            return self._decode(data, arrival, boundary, may_hold=True)
        self._held.append(data)
        self._held_end = arrival, boundary
        if self._bytes_since_samples > READ_BYTES:
            self.release(may_hold=True)
        return True

    def release(self, may_hold: bool = False) -> None:
        """Decode the bytes that were held back."""
        if self.holding:
            self.holding.cancel()
        held, self._held, self.holding = self._held, [], None
        if held:
            arrival, boundary = self._held_end
            self._decode(self.joined(held) if boundary else b"".join(held), arrival, boundary, may_hold=may_hold)

    def joined(self, datagrams: Iterable[bytes]) -> bytes:
        """Datagrams of a known format, as one."""
        if is_textual(self.reader.format or ""):
            return b"\n".join([datagram.removesuffix(b"\n") for datagram in datagrams])
        return b"".join(datagrams)

    def deliver(self, runs: list[Samples], arrival: float | None = None) -> float | None:
        """Returns the sensor time of the next sample that the consumer needs at once, if it names one."""
        due = None
        for samples in runs:
            samples.restart |= self._restart
            samples.arrival = arrival or samples.arrival or time.time()
            self._restart, self.latest, self._bytes_since_samples, self._refusal = False, samples, 0, None
            self._old_fault = self.reader.stats.first_fault
            due = self._on_samples(samples)
        return due

    def interrupt(self, problem: str | None) -> None:
        """Bytes were lost. What was learnt, such as a header, holds for those that follow."""
        self.release()
        self.problem = problem
        self._bytes_since_samples, self._refusal = 0, None
        self.deliver(self.reader.interrupt())
        self._old_fault = self.reader.stats.first_fault if self.latest else None

    def switch(self, reader: Reader) -> None:
        """The bytes start anew, from another file or sender."""
        self.release()
        reader.stats.absorb(self.reader.stats)
        self.reader, self._restart = reader, self.latest is not None
        self._rate_monitor = RateMonitor()

    def problems(self) -> str | None:
        """All that is wrong at present."""
        rate_hz = self.reader.clock.assumed_rate_hz
        wrong_rate = self._rate_monitor.complaint(rate_hz, time.time()) if rate_hz else None
        problems = self.problem or self.why_no_samples(), self.sender_warning(), wrong_rate
        return "; ".join(filter(None, problems)) or None

    def why_no_samples(self) -> str | None:
        cause = self._cause_of_no_samples()
        if cause and self._arrival and time.time() - self._arrival > SILENCE_S:
            # A source that has never worked would most likely fail in the same way again.
            return None if self.latest else Waiting(f"the sensor is silent now; before that: {cause}")
        return cause

    def _cause_of_no_samples(self) -> str | None:
        stats = self.reader.stats
        if self._refusal or self.holding or self._bytes_since_samples < (_UNDECODABLE_BYTES if self.latest else 1):
            return self._refusal
        if not self.reader.format:
            return Waiting("data arrives, but in no format known so far")
        if self.settings.mac and (others := [sender for sender in stats.senders if sender != stats.following]):
            return f"no packets come from `mac` {self.settings.mac}; heard: {', '.join(others[:8])}"
        cause = f": {stats.first_fault}" if stats.first_fault not in (None, self._old_fault) else ""
        return Waiting(f"{self.reader.format} data arrives, but gives no samples{cause}")  # A header alone does so.

    def _decode(self, data: bytes, arrival: float | None, boundary: bool, *, may_hold: bool) -> bool:
        self._arrival, packets = arrival, self.reader.stats.packets
        try:
            runs = self.reader.feed(data, arrival=arrival, boundary=boundary)
        except SensorError as error:
            self._refusal = str(error)
            self.switch(self.new_reader(self.settings))
            return False
        if not runs and self.reader.clock.holds_batch and self.reader.stats.packets > packets:
            self._bytes_since_samples = 0  # They have given rows, which only wait.
            return True
        due = self.deliver(runs, arrival)
        if runs and arrival and (times := runs[-1].time) is not None:
            if self.reader.clock.assumed_rate_hz:
                self._rate_monitor.observe(times.item(-1), arrival)
            if may_hold and due is not None:
                self._coalescer.observe(times.item(-1), arrival)
                if (wait_s := self._coalescer.wait_s(due, time.time())) and not self.reader.clock.uses_arrival:
                    self.holding = asyncio.get_running_loop().call_later(wait_s, self.release, True)
        return bool(runs)


def absolute(path: str, base: Path) -> Path:
    if not path:
        raise SensorError("`source` names no path")
    return (base / os.path.expanduser(path)).absolute()  # noqa: PTH111  Path.expanduser raises for an unknown user.


class RateMonitor:
    """Checks a stated rate against the arrivals of a live source that has no clock.

    The rate is measured over short spans, and most of them must agree, so a stall or a burst decides nothing.
    """

    def __init__(self) -> None:
        self._mark: tuple[float, float] | None = None  # The sensor time and the arrival at which this span began.
        self._paces: deque[float] = deque(maxlen=_MAX_SPANS)  # Sensor seconds for each real one.
        self._spans_s: deque[float] = deque(maxlen=_MAX_SPANS)
        self._wrong: float | None = None

    def observe(self, sensor_time: float, arrival: float) -> None:
        if self._mark and sensor_time > self._mark[0] and (span_s := arrival - self._mark[1]) >= 0:
            if span_s < _SPAN_S:
                return
            self._paces.append((sensor_time - self._mark[0]) / span_s)
            self._spans_s.append(span_s)
            self._judge()
        self._mark = sensor_time, arrival

    def complaint(self, stated_hz: float, now: float) -> str | None:
        if not (self._wrong and self._mark) or now - self._mark[1] > max(SILENCE_S, 3 * median(self._spans_s)):
            return None
        measured_hz = float(f"{stated_hz * self._wrong:.2g}")
        return (
            f"its rate is stated as {stated_hz:g} Hz, but about {measured_hz:g} samples arrive a second; "
            f"set `rate = {measured_hz:g}`, and teach again whatever was taught at the wrong rate"
        )

    def _judge(self) -> None:
        paces, usual = self._paces, median(self._paces)
        agreeing = max(sum(pace > _WRONG_FACTOR for pace in paces), sum(pace < 1 / _WRONG_FACTOR for pace in paces))
        if _same(usual, 1):
            self._wrong = None
        elif len(paces) >= _MIN_SPANS and agreeing >= _AGREEING_SHARE * len(paces):
            self._wrong = self._wrong if self._wrong and _same(usual, self._wrong) else usual


def _same(one: float, other: float) -> bool:
    return 1 / _SAME_FACTOR < one / other < _SAME_FACTOR
