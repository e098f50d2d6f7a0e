"""Cosmo's unlabelled stage: differently weighted mixes of one moment's modalities must agree."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harstream_models.method_settings import Cosmo
from harstream_models.methods.descent import descend
from harstream_models.networks.fuser import HIDDEN, WIDTH, Fuser
from harstream_models.report import Progress
from harstream_models.statistics import Indices

SPHERE = 128
RUNS_A_STEP, VIEWS = 48, 4


def contrast(fuser: Fuser, inputs: Tensor, run: Indices, settings: Cosmo, progress: Progress) -> None:
    """Trains the encoders, on the device of `inputs`. Each view of a run comes from any one of its windows."""
    sizes = torch.from_numpy(np.bincount(run))
    firsts = sizes.cumsum(0) - sizes
    projections = nn.ModuleList(
        nn.Sequential(nn.Linear(WIDTH, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, SPHERE)) for _ in fuser.sizes
    )
    trained = nn.ModuleList([fuser.encoders, projections]).to(inputs.device)

    def loss() -> Tensor:
        chosen = torch.randperm(len(sizes))[:RUNS_A_STEP, None]
        batch = inputs[(firsts[chosen] + (sizes[chosen] * torch.rand(len(chosen), VIEWS)).long()).flatten()]
        codes = fuser.encode(batch + settings.noise * torch.randn_like(batch)).unbind(1)
        points = torch.stack([project(code) for project, code in zip(projections, codes, strict=True)], 1)
        views = mixed(functional.normalize(points, dim=2), alike=fuser.alike)
        return contrastive_loss(views.view(-1, VIEWS, SPHERE), settings.temperature)

    descend(loss, trained.parameters(), settings.unlabelled_steps, settings.learning_rate, progress)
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
