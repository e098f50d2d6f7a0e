"""AFFAR (Qin et al., ACM TIST 2022): a branch for each person or room, mixed by how much a window resembles each."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harstream_models import ModelError
from harstream_models.classifier import GraphRunner
from harstream_models.encoders.branches import OUTPUTS, Branches
from harstream_models.features.extractors import calibrated
from harstream_models.methods import Step, require_default_network
from harstream_models.methods.descent import Balanced, MaskedAdamW, all_of, descend
from harstream_models.methods.supervised import step_beside
from harstream_models.report import Progress, stage
from harstream_models.settings import Affar
from harstream_models.training.dataset import Examples
from harstream_models.training.feature_set import FeatureSet

DOMAINS_A_STEP = 4  # So that a step costs the same however many there are.
ROWS_A_DOMAIN = 40
BANDWIDTHS = (0.5, 1.0, 2.0)  # Times the mean squared distance between rows, so that shrinking them gains nothing.
JUDGE_STEPS, JUDGE_LEARNING_RATE = 3, 0.01

Alignment = Callable[[Sequence[Tensor], Sequence[int]], Tensor]  # From some domains' features, and their numbers.


def train(examples: Examples, progress: Progress) -> Step:
    recipe, settings = examples.recipe, examples.recipe.affar
    require_default_network(recipe, "affar")
    names, of_example = np.unique([examples.lesson.takes[take].domain for take in examples.take], return_inverse=True)
    if len(names) < 2:
        raise ModelError(
            "affar needs usable recordings of two or more people or rooms, and found one; "
            "lay them out as DATA/<person or room>/<label>/<recording>, and pass --domains"
        )
    torch.manual_seed(recipe.seed)
    fixed = calibrated(recipe, examples.lesson.channels, examples.sample())
    features = FeatureSet.of(examples, GraphRunner(fixed.graph))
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

    parameters = nn.ModuleList([branches, classifier]).parameters()
    descend(loss, settings.steps, stage(progress, 0.3, 0.95), MaskedAdamW(all_of(parameters), settings.learning_rate))
    step = step_beside(fixed, branches, features, settings.doubt)
    step.notes.append(f"Trained {len(names)} branches, aligned by {settings.alignment}.")
    return step


def objective(
    branches: Branches,
    classifier: nn.Module,
    distance: Alignment,
    inputs: Tensor,
    labels: Tensor,
    domains: Tensor,
    settings: Affar,
) -> Tensor:
    """CE(class) + lambda CE(domain) + beta D, where D compares each domain's rows as its own branch sees them."""
    each, resemblance = branches.apart(inputs)
    present = torch.unique(domains).tolist()
    apart = distance([each[domains == domain, domain] for domain in present], present)
    return (
        functional.cross_entropy(classifier(branches.fuse(each, resemblance)), labels, label_smoothing=0.1)
        + settings.domain_weight * functional.cross_entropy(resemblance, domains)
        + settings.alignment_weight * apart
    )


def mmd(first: Tensor, second: Tensor) -> Tensor:
    """The squared maximum mean discrepancy, under a mean of Gaussian kernels."""
    both = torch.cat([first, second])
    lengths = both.square().sum(1)
    distances = lengths[:, None] + lengths - 2 * both @ both.T
    distances = distances / (distances.mean() + 1e-9)
    kernel = torch.stack([(-distances / bandwidth).exp() for bandwidth in BANDWIDTHS]).mean(0)
    signs = torch.cat([torch.ones(len(first)) / len(first), -torch.ones(len(second)) / len(second)])
    return signs @ kernel @ signs


def coral(first: Tensor, second: Tensor) -> Tensor:
    """The squared Frobenius distance between the covariances, over 4 d^2."""
    return (first.T.cov() - second.T.cov()).square().mean() / 4


def pairwise(distance: Callable[[Tensor, Tensor], Tensor]) -> Alignment:
    """The mean of a distance over all pairs of domains."""
    return lambda features, _: torch.stack([distance(*pair) for pair in combinations(features, 2)]).mean()


class Adversary:
    """A judge that learns to tell the domains apart, and a loss that is least when it cannot.

    A reversed gradient would reward features that make the judge wrong, and they get there by moving apart. So would
    a judge that lags behind them, which is why it takes several steps of its own each time.
    """

    def __init__(self, size: int, domains: int) -> None:
        self.judge = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, domains))
        self._optimiser = MaskedAdamW(all_of(self.judge.parameters()), JUDGE_LEARNING_RATE)

    def __call__(self, features: Sequence[Tensor], domains: Sequence[int]) -> Tensor:
        rows = torch.cat(list(features))
        truth = torch.tensor(domains).repeat_interleave(torch.tensor([len(part) for part in features]))
        for _ in range(JUDGE_STEPS):
            self._optimiser.step(functional.cross_entropy(self.judge(rows.detach()), truth))
        return -functional.log_softmax(self.judge(rows)[:, list(domains)], 1).mean()


def alignment(name: str, size: int, domains: int) -> Alignment:
    """How far apart the features of different domains lie: the term D of the objective."""
    return Adversary(size, domains) if name == "adversarial" else pairwise({"mmd": mmd, "coral": coral}[name])
