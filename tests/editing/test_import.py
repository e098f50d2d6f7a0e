"""An export may come from anybody."""

import pickle
import zipfile
from dataclasses import replace

import msgspec
import numpy as np
import onnx
import pytest

from editing.graphs import graph, number
from harness import eventually
from harstream import HarstreamError, limits
from harstream.editing import graph_rules
from harstream.editing.validation import check_metadata, validate
from harstream.store.archive import from_archive, to_archive
from harstream.store.bundle import GRAPH, MANIFEST, pack, seal
from harstream.store.folder import ModelFolder
from harstream_models.classifier import GraphRunner
from harstream_models.recipe import BUILT_IN, load_recipe
from store.folders import contents, with_files, zipped

WHOLE = "whole = Cast <to = 7> (x)\n flat = Constant <value = int64[1] {-1}> ()\n size = Reshape (whole, flat)\n"
SUM_OF_BIG = "big = ConstantOfShape (size)\n y = ReduceSum <keepdims = 0> (big)"
COUNT = "shape = Shape (windows)\n count = Slice (shape, zero, one)\n"


@pytest.fixture(scope="module")
def honest(trained):
    return ModelFolder(trained).required().bundle


def export(honest, **changes):
    version = replace(honest.version(), **changes)
    return to_archive(pack(version, msgspec.structs.replace(honest.manifest, metadata=version.metadata)))


def with_graph(honest, body, **recipe):
    metadata = honest.manifest.metadata
    metadata = msgspec.structs.replace(metadata, recipe=msgspec.structs.replace(metadata.recipe, **recipe))
    shape = metadata.recipe.window_samples, len(metadata.channels)
    width = GraphRunner(honest.files[GRAPH])(np.zeros((1, *shape))).shape[1]
    return export(honest, metadata=metadata, graph=graph(body, shape, width).SerializeToString())


def members_of(bundle):
    return bundle.files | {MANIFEST: seal(bundle.manifest)}


@pytest.mark.parametrize("name", ["../../index.json", "/etc/cron.d/x", "a/b.safetensors", "head.pkl", "graph.onnx\n"])
def test_a_name_that_is_a_path_is_refused_if_listed_and_never_read_if_not(honest, name):
    with pytest.raises(HarstreamError, match="not as this harstream writes it"):
        from_archive(zipped(members_of(with_files(honest, honest.files | {name: b"x"}))))
    assert from_archive(zipped(members_of(honest) | {name: b"x"})) == honest


def test_a_pickle_is_never_loaded(honest, tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "touched").touch, ()

    disguised = with_files(honest, honest.files | {"head.safetensors": pickle.dumps(Touch())})
    with pytest.raises(HarstreamError, match="cannot be read"):
        from_archive(to_archive(disguised)).version()
    assert not (tmp_path / "touched").exists()


def test_an_archive_cannot_unpack_to_more_than_it_says_or_than_the_limit(honest, monkeypatch):
    bomb = zipped({MANIFEST: seal(honest.manifest), GRAPH: bytes(4 << 20)}, zipfile.ZIP_DEFLATED)
    with pytest.raises(HarstreamError, match="not a sound"):
        from_archive(bomb.replace((4 << 20).to_bytes(4, "little"), (9).to_bytes(4, "little")))
    with pytest.raises(HarstreamError, match="compression"):
        from_archive(zipped({MANIFEST: b"{}"}, zipfile.ZIP_BZIP2))
    with pytest.raises(HarstreamError, match="at most 100 files"):
        from_archive(zipped(dict.fromkeys(map(str, range(101)), b"")))
    with pytest.raises(HarstreamError, match="manifest holds at most"):
        from_archive(zipped({MANIFEST: bytes(limits.MANIFEST_BYTES + 1)}))
    monkeypatch.setattr(limits, "PAYLOAD_BYTES", 3 << 20)
    with pytest.raises(HarstreamError, match="unpacks to at most 3 MB"):
        from_archive(bomb)


def external(tensor):
    tensor.external_data.add(key="location", value="secret.bin")


