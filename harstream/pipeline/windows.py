"""Sliding windows over a preallocated buffer."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from harstream.pipeline.resampler import LONGEST_BLOCK, Block
from harstream.pipeline.timeline import Start, walk
from harstream_adapters import Samples
from harstream_models.model import Floats
from harstream_models.recipe import Recipe
from harstream_models.windows import cut


class Window(NamedTuple):
    values: Floats  # [sample, channel]. A view that holds until the next block. NaN where a source was absent.
    end: float  # Sensor seconds since the first sample.
    first: bool  # Of its stretch.
    stuck: bool  # The sensor repeated one row throughout, whatever its RSSI did.


class Ring:
    """Keeps the newest samples in one piece, so a window is a view. When full, it moves them back to the front."""

    def __init__(self, recipe: Recipe, channels: int) -> None:
        self._recipe, self._size = recipe, recipe.window_samples
        self._buffer = np.zeros((2 * self._size + LONGEST_BLOCK, channels), np.float32)
        self._end = self._count = self._frozen = 0
        self._start = 0.0

    def take(self, step: Start | Block) -> Window | None:
        """The window that this step of a timeline completes, if any."""
        if isinstance(step, Start):
            self._start, self._end, self._count, self._frozen = step.elapsed, 0, 0, 0
            return None
        added, size = len(step.values), self._size
        if self._end + added > len(self._buffer):
            self._buffer[:size] = self._buffer[self._end - size : self._end]
            self._end = size
        self._buffer[self._end : self._end + added] = step.values
        self._end, self._count = self._end + added, step.total
        self._frozen = self._frozen + added if step.frozen else 0
        return self._window(self._buffer[self._end - size : self._end]) if step.ends_window else None

    def padded(self) -> list[Window]:
        """The one window of a stretch that is shorter than a window, but at least half as long."""
        short = self._buffer[: self._count if self._count < self._size else 0]
        return [self._window(values) for values in cut(short, self._recipe)]

    def _window(self, values: Floats) -> Window:
        end = self._start + self._count / self._recipe.rate_hz
        return Window(values, end, self._count <= self._size, self._frozen >= min(self._count, self._size))


def windows(recording: Iterable[Samples], recipe: Recipe, channels: tuple[str, ...]) -> Iterator[Window]:
    """A recording's windows: those that a stream would give, or padded ones if it would give none."""
    ring, short, whole = Ring(recipe, len(channels)), list[Window](), False
    for step in walk(recording, recipe, channels):
        if isinstance(step, Start) and not whole:
            short += ring.padded()
        if window := ring.take(step):
            whole = True
            yield window
    if not whole:
        yield from short + ring.padded()
