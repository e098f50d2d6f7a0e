"""A cancel and a commit exclude each other, and a first lesson needs no torch."""

import asyncio
import os
import threading
from pathlib import Path

import pytest

from harness import PATIENCE_S, Daemon, eventually
from harstream import HarstreamError
from harstream.editing.result import Result
from harstream.jobs import learner
from harstream.jobs.job import Job
from harstream.jobs.queue import JobQueue
from harstream.protocol.requests import Rename
from harstream.streams.slot import Slot


@pytest.mark.parametrize(
    ("owner", "step", "outcome", "version"),
    [(learner, "load_classifier", "cancelled", 1), (Result, "store", "done", 2)],
)
def test_a_cancel_wins_until_storing_begins(model, monkeypatch, owner, step, outcome, version):
    reached, released, real = threading.Event(), threading.Event(), getattr(owner, step)

    def held(*arguments):
        reached.set()
        assert released.wait(PATIENCE_S)
        return real(*arguments)

    async def cancel_during_the_step():
        queue = JobQueue(lambda _: None, PATIENCE_S)
        queue.submit(job)
        assert await asyncio.to_thread(reached.wait, PATIENCE_S)
        try:
            queue.cancel(job)
        except HarstreamError as error:
            return error.message
        finally:
            released.set()
            await queue.close()

    job = Job(Rename(label="walking", to="strolling"), Slot(model, None, None), [], set())
    monkeypatch.setattr(owner, step, held)
    refusal = asyncio.run(cancel_during_the_step())
    assert refusal == (f"too late: job {job.id} is being stored" if outcome == "done" else None)
    assert (job.state, job.slot.current.number, job.slot.writer.index().current) == (outcome, version, version)
    job.slot.close()


def test_without_torch_a_daemon_teaches_a_model_from_nothing(tmp_path, sensor):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['torch'] = None\n")
    env = {"PYTHONPATH": os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))}
    with Daemon(tmp_path, {"wrist": sensor.stream("new")}, env=env) as daemon:
        job = daemon.client.learn("walking", seconds=20)
        [worker] = eventually(daemon.workers)
        eventually(lambda: "onnx_cpp2py" in Path(f"/proc/{worker}/maps").read_text())  # Before any sample has come.
        assert "libtorch" not in Path(f"/proc/{worker}/maps").read_text()
        sensor.show("walking", 21)
        ended = daemon.client.wait(job)
        assert (ended.state, ended.report.method) == ("done", "closed-form")
        assert daemon.teach(sensor, "running").state == "done"
        for activity in ("walking", "running"):
            assert daemon.windows(sensor, activity, 8)[-1]["label"] == activity
