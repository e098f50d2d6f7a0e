"""Cosmo's encoder: a small network for each modality, fused by quality-guided attention."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from harstream_models.encoders.base import Standardiser

HIDDEN, WIDTH = 64, 16


class Fusion(nn.Module):
    """Takes the modalities' features side by side."""

    def __init__(self, sizes: Sequence[int], *, alike: bool, quality_share: float) -> None:
        super().__init__()
        self.sizes, self.alike, self.quality_share = list(sizes), alike, quality_share
        self.outputs = WIDTH if alike else WIDTH * len(sizes)
        self.standardise = Standardiser(sum(sizes))
        self.encoders = nn.ModuleList(
            nn.Sequential(nn.Linear(size, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, WIDTH)) for size in sizes
        )
        self.attention = nn.Linear(WIDTH, WIDTH)
        self.quality = nn.Buffer(torch.full((len(sizes),), 1 / len(sizes)))
        nn.init.zeros_(self.attention.weight)
        nn.init.zeros_(self.attention.bias)

    def forward(self, features: Tensor) -> Tensor:
        return self.fuse(self.encode(self.standardise(features)))

    def encode(self, inputs: Tensor) -> Tensor:
        """[rows, modalities, WIDTH], each of length 1: a weight means nothing if an encoder can outgrow it."""
        codes = [encoder(part) for encoder, part in zip(self.encoders, torch.split(inputs, self.sizes, 1), strict=True)]
        return functional.normalize(torch.stack(codes, 1), dim=2)

    def weights(self, codes: Tensor) -> Tensor:
        """Beta [rows, modalities]. Both terms sum to 1, so their mix does too."""
        attended: Tensor = (self.attention(codes).tanh() * codes).sum(2).softmax(1)
        return (1 - self.quality_share) * attended + self.quality_share * self.quality

    def fuse(self, codes: Tensor) -> Tensor:
        weighted = self.weights(codes).unsqueeze(2) * codes
        return weighted.sum(1) if self.alike else weighted.flatten(1)
