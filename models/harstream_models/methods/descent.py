"""Gradient descent, as every method that trains an encoder does it."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from harstream_models import ModelError
from harstream_models.encoders.base import one_thread
from harstream_models.model import Indices
from harstream_models.report import Progress

MOMENTUM, MEMORY = 0.9, 0.99
WEIGHT_DECAY = 0.01

Masks = dict[Tensor, Tensor]  # For each parameter that learns, which of its values may change.


class MaskedAdamW:
    """AdamW in which masked weights cannot move. Weight decay needs no gradient, so the mask selects what is written.

    It does not use `torch.optim`, whose first use imports the compiler and takes longer than a lesson.
    """

    def __init__(self, masks: Masks, learning_rate: float, weight_decay: float = WEIGHT_DECAY) -> None:
        self._parameters = list(masks)
        self._sizes = [parameter.numel() for parameter in masks]
        self._free = torch.cat([mask.expand_as(parameter).flatten() for parameter, mask in masks.items()])
        self._values = torch.cat([parameter.detach().flatten() for parameter in masks])
        for parameter, values in zip(masks, torch.split(self._values, self._sizes), strict=True):
            parameter.data = values.view_as(parameter)  # One flat update then serves them all.
        self._mean, self._square = torch.zeros_like(self._values), torch.zeros_like(self._values)
        self._learning_rate, self._weight_decay, self._steps = learning_rate, weight_decay, 0

    def step(self, loss: Tensor, share: float = 1) -> None:
        """`share` scales the learning rate."""
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        gradient = torch.cat([part.flatten() for part in gradients]) * self._free
        self._steps += 1
        self._mean.lerp_(gradient, 1 - MOMENTUM)
        self._square.lerp_(gradient * gradient, 1 - MEMORY)
        spread = (self._square / (1 - MEMORY**self._steps) + 1e-12).sqrt()
        change = self._mean / (1 - MOMENTUM**self._steps) / spread + self._weight_decay * self._values
        moved = self._values - self._learning_rate * share * change
        self._values.copy_(torch.where(self._free, moved, self._values))


def all_of(parameters: Iterable[Tensor]) -> Masks:
    return {one: torch.tensor(True, device=one.device) for one in parameters}


def descend(
    loss: Callable[[], Tensor], steps: int, progress: Progress, *turns: MaskedAdamW, threaded: bool = False
) -> None:
    """Each of `turns` takes an equal share of the steps, in order. The learning rate falls evenly to zero.

    Only an encoder that reads samples should be `threaded`. The steps of the others are too small to share.
    """
    with nullcontext() if threaded else one_thread():
        for step in range(steps):
            if not (value := loss()).isfinite():
                raise ModelError("training diverged; lower the recipe's learning rate")
            turns[step * len(turns) // steps].step(value, 1 - step / steps)
            progress((step + 1) / steps)


class Balanced:
    """Draws rows so that every group is equally likely, however many rows it has."""

    def __init__(self, groups: Indices, rng: np.random.Generator) -> None:
        self._order, self._rng = np.argsort(groups, kind="stable"), rng
        _, self._starts, self._sizes = np.unique(groups[self._order], return_index=True, return_counts=True)

    def __call__(self, count: int) -> Indices:
        group = self._rng.integers(len(self._sizes), size=count)
        rows: Indices = self._order[self._starts[group] + self._rng.integers(self._sizes[group])]
        return rows
