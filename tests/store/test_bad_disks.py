"""A running daemon whose disk is really full, really read-only or damaged, and one that has a rival."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from harness import KNOWN, Daemon, harstream
from harstream.protocol.requests import Rename
from harstream.store.bundle import GRAPH
from harstream.store.folder import ModelFolder
from store.folders import change, contents, flip, leftovers
from wrapping import wrap


def fails_and_serves_on(daemon, sensor, reason):
    job = daemon.client.wait(daemon.client.rename("resting", "sitting"))
    assert (job.state, job.problem.code) == ("failed", "storage")
    assert reason in job.problem.message
    last = daemon.windows(sensor, "walking", 8)[-1]
    assert (last["label"], last["model_version"]) == ("walking", 1)


def test_a_read_only_or_full_disk_fails_the_job_until_it_is_mended(tmp_path, model, sensor, monkeypatch):
    """The disk is a small tmpfs that only the daemon sees. It is read-only from the start."""
    (small := tmp_path / "small").mkdir()
    mount = 'mount -t tmpfs -o size=16m none "$0" && cp -r "$1" "$0" && mount -o remount,ro "$0" && shift && exec "$@"'
    wrap(monkeypatch, tmp_path, "unshare", "--map-root-user", "--mount", "sh", "-c", mount, small, model)
    with Daemon(tmp_path, {"wrist": sensor.stream(small / "wrist")}) as daemon:
        fails_and_serves_on(daemon, sensor, "Read-only file system")
        enter = ["nsenter", f"--target={daemon.process.pid}", "--user", "--mount", "--preserve-credentials"]
        subprocess.run([*enter, "mount", "-o", "remount,rw", small], check=True)
        inside = Path(f"/proc/{daemon.process.pid}/root{small}")
        with suppress(OSError):
            (inside / "filler").write_bytes(bytes(16 << 20))
        os.truncate(inside / "filler", (inside / "filler").stat().st_size - 20_000)  # Room for half a file.
        fails_and_serves_on(daemon, sensor, "No space left on device")
        assert not leftovers(ModelFolder(inside / "wrist"))
        (inside / "filler").unlink()
        assert daemon.client.wait(daemon.client.rename("resting", "sitting")).version == 2


def test_a_daemon_that_falls_back_says_so_everywhere_and_keeps_its_place_against_rivals(tmp_path, model, sensor):
    change(model, Rename(label="resting", to="sitting"))
    flip(ModelFolder(model).place(2, GRAPH))
    with Daemon(tmp_path, {"wrist": sensor.stream(model)}) as daemon:
        state = daemon.client.status().models["wrist"]
        assert (state.version, set(state.labels)) == (1, set(KNOWN))
        assert "version 2" in state.warning
        assert f"ERROR {state.warning}" in daemon.log.read_text()

        daemon.client.history()  # The daemon leaves its note in the model folder when it first writes its history.
        before = contents(model)
        assert "another harstream daemon" in harstream("run", "--config", daemon.config, status=1).stderr
        elsewhere = Daemon(tmp_path / "rival", {"wrist": sensor.stream(model)})
        assert "in use" in harstream("run", "--config", elsewhere.config, status=1).stderr
        assert "in use" in harstream("forget", "walking", "--model", model, status=1).stderr
        assert contents(model) == before
        daemon.client.close()  # So that it has to find the socket by its path again.
        assert daemon.windows(sensor, "walking", 8)[-1]["label"] == "walking"


def test_damage_under_a_running_daemon_is_not_built_on_and_a_rollback_cures_it(daemon, model):
    client = daemon.client
    assert client.wait(client.rename("resting", "sitting")).version == 2
    flip(ModelFolder(model).place(2, GRAPH))
    assert "fails its checksum; `rollback`" in client.wait(client.forget("sitting")).problem.message
    assert client.wait(client.rollback()).version == 1
    assert [(one.version, one.damaged) for one in client.versions()] == [(1, False), (2, True)]


@pytest.mark.parametrize("command", ["run", "check"])
def test_a_daemon_does_not_start_on_a_newer_format(tmp_path, model, sensor, command):
    (model / "index.json").write_text('{"format": 99}')
    before, daemon = contents(model), Daemon(tmp_path, {"wrist": sensor.stream(model)})
    assert "upgrade" in harstream(command, "--config", daemon.config, status=2).stderr
    assert contents(model) == before
