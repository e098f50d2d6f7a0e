"""A model remembers the CSI senders that taught it, and a lesson keeps to one."""

import shutil
import time
from itertools import count, islice

import numpy as np
import pytest

from adapters.formats.csi.simulated import esp32
from harness import Daemon, Sensor, eventually, harstream
from harstream.store.folder import ModelFolder

A, B, C, D = (f"02:00:00:00:00:0{letter}" for letter in "abcd")


def packets(mac, seconds, clock=None, period=5):
    """Of a simulated ESP32, at 50 Hz."""
    noise, clock = np.random.default_rng(0), clock or count(1)
    for _, tick in zip(range(50 * seconds), clock, strict=False):
        swing = 20 + 8 * np.sin(tick / period + np.arange(64) / 9) + noise.normal(0, 1, 64)
        yield esp32(swing.round() * (1 + 1j), 20_000 * tick, mac=mac)


def lesson(folder, label, mac, period):
    (folder / label).mkdir(parents=True)
    (folder / label / "take.csv").write_bytes(b"".join(packets(mac, 10, period=period)))
    return folder


def senders(model):
    return ModelFolder(model).required().bundle.manifest.metadata.senders


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    harstream("train", lesson(folder / "first", "waving", A, 5), "--recipe=csi", "--model", folder / "hall")
    return folder / "hall"


@pytest.fixture
def hall(taught, tmp_path):
    return shutil.copytree(taught, tmp_path / "hall")


def test_every_way_of_teaching_adds_its_sender_and_every_other_change_keeps_them(tmp_path, hall):
    assert senders(hall) == (A,)
    (log := tmp_path / "log.csv").touch()
    with Daemon(tmp_path, {"hall": {"source": f"tail:{log}", "model": hall}}) as daemon, log.open("ab", 0) as wire:
        client, clock = daemon.client, count(1)
        daemon.cli("learn", "--from", lesson(tmp_path / "more", "pacing", B, 2), "--method=closed-form", "--force")
        assert senders(hall) == (A, B)
        eventually(lambda: client.status().streams["hall"].sender, while_doing=lambda: send(wire, C, 1, clock))
        job = client.adapt("waving", seconds=10, force=True)
        send(wire, C, 11, clock)
        assert client.wait(job).state == "done"
        client.rename("pacing", "walking")
        assert client.wait(client.forget("walking")).state == "done"
        assert client.wait(client.import_model(client.export_model())).state == "done"
        assert senders(hall) == (A, B, C)
        assert client.wait(client.rollback(1)).state == "done"
        assert senders(hall) == (A,)


def test_a_lesson_ends_when_another_sender_takes_over(tmp_path, hall):
    (log := tmp_path / "log.csv").touch()
    with Daemon(tmp_path, {"hall": {"source": f"tail:{log}", "model": hall}}) as daemon, log.open("ab", 0) as wire:
        client, clock = daemon.client, count(1)
        eventually(lambda: client.status().streams["hall"].sender, while_doing=lambda: send(wire, A, 1, clock))
        job = client.learn("pacing", seconds=100, method="closed-form", force=True)
        send(wire, A, 10, clock)
        eventually(lambda: client.job(job).progress > 0.09)
        send(wire, D, 100, clock)
        ended = client.wait(job)
    assert (ended.state, ended.report.accepted, senders(hall)) == ("done", False, (A,))
    assert f"changed from the sender {A} to {D}" in ended.report.reasons[0]


def test_a_lesson_ends_when_another_receiver_of_the_same_sender_takes_over(tmp_path, hall):
    first, second, clock = Sensor(), Sensor(), count(1)
    second.port = first.port

    def forward(receiver):
        receiver.send(b"".join(packets(A, 1, clock)))
        time.sleep(0.02)

    with Daemon(tmp_path, {"hall": {"source": f"udp:127.0.0.1:{first.port}", "model": hall}}) as daemon:
        client = daemon.client
        job = client.learn("pacing", seconds=1800, method="closed-form")
        eventually(lambda: client.job(job).progress > 0.005, while_doing=lambda: forward(first))
        eventually(lambda: client.job(job).state != "capturing", while_doing=lambda: forward(second))
        ended = client.wait(job)
        assert (ended.state, client.status().streams["hall"].sender) == ("rejected", A)
    assert "changed from the device 127.0.0.1:" in ended.report.reasons[0]


def test_a_live_lesson_on_a_fused_stream_remembers_its_csi_senders(tmp_path):
    radio, arm, clock = Sensor(), Sensor(), count(1)
    sources = {
        "room": {"source": f"udp:127.0.0.1:{radio.port}"},
        "arm": {"source": f"udp:127.0.0.1:{arm.port}", "columns": arm.stream("")["columns"]},
    }
    start, sent = time.monotonic(), count(1)

    def both():
        """At life's pace, because sources are aligned by their arrival."""
        radio.send(b"".join(islice(packets(B, 1, clock), 5)))
        arm.send(arm.wearer.lines("walking", 0.1))
        time.sleep(max(0, start + next(sent) / 10 - time.monotonic()))

    with Daemon(tmp_path, {"both": {"sources": sources, "recipe": "imu", "model": tmp_path / "both"}}) as daemon:
        client, start = daemon.client, time.monotonic()
        eventually(lambda: client.status().streams["both"].state == "up", while_doing=both)
        job = client.learn("walking", seconds=5, method="closed-form", force=True)
        eventually(lambda: client.job(job).state != "capturing", while_doing=both)
        assert client.wait(job).state == "done"
    assert senders(tmp_path / "both") == (B,)


def send(wire, mac, seconds, clock):
    wire.write(b"".join(packets(mac, seconds, clock)))


def test_an_imu_has_no_sender_to_remember(daemon, sensor, model):
    assert daemon.teach(sensor, "waving", method="closed-form").state == "done"
    assert senders(model) == ()
