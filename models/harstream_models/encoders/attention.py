"""ConSense's encoder, on features: Gaussian range encoding, self-attention with prefixes, and an MLP."""

import torch
from torch import Tensor, nn

from harstream_models.encoders.base import Inputs, Standardiser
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
    """Prefixes are added to K and V, so all tasks' together are one adapter of fixed width, and the graph never grows.

    Each weight has a leading axis of heads. They are joined into one matrix, which the runtime does once, as it loads.
    """

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps = steps
        size, room = WIDTH // HEADS, PREFIX_WIDTH * MOST_PREFIXES
        self.queries, self.keys, self.values = (
            nn.Parameter(torch.randn(HEADS, WIDTH, size) / WIDTH**0.5) for _ in range(3)
        )
        self.down = nn.Parameter(torch.randn(WIDTH, room) / WIDTH**0.5)
        # These start at zero, so that an unused prefix adds nothing.
        self.up_keys, self.up_values = (nn.Parameter(torch.zeros(HEADS, room, size)) for _ in range(2))

    def forward(self, tokens: Tensor) -> Tensor:
        """[windows, 1, steps, WIDTH] to [windows, heads, steps, WIDTH / heads]."""
        own = torch.cat([self.queries * (HEADS / WIDTH) ** 0.5, self.keys, self.values])
        prefixes = torch.cat([torch.zeros_like(self.up_keys), self.up_keys, self.up_values])
        weights = torch.cat([own, prefixes], 1).transpose(0, 1).flatten(1)
        projected = torch.cat([tokens, (tokens @ self.down).tanh()], 3) @ weights
        by_head = projected.reshape(-1, self.steps, 3 * HEADS, WIDTH // HEADS).transpose(1, 2)
        queries, keys, values = torch.split(by_head, HEADS, 1)
        mixed: Tensor = (queries @ keys.transpose(2, 3)).softmax(3) @ values
        return mixed

    def prefix(self, number: int) -> dict[Tensor, Tensor]:
        """Masks that select one task's adapter. Past the last, they select nothing."""
        own = torch.arange(PREFIX_WIDTH * MOST_PREFIXES) // PREFIX_WIDTH == number
        return {self.down: own, self.up_keys: own[:, None], self.up_values: own[:, None]}

    def prefixes_used(self) -> int:
        used = self.up_values.reshape(HEADS, MOST_PREFIXES, -1).any(2).any(0)
        return int(used.sum())


class AttentionEncoder(Standardiser):
    """Its outputs depend on the features alone, so synthetic features can stand in for the windows of old labels."""

    reads_samples = False
    least_spread = 0.3

    def __init__(self, recipe: Recipe, inputs: Inputs) -> None:
        (size,), (self.steps, self.step_size) = inputs
        super().__init__(size)
        self.embed = Dense(self.step_size, WIDTH)
        self.ranges = GaussianRanges(self.steps)
        self.attention = Attention(self.steps)
        self.hidden = Dense(WIDTH + size, HIDDEN)
        self.output = Dense(HIDDEN, OUTPUTS)

    def calibrate(self, rows: Tensor) -> None:
        """Rounds coarsely, or these buffers would hold the first label's statistics after it is forgotten."""
        self.centre.copy_((2 * rows.mean(0)).round() / 2)
        self.scale.copy_(0.5 / self.spread(rows).log2().round().exp2())

    def forward(self, rows: Tensor) -> Tensor:
        return self.activations(rows)[-1]

    def activations(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs of the MLP's two layers."""
        inputs = self.squashed(rows)
        attended = self.attend(self.timeline(inputs)).mean(2).flatten(1)
        hidden = self.hidden(torch.cat([attended, inputs], 1)).relu()
        return hidden, self.output(hidden)

    def timeline(self, inputs: Tensor) -> Tensor:
        return inputs[:, : self.steps * self.step_size].reshape(-1, 1, self.steps, self.step_size)

    def attend(self, timeline: Tensor) -> Tensor:
        attended: Tensor = self.attention(timeline @ self.embed.weight + (self.embed.bias + self.ranges()))
        return attended
