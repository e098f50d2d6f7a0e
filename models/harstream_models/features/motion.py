"""Whether anything moves. It needs no model, so a stream can tell before its first lesson.

Each measure is the mean squared change [windows, signals] from one short block of a window to the next, scaled so
that 1 is the edge of stillness. Averaging over a block removes noise and leaves movement.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from harstream_common.schema import Schema, Triad, schema_of
from harstream_models.features.filters import averages, segments
from harstream_models.model import Floats, Mask
from harstream_models.recipe import Recipe
from harstream_models.sensors import required_links

RADIO_BLOCK_S, WORN_BLOCK_S, MOST_BLOCKS = 0.2, 0.15, 48
STILL_RADIO = 0.022  # As a share of the channel's amplitude: 0.2 dB.
STILL_WORN = {"acc": 0.04, "linacc": 0.04, "gyro": 0.08}  # Shares of `typical`: 0.4 m/s^2, or 0.16 rad/s.
STILL_NOISE = 4  # Times the change that white noise would leave, because sensors filter their own noise.
SENSITIVITY = 50  # With this one, movement begins at the edge of stillness.
TINY = np.float32(1e-30)

Measure = Callable[[Floats], Floats]


class Motion:
    def __init__(self, recipe: Recipe, channels: tuple[str, ...]) -> None:
        schema = schema_of(channels)
        worn = [triad for triad in schema.triads if triad.typical and triad.sensor in STILL_WORN]
        self._measures = [_worn(recipe, worn, len(channels))] if worn else []
        if recipe.sensor.radio or schema.links:
            self._measures.append(_radio(recipe, schema))
        self._measures = self._measures or [_without_units(recipe, schema)]

    def energies(self, windows: Floats) -> Floats:
        energies = [measure(windows) for measure in self._measures]
        return energies[0] if len(energies) == 1 else np.concatenate(energies, axis=1)

    def level(self, windows: Floats) -> Floats:
        level: Floats = np.maximum.reduce(self.energies(windows), axis=1)
        return level


def _radio(recipe: Recipe, schema: Schema) -> Measure:
    """Measures amplitude, in which a faded subcarrier counts for little. In decibels, it would swing at a breath.

    Odd and even subcarriers see the same movement and separate noise, so the product of their changes holds only the
    movement, however few or noisy the packets are.
    """
    antennas, length = required_links(schema), max(1, recipe.window_samples // len(_blocks(recipe, RADIO_BLOCK_S)))
    # Blocks of one length are averaged without a product with every sample, which is most of the work.
    blocks, spare = divmod(recipe.window_samples, length)
    mean = np.full(length, 1 / length, np.float32)
    per_link = np.clip(8 // len(antennas), 1, 4)
    groups = [group for link in antennas for group in np.array_split(link, np.clip(len(link) // 2, 1, per_link))]
    halves = [half for group in groups for half in (group[::2], group[1::2] if len(group) > 1 else group)]
    mix = np.ascontiguousarray(averages(halves, len(schema.channels)).T * np.float32(np.log(10) / 20))
    width, size = len(halves), len(halves) * blocks
    scale = np.float32(2 * size / (size - width) / STILL_RADIO**2)

    def measure(windows: Floats) -> Floats:
        levels = mean @ windows[:, spare:].reshape(-1, blocks, length, len(mix))
        amplitude = np.exp(levels @ mix).reshape(-1, 1, size)
        change = amplitude[..., width:] - amplitude[..., :-width]
        shared = np.abs(np.vecdot(change[..., ::2], change[..., 1::2]))
        energy: Floats = shared * scale / np.vecdot(amplitude, amplitude)
        return energy

    return measure


def _worn(recipe: Recipe, sensors: list[Triad], width: int) -> Measure:
    edges = {column: STILL_WORN[triad.sensor] * (triad.typical or 1) for triad in sensors for column in triad.columns}
    mix = np.zeros((width, len(edges)), np.float32)
    mix[list(edges), range(len(edges))] = [1 / edge for edge in edges.values()]
    change = _change(recipe)
    return lambda windows: change(windows @ mix)


def _without_units(recipe: Recipe, schema: Schema) -> Measure:
    """For values with no known unit. Movement must be large beside gravity, and beside the column's own noise."""
    axes = [column for triad in schema.triads if triad.sensor == "acc" for column in triad.columns]
    columns, places = np.array(axes or range(len(schema.channels))), max(1, len(axes) // 3)
    change, noise_share = _change(recipe), len(_blocks(recipe, WORN_BLOCK_S)) / recipe.window_samples

    def measure(windows: Floats) -> Floats:
        signals = windows[:, :, columns]
        gravity = np.square(signals.mean(1)).sum(1, keepdims=True) / places
        noise = np.square(np.diff(signals, axis=1)).mean(1) * noise_share
        edge: Floats = np.maximum(gravity * STILL_WORN["acc"] ** 2, noise * STILL_NOISE)
        return change(signals - signals[:, :1]) / (edge + TINY)

    return measure


def _blocks(recipe: Recipe, seconds: float) -> Floats:
    """A matrix that averages blocks of about `seconds`. A block has three samples or more, however slow the sensor."""
    count = min(recipe.window_s / seconds, recipe.window_samples / 3, MOST_BLOCKS)
    return segments(max(2, int(count)), recipe.window_samples)


def _change(recipe: Recipe) -> Measure:
    blocks = _blocks(recipe, WORN_BLOCK_S)
    differences = np.diff(blocks, axis=0) / np.float32(np.sqrt(len(blocks) - 1))

    def measure(signals: Floats) -> Floats:
        change = differences @ signals
        energies: Floats = np.add.reduce(change * change, axis=1)
        return energies

    return measure


motion_of = lru_cache(maxsize=64)(Motion)


def motion_score(level: float) -> int | None:
    """From 0 to 100: 50 at the edge of stillness, and 75 at three times that movement. None if it is not known."""
    return None if math.isnan(level) else math.ceil(100 - 100 / (1 + math.sqrt(level)))


def moving(windows: Floats, recipe: Recipe, channels: tuple[str, ...]) -> Mask:
    return motion_of(recipe, tuple(channels)).level(windows) > 1
