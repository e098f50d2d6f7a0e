"""Constant matrices that average, filter and pool signals. Multiplying by one is the cheapest way to do each."""

from collections.abc import Sequence

import numpy as np

from harstream_models.model import Floats


def averages(groups: Sequence[Sequence[int] | np.ndarray], size: int) -> Floats:
    """A matrix [groups, size] whose rows each average one group."""
    matrix = np.zeros((len(groups), size), np.float32)
    for row, group in zip(matrix, groups, strict=True):
        row[list(group)] = 1 / len(group)
    return matrix


def segments(count: int, size: int) -> Floats:
    """A matrix [count, size] that averages consecutive stretches."""
    return averages(np.array_split(np.arange(size), count), size)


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
