"""Sliding windows over the resampled signal, cut and checked by the functions that training uses."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from harstream.pipeline.resampler import LONGEST_BLOCK, Block, Start, walk
from harstream_adapters import Samples
from harstream_common.schema import schema_of
from harstream_common.stuck import ROUNDING, ROUNDING_DB
from harstream_models.model import Floats
from harstream_models.recipe import Recipe
from harstream_models.windows import cut, stuck, watched, window_at


class Window(NamedTuple):
    values: Floats  # [sample, channel], NaN where a source was absent. It is a view, valid until the next block.
    end: float  # Sensor seconds since the first sample.
    first: bool  # Whether it is the first of its stretch.
    stuck: bool
    fading: bool = False  # Whether it holds what may have been one of the model's events, and that is over.


class WindowBuffer:
    """Keeps the newest samples in one piece, so a window is a view. When full, it moves them back to the front."""

    def __init__(self, recipe: Recipe, channels: tuple[str, ...], *, pad: bool = False) -> None:
        """With `pad`, stretches that are shorter than a window are kept for `padded`, until one fills a window."""
        self._recipe, self._channels, self._size = recipe, channels, recipe.window_samples
        self._probe = watched(recipe, channels)[0]
        self._least_change = ROUNDING_DB if self._probe in schema_of(channels).subcarriers else 0
        self._buffer = np.zeros((2 * self._size + LONGEST_BLOCK, len(channels)), np.float32)
        self._end = self._count = 0
        self._start = 0.0
        self._short: list[Window] | None = [] if pad else None

    def add(self, step: Start | Block) -> Window | None:
        """Returns the window that this step of a timeline completes, if any."""
        if isinstance(step, Start):
            self._keep_short_stretch()
            self._start, self._end, self._count = step.elapsed, 0, 0
            return None
        added, size = len(step.values), self._size
        if self._end + added > len(self._buffer):
            self._buffer[:size] = self._buffer[self._end - size : self._end]
            self._end = size
        self._buffer[self._end : self._end + added] = step.values
        self._end, self._count = self._end + added, step.total
        if not step.ends_window:
            return None
        self._short = None
        return self._window(window_at(self._buffer, self._end - size, size))

    def padded(self) -> list[Window]:
        """At the end of a recording that filled no window: one for each stretch that is at least half as long."""
        self._keep_short_stretch()
        return self._short or []

    def _keep_short_stretch(self) -> None:
        if self._short is not None:
            self._short += map(self._window, cut(self._buffer[: self._count], self._recipe))

    def _window(self, values: Floats) -> Window:
        # The two ends of one channel nearly always differ, which spares the full check.
        first, last = values.item(0, self._probe), values.item(-1, self._probe)
        may_be_stuck = abs(last - first) <= max(self._least_change, ROUNDING * abs(first))
        is_stuck = may_be_stuck and bool(stuck(values[None], self._recipe, self._channels)[0])
        return Window(values, self._start + self._count / self._recipe.rate_hz, self._count <= self._size, is_stuck)


def windows(recording: Iterable[Samples], recipe: Recipe, channels: tuple[str, ...]) -> Iterator[Window]:
    """A recording's windows: those that a stream would give, or padded ones if it would give none."""
    buffer = WindowBuffer(recipe, channels, pad=True)
    yield from filter(None, map(buffer.add, walk(recording, recipe, channels)))
    yield from buffer.padded()
