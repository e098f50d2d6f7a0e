import io
import json
import shutil
import signal
import time
from pathlib import Path
from zipfile import ZipFile

import pytest

from harness import Daemon, Sensor, eventually
from harstream import HarstreamError
from harstream.cli.program import app
from harstream.history.database import CUT_OFF, KILLED
from harstream.store.folder import ModelFolder
from outputs.phone import serve
from store.folders import contents


def test_a_daemons_life_is_told_truthfully(tmp_path, model, sensor, capsys):
    daemon, state = Daemon(tmp_path, {"wrist": sensor.stream(model)}), tmp_path / "state"

    def labels():
        return [one.label for one in daemon.client.history("wrist").entries if one.label]

    with daemon:
        daemon.windows(sensor, "running", 10)
        daemon.windows(sensor, "walking", 10)
        assert daemon.client.wait(daemon.client.rename("running", "jogging")).state == "done"
        assert labels() == ["jogging", "walking"]
        archive = daemon.client.backup()
        app(["backup", str(tmp_path / "whole.zip"), "--control", daemon.client.address])
        assert set(ZipFile(tmp_path / "whole.zip").namelist()) == {
            *ZipFile(io.BytesIO(archive)).namelist(),
            "harstream.toml",
        }
        daemon.client.tune(sensitivity=70)
        assert daemon.client.wait(daemon.client.forget("jogging")).state == "done"
        assert not [
            path for path in state.iterdir() if b"jogging" in path.read_bytes() or b"running" in path.read_bytes()
        ]

        restored = daemon.client.restore(archive)
        assert (restored.models, restored.history) == ({"wrist": 2}, True)
        assert daemon.client.tune().sensitivity == 50
        daemon.client.tune(sensitivity=70)
        assert daemon.windows(sensor, "running", 10)[-1]["label"] == "jogging"
        assert labels()[:2] == ["jogging", "walking"]
        eventually(
            lambda: daemon.client.history(label="jogging").entries[-1].ongoing,
            while_doing=lambda: sensor.show("running", 5),
        )
        daemon.stop(signal.SIGKILL)
    killed = time.time()

    capsys.readouterr()
    app(["history", "--json", "--config", str(daemon.config)])
    stopped = json.loads(capsys.readouterr().out)["entries"]
    *_, episode = (one for one in stopped if one["label"])
    assert (episode["label"], episode["reason"], episode["ongoing"]) == ("jogging", CUT_OFF, False)
    assert (stopped[-1]["reason"], stopped[-1]["start"]) == (KILLED, episode["end"])
    assert episode["end"] < killed < stopped[-1]["end"]
    with daemon:
        assert daemon.client.tune().sensitivity == 70
        entries = daemon.client.history().entries
        *_, off = (one for one in entries if one.kind == "daemon")
        assert (off.reason, off.start, off.end > killed) == (KILLED, episode["end"], True)
        assert all(one.start >= off.end or (one.end <= off.start and not one.ongoing) for one in entries if one != off)
        assert daemon.client.history(label="jogging").entries[-1].reason == CUT_OFF
    assert (state / "history.sqlite").stat().st_mode & 0o777 == 0o640


def test_restores_reloads_and_a_forget_leave_nothing_stale(tmp_path, model, sensor):
    state = shutil.copytree(model, tmp_path / "state/wrist").parent
    streams = {"wrist": sensor.stream(state / "wrist")}
    with Daemon(tmp_path, streams) as daemon:
        client = daemon.client
        daemon.windows(sensor, "running", 10)
        archive = client.backup()
        assert client.wait(client.rename("running", "=cmd()")).state == "done"
        for wrong in (b"", archive[:-99], client.export_model()):
            with pytest.raises(HarstreamError, match="not a sound harstream backup"):
                client.restore(wrong)
        first, _ = (client.restore(archive).replaced[0] for _ in range(2))
        assert client.wait(client.forget("running")).state == "done"
        assert not [name for name, held in contents(state).items() if b"running" in held or b"=cmd()" in held]
        assert set(ModelFolder(Path(first)).required().bundle.manifest.metadata.labels) == {"resting", "walking"}

        client.tune(sensitivity=70)
        for configured in (60, 50):
            serve(daemon, {"wrist": streams["wrist"] | {"sensitivity": configured}})
            assert client.tune().sensitivity == configured
        daemon.windows(sensor, "walking", 10)
        serve(daemon, {"hall": Sensor().stream(model.with_name("hall"))})
        assert [one.ongoing for one in client.history("wrist", label="walking").entries] == [False]
        assert {one.stream for one in client.history().entries if one.ongoing} <= {"hall"}
