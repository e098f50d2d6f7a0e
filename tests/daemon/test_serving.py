"""What subscribers hear from a running daemon."""

import os
import pty
import signal
import subprocess
import time
from itertools import pairwise
from pathlib import Path

import pytest

from harness import EXECUTABLE, KNOWN, PATIENCE_S, Daemon, Sensor, eventually, json_from, recording
from harstream_models.recipe import load_recipe

RECIPE = load_recipe("imu")


def test_every_hop_gets_one_message_with_the_promised_fields(daemon, sensor):
    began = time.time()
    messages = daemon.windows(sensor, "walking", 20)
    assert len(messages) == pytest.approx((20 - RECIPE.window_s) / RECIPE.hop_s + 1, abs=1.01)
    assert [message["seq"] for message in messages] == list(range(1, len(messages) + 1))
    last = messages[-1]
    assert (last["stream"], last["label"], last["top"], last["moving"]) == ("wrist", "walking", "walking", True)
    assert (last["model_version"], sorted(last["probabilities"])) == (1, sorted(KNOWN))
    assert last["confidence"] == last["probabilities"]["walking"] > 0.5
    assert sum(last["probabilities"].values()) == pytest.approx(1, abs=1e-4)
    assert began < last["time"] < time.time()


def test_events_mark_each_activity_in_sensor_time(daemon, sensor):
    daemon.windows(sensor, "walking", 30)
    assert not daemon.windows(sensor, "resting", 15)[-1]["moving"]
    events = daemon.heard("event/wrist/")
    told = [(event["kind"], event["label"]) for event in events]
    assert told == [("start", "walking"), ("end", "walking"), ("start", "resting")]
    assert events[1]["duration_s"] == pytest.approx(30, abs=4)


def test_an_untaught_movement_is_unknown(daemon, sensor):
    messages = daemon.windows(sensor, "waving", 15)
    assert {message["label"] for message in messages} == {"unknown"}
    assert {message["top"] for message in messages} <= set(KNOWN)
    assert daemon.heard("event/") == []


def test_a_moved_sensor_is_noticed_and_adapting_cures_it(daemon, sensor):
    def drifted():
        return daemon.client.status().streams["wrist"].drifted

    daemon.windows(sensor, "waving", 400)
    assert not drifted()  # Not for an activity that nobody taught, however long.
    upright = sensor.wearer.signal
    sensor.wearer.signal = lambda *asked: upright(*asked)[:, [0, 3, 1, 2, 6, 4, 5]] * (1, 1, 1, 1, 5, 5, 5)
    for activity in KNOWN:
        daemon.windows(sensor, activity, 40)
    assert "adapt" in eventually(lambda: [one for one in daemon.heard("health/") if one["drifted"]])[0]["reason"]
    assert 'harstream_drift{stream="wrist"} 0.' in daemon.get()
    job = daemon.client.adapt("walking", seconds=15, force=True)
    sensor.show("walking", 16)
    assert daemon.client.wait(job).state == "done"
    assert daemon.windows(sensor, "walking", 120)[-1]["label"] == "walking"
    assert not drifted()


def test_streams_share_a_model_and_keep_their_own_topics(tmp_path, model):
    first, second = Sensor(1), Sensor(2)
    with Daemon(tmp_path, {"hall": first.stream(model), "hall2": second.stream(model)}) as daemon:
        assert daemon.windows(first, "walking", 10, "hall")[-1]["label"] == "walking"
        assert daemon.windows(second, "running", 10, "hall2")[-1]["label"] == "running"
        assert {message["stream"] for message in daemon.heard("activity/hall/")} == {"hall"}
        assert daemon.teach(first, "waving", stream="hall", method="closed-form").state == "done"
        assert daemon.windows(second, "waving", 10, "hall2")[-1]["label"] == "waving"
        assert list(daemon.client.status().models) == ["wrist"]


def test_the_daemon_answers_a_recording_as_predict_does(tmp_path, model, sensor):
    content = recording("walking", 8, seed=5) + sensor.wearer.lines("running", 16).split(b"\n", 400)[-1]
    (file := tmp_path / "take.csv").write_bytes(content)
    offline = json_from("predict", "--model", model, file, "--windows")
    with Daemon(tmp_path, {"wrist": sensor.stream(model)}) as daemon:
        lines = content.splitlines(keepends=True)[1:]
        for start, end in pairwise([0, 1, 2, 90, 97, 400, 401, 650, len(lines)]):
            sensor.send(b"".join(lines[start:end]))
        eventually(lambda: len(daemon.heard("activity/")) >= len(offline) - 1)
    for live, stored in zip(daemon.heard("activity/"), offline, strict=False):
        assert live["label"] == stored["label"]
        assert live["probabilities"] == pytest.approx(stored["probabilities"], abs=1e-4)


def test_a_file_is_replayed_and_its_end_shows_as_down(tmp_path, model):
    (file := tmp_path / "take.csv").write_bytes(recording("running", 40))
    with Daemon(tmp_path, {"wrist": {"source": file, "model": model, "speed": 20}}) as daemon:
        eventually(lambda: daemon.client.status().streams["wrist"].reason == "the input has ended")
        stream = daemon.client.status().streams["wrist"]
        assert (stream.state, stream.label, stream.samples) == ("down", None, 2000)
        assert eventually(lambda: daemon.heard("event/"))[-1]["label"] == "running"


def test_a_stream_with_other_channels_is_refused_with_both_sets_named(tmp_path, model, sensor):
    columns = ["time (s)", *(f"ankle_acc_{axis} (g)" for axis in "xyz"), "a", "b", "c"]
    with Daemon(tmp_path, {"wrist": sensor.stream(model, columns=columns)}) as daemon:
        assert daemon.windows(sensor, "walking", 5) == []
        stream = daemon.client.status().streams["wrist"]
    assert stream.state == "down"
    assert "ankle_acc_x" in stream.reason
    assert "gyro_x" in stream.reason


def test_a_recipe_that_does_not_fit_says_so_before_anybody_demonstrates(tmp_path, sensor):
    with Daemon(tmp_path, {"wrist": sensor.stream("new", recipe="csi")}) as daemon:
        assert daemon.windows(sensor, "walking", 10) == []
        assert "try `imu`" in daemon.client.status().streams["wrist"].reason
        assert "try `imu`" in daemon.cli("learn", "walking", status=2).stderr


def test_closing_its_terminal_stops_the_daemon(tmp_path, model, sensor):
    config = Daemon(tmp_path, {"wrist": sensor.stream(model)})
    screen, terminal = pty.openpty()
    with subprocess.Popen([EXECUTABLE, "run", "--config", config.config], stderr=terminal) as process:
        eventually(lambda: b"serving" in os.read(screen, 4096))
        os.close(screen)
        os.close(terminal)
        process.send_signal(signal.SIGHUP)
        try:
            process.wait(PATIENCE_S)
        finally:
            process.kill()


def test_the_serving_process_never_loads_torch(daemon, sensor):
    assert daemon.teach(sensor, "waving").report.method == "consense"
    libraries = Path(f"/proc/{daemon.process.pid}/maps").read_text()
    assert "onnxruntime" in libraries
    assert "libtorch" not in libraries
    eventually(lambda: not daemon.workers())
