"""What a lesson, or forgetting a label, does to a model's events."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from harstream_models import UNKNOWN
from harstream_models.events.detector import Detector, Detectors
from harstream_models.events.learning import demonstrations, learn
from harstream_models.events.scenes import Scene
from harstream_models.events.sensors import EventSensor, calibrated, sensors_of
from harstream_models.events.statistics import Aspect, Key, Statistics, from_part, merged, to_part
from harstream_models.model import DETECTORS, EVENTS, Model
from harstream_models.report import Outcome

CALIBRATION_SCENES = 16


def with_scenes(outcome: Outcome, scenes: Sequence[Scene], events: Sequence[str]) -> Outcome:
    """Completes the `outcome` of a lesson's activities with its `events`. All else in the scenes is a negative."""
    if not ((model := outcome.model) and (events or model.metadata.events)):
        return outcome
    metadata, known = model.metadata, {*model.metadata.labels, *events, UNKNOWN}
    scenes = [replace(one, marks=marks) for one in scenes if (marks := [m for m in one.marks if m.label in known])]
    if metadata.events:
        sensors, earlier = stored(model)
    else:
        values = np.concatenate([scene.values for scene in scenes[:CALIBRATION_SCENES]])
        sensors, earlier = sensors_of(metadata.recipe, calibrated(metadata.recipe, metadata.channels, values)), {}
    shown = [(scene, demonstrations(sensors, scene, events)) for scene in scenes]
    statistics = merged(earlier, learn(sensors, shown, metadata.recipe.seed))
    taught = [label for label in events if Key(label, Aspect.DURATION) in statistics]
    metadata = structs.replace(metadata, events=tuple(dict.fromkeys([*metadata.events, *taught])))
    report = structs.replace(outcome.report, windows=outcome.report.windows + sum(len(own) for _, own in shown))
    return Outcome(_with(replace(model, metadata=metadata), sensors, statistics), report)


def without(before: Model, after: Model, label: str) -> Model:
    """Takes `label` out of the events' statistics. `after` is `before` with the label gone from all else."""
    if not before.metadata.events:
        return after
    sensors, statistics = stored(before)
    return _with(after, sensors, {key: own for key, own in statistics.items() if key.label != label})


def stored(model: Model) -> tuple[list[EventSensor], Statistics]:
    sensors = Detectors.from_part(model.arrays[DETECTORS], model.metadata).sensors
    return sensors, from_part(model.arrays[EVENTS], model.metadata)


def _with(model: Model, sensors: list[EventSensor], statistics: Statistics) -> Model:
    metadata = model.metadata
    arrays = {name: part for name, part in model.arrays.items() if name not in (EVENTS, DETECTORS)}
    if metadata.events:
        detectors = Detectors(sensors, {label: Detector.of(sensors, statistics, label) for label in metadata.events})
        arrays |= {EVENTS: to_part(statistics, metadata), DETECTORS: detectors.to_part()}
    life = len(arrays["counter"]["counts"]) > 0 or (EVENTS in arrays and Key(UNKNOWN, Aspect.SECONDS) in statistics)
    return Model(structs.replace(metadata, counter_examples=life), model.graph, arrays)
