"""What AFFAR and Cosmo share: they train on descriptors that are computed once, and serve them beside their own."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from harstream_models.errors import ModelError
from harstream_models.examples import Examples, Features
from harstream_models.knowledge import Knowledge
from harstream_models.methods import Step
from harstream_models.networks import export, network_row
from harstream_models.recipe import Recipe
from harstream_models.version import Floats


class Extended(nn.Module):
    """Its features are the first `served` descriptors, and what `learned` makes of those from `read` on."""

    def __init__(self, describe: nn.Module, learned: nn.Module, served: int, read: int = 0) -> None:
        super().__init__()
        self.describe, self.learned, self.served, self.read = describe, learned, served, read

    def forward(self, windows: Tensor) -> Tensor:
        return self.extend(self.describe(windows))

    def extend(self, descriptors: Tensor) -> Tensor:
        return torch.cat([descriptors[:, : self.served], self.learned(descriptors[:, self.read :])], 1)

    def step(self, descriptors: Features, doubt: float) -> Step:
        """`doubt` is extra variance for the learned features, which look too tidy on their own lesson."""
        examples, extend = descriptors.examples, on_arrays(self.extend)
        graph = export.export(self, examples.recipe, examples.lesson.channels)
        export.check(graph, self, sample(examples, 4).numpy())
        features = replace(descriptors, plain=extend(descriptors.plain), views=extend(descriptors.views))
        learned = np.arange(features.plain.shape[1]) >= self.served
        return Step(graph, Knowledge.empty(doubt * learned), features=features)


def require(recipe: Recipe, method: str) -> None:
    if not network_row(recipe).has_attention:
        raise ModelError(f'{method} has a network of its own; remove `network = "{recipe.network}"` from the recipe')


def sample(examples: Examples, count: int = 256) -> Tensor:
    return torch.from_numpy(examples[:: max(1, len(examples) // count)].windows())


def on_arrays(function: Callable[[Tensor], Tensor]) -> Callable[[Floats], Floats]:
    return torch.no_grad()(lambda values: function(torch.from_numpy(values)).numpy())
