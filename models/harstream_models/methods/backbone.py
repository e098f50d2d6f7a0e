"""Trains every weight of a network by cross-entropy. It is `supervised` for a network that has no attention."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harstream_models.examples import Examples, Features
from harstream_models.methods import Step, consense
from harstream_models.methods.descent import Balanced, descend, stage
from harstream_models.networks import attention, export, network_row, resnet
from harstream_models.report import Progress
from harstream_models.runtime import Extractor
from harstream_models.statistics import Indices

BATCH = 64

Batches = Callable[[int], tuple[Tensor, Tensor]]  # So many of a network's inputs, and their labels.


class Labeller(nn.Module):
    """A network under a linear output layer. The layer only steers training: the closed-form head serves."""

    def __init__(self, network: nn.Module, rows: Tensor) -> None:
        """`rows` holds each label's weights, and then its bias."""
        super().__init__()
        self.network, self.rows = network, nn.Parameter(rows)

    def forward(self, inputs: Tensor) -> Tensor:
        return learned(self.network, inputs) @ self.rows[:, :-1].T + self.rows[:, -1]


def learned(network: nn.Module, inputs: Tensor) -> Tensor:
    features: Tensor = network.activations(inputs)[-1] if isinstance(network, attention.Network) else network(inputs)
    return features


def batches(network: nn.Module, graph: bytes, examples: Examples, rng: np.random.Generator) -> Batches:
    """Varied windows, even over the labels. For a network on descriptors, their descriptors, computed once."""
    if isinstance(network, attention.Network):
        features = Features.of(examples, Extractor(graph))
        labels, descriptors = features.view_labels, features.views[:, : network.size]
    else:
        labels, descriptors = examples.label, None
    draw = Balanced(labels, rng)

    def batch(count: int) -> tuple[Tensor, Tensor]:
        rows: Indices = draw(count)
        inputs = examples[rows].windows(rng) if descriptors is None else descriptors[rows]
        return torch.from_numpy(inputs), torch.from_numpy(labels[rows])

    return batch


def train(examples: Examples, progress: Progress) -> Step:
    return first_task(examples, progress)[0]


def first_task(examples: Examples, progress: Progress) -> tuple[Step, Labeller, Batches]:
    recipe, channels = examples.recipe, examples.lesson.channels
    if network_row(recipe).has_attention:
        start = consense.train(examples, stage(progress, 0, 0.5))
        network, progress = export.build(recipe, channels, start.parts["network"]), stage(progress, 0.5, 1)
    else:
        network = export.build(recipe, channels)
        assert isinstance(network, resnet.Network)
        network.calibrate(torch.from_numpy(examples[:: max(1, len(examples) // 256)].windows()))
        start = Step(export.export(network, recipe, channels))
    batch = batches(network, start.graph, examples, np.random.default_rng(recipe.seed))
    size = learned(network, batch(2)[0]).shape[1]
    labeller = Labeller(network, torch.zeros(len(examples.labels), size + 1)).train()

    def loss() -> Tensor:
        inputs, labels = batch(BATCH)
        return functional.cross_entropy(labeller(inputs), labels)

    descend(loss, labeller.parameters(), recipe.replay.first_steps, recipe.replay.first_learning_rate, progress)
    parts = start.parts | {"network": export.weights_of(network)}
    return Step(updated(start.graph, network, examples), start.knowledge, parts), labeller.eval(), batch


def updated(graph: bytes, network: nn.Module, examples: Examples) -> bytes:
    """The graph with the network's weights, checked against the network."""
    graph = export.with_weights(graph, network)
    export.check(graph, network, examples[:: max(1, len(examples) // 4)].windows())
    return graph
