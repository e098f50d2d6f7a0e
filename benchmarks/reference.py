"""The yardstick: a network with the shape and size that ConSense has on WiAR, 3.3 million parameters."""

import io
import time
import warnings
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import onnxruntime
import torch
from torch import nn

STEPS, CHANNELS, CLASSES = 270, 90, 16


class Reference(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attend = nn.MultiheadAttention(CHANNELS, 9, batch_first=True)
        self.dense = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise((STEPS, *[4 * STEPS] * 3, STEPS)))
        self.convolve, self.decide = nn.Conv1d(CHANNELS, 256, 10), nn.Linear(256, CLASSES)

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        hidden = series = (windows + self.attend(windows, windows, windows, need_weights=False)[0]).transpose(1, 2)
        for layer in self.dense[:-1]:
            hidden = layer(hidden).relu()
        return self.decide(self.convolve(series + self.dense[-1](hidden)).amax(-1))


def runner(window: np.ndarray) -> Callable[[], object]:
    """Runs it on one window, in ONNX Runtime on one thread."""
    graph, options = io.BytesIO(), onnxruntime.SessionOptions()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(Reference().eval(), (torch.tensor(window),), graph, input_names=["x"], dynamo=False)
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.getvalue(), options)
    return lambda: session.run(None, {"x": window})


def training_s(windows: np.ndarray, classes: np.ndarray) -> float:
    """Fifty epochs in batches of 16, as ConSense's authors train, on one thread."""
    torch.set_num_threads(1)
    network, inputs, targets = Reference(), torch.tensor(windows), torch.tensor(classes)
    optimiser, start = torch.optim.Adam(network.parameters(), 1e-3, fused=True), time.perf_counter()
    for _ in range(50):
        for batch in torch.randperm(len(inputs)).split(16):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(inputs[batch]), targets[batch]).backward()
            optimiser.step()
    return time.perf_counter() - start
