"""ConSense (Li et al., AAAI 2025): the first task trains everything, later ones only a prefix and unstable neurons."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harstream_models.errors import ModelError
from harstream_models.examples import Examples, Features
from harstream_models.knowledge import Knowledge
from harstream_models.methods import Step
from harstream_models.networks import export
from harstream_models.networks.attention import MOST_PREFIXES, OUTPUTS, PREFIX_WIDTH, WIDTH, Dense, Network
from harstream_models.networks.optimiser import MaskedAdamW
from harstream_models.recipe import ConSense, load_recipe
from harstream_models.report import Progress
from harstream_models.runtime import Extractor
from harstream_models.version import Arrays, Card, Floats, Version

BATCH = 64
DRAWS = 64  # Made-up examples of each old label.
LEAST_SPREAD = 0.3
FREE = torch.tensor(True)


def train(examples: Examples, progress: Progress) -> Step:
    recipe, channels = examples.recipe, examples.lesson.channels
    network = _attention_network(export.build(recipe, channels))
    sample = examples[:: max(1, len(examples) // 256)]
    network.describe.calibrate(torch.from_numpy(sample.windows()))
    graph = export.export(network, recipe, channels)
    features = Features.of(examples, Extractor(graph))
    views, labels = torch.from_numpy(features.views[:, :-OUTPUTS]), torch.from_numpy(features.view_labels)
    network.centre.copy_(views.mean(0))
    network.scale.copy_(0.5 / (views.var(0) + LEAST_SPREAD**2).sqrt())
    prototypes = nn.Parameter(torch.randn(len(examples.labels), OUTPUTS) / 2)
    decoder = Dense(WIDTH, network.describe.step_size)

    def loss() -> Tensor:
        rows = torch.randint(len(views), (BATCH,))
        outputs = network.activations(views[rows])[1]
        return _separation(outputs, prototypes, labels[rows]) + _reconstruction(network, decoder, views[rows])

    masks = dict.fromkeys([*network.parameters(), *decoder.parameters(), prototypes], FREE)
    del masks[network.attention.down], masks[network.attention.up]
    _descend(loss, dict(masks.items()), recipe.consense, recipe.consense.first_steps, progress)
    doubt = np.r_[np.zeros(network.size), np.full(OUTPUTS, recipe.consense.doubt)]
    return _step(network, graph, features, Knowledge.empty(doubt), prefixes=0)


def learn(base: Version, examples: Examples, progress: Progress) -> Step:
    recipe, settings = base.card.recipe, base.card.recipe.consense
    if "consense" not in base.arrays:
        raise ModelError("this model's network has no attention to extend; use `--method closed-form`")
    network = _attention_network(export.build(recipe, base.card.channels, base.arrays["network"]))
    knowledge, state = Knowledge.from_parts(base.arrays), base.arrays["consense"]
    features = Features.of(examples, Extractor(base.graph))
    views, labels = torch.from_numpy(features.views[:, :-OUTPUTS]), torch.from_numpy(features.view_labels)
    old = torch.from_numpy(knowledge.draw(DRAWS, np.random.default_rng(recipe.seed))[..., :-OUTPUTS]).flatten(0, 1)
    old_labels = torch.arange(len(base.card.labels)).repeat_interleave(DRAWS)
    before = _outputs(network, old)
    grown = knowledge.for_labels(np.arange(len(examples.labels))).with_lesson(features.statistics())
    prototypes = nn.Parameter(torch.tensor(grown.taught.means[:, -OUTPUTS:]))

    def loss() -> Tensor:
        rows, old_rows = torch.randint(len(views), (BATCH // 2,)), torch.randperm(len(old))[:BATCH]
        outputs = network.activations(torch.cat([views[rows], old[old_rows]]))[1]
        moved = (outputs[len(rows) :] - before[old_rows]).square().sum() / BATCH
        return _separation(outputs, prototypes, torch.cat([labels[rows], old_labels[old_rows]])) + moved

    masks = plastic(network, state, views, settings)
    masks[prototypes] = (torch.arange(len(prototypes)) >= len(base.card.labels))[:, None]
    _descend(loss, masks, settings, settings.steps, progress)
    drift = np.zeros_like(knowledge.taught.means)
    drift[:, -OUTPUTS:] = (_outputs(network, old) - before).view(-1, DRAWS, OUTPUTS).mean(1).numpy()
    prefixes = min(int(state["prefixes"][0]) + settings.prefixes, MOST_PREFIXES)
    return _step(network, base.graph, features, knowledge.moved(drift), prefixes)


def plastic(network: Network, state: Arrays, descriptors: Tensor, settings: ConSense) -> dict[Tensor, Tensor]:
    """What a later task may change: a prefix of its own while there is room, and the neurons that are not stable."""
    own = (torch.arange(PREFIX_WIDTH * MOST_PREFIXES) // PREFIX_WIDTH == int(state["prefixes"][0])) & settings.prefixes
    masks: dict[Tensor, Tensor] = {network.attention.down: own, network.attention.up: own[:, None]}
    for name, activity in _activity(network, descriptors).items():
        stable = torch.from_numpy(np.abs(activity - state[name]) <= settings.stable_within) & settings.masks
        masks |= dict.fromkeys(network.get_submodule(name).parameters(), ~stable)
    return masks


def warm_up(card: Card | None) -> None:
    """The first backward pass and the first export each load much that the second finds ready."""
    recipe, channels = (card.recipe, card.channels) if card else (load_recipe("imu"), ("signal",))
    network = export.build(recipe, channels)
    loss = network(torch.zeros(2, recipe.window_samples, len(channels))).sum()
    MaskedAdamW(dict.fromkeys(network.parameters(), FREE), 0).step(loss, 0)
    if card is None:
        export.export(network, recipe, channels)


def _attention_network(network: nn.Module) -> Network:
    if not isinstance(network, Network):
        raise ModelError('ConSense needs a recipe with network = "attention"')
    return network


def _separation(outputs: Tensor, prototypes: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy of a nearest-mean classifier, which is the kind that will serve these features."""
    scores = outputs @ prototypes.T - prototypes.square().sum(1) / 2
    return functional.cross_entropy(scores, labels, label_smoothing=0.1)


