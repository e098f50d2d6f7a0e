"""Fixed features under the closed-form head. No encoder is trained, so it needs no torch."""

import importlib

import numpy as np

from harstream_models.head.statistics import ClassStatistics
from harstream_models.methods import Step
from harstream_models.model import Model, ModelMetadata
from harstream_models.report import Progress
from harstream_models.training.dataset import Examples


def train(examples: Examples, progress: Progress) -> Step:
    # Only a first version builds a graph, so a later lesson does not wait for the import of onnx.
    from harstream_models.features.extractors import calibrated

    features = calibrated(examples.recipe, examples.lesson.channels, examples.sample())
    return Step(features.graph, ClassStatistics.empty(np.zeros(features.size), features.traits))


def learn(base: Model, examples: Examples, progress: Progress) -> Step:
    return Step(base.graph, ClassStatistics.from_parts(base.arrays))


def warm_up(metadata: ModelMetadata | None) -> None:
    if metadata is None:
        importlib.import_module("harstream_models.features.extractors")
