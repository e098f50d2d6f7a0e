"""ConSense (Li et al., AAAI 2025): the first task trains everything, later ones only a prefix and unstable neurons."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harstream_models.errors import ModelError
from harstream_models.examples import Examples, Features
from harstream_models.knowledge import Knowledge
from harstream_models.methods import Step
from harstream_models.methods.descent import finite
from harstream_models.networks import export, network_row
from harstream_models.networks.attention import OUTPUTS, WIDTH, Dense, Network
from harstream_models.networks.optimiser import MaskedAdamW
from harstream_models.recipe import ConSense, Recipe, load_recipe
from harstream_models.report import Progress
from harstream_models.runtime import Extractor
from harstream_models.version import Arrays, Card, Version

BATCH = 64
DRAWS = 64  # Made-up examples of each old label.
NOISE = 0.7  # Of each descriptor's spread within labels.
HIDDEN_SHARE = 0.3  # Of the timeline's steps, in the self-supervised loss.
FREE = torch.tensor(True)

Masks = dict[Tensor, Tensor]  # For each parameter that learns, which of its values may change.


def train(examples: Examples, progress: Progress) -> Step:
    recipe, channels = examples.recipe, examples.lesson.channels
    network = _build(recipe, channels)
    network.describe.calibrate(torch.from_numpy(examples[:: max(1, len(examples) // 256)].windows()))
    graph = export.export(network, recipe, channels)
    features = Features.of(examples, Extractor(graph))
    views, labels = torch.from_numpy(features.views[:, :-OUTPUTS]), torch.from_numpy(features.view_labels)
    network.calibrate(views)
    spread = torch.tensor(features.statistics().covariance.diagonal()[:-OUTPUTS]).sqrt()
    prototypes = nn.Parameter(torch.randn(len(examples.labels), OUTPUTS) / 2)
    decoder = Dense(WIDTH, network.describe.step_size)

    def loss() -> Tensor:
        rows = torch.randint(len(views), (BATCH,))
        outputs = network.activations(_blurred(views[rows], spread))[1]
        return _separation(outputs, prototypes, labels[rows]) + _reconstruction(network, decoder, views[rows])

    masks: Masks = dict.fromkeys([*network.parameters(), *decoder.parameters(), prototypes], FREE)
    _descend(loss, masks | network.attention.prefix(-1), recipe.consense, recipe.consense.first_steps, progress)
    doubt = np.r_[np.zeros(network.size), np.full(OUTPUTS, recipe.consense.doubt)]
    return _step(network, graph, features, Knowledge.empty(doubt))


def learn(base: Version, examples: Examples, progress: Progress) -> Step:
    recipe, settings, known = base.card.recipe, base.card.recipe.consense, len(base.card.labels)
    if "network" not in base.arrays or not network_row(recipe).has_attention:
        raise ModelError("this model's network has no attention to extend; use `--method closed-form`")
    network = _build(recipe, base.card.channels, base.arrays["network"])
    knowledge, features = Knowledge.from_parts(base.arrays), Features.of(examples, Extractor(base.graph))
    views, labels = torch.from_numpy(features.views[:, :-OUTPUTS]), torch.from_numpy(features.view_labels)
    grown = knowledge.for_labels(np.arange(len(examples.labels))).with_lesson(features.statistics())
    # The new labels are made up too, or the network would learn that whatever is real is new.
    made_up = torch.from_numpy(grown.draw(DRAWS, np.random.default_rng(recipe.seed))[..., :-OUTPUTS]).flatten(0, 1)
    old, before = made_up[: known * DRAWS], _outputs(network, made_up)
    prototypes = nn.Parameter(torch.tensor(grown.taught.means[:, -OUTPUTS:]))
    spread = torch.tensor(grown.taught.covariance.diagonal()[:-OUTPUTS]).sqrt()

    def loss() -> Tensor:
        rows, drawn = torch.randint(len(views), (BATCH // 4,)), torch.randint(len(made_up), (BATCH,))
        outputs = network.activations(_blurred(torch.cat([views[rows], made_up[drawn]]), spread))[1]
        moved = (outputs[len(rows) :] - before[drawn])[drawn < len(old)].square().sum() / BATCH
        separation = _separation(outputs, prototypes, torch.cat([labels[rows], drawn // DRAWS]))
        return separation + settings.steadiness * moved

    masks = plastic(network, old, views, settings) | {prototypes: (torch.arange(len(prototypes)) >= known)[:, None]}
    _descend(loss, masks, settings, settings.steps, progress)
    drift = (_outputs(network, old) - before[: len(old)]).view(known, DRAWS, OUTPUTS).numpy()
    # What the old labels' outputs did in common moves their means. The rest makes the head trust them less.
    shift, blur = (np.pad(moment, ((0, 0), (network.size, 0))) for moment in (drift.mean(1), drift.var(1)))
    knowledge = knowledge.moved(shift)
    return _step(network, base.graph, features, replace(knowledge, taught=knowledge.taught.widened(blur)))


@torch.no_grad()
def plastic(network: Network, old: Tensor, new: Tensor, settings: ConSense) -> Masks:
    """What a later task may change: a prefix of its own while there is room, and the neurons that are not stable,
    which means that they are not about as active on the new descriptors as on the old."""
    masks = network.attention.prefix(network.attention.prefixes_used() if settings.prefixes else -1)
    layers = zip((network.hidden, network.output), network.activations(old), network.activations(new), strict=True)
    for layer, on_old, on_new in layers:
        stable = ((on_new.mean(0) - on_old.mean(0)).abs() <= settings.stable_within) & settings.masks
        masks |= dict.fromkeys(layer.parameters(), ~stable)
    return masks


def warm_up(card: Card | None) -> None:
    """The first backward pass and the first export each load much that the second finds ready."""
    recipe, channels = (card.recipe, card.channels) if card else (load_recipe("imu"), ("signal",))
    network = export.build(recipe, channels)
    loss = network(torch.zeros(2, recipe.window_samples, len(channels))).sum()
    MaskedAdamW(dict.fromkeys(network.parameters(), FREE), 0).step(loss, 0)
    if card is None:
        export.export(network, recipe, channels)


def _build(recipe: Recipe, channels: tuple[str, ...], weights: Arrays | None = None) -> Network:
    network = export.build(recipe, channels, weights)
    assert isinstance(network, Network)
    return network


def _blurred(descriptors: Tensor, spread: Tensor) -> Tensor:
    """Noise keeps the network from leaning on a few descriptors that happen to suit this lesson."""
    return descriptors + NOISE * spread * torch.randn_like(descriptors)


def _separation(outputs: Tensor, prototypes: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy of a nearest-mean classifier, which is the kind that will serve these features."""
    scores = outputs @ prototypes.T - prototypes.square().sum(1) / 2
    return functional.cross_entropy(scores, labels, label_smoothing=0.1)


