"""Descriptors of worn motion sensors, and of any other numeric columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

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
from harstream_models.version import Floats

NOISE = 1e-3  # Of an everyday movement. Anything smaller is the sensor's own.
FEW_SIGNALS = 24  # With more, each is described in less detail, which keeps the covariance small.
MOST_ROLES = 4
NEIGHBOURS = 8  # Columns that belong to no sensor are compared in groups of this size.
LAGS_S = (0.12, 0.4)  # About a quarter of a step, and most of one.
PARTS = ("vertical", "length", "horizontal")
SMOOTH_POINTS = 16


class Signal(NamedTuple):
    part: str  # "column", or one of PARTS.
    sensor: str  # Empty for a column that belongs to no triad.
    place: str


class ImuDescriptors(Descriptors):
    """Describes each column, and each triad's length and its parts along and across gravity.

    The last three stay the same however the sensor is worn.
    """

    steps = 6

    def __init__(self, recipe: Recipe, channels: tuple[str, ...]) -> None:
        super().__init__()
        size, self.triads = recipe.window_samples, triads(channels)
        signals = _signals(self.triads, len(channels))
        self.loose = [column for column, signal in enumerate(signals) if not signal.sensor]
        self.zero = nn.Buffer(torch.zeros(len(channels)))
        self.scale = nn.Buffer(torch.ones(len(channels)))
        self.upright = nn.Buffer(torch.zeros(len(signals), len(channels)))  # Gravity's direction in the first lesson.
        self.members = constant(3 * averages([list(triad.columns) for triad in self.triads], len(channels)))
        self.gravity = constant(_gravity(self.triads, len(channels)))
        # At rest, an accelerometer reads 1 along gravity.
        self.rest = constant([[float(signal[:2] == ("vertical", "acc"))] for signal in signals])
        self.sensitivity = 10 + 20 * self.rest

        self.detailed = sum(signal.sensor != "mag" for signal in signals) <= FEW_SIGNALS
        frequencies = min(size // 2, MOST_FREQUENCIES)
        filters = _filters(size, frequencies)
        self.filters, self.widths = constant(np.concatenate(filters).T), [len(rows) for rows in filters]
        self.bands = constant(bands(8 if self.detailed else 4, frequencies).T)
        self.segments = constant(segments(self.steps, size).T)
        self.average = constant(segments(1, size).T)
        self.lags = [int(np.clip(lag * recipe.rate_hz, at + 1, size // 3)) for at, lag in enumerate(LAGS_S)]
        self.roles = constant(averages(_roles(signals), len(signals)))
        self.step_size = 2 * len(self.roles)
        self.wanted = _wanted(signals, self.detailed, recipe.gesture)
        blocks = self._blocks(torch.zeros(1, size, len(channels)))[1]
        masks = [np.broadcast_to(mask, blocks[name].shape[1:]) for name, mask in self.wanted.items()]
        self.kept = torch.tensor(np.flatnonzero(np.concatenate(masks, 1)))

    def calibrate(self, windows: Tensor) -> None:
        samples = windows.flatten(0, 1)
        sizes = torch.ones_like(self.scale)
        for triad in self.triads:
            sizes[list(triad.columns)] = triad.typical or float(samples[:, triad.columns].norm(dim=1).mean())
        self.zero[self.loose] = samples.mean(0)[self.loose]
        sizes[self.loose] = (samples.std(0) + NOISE * self.zero.abs())[self.loose]
        self.scale.copy_(1 / torch.where(sizes > 1e-20, sizes, 1))
        usual = windows.mean(1).median(0).values * self.scale
        verticals = self.upright[len(usual) :][: len(self.triads)]
        verticals.copy_(functional.normalize(self.members * usual, dim=1))

    def forward(self, windows: Tensor) -> Tensor:
        timeline, blocks = self._blocks(windows)
        table = torch.cat([blocks[name] for name in self.wanted], 2)
        return joined(timeline.transpose(1, 2), table.flatten(1).index_select(1, self.kept))

    def _blocks(self, windows: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The timeline, and measures [windows, signals, values]. Measuring every signal alike takes the fewest
        operators, and at these sizes their number sets the cost."""
        signals = self._with_parts((windows.transpose(1, 2) - self.zero[:, None]) * self.scale[:, None])
        mean, tapered, trends, stretches, smooth, spectrum = torch.split(signals @ self.filters, self.widths, 2)
        change = signals - mean
        energy = change * change
        spread = (energy @ self.average + NOISE**2).sqrt()
        shape = change * (len(self.filters) ** -0.5 / spread)  # Of length 1.
        magnitude, step = shape.abs(), change[:, :, 1:] - change[:, :, :-1]
        timeline = [signed_root(self.roles @ stretches, 0.01), (self.roles @ energy @ self.segments + NOISE**2).log()]
        drift = ((tapered - self.rest) * self.sensitivity).tanh()  # Turning, or riding a lift.
        blocks = {
            "mean": mean,
            # Lying is far from upright whichever way the wearer rolls, which no linear measure of gravity can say.
            "tilt": (self.upright @ mean[:, : len(self.scale)] * 4 - 1.8).tanh(),
            "log spread": spread.log(),
            "root spread": spread.sqrt(),
            "bands": ((spectrum * spectrum) @ self.bands + NOISE**2 / 100).log(),
            "roughness": ((step * step).mean(2, keepdim=True) + NOISE**2).log(),
            "trends": trends,
            "drift": drift,
            "drift size": drift.abs(),
            "flatness": magnitude @ self.average.sqrt(),
            "correlation": shape @ shape.transpose(1, 2),
            "asymmetry": magnitude @ shape.transpose(1, 2),
            "extremes": signed_root(torch.cat([smooth.amax(2, True), smooth.amin(2, True)], 2), 0.003),
        }
        for name, lag in zip(("short lag", "long lag"), self.lags, strict=True):
            blocks[name] = shape[:, :, lag:] @ shape[:, :, :-lag].transpose(1, 2)
        return torch.cat(timeline, 1), blocks

    def _with_parts(self, columns: Tensor) -> Tensor:
        """[windows, signals, samples]: the columns, then each of PARTS for every triad."""
        if not self.triads:
            return columns
        up = self.gravity @ (columns @ self.average)
        vertical = self.members @ (columns * up) / (self.members @ (up * up) + NOISE**2).sqrt()
        square = self.members @ (columns * columns)
        across = ((square - vertical * vertical).abs() + NOISE**2).sqrt()
        return torch.cat([columns, vertical, square.sqrt(), across], 1)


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
        segments(ImuDescriptors.steps, size),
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


def _wanted(signals: Sequence[Signal], detailed: bool, gesture: bool) -> dict[str, NDArray[np.bool_]]:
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
