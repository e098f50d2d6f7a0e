"""Features of WiFi CSI. They see only what changes within a window, because the room at rest gives labels away.

Signals are laid out as [windows, signals, samples]: the runtime is quickest along a long last axis.
"""

import math

import numpy as np

from harstream_common.schema import Schema
from harstream_models.features.csi_traits import csi_traits
from harstream_models.features.filters import averages, bands, fourier, segments
from harstream_models.features.graph import Tensor, apply, concat, flattened
from harstream_models.head.traits import FeatureTraits
from harstream_models.model import Arrays, Floats
from harstream_models.recipe import Recipe
from harstream_models.sensors import required_links

MOST_GROUPS = 12
# Strength is amplitude to the power of 1.5. In decibels, the noise of faded subcarriers drowns the movement.
PER_DB = 1.5 * math.log(10) / 20
JUMPY_DB = 2.5  # An RSSI with larger second differences follows the sender's changes of power, and is left out.
NOISE = 1e-6  # Keeps the logarithms of a stuck sensor finite.
OCTAVES = 9  # A direction with less than 2^-9 of a covariance's trace counts as noise.
SMOOTH_S = 0.1  # Faster changes are mostly noise, which differs from day to day and with the packet rate.
PAUSE_SPEED = 0.75  # Of a window's mean speed. What is slower does not move a gesture's centre.
TOP_HZ, MOST_FREQUENCIES = 6, 48


