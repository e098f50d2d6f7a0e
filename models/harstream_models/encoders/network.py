"""Features and an encoder as one graph. The encoder is exported once; after that only its weights are replaced."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import onnx
import torch
from onnx.helper import make_node
from torch import Tensor, nn

from harstream_common.schema import schema_of
from harstream_models import ModelError
from harstream_models.classifier import GraphRunner
from harstream_models.encoders.base import Inputs, one_thread
from harstream_models.features.extractors import FeatureGraph, calibrated, compiled, extractor_for
from harstream_models.features.graph import COUNT, OPSET, declared
from harstream_models.head.traits import FeatureTraits
from harstream_models.model import INPUT, OUTPUT, Arrays, Floats, Model, prefixed, under
from harstream_models.plugins import ATTENTION, ENCODERS, NO_ENCODER
from harstream_models.recipe import Recipe
from harstream_models.training.dataset import Examples

TOLERANCE = 5e-3
ROWS_AT_ONCE = 512
CALIBRATION = "describe."  # In a model's part "network", the features' calibration has names with this prefix.


@dataclass(frozen=True, eq=False)
class Network:
    """The encoder that a recipe names, in the graph that serves it."""

    recipe: Recipe
    graph: bytes  # It holds the weights that the encoder had when the network was made.
    encoder: nn.Module
    fixed: int  # So many of the graph's outputs are the encoder's inputs. 0 if the encoder reads samples.
    calibration: Arrays
    traits: FeatureTraits | None = None  # Of the fixed features of a new network.

    @classmethod
    def new(cls, examples: Examples) -> Self:
        """With seeded weights, on features that are calibrated on the examples."""
        recipe, channels = examples.recipe, examples.lesson.channels
        if not _encoder_class(recipe).reads_samples:
            return cls.on(calibrated(recipe, channels, examples.sample()), recipe)
        inputs = Inputs((recipe.window_samples, len(channels)))
        with ENCODERS.blaming(recipe.network):
            encoder = _seeded(recipe, inputs)
            return cls(recipe, bytes(exported(encoder, inputs.shape).SerializeToString()), encoder, 0, {})

    @classmethod
    def on(cls, features: FeatureGraph, recipe: Recipe) -> Self:
        with ENCODERS.blaming(recipe.network):
            encoder = _seeded(recipe, Inputs((features.size,), features.timeline))
            return cls(recipe, joined(features, encoder), encoder, features.size, features.calibration, features.traits)

    @classmethod
    def restored(cls, model: Model) -> Self:
        recipe, part = model.metadata.recipe, model.arrays["network"]
        inputs = _stored_inputs(model)
        with ENCODERS.blaming(recipe.network):
            encoder = _seeded(recipe, inputs)
            load_weights(encoder, {name: array for name, array in part.items() if not name.startswith(CALIBRATION)})
        fixed = 0 if _encoder_class(recipe).reads_samples else inputs.shape[0]
        return cls(recipe, model.graph, encoder, fixed, under(CALIBRATION, part))

    def inputs(self, windows: Floats) -> Tensor:
        """What the encoder reads of these windows."""
        return torch.from_numpy(GraphRunner(self.graph)(windows)[:, : self.fixed] if self.fixed else windows)

    def parts(self) -> dict[str, Arrays]:
        return {"network": prefixed(CALIBRATION, self.calibration) | weights_of(self.encoder)}

    def trained_graph(self, examples: Examples) -> bytes:
        """The graph with the encoder's present weights, checked against the encoder on a few of the examples."""
        model, weights = onnx.load_from_string(self.graph), weights_of(self.encoder)
        for tensor in model.graph.initializer:
            if tensor.name in weights:
                tensor.CopyFrom(onnx.numpy_helper.from_array(weights[tensor.name], tensor.name))
        graph, windows = bytes(model.SerializeToString()), examples.sample(4)
        served = GraphRunner(graph)(windows)
        with ENCODERS.blaming(self.recipe.network):
            check(served[:, self.fixed :], self.encoder, served[:, : self.fixed] if self.fixed else windows)
        return graph


def exported(encoder: nn.Module, shape: tuple[int, ...]) -> onnx.ModelProto:
    """A graph in which every weight keeps its name. The runtime folds constants when it loads the graph."""
    file, example = io.BytesIO(), torch.zeros(2, *shape)
    if (outputs := encoder.eval()(example)).ndim != 2 or len(outputs) != len(example):
        raise ValueError(f"it must give [windows, outputs], and gives {list(outputs.shape)} for 2 windows")
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter takes a tenth of the time of the default one, and a first lesson waits for it.
        torch.onnx.export(
            encoder,
            (example,),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            do_constant_folding=False,
            keep_initializers_as_inputs=True,  # Otherwise weights that happen to be equal are merged.
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_axes={INPUT: {0: COUNT}, OUTPUT: {0: COUNT}},
        )
    model = onnx.load_from_string(file.getvalue())
    del model.graph.input[1:]
    model.graph.output[0].CopyFrom(declared(OUTPUT, tuple(outputs.shape)))
    return model


