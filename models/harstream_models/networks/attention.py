"""ConSense's network, on descriptors: Gaussian range encoding, self-attention with prefixes, and an MLP."""

import torch
from torch import Tensor, nn

from harstream_models.networks.mixed import descriptors_for
from harstream_models.recipe import Recipe

WIDTH, HEADS, GAUSSIANS = 16, 2, 10
PREFIX_WIDTH, MOST_PREFIXES = 2, 16
HIDDEN, OUTPUTS = 48, 16
LEAST_SPREAD = 0.3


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
    """Added to K and V, all tasks' adapters are one wide adapter. Its room is fixed, so the graph never grows.

    Each weight has a leading axis of heads, which spares the graph all reshaping.
    """

    def __init__(self) -> None:
        super().__init__()
        size, room = WIDTH // HEADS, PREFIX_WIDTH * MOST_PREFIXES
        self.queries, self.keys, self.values = (
            nn.Parameter(torch.randn(HEADS, WIDTH, size) / WIDTH**0.5) for _ in range(3)
        )
        self.down = nn.Parameter(torch.randn(WIDTH, room) / WIDTH**0.5)
        # Unused room adds nothing.
        self.up_keys, self.up_values = (nn.Parameter(torch.zeros(HEADS, room, size)) for _ in range(2))

    def forward(self, tokens: Tensor) -> Tensor:
        """[windows, 1, steps, WIDTH] to [windows, heads, steps, WIDTH / heads]."""
        adapter = (tokens @ self.down).tanh()
        keys = tokens @ self.keys + adapter @ self.up_keys
        values = tokens @ self.values + adapter @ self.up_values
        queries = tokens @ (self.queries * (HEADS / WIDTH) ** 0.5)
        mixed: Tensor = (queries @ keys.transpose(2, 3)).softmax(3) @ values
        return mixed

    def prefix(self, number: int) -> dict[Tensor, Tensor]:
        """Masks that select one task's adapter. Past the last, they select nothing."""
        own = torch.arange(PREFIX_WIDTH * MOST_PREFIXES) // PREFIX_WIDTH == number
        return {self.down: own, self.up_keys: own[:, None], self.up_values: own[:, None]}

    def prefixes_used(self) -> int:
        used = self.up_values.reshape(HEADS, MOST_PREFIXES, -1).any(2).any(0)
        return int(used.sum())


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
        self.attention = Attention()
        self.hidden = Dense(WIDTH + self.size, HIDDEN)
        self.output = Dense(HIDDEN, OUTPUTS)

    def calibrate(self, descriptors: Tensor) -> None:
        """Only roughly, or these arrays would hold the first label's statistics after it is forgotten."""
        self.centre.copy_((2 * descriptors.mean(0)).round() / 2)
        spread = ((descriptors - self.centre).square().mean(0) + LEAST_SPREAD**2).sqrt()
        self.scale.copy_(0.5 / spread.log2().round().exp2())

    def forward(self, windows: Tensor) -> Tensor:
        descriptors = self.describe(windows)
        return torch.cat([descriptors, self.activations(descriptors)[-1]], 1)

    def activations(self, descriptors: Tensor) -> tuple[Tensor, Tensor]:
        """Of the MLP's two layers."""
        inputs = self.standardised(descriptors)
        attended = self.attend(self.timeline(inputs)).mean(2).flatten(1)
        hidden = self.hidden(torch.cat([attended, inputs], 1)).relu()
        return hidden, self.output(hidden)

    def standardised(self, descriptors: Tensor) -> Tensor:
        """Squashed, because a later lesson can lie far outside the first."""
        return ((descriptors - self.centre) * self.scale).tanh()

    def timeline(self, inputs: Tensor) -> Tensor:
        steps, size = self.describe.steps, self.describe.step_size
        return inputs[:, : steps * size].reshape(-1, 1, steps, size)

    def attend(self, timeline: Tensor) -> Tensor:
        attended: Tensor = self.attention(timeline @ self.embed.weight + (self.embed.bias + self.ranges()))
        return attended
