"""Finds movements in a sensor's signal, and describes the signal around them. A `width` is a time scale in rows."""

from functools import lru_cache

import numpy as np

from harstream_models.events.sensors import EventSensor, reach
from harstream_models.model import Floats, Indices

SMOOTH = 1.5  # The envelope's Hann window, in scales.
POSTURE = 0.2  # The weight of a change of posture in the envelope.
STILL = 0.03  # An envelope below this is stillness.
EDGE_SHARE, PAUSE_S = 0.12, 0.5  # A movement ends where it stays below this share of its peak for this long.


def envelope(sensor: EventSensor, signal: Floats, width: float) -> Floats:
    """The strength of movement around each row. A change of posture counts, even on the way into a walk."""
    half = max(1, round(width))
    held = sensor.posture(signal).take(np.arange(-half - 1, len(signal) + half - 1), 0, mode="clip")
    sums = held.cumsum(0, dtype=float)
    shift = (sums[2 * half :] - 2 * sums[half:-half] + sums[: -2 * half]) / half
    strength: Floats = np.sqrt(smoothed(sensor.power(signal), SMOOTH * width) + POSTURE * np.vecdot(shift, shift))
    return strength


def peaks(strength: Floats, width: float, start: int = 0, end: int | None = None) -> Indices:
    """The rows from `start` to `end` where the envelope is highest within a scale, and is not still."""
    reach, inner = round(width), strength[1:-1]
    tops = np.flatnonzero((inner > strength[:-2]) & (inner >= strength[2:]) & (inner > STILL)) + 1
    tops = tops[(tops >= start) & (tops < (len(strength) if end is None else end))]
    return np.array([at for at in tops if strength[at] >= strength[max(0, at - reach) : at + reach + 1].max()], np.intp)


def movements(sensor: EventSensor, signal: Floats) -> list[tuple[int, int]]:
    """Each movement's first row, and the row after its last. There is one at least."""
    strength = np.sqrt(smoothed(sensor.power(signal), 0.25 * sensor.rate_hz))
    rest = np.quantile(strength, 0.1)
    moving = np.flatnonzero(strength >= rest + EDGE_SHARE * (strength.max() - rest))
    runs = np.split(moving, np.flatnonzero(np.diff(moving) > sensor.rows(PAUSE_S)) + 1)
    return [(int(run[0]), int(run[-1]) + 1) for run in runs]


def extent(sensor: EventSensor, signal: Floats, around: int | None = None) -> tuple[int, int]:
    """The movement at the row `around`, or else the strongest."""
    top = int(smoothed(sensor.power(signal), sensor.rate_hz).argmax()) if around is None else around
    return min(movements(sensor, signal), key=lambda run: max(run[0] - top, top - run[1]))


def describe(
    sensor: EventSensor, signal: Floats, at: Indices, width: float, rng: "np.random.Generator | None" = None
) -> Floats:
    """Features [at, size] of the signal around these rows, augmented if there is an `rng`. Its ends are held."""
    time = np.array(reach(width))
    if rng is None:
        return sensor.features(signal.take(at[:, None] + time, 0, mode="clip"), width)

    def normal(*shape: int) -> Floats:
        return rng.standard_normal((len(at), *shape), np.float32)

    tempo = np.exp(sensor.tempo * normal(1))
    rows = np.round(at[:, None] + time * tempo + sensor.shift * width * normal(1)).astype(np.intp)
    return sensor.features(sensor.augment(signal.take(rows, 0, mode="clip"), tempo, normal), width)


def smoothed(values: Floats, width: float) -> Floats:
    half = max(1, round(width / 2))
    return np.convolve(values, _hann(half))[half:-half]


@lru_cache(maxsize=64)
def _hann(half: int) -> Floats:
    window = np.hanning(2 * half + 3)[1:-1]
    weights: Floats = window / window.sum()
    return weights
