"""Judges a lesson of events: whether anything moved, whether it is of the other kind, and how often it will fire."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from harstream_models import UNKNOWN
from harstream_models.events.detector import Detector
from harstream_models.events.learning import Demonstration, Shown, liveliest
from harstream_models.events.movement import STILL, envelope, smoothed
from harstream_models.events.scenes import Scene
from harstream_models.events.sensors import EventSensor
from harstream_models.events.statistics import Aspect, Key, Statistics
from harstream_models.features.motion import motion_of
from harstream_models.model import Floats, ModelMetadata
from harstream_models.report import EventEstimate
from harstream_models.windows import cut, padded

DISTINCT = 0.2  # The envelope of a real movement. Fidgets while sitting stay below it.
DISTINCT_S = 0.45  # The scale at which that is judged.
CONTEXT_S, SUSTAINED = 6, 0.8  # An activity keeps half of its peak's strength for this share of so many seconds.
LONGEST_S = 7  # Of an event.
BURST = 0.28  # Between brief movements, the strength falls below this share of their peak for most of the time.
ENOUGH = 3  # Demonstrations to start with.
LIGHT_TAILS = 0.35  # Real movements score this much higher than draws from their Gaussian do.
DRAWS = 500
OFTEN = 1  # False events an hour.
LIFE_S = 60  # So much ordinary life is asked for.


def moved(sensors: Sequence[EventSensor], scene: Scene, shown: Demonstration, metadata: ModelMetadata) -> bool:
    """Whether a stream would call it movement. A knock is too brief for that, so a distinct peak counts too."""
    recipe, values = metadata.recipe, scene.values[shown.mark.start : shown.mark.end]
    sensor, signal = liveliest(sensors, values)
    strength = envelope(sensor, signal, DISTINCT_S * sensor.rate_hz).max()
    windows = cut(padded(scene.values[shown.first : shown.last], recipe.window_samples), recipe)
    return bool(strength > (STILL if motion_of(recipe, metadata.channels).level(windows).max() > 1 else DISTINCT))


def objections(sensors: Sequence[EventSensor], label: str, lesson: Shown, still: int) -> Iterator[str]:
    """Why this event should not be learned from these demonstrations. In `still` others, nothing moved."""
    own = [(scene, one) for scene, shown in lesson for one in shown if one.mark.label == label]
    if len(own) < max(1, still):
        yield f"nothing moved during '{label}'; do it once at each cue or in each recording, with the sensor in place"
        return
    seconds = np.median([one.last - one.first for _, one in own]) / sensors[0].rate_hz
    if seconds > LONGEST_S or np.median([_sustained(sensors, *one) for one in own]) > SUSTAINED:
        yield (
            f"'{label}' goes on, like an activity; teach it as one, "
            "or show it once at a time, with a rest before and after"
        )


def in_bursts(sensors: Sequence[EventSensor], takes: Sequence[Floats]) -> bool:
    """Whether most of an activity's takes hold brief movements between rests. Their ends hold the way into position."""

    def bursts(take: Floats) -> bool:
        strength = _strength(sensors, take)
        peak = strength[len(take) // 6 : len(take) - len(take) // 6].max()
        return bool(peak > DISTINCT and np.median(strength) < BURST * peak)

    return 2 * sum(map(bursts, takes)) > len(takes)


class Advice(NamedTuple):
    estimate: EventEstimate
    notes: list[str]
    needs_life: bool


def advise(label: str, shown: int, detector: Detector, statistics: Statistics, metadata: ModelMetadata) -> Advice:
    """What to expect of an event, and what would help."""
    seconds = {
        key.label: own.count
        for key, own in statistics.items()
        if key.aspect == Aspect.SECONDS and key.label not in metadata.events
    }
    fired = {other: _expected(detector, statistics, other) for other in seconds}
    rate = round(3600 * sum(fired.values()) / sum(seconds.values()), 1) if seconds else None
    count, notes = round(statistics[Key(label, Aspect.DURATION)].count), []
    if count < ENOUGH:
        notes.append(f"'{label}' has {count} of the {ENOUGH} demonstrations that make a good start; teach it again.")
    if often := rate is not None and rate > OFTEN:
        notes.append(f"Of what the model knows, '{max(fired, key=fired.__getitem__)}' is most like '{label}'.")
    strengths = (statistics.get(Key(other, Aspect.OTHER_STRENGTH, detector.sensor)) for other in seconds)
    lively = any(own.mean[0] > np.log(DISTINCT) for own in strengths if own)
    if needs_life := seconds.get(UNKNOWN, 0) < 0.75 * LIFE_S and (often or not lively):
        notes.append(
            f"A minute of ordinary life would make false '{label}' events rarer: `learn {UNKNOWN} --seconds {LIFE_S}`."
        )
    elif often:
        notes.append(f"More demonstrations of '{label}', or a lower sensitivity, would make false events rarer.")
    duration_s = round(detector.duration_s, 2)
    estimate = EventEstimate(label=label, shown=shown, demonstrations=count, duration_s=duration_s, false_an_hour=rate)
    return Advice(estimate, notes, needs_life)


def _expected(detector: Detector, statistics: Statistics, label: str) -> float:
    """How often the detector would have fired on all that was shown of `label`, by drawing from its statistics."""
    if not (shape := statistics.get(Key(label, Aspect.OTHER, detector.sensor, detector.scale))):
        return 0.0
    size, rng = statistics[Key(label, Aspect.OTHER_STRENGTH, detector.sensor, detector.scale)], np.random.default_rng(0)
    features = rng.multivariate_normal(shape.mean, shape.covariance, DRAWS, check_valid="ignore", method="eigh")
    strength = rng.lognormal(size.mean[0], np.sqrt(size.covariance[0, 0]), DRAWS)
    return float(np.mean(detector.scores(features, strength)[:2].max(0) > -LIGHT_TAILS) * size.count)


def _sustained(sensors: Sequence[EventSensor], scene: Scene, shown: Demonstration) -> float:
    """The share of the time around a demonstration that is about as lively. Time that the scene lacks is at rest."""
    rows, (start, end, _) = sensors[0].rows(CONTEXT_S), shown.mark
    margin = max(0, rows - (end - start)) // 2
    strength = _strength(sensors, scene.values[max(0, start - margin) : end + margin])
    return float(np.sum(strength > strength.max() / 2) / max(rows, len(strength)))


def _strength(sensors: Sequence[EventSensor], values: Floats) -> Floats:
    sensor, signal = liveliest(sensors, values)
    return np.sqrt(smoothed(sensor.power(signal), sensor.rate_hz))
