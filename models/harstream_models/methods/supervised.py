"""Trains every weight of the recipe's encoder on the labels. Replay + EWC starts from here too."""

from collections.abc import Callable
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harstream_models.classifier import GraphRunner
from harstream_models.encoders.base import Encoder
from harstream_models.encoders.network import Network, check, joined, on_arrays
from harstream_models.features.extractors import FeatureGraph
from harstream_models.head.statistics import ClassStatistics
from harstream_models.methods import Step, consense
from harstream_models.methods.descent import Balanced, MaskedAdamW, all_of, descend
from harstream_models.plugins import ATTENTION, ENCODERS
from harstream_models.report import Progress, stage
from harstream_models.training.dataset import Examples
from harstream_models.training.feature_set import FeatureSet

BATCH = 64

Batches = Callable[[int], tuple[Tensor, Tensor]]  # Gives so many of an encoder's inputs, and their labels.

# Encoders that have a first task of their own. Any other is trained by cross-entropy.
FIRST_TASKS = {ATTENTION: consense.first_task}

warm_up = consense.warm_up


class Labeller(nn.Module):
    """An encoder under a linear output layer. The layer only steers training: the closed-form head serves."""

    def __init__(self, encoder: nn.Module, rows: Tensor) -> None:
        """`rows` holds each label's weights, and then its bias."""
        super().__init__()
        self.encoder, self.rows = encoder, nn.Parameter(rows)

    def forward(self, inputs: Tensor) -> Tensor:
        scores: Tensor = self.encoder(inputs) @ self.rows[:, :-1].T + self.rows[:, -1]
        return scores


def train(examples: Examples, progress: Progress) -> Step:
    network = Network.new(examples)
    if first_task := FIRST_TASKS.get(examples.recipe.network):
        return first_task(network, examples, progress)
    return fit_labeller(network, examples, progress)[0]


def fit_labeller(network: Network, examples: Examples, progress: Progress) -> tuple[Step, Labeller, Batches]:
    """Trains a new network by cross-entropy, after its own first task if it has one."""
    recipe, settings = examples.recipe, examples.recipe.replay
    with ENCODERS.blaming(recipe.network):
        if first_task := FIRST_TASKS.get(recipe.network):
            first_task(network, examples, stage(progress, 0, 0.5))
            progress = stage(progress, 0.5, 1)
        else:
            with torch.no_grad():
                cast(Encoder, network.encoder).calibrate(network.inputs(examples.sample()))
        batch = batches(network, examples, np.random.default_rng(recipe.seed))
        outputs = network.encoder(batch(2)[0]).shape[1]
        labeller = Labeller(network.encoder, torch.zeros(len(examples.labels), outputs + 1)).train()

        def loss() -> Tensor:
            inputs, labels = batch(BATCH)
            return functional.cross_entropy(labeller(inputs), labels)

        optimiser = MaskedAdamW(all_of(labeller.parameters()), settings.first_learning_rate)
        descend(loss, settings.first_steps, progress, optimiser, threaded=not network.fixed)
    # Doubt weighs learned features against fixed ones, so it is not needed where all are learned.
    doubt = np.r_[np.zeros(network.fixed), np.full(outputs, recipe.consense.doubt if network.fixed else 0)]
    statistics = ClassStatistics.empty(doubt, network.traits)
    return Step(network.trained_graph(examples), statistics, network.parts()), labeller.eval(), batch


def batches(network: Network, examples: Examples, rng: np.random.Generator) -> Batches:
    """Augmented inputs, even over the labels. Features are computed once; samples are augmented afresh each time."""
    features = FeatureSet.of(examples, GraphRunner(network.graph)) if network.fixed else None
    labels = features.view_labels if features else examples.label
    draw = Balanced(labels, rng)

    def batch(count: int) -> tuple[Tensor, Tensor]:
        rows = draw(count)
        inputs = features.views[rows, : network.fixed] if features else examples[rows].windows(rng)
        return torch.from_numpy(inputs), torch.from_numpy(labels[rows])

    return batch


def step_beside(fixed: FeatureGraph, encoder: nn.Module, features: FeatureSet, doubt: float, private: int = 0) -> Step:
    """For an encoder that was trained on features computed beforehand. `private` is as in `joined`."""
    served, graph, encode = fixed.size - private, joined(fixed, encoder, private), on_arrays(encoder)
    read, windows = slice(served if private else 0, None), features.examples.sample(4)
    check(GraphRunner(graph)(windows)[:, served:], encoder, GraphRunner(fixed.graph)(windows)[:, read])
    features = features.mapped(lambda rows: np.hstack([rows[:, :served], encode(rows[:, read])]))
    doubts = doubt * (np.arange(features.plain.shape[1]) >= served)
    return Step(graph, ClassStatistics.empty(doubts, fixed.traits.first(served)), features=features)
