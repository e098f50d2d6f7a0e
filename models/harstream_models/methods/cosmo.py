"""Cosmo (Ouyang et al., MobiCom 2022): learns to fuse modalities from unlabelled data, then needs few labels."""

from dataclasses import replace

import msgspec
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harstream_models.errors import ModelError
from harstream_models.examples import Examples, Features
from harstream_models.lesson import Lesson
from harstream_models.method_settings import Cosmo
from harstream_models.methods import Step, described, quality, unlabelled
from harstream_models.methods.contrast import contrast
from harstream_models.methods.descent import Balanced, finite, optimiser_for, stage
from harstream_models.modalities import are_alike, is_csi, modalities
from harstream_models.networks import export
from harstream_models.networks.fuser import Fuser
from harstream_models.networks.mixed import descriptors_for
from harstream_models.recipe import Recipe
from harstream_models.report import Progress
from harstream_models.statistics import Indices
from harstream_models.version import Card, Floats, Version

PRETRAINED = "pretrain"  # The method on the card of an unlabelled stage's result.
MOST_VALUES = 2**24  # Descriptors of unlabelled windows, which travel in that result.
FEWEST_RUNS, QUALITY_POINTS = 8, 500
BATCH, TURNS = 64, 8
SHARPNESS = 8  # Fused codes are shorter than 1, too short for a confident classifier.
BLUR = 0.1  # Noise on the fused codes. Only under it does weight spent on a useless modality cost anything.


class Descriptions(nn.Module):
    """The descriptors of all channels together, and then those of each modality alone."""

    def __init__(self, recipe: Recipe, channels: tuple[str, ...]) -> None:
        super().__init__()
        self.modalities = modalities(recipe, channels)
        self.columns = [torch.arange(len(channels)), *map(torch.tensor, self.modalities.values())]
        self.each = [descriptors_for(recipe, channels)]
        for columns in self.modalities.values():
            own = tuple(channels[column] for column in columns)
            kind = recipe.kind if recipe.kind == "table" else "csi" if any(map(is_csi, own)) else "imu"
            self.each.append(descriptors_for(msgspec.structs.replace(recipe, kind=kind), own))
        self.parts = nn.ModuleList(self.each)
        self.sizes = [part.shape[1] for part in self._apart(torch.zeros(1, recipe.window_samples, len(channels)))]

    def calibrate(self, windows: Tensor) -> None:
        for part, columns in zip(self.each, self.columns, strict=True):
            part.calibrate(windows[:, :, columns])

    def forward(self, windows: Tensor) -> Tensor:
        return torch.cat(self._apart(windows), 1)

    def _apart(self, windows: Tensor) -> list[Tensor]:
        return [part(windows[:, :, columns]) for part, columns in zip(self.each, self.columns, strict=True)]


def train(examples: Examples, progress: Progress) -> Step:
    pretrained = pretrain(examples.lesson, examples.recipe, stage(progress, 0, 0.6))
    return finish(pretrained, examples, stage(progress, 0.6, 1))


