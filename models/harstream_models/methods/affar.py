"""AFFAR (Qin et al., ACM TIST 2022): a branch for each person or room, mixed by how much a window resembles each."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harstream_models.errors import ModelError
from harstream_models.examples import Examples, Features
from harstream_models.method_settings import Affar
from harstream_models.methods import Step, described
from harstream_models.methods.alignment import alignment
from harstream_models.methods.descent import Balanced, descend, stage
from harstream_models.networks.branches import OUTPUTS, Branches
from harstream_models.networks.mixed import descriptors_for
from harstream_models.report import Progress

DOMAINS_A_STEP = 4  # So that a step costs the same however many there are.
ROWS_A_DOMAIN = 40


def train(examples: Examples, progress: Progress) -> Step:
    recipe, settings = examples.recipe, examples.recipe.affar
    described.require(recipe, "affar")
    names, of_example = np.unique([examples.lesson.takes[take].domain for take in examples.take], return_inverse=True)
    if len(names) < 2:
        raise ModelError(
            "affar needs usable recordings of two or more people or rooms, and found one; "
            "lay them out as DATA/<person or room>/<label>/<recording>, and pass --domains"
        )
    torch.manual_seed(recipe.seed)
    describe = descriptors_for(recipe, examples.lesson.channels)
    describe.calibrate(described.sample(examples))
    features = Features.of(examples, described.on_arrays(describe))
    progress(0.3)
    views, domains = torch.from_numpy(features.views), of_example[features.source]
    branches, rng = Branches(views.shape[1], len(names)), np.random.default_rng(recipe.seed)
    branches.standardise.calibrate(views)
    inputs, labels = branches.standardise(views), torch.from_numpy(features.view_labels)
    classifier, distance = nn.Linear(OUTPUTS, len(examples.labels)), alignment(settings.alignment, OUTPUTS, len(names))
    members = [np.flatnonzero(domains == domain) for domain in range(len(names))]
    draws = [Balanced(features.view_labels[rows], rng) for rows in members]

    def loss() -> Tensor:
        chosen = rng.permutation(len(names))[:DOMAINS_A_STEP]
        rows = np.concatenate([members[domain][draws[domain](ROWS_A_DOMAIN)] for domain in chosen])
        noisy = inputs[rows] + settings.noise * torch.randn(len(rows), inputs.shape[1])
        return objective(branches, classifier, distance, noisy, labels[rows], torch.from_numpy(domains[rows]), settings)

    parameters = nn.ModuleList([branches, classifier, distance]).parameters()
    descend(loss, parameters, settings.steps, settings.learning_rate, stage(progress, 0.3, 0.95))
    step = described.Extended(describe, branches, served=views.shape[1]).step(features, settings.doubt)
    step.notes.append(f"Trained {len(names)} branches, aligned by {settings.alignment}.")
    return step


def objective(
    branches: Branches,
    classifier: nn.Module,
    distance: nn.Module,
    inputs: Tensor,
    labels: Tensor,
    domains: Tensor,
    settings: Affar,
) -> Tensor:
    """CE(class) + lambda CE(domain) + beta D, where D compares each domain's rows as its own branch sees them."""
    each, resemblance = branches.apart(inputs)
    present = torch.unique(domains).tolist()
    apart: Tensor = distance([each[domains == domain, domain] for domain in present], present)
    return (
        functional.cross_entropy(classifier(branches.fuse(each, resemblance)), labels, label_smoothing=0.1)
        + settings.domain_weight * functional.cross_entropy(resemblance, domains)
        + settings.alignment_weight * apart
    )
