"""One event's detector: how it follows from the statistics in closed form, and how it scores a candidate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from harstream_models.events.sensors import EventSensor, sensors_of
from harstream_models.events.statistics import Aspect, Gaussian, Key, Statistics
from harstream_models.model import Arrays, Floats, ModelMetadata, prefixed, under

RIDGE, FEW = 0.01, 0.12  # With n demonstrations, each variance gains RIDGE + FEW / n.
SHRINKAGE = 3.6  # With n demonstrations, correlations count `1 - SHRINKAGE / (n + 10)` times.
MISTAKEN_FROM = 0.3  # Corrected mistakes lie near the event, so this share of the way to them costs nothing.


@dataclass(frozen=True, eq=False)
class Detector:
    """A template for each way in which the event looks: alone and, if it repeats, opening or following in a run."""

    sensor: int  # The one at which the event is strongest.
    scale: int
    repeats: bool  # Whether it ends in the posture in which it began, as a gesture does.
    duration_s: float
    log_strength: float
    limit: float
    margin_weight: float
    weakness_weight: float
    excess_weight: float
    means: Floats  # [templates, 1, D]
    tilting: Floats  # [templates, D, 1]. It is negative for a candidate that tilts less than was taught.
    whitening: Floats  # [templates, D, D]
    discriminants: Floats  # [templates, D, rivals]. Each gives 0 at the mean, and -1 halfway to its rival.
    allowances: Floats  # [templates, 1, rivals]: what each discriminant may lose for free.

    @classmethod
    def of(cls, sensors: Sequence[EventSensor], statistics: Statistics, label: str) -> Self:
        shown = statistics[Key(label, Aspect.DURATION)]
        number = max(range(len(sensors)), key=lambda at: statistics[Key(label, Aspect.STRENGTH, at)].mean[0])
        sensor, count, duration_s = sensors[number], round(shown.count), float(np.exp(shown.mean[0]))
        returning = statistics.get(Key(label, Aspect.OPENING, number))
        repeats = returning is not None and round(returning.count) > count / 2
        scale = int(np.abs(np.log(np.divide(sensor.scales_s, duration_s * (0.5 if repeats else 0.8)))).argmin())
        alone = Aspect.PEAK if sensor.peaked else Aspect.CENTRE
        rivals = [
            gaussian
            for key, gaussian in statistics.items()
            if key[2:] == (number, scale)
            and (key.aspect == Aspect.OTHER or (key.label != label and key.aspect == alone))
        ]
        mistaken = [own for key, own in statistics.items() if key[1:] == (Aspect.MISTAKEN, number, scale)]
        aspects = (Aspect.CENTRE, Aspect.OPENING, Aspect.FOLLOWING) if repeats else (alone,)
        templates = [statistics[Key(label, aspect, number, scale)] for aspect in aspects]
        log_strength = float(statistics[Key(label, Aspect.STRENGTH, number, scale)].mean[0])
        scoring = sensor.scoring(count, math.exp(log_strength), repeats=repeats)
        discriminants = np.array(
            [_discriminants(sensor, own, [*mistaken, *rivals], repeats=repeats) for own in templates], np.float32
        )
        allowances = np.zeros_like(discriminants[:, :1])
        allowances[..., : len(mistaken)] = 2 * MISTAKEN_FROM
        return cls(
            number,
            scale,
            repeats,
            duration_s,
            log_strength,
            scoring.limit,
            scoring.margin_weight,
            scoring.weakness_weight,
            scoring.excess_weight,
            np.array([own.mean[None] for own in templates], np.float32),
            np.array([scoring.tilt_weight * _tilting(sensor, own) for own in templates], np.float32),
            np.array([_whitening(sensor, own, scoring.second_share) for own in templates], np.float32),
            discriminants,
            allowances,
        )

    def scores(self, features: Floats, strength: Floats) -> Floats:
        """[templates, candidates]. A candidate above 0 is the event."""
        away = features - self.means
        whitened, lost_margin = away @ self.whitening, (away @ self.discriminants + self.allowances).min(2, initial=0)
        distance, excess = np.sqrt(np.vecdot(whitened, whitened)), np.log(strength) - self.log_strength
        mismatch = np.maximum(-self.weakness_weight * excess, self.excess_weight * excess)
        scores: Floats = self.limit - distance + self.margin_weight * lost_margin - mismatch
        scores += (away @ self.tilting).min(2, initial=0)
        return scores


@dataclass(frozen=True, eq=False)
class Detectors:
    """All that serving needs for a model's events."""

    sensors: list[EventSensor]
    by_label: dict[str, Detector]

    def to_part(self) -> Arrays:
        part = {f"mix.{number}": sensor.mix for number, sensor in enumerate(self.sensors)}
        for number, detector in enumerate(self.by_label.values()):
            part |= prefixed(f"{number}.", {name: np.atleast_1d(value) for name, value in vars(detector).items()})
        return part

    @classmethod
    def from_part(cls, part: Arrays, metadata: ModelMetadata) -> Self:
        def stored(number: int) -> Detector:
            arrays = (part[f"{number}.{field.name}"] for field in fields(Detector))
            values: list[Any] = [array.item() if array.ndim == 1 else array for array in arrays]
            return Detector(*values)

        sensors = sensors_of(metadata.recipe, under("mix.", part))
        return cls(sensors, {label: stored(number) for number, label in enumerate(metadata.events)})


def _regular(covariance: Floats, count: float) -> Floats:
    shrunk = covariance * (1 - SHRINKAGE / (count + 10))
    np.fill_diagonal(shrunk, covariance.diagonal() + RIDGE + FEW / count)
    return shrunk


def _whitening(sensor: EventSensor, own: Gaussian, second_share: float) -> Floats:
    """After it, a length is the root mean square of the Mahalanobis distances in the two blocks of features."""
    regular = _regular(own.covariance, own.count)
    whitening = np.zeros_like(regular)
    for block, share in (
        (slice(sensor.split), 1 - second_share),
        (slice(sensor.split, None), second_share),
    ):
        part = regular[block, block]
        whitening[block, block] = np.linalg.inv(np.linalg.cholesky(part * len(part) / share)).T
    return whitening


def _tilting(sensor: EventSensor, own: Gaussian) -> Floats:
    """It averages the tilts, each in its standard deviations."""
    weights, tilts = np.zeros((sensor.size, 1)), list(sensor.tilts)
    weights[tilts, 0] = 1 / np.sqrt(_regular(own.covariance, own.count)[tilts, tilts]) / len(tilts)
    return weights


def _discriminants(sensor: EventSensor, own: Gaussian, rivals: Sequence[Gaussian], *, repeats: bool) -> Floats:
    contrasts: list[tuple[Floats, Floats]] = [
        (own.mean - rival.mean, (own.covariance + rival.covariance) / 2) for rival in rivals
    ]
    if repeats:  # A gesture must also beat a movement of the same strength that goes in no particular direction.
        pattern = np.zeros_like(own.mean)
        pattern[sensor.signed] = own.mean[sensor.signed]
        contrasts.append((pattern, own.covariance))
    weights = np.zeros((len(own.mean), len(contrasts)))
    for number, (apart, pooled) in enumerate(contrasts):
        direction = np.linalg.solve(_regular(pooled, own.count), apart)
        weights[:, number] = 2 * direction / (direction @ apart + 1e-9)
    return weights