BROKEN_RULES = [
    ("custom operators", "y = com.microsoft.Gelu (x)", None),
    ("custom operators", "", lambda model: model.functions.add(name="Identity")),
    ("external data", "", lambda model: external(model.graph.initializer[0])),
    ("external data", "y = Constant <value = float {1}> ()", lambda m: external(m.graph.node[2].attribute[0].t)),
    ("loops", "y = Loop (one) <body = b (int64 i, bool c) => (bool c, float z) { z = Cast <to = 1> (i) }>", None),
    ("sparse", "", lambda model: model.graph.sparse_initializer.add(dims=[1 << 40])),
    ("random", "y = RandomUniform <shape = [1]> ()", None),
    ("out of order", f"{SUM_OF_BIG}\n{WHOLE}", None),
    ("cost of ConstantOfShape", WHOLE + SUM_OF_BIG, None),
    ("cost of Expand", WHOLE + "y = Expand (x, size)", None),
    ("cost of Slice", WHOLE + "y = Slice (x, zero, size)", None),
    ("cost of Range", WHOLE + "y = Range (zero, size, one)", None),
    ("cost of GRU", WHOLE + 'y = GRU (x, x, x, "", size)', None),
    ("cost of NonZero", "y = NonZero (x)", None),
    ("more than 20000 nodes", "", lambda model: model.graph.node.extend([onnx.NodeProto()] * limits.GRAPH_NODES)),
]


@pytest.mark.parametrize(("cause", "body", "edit"), BROKEN_RULES, ids=[cause for cause, *_ in BROKEN_RULES])
def test_a_graph_that_breaks_a_rule_is_refused_unrun(cause, body, edit):
    model = graph(body)
    if edit:
        edit(model)
    with pytest.raises(ValueError, match=cause):
        graph_rules.check(model.SerializeToString())


def test_a_graph_cannot_hide_behind_the_way_it_is_read():
    plain = graph().SerializeToString()
    graph_rules.check(plain)
    with pytest.raises(ValueError, match="larger than 64 MB"):
        graph_rules.check(bytes(limits.GRAPH_BYTES + 1))
    with pytest.raises(ValueError, match="custom operators"):  # Protobuf merges a message that is given twice.
        graph_rules.check(graph("y = com.microsoft.Gelu (x)").SerializeToString() + plain)
    with pytest.raises(ValueError, match="not ONNX"):  # Valid protobuf, which the runtime would read as a flatbuffer.
        graph_rules.check(b"\x12\x06..ORTM" + plain)


def test_every_operator_in_the_rules_is_a_standard_one():
    assert all(onnx.defs.has(name) for name in (*graph_rules.DATA_INPUTS, *graph_rules.RECURRENT))


HOSTILE_GRAPHS = {
    "divides them as whole numbers": WHOLE + "q = Div (one, whole)\n y = Cast <to = 1> (q)",
    "into text": "text = Cast <to = 8> (x)\n y = Cast <to = 1> (text)",
    # Terabytes, and only for a batch of 7 windows.
    "alloc|memory": COUNT
    + number("seven", 7)
    + number("huge", 1 << 40)
    + f"due = Equal (count, seven)\n size = Where (due, huge, one)\n {SUM_OF_BIG}",
    # 800 MB that only loading would ever touch.
    "memory|alloc": number("size", 200 << 20) + "big = ConstantOfShape (size)\n n = Size (big)\n y = Cast <to = 1> (n)",
    "running its graph takes too long": "size = Constant <value = int64[4] {1, 1, 3000, 3000}> ()\n"
    "big = Expand (x, size)\n p = MaxPool <kernel_shape = [1500, 1500]> (big)\n y = ReduceSum <keepdims = 0> (p)",
    "finite probability": "nothing = Sub (x, x)\n y = Div (nothing, nothing)",
}


@pytest.mark.parametrize("cause", HOSTILE_GRAPHS)
def test_the_trial_refuses_a_graph_that_would_crash_swell_or_stall_the_daemon(honest, cause):
    with pytest.raises(HarstreamError, match=f"the model is refused: .*({cause})"):
        validate(with_graph(honest, HOSTILE_GRAPHS[cause]))


