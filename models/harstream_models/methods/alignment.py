"""How far apart the features of different people or rooms lie: the term D of AFFAR's loss."""

from collections.abc import Callable, Sequence
from itertools import combinations

import torch
from torch import Tensor, nn
from torch.nn import functional

BANDWIDTHS = (0.5, 1.0, 2.0)  # Times the mean squared distance between rows, so that shrinking them gains nothing.


def mmd(first: Tensor, second: Tensor) -> Tensor:
    """The squared maximum mean discrepancy, under a mean of Gaussian kernels."""
    both = torch.cat([first, second])
    lengths = both.square().sum(1)
    distances = lengths[:, None] + lengths - 2 * both @ both.T
    distances = distances / (distances.mean() + 1e-9)
    kernel = torch.stack([(-distances / bandwidth).exp() for bandwidth in BANDWIDTHS]).mean(0)
    signs = torch.cat([torch.ones(len(first)) / len(first), -torch.ones(len(second)) / len(second)])
    return signs @ kernel @ signs


def coral(first: Tensor, second: Tensor) -> Tensor:
    """The squared Frobenius distance between the covariances, over 4 d^2."""
    return (first.T.cov() - second.T.cov()).square().mean() / 4


class Pairwise(nn.Module):
    """The mean of a distance over all pairs of domains."""

    def __init__(self, distance: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.distance = distance

    def forward(self, features: Sequence[Tensor], domains: Sequence[int]) -> Tensor:
        return torch.stack([self.distance(*pair) for pair in combinations(features, 2)]).mean()


class Adversary(nn.Module):
    """Learns to tell the domains apart, while the reversed gradient teaches the features to prevent it."""

    def __init__(self, size: int, domains: int) -> None:
        super().__init__()
        self.judge = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, domains))

    def forward(self, features: Sequence[Tensor], domains: Sequence[int]) -> Tensor:
        rows = torch.cat(list(features))
        truth = torch.tensor(domains).repeat_interleave(torch.tensor([len(part) for part in features]))
        return functional.cross_entropy(self.judge(2 * rows.detach() - rows), truth)


def alignment(name: str, size: int, domains: int) -> nn.Module:
    return Adversary(size, domains) if name == "adversarial" else Pairwise({"mmd": mmd, "coral": coral}[name])
