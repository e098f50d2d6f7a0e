"""What differs between a worn sensor and a radio: the signal that events are sought in, and its features.

A stored model's statistics are of these features, so a change to them needs a new class.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import ClassVar, NamedTuple

import numpy as np

from harstream_common.schema import Receiver, Triad, schema_of
from harstream_models import ModelError
from harstream_models.features.filters import averages, segments
from harstream_models.model import Arrays, Floats
from harstream_models.recipe import Recipe

EDGES = (-3, -2, -1.25, -0.75, -0.25, 0.25, 0.75, 1.25, 2)  # Of the stretches around a candidate, in scales.
INNER_EDGES = tuple(0.7 * edge for edge in EDGES)  # With a second set, it matters less where an edge happens to fall.
FINE_EDGES = (-3, -1.25, -0.75, -0.5, -0.25, 0, 0.25, 0.5, 0.75, 1.25, 2)  # For signed features, which average out.
QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 1])
GAIN, TURN = 0.1, 0.3  # The spreads of an augmented copy's log gain, and of its rotation in radians.
VIOLENT = (0.7, 1.5)  # Between these strengths, in g, a change of posture goes from gentle to violent.
MOST_SENSORS = 8
MOST_GROUPS = 12  # Of subcarriers.
PER_DB = 0.173  # A group's strength is its amplitude to the power of 1.5, which keeps faded subcarriers' noise down.
RSSI_SHARE, JUMPY_DB = 0.4, 2.5  # An RSSI with larger second differences follows the sender's power, and is left out.

Normal = Callable[..., Floats]  # Draws standard normal numbers of this shape for each window.


class Scoring(NamedTuple):
    limit: float  # The greatest distance from the event's mean.
    margin_weight: float  # What the score loses halfway to a rival.
    weakness_weight: float  # What it loses for each unit of log strength by which a candidate is too weak.
    tilt_weight: float  # What it loses for each standard deviation by which a candidate tilts less.
    second_share: float  # The weight of the second block of features in the distance.
    excess_weight: float = 0.0  # Like `weakness_weight`, for a candidate that is stronger than was taught.


class EventSensor(ABC):
    """One place on the body, or one receiver. `mix` [channels + 1, signals] ends with a row of offsets."""

    scales_s: ClassVar[tuple[float, ...]]
    tempo: ClassVar[float]  # The spread of an augmented copy's log tempo.
    shift: ClassVar[float]  # The spread of its alignment, in scales.
    wait: ClassVar[float]  # In scales: how long a match on the grid waits for a better one.
    spacing: ClassVar[float]  # In scales: how far apart two occurrences lie, unless the event can repeat at once.
    peaked: ClassVar[bool]  # Whether a peak marks a steady point of a movement. Otherwise all is sought on the grid.
    split: int  # Where the second block of features starts.
    size: int
    signed = slice(0)  # The features that change their sign when the movement is mirrored.
    tilts: Sequence[int] = ()  # Those that grow with a change of posture.

    def __init__(self, rate_hz: float, mix: Floats) -> None:
        self.rate_hz, self.mix = rate_hz, mix
        self._columns = np.flatnonzero(mix[:-1].any(1))  # Only these are read, because an absent source's are NaN.
        self._weights = mix[self._columns]

    def signal(self, values: Floats) -> Floats:
        signal: Floats = values[:, self._columns] @ self._weights + self.mix[-1]
        return signal

    def turned(self, signal: Floats, turn: Floats) -> Floats:
        """The signal as it would be, had its values been multiplied by `turn` [channels, channels]."""
        turned: Floats = signal @ (self._unmix @ turn @ self.mix[:-1])
        return turned

    @cached_property
    def _unmix(self) -> Floats:
        return np.linalg.pinv(self.mix[:-1])

    def rows(self, seconds: float) -> int:
        return max(1, round(seconds * self.rate_hz))

    @abstractmethod
    def scoring(self, count: int, strength: float, *, repeats: bool) -> Scoring:
        """For an event of so many demonstrations, whose envelope peaks at `strength`."""

    @abstractmethod
    def power(self, signal: Floats) -> Floats:
        """The square of how fast each row moves."""

    @abstractmethod
    def posture(self, signal: Floats) -> Floats:
        """The columns whose level at rest tells how the body is held."""

    @abstractmethod
    def augment(self, windows: Floats, tempo: Floats, normal: Normal) -> Floats: ...

    @abstractmethod
    def features(self, windows: Floats, width: float) -> Floats:
        """Of windows that hold the rows `reach(width)` around their candidates."""


class Worn(EventSensor):
    """Its signal is acceleration in g and then, if there is a gyroscope, rotation in units of 4 rad/s."""

    scales_s, tempo, shift, wait, spacing, peaked = (0.2, 0.45, 1.0, 1.6), 0.2, 0.15, 0.55, 3, True

    def __init__(self, rate_hz: float, mix: Floats) -> None:
        super().__init__(rate_hz, mix)
        stretches = len(EDGES) - 1
        each = 8 * stretches - 2  # Of `_strength`, whose last two blocks are the tilts.
        self.split = 2 * each + 3 * len(QUANTILES)
        self.tilts = [at for at in range(2 * each) if at % each >= 6 * stretches]
        self.signed = slice(self.split, self.split + mix.shape[1] * (len(FINE_EDGES) - 1))
        self.size = self.signed.stop + 15

    def scoring(self, count: int, strength: float, *, repeats: bool) -> Scoring:
        """With few demonstrations the variances are mostly assumed, and too wide, so the limit is lower.

        A gesture or a gentle change of posture is told by its direction. A violent one, such as a fall, may go any way.
        Tilting tells the gentle one from a fidget, and the violent one from a jump or a blow.
        """

        def limit(*limits: float) -> float:
            return float(np.interp(np.log(count), np.log([1, 3, 8, 150]), limits))

        if repeats:
            return Scoring(limit(1.27, 1.35, 1.53, 1.75), 0.5, 0.7, 0, 0.3)
        gentle, violent = (
            (limit(1.22, 1.32, 1.42, 1.5), 0.35, 0.8, 0.3, 0.5),
            (limit(1.39, 1.47, 1.56, 1.53), 0.25, 0.55, 0.15, 0.03),
        )
        return Scoring(*(float(np.interp(strength, VIOLENT, ends)) for ends in zip(gentle, violent, strict=True)))

    def power(self, signal: Floats) -> Floats:
        step, turn = _change(signal[:, :3], self.rows(0.08)), 0.6 * signal[:, 3:]
        power: Floats = np.vecdot(step, step) + np.vecdot(turn, turn)
        return power

    def posture(self, signal: Floats) -> Floats:
        return signal[:, :3]

    def augment(self, windows: Floats, tempo: Floats, normal: Normal) -> Floats:
        spin = np.cross(np.eye(3), TURN / 2 * normal(1, 3))
        rotation = np.linalg.solve(np.eye(3) - spin, np.eye(3) + spin).astype(np.float32)  # Cayley's transform.
        windows = (windows.reshape(len(windows), -1, 3) @ rotation).reshape(windows.shape)
        acc, gain = windows[..., :3], np.exp(GAIN * normal(1, 1))
        gravity = acc / (_norm(acc) + 1e-4)
        return np.concatenate([gravity + (acc - gravity) * gain, windows[..., 3:] * gain * tempo[..., None]], 2)

    def features(self, windows: Floats, width: float) -> Floats:
        """Two blocks: how strong the movement is, however the sensor is worn, and which way it goes."""
        acc, gyro = windows[..., :3], windows[..., 3:]
        jerk = _norm(_change(acc, self.rows(0.02)))
        ranked = np.sort(np.concatenate([jerk, np.abs(_norm(acc) - 1), _norm(gyro)], 2), 1)
        strength = [
            *_strength(windows, jerk, EDGES, width),
            *_strength(windows, jerk, INNER_EDGES, width),
            np.log(ranked[:, np.round(QUANTILES * (ranked.shape[1] - 1)).astype(int)] + 0.03),
        ]
        mean, fine = _stretches(EDGES, width)[1], _stretches(FINE_EDGES, width)[1]
        level = mean @ acc
        spread = mean @ acc**2 - level**2
        direction = [
            _root(fine @ acc - level.mean(1, keepdims=True)),
            _root(fine @ gyro),
            2 * level[:, [0, -1]],
            (_level(spread) - _level(spread.mean(2, keepdims=True)))[:, 3:6],
        ]
        return _flat(strength + direction)


class Radio(EventSensor):
    """Its signal is the level in dB of groups of subcarriers, with a share of the RSSI added."""

    scales_s, tempo, shift, wait, spacing, peaked = (1.2,), 0.1, 0.1, 1.5, 4, False

    def __init__(self, rate_hz: float, mix: Floats) -> None:
        super().__init__(rate_hz, mix)
        groups = mix.shape[1]
        self._sides = segments(min(3, groups), groups).T
        self.split = 5 * (3 * self._sides.shape[1] + groups)
        self.size = self.split + groups * (groups + 1)

    def scoring(self, count: int, strength: float, *, repeats: bool) -> Scoring:
        """A larger movement than was taught is likely another one, whereas a harder fall is still a fall."""
        return Scoring(1.51, 0.5, 0.4, 0, 0.45, excess_weight=0.4)

    def power(self, signal: Floats) -> Floats:
        strength = np.exp(PER_DB * (signal - signal.max(1, keepdims=True)))
        step = _change(strength / strength.mean(1, keepdims=True), self.rows(0.1))
        power: Floats = np.vecdot(step, step) / step.shape[1]
        return power

    def posture(self, signal: Floats) -> Floats:
        return signal[:, :0]  # The room at rest says nothing that lasts.

    def augment(self, windows: Floats, tempo: Floats, normal: Normal) -> Floats:
        rest = windows.mean(1, keepdims=True)
        augmented: Floats = rest + (windows - rest) * np.exp(GAIN * normal(1, 1))
        return augmented

    def features(self, windows: Floats, width: float) -> Floats:
        """Two blocks: the course of the movement, and which subcarriers it moves together."""
        rows, mean = _stretches(EDGES[2:-1], width)  # The outer ones only tell of the room and of other movements.
        windows = windows[:, rows]
        strength = np.exp(PER_DB * (windows - windows.max((1, 2), keepdims=True)))
        strength /= strength.mean((1, 2), keepdims=True)
        level = strength - strength.mean(1, keepdims=True)
        steps = [_change(level, self.rows(lag_s)) for lag_s in (0.033, 0.1, 0.3)]
        blocks = [*(_level(mean @ step**2 @ self._sides, 0.01) for step in steps), _root(mean @ level, 0.02)]
        for change in (level, steps[1]):
            values, vectors = np.linalg.eigh(change.mT @ change / change.shape[1])
            logarithms = np.log(np.abs(values) + 3e-4 * values.sum(1, keepdims=True) + 1e-6)
            blocks.append(((vectors * logarithms[:, None]) @ vectors.mT)[:, *np.triu_indices(level.shape[2])])
        return _flat(blocks)


def reach(width: float) -> range:
    """The rows that describe a candidate, counted from it, for a scale of `width` rows."""
    return range(round(EDGES[0] * width), max(round(EDGES[-1] * width), round(EDGES[-2] * width) + 1))


def calibrated(recipe: Recipe, channels: tuple[str, ...], values: Floats) -> Arrays:
    """Each sensor's mix, by its number. `values` of the first lesson tell what the channels' names do not."""
    schema = schema_of(channels)
    if recipe.kind == "csi":
        mixes = [_radio_mix(receiver, values) for receiver in schema.receivers]
    else:
        places = schema.places.values() if recipe.kind == "imu" else ()
        mixes = [mix for place in places if (mix := _worn_mix(place, values))[:-1].any()]
    if not mixes:
        raise ModelError(
            "events need the recipe `imu` with an accelerometer's x, y and z, or the recipe `csi` with CSI; "
            f"this is the recipe `{recipe.name}` with {schema.summary}"
        )
    return {str(number): mix for number, mix in enumerate(mixes[:MOST_SENSORS])}


def sensors_of(recipe: Recipe, mixes: Arrays) -> list[EventSensor]:
    kind = Radio if recipe.sensor.radio else Worn
    return [kind(recipe.rate_hz, mixes[str(number)]) for number in range(len(mixes))]


def _worn_mix(place: dict[str, Triad], values: Floats) -> Floats:
    """Gravity gives an accelerometer's unit away. Nothing tells a gyroscope's, so one that states none is left out."""
    gyro = place.get("gyro")
    mix = np.zeros((values.shape[1] + 1, 6 if gyro and gyro.typical else 3), np.float32)
    if gyro and gyro.typical:
        mix[gyro.columns, (3, 4, 5)] = 0.5 / gyro.typical
    if acc := place.get("acc"):
        gravity = acc.typical or np.median(_norm(values[:, acc.columns]))
        mix[acc.columns, (0, 1, 2)] = 1 / gravity if gravity > 1e-6 else 0
        return mix
    for name in ("linacc", "gravity"):
        if (triad := place.get(name)) and triad.typical:
            mix[triad.columns, (0, 1, 2)] = 1 / triad.typical
    if "gravity" not in place:
        mix[-1, 2] = 1  # The features expect gravity, so it is taken to lie along z.
    return mix


def _radio_mix(receiver: Receiver, values: Floats) -> Floats:
    groups = np.array_split(receiver.subcarriers, min(MOST_GROUPS, len(receiver.subcarriers)))
    mix = averages(groups, values.shape[1] + 1).T.copy()
    for column in receiver.rssi:
        mix[column] = RSSI_SHARE if np.std(np.diff(values[:, column], 2)) < JUMPY_DB else 0
    return mix


def _strength(windows: Floats, jerk: Floats, edges: tuple[float, ...], width: float) -> list[Floats]:
    """What a worn sensor's stretches show however it is turned: how hard it moves, and how far it tilts."""
    rows, mean = _stretches(edges, width)
    acc, gyro = windows[:, rows, :3], windows[:, rows, 3:]
    length, level = _norm(acc), mean @ acc
    down = level / (_norm(level) + 1e-3)
    return [
        _level((mean @ acc**2 - level**2).sum(2)),
        _level(mean @ (length - 1) ** 2),
        _level(mean @ jerk[:, rows] ** 2),
        _level((mean @ gyro**2).sum(2)),
        _root(mean @ (length - 1), 0.03),
        2 * np.log(np.maximum.reduceat(length, (mean > 0).argmax(1), axis=1) + 0.01),
        2 * np.sqrt(_norm(down[:, 1:] - down[:, :1]) + 0.02),
        2 * np.sqrt(_norm(down[:, :-1] - down[:, -1:]) + 0.02),
    ]


