"""Gathers a stream's samples in memory, in the recording format: for a lesson, or for a client that taps it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from harstream import limits, names
from harstream.errors import HarstreamError
from harstream.jobs.cues import Pacer
from harstream.pipeline.stopwatch import Stopwatch
from harstream.protocol import requests
from harstream.protocol.messages import Cue
from harstream.streams.stream import Stream
from harstream_adapters import Samples
from harstream_adapters.formats.hsr import Encoder
from harstream_models import UNKNOWN, ModelError
from harstream_models.events.sensors import calibrated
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


class Capture(Tap, ABC):
    """One label of a live lesson, after a countdown on the wall clock."""

    def __init__(self, stream: Stream, delay: float, origin: Origin, on_end: Callable[[], None]) -> None:
        """It ends if the samples' origin changes. What `origin` leaves open is set by the first samples."""
        super().__init__(stream)
        self._recipe, self.origin = stream.slot.current.recipe, origin
        self.csi_senders: list[str] = []  # Those of the captured samples, for each source of a fused stream too.
        self._starts, self._on_end = time.monotonic() + delay, on_end
        self._fault: str | None = None

    @property
    @abstractmethod
    def progress(self) -> float: ...

    @property
    def cue(self) -> Cue | None:
        return None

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
        if self._fault:
            return self._fault
        now = time.monotonic()
        if now - self._starts > GIVE_UP_AFTER_S and self.stream.monitor.silences(now) > GIVE_UP_SILENCES:
            return f"{self.stream.health().reason}; {self._advice}"
        return None

    def about(self, label: str) -> requests.Attachment | None:
        """Describes the ended capture as a recording. None if it holds nothing to learn from."""
        about = requests.Attachment(label=label, name="the capture", senders=tuple(self.csi_senders))
        return about if self.content else None

    @abstractmethod
    def shortfall(self, label: str) -> Shortfall | None:
        """What the ended capture lacks."""

    @abstractmethod
    def _follow(self, samples: Samples) -> Samples:
        """Makes progress, and returns those of the samples that belong to the capture."""

    @property
    def _advice(self) -> str:
        return f"check its power and its link to the box, and see `harstream inspect --stream {self.stream.name}`"

    def _receive(self, samples: Samples) -> None:
        origin = Origin.of(self.stream)
        self._fault = self.origin.change_to(origin)
        if self._fault:
            self._on_end()
            return
        self.origin = Origin(self.origin.sender or origin.sender, self.origin.device or origin.device)
        if not self.starts_in_s:
            super()._receive(self._follow(samples))
            self.csi_senders = list(dict.fromkeys([*self.csi_senders, *self.stream.senders().values()]))
            if self._over:
                self._on_end()

    @property
    def _over(self) -> bool:
        return self.progress == 1 or self.full


class TimedCapture(Capture):
    """An activity: so many seconds of sensor time, or rows of a table."""

    def __init__(
        self, stream: Stream, seconds: float, delay: float, origin: Origin, on_end: Callable[[], None]
    ) -> None:
        super().__init__(stream, delay, origin, on_end)
        self._seconds, self._stopwatch = seconds, Stopwatch(seconds, rows=not self._recipe.sensor.clocked)
        self._last: float | None = None
        self._lost_s = 0.0  # The time spent in gaps that no window bridges.

    @property
    def progress(self) -> float:
        return self._stopwatch.progress

    def shortfall(self, label: str) -> Shortfall | None:
        """Time that the user cut off does not count as missing."""
        passed, failure = self.progress * self._seconds, self.failure
        due = self._seconds if failure else passed
        signal = max(0.0, passed - self._lost_s)
        if failure:
            cause = failure
        elif signal < NEARLY_ALL * due:
            cause = f"the signal had gaps; {self._advice}"
        elif signal and self.progress < 1 and self.waiting:
            cause = f"{self.stream.health().reason}; {self._advice}"
        else:
            return None
        amount = f"only {signal:.0f} of {self._seconds:g} {self._recipe.sensor.unit}" if signal else "nothing"
        return Shortfall(label, amount, cause, serious=signal < ENOUGH * due)

    def _follow(self, samples: Samples) -> Samples:
        """It also adds up the gaps between the samples."""
        before = self.progress
        samples = self._stopwatch.trim(samples)
        if samples.time is not None and self._recipe.sensor.clocked:
            since = samples.time[0] if self._last is None or samples.restart else self._last
            steps, self._last = np.diff(samples.time, prepend=since), float(samples.time[-1])
            passed = (self.progress - before) * self._seconds  # Less than the steps, where time ran out.
            self._lost_s += max(0.0, passed - float(steps[steps <= self._recipe.max_gap_s].sum()))
        return samples


