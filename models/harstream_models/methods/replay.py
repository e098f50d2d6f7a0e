"""Replay + EWC: every weight learns, held back by a memory of old windows and by the old tasks' Fisher information."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harstream_models import ModelError
from harstream_models.classifier import GraphRunner
from harstream_models.encoders.network import Network
from harstream_models.head.moments import take_rows
from harstream_models.head.statistics import ClassStatistics
from harstream_models.methods import Step
from harstream_models.methods.descent import MaskedAdamW, all_of, descend
from harstream_models.methods.memory import Memory, split
from harstream_models.methods.supervised import BATCH, Batches, Labeller, batches, fit_labeller
from harstream_models.model import Arrays, Floats, Indices, Mask, Model
from harstream_models.report import Progress, stage
from harstream_models.training import gate
from harstream_models.training.dataset import Examples
from harstream_models.training.feature_set import FeatureSet

NEIGHBOURS = 20
FEWEST_HELD = 10  # Fewer windows than this say too little to reject a lesson.

Named = dict[str, Tensor]  # By the name of a labeller's parameter.


def train(examples: Examples, progress: Progress) -> Step:
    learned = examples[split(examples)[0]]
    step, labeller, batch = fit_labeller(Network.new(learned), learned, stage(progress, 0, 0.85))
    information = fisher(labeller, *batch(examples.recipe.replay.fisher_windows), stage(progress, 0.85, 1))
    features = FeatureSet.of(examples, GraphRunner(step.graph))
    parts = step.parts | _parts(labeller, information, Memory.of(examples))
    return _measured(replace(step, parts=parts, features=features), [(features, *split(examples))], known=0)


def learn(base: Model, examples: Examples, progress: Progress) -> Step:
    if "memory" not in base.arrays:
        cause = "its memory was left out of an export, or lost" if "fisher" in base.arrays else "it keeps no recordings"
        raise ModelError(
            f"replay-ewc needs a memory of earlier lessons, and this model has none: {cause}; "
            "use `--method closed-form`, or start a model with `train --method replay-ewc`"
        )
    settings, rng = base.metadata.recipe.replay, np.random.default_rng(base.metadata.recipe.seed)
    memory = Memory(**base.arrays["memory"])
    remembered = memory.examples(examples)
    held = memory.held[remembered.take]
    network = Network.restored(base)
    labeller, information = _restored(base, network.encoder, len(examples.labels))
    anchor = {name: parameter.detach().clone() for name, parameter in labeller.named_parameters()}
    lessons = [examples[split(examples)[0]], remembered[~held]]
    new, *old = (batches(network, lesson, rng) for lesson in lessons if len(lesson))
    _imprint(labeller, new, known=len(base.arrays["outputs"]["label"]))

    def loss() -> Tensor:
        # New and replayed rows share one pass, or batch normalisation would tell them apart.
        inputs, labels = (torch.cat(part) for part in zip(*(batch(BATCH // 2) for batch in (new, *old)), strict=True))
        scores = labeller(inputs)
        held_back = settings.ewc_weight * penalty(labeller, anchor, information)
        return replay_loss(scores, labels, BATCH // 2, settings.replay_weight) + held_back

    optimiser = MaskedAdamW(all_of(labeller.train().parameters()), settings.learning_rate)
    descend(loss, settings.steps, stage(progress, 0, 0.85), optimiser, threaded=not network.fixed)
    added = fisher(labeller.eval(), *new(settings.fisher_windows), stage(progress, 0.85, 1))
    graph = network.trained_graph(examples)
    extract = GraphRunner(graph)
    seen = [(FeatureSet.of(examples, extract), *split(examples))]
    seen += [(FeatureSet.of(remembered, extract), ~held, held)] if len(remembered) else []
    statistics = _carried(base, network, seen[-1][0], remembered.shown)
    information = {name: information[name] + added[name] for name in added}
    parts = network.parts() | _parts(labeller, information, Memory.of(examples, memory))
    return _measured(Step(graph, statistics, parts, seen[0][0]), seen, known=len(base.metadata.labels))


def replay_loss(scores: Tensor, labels: Tensor, new: int, replay_weight: float) -> Tensor:
    """CE(new) + alpha CE(replayed), where the first `new` rows are the new ones."""
    losses = functional.cross_entropy(scores, labels, reduction="none")
    return losses[:new].mean() + replay_weight * losses[new:].sum() / max(1, len(losses) - new)


def penalty(model: nn.Module, anchor: Named, information: Named) -> Tensor:
    """Half the sum of F (theta - theta*)^2."""
    terms = [(information[name] * (value - anchor[name]).square()).sum() for name, value in model.named_parameters()]
    return torch.stack(terms).sum() / 2


def fisher(model: nn.Module, inputs: Tensor, labels: Tensor, progress: Progress) -> Named:
    """The mean of each sample's own squared gradient. Squaring a batch's mean gradient would give far less."""
    parameters = dict(model.named_parameters())
    information = {name: torch.zeros_like(parameter) for name, parameter in parameters.items()}
    for row in range(len(inputs)):
        surprise = functional.cross_entropy(model(inputs[row : row + 1]), labels[row : row + 1])
        gradients = torch.autograd.grad(surprise, list(parameters.values()), materialize_grads=True)
        for total, gradient in zip(information.values(), gradients, strict=True):
            total.addcmul_(gradient, gradient, value=1 / len(inputs))
        progress((row + 1) / len(inputs))
    return information


def drift(means: Floats, before: Floats, after: Floats, labels: Indices) -> Floats:
    """How each label's mean moved, by its remembered windows, or else by the windows that lay nearest to it."""
    moved = np.empty_like(means)
    for label, mean in enumerate(means):
        own = np.flatnonzero(labels == label)
        rows = own if len(own) else np.square(before - mean).sum(1).argsort()[:NEIGHBOURS]
        moved[label] = (after[rows] - before[rows]).mean(0)
    return moved