def pretrain(lesson: Lesson, recipe: Recipe, progress: Progress, device: str = "cpu") -> Version:
    """The encoders, and descriptors of a sample of the unlabelled windows. It has no graph, and cannot be served."""
    network, describe, fuser = _build(recipe, lesson.channels)
    if not lesson.unlabelled:
        raise ModelError("cosmo needs unlabelled recordings of half a window or more; give them with --unlabelled DIR")
    windows, run = unlabelled.runs(lesson, recipe, MOST_VALUES // sum(describe.sizes))
    if run[-1] + 1 < FEWEST_RUNS:
        raise ModelError(
            f"the unlabelled recordings are too short: they hold {run[-1] + 1} runs of windows, and cosmo needs "
            f"{FEWEST_RUNS}; record for longer, or train without cosmo"
        )
    describe.calibrate(described.sample(windows))
    rows, done = np.empty((len(run), sum(describe.sizes)), np.float32), 0
    for batch in windows.batches(np.random.default_rng(recipe.seed)):
        rows[done : (done := done + len(batch))] = described.on_arrays(describe)(batch)
        progress(0.5 * done / len(run))
    own = torch.from_numpy(rows[:, network.read :])
    fuser.standardise.calibrate(own)
    contrast(fuser, fuser.standardise(own).to(device), run, recipe.cosmo, stage(progress, 0.5, 1))
    card = Card(recipe=recipe, channels=lesson.channels, labels=(), method=PRETRAINED)
    return Version(card, b"", {"network": export.weights_of(network), "unlabelled": {"rows": rows, "run": run}})


def accelerator() -> str:
    return str(torch.accelerator.current_accelerator(check_available=True) or "cpu")


def finish(pretrained: Version, examples: Examples, progress: Progress) -> Step:
    recipe = examples.recipe
    network, describe, fuser = _build(recipe, examples.lesson.channels)
    rows, run = _restore(pretrained, recipe, network, describe)
    rng = np.random.default_rng(recipe.seed)
    _weigh(fuser, rows[:, network.read :], run, len(examples.labels), rng)
    labelled = Features.of(examples, described.on_arrays(describe))
    progress(0.2)
    shared = replace(labelled, plain=labelled.plain[:, : network.served], views=labelled.views[:, : network.served])
    chosen, guesses = unlabelled.guess_labels(shared, rows[:, : network.served], run)
    features = unlabelled.joined(labelled, rows[chosen], guesses)
    inputs = fuser.standardise(torch.from_numpy(features.views[:, network.read :]))
    alternate(fuser, inputs, features.view_labels, recipe.cosmo, rng, stage(progress, 0.4, 0.95))
    step = network.step(features, recipe.cosmo.doubt)
    weights = fuser.weights(fuser.encode(inputs)).mean(0).tolist()
    step.figures.update(
        {f"weight of {name}": round(w, 3) for name, w in zip(describe.modalities, weights, strict=True)}
    )
    step.notes.append(f"{len(chosen)} of {len(rows)} unlabelled windows were model-labelled and learned from.")
    return step


def alternate(
    fuser: Fuser, inputs: Tensor, labels: Indices, settings: Cosmo, rng: np.random.Generator, progress: Progress
) -> None:
    """The classifier and the attention take turns with the encoders, the one fixed while the other learns."""
    classifier, draw = nn.Linear(fuser.outputs, labels.max() + 1), Balanced(labels, rng)
    upper = optimiser_for([*classifier.parameters(), *fuser.attention.parameters()])
    turns = [(upper, 5 * settings.learning_rate), (optimiser_for(fuser.encoders.parameters()), settings.learning_rate)]
    for step in range(settings.steps):
        rows = draw(BATCH)
        fused = fuser.fuse(fuser.encode(inputs[rows] + settings.noise * torch.randn(BATCH, inputs.shape[1])))
        scores = SHARPNESS * classifier(fused + BLUR * torch.randn_like(fused))
        loss = functional.cross_entropy(scores, torch.from_numpy(labels[rows]), label_smoothing=0.1)
        optimiser, learning_rate = turns[step * TURNS // settings.steps % 2]
        optimiser.step(finite(loss), learning_rate * (1 - step / settings.steps))
        progress((step + 1) / settings.steps)


def _build(recipe: Recipe, channels: tuple[str, ...]) -> tuple[described.Extended, Descriptions, Fuser]:
    described.require(recipe, "cosmo")
    torch.manual_seed(recipe.seed)
    describe, settings = Descriptions(recipe, channels), recipe.cosmo
    used = tuple(channels[column] for columns in describe.modalities.values() for column in columns)
    alike = are_alike(used) if settings.alike is None else settings.alike
    fuser = Fuser(describe.sizes[1:], alike=alike, quality_share=settings.quality_share)
    return described.Extended(describe, fuser, served=describe.sizes[0], read=describe.sizes[0]), describe, fuser


@torch.no_grad()
def _weigh(fuser: Fuser, rows: Floats, run: Indices, labels: int, rng: np.random.Generator) -> None:
    """By the first and last window of some runs. With every window, neighbours would look like clusters."""
    _, firsts, sizes = np.unique(run, return_index=True, return_counts=True)
    some = rng.permutation(len(firsts))[:QUALITY_POINTS]
    earlier, later = (fuser.standardise(torch.from_numpy(rows[ends[some]])) for ends in (firsts, firsts + sizes - 1))
    steady = map(quality.steadiness, *((part - part.mean(0)).split(fuser.sizes, 1) for part in (earlier, later)))
    each = [
        quality.quality(quality.hopkins(codes), quality.cluster_count(codes, labels), labels, own)
        for codes, own in zip(fuser.encode(earlier).unbind(1), steady, strict=True)
    ]
    fuser.quality.copy_(torch.tensor(each) / sum(each))


def _restore(pretrained: Version, recipe: Recipe, network: nn.Module, describe: Descriptions) -> tuple[Floats, Indices]:
    """Loads the weights, and gives the unlabelled rows and their runs. The file may come from anywhere."""
    before = pretrained.card.recipe
    for key in ("kind", "window_s", "rate_hz", "gesture"):
        if getattr(before, key) != getattr(recipe, key):
            raise ModelError(f"pretraining used {key} = {getattr(before, key)}, not {getattr(recipe, key)}; keep it")
    if before.cosmo.modalities != recipe.cosmo.modalities:
        raise ModelError("pretraining grouped the channels into other modalities; keep them")
    try:
        weights, sample = pretrained.arrays["network"], pretrained.arrays["unlabelled"]
        network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        rows, run = sample["rows"].astype(np.float32), np.unique(sample["run"].ravel(), return_inverse=True)[1]
        finite_all = all(np.isfinite(array).all() for array in (rows, *weights.values()))
        if not finite_all or rows.shape != (len(run), sum(describe.sizes)) or run.max() + 1 < FEWEST_RUNS:
            raise ValueError
    except (KeyError, RuntimeError, TypeError, ValueError):
        raise ModelError("the pretrained file is damaged, or from another release; run `pretrain` again") from None
    return rows, run