class CuedCapture(Capture):
    """An event: so many demonstrations, each at a cue."""

    def __init__(
        self,
        stream: Stream,
        times: int,
        delay: float,
        origin: Origin,
        on_end: Callable[[], None],
        on_cue: Callable[[], None],
    ) -> None:
        super().__init__(stream, delay, origin, on_end)
        metadata = stream.slot.current.metadata
        self._pacer, self._on_cue = Pacer(self._recipe, metadata.channels if metadata else (), times), on_cue

    @property
    def progress(self) -> float:
        return len(self._pacer.shown) / self._pacer.times

    @property
    def cue(self) -> Cue:
        return self._pacer.cue

    def close(self) -> None:
        super().close()
        self._pacer.finish()

    def about(self, label: str) -> requests.Attachment | None:
        spans = tuple(requests.Span(start, end, label, event=True) for start, end, _ in self._pacer.shown)
        return replace(about, label=None, spans=spans) if spans and (about := super().about(label)) else None

    def shortfall(self, label: str) -> Shortfall | None:
        """Even one demonstration is kept, because it may have cost a fall, and more can be added."""
        shown, times = len(self._pacer.shown), self._pacer.times
        cause = self.failure or self._pacer.gave_up or self.waiting
        if shown == times or (shown and not cause):
            return None
        amount = f"only {shown} of {times} demonstrations" if shown else "nothing"
        return Shortfall(label, amount, cause or "it was ended before the first demonstration")

    def _follow(self, samples: Samples) -> Samples:
        before = self.cue
        try:
            self._pacer.push(samples)
        except (HarstreamError, ModelError) as error:
            self._pacer.gave_up = str(error)
        if self.cue != before and not self._over:
            self._on_cue()
        return samples

    @property
    def _over(self) -> bool:
        return self._pacer.done or self.full


def too_short(request: requests.Teach, stream: Stream, labels: Sequence[str]) -> str | None:
    """Why the gate would reject captures of this length whatever they showed, so that nobody demonstrates in vain."""
    shortest, window_s = stream.slot.state().shortest, stream.slot.current.recipe.window_s
    assert shortest
    learned = [label for label in labels if label != UNKNOWN and isinstance(request, requests.Learn)]
    too_few = any(request.seconds * learned.count(label) < WINDOWS_TO_LEARN * window_s for label in learned)
    if request.force or not labels or not (too_few or 2 * request.seconds < window_s):
        return None
    asked, least = f"{request.seconds:g} {shortest.unit}", shortest.learn if learned else shortest.adapt
    return f"a capture of {asked} is too short for this model; teach with --seconds {least}, and better with more"


def check_events(stream: Stream, labels: Sequence[str]) -> None:
    """Refuses labels that cannot become events here, so that nobody falls in vain."""
    model = stream.slot.current
    names.events(labels, model.labels, model.events)
    channels = model.metadata.channels if model.metadata else stream.channels
    if channels or not model.recipe.sensor.physical:
        try:
            calibrated(model.recipe, channels, np.ones((3, len(channels)), np.float32))
        except ModelError as error:
            raise HarstreamError("bad_input", str(error)) from None


def check_teachable(stream: Stream) -> None:
    """Refuses a stream that is known to be down. Silence alone is no reason: the sensor may be about to start."""
    cause = stream.monitor.unusable
    if stream.source.fault and stream.health().state == "down":
        cause = stream.source.problem
    if cause:
        fix = "mend that, and teach again once `harstream status` shows it as up"
        raise HarstreamError("bad_input", f"stream {stream.name} cannot be taught from: {cause}; {fix}")
