"""Gathers a stream's samples in memory, in the recording format: for a lesson, or for a client that taps it."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from harstream import limits
from harstream.errors import HarstreamError
from harstream.pipeline.stopwatch import Stopwatch
from harstream.streams.stream import Stream
from harstream_adapters import Samples
from harstream_adapters.formats.hsr import Encoder

PATIENCE_SILENCES = 3  # A capture gives up on a sensor that has been down for this many times the limit.
PATIENCE_S = 10
ENOUGH, NEARLY_ALL = 0.5, 0.95  # Shares of a capture's time. Below the first it is rejected, below the second noted.
# How a source says that no samples have come, which it also does of a header that waits for its rows.
_ONLY_SILENCE = ("nothing has", "is silent", "arrives, but")


class Shortfall(NamedTuple):
    """A label of which less was captured than was asked for."""

    label: str
    amount: str
    cause: str
    serious: bool = False  # The lesson is rejected for it.

    def __str__(self) -> str:
        if self.serious:
            return f"{self.amount} of '{self.label}' could be captured: {self.cause}; then teach it again"
        if self.amount == "nothing":
            return f"'{self.label}' was left out: {self.cause}"
        return f"'{self.label}' was learned from {self.amount}: {self.cause}"


class Tap:
    def __init__(self, stream: Stream) -> None:
        self.stream, self.touched = stream, time.monotonic()
        self.content = bytearray()
        self._encoder = Encoder()
        stream.listen(self._hear)

    @property
    def full(self) -> bool:
        return len(self.content) > limits.PAYLOAD_BYTES

    def collect(self) -> bytearray:
        content, self.content, self.touched = self.content, bytearray(), time.monotonic()
        return content

    def close(self) -> None:
        self.stream.unlisten(self._hear)

    def _hear(self, samples: Samples) -> None:
        if not self.full:
            self.content += self._encoder.encode(samples)


class Capture(Tap):
    """So many seconds of sensor time, or rows of a table, after a countdown on the wall clock."""

    def __init__(
        self, stream: Stream, seconds: float, delay: float, sender: str | None, on_end: Callable[[], None]
    ) -> None:
        """It takes only what `sender` sends, or else whoever is heard first."""
        super().__init__(stream)
        self._recipe, self.sender = stream.slot.current.recipe, sender
        self.stopwatch = Stopwatch(seconds, rows=not self._recipe.sensor.clocked)
        self._seconds, self._starts, self._on_end = seconds, time.monotonic() + delay, on_end
        self._stranger: str | None = None
        self._last: float | None = None
        self._lost_s = 0.0  # In gaps that no window bridges.

    @property
    def starts_in_s(self) -> float:
        return max(0.0, self._starts - time.monotonic())

    @property
    def waiting(self) -> str | None:
        health = self.stream.health()
        return f"waiting for the sensor: {health.reason}; {self._advice}" if health.state == "down" else None

    @property
    def broken_off(self) -> str | None:
        """Why it cannot go on, and what to do about that."""
        if self._stranger:
            fix = "set the stream's `mac` or `sender` to keep to one"
            return f"the stream changed from the sender {self.sender} to {self._stranger}; {fix}"
        now = time.monotonic()
        if now - self._starts > PATIENCE_S and self.stream.monitor.silences(now) > PATIENCE_SILENCES:
            return f"{self.stream.health().reason}; {self._advice}"
        return None

    def shortfall(self, label: str) -> Shortfall | None:
        """What is missing, now that it has ended. Time that the user cut off is not missed."""
        passed, broken_off = self.stopwatch.progress * self._seconds, self.broken_off
        due = self._seconds if broken_off else passed
        signal = max(0.0, passed - self._lost_s)
        if broken_off:
            cause = broken_off
        elif signal < NEARLY_ALL * due:
            cause = f"the signal had gaps; {self._advice}"
        elif signal and self.stopwatch.progress < 1 and self.waiting:
            cause = f"{self.stream.health().reason}; {self._advice}"
        else:
            return None
        amount = f"only {signal:.0f} of {self._seconds:g} {self._recipe.sensor.unit}" if signal else "nothing"
        return Shortfall(label, amount, cause, serious=signal < ENOUGH * due)

    @property
    def _advice(self) -> str:
        return f"check its power and its link to the box, and see `harstream inspect --stream {self.stream.name}`"

    def _hear(self, samples: Samples) -> None:
        followed = self.stream.source.stats.following
        self.sender = self.sender or followed
        if followed not in (None, self.sender):
            self._stranger = followed
            self._on_end()
        elif not self.starts_in_s:
            super()._hear(self._timed(samples))
            if self.stopwatch.progress == 1 or self.full:
                self._on_end()

    def _timed(self, samples: Samples) -> Samples:
        """The samples that fall within the capture's time, of which the part without signal is noted."""
        before = self.stopwatch.progress
        samples = self.stopwatch.trim(samples)
        if samples.time is not None and self._recipe.sensor.clocked:
            since = samples.time[0] if self._last is None or samples.restart else self._last
            steps, self._last = np.diff(samples.time, prepend=since), float(samples.time[-1])
            passed = (self.stopwatch.progress - before) * self._seconds  # Less than the steps, where time ran out.
            self._lost_s += max(0.0, passed - float(steps[steps <= self._recipe.max_gap_s].sum()))
        return samples


def check_teachable(stream: Stream) -> None:
    """Refuses a stream that is known to be down. Silence alone is no reason: the sensor may be about to start."""
    cause, problem = stream.monitor.unusable, stream.source.problem
    if problem and stream.health().state == "down" and not any(sign in problem for sign in _ONLY_SILENCE):
        cause = problem
    if cause:
        fix = "mend that, and teach again once `harstream status` shows it as up"
        raise HarstreamError("bad_input", f"stream {stream.name} cannot be taught from: {cause}; {fix}")
