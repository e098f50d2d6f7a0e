"""From a lesson's scenes to its statistics."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from harstream_models.events.movement import EDGE_SHARE, describe, envelope, extent, movements, peaks, smoothed
from harstream_models.events.scenes import Mark, Scene
from harstream_models.events.sensors import EventSensor
from harstream_models.events.statistics import Aspect, Gaussian, Key, Statistics
from harstream_models.model import Floats, Indices

COPIES, FEWEST_COPIES = 500, 16  # Augmented copies of an event, shared among its demonstrations; and of each of those.
# A movement can be repeated at once if it changes the posture by less than so many g, and than this share of its swing.
RETURNS, RETURNS_SHARE = 0.35, 0.25
# A mark of this length may hold several demonstrations: so many or more, each with this share of the peak's strength.
REPEATED_S, FEWEST_REPETITIONS, REPEATED_SHARE = 10, 3, 0.6
ALIKE = 0.3  # A peak whose log strength is this near a demonstration's may be the event again.
PHASES = 2  # In scales: how far from its peak a gentle movement may peak the next time.
GENTLE = (0.5, 0.8)  # Between these strengths, in g, that reach shrinks to nothing.
MOST_OTHERS = 24  # Other peaks that are described for each mark and scale.
# Between repetitions, as shares of the duration. A movement's faint ends may overlap those of the next.
PAUSES = (-0.2, 0, 0.4, 1.2)


class Demonstration(NamedTuple):
    """A movement's own first row, and the row after its last."""

    mark: Mark
    first: int
    last: int


Shown = Sequence[tuple[Scene, list[Demonstration]]]


def liveliest(sensors: Sequence[EventSensor], values: Floats) -> tuple[EventSensor, Floats]:
    """The sensor that moves most, and its signal."""
    return max(((sensor, sensor.signal(values)) for sensor in sensors), key=lambda one: one[0].power(one[1]).sum())


def demonstrations(sensors: Sequence[EventSensor], scene: Scene, events: Collection[str]) -> Iterator[Demonstration]:
    """The strongest movement in each of the events' marks, or each repetition in a long one."""
    for mark in scene.marks:
        if mark.label in events:
            sensor, signal = liveliest(sensors, scene.values[mark.start : mark.end])
            repeated = _repetitions(sensor, signal) if len(signal) >= sensor.rows(REPEATED_S) else []
            for first, last in repeated if len(repeated) >= FEWEST_REPETITIONS else [extent(sensor, signal)]:
                yield Demonstration(mark, mark.start + first, mark.start + last)


def _repetitions(sensor: EventSensor, signal: Floats) -> list[tuple[int, int]]:
    """The strong movements of a like length. Those that undo the first one's change of posture are the way back."""
    strength, runs = np.sqrt(smoothed(sensor.power(signal), sensor.rate_hz)), movements(sensor, signal)
    strong = [(first, last) for first, last in runs if strength[first:last].max() >= REPEATED_SHARE * strength.max()]
    usual = np.median([last - first for first, last in strong or runs])
    alike = [(first, last) for first, last in strong if usual / 2 <= last - first <= 2 * usual]
    shifts = [_shift(sensor, signal, *run) for run in alike]
    return [run for run, shift in zip(alike, shifts, strict=True) if np.linalg.norm(shift - shifts[0]) < RETURNS]


def _shift(sensor: EventSensor, signal: Floats, first: int, last: int) -> Floats:
    """The change of posture that a movement makes."""
    posture, quarter = sensor.posture(signal), sensor.rows(0.25)
    shift: Floats = posture[last - 1 : last + quarter].mean(0) - posture[max(0, first - quarter) : first + 1].mean(0)
    return shift


def _returns(sensor: EventSensor, signal: Floats, first: int, last: int) -> bool:
    """Whether a movement ends as it began. Sitting down tilts a waist little, but much of that tilt stays."""
    posture = sensor.posture(signal[first:last])
    swing = np.linalg.norm(posture - posture[0], axis=1).max()
    return bool(np.linalg.norm(_shift(sensor, signal, first, last)) < min(RETURNS, RETURNS_SHARE * swing))


