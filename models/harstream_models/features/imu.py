"""Features of worn motion sensors, and of any other numeric columns."""

from collections.abc import Sequence

import numpy as np

from harstream_common.schema import Schema, Triad
from harstream_models.features.filters import averages, bands, fourier, segments
from harstream_models.features.graph import Tensor, concat, flattened
from harstream_models.features.imu_layout import STEPS, ImuLayout
from harstream_models.head.traits import FeatureTraits
from harstream_models.model import Arrays, Floats, Mask
from harstream_models.recipe import Recipe

NOISE = 1e-3  # As a share of an everyday movement. Anything smaller is the sensor's own noise.
LAGS_S = {"short lag": 0.12, "long lag": 0.4}  # About a quarter of a step, and most of one.
PERIODS_S = (0.24, 1.5)  # From a fast clap to a slow stride.
SLOW_HZ = 0.65  # Below any stride. Bending down or reaching out has its power there.
SMOOTH_POINTS, MOST_FREQUENCIES = 16, 64


class ImuFeatures:
    """Describes each column, and each triad's length and its parts along and across gravity.

    The last three stay the same however the sensor is worn.
    """

    def __init__(self, recipe: Recipe, schema: Schema) -> None:
        self.recipe, self.triads, self.columns = recipe, schema.triads, len(schema.channels)
        self.layout = ImuLayout(self.triads, self.columns, gesture=recipe.gesture, rhythm=not recipe.gesture)
        self.signals = self.layout.signals
        self.members = 3 * averages([triad.columns for triad in self.triads], self.columns)  # Sums a triad's axes.
        self.roles = averages(self.layout.roles, len(self.signals))
        self.timeline = STEPS, 2 * len(self.roles)
        pairs = self.layout.wanted["correlation"]
        self.banded: Mask = self.layout.wanted["bands"][:, 0]
        # A lone column has no pair, and is kept so that the product is not empty.
        self.correlated: Mask = ((pairs | pairs.T).sum(1) > 0) | (not pairs.any())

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
        calibration = {"zero": zero, "scale": scale, "upright": upright, "rhythm": np.ones(1)}
        return {name: array.astype(np.float32) for name, array in calibration.items()}

    def __call__(self, windows: Tensor, calibration: Arrays) -> Tensor:
        centred = windows - calibration["zero"] if calibration["zero"].any() else windows
        signals = self._with_parts((centred * calibration["scale"]).T)
        timeline, measures = self._measures(signals, calibration["upright"])
        wanted = self.layout.wanted | {"correlation": self.layout.wanted["correlation"][:, self.correlated]}
        table = concat([measures[name] for name in wanted], 2).reshape(-1)
        kept = table.take(np.flatnonzero(np.hstack(list(wanted.values()))), 1)
        # A pretrained file of format 1 was calibrated without rhythm, and its encoder reads the features that it had.
        if self.layout.rhythmic and "rhythm" in calibration:
            return flattened(timeline.T, kept, *self._rhythm(signals))
        return flattened(timeline.T, kept)

    def traits(self, size: int) -> FeatureTraits:
        if size == self.layout.size:
            return self.layout.traits()
        return ImuLayout(self.triads, self.columns, gesture=self.recipe.gesture, rhythm=False).traits()

    def _measures(self, signals: Tensor, upright: Floats) -> tuple[Tensor, dict[str, Tensor]]:
        """The timeline, and measures [windows, signals, values].

        Every signal is measured alike, wanted or not. That takes the fewest operators, whose number sets the cost.
        Only the two large products, for bands and correlations, leave out the signals that do not need them.
        """
        size = self.recipe.window_samples
        frequencies = min(size // 2, MOST_FREQUENCIES)
        *filters, waves = _filters(size, frequencies)
        filtered = signals @ np.concatenate(filters).T
        mean, tapered, trends, stretches, smooth = filtered.split([len(rows) for rows in filters], 2)
        spectrum = signals.take(np.flatnonzero(self.banded), 1) @ waves.T
        powers = (spectrum.square() @ bands(self.layout.bands, frequencies).T + NOISE**2 / 100).log()
        change = signals - mean
        energy = change.square()
        spread = (energy.mean(2) + NOISE**2).sqrt()
        shape = change * (size**-0.5 / spread)  # Each signal's change, scaled to a length of 1.
        correlated = shape.take(np.flatnonzero(self.correlated), 1)
        magnitude, step = shape.abs(), change[:, :, 1:] - change[:, :, :-1]
        stretch_energy = self.roles @ energy @ segments(STEPS, size).T
        timeline = [_signed_root(self.roles @ stretches, 0.01), (stretch_energy + NOISE**2).log()]
        # At rest an accelerometer reads 1 along gravity, and all else 0. A lasting offset means a turn, or a lift.
        rest = np.array([[float(signal[:2] == ("vertical", "acc"))] for signal in self.signals])
        drift = ((tapered - rest) * (10 + 20 * rest)).tanh()
        measures = {
            "mean": mean,
            # Lying is far from upright whichever way the wearer rolls, which no linear measure of gravity can say.
            "tilt": (4 * np.pad(upright, [(0, 0), (0, len(upright) - self.columns)]) @ mean - 1.8).tanh(),
            "log spread": spread.log(),
            "root spread": spread.sqrt(),
            "bands": _in_place(powers, self.banded),
            "roughness": (step.square().mean(2) + NOISE**2).log(),
            "trends": trends,
            "drift": drift,
            "drift size": drift.abs(),
            "flatness": magnitude @ np.full((size, 1), size**-0.5),
            "correlation": _in_place(correlated @ correlated.T, self.correlated),
            "asymmetry": magnitude @ shape.T,
            "extremes": _signed_root(concat([smooth.max(2), smooth.min(2)], 2), 0.003),
        }
        for least, (name, seconds) in enumerate(LAGS_S.items(), 1):
            lag = int(np.clip(seconds * self.recipe.rate_hz, least, size // 3))
            measures[name] = shape @ shape.delayed(lag).T
        return concat(timeline, 1), measures

    def _rhythm(self, signals: Tensor) -> tuple[Tensor, Tensor]:
        """RHYTHM of each sensor's whole vector and of its parts along and across gravity, then its vertical share.

        RHYTHM is the autocorrelation's maximum and minimum, the mean log frequency, the root of the power's share that
        is slow, and the log power of the signal integrated over time. All follow from sums over the power spectrum,
        which add up over a vector's axes.
        """
        size, rate_hz, sensors = self.recipe.window_samples, self.recipe.rate_hz, self.layout.rhythmic
        axes = [column for at in sensors for column in self.triads[at].columns]
        # Half the usual step in frequency is the same as padding with zeros, so the autocorrelation does not wrap.
        steps = np.arange(1, min(size, MOST_FREQUENCIES) + 1)
        angles, hertz = np.pi * np.outer(np.arange(size), steps) / size, steps * rate_hz / (2 * size)
        waves = np.hstack([np.cos(angles), np.sin(angles)]) / size
        spectrum = signals.take(axes + [self.columns + at for at in sensors], 1) @ (waves - waves.mean(0))
        longest = max(2, min(round(PERIODS_S[1] * rate_hz), round(0.6 * size)))
        lags = np.arange(min(max(1, round(PERIODS_S[0] * rate_hz)), longest - 1), longest)
        autocorrelation = np.cos(np.pi * np.outer(steps, lags) / size) * size / (size - 0.7 * lags)
        integrated = (2 * np.pi * np.maximum(hertz, hertz[1])) ** -2.0
        sums = np.column_stack([np.ones(len(steps)), integrated, hertz < SLOW_HZ, np.log(hertz), autocorrelation])
        vertical = np.eye(len(sensors))
        whole = vertical.repeat(3, 1)
        parts = np.block([[whole, 0 * vertical], [0 * whole, vertical], [whole, -vertical]])
        summed = parts @ (spectrum.square() @ np.tile(sums, (2, 1)))
        power, sway, slow, centroid, lagged = summed.split([1, 1, 1, 1, len(lags)], 2)
        total = power + NOISE**2
        shares = concat([lagged.max(2), lagged.min(2), centroid], 2) / total
        rhythm = concat([shares, (slow / total).abs().sqrt(), (sway.abs() + 1e-7).log()], 2)
        return rhythm, power[:, len(sensors) : 2 * len(sensors)] / total[:, : len(sensors)]

    def _with_parts(self, columns: Tensor) -> Tensor:
        """[windows, signals, samples]: the columns, then each of PARTS for every triad."""
        if not self.triads:
            return columns
        # The runtime's own mean would round differently here for one window than for several, and `across` shows that.
        up = _gravity(self.triads, self.columns) @ (columns @ segments(1, columns.shape[2]).T)
        vertical = self.members @ (columns * up) / (self.members @ up.square() + NOISE**2).sqrt()
        square = self.members @ columns.square()
        across = ((square - vertical.square()).abs() + NOISE**2).sqrt()
        return concat([columns, vertical, square.sqrt(), across], 1)


def _in_place(values: Tensor, measured: Mask) -> Tensor:
    """Gives the rows of the `measured` signals their places among all. The other signals get a neighbour's row."""
    return values.take(np.maximum(np.cumsum(measured) - 1, 0), 1)


def _signed_root(values: Tensor, knee: float) -> Tensor:
    """Linear below the knee and a square root above, so that small and large values both count."""
    return values / (values.abs() + knee).sqrt()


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
