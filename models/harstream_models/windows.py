"""Cuts a signal into windows, and says which are stuck. Training and serving both come here."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harstream_common import stuck as stuck_signal
from harstream_common.schema import Columns
from harstream_models.model import Floats, Mask
from harstream_models.recipe import Recipe


def cut(signal: Floats, recipe: Recipe) -> Floats:
    """A view of the signal as windows [count, samples, channels], a hop apart. Less than half a window gives none."""
    size = recipe.window_samples
    if 2 * len(signal) < size:
        return np.empty((0, size, signal.shape[1]), np.float32)
    return sliding_window_view(padded(signal, size), size, axis=0)[:: recipe.hop_samples].transpose(0, 2, 1)


def padded(signal: Floats, size: int) -> Floats:
    """The signal, mirrored at both ends if it is shorter than `size`. Mirroring adds no step and keeps the noise."""
    missing = size - len(signal)
    return np.pad(signal, ((missing // 2, missing - missing // 2), (0, 0)), "reflect") if missing > 0 else signal


def window_at(signal: Floats, start: int, size: int) -> Floats:
    """The window at `start`. Past either end, the signal runs backwards."""
    signal = padded(signal, size)
    if 0 <= start <= len(signal) - size:
        return signal[start : start + size]
    last = len(signal) - 1
    return np.take(signal, last - np.abs(np.arange(start, start + size) % (2 * last) - last), axis=0)


def watched(recipe: Recipe, channels: tuple[str, ...]) -> Columns:
    """The columns that tell whether the sensor is stuck."""
    return stuck_signal.watched(channels, radio=recipe.sensor.radio)


def stuck(windows: Floats, recipe: Recipe, channels: tuple[str, ...]) -> Mask:
    """Whether none of the watched columns changes within each window."""
    return stuck_signal.is_stuck(windows, channels, radio=recipe.sensor.radio)
