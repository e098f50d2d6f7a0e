"""What a feature extractor is, which one a recipe gets, and how it becomes a graph."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import msgspec

from harstream_common.schema import Schema, schema_of
from harstream_models.classifier import GraphRunner
from harstream_models.features.graph import Shape, Tensor, concat, serialised
from harstream_models.head.traits import FeatureTraits
from harstream_models.model import Arrays, Floats, prefixed, under
from harstream_models.plugins import FEATURES
from harstream_models.recipe import Recipe
from harstream_models.sensors import CSI, IMU


class FeatureExtractor(Protocol):
    """Built as `Class(recipe, schema)`. A class that inherits from this protocol need only write `__call__`."""

    # The features start with a timeline of so many steps of so many values each, which attention reads as tokens.
    timeline: tuple[int, int] = (1, 1)

    def calibrate(self, windows: Floats) -> Arrays:
        """Constants from the first lesson's windows, for whatever the channels' names do not tell."""
        return {}

    def __call__(self, windows: Tensor, calibration: Arrays) -> Tensor:
        """From [windows, samples, channels] to [windows, features], with values of order 1."""

    def traits(self, size: int) -> FeatureTraits:
        """What the `size` features are. By default nothing is known of them, and all count alike for novelty."""
        return FeatureTraits.of(size)


class SideBySide(FeatureExtractor):
    """Several extractors' features, each from its own columns. The timeline is the first extractor's."""

    def __init__(self, parts: Sequence[tuple[FeatureExtractor, Sequence[int]]]) -> None:
        self.parts = {f"parts.{number}.": part for number, part in enumerate(parts)}
        self.timeline = parts[0][0].timeline

    def calibrate(self, windows: Floats) -> Arrays:
        calibration: Arrays = {}
        for prefix, (extractor, columns) in self.parts.items():
            calibration |= prefixed(prefix, extractor.calibrate(windows[:, :, list(columns)]))
        return calibration

    def __call__(self, windows: Tensor, calibration: Arrays) -> Tensor:
        return concat(self.apart(windows, calibration), 1)

    def apart(self, windows: Tensor, calibration: Arrays) -> list[Tensor]:
        return [
            extractor(windows.take(columns, 2), under(prefix, calibration))
            for prefix, (extractor, columns) in self.parts.items()
        ]


def extractor_for(recipe: Recipe, schema: Schema) -> FeatureExtractor:
    """The extractor that the recipe names, or else its sensor's.

    In a fused stream each CSI receiver is described apart from all else, so that no feature depends on two sources.
    """
    if recipe.features is not msgspec.UNSET:
        return _named(recipe.features, recipe, schema)
    named = {column: one.name for one in schema.receivers if one.name for column in one.columns}
    if not (named and recipe.sensor.physical):
        return _named(recipe.sensor.features, recipe, schema)
    groups: dict[str, list[int]] = {}
    for column in range(len(schema.channels)):
        groups.setdefault(named.get(column, ""), []).append(column)
    return SideBySide(
        [(_named((CSI if name else IMU).features, recipe, schema.select(own)), own) for name, own in groups.items()]
    )


def _named(name: str, recipe: Recipe, schema: Schema) -> FeatureExtractor:
    with FEATURES.blaming(name):
        extractor: FeatureExtractor = FEATURES.load(name)(recipe, schema)
        if missing := [member for member in ("timeline", "calibrate", "__call__") if not hasattr(extractor, member)]:
            raise TypeError(f"it lacks {', '.join(missing)}; inherit from FeatureExtractor")
    return extractor


class FeatureGraph(NamedTuple):
    """An extractor with its calibration, as an ONNX graph."""

    graph: bytes
    size: int
    timeline: tuple[int, int]
    calibration: Arrays
    traits: FeatureTraits


def calibrated(recipe: Recipe, channels: tuple[str, ...], windows: Floats) -> FeatureGraph:
    """The recipe's features, calibrated on these windows of the first lesson."""
    extractor = extractor_for(recipe, schema_of(channels))
    with FEATURES.blaming(recipe.sensor.features if recipe.features is msgspec.UNSET else recipe.features):
        built = compiled(extractor, extractor.calibrate(windows), windows.shape[1:])
        if GraphRunner(built.graph)(windows[:1]).shape != (1, built.size):
            raise ValueError("its features do not have the shape that it states")
    return built


def compiled(extractor: FeatureExtractor, calibration: Arrays, window_shape: Shape) -> FeatureGraph:
    windows = Tensor((1, *window_shape))
    features = extractor(windows, calibration)
    if len(features.shape) != 2 or features.shape[1] < math.prod(extractor.timeline):
        raise ValueError(f"it must give [windows, features] that hold its timeline, and gives {list(features.shape)}")
    size, traits = features.shape[1], _traits(extractor, windows, calibration)
    if len(traits.gravity) != size:
        raise ValueError(f"it gives {size} features, and the traits of {len(traits.gravity)}")
    return FeatureGraph(serialised(windows, features), size, extractor.timeline, calibration, traits)


def _traits(extractor: FeatureExtractor, windows: Tensor, calibration: Arrays) -> FeatureTraits:
    if not isinstance(extractor, SideBySide):
        size = extractor(windows, calibration).shape[1]
        return extractor.traits(size) if hasattr(extractor, "traits") else FeatureTraits.of(size)
    parts = extractor.parts.items()
    return FeatureTraits.joined(
        [_traits(part, windows.take(columns, 2), under(prefix, calibration)) for prefix, (part, columns) in parts]
    )
