"""Cosmo (Ouyang et al., MobiCom 2022): learns to fuse modalities from unlabelled data, then needs few labels."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np
import torch
from msgspec import structs
from torch import Tensor, nn
from torch.nn import functional

from harstream_common.schema import Schema, schema_of
from harstream_models import ModelError
from harstream_models.classifier import GraphRunner
from harstream_models.encoders.fusion import HIDDEN, WIDTH, Fusion
from harstream_models.encoders.network import CALIBRATION, load_weights, weights_of
from harstream_models.features import graph
from harstream_models.features.extractors import FeatureExtractor, FeatureGraph, SideBySide, compiled, extractor_for
from harstream_models.head.statistics import ClassStatistics
from harstream_models.methods import Step, require_default_network
from harstream_models.methods.descent import Balanced, MaskedAdamW, all_of, descend
from harstream_models.methods.modalities import are_alike, cluster_count, hopkins, modalities, quality, steadiness
from harstream_models.methods.supervised import step_beside
from harstream_models.model import PRETRAINED, Arrays, Floats, Indices, Model, ModelMetadata, prefixed, under
from harstream_models.recipe import Recipe
from harstream_models.report import Progress, stage
from harstream_models.sensors import CSI, IMU
from harstream_models.settings import Cosmo
from harstream_models.training.dataset import Examples, Lesson
from harstream_models.training.feature_set import FeatureSet
from harstream_models.training.pseudo_labels import Unlabelled, runs, with_pseudo_labels

FEWEST_RUNS, QUALITY_POINTS = 8, 500
SPHERE, RUNS_A_STEP, VIEWS = 128, 48, 4  # Of the contrastive stage.
BATCH, TURNS = 64, 8
SHARPNESS = 8  # Scales the classifier's scores. Fused codes are shorter than 1, too short for it to become confident.
BLUR = 0.1  # Noise on the fused codes. Only under it does weight spent on a useless modality cost anything.
WEIGHTS = "learned."  # In a pretrained file's part "network", the encoder's weights have names with this prefix.


class ModalityFeatures:
    """The features of all channels together, which the head gets, and then each modality's, which the encoder reads."""

    def __init__(self, recipe: Recipe, schema: Schema) -> None:
        require_default_network(recipe, "cosmo")
        if recipe.features is not msgspec.UNSET:
            raise ModelError("cosmo chooses the features of each modality itself; remove `features` from the recipe")
        self.recipe, self.schema, self.modalities = recipe, schema, modalities(recipe, schema)
        parts: list[tuple[FeatureExtractor, Sequence[int]]] = [
            (extractor_for(recipe, schema), range(len(schema.channels)))
        ]
        for columns in self.modalities.values():
            own = schema.select(columns)
            sensor = (CSI if own.links else IMU) if recipe.sensor.physical else recipe.sensor
            parts.append((extractor_for(structs.replace(recipe, features=sensor.features), own), columns))
        self.extractor = SideBySide(parts)

    def build(self, calibration: Arrays) -> tuple[FeatureGraph, Fusion]:
        """The features' graph, and an encoder with seeded weights."""
        shape, settings = (self.recipe.window_samples, len(self.schema.channels)), self.recipe.cosmo
        _, *sizes = (part.shape[1] for part in self.extractor.apart(graph.Tensor((1, *shape)), calibration))
        used = self.schema.select(column for columns in self.modalities.values() for column in columns)
        torch.manual_seed(self.recipe.seed)
        alike = are_alike(used) if settings.alike is None else settings.alike
        return compiled(self.extractor, calibration, shape), Fusion(
            sizes, alike=alike, quality_share=settings.quality_share
        )


def train(examples: Examples, progress: Progress) -> Step:
    pretrained = pretrain(examples.lesson, examples.recipe, stage(progress, 0, 0.6))
    return finish(pretrained, examples, stage(progress, 0.6, 1))


