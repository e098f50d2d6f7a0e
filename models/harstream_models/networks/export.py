"""From a torch network to the graph that is served: exported once, then only its weights are replaced."""

import importlib
import io
import warnings

import numpy as np
import onnx
import torch
from torch import nn

from harstream_models.networks import network_row
from harstream_models.recipe import Recipe
from harstream_models.runtime import INPUT, OUTPUT, Extractor
from harstream_models.version import Arrays, Floats

OPSET = 18
TOLERANCE = 5e-3


def build(recipe: Recipe, channels: tuple[str, ...], weights: Arrays | None = None) -> nn.Module:
    """The recipe's network, with seeded or stored weights."""
    torch.manual_seed(recipe.seed)
    module = importlib.import_module(f"harstream_models.networks.{network_row(recipe).module}")
    network: nn.Module = module.Network(recipe, channels)
    if weights is not None:
        network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return network.eval()


def weights_of(network: nn.Module) -> Arrays:
    return {name: tensor.numpy().copy() for name, tensor in network.state_dict().items()}


def export(network: nn.Module, recipe: Recipe, channels: tuple[str, ...]) -> bytes:
    """A graph in which every weight keeps its name. The runtime folds constants when it loads the graph."""
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter takes a tenth of the time of the default one, and a first lesson waits for it.
        torch.onnx.export(
            network.eval(),
            (torch.zeros(2, recipe.window_samples, len(channels)),),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            do_constant_folding=False,
            keep_initializers_as_inputs=True,  # Or else weights that happen to be equal are merged.
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_axes={INPUT: {0: "count"}, OUTPUT: {0: "count"}},
        )
    model = onnx.load_from_string(file.getvalue())
    del model.graph.input[1:]
    return bytes(model.SerializeToString())


def with_weights(graph: bytes, network: nn.Module) -> bytes:
    model, weights = onnx.load_from_string(graph), weights_of(network)
    for tensor in model.graph.initializer:
        if tensor.name in weights:
            tensor.CopyFrom(onnx.numpy_helper.from_array(weights[tensor.name], tensor.name))
    return bytes(model.SerializeToString())


def check(graph: bytes, network: nn.Module, windows: Floats) -> None:
    """Refuses a graph that does not compute what was trained."""
    with torch.no_grad():
        expected = network.eval()(torch.from_numpy(windows)).numpy()
    error = np.abs(Extractor(graph)(windows) - expected) / (1 + np.abs(expected))
    if not error.mean() <= TOLERANCE:
        raise RuntimeError(f"the exported graph differs from the network by {error.mean():.2g}")