def _reconstruction(network: Network, decoder: Dense, descriptors: Tensor) -> Tensor:
    """Hidden steps of the timeline must be told from the others, so that attention learns even from one label."""
    timeline = network.timeline(network.standardised(descriptors))
    hidden = torch.rand(*timeline.shape[:3], 1) < HIDDEN_SHARE
    attended = network.attend(timeline * ~hidden).transpose(1, 2).flatten(2)[:, None]
    error: Tensor = (decoder(attended) - timeline) * hidden
    return 10 * error.square().mean()


def _descend(loss: Callable[[], Tensor], masks: Masks, settings: ConSense, steps: int, progress: Progress) -> None:
    optimiser = MaskedAdamW(masks, settings.weight_decay)
    for step in range(steps):
        optimiser.step(finite(loss()), settings.learning_rate * (1 - step / steps))
        progress((step + 1) / steps)


@torch.no_grad()
def _outputs(network: Network, descriptors: Tensor) -> Tensor:
    return network.activations(descriptors)[1]


def _step(network: Network, graph: bytes, features: Features, knowledge: Knowledge) -> Step:
    for rows in (features.plain, features.views):
        rows[:, -OUTPUTS:] = _outputs(network, torch.from_numpy(rows[:, :-OUTPUTS])).numpy()
    graph = export.with_weights(graph, network)
    export.check(graph, network, features.examples[:: max(1, len(features.examples) // 4)].windows())
    return Step(graph, knowledge, {"network": export.weights_of(network)}, features)
