"""Varies teaching windows the way that another day would."""

import numpy as np

from harstream_models.channels import triads
from harstream_models.recipe import Recipe
from harstream_models.version import Floats


def varied(windows: Floats, recipe: Recipe, channels: tuple[str, ...], rng: np.random.Generator) -> Floats:
    """Changes `windows` in place: a larger or smaller movement, from sensors that sit a little differently."""
    settings = recipe.variation
    if settings.gain:
        gain = np.exp(settings.gain * rng.standard_normal((len(windows), 1, 1), np.float32))
        rest = windows.mean(1, keepdims=True)
        windows *= gain
        windows += (1 - gain) * rest
    if settings.rotation_deg:
        sensors = triads(channels)
        places = dict.fromkeys(triad.place for triad in sensors)
        turns = {place: rotations(len(windows), np.radians(settings.rotation_deg), rng) for place in places}
        for triad in sensors:
            windows[:, :, triad.columns] = windows[:, :, triad.columns] @ turns[triad.place]
    return windows


def rotations(count: int, angle: float, rng: np.random.Generator) -> Floats:
    """Random rotation matrices, by Rodrigues' formula."""
    vectors = rng.normal(0, angle, (count, 1, 3))
    angles = np.linalg.norm(vectors, axis=2, keepdims=True)
    cross = np.cross(vectors / angles, np.eye(3))
    matrices: Floats = np.eye(3) + np.sin(angles) * cross + (1 - np.cos(angles)) * cross @ cross
    return matrices.astype(np.float32)
