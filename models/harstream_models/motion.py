"""Whether anything moves. It needs no model, so a stream can tell before its first lesson."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from harstream_models.channels import segments, tone_groups, triads
from harstream_models.recipe import Recipe
from harstream_models.version import Floats

BLOCK_S = {"imu": 0.15, "csi": 0.4, "table": 10}  # Averaging over a block removes noise and leaves movement.
MAX_BLOCKS = 32
STILL_DB = 0.5
STILL_SHARE = 0.04  # Of an everyday movement: 0.4 m/s^2, or 0.08 rad/s.


class Motion:
    """Change from one short block of a window to the next, scaled so that 1 is the edge of stillness."""

    def __init__(self, recipe: Recipe, channels: tuple[str, ...]) -> None:
        size = recipe.window_samples
        blocks = int(np.clip(recipe.window_s / BLOCK_S[recipe.kind], 2, min(size, MAX_BLOCKS)))
        self._changes = np.diff(segments(blocks, size), axis=0) / np.float32(np.sqrt(blocks - 1))
        self._mix = tone_groups(channels, 3) / STILL_DB if recipe.kind == "csi" else _scaled_axes(channels)

    def energies(self, windows: Floats) -> Floats:
        """The mean squared change [windows, signals]."""
        change = self._changes @ (windows @ self._mix)
        energies: Floats = np.add.reduce(change * change, axis=1)
        return energies

    def level(self, windows: Floats) -> Floats:
        level: Floats = np.maximum.reduce(self.energies(windows), axis=1)
        return level


def _scaled_axes(channels: tuple[str, ...]) -> Floats:
    """Axes in known units where there are any. Otherwise every column, as if its everyday movement were 1."""
    typical = {
        column: triad.typical
        for triad in triads(channels)
        if triad.typical and triad.sensor != "mag"
        for column in triad.columns
    } or dict.fromkeys(range(len(channels)), 1.0)
    mix = np.zeros((len(channels), len(typical)), np.float32)
    mix[list(typical), range(len(typical))] = [1 / (STILL_SHARE * size) for size in typical.values()]
    return mix


motion_of = lru_cache(maxsize=64)(Motion)


def moving(windows: Floats, recipe: Recipe, channels: tuple[str, ...]) -> NDArray[np.bool_]:
    return motion_of(recipe, tuple(channels)).level(windows) > 1
