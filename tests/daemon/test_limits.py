"""Past a stated limit comes a clear refusal, from a daemon that would die if it spent much memory or time on it."""

import json
import resource
from pathlib import Path
from unittest.mock import Mock

import pytest
import zmq

from harness import PATIENCE_S, Daemon, Sensor, harstream, recording
from harstream import HarstreamError, limits
from harstream.config.file import load_config
from harstream.jobs import queue as jobs
from harstream.jobs.job import Job
from harstream.pipeline.resampler import Timeline
from harstream.protocol import requests
from harstream_models import ModelError
from harstream_models.recipe import load_recipe

SPARE_BYTES, SPARE_CPU_S = 200 << 20, 20
LEARN = {"command": "learn", "stream": "wrist"}
ACCENTS = "a" + "\u0301\u0316" * 300_000  # Unicode's ordering of these takes quadratic time.

TOO_MUCH = [
    ("at most 4 MB", b" " * (limits.REQUEST_BYTES + 1)),
    ("nested too deeply", b'{"x":' + b"[" * 1_000_000),
    ("unknown field", b'{"command":"status","x":' + b"[" * 1_000_000),
    ("1 to 100 characters", LEARN | {"label": "x" * (limits.NAME_LENGTH + 1)}),
    ("1 to 100 characters", LEARN | {"label": ACCENTS}),
    ("at most 200 labels", LEARN | {"labels": [str(number) for number in range(limits.LABELS)]}),
    ("length <= 200", LEARN | {"labels": ["x"] * 500_000}),
    ("<= 1800", LEARN | {"label": "x", "seconds": limits.CAPTURE_S + 1}),
    ("<= 600", LEARN | {"label": "x", "delay": limits.DELAY_S + 1}),
    ("further frames", LEARN | {"recordings": [{}] * 500_000}),
    ("no stream", {"command": "versions", "stream": "x" * 3_000_000}),
]


@pytest.fixture
def capped(tmp_path, model, sensor):
    """The caps go on after a first job has started the threads. Its workers then inherit them."""
    others = {f"other{number}": Sensor().stream(model) for number in range(limits.OPEN_JOBS)}
    with Daemon(tmp_path, {"wrist": sensor.stream(model)} | others) as daemon:
        daemon.client.versions()
        mapped = int(Path(f"/proc/{daemon.process.pid}/statm").read_text().split()[0]) * resource.getpagesize()
        resource.prlimit(daemon.process.pid, resource.RLIMIT_AS, (mapped + SPARE_BYTES,) * 2)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_CPU, (SPARE_CPU_S,) * 2)
        yield daemon
        assert daemon.windows(sensor, "walking", 8)[-1]["label"] == "walking"


def test_each_limit_of_the_control_socket(capped):
    with zmq.Context.instance().socket(zmq.REQ) as plain, plain.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
        plain.linger, plain.rcvtimeo, monitor.rcvtimeo = 0, int(1000 * PATIENCE_S), int(1000 * PATIENCE_S)
        plain.connect(capped.endpoints["control"])
        for cause, request in TOO_MUCH:
            plain.send(request if isinstance(request, bytes) else json.dumps(request, ensure_ascii=False).encode())
            assert len(reply := plain.recv()) < 10_000
            assert cause in json.loads(reply)["error"]["message"]
        # ZeroMQ hangs up on such a frame after reading its length.
        plain.send(too_large := bytes(limits.PAYLOAD_BYTES + 1), copy=False)
        monitor.recv_multipart()
        plain.disable_monitor()

    client = capped.client
    with pytest.raises(HarstreamError, match="at most 256 MB"):
        client.import_model(too_large)
    for _ in range(limits.TAPS):
        next(client.tap("other0"))
    with pytest.raises(HarstreamError, match="16 clients are tapping"):
        next(client.tap("other0"))
    waiting = {"delay": limits.DELAY_S, "method": "closed-form"}
    opened = [client.learn("waving", stream=f"other{number}", **waiting) for number in range(limits.OPEN_JOBS)]
    with pytest.raises(HarstreamError, match="16 jobs are open"):
        client.learn(recordings=[("waving", recording("waving", 1))], stream="wrist")
    for job in opened:
        client.cancel(job)


def test_open_jobs_share_one_allowance_of_bytes(monkeypatch):
    monkeypatch.setattr(limits, "PAYLOAD_BYTES", 2 * limits.MEGABYTE)
    monkeypatch.setattr(jobs, "Learner", Mock())
    queue = jobs.JobQueue(lambda _: None, 1)
    for _ in range(2):
        queue.submit(Job(requests.Import(), Mock(), [bytes(limits.MEGABYTE)], set()))
    with pytest.raises(HarstreamError, match="open jobs hold at most 2 MB"):
        queue.submit(Job(requests.Import(), Mock(), [b"x"], set()))


def test_a_window_is_limited_in_samples_and_in_values():
    with pytest.raises(ModelError, match="a window holds"):
        load_recipe("imu", window_s=1e6)
    with pytest.raises(HarstreamError, match="a window holds"):
        Timeline(load_recipe("imu"), tuple(map(str, range(1 << 16))))


def test_files_past_their_limit_are_refused_unread(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(HarstreamError, match="at most 1 MB"):
        load_config(tmp_path / "huge")
    assert "at most 256 MB" in harstream("import", tmp_path / "huge", "--model", tmp_path / "model", status=2).stderr
