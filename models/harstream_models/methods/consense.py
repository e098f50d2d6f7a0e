"""ConSense (Li et al., AAAI 2025): the first task trains everything, later ones only a prefix and unstable neurons."""

from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harstream_common.schema import schema_of
from harstream_models import ModelError
from harstream_models.classifier import GraphRunner
from harstream_models.encoders.attention import OUTPUTS, WIDTH, AttentionEncoder, Dense
from harstream_models.encoders.base import Inputs
from harstream_models.encoders.network import Network, exported, on_arrays
from harstream_models.features.extractors import FeatureGraph, extractor_for
from harstream_models.head.moments import Moments
from harstream_models.head.statistics import ClassStatistics
from harstream_models.methods import Step
from harstream_models.methods.descent import MaskedAdamW, Masks, all_of, descend
from harstream_models.model import Floats, Indices, Model, ModelMetadata
from harstream_models.plugins import ATTENTION, CLOSED_FORM
from harstream_models.recipe import load_recipe
from harstream_models.report import Progress
from harstream_models.settings import ConSense
from harstream_models.training.dataset import Examples
from harstream_models.training.feature_set import FEWEST_VIEWS, FeatureSet

BATCH = 64
DRAWS = 64  # Synthetic examples of each label.
NOISE = 0.7  # As a share of each feature's spread within labels.
HIDDEN_SHARE = 0.3  # Of the timeline's steps, in the self-supervised loss.


def first_task(network: Network, examples: Examples, progress: Progress) -> Step:
    features = FeatureSet.of(examples, GraphRunner(network.graph))
    views, labels = features.views[:, : network.fixed], features.view_labels
    _train_everything(network, views, labels, features.moments(), progress)
    doubt = np.r_[np.zeros(network.fixed), np.full(OUTPUTS, examples.recipe.consense.doubt)]
    return _step(network, features, ClassStatistics.empty(doubt, network.traits))