@lru_cache(maxsize=64)
def _stretches(edges: tuple[float, ...], width: float) -> tuple[slice, Floats]:
    """The rows of a window between these edges, and a matrix that averages each stretch of them."""
    at = np.round(np.array(edges) * width).astype(int) - reach(width)[0]
    ends = np.maximum(at[1:], at[:-1] + 1)  # Each holds a row, however slow the sensor.
    groups = [range(start - at[0], end - at[0]) for start, end in zip(at[:-1], ends, strict=True)]
    return slice(at[0], ends[-1]), averages(groups, ends[-1] - at[0])


def _norm(vectors: Floats) -> Floats:
    norms: Floats = np.sqrt(np.vecdot(vectors, vectors))[..., None]
    return norms


def _level(power: Floats, knee: float = 0.03) -> Floats:
    level: Floats = np.log(np.abs(power) + knee**2) / 2
    return level


def _root(values: Floats, knee: float = 0.1) -> Floats:
    roots: Floats = 2 * values / np.sqrt(np.abs(values) + knee)
    return roots


def _flat(blocks: Sequence[Floats]) -> Floats:
    return np.concatenate([block.reshape(len(block), block[0].size) for block in blocks], 1)


def _change(signal: Floats, lag: int) -> Floats:
    """Along the time axis, which is the last but one."""
    return signal - signal.take(np.maximum(np.arange(signal.shape[-2]) - lag, 0), -2)
