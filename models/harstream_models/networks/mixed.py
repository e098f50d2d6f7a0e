"""Descriptors for whatever a stream holds. In a fused one, each CSI receiver is described apart from all else."""

import re

import torch
from torch import Tensor, nn

from harstream_models.networks.csi import CsiDescriptors
from harstream_models.networks.imu import ImuDescriptors
from harstream_models.networks.signals import Descriptors
from harstream_models.recipe import Recipe

_RECEIVER = re.compile(r"(?P<prefix>.+_)(?:rx\d+_tx\d+_tone-?\d+ \(dB\)|rssi \(dBm\))")


def descriptors_for(recipe: Recipe, channels: tuple[str, ...]) -> Descriptors:
    prefixes = [(match := _RECEIVER.fullmatch(name)) and match["prefix"] for name in channels]
    receivers = {prefix for prefix, name in zip(prefixes, channels, strict=True) if prefix and "_tone" in name}
    if recipe.kind == "table" or not receivers:
        return (CsiDescriptors if recipe.kind == "csi" else ImuDescriptors)(recipe, channels)
    groups: dict[str | None, list[int]] = {}
    for column, prefix in enumerate(prefixes):
        groups.setdefault(prefix if prefix in receivers else None, []).append(column)
    return MixedDescriptors(recipe, channels, groups)


class MixedDescriptors(Descriptors):
    """Each part's descriptors side by side, so the timeline is the first's. No feature depends on two receivers."""

    def __init__(self, recipe: Recipe, channels: tuple[str, ...], groups: dict[str | None, list[int]]) -> None:
        super().__init__()
        self.columns = [torch.tensor(columns) for columns in groups.values()]
        self.each: list[Descriptors] = [
            CsiDescriptors(recipe, tuple(channels[column].removeprefix(receiver) for column in columns))
            if receiver
            else ImuDescriptors(recipe, tuple(channels[column] for column in columns))
            for receiver, columns in groups.items()
        ]
        self.parts = nn.ModuleList(self.each)
        self.steps, self.step_size = self.each[0].steps, self.each[0].step_size

    def calibrate(self, windows: Tensor) -> None:
        for part, columns in zip(self.each, self.columns, strict=True):
            part.calibrate(windows[:, :, columns])

    def forward(self, windows: Tensor) -> Tensor:
        return torch.cat([part(windows[:, :, own]) for part, own in zip(self.each, self.columns, strict=True)], 1)
