"""One stream's counters, and what they say about its health."""

import math
import time
from collections import Counter

import numpy as np

from harstream.pipeline.channels import listed
from harstream.pipeline.inference import Answer
from harstream.protocol.messages import StreamState
from harstream.protocol.metrics import Histogram
from harstream_adapters import Samples
from harstream_models.drift import DriftMonitor
from harstream_models.recipe import Recipe

LATENCY_BUCKETS_S = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0)
SILENCE_S = 3.0
RATE_SPAN_S = 2.0
FALL = 0.8  # A rate below this share of the last one is a fall.
STALE_AFTER_S = 1.0
CATCH_UP_S = 0.5  # What piled up during a stall is read well within this time.


class StreamHealth:
    """The clock is passed in, and is monotonic: a step of the wall clock changes nothing here."""

    def __init__(self, now: float) -> None:
        self.samples = 0
        self.dropped: Counter[str] = Counter()
        self.latency = Histogram(LATENCY_BUCKETS_S)
        self.rate_hz, self.stuck, self.drift = 0.0, False, DriftMonitor()
        self.batch_s = 0.0  # For a sensor that sends in batches, the usual time between two.
        self.model_fault: str | None = None  # Why there is no model to serve.
        self.fault: str | None = None  # Why the samples cannot be used.
        self._received_at = self._skipped_at = -math.inf
        self._unanswered: str | None = None
        self._since_window = 0
        self._mark = (0, now)
        self._spans_hz: tuple[float, ...] = ()  # The rates in the last two spans.

    @property
    def unusable(self) -> str | None:
        """Why what arrives gives no answers."""
        return self.model_fault or self.fault or self._unanswered

    def start_afresh(self) -> None:
        """Clear the signal's faults after a break, because they may not hold for what follows."""
        self.fault, self._unanswered, self.stuck, self._since_window = None, None, False, 0

    def swapped(self, model_fault: str | None) -> None:
        self.model_fault, self.fault, self._unanswered = model_fault, None, None
        self.drift = DriftMonitor()

    def received(self, samples: Samples, now: float) -> None:
        count = len(samples.values)
        self._received_at, self.samples = now, self.samples + count
        self._since_window += count
        clock = now if samples.time is None else samples.time.item(-1)
        marked, since = self._mark
        if samples.restart or self.samples == count or clock < since:
            self._mark = (self.samples, clock)
        elif clock - since >= RATE_SPAN_S:
            rate_hz, self._mark = (self.samples - marked) / (clock - since), (self.samples, clock)
            self._spans_hz = (*self._spans_hz[-1:], rate_hz)
            if samples.time is not None and clock - samples.time.item(0) >= RATE_SPAN_S:
                # A batch as long as a span confirms its own rate, once its longest gap is taken out.
                steps = np.diff(samples.time)
                if (covered_s := float(steps.sum() - steps.max())) >= RATE_SPAN_S:
                    rate_hz = (count - 2) / covered_s
                    self._spans_hz = (rate_hz, rate_hz)
            # An outage lowers the rate of the one span that holds it, so a fall counts only when the next confirms it.
            self.rate_hz = rate_hz if rate_hz >= FALL * self._spans_hz[0] else self._spans_hz[0]

    def refused(self, samples: Samples, why: str) -> None:
        self.start_afresh()
        self.fault = why
        self.dropped["unusable"] += len(samples.values)

    def answered(self, answer: Answer, latency_s: float) -> None:
        self.latency.observe(latency_s)
        self.stuck, self._unanswered, self._since_window = answer.window.stuck, None, 0
        if not self.stuck:
            recipe = answer.model.recipe
            self.drift.observe(recipe, answer.probabilities, answer.novelty, answer.moving, answer.room_change)

    def unanswered(self, why: str) -> None:
        self.dropped["model_failed"] += 1
        self._unanswered, self._since_window = why, 0

    def skipped(self, now: float) -> None:
        self.dropped["late_window"] += 1
        self._skipped_at, self._since_window = now, 0

    def silences(self, now: float) -> float:
        """The present silence, as a multiple of the one after which the stream is down. Slow sensors get longer."""
        return (now - self._received_at) / max(SILENCE_S + 3 * self.batch_s, 3 / self.rate_hz if self.rate_hz else 0)

    def starved(self, recipe: Recipe) -> bool:
        """Whether samples keep arriving, but gaps keep the window from filling."""
        if not recipe.sensor.clocked or len(self._spans_hz) < 2:
            return False
        return self._since_window > 3 * (recipe.window_s + recipe.hop_s) * self.rate_hz

    def judge(
        self, now: float, recipe: Recipe, problem: str | None, sender_change: str | None, dead: tuple[str, ...]
    ) -> tuple[StreamState, str | None]:
        """`problem` is the source's, and `sender_change` warns of a sender that did not teach the model."""
        if self.silences(now) > 1 and not self.model_fault:
            return "down", problem or ("the sensor is silent" if self.samples else "no data has arrived yet")
        if self.unusable:
            return "down", self.unusable
        if reasons := list(filter(None, (problem, sender_change, self._signal_problem(now, recipe, dead)))):
            return "degraded", "; ".join(reasons)
        return "up", "the signal has drifted from what was taught; `adapt` the model" if self.drift.alarm else None

    def _signal_problem(self, now: float, recipe: Recipe, dead: tuple[str, ...]) -> str | None:
        if self.stuck:
            return "the sensor is stuck: it repeats one value"
        if dead:
            return f"the channels {listed(dead)} are dead: they keep one value while others change"
        if now - self._skipped_at < SILENCE_S:
            return "overloaded: old windows are being skipped"
        if self.starved(recipe):
            return f"gaps of over {recipe.max_gap_s:g} s keep the window from filling"
        if recipe.sensor.clocked and len(self._spans_hz) == 2 and self.rate_hz < recipe.rate_hz / 4:
            return f"the sensor is far slower than the model's {recipe.rate_hz:g} Hz"
        return None


class Backlog:
    """Finds the windows of a live stream that have waited too long to be worth an answer.

    Only datagrams carry their time of arrival. Other bytes are dated when they are read, so the age of what piled up
    during a stall of the event loop is worked out from the length of the stall.
    """

    def __init__(self) -> None:
        self._ticked = math.inf
        self._stale_s = self._until = 0.0

    def tick(self, now: float) -> None:
        """Call this at least twice a second: a longer pause is taken for a stall."""
        if (pause_s := now - self._ticked) > STALE_AFTER_S:
            self._stale_s, self._until = pause_s - STALE_AFTER_S, now + CATCH_UP_S
        self._ticked = now

    def too_old(self, arrival: float, hop_s: float) -> bool:
        """Call this once for each window."""
        self._stale_s -= hop_s
        return (self._stale_s > 0 and self._ticked < self._until) or time.time() - arrival > STALE_AFTER_S
