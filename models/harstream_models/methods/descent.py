"""Gradient descent as Replay + EWC, AFFAR and Cosmo share it."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from harstream_models.errors import ModelError
from harstream_models.networks.optimiser import MaskedAdamW
from harstream_models.report import Progress
from harstream_models.statistics import Indices

WEIGHT_DECAY = 0.01


def optimiser_for(parameters: Iterable[Tensor]) -> MaskedAdamW:
    return MaskedAdamW({one: torch.tensor(True, device=one.device) for one in parameters}, WEIGHT_DECAY)


def descend(
    loss: Callable[[], Tensor], parameters: Iterable[Tensor], steps: int, learning_rate: float, progress: Progress
) -> None:
    """The learning rate falls evenly to zero."""
    optimiser = optimiser_for(parameters)
    for step in range(steps):
        optimiser.step(finite(loss()), learning_rate * (1 - step / steps))
        progress((step + 1) / steps)


def finite(loss: Tensor) -> Tensor:
    if not loss.isfinite():
        raise ModelError("training diverged; lower the recipe's learning rate")
    return loss


def stage(progress: Progress, start: float, end: float) -> Progress:
    return lambda share: progress(start + (end - start) * share)


class Balanced:
    """Draws rows so that every group is equally likely, however many rows it has."""

    def __init__(self, groups: Indices, rng: np.random.Generator) -> None:
        self._order, self._rng = np.argsort(groups, kind="stable"), rng
        _, self._starts, self._sizes = np.unique(groups[self._order], return_index=True, return_counts=True)

    def __call__(self, count: int) -> Indices:
        group = self._rng.integers(len(self._sizes), size=count)
        rows: Indices = self._order[self._starts[group] + self._rng.integers(self._sizes[group])]
        return rows
