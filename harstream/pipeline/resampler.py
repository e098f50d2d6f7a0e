"""Puts one unbroken stretch of unevenly timed samples on an even grid.

Output is made in blocks whose edges depend on sensor time alone, each from exactly the input that it needs. So the
same matrix product runs, and gives the same bits, however the input was chunked.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harstream import limits
from harstream.errors import HarstreamError
from harstream_models.recipe import Recipe

STEPS = 256  # Times are rounded to this fraction of an output sample, so that an even clock repeats its weights.
LONGEST_BLOCK = 64
_GRID = STEPS * np.arange(LONGEST_BLOCK, dtype=np.float32)[:, None]


class Block(NamedTuple):
    values: NDArray[np.float32]
    total: int  # Output samples in the stretch so far, these included.
    ends_window: bool
    frozen: bool  # Every input row was the same, in the watched columns.


class Resampler:
    def __init__(self, recipe: Recipe, start: float, watched: Sequence[int]) -> None:
        self._watched = watched
        self.due = start  # The sensor time before which no sample can complete a block.
        self._start, self._scale = start, recipe.rate_hz * STEPS
        self._hop = recipe.hop_samples
        # The filter reaches one sample to each side. Lagging by one lets a window end with the packet that completes
        # it. Table rows are on the grid already, and minutes apart.
        self._lag = int(recipe.sensor.clocked)
        self._made, self._window_end = 0, recipe.window_samples
        self._times: list[NDArray[np.float64]] = []
        self._values: list[NDArray[np.float32]] = []
        self._waiting = 0

    def push(self, time: NDArray[np.float64], values: NDArray[np.float32], last: float) -> Sequence[Block]:
        """`last` is the last of `time`, which the caller has at hand."""
        self._times.append(time)
        self._values.append(values)
        self._waiting += len(time)
        return self._blocks(last) if last >= self.due or self._waiting > limits.ROWS_PER_BLOCK else ()

    def flush(self) -> list[Block]:
        """The end of the stretch, short of a whole block."""
        return self._blocks(self._times[-1].item(-1), to_the_end=True)

    def _blocks(self, last: float, *, to_the_end: bool = False) -> list[Block]:
        time, values = np.concatenate(self._times), np.concatenate(self._values)
        position = np.rint((time - self._start) * self._scale)
        reached, first, blocks = round((last - self._start) * self._scale) // STEPS + 1, 0, []
        while True:
            end = min(self._made + LONGEST_BLOCK, self._window_end)
            if to_the_end:
                end = min(end, reached)
            complete = self._made < end <= reached
            stop = int(position.searchsorted((end - 1.0) * STEPS)) + 1 if complete else len(time) + 1
            if stop - first > limits.ROWS_PER_BLOCK:
                raise HarstreamError("limit", "the sensor's clock hardly advances; check the unit of its time")
            if not complete:
                break
            rows = values[first:stop]
            offsets = position[first:stop] - float((self._made - self._lag) * STEPS)
            resampled = _weights(offsets.tobytes(), end - self._made).dot(rows)
            probe = self._watched[0]
            frozen = rows.item(0, probe) == rows.item(-1, probe) and bool(
                (rows == rows[0]).all(0).take(self._watched).all()
            )
            ends_window = end == self._window_end
            self._made, self._window_end = end, self._window_end + ends_window * self._hop
            first = max(0, int(position.searchsorted((end - 1.0 - self._lag) * STEPS, "right")) - 1)
            blocks.append(Block(resampled, end, ends_window, frozen))
        self._times, self._values, self._waiting = [time[first:]], [values[first:]], len(time) - first
        self.due = self._start + ((end - 1) * STEPS - 1) / self._scale
        return blocks


@lru_cache(maxsize=32)
def _weights(offsets: bytes, outputs: int) -> NDArray[np.float32]:
    """A triangle filter against aliasing, which widens into linear interpolation wherever the input is sparse."""
    position = np.frombuffer(offsets).astype(np.float32)
    widths = np.zeros(len(position) + 1, np.float32)
    np.subtract(position[1:], position[:-1], out=widths[1:-1])
    np.maximum(widths, STEPS, out=widths)
    ahead = np.maximum(_GRID[:outputs], position[0]) - position
    weights: NDArray[np.float32] = np.maximum(ahead / widths[1:], ahead / -widths[:-1])
    np.subtract(1, np.minimum(weights, 1, out=weights), out=weights)
    weights /= np.add.reduce(weights, axis=1, keepdims=True)
    return weights
