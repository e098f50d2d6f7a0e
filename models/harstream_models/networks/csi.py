"""Descriptors of WiFi CSI. They see only what changes within a window, because the room at rest gives labels away.

Signals are laid out as [windows, signals, samples]: the runtime is quickest along a long last axis.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harstream_models.channels import averages, links, segments, tone_groups
from harstream_models.networks.signals import Descriptors, bands, constant, fourier, joined
from harstream_models.recipe import Recipe

RSSI = "rssi (dBm)"
MOST_GROUPS, MOST_GROUPS_PER_LINK = 12, 4
# Strength is amplitude to the power of 1.5. In decibels, the noise of faded tones drowns the movement.
PER_DB = 1.5 * np.log(10) / 20
JUMPY_DB = 2.5  # An RSSI with larger second differences follows the sender's changes of power, and is left out.
NOISE = 1e-6  # Keeps the logarithms of a stuck sensor finite.
OCTAVES = 9  # A direction with less than 2^-9 of a covariance's trace counts as noise.
SMOOTH_S = 0.1  # Faster changes are mostly noise, which differs from day to day and with the packet rate.
TOP_HZ, MOST_FREQUENCIES = 6, 48


class CsiDescriptors(Descriptors):
    """The strength of each group of tones, as a multiple of the window's mean, described as a gesture or a rhythm."""

    def __init__(self, recipe: Recipe, channels: tuple[str, ...]) -> None:
        super().__init__()
        antennas = len(links(channels))
        mix = tone_groups(channels, per_link=int(np.clip(MOST_GROUPS // antennas, 1, MOST_GROUPS_PER_LINK)))
        self.shape = groups, samples = mix.shape[1], recipe.window_samples
        self.span = int(np.clip(round(SMOOTH_S * recipe.rate_hz), 1, samples // 4))
        size = samples - self.span
        frequencies = int(np.clip(TOP_HZ * recipe.window_s, 3, min(MOST_FREQUENCIES, size // 2)))
        self.describe = (
            Gesture(groups, size, frequencies, sides=min(antennas, 3))
            if recipe.gesture
            else Rhythm(groups, size, frequencies, self.span)
        )
        self.steps, self.step_size = self.describe.steps, self.describe.step_size
        rssi = np.array([[name == RSSI] for name in channels]) * self.describe.rssi_share
        self.mix = constant(np.hstack([mix, rssi]) * PER_DB)
        self.bend = constant(np.array([[[1, -2, 1]]]) / (JUMPY_DB * PER_DB * self.describe.rssi_share))

    def forward(self, windows: Tensor) -> Tensor:
        tones, rssi = torch.split((windows @ self.mix).transpose(1, 2), [self.shape[0], 1], 1)
        # The tones come with each packet's gain removed, so a fade of the whole band shows in the RSSI alone.
        bend = functional.conv1d(rssi, self.bend)
        shares = (tones + rssi / (1 + (bend * bend).mean(2, keepdim=True) ** 4)).flatten(1).softmax(1)
        strength = shares.reshape(-1, *self.shape) * float(np.prod(self.shape))
        level, span = strength[:, :, self.span :], self.span
        step, slow_step = level - strength[:, :, span - 1 : -1], level - strength[:, :, :-span]
        descriptors: Tensor = self.describe(level, step, slow_step)
        return descriptors


class Gesture(Descriptors):
    """One movement: its course around its own centre in time, and which tones it moves together."""

    steps = 12
    rssi_share = 0.4  # More lets the RSSI's 1 dB steps cover a small gesture.

    def __init__(self, groups: int, size: int, frequencies: int, sides: int) -> None:
        super().__init__()
        self.step_size, self.size, self.groups = sides, size, groups
        self.sides = constant(segments(sides, groups))
        self.time = constant((np.arange(size) / size)[None])
        self.offsets = constant(np.linspace(-0.25, 0.25, self.steps)[:, None])
        self.fourier = constant(fourier(size, frequencies, taper=0).T)
        self.bands = constant(bands(6, frequencies).T)
        self.fine_bands = constant(bands(14, frequencies).T)
        self.covariances = Covariances(groups)

    def forward(self, level: Tensor, step: Tensor, slow_step: Tensor) -> Tensor:
        """From the strengths, and their change over one sample and over SMOOTH_S."""
        energy = self.sides @ (step * step) + NOISE
        activity = energy.sum(1, keepdim=True)
        activity = activity / activity.sum(2, keepdim=True)
        time = self.time - activity @ self.time.T
        focus = (time * time * -25).softmax(2)  # A Gaussian with a spread of a seventh of the window.
        level = level - level @ focus.transpose(1, 2)
        focused = level * (focus * self.size).sqrt()
        distance = time - self.offsets
        # Without the clamp, far samples get subnormal weights, which are many times slower to multiply.
        timeline = (distance * distance * -800).clamp(min=-30).softmax(2) @ energy.transpose(1, 2)
        speeds = torch.cat([energy, self.sides @ (slow_step * slow_step)], 1).sqrt()
        spectrum = torch.cat([level, focused, speeds], 1) @ self.fourier
        of_levels, of_speeds = torch.split(spectrum * spectrum, [2 * self.groups, 2 * self.step_size], 1)
        powers = joined(timeline, of_levels @ self.bands, of_speeds @ self.fine_bands)
        pairs = [(focused, focused / self.size), (step, step / self.size), (step, step * activity)]
        covariances = torch.stack([left @ right.transpose(1, 2) for left, right in pairs], 1)
        return joined(
            (powers + NOISE / 100).log() / 2, self.covariances.logarithm(*self.covariances.series(covariances))
        )


class Rhythm(Descriptors):
    """An activity that goes on: how fast the channel changes, and after what time it comes back.

    Which tones move depends on where the person stands to within centimetres, so most of this is pooled over them.
    It describes three signals: the groups, the groups whitened, and the speed at which they change.
    """

    steps, step_size = 14, 3
    rssi_share = 1.0
    pairs = 64  # Of samples, for each lag.

    def __init__(self, groups: int, size: int, frequencies: int, span: int) -> None:
        super().__init__()
        self.span = span
        self.smooth = nn.AvgPool1d(span | 1, stride=1, padding=span // 2, count_include_pad=False)
        lags = np.round(np.linspace(1, np.sqrt(0.42 * size), self.steps) ** 2).astype(int)  # Closer when short.
        earlier = np.linspace(0, size - 1 - lags, self.pairs).T.round().astype(int)
        self.earlier, self.later = torch.tensor(earlier.ravel()), torch.tensor((earlier + lags[:, None]).ravel())
        self.pool = constant(averages([range(groups), range(groups, 2 * groups), [2 * groups]], 2 * groups + 1))
        self.fourier = constant(fourier(size, frequencies, taper=0.3).T)
        self.bands = constant(bands(18, frequencies).T)
        # Whitening multiplies a signal at rest, and so its rounding errors, by thousands. Its floor lies above them.
        self.floors = constant([[NOISE / 100], [10 * NOISE], [NOISE / 100]])
        self.covariances = Covariances(groups)

    def forward(self, level: Tensor, step: Tensor, slow_step: Tensor) -> Tensor:
        level = self.smooth(_centred(level))
        slow = level @ self.fourier
        trace, terms = self.covariances.series(slow @ slow.transpose(1, 2))
        whitened = self.covariances.inverse_root(trace, terms) @ level
        by_time = torch.cat([level, whitened, _speed(slow_step / self.span)], 1).transpose(1, 2)
        change = by_time[:, self.later] - by_time[:, self.earlier]
        # The mean is of logarithms, which a single burst of interference hardly moves.
        apart = ((change * change) @ self.pool.T + 100 * NOISE).log()
        # Fast movement shows in the unsmoothed speed. So does noise, but it hardly changes the spectrum's shape.
        spectrum = torch.cat([level, whitened, _centred(_speed(step))], 1) @ self.fourier
        power = self.pool @ (spectrum * spectrum) @ self.bands + self.floors
        return joined(
            apart.reshape(-1, self.steps, self.pairs, self.step_size).mean(2) / 2,
            (power / power.sum(2, keepdim=True)).sqrt().sqrt() * 5,
            self.covariances.logarithm(trace, terms),
            self.covariances.triangle(terms[0]) * 4,
        )


def _centred(signals: Tensor) -> Tensor:
    return signals - signals.mean(2, keepdim=True)


def _speed(step: Tensor) -> Tensor:
    return ((step * step).mean(1, keepdim=True) + NOISE).sqrt()


class Covariances(nn.Module):
    """Functions of covariance matrices without an eigendecomposition, which the runtime lacks.

    Take an eigenvalue x as a share of the trace. The terms (1 - x)^(2^k) are near 1 until 2^k reaches 1 / x and near
    0 after, so about -log2(x) of them count. Each term is the square of the one before.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.identity = torch.eye(size)
        rows, columns = np.triu_indices(size)
        self.upper = torch.tensor(rows * size + columns)

    def series(self, covariance: Tensor) -> tuple[Tensor, list[Tensor]]:
        trace = (covariance * self.identity).sum((-2, -1), keepdim=True) + NOISE
        terms = [self.identity - covariance / trace]
        for _ in range(OCTAVES):
            terms.append(terms[-1] @ terms[-1])
        return trace, terms

    def logarithm(self, trace: Tensor, terms: list[Tensor]) -> Tensor:
        """In base 2, up to a constant."""
        return self.triangle(trace.log2() * self.identity - sum(terms[1:], terms[0]))

    def inverse_root(self, trace: Tensor, terms: list[Tensor]) -> Tensor:
        """Each term that counts multiplies by the root of 2. The last ones would only raise the noise."""
        root = self.identity / trace.sqrt()
        for term in terms[:-3]:
            root = root + (2**0.5 - 1) * (root @ term)
        return root

    def triangle(self, matrices: Tensor) -> Tensor:
        return matrices.reshape(-1, *map(int, matrices.shape[1:-2]), len(self.identity) ** 2)[..., self.upper]
