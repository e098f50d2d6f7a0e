"""Cosmo's modalities: which channels form each, and the quality of what each one shows.

Quality is how well a modality's unlabelled codes fall into clusters, and into as many as there are labels.
"""

from fnmatch import fnmatchcase

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harstream_common.schema import Schema
from harstream_models import ModelError
from harstream_models.recipe import Recipe

MOST_MODALITIES = 64
ROUNDS = 10  # Of k-means.
LEAST = 0.01  # No factor of a quality is less.
MOST_COUNTS = 12  # Cluster counts that are tried.


def modalities(recipe: Recipe, schema: Schema) -> dict[str, list[int]]:
    """The columns of each, by name. There are at least two."""
    found = _grouped(recipe, schema) if recipe.cosmo.modalities else _natural(schema)
    if not 2 <= len(found) <= MOST_MODALITIES:
        raise ModelError(
            f"cosmo fuses 2 to {MOST_MODALITIES} modalities, and this data has {len(found)}"
            f"{f' ({next(iter(found))})' if len(found) == 1 else ''}; "
            "add a sensor, group the channels under [[cosmo.modalities]] in a recipe, or use `--method supervised`"
        )
    return found


def are_alike(schema: Schema) -> bool:
    """Whether all channels measure the same thing, as several receivers or several accelerometers do."""
    one_sensor = 3 * len(schema.triads) == len(schema.channels) and len({one.sensor for one in schema.triads}) == 1
    return one_sensor or len(schema.subcarriers) == len(schema.channels)


def _natural(schema: Schema) -> dict[str, list[int]]:
    """Each place and sensor, each CSI receiver, and whatever is left but the RSSI, in the order of their columns."""
    names = dict.fromkeys(schema.others, "other columns")
    names |= {column: f"{one.place}_{one.sensor}" for one in schema.triads for column in one.columns}
    names |= {column: f"{one.name}_csi" for one in schema.receivers for column in one.subcarriers}
    found: dict[str, list[int]] = {}
    for column in sorted(names):
        found.setdefault(names[column].lstrip("_"), []).append(column)
    return found


def _grouped(recipe: Recipe, schema: Schema) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for modality in recipe.cosmo.modalities:
        for pattern in modality.channels:
            columns = [at for at, name in enumerate(schema.channels) if name == pattern or fnmatchcase(name, pattern)]
            if not columns:
                raise ModelError(f"recipe {recipe.name}: no channel matches '{pattern}'; the data has {schema.summary}")
            found[modality.name] = sorted({*found.get(modality.name, ()), *columns})
    return found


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
    """The correlation of centred features with those a few windows on. An activity lasts, and noise does not."""
    return float((earlier * later).sum() / (earlier.norm() * later.norm() + 1e-9))


def quality(tendency: float, clusters: int, labels: int, steady: float) -> float:
    """The paper's H / c, times the steadiness.

    The Hopkins statistic H counts from chance, which is 1/2. The error c in the number of clusters counts from 1, in
    shares of the number of labels. The paper's c can be 0, so noise that hit the number by luck would take all weight.
    """
    return max(2 * tendency - 1, LEAST) * max(steady, LEAST) / (1 + abs(clusters - labels) / labels)
