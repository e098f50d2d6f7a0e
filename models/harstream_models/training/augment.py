"""Augments teaching windows the way that another day would change them."""

import numpy as np

from harstream_common.schema import schema_of
from harstream_models.model import Floats
from harstream_models.recipe import Recipe

TINY = 1e-12


def augmented(windows: Floats, recipe: Recipe, channels: tuple[str, ...], rng: "np.random.Generator") -> Floats:
    """Changes `windows` in place: a larger or smaller movement, from sensors that sit a little differently."""
    settings = recipe.variation
    if settings.gain:
        gain = np.exp(settings.gain * rng.standard_normal((len(windows), 1, 1), np.float32))
        rest = windows.mean(1, keepdims=True)
        windows *= gain
        windows += (1 - gain) * rest
    if settings.rotation_deg or settings.turned:
        for sensors in schema_of(channels).places.values():
            together = {sensor: list(triad.columns) for sensor, triad in sensors.items()}
            turn = _rotations(rng.normal(0, np.radians(settings.rotation_deg), (len(windows), 3)))
            if upward := together.get("acc") or together.get("gravity"):
                up = windows[:, :, upward].mean(1)
                angles = rng.uniform(-np.pi, np.pi, len(windows)) * (rng.random(len(windows)) < settings.turned)
                turn = _rotations(up * (angles / (np.linalg.norm(up, axis=1) + TINY))[:, None]) @ turn
            for columns in together.values():
                windows[:, :, columns] = windows[:, :, columns] @ turn
    return windows


def _rotations(vectors: Floats) -> Floats:
    """Matrices that turn about each vector by its length, by Rodrigues' formula."""
    angles = np.linalg.norm(vectors, axis=1)[:, None, None] + TINY
    cross = np.cross(vectors[:, None] / angles, np.eye(3))
    matrices: Floats = np.eye(3) + np.sin(angles) * cross + (1 - np.cos(angles)) * cross @ cross
    return matrices.astype(np.float32)
