"""Turns a source's samples into stretches: unbroken runs of a model's channels, at its rate."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harstream import limits
from harstream.errors import HarstreamError
from harstream.windows.channels import pick
from harstream.windows.resampler import Block, Resampler
from harstream_adapters import Samples
from harstream_models.recipe import Recipe


class Start(NamedTuple):
    """A new stretch begins, so many seconds after the first sample. A clock reset counts as no time."""

    elapsed: float


class Stretch(NamedTuple):
    start: float
    signal: NDArray[np.float32]


class Timeline:
    """A long gap, a clock reset or a change of channels ends one stretch and starts the next."""

    def __init__(self, recipe: Recipe, channels: tuple[str, ...]) -> None:
        if recipe.window_samples * len(channels) > limits.WINDOW_VALUES:
            raise HarstreamError("limit", f"a window holds at most {limits.WINDOW_VALUES} values; shorten it")
        self._recipe, self._wanted = recipe, channels
        self._offered: tuple[str, ...] = ()
        self._columns: NDArray[np.intp] | None = None
        self._resampler: Resampler | None = None
        self._zero = self._last = -1.0

    def push(self, samples: Samples) -> Iterator[Start | Block]:
        time, values, max_gap = self._clock(samples), samples.values, self._recipe.max_gap_s
        changed = samples.channels is not self._offered and samples.channels != self._offered
        if changed:
            # CSI is scaled by the mean over all its tones, so a subset of another radio's tones is another signal.
            self._columns = pick(samples.channels, self._wanted, exactly=self._recipe.kind == "csi")
        if self._columns is not None:
            values = values[:, self._columns]
        first, last = float(time[0]), float(time[-1])
        if not self._offered:
            self._zero = first
        elif samples.restart or first < self._last:
            self._zero += first - self._last - 1 / self._recipe.rate_hz
        self._offered = samples.channels
        broken = changed or samples.restart or not 0 <= first - self._last <= max_gap
        gaps = (np.flatnonzero(np.diff(time) > max_gap) + 1).tolist() if last - first > max_gap else ()
        self._last = last
        for begin, end in pairwise((0, *gaps, len(time))):
            if broken or begin or self._resampler is None:
                yield from self.finish()
                self._resampler = Resampler(self._recipe, float(time[begin]))
                yield Start(float(time[begin]) - self._zero)
            yield from self._resampler.push(time[begin:end], values[begin:end])

    def finish(self) -> list[Block]:
        resampler, self._resampler = self._resampler, None
        return resampler.flush() if resampler else []

    def _clock(self, samples: Samples) -> NDArray[np.float64]:
        if self._recipe.kind == "table":
            return self._last + np.arange(1, len(samples.values) + 1, dtype=np.float64) / self._recipe.rate_hz
        if samples.time is None:
            raise HarstreamError("bad_input", "the data has no clock and states no rate; give it with `rate` (--rate)")
        return samples.time


def walk(recording: Iterable[Samples], recipe: Recipe, channels: tuple[str, ...]) -> Iterator[Start | Block]:
    timeline = Timeline(recipe, channels)
    for samples in recording:
        yield from timeline.push(samples)
    yield from timeline.finish()


def stretches(recording: Iterable[Samples], recipe: Recipe, channels: tuple[str, ...]) -> list[Stretch]:
    found: list[tuple[float, list[NDArray[np.float32]]]] = []
    for step in walk(recording, recipe, channels):
        if isinstance(step, Start):
            found.append((step.elapsed, []))
        else:
            found[-1][1].append(step.values)
    return [Stretch(start, np.concatenate(blocks)) for start, blocks in found]
