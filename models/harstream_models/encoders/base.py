"""What an encoder is, and what those that read features share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar, NamedTuple, Protocol

import torch
from torch import Tensor, nn


class Inputs(NamedTuple):
    """What an encoder gets for each window."""

    shape: tuple[int, ...]  # [features], or [samples, channels] for an encoder that reads samples.
    timeline: tuple[int, int] = (1, 1)  # As a feature extractor states it.


class Encoder(Protocol):
    """A torch module, built as `Class(recipe, inputs)`."""

    # If so, the head gets the encoder's outputs alone. Otherwise it gets the features, followed by the outputs.
    reads_samples: ClassVar[bool]

    def calibrate(self, inputs: Tensor) -> None:
        """Sets buffers, such as a scale, from inputs of the first lesson."""

    def forward(self, inputs: Tensor) -> Tensor:
        """From [windows, *inputs.shape] to [windows, outputs]."""


@contextmanager
def one_thread() -> Iterator[None]:
    """For many small operations. On a busy machine, threads spend far longer waiting for each other than working."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Standardiser(nn.Module):
    """Brings features to a common scale, and squashes them because a later lesson can lie far outside the first."""

    least_spread = 0.1

    def __init__(self, size: int) -> None:
        super().__init__()
        self.centre = nn.Buffer(torch.zeros(size))
        self.scale = nn.Buffer(torch.ones(size))

    def calibrate(self, rows: Tensor) -> None:
        self.centre.copy_(rows.mean(0))
        self.scale.copy_(0.5 / self.spread(rows))

    def spread(self, rows: Tensor) -> Tensor:
        return ((rows - self.centre).square().mean(0) + self.least_spread**2).sqrt()

    def squashed(self, rows: Tensor) -> Tensor:
        return ((rows - self.centre) * self.scale).tanh()

    def forward(self, rows: Tensor) -> Tensor:
        return 2 * self.squashed(rows)
