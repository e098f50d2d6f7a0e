"""Checks the events of a model from elsewhere, so that they can neither fail on a stream nor at the next lesson."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from harstream_models.events.detector import Detector, Detectors
from harstream_models.events.lessons import stored
from harstream_models.events.sensors import MOST_GROUPS, MOST_SENSORS, EventSensor
from harstream_models.events.statistics import Aspect
from harstream_models.model import DETECTORS, EVENTS, Model

MOST_RIVALS, WIDEST_SCORE = 512, 50
LARGEST = 1e9  # Of any stored number. Far larger ones would overflow on a stream.


def check_events(model: Model) -> None:
    """Raises a ValueError or a LookupError unless the sensors, the statistics and the detectors fit together."""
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
            len(own.mean)
            != (sensors[key.sensor].size if key.aspect <= Aspect.OTHER or key.aspect == Aspect.MISTAKEN else 1)
            for key, own in statistics.items()
        ),
    ]
    if any(faults):
        raise ValueError("the statistics do not fit the sensors")
    for label, detector in Detectors.from_part(model.arrays[DETECTORS], metadata).by_label.items():
        Detector.of(sensors, statistics, label)  # The next lesson will work it out again.
        if not _fits(detector, sensors):
            raise ValueError("a detector does not fit its sensor")


def _fits(detector: Detector, sensors: Sequence[EventSensor]) -> bool:
    """It need not be what today's constants give, because an earlier release may have made it."""
    numbers = (field for field in fields(Detector) if field.type in (int, bool, float))
    if not all(type(getattr(detector, field.name)) is field.type for field in numbers):
        return False
    sensor, templates = sensors[detector.sensor], 3 if detector.repeats else 1
    return (
        0 <= detector.scale < len(sensor.scales_s)
        and detector.duration_s > 0
        and max(map(abs, (detector.log_strength, detector.limit))) < WIDEST_SCORE
        and min(detector.margin_weight, detector.weakness_weight, detector.excess_weight) >= 0
        and detector.means.shape == (templates, 1, sensor.size)
        and detector.tilting.shape == (templates, sensor.size, 1)
        and detector.whitening.shape == (templates, sensor.size, sensor.size)
        and detector.discriminants.shape[:-1] == (templates, sensor.size)
        and detector.discriminants.shape[-1] <= MOST_RIVALS
        and detector.allowances.shape == (templates, 1, detector.discriminants.shape[-1])
    )
