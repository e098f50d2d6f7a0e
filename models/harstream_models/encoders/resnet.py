"""ResNet1D: eight residual blocks on the samples themselves, with no fixed features."""

import torch
from torch import Tensor, nn

from harstream_models.encoders.base import Inputs
from harstream_models.recipe import Recipe

STAGES = 4
KNEE = 8.0  # In standard deviations. Past it values grow as their root: a later lesson can lie far outside the first.


def _convolution(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv1d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm1d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            _convolution(inputs, outputs, 3, stride), nn.ReLU(), _convolution(outputs, outputs, 3, 1)
        )
        self.shortcut = nn.Identity() if stride == 1 else _convolution(inputs, outputs, 1, stride)

    def forward(self, values: Tensor) -> Tensor:
        return torch.relu(self.residual(values) + self.shortcut(values))


class ResNet(nn.Module):
    reads_samples = True
    width = 64  # Channels of the first stage.

    def __init__(self, recipe: Recipe, inputs: Inputs) -> None:
        super().__init__()
        channels, width = inputs.shape[1], self.width
        self.changes_only = recipe.sensor.level_misleads
        self.zero = nn.Buffer(torch.zeros(channels))
        self.scale = nn.Buffer(torch.ones(channels))
        layers = [_convolution(channels, width, 7, 2), nn.ReLU(), nn.MaxPool1d(3, 2, 1)]
        for stage in range(STAGES):
            stride = 2 if stage else 1
            layers += [Block(width, width * stride, stride), Block(width * stride, width * stride, 1)]
            width *= stride
        self.layers = nn.Sequential(*layers)

    def calibrate(self, windows: Tensor) -> None:
        samples = self._levelled(windows).flatten(0, 1)
        self.zero.copy_(samples.mean(0))
        spread = samples.std(0) + 1e-4 * self.zero.abs()
        self.scale.copy_(1 / torch.where(spread > 1e-20, spread, 1))

    def forward(self, windows: Tensor) -> Tensor:
        values = (self._levelled(windows) - self.zero) * self.scale
        maps: Tensor = self.layers((values / (1 + values.abs() / KNEE).sqrt()).transpose(1, 2))
        return maps.mean(2)

    def _levelled(self, windows: Tensor) -> Tensor:
        return windows - windows.mean(1, keepdim=True) if self.changes_only else windows


class SlimResNet(ResNet):
    width = 16
