"""Every dependency but torch does its real job once. `make lowest` runs this on their oldest versions."""

import json
import os
import pty
import shutil
import tty
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest

from adapters.formats.csi import simulated
from harness import Daemon, Sensor, eventually, free_port, harstream, json_from, recording
from harstream.datasets.labels import read_spans
from harstream.demo.wearer import COLUMNS
from harstream.store.folder import ModelFolder
from harstream_adapters import read_samples
from outputs.rig import Listener, Mosquitto, done, fetch

STORED = Path(__file__).parents[1] / "fixtures/model1-recording1"


def test_a_daemon_imports_serves_and_learns_with_every_output(tmp_path):
    wire, port = pty.openpty()
    tty.setraw(port)
    sensor, broker, web = Sensor(), Mosquitto(tmp_path), f"127.0.0.1:{free_port()}"
    wired = {"source": f"serial:{os.ttyname(port)}", "baud": 115200, "columns": COLUMNS, "recipe": "imu"}
    streams = {"wrist": sensor.stream("wrist"), "wired": wired}
    with (
        broker.running(),
        Listener(broker) as heard,
        Daemon(tmp_path, streams, mqtt=broker.table(), endpoints={"web": web}) as daemon,
    ):
        daemon.cli("import", STORED / "export.zip", "--stream=wrist")
        assert daemon.windows(sensor, "walking", 10)[-1]["top"] == "walking"
        lesson = [("running", recording("running"))]
        done(daemon, daemon.client.learn(recordings=lesson, method="closed-form", model="wrist"))
        assert daemon.windows(sensor, "running", 10)[-1]["top"] == "running"
        eventually(lambda: "running" in str(heard.all("homeassistant/device/+/config")))
        assert 'harstream_model_version{model="wrist"} 2' in daemon.get()
        assert fetch(web, "/").status == 200
        os.write(wire, sensor.wearer.lines("walking", 1))
        eventually(lambda: daemon.client.status().streams["wired"].samples)
        assert "running" in daemon.cli("status").stdout
    os.close(wire)
    os.close(port)


def test_a_daemon_learns_its_first_lesson_from_nothing(tmp_path, sensor):
    with Daemon(tmp_path, {"wrist": sensor.stream("wrist")}) as daemon:
        assert daemon.windows(sensor, "walking", 5)[-1]["top"] is None
        job = daemon.teach(sensor, "walking")
        assert (job.version, job.report.method) == (1, "supervised" if find_spec("torch") else "closed-form")
        assert daemon.windows(sensor, "walking", 10)[-1]["label"] == "walking"


def test_commands_explain_predict_and_draw(tmp_path):
    assert "evaluate" in harstream("--help").stdout
    assert "--plot" in harstream("evaluate", "--help").stdout
    assert "--nonsense" in harstream("status", "--nonsense", status=2).stderr
    model = shutil.copytree(STORED / "model", tmp_path / "model")
    expected = json.loads((STORED / "answers.json").read_text("utf-8"))["model"]
    found = json_from("predict", STORED / "simulated.hsr", "--windows", "--model", model)[-1]["probabilities"]
    assert {label: part / sum(found.values()) for label, part in found.items()} == pytest.approx(expected, abs=0.01)
    (tmp_path / "data/resting").mkdir(parents=True)
    (tmp_path / "data/resting/take.csv").write_bytes(recording("resting"))
    harstream("rename", "散步", "walking", "--model", model)
    assert "accuracy" in harstream("evaluate", tmp_path / "data", "--model", model, "--plot", tmp_path / "c.png").stdout
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")


def test_a_file_that_is_cut_short_is_named_as_damaged(tmp_path):
    model = shutil.copytree(STORED / "model", tmp_path / "model")
    os.truncate(model / "index.json", 20)
    assert "index.json is missing or damaged" in ModelFolder(model).required().warning


def test_files_in_foreign_formats_are_read(tmp_path):
    (tmp_path / "labels.csv").write_text("start,end,label\n0,10,walking\n", "utf-16")
    assert read_spans(tmp_path / "labels.csv")[0].label == "walking"
    (tmp_path / "labels.csv").write_text("0,10,在房间里走路\n10,20,坐在椅子上\n", "gb18030")
    assert read_spans(tmp_path / "labels.csv")[0].label == "在房间里走路"
    packet = simulated.nexmon(np.full((64, 1, 1), 20 + 5j))
    records = b"".join(simulated.pcapng_record(packet, 10_000 * number) for number in range(50))
    assert sum(len(run.values) for run in read_samples(simulated.pcapng_header() + records)) == 50
    graph = onnx.load_from_string((STORED / "model/versions/000001/graph.onnx").read_bytes()).graph
    weights = onnx.numpy_helper.to_array(graph.initializer[0])
    assert (onnx.numpy_helper.to_array(onnx.numpy_helper.from_array(weights)) == weights).all()
