"""Outputs from another package, found by their entry points, on a real daemon."""

import json
import os
import signal

import pytest

from harness import Daemon, Sensor, eventually, harstream

PLUGIN = """
import asyncio, json, sys
from contextlib import asynccontextmanager
import msgspec

class Settings(msgspec.Struct):
    path: str
    fail: str = ""

@asynccontextmanager
async def serve(host, settings):
    def fail_in(place):
        if settings.fail == place:
            raise RuntimeError(place)
        if settings.fail == "exit" and place == "publish":
            sys.exit("exit")

    def note(**fields):
        with open(settings.path, "a") as file:
            file.write(json.dumps(fields) + "\\n")

    def publish(message):
        fail_in("publish")
        note(**{message.topic: getattr(message, "label", None)})

    def listen(samples):
        fail_in("tap")
        note(channels=len(samples.channels))

    async def background():
        await asyncio.sleep(0.1)
        fail_in("task")

    fail_in("start")
    async with asyncio.TaskGroup() as group:
        group.create_task(background())
        note(reply=json.loads((await host.answer([b'{"command": "status"}']))[0])["ok"])
        with host.tap("wrist", listen):
            yield publish
    fail_in("stop")
    note(stopped=len(host.metrics().streams))
"""


@pytest.fixture
def env(tmp_path):
    (info := tmp_path / "site" / "acme-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1\n")
    names = "".join(f"{name} = acme\n" for name in ("notes", "start", "publish", "exit", "tap", "task", "stop"))
    (info / "entry_points.txt").write_text(f"[harstream.outputs]\n{names}broken = nowhere\nempty = json\n")
    (info.parent / "acme.py").write_text(PLUGIN)
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(info.parent), os.environ.get("PYTHONPATH")]))}


def test_a_plugin_gets_messages_samples_and_replies_beside_others_that_fail(tmp_path, model, sensor, env):
    def noted(key):
        lines = map(json.loads, (tmp_path / "notes").read_text().split("\n")[:-1])
        return [line[key] for line in lines if key in line]

    failing = ("start", "publish", "exit", "tap", "task", "stop")
    outputs = {place: {"path": os.devnull, "fail": place} for place in failing} | {
        "notes": {"path": tmp_path / "notes"}
    }
    with Daemon(tmp_path, {"wrist": sensor.stream(model)}, env=env, outputs=outputs) as daemon:
        eventually(lambda: "'task' has stopped" in daemon.log.read_text())
        assert daemon.windows(sensor, "walking", 4)[-1]["label"] == "walking"
        runs, moved = len(noted("channels")), Sensor()
        daemon.configure({"wrist": moved.stream(model)})
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: len(noted("channels")) > runs + 5, while_doing=lambda: moved.show("walking", 0.5))
        assert daemon.stop() == 0
    assert (noted("reply"), set(noted("channels")), noted("stopped")) == ([True], {6}, [0])
    assert "walking" in noted("activity")
    assert noted("event")[:2] == ["walking", "walking"]
    assert [place for place in failing if f"the output '{place}'" not in daemon.log.read_text()] == []


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        ({"notes": {}}, "outputs.notes: add the key `path`"),
        ({"notes": {"path": "a", "fial": ""}}, "did you mean `fail`"),
        ({"notes": {"path": 1}}, "outputs.notes: path: write it as text"),
        ({"notes": True}, "outputs.notes: write it as a table"),
        ({"other": {}}, "there is no output 'other'"),
        ({"broken": {}}, "the output 'broken' does not work: ModuleNotFoundError"),
        ({"empty": {}}, "it has no `serve`"),
        ({"mqtt": {}}, "set it up in [mqtt]"),
    ],
)
def test_check_names_what_is_wrong(tmp_path, sensor, env, outputs, cause):
    config = Daemon(tmp_path, {"wrist": sensor.stream("wrist")}, outputs=outputs).config
    assert cause in harstream("check", "--config", config, status=2, env=os.environ | env).stderr
