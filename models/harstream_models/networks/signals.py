"""What the descriptors of every kind of sensor share."""

import numpy as np
import torch
from torch import Tensor, nn

from harstream_models.version import Floats

MOST_FREQUENCIES = 64


class Descriptors(nn.Module):
    """Windows to a fixed vector of numbers of order 1. It starts with a timeline of `steps` x `step_size`."""

    steps: int
    step_size: int

    def calibrate(self, windows: Tensor) -> None:
        """Takes from the first lesson whatever the channels' names do not tell."""


def constant(values: Floats | list[float] | list[list[float]]) -> Tensor:
    return torch.tensor(np.ascontiguousarray(values), dtype=torch.float32)


def fourier(size: int, count: int, taper: float) -> Floats:
    """A matrix [2 * count, size] of the lowest cosines and sines. At these sizes it beats the runtime's FFT."""
    time = (np.arange(size) + 0.5) / size
    angles = 2 * np.pi * np.arange(1, count + 1)[:, None] * time
    basis: Floats = np.concatenate([np.cos(angles), np.sin(angles)]) * np.sin(np.pi * time) ** taper / size
    return basis


def bands(count: int, frequencies: int) -> Floats:
    """A matrix [count, 2 * frequencies] that sums the squares of `fourier` into overlapping logarithmic bands."""
    edges = np.geomspace(2, frequencies + 3, count + 2) - 1.5
    triangles = [np.interp(np.arange(1, frequencies + 1), edges[at : at + 3], [0, 1, 0]) for at in range(count)]
    return np.tile(triangles, 2)


def signed_root(values: Tensor, knee: float) -> Tensor:
    """Linear below the knee and a square root above, so that small and large values both count."""
    return values / (values.abs() + knee).sqrt()


def joined(*blocks: Tensor) -> Tensor:
    return torch.cat([block.flatten(1) for block in blocks], 1)