class CsiFeatures:
    """The strength of each group of subcarriers, relative to the window's mean, described as a gesture or a rhythm.

    A stored model has its own graph. A pretrained file has none, so it may ask for a gesture's first revision.
    """

    def __init__(self, recipe: Recipe, schema: Schema) -> None:
        links, samples = required_links(schema), recipe.window_samples
        directed = recipe.gesture and recipe.revision > 1
        per_link = int(np.clip(MOST_GROUPS // len(links), 1, 6 if directed else 4))
        # Neighbouring subcarriers carry the same signal and separate noise, so they are averaged.
        groups = [group for link in links for group in np.array_split(link, min(per_link, len(link)))]
        self.groups, self.span = len(groups), int(np.clip(round(SMOOTH_S * recipe.rate_hz), 1, samples // 4))
        size = samples - self.span
        frequencies = int(np.clip(TOP_HZ * recipe.window_s, 3, min(MOST_FREQUENCIES, size // 2)))
        self.describe = (
            Gesture(frequencies, min(len(links), 3), self.span, directed=directed)
            if recipe.gesture
            else Rhythm(frequencies, self.span)
        )
        self.timeline = self.describe.timeline
        rssi = np.zeros((len(schema.channels), 1))
        rssi[list(schema.receivers[0].rssi)] = self.describe.rssi_share
        self.mix = np.hstack([averages(groups, len(schema.channels)).T, rssi]) * PER_DB

    def calibrate(self, windows: Floats) -> Arrays:
        return {}

    def traits(self, size: int) -> FeatureTraits:
        return csi_traits(size, gesture=isinstance(self.describe, Gesture))

    def __call__(self, windows: Tensor, calibration: Arrays) -> Tensor:
        groups, rssi = (windows @ self.mix).T.split([self.groups, 1], 1)
        samples, span = windows.shape[1], self.span
        second_difference = np.array([[[1, -2, 1]]]) / (JUMPY_DB * PER_DB * self.describe.rssi_share)
        jumps = apply("Conv", rssi, second_difference, shape=(1, 1, samples - 2))
        # Subcarriers come with each packet's gain removed, so a fade of the whole band shows in the RSSI alone.
        shares = (groups + rssi / (1 + jumps.square().mean(2) ** 4)).reshape(-1).softmax(1)
        strength = shares.reshape(self.groups, samples) * (self.groups * samples)
        level = strength[:, :, span:]
        return self.describe(level, level - strength[:, :, span - 1 : -1], level - strength[:, :, :-span])


class Gesture:
    """One movement: its course around its own centre in time, and which subcarriers it moves together."""

    steps = 12
    rssi_share = 0.4  # More lets the RSSI's 1 dB steps cover a small gesture.

    def __init__(self, frequencies: int, sides: int, span: int, *, directed: bool) -> None:
        """`sides` is the number of sets of antennas whose courses are told apart."""
        self.frequencies, self.sides, self.timeline = frequencies, sides, (self.steps, sides)
        self.span, self.directed = span, directed

    def __call__(self, level: Tensor, step: Tensor, slow_step: Tensor) -> Tensor:
        """From the strengths, and their change over one sample and over SMOOTH_S."""
        _, groups, size = level.shape
        sides, clock = segments(self.sides, groups), (np.arange(size) / size)[None]
        energy, slow_energy = sides @ step.square() + NOISE, sides @ slow_step.square()
        total, slow_total = (one if self.sides == 1 else segments(1, self.sides) @ one for one in (energy, slow_energy))
        activity = _shares(total)
        # A single burst would capture a centre of energy. So speed counts, less the part that pauses have too.
        speed = total.sqrt()
        above = apply("Relu", speed - speed @ np.full((size, 1), PAUSE_SPEED / size), shape=total.shape)
        weights = _shares(above) if self.directed else activity
        time = clock - weights @ clock.T
        focus = (time.square() * -25).softmax(2)  # A Gaussian with a spread of a seventh of the window.
        level = level - level @ focus.T
        focused = level * (focus * size).sqrt()
        fine, coarse, thirds = _gaussians(time, (self.steps, 0.25, 800), (6, 0.35, 100), (3, 0.4, 30))
        speeds = concat([energy, slow_energy], 1).sqrt()
        spectrum = concat([level, focused, speeds], 1) @ fourier(size, self.frequencies, taper=0).T
        of_levels, of_speeds = spectrum.square().split([2 * groups, 2 * self.sides], 1)
        powers = [fine @ energy.T, of_levels @ bands(6, self.frequencies).T, of_speeds @ bands(14, self.frequencies).T]
        pairs = [(focused, focused / size), (step, step / size), (step, step * activity)]
        covariances = concat([left @ right.T for left, right in pairs], 1).reshape(len(pairs), groups, groups)
        series = MatrixSeries(covariances)
        others = [upper_triangle(series.logarithm())]
        if self.directed:
            changes = [total, slow_total, *(self._change(level, spans) for spans in (3, 9))]
            powers.append(coarse @ concat(changes, 1).T + 10 * NOISE)
            # All of the above is the same for a movement and its reverse, such as sitting down and standing up.
            course = level @ thirds.T  # Each group's level before, during and after the movement.
            others.append(course / (course.abs() + 0.02).sqrt())
            if groups > 1:
                swept = level @ slow_step.T  # The signed area that two groups sweep tells which of them leads.
                pairwise = np.eye(groups * groups).reshape(-1, groups, groups)
                leads = (pairwise - pairwise.transpose(0, 2, 1))[:, *np.triu_indices(groups, 1)] * 5 / size
                speeds = slow_total @ np.full((size, 1), groups / size) + NOISE
                others.append(swept.reshape(-1) @ leads / (series.trace[:, :1].reshape(1) * speeds.reshape(1)).sqrt())
        return flattened((flattened(*powers) + NOISE / 100).log() / 2, *others)

    def _change(self, level: Tensor, spans: int) -> Tensor:
        """The groups' mean squared change over so many times SMOOTH_S, at each sample."""
        size = level.shape[2]
        lag = min(spans * self.span, size // 2)
        change = segments(1, level.shape[1]) @ (level[:, :, lag:] - level[:, :, :-lag]).square()
        pads = np.array([0, 0, lag // 2, 0, 0, lag - lag // 2], np.int64)
        return apply("Pad", change, pads, shape=(1, 1, size), mode="edge")


class Rhythm:
    """An activity that goes on: how fast the channel changes, and after what time it comes back.

    Which subcarriers move depends on where the person stands to within centimetres, so most features are pooled over
    them. They describe three signals: the groups, the groups whitened, and the speed at which they change.
    """

    timeline = 14, 3  # Lags, and signals.
    rssi_share = 1.0
    pairs = 64  # So many pairs of samples are compared at each lag.

    def __init__(self, frequencies: int, span: int) -> None:
        self.frequencies, self.span = frequencies, span

    def __call__(self, level: Tensor, step: Tensor, slow_step: Tensor) -> Tensor:
        (_, groups, size), (steps, signals), span = level.shape, self.timeline, self.span
        lags = np.round(np.linspace(1, np.sqrt(0.42 * size), steps) ** 2).astype(int)  # Short lags lie closer together.
        earlier = np.linspace(0, size - 1 - lags, self.pairs).T.round().astype(int)
        pool = averages([range(groups), range(groups, 2 * groups), [2 * groups]], 2 * groups + 1)
        basis = fourier(size, self.frequencies, taper=0.3).T
        level = apply("AveragePool", _centred(level), shape=level.shape, kernel_shape=[span | 1], pads=[span // 2] * 2)
        slow = level @ basis
        covariance = MatrixSeries(slow @ slow.T)
        whitened = covariance.inverse_root() @ level
        by_time = concat([level, whitened, _speed(slow_step / span)], 1).T
        change = by_time.take((earlier + lags[:, None]).ravel(), 1) - by_time.take(earlier.ravel(), 1)
        # The mean is taken of logarithms, so that a single burst of interference hardly moves it.
        apart = (change.square() @ pool.T + 100 * NOISE).log()
        # Fast movement shows in the unsmoothed speed. So does noise, but it hardly changes the spectrum's shape.
        spectrum = concat([level, whitened, _centred(_speed(step))], 1) @ basis
        # Whitening multiplies a signal at rest, and so its rounding errors, by thousands. Its floor lies above them.
        floors = np.array([[NOISE / 100], [10 * NOISE], [NOISE / 100]])
        power = pool @ spectrum.square() @ bands(18, self.frequencies).T + floors
        return flattened(
            apart.reshape(steps, self.pairs, signals).mean(2) / 2,
            _shares(power).sqrt().sqrt() * 5,
            upper_triangle(covariance.logarithm()),
            upper_triangle(covariance.terms[0]) * 4,
        )


class MatrixSeries:
    """Functions of covariance matrices without an eigendecomposition, which the runtime lacks.

    Take an eigenvalue x as a share of the trace. The terms (1 - x)^(2^k) are near 1 until 2^k reaches 1 / x and near
    0 after, so about -log2(x) of them count. Each term is the square of the one before.
    """

    def __init__(self, covariance: Tensor) -> None:
        self.identity = np.eye(covariance.shape[-1])
        diagonal, shape = covariance * self.identity, (*covariance.shape[:-2], 1, 1)
        self.trace = apply("ReduceSum", diagonal, np.array([-2, -1], np.int64), shape=shape) + NOISE
        self.terms = [self.identity - covariance / self.trace]
        for _ in range(OCTAVES):
            self.terms.append(self.terms[-1] @ self.terms[-1])

    def logarithm(self) -> Tensor:
        """In base 2, up to a constant."""
        return self.trace.log() * (self.identity / math.log(2)) - apply("Sum", *self.terms, shape=self.terms[0].shape)

    def inverse_root(self) -> Tensor:
        """Each term that counts multiplies by the root of 2. The last ones would only raise the noise."""
        root = self.identity / self.trace.sqrt()
        for term in self.terms[:-3]:
            root = root + (2**0.5 - 1) * (root @ term)
        return root


def upper_triangle(matrices: Tensor) -> Tensor:
    size = matrices.shape[-1]
    rows, columns = np.triu_indices(size)
    return matrices.reshape(-1, size * size).take(rows * size + columns, 2)


def _gaussians(time: Tensor, *banks: tuple[int, float, float]) -> list[Tensor]:
    """Weights that average over time. A bank is so many Gaussians, within so far of the centre, and so sharp."""
    centres = np.concatenate([np.linspace(-reach, reach, count) for count, reach, _ in banks])
    counts, _, sharpness = zip(*banks, strict=True)
    nearness = (time - centres[:, None]).square() * -np.repeat(sharpness, counts)[:, None].astype(float)
    # Without the clip, far samples get subnormal weights, which are many times slower to multiply.
    return apply("Clip", nearness, -30, shape=nearness.shape).softmax(2).split(counts, 1)


def _shares(values: Tensor) -> Tensor:
    return values / (values @ np.ones((values.shape[2], 1)))  # The runtime multiplies quicker than it sums.


def _centred(signals: Tensor) -> Tensor:
    return signals - signals.mean(2)


def _speed(step: Tensor) -> Tensor:
    return (step.square().mean(1) + NOISE).sqrt()
