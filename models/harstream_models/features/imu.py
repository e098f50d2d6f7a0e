"""Features of worn motion sensors, and of any other numeric columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harstream_common.schema import Schema, Triad
from harstream_models.features.filters import averages, bands, fourier, segments
from harstream_models.features.graph import Tensor, concat, flattened
from harstream_models.model import Arrays, Floats, Mask
from harstream_models.recipe import Recipe

NOISE = 1e-3  # As a share of an everyday movement. Anything smaller is the sensor's own noise.
FEW_SIGNALS = 24  # With more, each is described in less detail, which keeps the covariance small.
MOST_ROLES = 4
NEIGHBOURS = 8  # Columns that belong to no sensor are compared in groups of this size.
LAGS_S = {"short lag": 0.12, "long lag": 0.4}  # About a quarter of a step, and most of one.
PARTS = ("vertical", "length", "horizontal")
SMOOTH_POINTS, STEPS, MOST_FREQUENCIES = 16, 6, 64


class Signal(NamedTuple):
    part: str  # "column", or one of PARTS.
    sensor: str  # Empty for a column that belongs to no triad.
    place: str


class ImuFeatures:
    """Describes each column, and each triad's length and its parts along and across gravity.

    The last three stay the same however the sensor is worn.
    """

    def __init__(self, recipe: Recipe, schema: Schema) -> None:
        self.recipe, self.triads, self.columns = recipe, schema.triads, len(schema.channels)
        self.signals = _signals(self.triads, self.columns)
        self.detailed = sum(signal.sensor != "mag" for signal in self.signals) <= FEW_SIGNALS
        self.members = 3 * averages([triad.columns for triad in self.triads], self.columns)  # Sums a triad's axes.
        self.roles = averages(_roles(self.signals), len(self.signals))
        self.average = segments(1, recipe.window_samples).T
        self.timeline = STEPS, 2 * len(self.roles)

    def calibrate(self, windows: Floats) -> Arrays:
        """The level and scale of columns with no known unit, and gravity's usual direction at each triad."""
        samples = windows.reshape(-1, self.columns).astype(np.float64)
        loose = np.array([not signal.sensor for signal in self.signals[: self.columns]])
        zero = np.where(loose, samples.mean(0), 0)
        sizes = samples.std(0, ddof=1) + NOISE * np.abs(zero)
        for triad in self.triads:
            sizes[list(triad.columns)] = triad.typical or np.linalg.norm(samples[:, triad.columns], axis=1).mean()
        scale = 1 / np.where(sizes > 1e-20, sizes, 1)
        usual = self.members * np.quantile(windows.mean(1), 0.5, axis=0, method="lower") * scale
        upright = np.zeros((len(self.signals), self.columns))
        upright[self.columns :][: len(usual)] = usual / np.maximum(np.linalg.norm(usual, axis=1, keepdims=True), 1e-12)
        return {
            name: array.astype(np.float32) for name, array in [("zero", zero), ("scale", scale), ("upright", upright)]
        }

    def __call__(self, windows: Tensor, calibration: Arrays) -> Tensor:
        signals = self._with_parts((windows.T - calibration["zero"][:, None]) * calibration["scale"][:, None])
        timeline, measures = self._measures(signals, calibration["upright"])
        wanted = _wanted(self.signals, self.detailed, self.recipe.gesture)
        kept = np.concatenate([np.broadcast_to(mask, measures[name].shape[1:]) for name, mask in wanted.items()], 1)
        table = concat([measures[name] for name in wanted], 2)
        return flattened(timeline.T, table.reshape(-1).take(np.flatnonzero(kept), 1))

    def _measures(self, signals: Tensor, upright: Floats) -> tuple[Tensor, dict[str, Tensor]]:
        """The timeline, and measures [windows, signals, values].

        Every signal is measured alike, wanted or not. That takes the fewest operators, whose number sets the cost.
        """
        size = self.recipe.window_samples
        frequencies = min(size // 2, MOST_FREQUENCIES)
        filters = _filters(size, frequencies)
        filtered = signals @ np.concatenate(filters).T
        mean, tapered, trends, stretches, smooth, spectrum = filtered.split([len(rows) for rows in filters], 2)
        change = signals - mean
        energy = change.square()
        spread = (energy @ self.average + NOISE**2).sqrt()
        shape = change * (size**-0.5 / spread)  # Each signal's change, scaled to a length of 1.
        magnitude, step = shape.abs(), change[:, :, 1:] - change[:, :, :-1]
        stretch_energy = self.roles @ energy @ segments(STEPS, size).T
        timeline = [_signed_root(self.roles @ stretches, 0.01), (stretch_energy + NOISE**2).log()]
        # At rest an accelerometer reads 1 along gravity, and all else 0. A lasting offset means a turn, or a lift.
        rest = np.array([[float(signal[:2] == ("vertical", "acc"))] for signal in self.signals])
        drift = ((tapered - rest) * (10 + 20 * rest)).tanh()
        measures = {
            "mean": mean,
            # Lying is far from upright whichever way the wearer rolls, which no linear measure of gravity can say.
            "tilt": (4 * upright @ mean[:, : self.columns] - 1.8).tanh(),
            "log spread": spread.log(),
            "root spread": spread.sqrt(),
            "bands": (spectrum.square() @ bands(8 if self.detailed else 4, frequencies).T + NOISE**2 / 100).log(),
            "roughness": (step.square().mean(2) + NOISE**2).log(),
            "trends": trends,
            "drift": drift,
            "drift size": drift.abs(),
            "flatness": magnitude @ np.sqrt(self.average),
            "correlation": shape @ shape.T,
            "asymmetry": magnitude @ shape.T,
            "extremes": _signed_root(concat([smooth.max(2), smooth.min(2)], 2), 0.003),
        }
        for least, (name, seconds) in enumerate(LAGS_S.items(), 1):
            lag = int(np.clip(seconds * self.recipe.rate_hz, least, size // 3))
            measures[name] = shape[:, :, lag:] @ shape[:, :, :-lag].T
        return concat(timeline, 1), measures

    def _with_parts(self, columns: Tensor) -> Tensor:
        """[windows, signals, samples]: the columns, then each of PARTS for every triad."""
        if not self.triads:
            return columns
        up = _gravity(self.triads, self.columns) @ (columns @ self.average)
        vertical = self.members @ (columns * up) / (self.members @ up.square() + NOISE**2).sqrt()
        square = self.members @ columns.square()
        across = ((square - vertical.square()).abs() + NOISE**2).sqrt()
        return concat([columns, vertical, square.sqrt(), across], 1)


def _signed_root(values: Tensor, knee: float) -> Tensor:
    """Linear below the knee and a square root above, so that small and large values both count."""
    return values / (values.abs() + knee).sqrt()


def _signals(sensors: Sequence[Triad], columns: int) -> list[Signal]:
    owners = {column: Signal("column", triad.sensor, triad.place) for triad in sensors for column in triad.columns}
    raw = [owners.get(column, Signal("column", "", str(column // NEIGHBOURS))) for column in range(columns)]
    return raw + [Signal(part, triad.sensor, triad.place) for part in PARTS for triad in sensors]


def _gravity(sensors: Sequence[Triad], columns: int) -> Floats:
    """A matrix that gives each axis the same axis of the accelerometer at its place."""
    matrix = np.zeros((columns, columns))
    for source in sensors:
        for triad in sensors:
            matrix[triad.columns, source.columns] = source.sensor == "acc" and source.place == triad.place
    return matrix


def _filters(size: int, frequencies: int) -> list[Floats]:
    """Weights over time for: the mean, a tapered mean, and then trends, stretches, a smoothed curve and a spectrum."""
    time = (np.arange(size) + 0.5) / size
    taper = np.sin(np.pi * time)[None]
    bells = np.exp(-0.5 * (SMOOTH_POINTS * (time - np.linspace(0, 1, SMOOTH_POINTS)[:, None])) ** 2)
    changes = [
        np.cos(np.pi * np.outer([1, 2, 3], time)) * 2 / size,
        segments(STEPS, size),
        bells / bells.sum(1, keepdims=True),
        fourier(size, frequencies, taper=0.5),
    ]
    return [segments(1, size), taper / taper.sum(), *(rows - rows.mean(1, keepdims=True) for rows in changes)]


def _roles(signals: Sequence[Signal]) -> list[list[int]]:
    """The signals of the timeline. Those that play the same part at different places are averaged."""
    roles: dict[tuple[str, str], list[int]] = {}
    for number, (part, sensor, place) in enumerate(signals):
        if part in ("vertical", "horizontal") and sensor != "mag":
            roles.setdefault((part, sensor), []).append(number)
        elif not sensor:
            roles.setdefault((part, place), []).append(number)
    return list(roles.values())[:MOST_ROLES] or [list(range(len(signals)))]


def _wanted(signals: Sequence[Signal], detailed: bool, gesture: bool) -> dict[str, Mask]:
    """Which signals keep each measure: a column [signals, 1], or [signals, signals] for a comparison of two."""
    part, sensor, place = np.array(signals).T[:, :, None]
    # A magnetometer's direction tells where the wearer happened to face, so only its strength and unrest count.
    inertial, column, vertical = sensor != "mag", part == "column", part == "vertical"
    derived, strength = inertial & ~column, ~inertial & (part == "length")
    together = (place == place.T) & inertial & inertial.T
    axes = together & column & column.T
    alike = inertial & vertical & vertical.T & (sensor == sensor.T)  # How the limbs move together.
    wanted = {
        "mean": inertial | strength,
        "tilt": vertical & (sensor == "acc"),
        "log spread": column | derived | strength,
        "root spread": derived | (~inertial & column),
        "bands": derived | strength | (sensor == "") | (inertial & detailed),
        "trends": (inertial & gesture) | (sensor == "") | (derived & detailed),
        "drift": vertical & inertial,
        "drift size": vertical & inertial,
        "correlation": np.triu((together if detailed else axes) | alike, 1),
    }
    if detailed:
        wanted |= {
            "flatness": derived,
            "asymmetry": together & derived & (derived.T | vertical),
            "extremes": inertial & (column | vertical),
            "short lag": together & (column | vertical) & (column | vertical).T,
            "long lag": axes,
        }
    else:
        wanted["roughness"] = inertial
    return wanted
