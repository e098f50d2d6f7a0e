"""How well a modality's unlabelled features fall into clusters, and into as many as there are labels."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

ROUNDS = 10
LEAST = 0.01
MOST_COUNTS = 12  # Cluster counts that are tried.


def hopkins(points: Tensor) -> float:
    """Near 1 for clustered points, and 1/2 for points spread evenly over their bounding box."""
    low, high = points.aminmax(dim=0)
    probes = torch.cdist(low + (high - low) * torch.rand_like(points), points).amin(1).sum()
    own = torch.cdist(points, points).fill_diagonal_(torch.inf).amin(1).sum()
    return float((probes + 1e-9) / (probes + own + 2e-9))


def kmeans(points: Tensor, count: int) -> Tensor:
    """Each point's cluster. Starts as k-means++ does."""
    centres = points[:1]
    for _ in range(count - 1):
        odds = torch.cdist(points, centres).amin(1).square() + 1e-12
        centres = torch.cat([centres, points[odds.multinomial(1)]])
    for _ in range(ROUNDS):
        members = functional.one_hot(torch.cdist(points, centres).argmin(1), count).float()
        centres = members.T @ points / members.sum(0).clamp(min=1)[:, None]
    return members.argmax(1)


def silhouette(distances: Tensor, clusters: Tensor) -> float:
    """The mean over points, given the distance between each two. A point alone in its cluster scores 0."""
    members = functional.one_hot(torch.unique(clusters, return_inverse=True)[1]).float()
    if members.shape[1] < 2:
        return -1.0
    sums, sizes = distances @ members, members.sum(0)
    others = members @ sizes - 1
    within = (sums * members).sum(1) / others.clamp(min=1)
    nearest = (sums / sizes).masked_fill(members.bool(), torch.inf).amin(1)
    return float(((nearest - within) / torch.maximum(nearest, within).clamp(min=1e-9) * (others > 0)).mean())


def cluster_count(points: Tensor, labels: int) -> int:
    """The count with the best silhouette, up to twice the number of labels."""
    distances = torch.cdist(points, points)
    counts = np.unique(np.linspace(2, max(2, 2 * labels), MOST_COUNTS).round().astype(int)).tolist()
    return int(max(counts, key=lambda count: silhouette(distances, kmeans(points, count))))


def steadiness(earlier: Tensor, later: Tensor) -> float:
    """The correlation of centred descriptors with those a few windows on. An activity lasts, and noise does not."""
    return float((earlier * later).sum() / (earlier.norm() * later.norm() + 1e-9))


def quality(tendency: float, clusters: int, labels: int, steady: float) -> float:
    """H / c, times the steadiness. H counts from chance, which is 1/2. And c counts from 1, in shares of the number
    of labels: the paper's c can be 0, and noise that hit the number by luck would take all the weight."""
    return max(2 * tendency - 1, LEAST) * max(steady, LEAST) / (1 + abs(clusters - labels) / labels)
