"""Descriptors of worn motion sensors, and of any other numeric columns."""

from itertools import combinations, product

import numpy as np
import torch
from torch import Tensor, nn

from harstream_models.channels import Triad, averages, segments, triads
from harstream_models.networks.signals import (
    MOST_FREQUENCIES,
    Descriptors,
    bands,
    constant,
    fourier,
    joined,
    signed_root,
)
from harstream_models.recipe import Recipe

NOISE = 1e-3  # Of an everyday movement. Anything smaller is the sensor's own.
FEW_SIGNALS = 30  # With more, each is described in less detail, which keeps the covariance small.
MOST_ROLES = 6


class ImuDescriptors(Descriptors):
    """Describes each column, and each triad's length and its parts along and across gravity.

    The last three stay the same however the sensor is worn.
    """

    steps = 6

    def __init__(self, recipe: Recipe, channels: tuple[str, ...]) -> None:
        super().__init__()
        size, self.triads = recipe.window_samples, triads(channels)
        axes = [column for triad in self.triads for column in triad.columns]
        self.loose = [column for column in range(len(channels)) if column not in axes]
        self.order = torch.tensor(axes + self.loose)
        self.zero = nn.Buffer(torch.zeros(len(channels)))
        self.scale = nn.Buffer(torch.ones(len(channels)))
        self.gravity = constant([[_holds_gravity(source, triad) for source in self.triads] for triad in self.triads])

        count = len(channels) + 3 * len(self.triads)
        self.detailed = count <= FEW_SIGNALS
        frequencies = min(size // 2, MOST_FREQUENCIES)
        self.fourier = constant(fourier(size, frequencies, taper=0.5).T)
        self.bands = constant(bands(8 if self.detailed else 4, frequencies).T)
        self.trends = constant(np.cos(np.pi * np.outer((np.arange(size) + 0.5) / size, [1, 2, 3])) * 2 / size)
        self.segments = constant(segments(self.steps, size).T)
        self.roles = constant(averages(self._roles(len(channels))[:MOST_ROLES], count))
        self.step_size = 2 * len(self.roles)
        self.related, self.pairs, self.ordered_pairs = self._pairs(len(channels))

    def calibrate(self, windows: Tensor) -> None:
        samples = windows.flatten(0, 1)
        sizes = torch.ones_like(self.scale)
        for triad in self.triads:
            sizes[list(triad.columns)] = triad.typical or float(samples[:, triad.columns].norm(dim=1).mean())
        self.zero[self.loose] = samples.mean(0)[self.loose]
        sizes[self.loose] = (samples.std(0) + NOISE * self.zero.abs())[self.loose]
        self.scale.copy_(1 / torch.where(sizes > 1e-20, sizes, 1))

    def forward(self, windows: Tensor) -> Tensor:
        signals = self._signals(windows)
        size = self.fourier.shape[0]
        mean = signals.mean(2, keepdim=True)
        change = signals - mean
        energy = change * change
        spread = (energy.mean(2, keepdim=True) + NOISE**2).sqrt()
        shape = change / spread
        slope = shape[:, :, 1:] - shape[:, :, :-1]
        slope = slope / ((slope * slope).mean(2, keepdim=True) + 1e-3).sqrt()
        spectrum = change @ self.fourier
        timeline = [
            signed_root(self.roles @ (change @ self.segments), 0.01),
            (self.roles @ (energy @ self.segments) + NOISE**2).log() / 2,
        ]
        related = shape[:, self.related]
        across = related.transpose(1, 2) / size
        blocks = [
            torch.cat(timeline, 1).transpose(1, 2),
            mean,
            signed_root(mean, 0.01),
            spread.log(),
            ((spectrum * spectrum) @ self.bands + NOISE**2 / 100).log() / 2,
            change @ self.trends,
            shape.abs().mean(2),
            (related @ across).flatten(1)[:, self.pairs],
        ]
        if self.detailed:
            blocks += [
                signals.amax(2),
                signals.amin(2),
                signed_root((slope * slope * slope).mean(2), 1),
                (related.abs() @ across).flatten(1)[:, self.ordered_pairs],
                (slope[:, self.related] @ (across[:, 1:] + across[:, :-1])).flatten(1)[:, self.pairs],
            ]
        return joined(*blocks)

    def _signals(self, windows: Tensor) -> Tensor:
        """[windows, signals, samples]: the triads' axes, loose columns, then verticals, lengths and horizontals."""
        columns = ((windows - self.zero) * self.scale).transpose(1, 2)[:, self.order]
        if not self.triads:
            return columns
        vectors = columns[:, : 3 * len(self.triads)].reshape(-1, len(self.triads), 3, self.fourier.shape[0])
        up = self.gravity @ vectors.mean(3)
        up = (up / ((up * up).sum(2, keepdim=True) + NOISE).sqrt()).unsqueeze(2)
        vertical = up @ vectors
        flat = vectors - up.transpose(2, 3) * vertical
        lengths = torch.cat([(vectors * vectors).sum(2), (flat * flat).sum(2)], 1).sqrt()
        return torch.cat([columns, vertical.squeeze(2), lengths], 1)

    def _roles(self, columns: int) -> list[list[int]]:
        """Signals that play the same part at different places."""
        roles: dict[tuple[str, int], list[int]] = {}
        for (number, triad), part in product(enumerate(self.triads), range(3)):
            roles.setdefault((triad.sensor, part), []).append(columns + part * len(self.triads) + number)
        loose = np.arange(3 * len(self.triads), columns)
        return [*roles.values(), *(group.tolist() for group in np.array_split(loose, MOST_ROLES) if len(group))]

    def _pairs(self, columns: int) -> tuple[Tensor, Tensor, Tensor]:
        """The signals worth comparing, and which comparisons to keep: within a place, and verticals across places."""
        groups: dict[object, list[int]] = {}
        for number, triad in enumerate(self.triads):
            if triad.sensor != "mag":
                groups.setdefault(triad.place, []).extend([*range(3 * number, 3 * number + 3), columns + number])
                groups.setdefault((triad.sensor,), []).append(columns + number)
        for number, column in enumerate(range(3 * len(self.triads), columns)):
            groups.setdefault(number // 8, []).append(column)
        related = sorted({signal for group in groups.values() for signal in group} | {0})
        pairs = {(related.index(a), related.index(b)) for group in groups.values() for a, b in combinations(group, 2)}
        ordered = pairs | {(b, a) for a, b in pairs} | {(a, a) for a in range(len(related))}
        first, second = ([a * len(related) + b for a, b in sorted(chosen or ordered)] for chosen in (pairs, ordered))
        return torch.tensor(related), torch.tensor(first), torch.tensor(second)


def _holds_gravity(source: Triad, triad: Triad) -> float:
    return float(source.sensor == "acc" and source.place == triad.place)