def pretrain(lesson: Lesson, recipe: Recipe, progress: Progress, device: str = "cpu") -> Model:
    """The encoder, and the features of a sample of the unlabelled windows. It has no graph, and cannot be served."""
    features = ModalityFeatures(recipe, schema_of(lesson.channels))
    if not lesson.unlabelled:
        raise ModelError("cosmo needs unlabelled recordings of half a window or more; give them with --unlabelled DIR")
    blank = np.zeros((1, recipe.window_samples, len(lesson.channels)), np.float32)
    windows, run = runs(lesson, recipe, features.build(features.extractor.calibrate(blank))[0].size)
    if run[-1] + 1 < FEWEST_RUNS:
        raise ModelError(
            f"the unlabelled recordings are too short: they hold {run[-1] + 1} runs of windows, and cosmo needs "
            f"{FEWEST_RUNS}; record for longer, or train with `--method supervised`"
        )
    fixed, fusion = features.build(features.extractor.calibrate(windows.sample()))
    unlabelled = Unlabelled.of(windows, run, GraphRunner(fixed.graph), stage(progress, 0, 0.5))
    own = torch.from_numpy(unlabelled.rows[:, -sum(fusion.sizes) :])
    fusion.standardise.calibrate(own)
    contrast(fusion, fusion.standardise(own).to(device), run, recipe.cosmo, stage(progress, 0.5, 1))
    metadata = ModelMetadata(recipe=recipe, channels=lesson.channels, labels=(), method=PRETRAINED)
    network = prefixed(CALIBRATION, fixed.calibration) | prefixed(WEIGHTS, weights_of(fusion))
    return Model(metadata, b"", {"network": network, "unlabelled": unlabelled._asdict()})


def accelerator() -> str:
    return str(torch.accelerator.current_accelerator(check_available=True) or "cpu")


def finish(pretrained: Model, examples: Examples, progress: Progress) -> Step:
    recipe, extractors = examples.recipe, ModalityFeatures(examples.recipe, schema_of(examples.lesson.channels))
    fixed, fusion, unlabelled = _restore(pretrained, extractors)
    private, rng = sum(fusion.sizes), np.random.default_rng(recipe.seed)
    _weigh(fusion, unlabelled.rows[:, -private:], unlabelled.run, len(examples.labels), rng)
    labelled = FeatureSet.of(examples, GraphRunner(fixed.graph))
    progress(0.2)
    empty = ClassStatistics.empty(np.zeros(fixed.size - private), fixed.traits)
    features, note = with_pseudo_labels(labelled, unlabelled, empty)
    inputs = fusion.standardise(torch.from_numpy(features.views[:, -private:]))
    alternate(fusion, inputs, features.view_labels, recipe.cosmo, rng, stage(progress, 0.4, 0.95))
    step = step_beside(fixed, fusion, features, recipe.cosmo.doubt, private)
    weights = zip(extractors.modalities, fusion.weights(fusion.encode(inputs)).mean(0).tolist(), strict=True)
    figures = {f"weight of {name}": round(weight, 3) for name, weight in weights}
    return replace(step, notes=[note], figures=figures, pseudo_labelled=True)


def contrast(fusion: Fusion, inputs: Tensor, run: Indices, settings: Cosmo, progress: Progress) -> None:
    """The unlabelled stage: differently weighted mixes of one run's modalities must agree.

    Each view of a run comes from any one of its windows. Training runs on the device of `inputs`.
    """
    sizes = torch.from_numpy(np.bincount(run))
    firsts = sizes.cumsum(0) - sizes
    projections = nn.ModuleList(
        nn.Sequential(nn.Linear(WIDTH, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, SPHERE)) for _ in fusion.sizes
    )
    trained = nn.ModuleList([fusion.encoders, projections]).to(inputs.device)

    def loss() -> Tensor:
        chosen = torch.randperm(len(sizes))[:RUNS_A_STEP, None]
        batch = inputs[(firsts[chosen] + (sizes[chosen] * torch.rand(len(chosen), VIEWS)).long()).flatten()]
        codes = fusion.encode(batch + settings.noise * torch.randn_like(batch)).unbind(1)
        points = torch.stack([project(code) for project, code in zip(projections, codes, strict=True)], 1)
        views = mixed(functional.normalize(points, dim=2), alike=fusion.alike)
        return contrastive_loss(views.view(-1, VIEWS, SPHERE), settings.temperature)

    descend(
        loss, settings.unlabelled_steps, progress, MaskedAdamW(all_of(trained.parameters()), settings.learning_rate)
    )
    trained.cpu()


