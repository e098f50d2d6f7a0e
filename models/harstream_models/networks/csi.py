"""Descriptors of WiFi CSI. They see only what changes within a window, because the room at rest gives labels away."""

import numpy as np
import torch
from torch import Tensor

from harstream_models.channels import links, segments, tone_groups
from harstream_models.networks.signals import Descriptors, bands, constant, fourier, joined
from harstream_models.recipe import Recipe

MOST_GROUPS = 18
FREQUENCIES = 48
NOISE = 1e-6
OCTAVES = 9
EXPONENT = 1.5  # Between amplitude and power. In decibels, the noise of faded tones drowns the movement.


class CsiDescriptors(Descriptors):
    steps = 12

    def __init__(self, recipe: Recipe, channels: tuple[str, ...]) -> None:
        super().__init__()
        size, antennas = recipe.window_samples - 1, len(links(channels))
        self.groups = constant(tone_groups(channels, per_link=int(np.clip(MOST_GROUPS // antennas, 1, 6))))
        count = self.groups.shape[1]
        self.step_size = min(antennas, 3)
        self.sides = constant(segments(self.step_size, count).T)
        frequencies = min(size // 2, FREQUENCIES)
        self.fourier = constant(fourier(size, frequencies, taper=0.0 if recipe.gesture else 1.0))
        self.bands = constant(bands(6, frequencies))
        self.fine_bands = constant(bands(18, frequencies))
        lags = np.linspace(0.016, 0.68, 32)
        self.lags = constant(np.tile(np.cos(2 * np.pi * np.outer(lags, np.arange(1, frequencies + 1))), 2))
        self.time = constant((np.arange(size) / size)[None])
        self.offsets = constant(np.linspace(-0.25, 0.25, self.steps)[:, None])
        self.identity = torch.eye(count)
        rows, columns = np.triu_indices(count)
        self.triangle = torch.tensor(rows * count + columns)
        self.gesture = recipe.gesture

    def forward(self, windows: Tensor) -> Tensor:
        size, count = self.fourier.shape[1], self.groups.shape[1]
        level = (windows * (EXPONENT * np.log(10) / 20)).exp() @ self.groups
        step = level[:, 1:] - level[:, :-1]
        level = level[:, 1:] - level.mean(1, keepdim=True)
        energy = (step * step) @ self.sides + NOISE
        envelope = energy.sqrt()
        spectrum = self.fourier @ torch.cat([level, envelope - envelope.mean(1, keepdim=True)], 2)
        power = spectrum * spectrum + NOISE / size
        total = power[:, :, :count].mean(2, keepdim=True)
        both = torch.stack([level, step], 1)
        return joined(
            self._timeline(energy).log() / 2,
            (self.bands @ power).log() / 2,
            (self.fine_bands @ total + NOISE).log() / 2,
            self.lags @ total / total.sum(1, keepdim=True),
            self._logarithm(both.transpose(2, 3) @ both / size).flatten(2)[:, :, self.triangle],
        )

    def _timeline(self, energy: Tensor) -> Tensor:
        """Motion energy at fixed times around the movement's centre, wherever in the window that is."""
        weight = energy.sum(2, keepdim=True)
        weight = weight * weight
        distance = self.time - self.offsets - self.time @ weight / weight.sum(1, keepdim=True)
        return (distance * distance * -800).softmax(2) @ energy

    def _logarithm(self, covariance: Tensor) -> Tensor:
        """The matrix logarithm in base 2, up to a constant and a floor, without an eigendecomposition.

        For x between 2^-n and 1, the n terms (1 - x)^(2^k) are near 1 until 2^k reaches 1 / x and near 0 after,
        so they sum to about -log2(x). Each term is the square of the one before.
        """
        trace = (covariance * self.identity).sum((2, 3), keepdim=True) + NOISE
        terms = [self.identity - covariance / trace]
        for _ in range(OCTAVES):
            terms.append(terms[-1] @ terms[-1])
        return trace.log2() * self.identity - sum(terms[1:], terms[0])
