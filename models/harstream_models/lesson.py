"""What a model is taught from."""

from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harstream_models.recipe import Recipe
from harstream_models.version import Floats


@dataclass(frozen=True, eq=False)
class Take:
    """An unbroken stretch of one activity: [samples, channels] at the recipe's rate, at least half a window long."""

    label: str
    signal: Floats
    recording: int  # Takes cut from one recording share it.
    domain: str = ""


@dataclass(frozen=True, eq=False)
class Lesson:
    channels: tuple[str, ...]
    takes: list[Take]
    unlabelled: list[Floats] = field(default_factory=list)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(take.label for take in self.takes))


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
