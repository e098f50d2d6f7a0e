"""AFFAR's encoder: a shared layer, a branch for each domain, and a domain classifier that weighs the branches."""

from torch import Tensor, nn

from harstream_models.encoders.base import Standardiser

HIDDEN, OUTPUTS = 128, 32


class Branches(nn.Module):
    def __init__(self, size: int, domains: int) -> None:
        super().__init__()
        self.domains = domains
        self.standardise = Standardiser(size)
        self.shared = nn.Linear(size, HIDDEN)
        self.branches = nn.Linear(HIDDEN, domains * OUTPUTS)
        self.resemblance = nn.Linear(HIDDEN, domains)

    def forward(self, features: Tensor) -> Tensor:
        return self.fuse(*self.apart(self.standardise(features)))

    def apart(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Every branch's features [rows, domains, OUTPUTS], and the domain classifier's scores."""
        shared = self.shared(inputs).relu()
        return self.branches(shared).reshape(-1, self.domains, OUTPUTS), self.resemblance(shared)

    @staticmethod
    def fuse(each: Tensor, resemblance: Tensor) -> Tensor:
        return (resemblance.softmax(1).unsqueeze(2) * each).sum(1)
