"""Simulated worn sensors, and models taught from them. They show behaviour, and say nothing about real accuracy."""

from dataclasses import replace
from functools import cache

import numpy as np
from msgspec import structs
from scipy.spatial.transform import Rotation

from harstream.demo.wearer import Wearer
from harstream_models import teaching
from harstream_models.classifier import Classifier, GraphRunner
from harstream_models.recipe import load_recipe
from harstream_models.training.dataset import Lesson, Take
from harstream_models.windows import cut

CHANNELS = (*(f"acc_{axis} (m/s^2)" for axis in "xyz"), *(f"gyro_{axis} (rad/s)" for axis in "xyz"))
UNITS = np.repeat([9.80665, 1], 3)
KNOWN = ("resting", "walking", "running")


def quick(name="imu", overrides=None, **consense):
    recipe = load_recipe(name, **overrides or {})
    return structs.replace(recipe, consense=structs.replace(recipe.consense, first_steps=10, steps=4, **consense))


def signal(activity, seconds=15, seed=0):
    return (Wearer(seed).signal(activity, seconds)[:, 1:] * UNITS).astype(np.float32)


def invented(number, seconds=10, seed=0):
    """As many different movements as a test needs."""
    own, time = np.random.default_rng(number), np.arange(50 * seconds)[:, None] / 50
    wave = np.sin(2 * np.pi * own.uniform(0.7, 3) * (time + 0.05 * np.sin(time + seed)) + own.uniform(0, 6, 6))
    gravity = np.r_[Rotation.random(random_state=number).apply([1, 0, 0]), 0, 0, 0]
    noise = np.random.default_rng([number, seed]).normal(0, 0.03, wave.shape)
    return ((gravity + own.uniform(0, 0.6, 6) * wave + noise) * UNITS).astype(np.float32)


def turned(values, degrees):
    """As if the sensor were worn turned by this rotation vector."""
    matrix = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    return (values.reshape(-1, 3) @ matrix).reshape(values.shape).astype(np.float32)


def lesson(*activities, **signals):
    signals = {name: signal(name, seed=seed) for seed, name in enumerate(activities)} | signals
    return Lesson(CHANNELS, [Take(name, values, at) for at, (name, values) in enumerate(signals.items())])


@cache
def base():
    return teaching.train(lesson(*KNOWN), quick()).model


def taught(version=None, **signals):
    return teaching.learn(version or base(), lesson(**signals), method="closed-form")


def classifier(version):
    return Classifier(version.metadata, version.graph, version.arrays["head"])


def share(version, values, label, *, known=True):
    """Of the signal's windows that are answered `label`. With `known=False`, of those where it is the best label."""
    verdicts = classifier(version).classify(cut(values, version.metadata.recipe))
    best = np.array(version.metadata.labels)[verdicts.probabilities.argmax(1)]
    return np.mean(np.where(verdicts.known | (not known), best, "unknown") == label)


def arrays_of(version):
    return {f"{part}.{name}": array for part, arrays in version.arrays.items() for name, array in arrays.items()}


def holds_samples(version, values):
    """Whether the version holds any row of the signal, or any three values in a row of one channel."""
    content = version.graph + b"".join(array.tobytes() for array in arrays_of(version).values())
    runs = [run for at in range(0, len(values) - 3, 17) for run in (values[at], *values[at : at + 3].T)]
    return any(run.tobytes() in content for run in runs)


def learned(model, values, outputs):
    """The encoder's outputs for the signal's windows. The fixed features are so good that they would hide its work."""
    return GraphRunner(model.graph)(cut(values, model.metadata.recipe))[:, -outputs:]


def separation(groups):
    """The variance between the groups' means, as a multiple of that within them."""
    return np.var([rows.mean(0) for rows in groups], axis=0).sum() / np.mean([rows.var(0).sum() for rows in groups])


def with_table(recipe, table, **settings):
    return structs.replace(recipe, **{table: structs.replace(getattr(recipe, table), **settings)})


def with_settings(model, table, **settings):
    recipe = with_table(model.metadata.recipe, table, **settings)
    return replace(model, metadata=structs.replace(model.metadata, recipe=recipe))
