"""Gathers a stream's samples in memory, in the recording format: for a lesson, or for a client that taps it."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from harstream import limits
from harstream.errors import HarstreamError
from harstream.pipeline.stopwatch import Stopwatch
from harstream.protocol import requests
from harstream.streams.stream import Stream
from harstream_adapters import Samples
from harstream_adapters.formats.hsr import Encoder
from harstream_models import UNKNOWN
from harstream_models.recipe import WINDOWS_TO_LEARN

# A capture gives up once it is this old, and its sensor has been silent for this many times the stream's limit.
GIVE_UP_AFTER_S, GIVE_UP_SILENCES = 10, 3
# Shares of a capture's time that has signal. Below the first the lesson is rejected; below the second it gets a note.
ENOUGH, NEARLY_ALL = 0.5, 0.95


class Origin(NamedTuple):
    """Where a stream's samples come from, as far as is known. Two CSI receivers can hear the same sender."""

    sender: str | None = None
    device: str | None = None

    @classmethod
    def of(cls, stream: Stream) -> "Origin":
        stats = stream.source.stats
        return cls(stats.following, stats.device)

    def change_to(self, new: "Origin") -> str | None:
        """What has changed, and how to prevent that."""
        for kind, before, after, keys in zip(self._fields, self, new, ("`mac` or `sender`", "`sender`"), strict=True):
            if before and after and before != after:
                return f"the stream changed from the {kind} {before} to {after}; set the stream's {keys} to keep to one"
        return None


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
    """Gathers all that a stream receives, up to the limit of a request's payload."""

    def __init__(self, stream: Stream) -> None:
        self.stream, self.touched = stream, time.monotonic()
        self.content = bytearray()
        self._encoder = Encoder()
        stream.listen(self._receive)

    @property
    def full(self) -> bool:
        return len(self.content) > limits.PAYLOAD_BYTES

    def collect(self) -> bytearray:
        content, self.content, self.touched = self.content, bytearray(), time.monotonic()
        return content

    def close(self) -> None:
        self.stream.unlisten(self._receive)

    def _receive(self, samples: Samples) -> None:
        if not self.full:
            self.content += self._encoder.encode(samples)


class Capture(Tap):
    """So many seconds of sensor time, or rows of a table, after a countdown on the wall clock."""

    def __init__(
        self, stream: Stream, seconds: float, delay: float, origin: Origin, on_end: Callable[[], None]
    ) -> None:
        """It ends if the samples' origin changes. What `origin` leaves open is set by the first samples."""
        super().__init__(stream)
        self._recipe, self.origin = stream.slot.current.recipe, origin
        self.csi_senders: list[str] = []  # Those of the captured samples, for each source of a fused stream too.
        self.stopwatch = Stopwatch(seconds, rows=not self._recipe.sensor.clocked)
        self._seconds, self._starts, self._on_end = seconds, time.monotonic() + delay, on_end
        self._change: str | None = None
        self._last: float | None = None
        self._lost_s = 0.0  # The time spent in gaps that no window bridges.

    @property
    def starts_in_s(self) -> float:
        return max(0.0, self._starts - time.monotonic())

    @property
    def waiting(self) -> str | None:
        health = self.stream.health()
        return f"waiting for the sensor: {health.reason}; {self._advice}" if health.state == "down" else None

    @property
    def failure(self) -> str | None:
        """Why it cannot go on, and what to do about that."""
        if self._change:
            return self._change
        now = time.monotonic()
        if now - self._starts > GIVE_UP_AFTER_S and self.stream.monitor.silences(now) > GIVE_UP_SILENCES:
            return f"{self.stream.health().reason}; {self._advice}"
        return None

    def shortfall(self, label: str) -> Shortfall | None:
        """What the ended capture lacks. Time that the user cut off does not count as missing."""
        passed, failure = self.stopwatch.progress * self._seconds, self.failure
        due = self._seconds if failure else passed
        signal = max(0.0, passed - self._lost_s)
        if failure:
            cause = failure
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

    def _receive(self, samples: Samples) -> None:
        origin = Origin.of(self.stream)
        self._change = self.origin.change_to(origin)
        if self._change:
            self._on_end()
            return
        self.origin = Origin(self.origin.sender or origin.sender, self.origin.device or origin.device)
        if not self.starts_in_s:
            super()._receive(self._timed(samples))
            self.csi_senders = list(dict.fromkeys([*self.csi_senders, *self.stream.senders().values()]))
            if self.stopwatch.progress == 1 or self.full:
                self._on_end()

    def _timed(self, samples: Samples) -> Samples:
        """The samples that fall within the capture's time. It also adds up the gaps between them."""
        before = self.stopwatch.progress
        samples = self.stopwatch.trim(samples)
        if samples.time is not None and self._recipe.sensor.clocked:
            since = samples.time[0] if self._last is None or samples.restart else self._last
            steps, self._last = np.diff(samples.time, prepend=since), float(samples.time[-1])
            passed = (self.stopwatch.progress - before) * self._seconds  # Less than the steps, where time ran out.
            self._lost_s += max(0.0, passed - float(steps[steps <= self._recipe.max_gap_s].sum()))
        return samples


def too_short(request: requests.Teach, stream: Stream, labels: Sequence[str]) -> str | None:
    """Why the gate would reject captures of this length whatever they showed, so that nobody demonstrates in vain."""
    shortest, window_s = stream.slot.state().shortest, stream.slot.current.recipe.window_s
    assert shortest
    learned = [label for label in labels if label != UNKNOWN and isinstance(request, requests.Learn)]
    too_few = any(request.seconds * learned.count(label) < WINDOWS_TO_LEARN * window_s for label in learned)
    if request.force or not (too_few or 2 * request.seconds < window_s):
        return None
    asked, least = f"{request.seconds:g} {shortest.unit}", shortest.learn if learned else shortest.adapt
    return f"a capture of {asked} is too short for this model; teach with --seconds {least}, and better with more"


def check_teachable(stream: Stream) -> None:
    """Refuses a stream that is known to be down. Silence alone is no reason: the sensor may be about to start."""
    cause = stream.monitor.unusable
    if stream.source.fault and stream.health().state == "down":
        cause = stream.source.problem
    if cause:
        fix = "mend that, and teach again once `harstream status` shows it as up"
        raise HarstreamError("bad_input", f"stream {stream.name} cannot be taught from: {cause}; {fix}")
