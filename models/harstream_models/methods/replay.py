"""Replay + EWC: every weight learns, held back by a memory of old windows and by the old tasks' Fisher information."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harstream_models import gate
from harstream_models.errors import ModelError
from harstream_models.examples import Examples, Features
from harstream_models.knowledge import Knowledge
from harstream_models.methods import Step, backbone
from harstream_models.methods.backbone import BATCH, Batches, Labeller
from harstream_models.methods.descent import descend, stage
from harstream_models.methods.memory import Memory, split
from harstream_models.networks import export, network_row
from harstream_models.report import Progress
from harstream_models.runtime import Extractor
from harstream_models.statistics import Indices, take_rows
from harstream_models.version import Arrays, Floats, Version

NEIGHBOURS = 20
FEWEST_HELD = 10  # Fewer windows than this say too little to reject a lesson.

Named = dict[str, Tensor]  # By the name of a labeller's parameter.


def train(examples: Examples, progress: Progress) -> Step:
    step, labeller, batch = backbone.first_task(examples[split(examples)[0]], stage(progress, 0, 0.85))
    information = fisher(labeller, *batch(examples.recipe.replay.fisher_windows), stage(progress, 0.85, 1))
    features = Features.of(examples, Extractor(step.graph))
    knowledge = step.knowledge or Knowledge.empty(np.zeros(features.plain.shape[1]))
    parts = step.parts | _parts(labeller, information, Memory.of(examples))
    return _measured(Step(step.graph, knowledge, parts, features), [(features, *split(examples))], known=0)


def learn(base: Version, examples: Examples, progress: Progress) -> Step:
    if "memory" not in base.arrays:
        cause = "its memory was left out of an export, or lost" if "fisher" in base.arrays else "it keeps no recordings"
        raise ModelError(
            f"replay-ewc needs a memory of earlier lessons, and this model has none: {cause}; "
            "use `--method closed-form`, or start a model with `train --method replay-ewc`"
        )
    settings, rng = base.card.recipe.replay, np.random.default_rng(base.card.recipe.seed)
    memory = Memory(**base.arrays["memory"])
    remembered = memory.examples(examples)
    held = memory.held[remembered.take]
    labeller, information = _restored(base, len(examples.labels))
    anchor = {name: parameter.detach().clone() for name, parameter in labeller.named_parameters()}
    lessons = [examples[split(examples)[0]], remembered[~held]]
    new, *old = (backbone.batches(labeller.network, base.graph, lesson, rng) for lesson in lessons if len(lesson))
    _imprint(labeller, new, known=len(base.arrays["outputs"]["label"]))

    def loss() -> Tensor:
        # One pass for both, or batch normalisation would tell new from old.
        inputs, labels = (torch.cat(part) for part in zip(*(batch(BATCH // 2) for batch in (new, *old)), strict=True))
        scores = labeller(inputs)
        held_back = settings.ewc_weight * penalty(labeller, anchor, information)
        return replay_loss(scores, labels, BATCH // 2, settings.replay_weight) + held_back

    descend(loss, labeller.train().parameters(), settings.steps, settings.learning_rate, stage(progress, 0, 0.85))
    added = fisher(labeller.eval(), *new(settings.fisher_windows), stage(progress, 0.85, 1))
    graph = backbone.updated(base.graph, labeller.network, examples)
    extract = Extractor(graph)
    seen = [(Features.of(examples, extract), *split(examples))]
    seen += [(Features.of(remembered, extract), ~held, held)] if len(remembered) else []
    knowledge = _carried(base, seen[-1][0], remembered.shown)
    information = {name: information[name] + added[name] for name in added}
    parts = _parts(labeller, information, Memory.of(examples, memory))
    return _measured(Step(graph, knowledge, parts, seen[0][0]), seen, known=len(base.card.labels))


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


def _carried(base: Version, witness: Features, remembered: Indices) -> Knowledge:
    """What the model knew, in the new features. `witness` is of the memory, or of the lesson if that is empty."""
    knowledge, extract = Knowledge.from_parts(base.arrays), Extractor(base.graph)
    before = np.concatenate([extract(windows) for windows in witness.examples.batches()])
    knowledge = knowledge.moved(drift(knowledge.taught.means, before, witness.plain, witness.examples.label))
    if network_row(base.card.recipe).has_attention or not 0 < len(remembered) == len(base.card.labels):
        return knowledge
    # With no fixed descriptors among the features, the old covariance describes a network that is gone.
    return replace(knowledge, taught=witness.statistics().for_labels(remembered))


def _restored(base: Version, labels: int) -> tuple[Labeller, Named]:
    """The output layer grows to `labels` rows. New rows start at zero, and no old task holds them back."""
    outputs = base.arrays["outputs"]
    rows, weight = (torch.from_numpy(take_rows(outputs[name], np.arange(labels))) for name in ("rows", "fisher"))
    information = {f"network.{name}": torch.tensor(array) for name, array in base.arrays["fisher"].items()}
    network = export.build(base.card.recipe, base.card.channels, base.arrays["network"])
    return Labeller(network, rows), information | {"rows": weight}


@torch.no_grad()
def _imprint(labeller: Labeller, batch: Batches, known: int) -> None:
    """Points each new row at its label's features, so that the first steps need not bend the network to it."""
    inputs, labels = batch(2 * BATCH)
    features, scores = backbone.learned(labeller.network, inputs), labeller(inputs)
    length = labeller.rows[:known, :-1].norm(dim=1).sum() / max(1, known)
    for label in torch.unique(labels[labels >= known]):
        mean = features[labels == label].mean(0)
        weights = length * functional.normalize(mean, dim=0)
        labeller.rows[label] = torch.cat([weights, (scores[labels == label].amax(1).mean() - weights @ mean)[None]])


def _parts(labeller: Labeller, information: Named, memory: Memory) -> dict[str, Arrays]:
    rows = labeller.rows.detach().numpy().copy()
    return {
        "network": export.weights_of(labeller.network),
        "outputs": {"label": np.arange(len(rows)), "rows": rows, "fisher": information["rows"].numpy()},
        "fisher": {name: information[f"network.{name}"].numpy() for name, _ in labeller.network.named_parameters()},
        "memory": vars(memory),
    }


def _measured(step: Step, seen: list[tuple[Features, np.ndarray, np.ndarray]], known: int) -> Step:
    """Adds accuracy on windows that neither the network nor, for this once, the head learned from."""
    assert step.knowledge
    examples = seen[0][0].examples
    trial = Knowledge.empty(step.knowledge.doubt).for_labels(np.arange(len(examples.labels)))
    for features, learned, _ in seen:
        trial = trial.with_lesson(features.statistics(learned))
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
