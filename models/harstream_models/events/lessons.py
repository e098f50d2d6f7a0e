"""What a lesson, or forgetting a label, does to a model's events."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from harstream_models import UNKNOWN, ModelError
from harstream_models.events import gate
from harstream_models.events.detector import Detector, Detectors
from harstream_models.events.learning import Shown, demonstrations, learn
from harstream_models.events.scenes import Scene
from harstream_models.events.sensors import EventSensor, calibrated, sensors_of
from harstream_models.events.statistics import Statistics, from_part, merged, to_part
from harstream_models.model import DETECTORS, EVENTS, Floats, Model, ModelMetadata
from harstream_models.report import Outcome

CALIBRATION_SCENES, JUDGED_TAKES = 16, 8


def with_scenes(outcome: Outcome, scenes: Sequence[Scene], events: Sequence[str]) -> Outcome:
    """Completes the `outcome` of a lesson's activities with its `events`. All else in the scenes is a negative."""
    if not ((model := outcome.model) and scenes):
        return outcome
    metadata, report = model.metadata, outcome.report
    if metadata.events:
        sensors, earlier = stored(model)
    else:
        values = np.concatenate([scene.values for scene in scenes[:CALIBRATION_SCENES]])
        sensors, earlier = sensors_of(metadata.recipe, calibrated(metadata.recipe, metadata.channels, values)), {}
    lesson, still = _shown(sensors, scenes, events, metadata)
    counts = Counter(one.mark.label for _, own in lesson for one in own)
    reasons = [reason for label in events for reason in gate.objections(sensors, label, lesson, still[label])]
    notes = [
        f"Nothing moved in {still[label]} of the takes of '{label}', so they were left out." for label in still & counts
    ]
    statistics = merged(earlier, learn(sensors, lesson, metadata.recipe.seed))
    metadata = structs.replace(metadata, events=tuple(dict.fromkeys([*metadata.events, *counts])))
    model = with_statistics(replace(model, metadata=metadata), sensors, statistics)
    detectors = Detectors.from_part(model.arrays[DETECTORS], metadata).by_label if counts else {}
    advice = [gate.advise(label, count, detectors[label], statistics, metadata) for label, count in counts.items()]
    helpful = [] if reasons else advice
    report = structs.replace(
        report,
        accepted=report.accepted and not reasons,
        reasons=report.reasons + reasons,
        notes=report.notes + notes + [note for one in helpful for note in one.notes],
        events=[one.estimate for one in advice],
        ordinary_life_s=gate.LIFE_S if any(one.needs_life for one in helpful) else None,
        windows=report.windows + counts.total(),
    )
    return Outcome(model if metadata.all_labels else None, report)


def mistaken_for_activities(metadata: ModelMetadata, takes: Mapping[str, Sequence[Floats]]) -> list[str]:
    """A note for each label whose takes look like events. A recipe for gestures is meant for those."""
    recipe = metadata.recipe
    if recipe.gesture or not takes:
        return []
    try:
        sensors = sensors_of(recipe, calibrated(recipe, metadata.channels, next(iter(takes.values()))[0]))
    except ModelError:  # These channels cannot show events.
        return []
    return [
        f"'{label}' looks like brief movements between rests. If it happens once, teach it as an event instead."
        for label, own in takes.items()
        if gate.in_bursts(sensors, own[:: max(1, len(own) // JUDGED_TAKES)])
    ]


def without(before: Model, after: Model, label: str) -> Model:
    """Takes `label` out of the events' statistics. `after` is `before` with the label gone from all else."""
    if not before.metadata.events:
        return after
    sensors, statistics = stored(before)
    return with_statistics(after, sensors, {key: own for key, own in statistics.items() if key.label != label})


def stored(model: Model) -> tuple[list[EventSensor], Statistics]:
    sensors = Detectors.from_part(model.arrays[DETECTORS], model.metadata).sensors
    return sensors, from_part(model.arrays[EVENTS], model.metadata)


def _shown(
    sensors: Sequence[EventSensor], scenes: Sequence[Scene], events: Sequence[str], metadata: ModelMetadata
) -> tuple[Shown, Counter[str]]:
    """Each scene with its demonstrations, and how many of each event's were still, and so lost their marks."""
    lesson, still = [], Counter[str]()
    for scene in scenes:
        found = list(demonstrations(sensors, scene, events))
        own = [one for one in found if gate.moved(sensors, scene, one, metadata)]
        still.update(one.mark.label for one in found if one not in own)
        kept = {one.mark for one in own} | {one for one in scene.marks if one.label in (*metadata.labels, UNKNOWN)}
        if kept:
            lesson.append((Scene(scene.values, [mark for mark in scene.marks if mark in kept]), own))
    return lesson, still


def with_statistics(model: Model, sensors: list[EventSensor], statistics: Statistics) -> Model:
    metadata = model.metadata
    arrays = {name: part for name, part in model.arrays.items() if name not in (EVENTS, DETECTORS)}
    if metadata.events:
        detectors = Detectors(sensors, {label: Detector.of(sensors, statistics, label) for label in metadata.events})
        arrays |= {EVENTS: to_part(statistics, metadata), DETECTORS: detectors.to_part()}
    life = len(arrays["counter"]["counts"]) > 0 or (
        EVENTS in arrays and any(key.label == UNKNOWN for key in statistics)
    )
    return Model(structs.replace(metadata, counter_examples=life), model.graph, arrays)