def _carried(base: Model, network: Network, witness: FeatureSet, remembered: Indices) -> ClassStatistics:
    """What the model knew, in the new features. `witness` is of the memory, or of the lesson if that is empty."""
    statistics, extract = ClassStatistics.from_parts(base.arrays), GraphRunner(base.graph)
    before = np.concatenate([extract(windows) for windows in witness.examples.batches()])
    statistics = statistics.moved(drift(statistics.taught.means, before, witness.plain, witness.examples.label))
    if network.fixed or not 0 < len(remembered) == len(base.metadata.labels):
        return statistics
    # With no fixed features, the old covariance describes only an encoder that has since changed.
    return replace(statistics, taught=witness.moments().for_labels(remembered))


def _restored(base: Model, encoder: nn.Module, labels: int) -> tuple[Labeller, Named]:
    """The output layer grows to `labels` rows. New rows start at zero, and no old task holds them back."""
    outputs = base.arrays["outputs"]
    rows, weight = (torch.from_numpy(take_rows(outputs[name], np.arange(labels))) for name in ("rows", "fisher"))
    information = {f"encoder.{name}": torch.tensor(array) for name, array in base.arrays["fisher"].items()}
    return Labeller(encoder, rows), information | {"rows": weight}


@torch.no_grad()
def _imprint(labeller: Labeller, batch: Batches, known: int) -> None:
    """Points each new row at its label's features, so that the first steps need not bend the encoder to it."""
    inputs, labels = batch(2 * BATCH)
    features, scores = labeller.encoder(inputs), labeller(inputs)
    length = labeller.rows[:known, :-1].norm(dim=1).sum() / max(1, known)
    for label in torch.unique(labels[labels >= known]):
        mean = features[labels == label].mean(0)
        weights = length * functional.normalize(mean, dim=0)
        labeller.rows[label] = torch.cat([weights, (scores[labels == label].amax(1).mean() - weights @ mean)[None]])


def _parts(labeller: Labeller, information: Named, memory: Memory) -> dict[str, Arrays]:
    rows = labeller.rows.detach().numpy().copy()
    return {
        "outputs": {"label": np.arange(len(rows)), "rows": rows, "fisher": information["rows"].numpy()},
        "fisher": {name: information[f"encoder.{name}"].numpy() for name, _ in labeller.encoder.named_parameters()},
        "memory": vars(memory),
    }


def _measured(step: Step, seen: list[tuple[FeatureSet, Mask, Mask]], known: int) -> Step:
    """Adds accuracy on windows that the encoder never learned from, under a trial head that did not either."""
    assert step.statistics
    examples = seen[0][0].examples
    trial = ClassStatistics.empty(step.statistics.doubt).for_labels(np.arange(len(examples.labels)))
    for features, learned, _ in seen:
        trial = trial.with_lesson(features.moments(learned))
    truth = np.concatenate([features.examples.label[held] for features, _, held in seen])
    scores = trial.head(examples.recipe).scores(np.concatenate([features.plain[held] for features, _, held in seen]))
    answers = np.where(trial.taught.counts > 0, scores, -np.inf).argmax(1)
    recall = {label: float(np.mean(answers[truth == label] == label)) for label in np.unique(truth)}
    groups = {"old": [one for one in recall if one < known], "new": [one for one in recall if one >= known]}
    figures = {
        f"held-out accuracy, {name} labels": round(float(np.mean([recall[label] for label in labels])), 3)
        for name, labels in ((groups if known else {}) | {"all": list(recall)}).items()
        if labels
    }
    reasons = [
        f"'{examples.labels[label]}' is recognised in only {recall[label]:.0%} of its held-out windows; "
        "demonstrate for longer and more distinctly"
        for label in groups["new"]
        if recall[label] < gate.LEAST_RECALL and np.sum(truth == label) >= FEWEST_HELD
    ]
    return replace(step, figures=figures, reasons=reasons)
