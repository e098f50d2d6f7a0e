"""One model or source that fails at the start takes down only its own stream."""

import shutil
import signal
import socket

import pytest

from harness import Daemon, Sensor, eventually, harstream, recording
from harstream import HarstreamError
from harstream.config.file import load_config


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".history"}


def test_damaged_models_leave_the_others_serving_and_an_import_or_a_restore_cures_them(tmp_path, model, sensor):
    sensors = {name: Sensor() for name in ("torn", "emptied", "foreign")}
    torn, emptied = (shutil.copytree(model, tmp_path / name) for name in ("torn", "emptied"))
    (torn / "versions/000001/graph.onnx").write_bytes(b"torn")
    shutil.rmtree(emptied / "versions")
    (foreign := tmp_path / "foreign").mkdir()
    (foreign / "thesis.txt").write_text("mine")
    streams = {name: one.stream(tmp_path / name) for name, one in sensors.items()} | {"wrist": sensor.stream(model)}
    del streams["emptied"]["recipe"]
    before = contents(torn) | contents(emptied) | contents(foreign)
    with Daemon(tmp_path, streams) as daemon:
        assert daemon.windows(sensor, "walking", 10)[-1]["label"] == "walking"
        for name, cause in (("torn", "is damaged"), ("emptied", "is damaged"), ("foreign", "holds other files")):
            assert daemon.windows(sensors[name], "walking", 5, name) == []
            stream = daemon.client.status().streams[name]
            assert (stream.state, cause in stream.reason, "reload" in stream.reason) == ("down", True, True)
            assert daemon.client.status().models[name].version == 0
        with pytest.raises(HarstreamError, match="is damaged"):
            daemon.client.learn("waving", stream="torn")
        lesson = daemon.client.learn(recordings=[("waving", recording("waving"))], model="torn")
        assert "is damaged" in daemon.client.wait(lesson).problem.message
        assert contents(torn) | contents(emptied) | contents(foreign) == before

        daemon.cli("export", tmp_path / "sound.zip", "--stream=wrist")
        daemon.cli("import", tmp_path / "sound.zip", "--stream=torn")
        assert (torn / "versions/000001/graph.onnx").read_bytes() == b"torn"
        for folder in (emptied, foreign):
            shutil.rmtree(folder)
            shutil.copytree(model, folder)
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: "reloaded" in daemon.log.read_text())
        for name, one in sensors.items():
            assert daemon.windows(one, "walking", 10, name)[-1]["label"] == "walking"
            assert daemon.client.status().streams[name].state == "up"


def test_a_source_that_cannot_start_is_down_until_it_can(tmp_path, model, sensor):
    late, taken = Sensor(), socket.socket(type=socket.SOCK_DGRAM)
    with taken:
        taken.bind(("127.0.0.1", late.port))
        alone = Daemon(tmp_path, {"late": late.stream(model)})
        assert "stream late: cannot listen" in harstream("run", "--config", alone.config, status=2).stderr
        with Daemon(tmp_path, {"late": late.stream(model), "wrist": sensor.stream(model)}) as daemon:
            assert daemon.windows(sensor, "walking", 10)[-1]["label"] == "walking"
            assert "in use" in daemon.client.status().streams["late"].reason
            taken.close()
            eventually(lambda: "in use" not in daemon.client.status().streams["late"].reason)
            assert daemon.windows(late, "walking", 10, "late")[-1]["label"] == "walking"


def configured(folder, one, other, **tables):
    def table(source):
        own = {"source": source, "token": "12345678"} if source.startswith("http") else {"source": source}
        return own | {"recipe": "imu"}

    return Daemon(folder, {"one": table(one), "other": table(other)}, **tables).config


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("http:0.0.0.0:8000", "http:localhost:8000"),
        ("http:[::]:8000", "http:127.0.0.1:8000"),
        ("udp:0.0.0.0:5005", "udp:127.0.0.1:5005"),
        ("-", "-"),
    ],
)
def test_two_streams_cannot_take_one_port_or_device(tmp_path, one, other):
    with pytest.raises(HarstreamError, match=r"streams\.one .* and streams\.other .* both take"):
        load_config(configured(tmp_path, one, other))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("udp:0.0.0.0:5005", "udp:0.0.0.0:5005"),
        ("udp:127.0.0.1:5005", "http:127.0.0.1:5005"),
        ("http:127.0.0.1:8000", "http:127.0.0.2:8000"),
        ("tcp:127.0.0.1:5005", "tcp:127.0.0.1:5005"),
        ("http:127.0.0.1:8000", "http:127.0.0.1:8000"),
        ("udp:localhost:5005", "udp:127.0.0.1:5005"),
        ("serial:/dev/ttyUSB0", "/dev/ttyUSB0"),
        ("serial:/dev/ttyUSB0", "serial:by-id"),
    ],
)
def test_what_can_be_shared_is_accepted(tmp_path, one, other):
    (tmp_path / "by-id").symlink_to("/dev/ttyUSB0")
    assert list(load_config(configured(tmp_path, one, other)).streams) == ["one", "other"]


@pytest.mark.parametrize("endpoints", [{"metrics": "127.0.0.1:8000"}, {"control": "tcp://localhost:8000"}])
def test_a_stream_cannot_take_an_endpoints_port(tmp_path, endpoints):
    with pytest.raises(HarstreamError, match=r"endpoints\..* and streams\.one .* both take TCP port 8000"):
        load_config(configured(tmp_path, "http:0.0.0.0:8000", "-", endpoints=endpoints))


def test_check_and_run_say_the_same_of_a_fused_streams_source(tmp_path):
    source = {"source": f"serial:{tmp_path}/port"}
    fused = {"sources": {"a": source | {"baud": 9600}, "b": {"source": "-"}}, "recipe": "imu"}
    config = Daemon(tmp_path, {"both": fused, "one": source | {"recipe": "imu"}}).config
    (said,) = {harstream(command, "--config", config, status=2).stderr for command in ("check", "run")}
    assert all(part in said for part in ("streams.both.sources.a", "streams.one", "the same `baud`"))
