"""Turns a source's unevenly timed samples into stretches: unbroken runs of a model's channels, at its rate.

Output is made in blocks whose edges depend on sensor time alone, each from exactly the input that it needs. So the
same matrix product runs, and gives the same bits, however the input was chunked.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harstream import limits
from harstream.errors import HarstreamError
from harstream.pipeline.channels import Selection, pick
from harstream_adapters import Samples
from harstream_models.recipe import Recipe

STEPS = 256  # Times are rounded to this fraction of an output sample, so that an even clock repeats its weights.
LONGEST_BLOCK = 64
_GRID = STEPS * np.arange(LONGEST_BLOCK, dtype=np.float32)[:, None]


class Block(NamedTuple):
    values: NDArray[np.float32]
    total: int  # Output samples in the stretch so far, these included.
    ends_window: bool


class Start(NamedTuple):
    """A new stretch begins, so many seconds after the first sample. A clock reset counts as no time."""

    elapsed: float
    gap_s: float = math.inf  # Since the last sample, if nothing but a gap parts the two stretches.


class Resampler:
    """Puts one stretch on an even grid."""

    def __init__(self, recipe: Recipe, start: float) -> None:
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
        """The rest of the stretch, which does not fill a block."""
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
            ends_window = end == self._window_end
            self._made, self._window_end = end, self._window_end + self._hop if ends_window else self._window_end
            first = max(0, int(position.searchsorted((end - 1.0 - self._lag) * STEPS, "right")) - 1)
            blocks.append(Block(resampled, end, ends_window))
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


class Timeline:
    """A long gap, a clock reset or a change of channels ends one stretch and starts the next."""

    def __init__(self, recipe: Recipe, channels: tuple[str, ...]) -> None:
        if recipe.window_samples * len(channels) > limits.WINDOW_VALUES:
            raise HarstreamError("limit", f"a window holds at most {limits.WINDOW_VALUES} values; shorten it")
        self._recipe, self._wanted = recipe, channels
        self._max_gap_s, self._clocked = recipe.max_gap_s, recipe.sensor.clocked
        self._offered: tuple[str, ...] = ()
        self._absent: tuple[str, ...] = ()
        self._selection: Selection | None = None
        self._resampler: Resampler | None = None
        self._zero = self._last = -1.0
        self.due: float | None = None  # The sensor time before which no sample can complete a window.

    def push(self, samples: Samples) -> Sequence[Start | Block]:
        time = samples.time if self._clocked and samples.time is not None else self._row_numbers(samples)
        broken = samples.restart
        if samples.channels is not self._offered and samples.channels != self._offered:
            broken |= self._change_channels(samples, time.item(0))
        values = samples.values if self._selection is None else self._selection.of(samples.values)
        steps: Sequence[Start | Block]
        before, last = self._last, time.item(-1)
        self._last = last
        # Nearly every packet continues its stretch, and is only buffered until a block is due.
        if self._resampler and not broken and last - before <= self._max_gap_s and time.item(0) >= before:
            if not (steps := self._resampler.push(time, values, last)):
                return ()
        else:
            steps = self._split(time, values, before, broken=broken, restart=samples.restart)
        self.due = self._resampler.due if self._resampler and self._clocked else None
        return steps

    def finish(self) -> list[Block]:
        resampler, self._resampler = self._resampler, None
        return resampler.flush() if resampler else []

    def _change_channels(self, samples: Samples, first: float) -> bool:
        """Returns whether the change ends the stretch. A source that leaves or rejoins a fused stream does not."""
        # CSI is scaled by the mean over all its subcarriers, so a subset of another radio's is another signal.
        exactly = self._recipe.sensor.exact_channels
        self._selection = pick(samples.channels, self._wanted, exactly=exactly, absent=samples.absent)
        if not self._offered:
            self._zero = self._last = first
        broken = samples.absent == self._absent
        self._offered, self._absent = samples.channels, samples.absent
        return broken

    def _split(
        self, time: NDArray[np.float64], values: NDArray[np.float32], before: float, *, broken: bool, restart: bool
    ) -> list[Start | Block]:
        first, steps = time.item(0), list[Start | Block]()
        if self._resampler and (restart or first < before):
            self._zero += first - before - 1 / self._recipe.rate_hz
        if broken or first < before or self._resampler is None:
            before = -math.inf
        gaps = ((time[1:] - time[:-1] > self._max_gap_s).nonzero()[0] + 1).tolist()
        for begin, end in pairwise((0, *gaps, len(time))):
            gap_s = time.item(begin) - (time.item(begin - 1) if begin else before)
            if gap_s > self._max_gap_s or self._resampler is None:
                steps += (*self.finish(), Start(time.item(begin) - self._zero, gap_s))
                self._resampler = Resampler(self._recipe, time.item(begin))
            steps += self._resampler.push(time[begin:end], values[begin:end], time.item(end - 1))
        return steps

    def _row_numbers(self, samples: Samples) -> NDArray[np.float64]:
        if self._clocked:
            raise HarstreamError("bad_input", "the data has no clock and states no rate; give it with `rate` (--rate)")
        return self._last + np.arange(1, len(samples.values) + 1, dtype=np.float64) / self._recipe.rate_hz


def walk(recording: Iterable[Samples], recipe: Recipe, channels: tuple[str, ...]) -> Iterator[Start | Block]:
    timeline = Timeline(recipe, channels)
    for samples in recording:
        yield from timeline.push(samples)
    yield from timeline.finish()
