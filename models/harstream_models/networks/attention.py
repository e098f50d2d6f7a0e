"""ConSense's network, on descriptors: Gaussian range encoding, self-attention with prefixes, and an MLP."""

import torch
from torch import Tensor, nn

from harstream_models.networks.mixed import descriptors_for
from harstream_models.recipe import Recipe

WIDTH, HEADS, GAUSSIANS = 16, 2, 10
PREFIX_WIDTH, MOST_PREFIXES = 2, 16
HIDDEN, OUTPUTS = 48, 16


class Dense(nn.Module):
    """A linear layer with a column for each neuron."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, outputs) / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, values: Tensor) -> Tensor:
        return values @ self.weight + self.bias


class GaussianRanges(nn.Module):
    """Each position gets a mix of learned vectors, weighted by learned Gaussians over time."""

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.positions = torch.linspace(0, 1, steps)[:, None]
        self.centres = nn.Parameter(torch.linspace(0, 1, GAUSSIANS))
        self.log_widths = nn.Parameter(torch.full((GAUSSIANS,), -2.0))
        self.vectors = nn.Parameter(torch.randn(GAUSSIANS, WIDTH))

    def forward(self) -> Tensor:
        distance = (self.positions - self.centres) / self.log_widths.exp()
        return (-distance * distance / 2 - self.log_widths).softmax(1) @ self.vectors


class Attention(nn.Module):
    """Added to K and V, all tasks' adapters are one wide adapter. Its room is fixed, so the graph never grows."""

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps = steps
        self.queries = nn.Parameter(torch.randn(WIDTH, WIDTH) / WIDTH**0.5)
        self.keys_values = nn.Parameter(torch.randn(WIDTH, 2 * WIDTH) / WIDTH**0.5)
        self.down = nn.Parameter(torch.randn(WIDTH, PREFIX_WIDTH * MOST_PREFIXES) / WIDTH**0.5)
        self.up = nn.Parameter(torch.zeros(PREFIX_WIDTH * MOST_PREFIXES, 2 * WIDTH))  # Unused room adds nothing.

    def forward(self, tokens: Tensor) -> Tensor:
        size = WIDTH // HEADS
        queries = (tokens @ (self.queries / size**0.5)).reshape(-1, self.steps, HEADS, size).transpose(1, 2)
        keys_values = tokens @ self.keys_values + (tokens @ self.down).tanh() @ self.up
        keys, values = keys_values.reshape(-1, self.steps, 2 * HEADS, size).transpose(1, 2).chunk(2, 1)
        mixed: Tensor = (queries @ keys.transpose(2, 3)).softmax(3) @ values
        return tokens + mixed.transpose(1, 2).reshape(-1, self.steps, WIDTH)


class Network(nn.Module):
    """Its features are the descriptors, followed by OUTPUTS learned ones that depend on the descriptors alone.

    So made-up descriptors can stand in for the windows of old labels.
    """

    def __init__(self, recipe: Recipe, channels: tuple[str, ...]) -> None:
        super().__init__()
        self.describe = descriptors_for(recipe, channels)
        self.size: int = self.describe(torch.zeros(1, recipe.window_samples, len(channels))).shape[1]
        self.centre = nn.Buffer(torch.zeros(self.size))
        self.scale = nn.Buffer(torch.ones(self.size))
        self.embed = Dense(self.describe.step_size, WIDTH)
        self.ranges = GaussianRanges(self.describe.steps)
        self.attention = Attention(self.describe.steps)
        self.hidden = Dense(WIDTH + self.size, HIDDEN)
        self.output = Dense(HIDDEN, OUTPUTS)

    def forward(self, windows: Tensor) -> Tensor:
        descriptors = self.describe(windows)
        return torch.cat([descriptors, self.activations(descriptors)[-1]], 1)

    def activations(self, descriptors: Tensor) -> tuple[Tensor, Tensor]:
        """Of the MLP's two layers."""
        inputs = self.standardised(descriptors)
        hidden = self.hidden(torch.cat([self.attend(self.timeline(inputs)).mean(1), inputs], 1)).relu()
        return hidden, self.output(hidden)

    def standardised(self, descriptors: Tensor) -> Tensor:
        """Squashed, because a later lesson can lie far outside the first."""
        return ((descriptors - self.centre) * self.scale).tanh()

    def timeline(self, inputs: Tensor) -> Tensor:
        steps, size = self.describe.steps, self.describe.step_size
        return inputs[:, : steps * size].reshape(-1, steps, size)

    def attend(self, timeline: Tensor) -> Tensor:
        tokens: Tensor = self.attention(timeline @ self.embed.weight + (self.embed.bias + self.ranges()))
        return tokens