def joined(features: FeatureGraph, encoder: nn.Module, private: int = 0) -> bytes:
    """A graph that gives the features, followed by the encoder's outputs.

    With `private`, the last so many features are all that the encoder reads, and the graph does not give them.
    """
    model, learned = onnx.load_from_string(features.graph), exported(encoder, (private or features.size,)).graph
    graph, served = model.graph, features.size - private
    _rename(graph, {OUTPUT: "fixed:all"})
    _rename(learned, {INPUT: "fixed:private" if private else "fixed:all", OUTPUT: "encoder:outputs"})
    if private:
        graph.initializer.append(onnx.numpy_helper.from_array(np.array([served, private], np.int64), "fixed:sizes"))
        graph.node.append(make_node("Split", ["fixed:all", "fixed:sizes"], ["fixed:served", "fixed:private"], axis=1))
    both = make_node("Concat", ["fixed:served" if private else "fixed:all", "encoder:outputs"], [OUTPUT], axis=1)
    graph.node.extend([*learned.node, both])
    graph.initializer.extend(learned.initializer)
    graph.output[0].CopyFrom(declared(OUTPUT, (1, served + learned.output[0].type.tensor_type.shape.dim[1].dim_value)))
    return bytes(model.SerializeToString())


def check(outputs: Floats, encoder: nn.Module, inputs: Floats) -> None:
    """Refuses a graph whose `outputs` are not what the trained encoder makes of the `inputs`."""
    expected = on_arrays(encoder.eval())(inputs)
    if not (error := np.mean(np.abs(outputs - expected) / (1 + np.abs(expected)))) <= TOLERANCE:
        raise RuntimeError(f"the exported graph differs from the encoder by {error:.2g}")


def on_arrays(function: Callable[[Tensor], Tensor]) -> Callable[[Floats], Floats]:
    """It takes some rows at a time, so that the layers' outputs stay in the cache."""

    def call(rows: Floats) -> Floats:
        with torch.no_grad(), one_thread():
            return torch.cat([function(some) for some in torch.split(torch.from_numpy(rows), ROWS_AT_ONCE)]).numpy()

    return call


def weights_of(encoder: nn.Module) -> Arrays:
    return {name: tensor.numpy().copy() for name, tensor in encoder.state_dict().items()}


def load_weights(encoder: nn.Module, weights: Arrays) -> None:
    encoder.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})


def _encoder_class(recipe: Recipe) -> Any:
    if recipe.network == NO_ENCODER:
        raise ModelError(
            "this method trains an encoder, and the model can have none: its recipe says so, or it was made with "
            "plug-ins and then imported; use `--method closed-form`"
        )
    found = ENCODERS.load(recipe.network)
    with ENCODERS.blaming(recipe.network):
        if nn.Module not in getattr(found, "__mro__", ()):
            raise TypeError("it is not a subclass of torch.nn.Module")
        if missing := [member for member in ("reads_samples", "calibrate") if not hasattr(found, member)]:
            raise TypeError(f"it lacks {' and '.join(missing)}; see harstream_models.encoders.base.Encoder")
    return found


def _seeded(recipe: Recipe, inputs: Inputs) -> nn.Module:
    build = _encoder_class(recipe)
    torch.manual_seed(recipe.seed)
    encoder: nn.Module = build(recipe, inputs)
    return encoder.eval()


def _stored_inputs(model: Model) -> Inputs:
    recipe, channels, part = model.metadata.recipe, model.metadata.channels, model.arrays["network"]
    windows = recipe.window_samples, len(channels)
    if _encoder_class(recipe).reads_samples:
        return Inputs(windows)
    extractor = extractor_for(recipe, schema_of(channels))
    if recipe.network == ATTENTION:
        # The weights tell the sizes, since the graph may be from a release that found fewer triads in these channels.
        return Inputs(part["centre"].shape, (extractor.timeline[0], len(part["embed.weight"])))
    return Inputs((compiled(extractor, under(CALIBRATION, part), windows).size,), extractor.timeline)


def _rename(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    for node in graph.node:
        for values in (node.input, node.output):
            values[:] = [names.get(name, name) for name in values]
