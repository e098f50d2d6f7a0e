"""Brings descriptors to a common scale before a learned layer."""

import torch
from torch import Tensor, nn

LEAST_SPREAD = 0.1


class Standardiser(nn.Module):
    """Squashes too, because a later lesson can lie far outside the first."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.centre = nn.Buffer(torch.zeros(size))
        self.scale = nn.Buffer(torch.ones(size))

    def calibrate(self, rows: Tensor) -> None:
        self.centre.copy_(rows.mean(0))
        self.scale.copy_(0.5 / (rows.var(0, correction=0) + LEAST_SPREAD**2).sqrt())

    def forward(self, rows: Tensor) -> Tensor:
        return 2 * ((rows - self.centre) * self.scale).tanh()