def _reconstruction(network: Network, decoder: Dense, descriptors: Tensor) -> Tensor:
    """Hidden steps of the timeline must be told from the others, so that attention learns even from one label."""
    timeline = network.timeline(network.standardised(descriptors))
    hidden = torch.rand(*timeline.shape[:2], 1) < 0.3
    error: Tensor = (decoder(network.attend(timeline * ~hidden)) - timeline) * hidden
    return 10 * error.square().mean()


def _descend(
    loss: Callable[[], Tensor], masks: dict[Tensor, Tensor], settings: ConSense, steps: int, progress: Progress
) -> None:
    optimiser = MaskedAdamW(masks, settings.weight_decay)
    for step in range(steps):
        optimiser.step(loss(), settings.learning_rate * (1 - step / steps))
        progress((step + 1) / steps)


@torch.no_grad()
def _outputs(network: Network, descriptors: Tensor) -> Tensor:
    return network.activations(descriptors)[1]


@torch.no_grad()
def _activity(network: Network, descriptors: Tensor) -> Arrays:
    """Each neuron's mean activation, by layer."""
    hidden, output = network.activations(descriptors)
    return {"hidden": hidden.mean(0).numpy(), "output": output.mean(0).numpy()}


def _step(network: Network, graph: bytes, features: Features, knowledge: Knowledge, prefixes: int) -> Step:
    def refresh(rows: Floats) -> None:
        rows[:, -OUTPUTS:] = _outputs(network, torch.from_numpy(rows[:, :-OUTPUTS])).numpy()

    refresh(features.plain)
    refresh(features.views)
    graph = export.with_weights(graph, network)
    export.check(graph, network, features.examples[:: max(1, len(features.examples) // 4)].windows())
    state = _activity(network, torch.from_numpy(features.views[:, :-OUTPUTS])) | {"prefixes": np.array([prefixes])}
    return Step(graph, knowledge, {"network": export.weights_of(network), "consense": state}, features)
