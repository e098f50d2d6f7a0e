"""Checks an imported model, which anybody may have made, before it is stored or served."""

import time
from collections import defaultdict
from typing import Any

import numpy as np
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from harstream import limits, names
from harstream.errors import HarstreamError
from harstream.windows.timeline import Timeline
from harstream_models.classifier import Classifier
from harstream_models.version import Version

# Field numbers of onnx.proto. Reading them with protobuf alone spares a serving box the onnx package.
MODEL_GRAPH, MODEL_FUNCTIONS = 7, 25
GRAPH_NODES, GRAPH_TENSORS, GRAPH_SPARSE = 1, 5, 15
NODE_ATTRIBUTES, NODE_DOMAIN = 5, 7
ATTRIBUTE_TENSORS, ATTRIBUTE_GRAPHS_AND_SPARSE = (5, 10), (6, 11, 22, 23)
TENSOR_EXTERNAL_DATA = 13


def vet(version: Version) -> None:
    card = version.card
    try:
        if len(card.labels) > limits.LABELS or len({label.casefold() for label in card.labels}) < len(card.labels):
            raise ValueError("it has too many labels, or one label twice")
        if any(names.label(label) != label for label in card.labels):
            raise ValueError("a label is not in its plain form")
        Timeline(card.recipe, card.channels)
        _check_graph(version.graph)
        _try_out(version)
    except Exception as error:  # ONNX Runtime's errors have no common base.
        raise HarstreamError("bad_input", f"the model is refused: {error}") from None


def _check_graph(model: bytes) -> None:
    top = _fields(model)
    graph = _fields(b"".join(top[MODEL_GRAPH]))  # Protobuf merges a message that is given twice.
    nodes = [_fields(node) for node in graph[GRAPH_NODES]]
    attributes = [_fields(attribute) for node in nodes for attribute in node[NODE_ATTRIBUTES]]
    tensors = graph[GRAPH_TENSORS] + [t for fields in attributes for key in ATTRIBUTE_TENSORS for t in fields[key]]
    if top[MODEL_FUNCTIONS] or any(domain not in (b"", b"ai.onnx") for node in nodes for domain in node[NODE_DOMAIN]):
        raise ValueError("its graph uses custom operators")
    if graph[GRAPH_SPARSE] or any(fields[key] for fields in attributes for key in ATTRIBUTE_GRAPHS_AND_SPARSE):
        raise ValueError("its graph has loops, branches or sparse tensors")
    if any(_fields(tensor)[TENSOR_EXTERNAL_DATA] for tensor in tensors):
        raise ValueError("its graph refers to external data")


def _fields(message: bytes) -> defaultdict[int, list[Any]]:
    found = defaultdict(list)
    try:
        for field in UnknownFieldSet(Empty.FromString(message)):
            found[field.field_number].append(field.data)
    except DecodeError:
        raise ValueError("its graph is not ONNX") from None
    return found


def _try_out(version: Version) -> None:
    card = version.card
    classifier = Classifier(card, version.graph, version.arrays["head"])
    for count in (1, 3):
        noise = np.random.default_rng(0).normal(size=(count, card.recipe.window_samples, len(card.channels)))
        started = time.process_time()
        probabilities = classifier.classify(noise.astype(np.float32)).probabilities
        if time.process_time() - started > count * limits.WINDOW_RUN_S:
            raise ValueError(f"one window takes it more than {limits.WINDOW_RUN_S} s")
        if probabilities.shape != (count, len(card.labels)) or not np.isfinite(probabilities).all():
            raise ValueError("it does not give one finite probability for each label")
