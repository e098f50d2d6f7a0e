"""An encoder: one hidden layer on the features."""

import msgspec
from torch import nn

from harstream_models.encoders.base import Standardiser


class Mlp(nn.Module):
    reads_samples = False

    class Settings(msgspec.Struct):
        width: int = 8

    def __init__(self, recipe, inputs):
        super().__init__()
        # The table is named after the entry point, or after the class if the recipe gives an import path.
        settings = recipe.table(recipe.network.rpartition(":")[2], self.Settings)
        self.standardise, self.layer = Standardiser(inputs.shape[0]), nn.Linear(inputs.shape[0], settings.width)

    def calibrate(self, inputs):
        self.standardise.calibrate(inputs)

    def forward(self, inputs):
        return self.layer(self.standardise(inputs)).tanh()
