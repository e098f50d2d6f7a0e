"""Real `kill -9`s of a daemon at work. `pytest -m on_demand -s tests/store/test_crashes.py` does 200."""

import random
import signal
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from harness import PATIENCE_S, Daemon, eventually, recording
from harstream.protocol.messages import OUTCOMES
from harstream.store.folder import ModelFolder
from store.folders import leftovers

COMMANDS = ("learn", "rollback", "rename", "forget", "import")
MOMENTS = ("writing", "swapping", "working", "done", "writing", "swapping", "writing")


def start(client, command, number, chance, exports):
    """Starts a job, and returns it with the labels that the model should have afterwards."""
    labels, name = set(client.status().models["wrist"].labels), f"label {number}"
    victim = chance.choice(sorted(labels))
    others = [version for version in client.versions() if not version.current]
    if command == "rollback" and others:
        version = chance.choice(others)
        return client.rollback(version.version), set(version.labels)
    if command == "rename":
        return client.rename(victim, name), labels - {victim} | {name}
    if command == "forget" and len(labels) > 2:
        return client.forget(victim), labels - {victim}
    if command == "import":
        content, imported = chance.choice(exports)
        return client.import_model(content), imported
    method = "consense" if number % 20 == 15 else "closed-form"
    shown = [(name, recording("waving", 8, number))]
    return client.learn(recordings=shown, method=method, force=True), labels | {name}


def await_moment(daemon, job, moment, stamps, chance):
    """Returns whether the daemon has said `done`."""
    if moment == "done":
        assert (ended := daemon.client.wait(job)).state == "done", ended
        return True
    if moment == "working":
        eventually(lambda: daemon.client.job(job).state in ("training", *OUTCOMES))
        time.sleep(chance.uniform(0, 1))
        return False
    deadline = time.monotonic() + PATIENCE_S
    while all(path.stat().st_mtime_ns == stamp for path, stamp in stamps.items()):
        assert time.monotonic() < deadline, daemon.client.job(job)
        time.sleep(0.0002)
    time.sleep(chance.expovariate(1 / (0.003 if moment == "writing" else 0.001)))
    return False


def survivors(session):
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _parent, _group, own, *_ = path.read_text().rpartition(")")[2].split()
            found += [path] * (int(own) == session and state != "Z")
    return found


@pytest.mark.parametrize("kills", [5, pytest.param(200, marks=pytest.mark.on_demand)])
def test_a_killed_daemon_restarts_with_the_old_version_or_the_new(tmp_path, model, sensor, kills):
    chance, folder, tally = random.Random(0), ModelFolder(model), Counter()
    exports, allowed, old = [], None, 0
    for number in range(kills + 1):
        with Daemon(tmp_path, {"wrist": sensor.stream(model)}) as daemon:
            state = daemon.client.status().models["wrist"]
            assert (state.warning, leftovers(folder)) == (None, [])
            assert allowed is None or set(state.labels) in allowed[state.version != old]
            assert set(daemon.windows(sensor, "walking", 4)[-1]["probabilities"]) == set(state.labels)
            tally["restarted at the " + ("old" if state.version == old else "new")] += bool(number)
            if number == kills:
                break
            exports = [*exports[-3:], (daemon.client.export_model(), set(state.labels))]
            command, moment, old = COMMANDS[number % len(COMMANDS)], MOMENTS[number % len(MOMENTS)], state.version
            watched = [model / "index.json"] if moment == "swapping" else [model, model / "versions"]
            stamps = {path: path.stat().st_mtime_ns for path in watched}
            job, after = start(daemon.client, command, number, chance, exports)
            done = await_moment(daemon, job, moment, stamps, chance)
            daemon.process.kill()
            assert daemon.process.wait() == -signal.SIGKILL
            allowed = [] if done else [set(state.labels)], [after]
            tally["killed with files half written or half deleted"] += bool(leftovers(folder))
            tally["killed after done"] += done
            eventually(lambda: not survivors(daemon.process.pid))
    print(dict(tally))
