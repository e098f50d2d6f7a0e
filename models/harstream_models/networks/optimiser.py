"""AdamW in which masked weights cannot move."""

import torch
from torch import Tensor

MOMENTUM, MEMORY = 0.9, 0.99


class MaskedAdamW:
    """Masking the gradient is not enough, since weight decay needs none. So the mask also selects what is written.

    It stands apart from `torch.optim`, whose first use imports the compiler and takes longer than a lesson.
    """

    def __init__(self, masks: dict[Tensor, Tensor], weight_decay: float) -> None:
        """`masks` gives, for each parameter to train, which of its values are free."""
        self._parameters = list(masks)
        self._sizes = [parameter.numel() for parameter in masks]
        self._free = torch.cat([mask.expand_as(parameter).flatten() for parameter, mask in masks.items()])
        self._values = torch.cat([parameter.detach().flatten() for parameter in masks])
        for parameter, values in zip(masks, torch.split(self._values, self._sizes), strict=True):
            parameter.data = values.view_as(parameter)  # One flat update then serves them all.
        self._mean, self._square = torch.zeros_like(self._values), torch.zeros_like(self._values)
        self._weight_decay, self._steps = weight_decay, 0

    def step(self, loss: Tensor, learning_rate: float) -> None:
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        gradient = torch.cat([part.flatten() for part in gradients]) * self._free
        self._steps += 1
        self._mean.lerp_(gradient, 1 - MOMENTUM)
        self._square.lerp_(gradient * gradient, 1 - MEMORY)
        spread = (self._square / (1 - MEMORY**self._steps) + 1e-12).sqrt()
        change = self._mean / (1 - MOMENTUM**self._steps) / spread + self._weight_decay * self._values
        self._values.copy_(torch.where(self._free, self._values - learning_rate * change, self._values))
