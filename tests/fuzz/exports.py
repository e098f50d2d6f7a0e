"""Any bytes are an export or refused, and a graph that passes the rules is plain to the onnx package too.

The first byte chooses what the rest stands for: the whole zip, or one file in it, with the checksums made right.
"""

from contextlib import contextmanager, suppress

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from msgspec import Raw, json

from editing.graphs import graph
from harstream import HarstreamError
from harstream.editing import graph_rules
from harstream.editing.validation import check_metadata
from harstream.store.archive import from_archive, to_archive
from harstream.store.bundle import MANIFEST, SERVING, Manifest, pack, seal
from harstream_models.head.statistics import ClassStatistics
from harstream_models.model import Model, ModelMetadata
from harstream_models.recipe import load_recipe
from store.folders import with_files, zipped

PARTS = ("zip", MANIFEST, *SERVING)


def small_bundle():
    metadata = ModelMetadata(
        recipe=load_recipe("imu"), channels=("acc_x (g)",), labels=("walking",), method="supervised"
    )
    head = ClassStatistics.empty(np.zeros(4)).for_labels(np.arange(1)).parts(metadata.recipe)["head"]
    model = graph("y = Constant <value = float {1}> ()", (metadata.recipe.window_samples, 1))
    version = Model(metadata, model.SerializeToString(), {"head": head})
    return pack(version, Manifest(metadata=metadata, change="train", created=0, lineage={"walking": 1}))


def seeds():
    bundle = small_bundle()
    parts = bundle.files | {"zip": to_archive(bundle), MANIFEST: json.encode(bundle.manifest)}
    return [bytes([place]) + parts[name] for place, name in enumerate(PARTS)]


@contextmanager
def checker(_folder):
    bundle = small_bundle()

    def check(data):
        part, content = PARTS[sum(data[:1]) % len(PARTS)], data[1:]
        if part == MANIFEST:
            content = zipped(bundle.files | {MANIFEST: seal(Raw(content))})
        elif part != "zip":
            content = to_archive(with_files(bundle, bundle.files | {part: content}))
        try:
            version = from_archive(content).version()
        except HarstreamError:
            return
        with suppress(ValueError, HarstreamError, DecodeError):
            check_metadata(version.metadata)
            graph_rules.check(version.graph)
            model = onnx.load_from_string(version.graph)
            attributes = [attribute for node in model.graph.node for attribute in node.attribute]
            assert all(node.domain in ("", "ai.onnx") for node in model.graph.node)
            assert not any(attribute.HasField("g") or attribute.t.external_data for attribute in attributes)
            assert not any(tensor.external_data for tensor in model.graph.initializer)

    yield check
