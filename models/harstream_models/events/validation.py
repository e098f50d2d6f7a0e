"""Checks the events of a model from elsewhere, so that they can neither fail on a stream nor at the next lesson."""

import numpy as np

from harstream_models.events.detector import Detector, Detectors
from harstream_models.events.lessons import stored
from harstream_models.events.sensors import MOST_GROUPS, MOST_SENSORS
from harstream_models.events.statistics import Aspect
from harstream_models.model import DETECTORS, EVENTS, Model

LARGEST = 1e9  # Of any stored number. Far larger ones would overflow on a stream.
ROUNDING = 1e-3


def check_events(model: Model) -> None:
    """Raises a ValueError or a LookupError unless the detectors are those that the statistics give."""
    metadata, parts = model.metadata, [model.arrays[name] for name in (EVENTS, DETECTORS) if name in model.arrays]
    if not (metadata.events or parts):
        return
    sensors, statistics = stored(model)
    widths = range(1, MOST_GROUPS + 1) if metadata.recipe.sensor.radio else (3, 6)
    shapes = [(len(metadata.channels) + 1, width) for width in widths]
    faults = [
        not (metadata.events and metadata.recipe.sensor.physical and 0 < len(sensors) <= MOST_SENSORS),
        not all(np.all(np.abs(array) < LARGEST) for part in parts for array in part.values()),
        any(sensor.mix.shape not in shapes or sensor.mix.dtype != np.float32 for sensor in sensors),
        any(
            len(own.mean) != (sensors[key.sensor].size if key.aspect <= Aspect.OTHER else 1)
            for key, own in statistics.items()
        ),
    ]
    if any(faults):
        raise ValueError("the statistics do not fit the sensors")
    due = Detectors(sensors, {label: Detector.of(sensors, statistics, label) for label in metadata.events})
    for name, array in due.to_part().items():
        given, slack = model.arrays[DETECTORS][name], ROUNDING * np.abs(array).max(initial=0)
        if (given.shape, given.dtype) != (array.shape, array.dtype) or not np.allclose(given, array, atol=slack):
            raise ValueError("a detector does not follow from the statistics")
