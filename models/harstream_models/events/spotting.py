"""Finds events on a stream. A `Scanner` scores the candidates, and a `Selector` keeps one for each occurrence.

Only the selector knows the knobs, so one scan serves any number of sensitivities.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from harstream_models.events.detector import Detectors
from harstream_models.events.movement import STILL, describe, envelope, extent, peaks
from harstream_models.events.sensors import EDGES, EventSensor
from harstream_models.model import Floats
from harstream_models.settings import UNTURNED, Knobs

LEEWAY = 0.5  # The score that the highest sensitivity adds.
TRIGGER = 1  # A candidate whose log strength is this far below the demonstrations' is not described.
FADED_S, FADED = 0.6, 0.15  # A movement is over when its last so many seconds have this share of its power.
GRID = 4  # Candidates in a scale.
LEAD = 0.5  # In scales. A candidate that is nearer to the start of the signal may have begun before it.

# Gives the matrix that turns the values back to how the sensors were worn in the lessons, or None if they still are.
Turn = Callable[[], Floats | None]


class Candidate(NamedTuple):
    """Times are in sensor seconds."""

    label: str
    time: float  # Of the movement.
    complete: float  # When the signal that describes it ended.
    due: float  # Until when it waits for a better candidate.
    spacing_s: float  # A candidate that follows sooner is the same movement.
    run_s: float  # One that follows sooner may be a repetition.
    duration_s: float
    score: float
    score_in_a_run: float

    @property
    def confidence(self) -> float:
        """The curve is fitted to how often a match of each score was right, on falls and changes of posture."""
        return 1 / (1 + math.exp(-0.3 - 7 * self.score))


class _Track:
    """The latest unbroken signal of one sensor."""

    def __init__(self, sensor: EventSensor) -> None:
        self.sensor, self.rows = sensor, 0
        self.signal: Floats = np.zeros((0, sensor.mix.shape[1]), np.float32)

    def add(self, values: Floats) -> None:
        block = self.sensor.signal(values)
        if np.isfinite(block).all():
            self.signal = np.concatenate([self.latest(self.sensor.scales_s[-1], 0), block])
            self.rows += len(block)
        else:  # Its source is absent from a fused stream.
            self.signal, self.rows = block[:0], 0

    def latest(self, scale_s: float, added: int) -> Floats:
        """All that describes the candidates which the last `added` rows complete."""
        return self.signal[-self.sensor.rows((EDGES[-1] - EDGES[0]) * scale_s) - added - 4 :]


class Scanner:
    """Scans one unbroken stretch of signal. Start a new one after a gap."""

    def __init__(self, detectors: Detectors, earlier: "Scanner | None" = None) -> None:
        """It goes on with the signal that `earlier` holds, so that a new version of the model misses nothing."""
        self._detectors, self._groups = detectors.by_label, defaultdict[tuple[int, int, bool], list[str]](list)
        self._least = {
            label: max(STILL, math.exp(one.log_strength - TRIGGER)) for label, one in self._detectors.items()
        }
        self._tracks: dict[int, _Track] = {}
        for label, detector in detectors.by_label.items():
            sensor, track = detectors.sensors[detector.sensor], earlier and earlier._tracks.get(detector.sensor)
            same = track and np.array_equal(track.sensor.mix, sensor.mix)
            self._tracks[detector.sensor] = track if track and same else _Track(sensor)
            self._groups[detector.sensor, detector.scale, detector.repeats or not sensor.peaked].append(label)

    def push(self, values: Floats, now: float, turn: Turn | None = None) -> list[Candidate]:
        """The candidates that these rows complete, in that order. The rows end at `now`.

        The signal is kept as it came, and turned back only to be described. So a new turn makes no step in it.
        """
        for track in self._tracks.values():
            track.add(values)
        found = [one for group in self._groups for one in self._scan(group, len(values), now, turn)]
        return sorted(found, key=lambda one: one.complete)

    def is_fading(self, rows: int) -> bool:
        """Whether the latest rows hold a movement that is over, and that was strong enough to be an event."""
        for number, track in self._tracks.items():
            if len(power := track.sensor.power(track.signal[-rows:])):
                least = min(self._least[label] for label, one in self._detectors.items() if one.sensor == number)
                if (mean := power.mean()) > least**2 and power[-track.sensor.rows(FADED_S) :].mean() < FADED * mean:
                    return True
        return False

    def _scan(self, group: tuple[int, int, bool], added: int, now: float, turn: Turn | None) -> Iterator[Candidate]:
        number, scale, on_grid = group
        track, labels = self._tracks[number], self._groups[group]
        sensor, scale_s = track.sensor, track.sensor.scales_s[scale]
        signal, width = track.latest(scale_s, added), scale_s * sensor.rate_hz
        origin, end = track.rows - len(signal), len(signal) - round(EDGES[-1] * width) - 1
        if (start := max(end - added, round(LEAD * width) - origin)) >= end:
            return
        strength, hop = envelope(sensor, signal, width), sensor.rows(scale_s / GRID)
        at = np.arange(start + -(origin + start) % hop, end, hop) if on_grid else peaks(strength, width, start, end)
        if not len(at := at[strength[at] > min(self._least[label] for label in labels)]):
            return
        if turn and (matrix := turn()) is not None:
            signal = sensor.turned(signal, matrix)
        features = describe(sensor, signal, at, width)
        for label in labels:
            detector = self._detectors[label]
            scores = detector.scores(features, strength[at])
            for which in np.flatnonzero((scores.max(0) > -LEEWAY) & (strength[at] > self._least[label])):
                time, (first, last) = (
                    now - (len(signal) - int(at[which])) / sensor.rate_hz,
                    extent(sensor, signal, at[which]),
                )
                yield Candidate(
                    label=label,
                    time=time,
                    complete=time + EDGES[-1] * scale_s,
                    due=time + (EDGES[-1] + (sensor.wait if on_grid else 0)) * scale_s,
                    spacing_s=detector.duration_s / 2 if detector.repeats else sensor.spacing * scale_s,
                    run_s=3 * detector.duration_s + 1,
                    duration_s=(last - first) / sensor.rate_hz,
                    score=float(scores[:2, which].max()),
                    score_in_a_run=float(scores[:, which].max()),
                )


class Selector:
    """The best candidate within its wait wins, whatever its label.

    The template of a repetition counts only soon after the same event. So a run is counted, and a walk stays silent.
    """

    def __init__(self, knobs: Mapping[str, Knobs]) -> None:
        self._knobs = knobs
        self._held: Candidate | None = None
        self._last: Candidate | None = None
        self._fired: dict[str, float] = {}

    def push(self, candidates: Iterable[Candidate], now: float) -> list[Candidate]:
        """The occurrences that are certain by `now`."""
        found = []
        for candidate in candidates:
            found += self._release(candidate.complete)
            self._offer(candidate)
        return found + self._release(now)

    def interrupt(self, now: float) -> None:
        """The signal has broken off, and goes on at `now`. Cooldowns go on too, unless its clock has started anew."""
        self._held = self._last = None
        self._fired = {label: time for label, time in self._fired.items() if time < now}

    def follow(self, events: Container[str], knobs: Mapping[str, Knobs]) -> None:
        """Go on under another version of the model."""
        self._knobs = knobs
        if self._held and self._held.label not in events:
            self._held = None

    def _offer(self, candidate: Candidate) -> None:
        if last := self._last:
            # A slow event is described later than a quick one, so it may have happened before the last.
            if abs(candidate.time - last.time) < min(candidate.spacing_s, last.spacing_s):
                return
            if candidate.label == last.label and candidate.time - last.time < candidate.run_s:
                candidate = candidate._replace(score=candidate.score_in_a_run)
        lean = self._knobs.get(candidate.label, UNTURNED).lean
        if candidate.score > -LEEWAY * lean and not (self._held and self._held.score >= candidate.score):
            self._held = candidate

    def _release(self, now: float) -> list[Candidate]:
        """An occurrence that its knobs silence still wins, lest another label fire in its place."""
        if not (held := self._held) or now <= held.due + 1e-6:
            return []
        self._last, self._held, knobs = held, None, self._knobs.get(held.label, UNTURNED)
        if held.duration_s < knobs.least_s or held.time - self._fired.get(held.label, -math.inf) < knobs.cooldown_s:
            return []
        self._fired[held.label] = held.time
        return [held]
