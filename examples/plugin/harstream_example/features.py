"""A feature extractor: each channel's mean and log variance. It builds a graph, so serving never imports it."""

import msgspec

from harstream_models.features.extractors import FeatureExtractor
from harstream_models.features.graph import flattened


class Moments(FeatureExtractor):
    class Settings(msgspec.Struct):
        with_mean: bool = True

    def __init__(self, recipe, schema):
        self._settings = recipe.table("moments", self.Settings)

    def __call__(self, windows, calibration):
        mean = windows.mean(1)
        spread = ((windows - mean).square().mean(1) + 1e-4).log()
        return flattened(mean / 10, spread) if self._settings.with_mean else flattened(spread)
