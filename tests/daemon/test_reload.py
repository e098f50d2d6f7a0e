"""SIGHUP, and what subscribers hear after a restart."""

import shutil
import signal
import socket

from harness import KNOWN, Daemon, Sensor, eventually, harstream


def reload(daemon):
    """The log's line on it."""
    lines = len(daemon.log.read_text().splitlines())
    daemon.process.send_signal(signal.SIGHUP)
    return eventually(lambda: [line for line in daemon.log.read_text().splitlines()[lines:] if "reload" in line])[0]


def test_a_reload_adds_and_removes_streams_without_touching_the_others(tmp_path, model, sensor):
    old, new = Sensor(), Sensor()
    with Daemon(tmp_path, {"wrist": sensor.stream(model), "old": old.stream(model)}) as daemon:
        daemon.windows(sensor, "walking", 10)
        daemon.windows(old, "running", 10, "old")
        daemon.configure({"wrist": sensor.stream(model), "new": new.stream("another")})
        assert "reloaded" in reload(daemon)
        status = daemon.client.status()
        assert (list(status.streams), list(status.models)) == (["wrist", "new"], ["wrist", "another"])
        assert [message["label"] for message in daemon.windows(sensor, "walking", 2)] == ["walking"] * 4
        assert daemon.windows(new, "walking", 5, "new")
        assert daemon.heard("event/old/")[-1]["kind"] == "end"
        assert daemon.heard("health/old/")[-1]["reason"] == "stopped"
        assert len(daemon.heard("event/wrist/")) == 1


def test_a_bad_reload_changes_nothing(daemon, model, sensor):
    good, other = sensor.stream(model), Sensor()
    daemon.windows(sensor, "walking", 10)
    with socket.socket(type=socket.SOCK_DGRAM) as taken:
        taken.bind(("127.0.0.1", other.port))
        for streams, cause in [
            ({"wrist": good | {"bud": 9600}}, "did you mean `baud`"),
            ({"wrist": good, "new": other.stream("another")}, "in use"),
            ({"new": other.stream(model)}, "in use"),
        ]:
            daemon.configure(streams)
            line = reload(daemon)
            assert "changed nothing" in line
            assert cause in line
            status = daemon.client.status()
            assert (list(status.streams), list(status.models)) == (["wrist"], ["wrist"])
            assert [message["label"] for message in daemon.windows(sensor, "walking", 2)] == ["walking"] * 4
    assert len(daemon.heard("event/")) == 1


def test_a_renamed_stream_takes_over_its_port(daemon, model, sensor):
    daemon.configure({"arm": sensor.stream(model, source=f"udp:localhost:{sensor.port}")})
    assert "reloaded" in reload(daemon)
    assert daemon.windows(sensor, "walking", 10, "arm")[-1]["label"] == "walking"


def test_a_late_subscriber_hears_the_state_after_a_restart(tmp_path, model, sensor):
    daemon = Daemon(tmp_path, {"wrist": sensor.stream(model)})
    with daemon:
        daemon.stop(signal.SIGKILL)
    with daemon:
        state = next(daemon.client.subscribe("model/wrist/", timeout=60))
        assert (state.version, sorted(state.labels)) == (1, sorted(KNOWN))
        assert daemon.heard("health/wrist/")[-1]["state"] == "down"


def test_a_reload_serves_a_backup_that_has_replaced_the_folder(tmp_path, model, sensor):
    backup = shutil.copytree(model, tmp_path / "backup")
    with Daemon(tmp_path, {"wrist": sensor.stream(model)}) as daemon:
        assert daemon.client.wait(daemon.client.rename("walking", "strolling")).version == 2
        shutil.rmtree(model)
        backup.rename(model)
        assert "reloaded" in reload(daemon)
        assert daemon.windows(sensor, "walking", 10)[-1]["label"] == "walking"
        assert daemon.client.wait(daemon.client.rename("walking", "hiking")).state == "done"


def test_a_label_that_a_backup_brings_back_is_warned_of_until_it_is_forgotten_again(tmp_path, model, sensor):
    backup = shutil.copytree(model, tmp_path / "backup")
    with Daemon(tmp_path, {"wrist": sensor.stream(model)}) as daemon:
        client = daemon.client

        def warning_after(job):
            assert client.wait(job).state == "done"
            return client.status().models[model.name].warning

        assert warning_after(client.forget("walking")) is None
        shutil.copytree(backup, model, dirs_exist_ok=True)
        assert "`forget` it again" in warning_after(client.rename("running", "jogging"))
        assert "`forget` it again" in harstream("versions", "--model", model).stderr
        assert warning_after(client.forget("walking")) is None
