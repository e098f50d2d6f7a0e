"""Gathers a stream's samples in memory, in the recording format: for a lesson, or for a client that taps it."""

import time
from collections.abc import Callable

from harstream import limits
from harstream.serving.stream import Stream
from harstream.windows.stopwatch import Stopwatch
from harstream_adapters import Samples
from harstream_adapters.recording import Encoder

PATIENCE_SILENCES = 3  # A capture gives up on a sensor that has been down for this many times the limit.
PATIENCE_S = 10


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

    def __init__(self, stream: Stream, seconds: float, delay: float, on_complete: Callable[[], None]) -> None:
        super().__init__(stream)
        self.stopwatch = Stopwatch(seconds, rows=stream.slot.current.recipe.kind == "table")
        self._starts, self._on_complete = time.monotonic() + delay, on_complete

    @property
    def starts_in_s(self) -> float:
        return max(0.0, self._starts - time.monotonic())

    @property
    def abandoned(self) -> bool:
        now = time.monotonic()
        return now - self._starts > PATIENCE_S and self.stream.vitals.silences(now) > PATIENCE_SILENCES

    def _hear(self, samples: Samples) -> None:
        if self.starts_in_s:
            return
        super()._hear(self.stopwatch.trim(samples))
        if self.stopwatch.progress == 1 or self.full:
            self._on_complete()
