"""Gives a model of format 1 today's arrays. Its discriminant is kept as it is, and so are its best labels."""

import re
from dataclasses import replace

import msgspec
import numpy as np

from harstream_common.schema import schema_of
from harstream_models import ModelError
from harstream_models.features.csi_traits import csi_traits
from harstream_models.features.imu_layout import ImuLayout
from harstream_models.head.counter_examples import CounterExamples
from harstream_models.head.lda import LDA
from harstream_models.head.statistics import ClassStatistics
from harstream_models.head.traits import FeatureTraits
from harstream_models.model import Arrays, Model, ModelMetadata
from harstream_models.plugins import ATTENTION, NO_ENCODER

MANY_WINDOWS, MANY_TAKES = 600, 20  # Format 1 counts no takes. A worn sensor's label with so many windows had many.
# Format 1 found a sensor's axes by these names alone.
AXIS = re.compile(r"(.+_)?(acc|linacc|gyro|mag)_[xyz]( \(.*\))?")


def is_outdated(head: Arrays) -> bool:
    return "reach" in head


def upgraded(model: Model) -> Model:
    if not is_outdated(head := model.arrays.get("head", {})):
        return model
    try:
        parts, worn = dict(model.arrays), model.metadata.recipe.kind == "imu" and not model.metadata.recipe.gesture
        for name in parts.keys() & {"taught", "adapted"}:
            counts = parts[name]["counts"]
            parts[name] = parts[name] | {"takes": np.where(worn & (counts >= MANY_WINDOWS), MANY_TAKES, counts > 0)}
        traits = _traits(model.metadata, fixed=int(np.sum(parts["trust"]["doubt"] == 0)))
        size = len(head["weights"])
        parts |= {"traits": vars(traits.resized(size)), "counter": vars(CounterExamples.none(size))}
        statistics = ClassStatistics.from_parts(parts)
        kept = LDA(head["weights"], head["bias"], head["gaps"])
        return replace(model, arrays=parts | statistics.parts(model.metadata.recipe, kept))
    except (KeyError, TypeError, ValueError, IndexError):
        raise ModelError("its statistics are missing or do not fit together") from None


def _traits(metadata: ModelMetadata, fixed: int) -> FeatureTraits:
    """What is known of its `fixed` features. None is marked as turning, because that could change a best label."""
    recipe, channels = metadata.recipe, metadata.channels
    schema = schema_of(channels)
    if recipe.features is msgspec.UNSET and recipe.network in (ATTENTION, NO_ENCODER):
        if recipe.kind == "csi" and not any(receiver.name for receiver in schema.receivers):
            return csi_traits(fixed, gesture=recipe.gesture, edges=(1.8, 1.8) if recipe.gesture else None)
        triads = [triad for triad in schema.triads if AXIS.fullmatch(channels[triad.columns[0]])]
        layout = ImuLayout(triads, len(channels), gesture=recipe.gesture, rhythm=False)
        if recipe.kind != "csi" and layout.size == fixed:
            return replace(layout.traits(), turning=np.zeros(fixed, np.float32))
    return FeatureTraits.of(fixed)