def learn(sensors: Sequence[EventSensor], shown: Shown, seed: int) -> Statistics:
    rng, rate_hz = np.random.default_rng(seed), sensors[0].rate_hz
    counts = Counter(one.mark.label for _, own in shown for one in own)
    copies = {label: max(FEWEST_COPIES, COPIES // count) for label, count in counts.items()}
    rows = defaultdict[Key, list[tuple[Floats, Floats]]](list)

    def add(key: Key, features: Floats, weights: Floats | float) -> None:
        rows[key].append((features, np.broadcast_to(weights, len(features))))

    for scene, own in shown:
        for mark, first, last in own:
            add(Key(mark.label, Aspect.DURATION), np.log([[(last - first) / rate_hz]]), 1.0)
        owners = _owners(scene)
        for mark, length in zip(scene.marks, np.bincount(owners, minlength=len(scene.marks)), strict=True):
            add(Key(mark.label, Aspect.SECONDS), np.zeros((1, 1)), max(1, length) / rate_hz)
        for number, sensor in enumerate(sensors):
            signal = sensor.signal(scene.values)
            for scale, seconds in enumerate(sensor.scales_s):
                view = _View(sensor, signal, seconds * rate_hz, rng)
                for at, mark in enumerate(scene.marks):
                    its = [one for one in own if one.mark is mark]
                    others = view.peaks[owners[view.peaks] == at]
                    for aspect, features, weights in view.aspects(its, others, copies.get(mark.label, 0)):
                        add(Key(mark.label, aspect, number, scale), features, weights)
    return {key: Gaussian.of(*map(np.concatenate, zip(*own, strict=True))) for key, own in rows.items()}


def _owners(scene: Scene) -> Indices:
    """The nearest mark to each row. Unlabelled time is filed under its label, so that forgetting a label is exact."""
    rows = np.arange(len(scene.values))
    owners: Indices = np.argmin([np.maximum(start - rows, rows - end) for start, end, _ in scene.marks], 0)
    return owners


class _View:
    """One sensor's signal of a scene, at one time scale."""

    def __init__(self, sensor: EventSensor, signal: Floats, width: float, rng: "np.random.Generator") -> None:
        self._sensor, self._signal, self._width, self._rng = sensor, signal, width, rng
        self._strength = envelope(sensor, signal, width) + 1e-6
        self.peaks = peaks(self._strength, width)

    def aspects(
        self, shown: Sequence[Demonstration], others: Indices, copies: int
    ) -> Iterator[tuple[Aspect, Floats, Floats | float]]:
        """The rows, and their weights, that one mark's demonstrations and peaks add to each aspect."""
        strength = self._strength
        for mark, first, last in shown:
            centre = round(np.average(np.arange(first, last), weights=strength[first:last] ** 4))
            inside = self.peaks[(self.peaks >= first) & (self.peaks < last)]
            peak = int(inside[strength[inside].argmax()]) if len(inside) else centre
            for aspect, features in self._aligned(first, last, self._likely_peaks(mark, peak, copies), centre):
                yield aspect, features, 1 / len(features)
            yield Aspect.STRENGTH, np.log([[strength[peak]]]), 1.0
            others = others[np.abs(np.log(strength[others] / strength[peak])) > ALIKE]
        if len(others):
            kept = others[:: (stride := -(-len(others) // MOST_OTHERS))]
            # The strong peaks are the ones that would fire, so they weigh more.
            yield Aspect.OTHER, describe(self._sensor, self._signal, kept, self._width), stride * strength[kept] ** 2
            yield Aspect.OTHER_STRENGTH, np.log(strength[others, None]), 1.0

    def _likely_peaks(self, mark: Mark, peak: int, copies: int) -> Indices:
        """A gentle movement, such as lying down, may peak in any of its phases. A brisk one peaks at its impact."""
        reach = round(np.interp(self._strength[peak], GENTLE, (PHASES, 0)) * self._width)
        rows = np.arange(max(mark.start, peak - reach), min(mark.end, peak + reach + 1))
        power = self._strength[rows] ** 2
        return self._rng.choice(rows, copies, p=power / power.sum())

    def _aligned(self, first: int, last: int, tops: Indices, centre: int) -> Iterator[tuple[Aspect, Floats]]:
        """A demonstration's augmented features, under each way in which a stream may meet it. Copies peak at `tops`."""
        sensor, signal, copies = self._sensor, self._signal, len(tops)
        if repeats := sensor.peaked and _returns(sensor, signal, first, last):
            yield from self._in_a_run(first, last, centre, max(2, copies // len(PAUSES)))
        if sensor.peaked:
            yield Aspect.PEAK, self._augmented(signal, tops)
        if repeats or not sensor.peaked:
            yield Aspect.CENTRE, self._augmented(signal, np.full(copies, centre))

    def _in_a_run(self, first: int, last: int, centre: int, copies: int) -> Iterator[tuple[Aspect, Floats]]:
        """The movement is laid end to end five times, with no pause and with short ones."""
        # Smoothing has widened the movement, which would put a pause between quick repetitions.
        power = self._sensor.power(self._signal[first:last])
        lively = first + np.flatnonzero(power >= EDGE_SHARE**2 * power.max())
        first, last = int(lively[0]), int(lively[-1]) + 1
        opening, following, margin = [], [], round(5 * self._width)
        lead, tail = max(0, first - margin), min(len(self._signal), last + margin)
        for pause in PAUSES:
            trim = round(max(0, -pause / 2) * (last - first))
            once = np.minimum(np.arange(first + trim, last + trim + round(pause * (last - first))), last - 1)
            run = self._signal[
                np.concatenate([np.arange(lead, first + trim), *[once] * 5, np.arange(last - trim, tail)])
            ]
            opening.append(self._augmented(run, np.full(copies, centre - lead)))
            following.append(self._augmented(run, centre - lead + len(once) * np.resize([2, 4, 1], copies)))
        yield Aspect.OPENING, np.concatenate(opening)
        yield Aspect.FOLLOWING, np.concatenate(following)

    def _augmented(self, signal: Floats, at: Indices) -> Floats:
        return describe(self._sensor, signal, at, self._width, self._rng)