def mixed(points: Tensor, *, alike: bool) -> Tensor:
    """A random mix of each row's points [rows, modalities, size], on the unit sphere."""
    least = 0.4 if alike else 0.1
    shares = least + (1 - 2 * least) * torch.rand_like(points[:, :, :1])
    return functional.normalize((shares / shares.sum(1, keepdim=True) * points).sum(1), dim=1)


def contrastive_loss(views: Tensor, temperature: float) -> Tensor:
    """Of views [samples, views, size]. A view's positives are its sample's others, among all others in the batch."""
    flat = views.flatten(0, 1)
    odds = (flat @ flat.T / temperature).fill_diagonal_(-1e9).log_softmax(1)
    sample = torch.arange(len(flat), device=flat.device) // views.shape[1]
    return -odds[(sample[:, None] == sample).fill_diagonal_(False)].mean()


def alternate(
    fusion: Fusion, inputs: Tensor, labels: Indices, settings: Cosmo, rng: np.random.Generator, progress: Progress
) -> None:
    """The classifier and the attention take turns with the modalities' encoders, which learn while those are fixed."""
    classifier, draw = nn.Linear(fusion.outputs, labels.max() + 1), Balanced(labels, rng)
    upper = MaskedAdamW(all_of([*classifier.parameters(), *fusion.attention.parameters()]), 5 * settings.learning_rate)
    lower = MaskedAdamW(all_of(fusion.encoders.parameters()), settings.learning_rate)

    def loss() -> Tensor:
        rows = draw(BATCH)
        fused = fusion.fuse(fusion.encode(inputs[rows] + settings.noise * torch.randn(BATCH, inputs.shape[1])))
        scores = SHARPNESS * classifier(fused + BLUR * torch.randn_like(fused))
        return functional.cross_entropy(scores, torch.from_numpy(labels[rows]), label_smoothing=0.1)

    descend(loss, settings.steps, progress, *[upper, lower] * (TURNS // 2))


@torch.no_grad()
def _weigh(fusion: Fusion, rows: Floats, run: Indices, labels: int, rng: np.random.Generator) -> None:
    """Sets each modality's quality from the ends of some runs. Among all windows, neighbours would pass as clusters."""
    _, firsts, sizes = np.unique(run, return_index=True, return_counts=True)
    some = rng.permutation(len(firsts))[:QUALITY_POINTS]
    earlier, later = (fusion.standardise(torch.from_numpy(rows[ends[some]])) for ends in (firsts, firsts + sizes - 1))
    steady = map(steadiness, *((part - part.mean(0)).split(fusion.sizes, 1) for part in (earlier, later)))
    each = [
        quality(hopkins(codes), cluster_count(codes, labels), labels, own)
        for codes, own in zip(fusion.encode(earlier).unbind(1), steady, strict=True)
    ]
    fusion.quality.copy_(torch.tensor(each) / sum(each))


def _restore(pretrained: Model, features: ModalityFeatures) -> tuple[FeatureGraph, Fusion, Unlabelled]:
    """The file may come from anywhere, so all of it is checked."""
    before, recipe = pretrained.metadata.recipe, features.recipe
    for key in ("kind", "window_s", "rate_hz", "gesture"):
        if getattr(before, key) != getattr(recipe, key):
            raise ModelError(f"pretraining used {key} = {getattr(before, key)}, not {getattr(recipe, key)}; keep it")
    if before.cosmo.modalities != recipe.cosmo.modalities:
        raise ModelError("pretraining grouped the channels into other modalities; keep them")
    try:
        network, sample = pretrained.arrays["network"], pretrained.arrays["unlabelled"]
        calibration = {name: array.astype(np.float32) for name, array in under(CALIBRATION, network).items()}
        fixed, fusion = features.build(calibration)
        load_weights(fusion, under(WEIGHTS, network))
        rows, run = sample["rows"].astype(np.float32), np.unique(sample["run"].ravel(), return_inverse=True)[1]
        finite = all(np.isfinite(array).all() for array in (rows, *network.values()))
        if not finite or rows.shape != (len(run), fixed.size) or run.max() + 1 < FEWEST_RUNS:
            raise ValueError
    except (KeyError, IndexError, RuntimeError, TypeError, ValueError):
        raise ModelError("the pretrained file is damaged, or from another release; run `pretrain` again") from None
    return fixed, fusion, Unlabelled(rows, run)
