"""Every request gets one JSON reply, which is never an internal error. Lines are requests, and NULs part frames."""

import asyncio
import json
from contextlib import contextmanager
from unittest import mock

from fuzz.exports import small_bundle
from harness import Sensor, toml
from harstream.config.file import load_config
from harstream.daemon.control import Commands
from harstream.daemon.runtime import Runtime
from harstream.jobs import queue as jobs
from harstream.store.writer import ModelWriter


def seeds():
    spans = [{"start": 0, "end": 1.5, "label": "wave"}]
    requests = [
        {"command": "status"},
        {"command": "learn", "stream": "wrist", "label": "wave", "seconds": 30, "delay": 0, "force": True},
        {"command": "learn", "model": "wrist", "labels": ["é", "b"], "method": "closed-form"},
        {"command": "learn", "recordings": [{"label": "a", "name": "take"}, {"spans": spans}]},
        {"command": "adapt", "labels": ["walking"]},
        {"command": "rollback", "version": 1},
        {"command": "rename", "label": "walking", "to": "b"},
        {"command": "forget", "label": "walking"},
        {"command": "export", "memory": True},
        {"command": "import", "stream": "wrist"},
        {"command": "versions"},
        {"command": "history", "stream": "wrist", "label": "a", "since": "12h", "limit": 10, "before": [9, 1]},
        {"command": "history", "since": 0, "until": "2027-01-31T22:00", "summary": True, "minutes": 60, "zone": "UTC"},
        {"command": "restore"},
        {"command": "tap", "stream": "wrist"},
    ]
    frames = [len(one.get("recordings", [])) + (one["command"] in ("import", "restore")) for one in requests]
    after = b'\n{"command":"job","id":"ID"}\n{"command":"finish"}\n{"command":"tap","id":"ID"}\n{"command":"cancel"}'
    return [json.dumps(one).encode() + b"\0data" * count + after for one, count in zip(requests, frames, strict=True)]


@contextmanager
def checker(folder):
    """A real runtime, but no learner: a worker for each accepted request would leave no time for fuzzing."""
    writer = ModelWriter(folder / "wrist")
    writer.commit(small_bundle())
    writer.close()
    (path := folder / "harstream.toml").write_text(
        toml({"state_dir": folder, "streams": {"wrist": Sensor().stream(folder / "wrist")}})
    )

    async def start():
        runtime = Runtime(config := load_config(path), path)
        await runtime.configure(config)
        return runtime

    async def check(data):
        commands, latest = Commands(runtime), "none"
        for request in data.split(b"\n")[:8]:
            reply = json.loads((await commands.answer(request.replace(b"ID", latest.encode()).split(b"\0")))[0])
            assert reply["ok"] or "internal error" not in reply["error"]["message"], reply
            latest = reply.get("job") or reply.get("id") or latest
        for job in runtime.jobs.open:
            runtime.jobs.cancel(job)
        while runtime.taps:
            runtime.taps.popitem()[1].close()

    with asyncio.Runner() as runner, mock.patch.object(jobs, "Learner", NoLearner):
        runtime = runner.run(start())
        yield lambda data: runner.run(check(data))
        runner.run(runtime.close())


class NoLearner:
    def __init__(self, *_):
        self.expect = self.submit = self.abort = lambda *_: None

    async def close(self):
        pass