def test_the_trial_refuses_a_graph_that_cannot_keep_up_with_its_own_hop(honest):
    """Two billion operations in 2.5 ms are beyond any one core."""
    square = "size = Constant <value = int64[3] {1, 1000, 1000}> ()\n cube = Unsqueeze (x, two)\n"
    body = square + "big = Expand (cube, size)\n p = MatMul (big, big)\n y = ReduceMean <keepdims = 0> (p)"
    hurried = {"rate_hz": 200, "hop_s": 0.005, "window_s": honest.manifest.metadata.recipe.window_samples / 200}
    with pytest.raises(HarstreamError, match=r"one window takes it more than 0\.0025 s"):
        validate(with_graph(honest, body, **hurried))


def test_the_trial_refuses_a_head_that_is_short_of_its_last_row(honest):
    arrays, count = honest.version().arrays, len(honest.manifest.metadata.labels)
    name = next(name for name, array in arrays["head"].items() if array.ndim == 2 and len(array) == count)
    with pytest.raises(HarstreamError, match="refused"):
        validate(export(honest, arrays=arrays | {"head": arrays["head"] | {name: arrays["head"][name][:-1]}}))


def test_the_trial_refuses_a_model_that_could_never_forget_or_learn(honest):
    with pytest.raises(HarstreamError, match="statistics are missing"):
        validate(export(honest, arrays={"head": honest.version().arrays["head"]}))


@pytest.mark.parametrize(
    ("cause", "metadata", "recipe"),
    [
        ("control character", {"labels": ("a\x1b[2J",)}, {}),
        ("reserved", {"labels": ("Unknown",)}, {}),
        ("one label twice", {"labels": ("a", "A")}, {}),
        ("more than 200 labels", {"labels": tuple(map(str, range(201)))}, {}),
        ("no channels", {"channels": ()}, {}),
        ("a window holds", {"channels": tuple(map(str, range(1 << 16)))}, {}),
        ("windows a second", {}, {"rate_hz": 1e6, "window_s": 1e-4}),
        ("windows a second", {}, {"rate_hz": 1000, "hop_s": 1e-3}),
        ("fills in gaps", {}, {"max_gap_s": 1e6}),
    ],
)
def test_metadata_that_would_flood_a_stream_or_steer_a_terminal_is_refused(honest, cause, metadata, recipe):
    hostile = msgspec.structs.replace(honest.manifest.metadata, recipe=load_recipe("imu", **recipe), **metadata)
    with pytest.raises((ValueError, HarstreamError), match=cause):
        check_metadata(hostile)


@pytest.mark.parametrize("recipe", BUILT_IN)
def test_no_built_in_recipe_is_past_a_limit(honest, recipe):
    channels = tuple(map(str, range(2000)))
    check_metadata(msgspec.structs.replace(honest.manifest.metadata, recipe=load_recipe(recipe), channels=channels))


def test_a_daemon_serves_on_through_a_refusal_and_through_a_graph_that_fails_on_some_data(
    daemon, sensor, model, honest
):
    before = contents(model)
    job = daemon.client.wait(daemon.client.import_model(with_graph(honest, WHOLE + SUM_OF_BIG)))
    assert (job.state, job.problem.code, contents(model)) == ("failed", "bad_input", before)
    assert daemon.windows(sensor, "walking", 8)[-1]["label"] == "walking"

    # The index is 0 for the trial's noise, and out of range for a real sensor's gravity.
    steady = "means = ReduceMean <keepdims = 0> (windows, one)\n top = ReduceMax (means, one)\n top2 = Add (top, top)\n"
    lurking = steady + "index = Cast <to = 7> (top2)\n y = GatherElements <axis = 1> (x, index)"
    assert daemon.client.wait(daemon.client.import_model(with_graph(honest, lurking))).state == "done"
    eventually(
        lambda: "try `rollback`" in (daemon.client.status().streams["wrist"].reason or ""),
        while_doing=lambda: sensor.show("walking", 2),
    )
    assert daemon.client.wait(daemon.client.rollback()).version == 1
    assert daemon.windows(sensor, "walking", 8)[-1]["label"] == "walking"


@pytest.mark.parametrize(("part", "name"), [("bearings", "vectors"), ("counter", "means"), ("traits", "weights")])
def test_an_array_that_lacks_a_column_is_refused(honest, part, name):
    arrays = honest.version().arrays
    with pytest.raises(HarstreamError, match="do not fit"):
        validate(export(honest, arrays=arrays | {part: arrays[part] | {name: arrays[part][name][..., :-1]}}))
