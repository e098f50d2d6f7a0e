"""Turns a source's samples into stretches: unbroken runs of a model's channels, at its rate."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harstream import limits
from harstream.errors import HarstreamError
from harstream.pipeline.channels import ABSENT, pick
from harstream.pipeline.resampler import Block, Resampler
from harstream_adapters import Samples
from harstream_models.recipe import Recipe
from harstream_models.windows import watched


class Start(NamedTuple):
    """A new stretch begins, so many seconds after the first sample. A clock reset counts as no time."""

    elapsed: float


class Timeline:
    """A long gap, a clock reset or a change of channels ends one stretch and starts the next."""

    def __init__(self, recipe: Recipe, channels: tuple[str, ...]) -> None:
        if recipe.window_samples * len(channels) > limits.WINDOW_VALUES:
            raise HarstreamError("limit", f"a window holds at most {limits.WINDOW_VALUES} values; shorten it")
        self._recipe, self._wanted = recipe, channels
        self._max_gap_s, self._clocked = recipe.max_gap_s, recipe.sensor.clocked
        # A radio whose CSI has frozen still measures its RSSI.
        self._watched = watched(recipe, channels)
        self._offered: tuple[str, ...] = ()
        self._absent: tuple[str, ...] = ()
        self._columns: NDArray[np.intp] | None = None
        self._resampler: Resampler | None = None
        self._zero = self._last = -1.0

    @property
    def due(self) -> float | None:
        """The sensor time before which no sample can complete a window."""
        return self._resampler.due if self._resampler and self._clocked else None

    def push(self, samples: Samples) -> Sequence[Start | Block]:
        time = samples.time if self._clocked and samples.time is not None else self._row_numbers(samples)
        broken = samples.restart
        if samples.channels is not self._offered and samples.channels != self._offered:
            broken |= self._change_channels(samples, time.item(0))
        values = samples.values if self._columns is None else samples.values.take(self._columns, axis=1)
        if self._absent:
            values = np.where(self._columns == ABSENT, np.float32("nan"), values)
        before, last = self._last, time.item(-1)
        self._last = last
        # Nearly every packet goes this way, and is only set aside until a block is due.
        if self._resampler and not broken and last - before <= self._max_gap_s and time.item(0) >= before:
            return self._resampler.push(time, values, last)
        return self._split(time, values, before, broken=broken, restart=samples.restart)

    def finish(self) -> list[Block]:
        resampler, self._resampler = self._resampler, None
        return resampler.flush() if resampler else []

    def _change_channels(self, samples: Samples, first: float) -> bool:
        """Whether that ends the stretch. A fused stream's goes on when a source leaves or returns."""
        # CSI is scaled by the mean over all its tones, so a subset of another radio's tones is another signal.
        exactly = self._recipe.sensor.exact_channels
        self._columns = pick(samples.channels, self._wanted, exactly=exactly, absent=samples.absent)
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
        broken |= not 0 <= first - before <= self._max_gap_s
        gaps = ((time[1:] - time[:-1] > self._max_gap_s).nonzero()[0] + 1).tolist()
        for begin, end in pairwise((0, *gaps, len(time))):
            if broken or begin or self._resampler is None:
                steps += (*self.finish(), Start(time.item(begin) - self._zero))
                self._resampler = Resampler(self._recipe, time.item(begin), self._watched)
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