def learn(base: Model, examples: Examples, progress: Progress) -> Step:
    metadata, settings, known = base.metadata, base.metadata.recipe.consense, len(base.metadata.labels)
    if metadata.recipe.network != ATTENTION or not ("network" in base.arrays or metadata.method == CLOSED_FORM):
        cause = f"it was trained by {metadata.method}, with the network '{metadata.recipe.network}'"
        raise ModelError(
            f"this model has no attention to extend, and can gain none: {cause}; use `--method closed-form`"
        )
    statistics, features = ClassStatistics.from_parts(base.arrays), FeatureSet.of(examples, GraphRunner(base.graph))
    grown = statistics.for_labels(np.arange(len(examples.labels))).with_lesson(features.moments()).taught
    if "network" not in base.arrays:
        return _add_encoder(base, statistics, grown, features, progress)
    network, rng = Network.restored(base), np.random.default_rng(metadata.recipe.seed)
    encoder, fixed = _attention(network), network.fixed
    views, labels = torch.from_numpy(features.views[:, :fixed]), torch.from_numpy(features.view_labels)
    # The new labels get synthetic examples too, or the encoder would learn that whatever is real is new.
    synthetic = torch.from_numpy(grown.draw(DRAWS, rng)[..., :fixed]).flatten(0, 1)
    old, before = synthetic[: known * DRAWS], encoder(synthetic).detach()
    prototypes, spread = nn.Parameter(torch.tensor(grown.means[:, fixed:])), _spread(grown, fixed)

    def loss() -> Tensor:
        rows, drawn = torch.randint(len(views), (BATCH // 4,)), torch.randint(len(synthetic), (BATCH,))
        outputs: Tensor = encoder(_blurred(torch.cat([views[rows], synthetic[drawn]]), spread))
        moved: Tensor = (outputs[len(rows) :] - before[drawn])[drawn < len(old)].square().sum() / BATCH
        separation = _separation(outputs, prototypes, torch.cat([labels[rows], drawn // DRAWS]))
        return separation + settings.steadiness * moved

    masks = plastic(encoder, old, views, settings) | {prototypes: (torch.arange(len(prototypes)) >= known)[:, None]}
    descend(loss, settings.steps, progress, MaskedAdamW(masks, settings.learning_rate, settings.weight_decay))
    drift = (encoder(old).detach() - before[: len(old)]).view(known, DRAWS, OUTPUTS).numpy()
    # The mean drift of an old label's outputs moves its mean. The drift's variance widens the label.
    shift, blur = (np.pad(moment, ((0, 0), (fixed, 0))) for moment in (drift.mean(1), drift.var(1)))
    clusters = statistics.counter.means
    now = np.hstack([clusters[:, :fixed], on_arrays(encoder)(clusters[:, :fixed])]) if len(clusters) else clusters
    statistics = statistics.moved(shift, now - clusters)
    return _step(network, features, replace(statistics, taught=statistics.taught.widened(blur)))


@torch.no_grad()
def plastic(encoder: AttentionEncoder, old: Tensor, new: Tensor, settings: ConSense) -> Masks:
    """What a later task may change: a prefix of its own while there is room, and the neurons that are not stable.

    A neuron is stable if it is about as active on the new features as on the old.
    """
    masks = encoder.attention.prefix(encoder.attention.prefixes_used() if settings.prefixes else -1)
    layers = zip((encoder.hidden, encoder.output), encoder.activations(old), encoder.activations(new), strict=True)
    for layer, on_old, on_new in layers:
        stable = ((on_new.mean(0) - on_old.mean(0)).abs() <= settings.stable_within) & settings.masks
        masks |= dict.fromkeys(layer.parameters(), ~stable)
    return masks


def warm_up(metadata: ModelMetadata | None) -> None:
    """The first backward pass and the first export each load much that the second finds ready."""
    inputs = Inputs((1,))
    encoder = AttentionEncoder(metadata.recipe if metadata else load_recipe("imu"), inputs)
    MaskedAdamW(all_of(encoder.parameters()), 0).step(encoder(torch.zeros(2, 1)).sum())
    if metadata is None or metadata.method == CLOSED_FORM:
        exported(encoder, inputs.shape)


def _add_encoder(base: Model, old: ClassStatistics, grown: Moments, features: FeatureSet, progress: Progress) -> Step:
    """The first task of a model that was begun in closed form. Synthetic features stand in for its earlier lessons."""
    recipe, size = base.metadata.recipe, len(old.doubt)
    timeline, rng = (
        extractor_for(recipe, schema_of(base.metadata.channels)).timeline,
        np.random.default_rng(recipe.seed),
    )
    network = Network.on(FeatureGraph(base.graph, size, timeline, {}, old.traits), recipe)
    rows = np.concatenate([features.views, *grown.draw(FEWEST_VIEWS, rng)])
    labels = np.r_[features.view_labels, np.arange(len(grown.counts)).repeat(FEWEST_VIEWS)]
    _train_everything(network, rows, labels, grown, progress)
    step = _step(network, features, old.extended(on_arrays(network.encoder), recipe.consense.doubt, rng))
    return replace(step, notes=["The model gained an attention encoder, trained on its class statistics."])


def _train_everything(network: Network, rows: Floats, labels: Indices, moments: Moments, progress: Progress) -> None:
    encoder, settings = _attention(network), network.recipe.consense
    views, truth, spread = torch.from_numpy(rows), torch.from_numpy(labels), _spread(moments, network.fixed)
    encoder.calibrate(views)
    prototypes = nn.Parameter(torch.randn(len(moments.counts), OUTPUTS) / 2)
    decoder = Dense(WIDTH, encoder.step_size)

    def loss() -> Tensor:
        batch = torch.randint(len(views), (BATCH,))
        outputs = encoder(_blurred(views[batch], spread))
        return _separation(outputs, prototypes, truth[batch]) + _reconstruction(encoder, decoder, views[batch])

    masks = all_of([*encoder.parameters(), *decoder.parameters(), prototypes]) | encoder.attention.prefix(-1)
    descend(loss, settings.first_steps, progress, MaskedAdamW(masks, settings.learning_rate, settings.weight_decay))


def _attention(network: Network) -> AttentionEncoder:
    return cast(AttentionEncoder, network.encoder)


def _spread(moments: Moments, fixed: int) -> Tensor:
    return torch.tensor(moments.covariance.diagonal()[:fixed]).sqrt()


def _blurred(features: Tensor, spread: Tensor) -> Tensor:
    """Noise keeps the encoder from leaning on a few features that happen to suit this lesson."""
    return features + NOISE * spread * torch.randn_like(features)


def _separation(outputs: Tensor, prototypes: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy of a nearest-mean classifier, which is the kind that will serve these features."""
    scores = outputs @ prototypes.T - prototypes.square().sum(1) / 2
    return functional.cross_entropy(scores, labels, label_smoothing=0.1)


def _reconstruction(encoder: AttentionEncoder, decoder: Dense, features: Tensor) -> Tensor:
    """Hidden steps of the timeline must be told from the others, so that attention learns even from one label."""
    timeline = encoder.timeline(encoder.squashed(features))
    hidden = torch.rand(*timeline.shape[:3], 1) < HIDDEN_SHARE
    attended = encoder.attend(timeline * ~hidden).transpose(1, 2).flatten(2)[:, None]
    error: Tensor = (decoder(attended) - timeline) * hidden
    return 10 * error.square().mean()


def _step(network: Network, features: FeatureSet, statistics: ClassStatistics) -> Step:
    """Only the encoder has changed, so the lesson's fixed features are not computed again."""
    fixed, encode = network.fixed, on_arrays(network.encoder)
    features = features.mapped(lambda rows: np.hstack([rows[:, :fixed], encode(rows[:, :fixed])]))
    return Step(network.trained_graph(features.examples), statistics, network.parts(), features)
