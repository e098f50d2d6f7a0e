"""Augments teaching windows the way that another day would change them."""

import numpy as np

from harstream_common.schema import Schema, schema_of
from harstream_models.model import Floats
from harstream_models.recipe import Recipe
from harstream_models.settings import Augmentation

TINY = 1e-12
BAND_COSINES = 4  # So many cosines across the band make up a gain that varies with the subcarrier.


def augmented(windows: Floats, recipe: Recipe, channels: tuple[str, ...], rng: "np.random.Generator") -> Floats:
    """Changes `windows` in place: a larger or smaller movement, from sensors that sit a little differently."""
    settings = recipe.variation
    if settings.gain:
        gain = np.exp(settings.gain * rng.standard_normal((len(windows), 1, 1), np.float32))
        rest = windows.mean(1, keepdims=True)
        windows *= gain
        windows += (1 - gain) * rest
    if settings.subcarrier_gain or settings.rssi_noise_db:
        _vary_radio(windows, settings, schema_of(channels), rng)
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


def overlay(windows: Floats, others: Floats, share: float, rng: "np.random.Generator") -> None:
    """Adds some of the movement in `others` to `windows`, as a further path that the same activity disturbs would."""
    others -= others.mean(1, keepdims=True)
    others *= share * rng.standard_normal((len(windows), 1, 1), np.float32)
    windows += others


def _vary_radio(windows: Floats, settings: Augmentation, schema: Schema, rng: "np.random.Generator") -> None:
    """A step to the side changes how strongly each part of the band answers a movement."""
    count, samples, width = windows.shape
    rest, log_gain = windows.mean(1, keepdims=True), np.zeros((count, 1, width), np.float32)
    for link in schema.links:
        cosines = np.cos(np.pi * np.outer(range(BAND_COSINES), np.arange(len(link)) + 0.5) / len(link))
        cosines[1:] *= np.sqrt(2)
        log_gain[:, :, link] = rng.normal(0, settings.subcarrier_gain, (count, 1, BAND_COSINES)) @ cosines
    gain = np.exp(log_gain)
    windows *= gain
    windows += (1 - gain) * rest
    for column in schema.rssi:
        # Some tools write a constant RSSI, which will never have noise.
        varies = np.ptp(windows[:, :, column], axis=1, keepdims=True) > 0.01
        size = np.where(varies, rng.normal(0, settings.rssi_noise_db, (count, 1)), 0)
        windows[:, :, column] += size * rng.standard_normal((count, samples))


def _rotations(vectors: Floats) -> Floats:
    """Matrices that turn about each vector by its length, by Rodrigues' formula."""
    angles = np.linalg.norm(vectors, axis=1)[:, None, None] + TINY
    cross = np.cross(vectors[:, None] / angles, np.eye(3))
    matrices: Floats = np.eye(3) + np.sin(angles) * cross + (1 - np.cos(angles)) * cross @ cross
    return matrices.astype(np.float32)
