"""What a correction of a false event does to a model's events."""

import math
from collections.abc import Sequence

import numpy as np

from harstream_models.events.detector import Detectors
from harstream_models.events.lessons import stored, with_statistics
from harstream_models.events.movement import describe
from harstream_models.events.scenes import Scene
from harstream_models.events.spotting import Candidate, Scanner, Selector
from harstream_models.events.statistics import Aspect, Gaussian, Key, merged
from harstream_models.model import DETECTORS, Model
from harstream_models.settings import Knobs

COPIES = 100  # Augmented copies of a mistake.
DRAWS = 200
HELD_S = 6  # A scene's last row is held this long, so that an event at its end is found too.


def fired(model: Model, scene: Scene, *, nearly: bool = False) -> list[Candidate]:
    """The events that a stream would find in the scene, timed from its start. `nearly` turns all sensitivities up."""
    rate_hz = model.metadata.recipe.rate_hz
    values = np.pad(scene.values, ((0, round(HELD_S * rate_hz)), (0, 0)), "edge")
    candidates = Scanner(_detectors(model)).push(values, now := len(values) / rate_hz)
    knobs = dict.fromkeys(model.metadata.events, Knobs(sensitivity=99)) if nearly else model.metadata.knobs
    return Selector(knobs).push(candidates, now)


def with_mistakes(model: Model, mistakes: Sequence[tuple[Scene, Candidate]], label: str) -> Model:
    """These occurrences were no event, but `label`."""
    (sensors, statistics), detectors = stored(model), _detectors(model)
    rng = np.random.default_rng(model.metadata.recipe.seed)
    for scene, mistake in mistakes:
        detector = detectors.by_label[mistake.label]
        sensor = sensors[detector.sensor]
        at = np.full(COPIES, round(mistake.time * sensor.rate_hz))
        width = sensor.scales_s[detector.scale] * sensor.rate_hz
        rows = describe(sensor, sensor.signal(scene.values), at, width, rng)
        key = Key(label, Aspect.MISTAKEN, detector.sensor, detector.scale)
        statistics = merged(statistics, {key: Gaussian.of(rows, np.full(COPIES, 1 / COPIES))})
    return with_statistics(model, sensors, statistics)


def losses(before: Model, after: Model) -> dict[str, float]:
    """The share of each event's occurrences that would no longer be found, by drawing from its statistics."""
    statistics, old, new = stored(before)[1], _detectors(before), _detectors(after)
    rng, lost = np.random.default_rng(0), {}
    for label, was in old.by_label.items():
        now = new.by_label[label]
        if (now.sensor, now.scale) == (was.sensor, was.scale):  # Otherwise their features differ.
            alone = Aspect.PEAK if old.sensors[was.sensor].peaked and not was.repeats else Aspect.CENTRE
            own = statistics[Key(label, alone, was.sensor, was.scale)]
            drawn = rng.multivariate_normal(own.mean, own.covariance, DRAWS, check_valid="ignore", method="eigh")
            strength = np.full(DRAWS, math.exp(was.log_strength))
            lost[label] = float(
                np.mean(was.scores(drawn, strength)[0] > 0) - np.mean(now.scores(drawn, strength)[0] > 0)
            )
    return lost


def _detectors(model: Model) -> Detectors:
    return Detectors.from_part(model.arrays[DETECTORS], model.metadata)
