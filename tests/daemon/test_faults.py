"""Nothing stops the stream. Each fault hits a running daemon, in which a bystander stream must not notice it."""

import os
import random
import resource
import shutil
import signal
import socket
import time
from contextlib import ExitStack

import pytest
import zmq

from harness import Daemon, Sensor, eventually, recording
from harstream import Client, HarstreamError
from harstream.demo.wearer import COLUMNS, Wearer

SENSOR_FAULTS = ("silent", "stuck", "flooding", "garbage", "slower", "channels", "reboot", "gap")


@pytest.fixture(scope="module")
def site(tmp_path_factory, trained):
    folder = tmp_path_factory.mktemp("faults")
    model = shutil.copytree(trained, folder / "wrist")
    sensors = {name: Sensor() for name in ("bystander", *SENSOR_FAULTS)}
    streams = {name: sensor.stream(model) for name, sensor in sensors.items()}
    del streams["channels"]["columns"]
    with Daemon(folder, streams) as daemon:
        yield daemon, sensors


@pytest.fixture
def victim(site, request):
    """The stream that the test names. Afterwards the bystander must work, and have lost nothing."""
    daemon, sensors = site
    yield Victim(daemon, sensors[request.param], request.param)
    assert_unharmed(daemon, sensors["bystander"], "bystander")


def assert_unharmed(daemon, sensor, name="wrist"):
    assert daemon.windows(sensor, "running", 10, name)[-1]["label"] == "running"
    stream = daemon.client.status().streams[name]
    assert (stream.state, sum(stream.dropped.values())) == ("up", 0)


class Victim:
    def __init__(self, daemon, sensor, name):
        self.daemon, self.sensor, self.name = daemon, sensor, name

    def status(self):
        return self.daemon.client.status().streams[self.name]

    def windows(self, activity, seconds=10):
        return self.daemon.windows(self.sensor, activity, seconds, self.name)

    def events(self):
        return [(event["kind"], event["label"]) for event in self.daemon.heard(f"event/{self.name}/")]


def on(name):
    return pytest.mark.parametrize("victim", [name], indirect=True)


WALKING_THEN_RUNNING = [("start", "walking"), ("end", "walking"), ("start", "running")]


@on("silent")
def test_a_dead_sensor_shows_as_down_and_ends_its_activity(victim):
    told = victim.windows("walking")[-1]["seq"]
    eventually(lambda: victim.events() == WALKING_THEN_RUNNING[:2])
    health = victim.daemon.heard("health/silent/")[-1]
    assert (health["state"], health["rate_hz"], health["reason"]) == ("down", 0, "the sensor is silent")
    assert (victim.status().label, victim.status().windows) == (None, told)
    assert "walking" not in {message["label"] for message in victim.windows("running")}
    assert (victim.status().state, victim.events()) == ("up", WALKING_THEN_RUNNING)


@on("gap")
def test_no_old_activity_fires_after_a_gap_in_sensor_time(victim):
    victim.windows("walking")
    victim.sensor.wearer.lines("walking", 60)
    assert {message["top"] for message in victim.windows("running")} == {"running"}
    assert victim.events() == WALKING_THEN_RUNNING


@on("reboot")
def test_a_rebooted_clock_starts_afresh(victim):
    victim.windows("walking")
    victim.sensor.wearer = Wearer(9)
    assert {message["top"] for message in victim.windows("running")} == {"running"}
    assert victim.events() == WALKING_THEN_RUNNING


@on("stuck")
def test_a_stuck_sensor_is_not_taken_for_rest(victim):
    victim.windows("resting")
    stamps = victim.sensor.wearer.signal("resting", 20)[:, 0]
    victim.sensor.send(b"".join(b"%.2f,0.1,0.2,0.97,0,0,0\n" % stamp for stamp in stamps))
    eventually(lambda: "stuck" in (victim.status().reason or ""))
    assert (victim.status().state, victim.status().label) == ("degraded", "unknown")
    assert victim.windows("walking")[-1]["label"] == "walking"
    assert victim.status().state == "up"


@on("garbage")
def test_nan_and_garbage_are_counted_and_dropped(victim):
    victim.windows("walking")
    noise = random.Random(0)
    for junk in (
        b"10.0,nan,0,0,0,0,0\n",
        b"10.0,1e39,0,0,0,0,-inf\n",
        b"10.0,1,2\n",
        b"\0" * 999,
        noise.randbytes(9999),
    ):
        dropped = sum(victim.status().dropped.values())
        victim.sensor.send(junk)
        assert {message["label"] for message in victim.windows("walking", 2)} == {"walking"}
        assert sum(victim.status().dropped.values()) > dropped


@on("slower")
def test_a_change_of_rate_changes_neither_the_hop_nor_the_answer(victim):
    usual = len(victim.windows("walking") and victim.windows("walking"))
    before = victim.status()
    victim.sensor.send(b"".join(victim.sensor.wearer.lines("walking", 10).splitlines(keepends=True)[1::2]))
    eventually(lambda: victim.status().windows >= before.windows + usual - 1)
    assert 24 < victim.status().rate_hz < 35
    assert victim.daemon.heard("activity/slower/")[-1]["top"] == "walking"


@on("channels")
def test_other_channels_stop_the_answers_until_the_right_ones_return(victim):
    victim.sensor.send(",".join(COLUMNS).encode() + b"\n")
    victim.windows("walking")
    victim.sensor.send(b"time (s),a,b\n" + b"".join(b"%.2f,1,%d\n" % (10 + row / 50, row) for row in range(500)))
    eventually(lambda: victim.status().state == "down")
    assert victim.events() == WALKING_THEN_RUNNING[:2]
    victim.sensor.wearer.lines("walking", 10)
    victim.sensor.send(",".join(COLUMNS).encode() + b"\n")
    assert victim.windows("running")[-1]["label"] == "running"


@on("flooding")
def test_a_flood_leaves_the_other_streams_and_the_control_socket_their_turn(victim, site):
    daemon, sensors = site
    row = b",0.9,0.2,%d.2,0.3,0.4,1.2\n"
    told = daemon.client.status().streams["bystander"].windows
    for turn in range(40):
        for part in range(10):
            start = 10_000 * turn + 1000 * part
            victim.sensor.send(b"".join(b"%.2f" % (n / 50) + row % (n % 3) for n in range(start, start + 1000)))
        sensors["bystander"].show("running", 0.5)
        assert daemon.client.status().streams["bystander"].dropped.get("late_window", 0) == 0
    eventually(lambda: daemon.client.status().streams["bystander"].windows >= told + 30)
    assert victim.status().windows > 100


def test_windows_that_waited_too_long_are_shed_and_counted_and_the_stream_recovers_at_once(daemon, sensor):
    told = daemon.windows(sensor, "walking", 10)[-1]["seq"]
    daemon.process.send_signal(signal.SIGSTOP)
    sensor.show("walking", 10)
    time.sleep(1.2)
    daemon.process.send_signal(signal.SIGCONT)
    eventually(lambda: daemon.client.status().streams["wrist"].dropped.get("late_window") == 20)
    assert "overloaded" in daemon.client.status().streams["wrist"].reason
    assert [message["seq"] - told for message in daemon.windows(sensor, "walking", 2)] == [1, 2, 3, 4]


def test_what_piled_up_in_a_file_during_a_stall_is_shed_too(tmp_path, model, sensor):
    with (tmp_path / "log.csv").open("ab", buffering=0) as log:
        sensor.send = log.write
        with Daemon(tmp_path, {"wrist": sensor.stream(model, source=f"tail:{log.name}")}) as daemon:
            daemon.windows(sensor, "walking", 10)
            daemon.process.send_signal(signal.SIGSTOP)
            sensor.show("walking", 2.5)
            time.sleep(2.5)
            daemon.process.send_signal(signal.SIGCONT)
            eventually(lambda: daemon.client.status().streams["wrist"].dropped.get("late_window", 0) >= 2)


def starve(pid):
    resource.prlimit(pid, resource.RLIMIT_AS, (1 << 28, 1 << 28))


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda pid: os.kill(pid, signal.SIGKILL), "killed"),
        (lambda pid: os.kill(pid, signal.SIGSTOP), "no progress"),
        (starve, "memory"),
    ],
    ids=["killed", "hung", "out of memory"],
)
def test_a_harmed_worker_fails_its_job_and_nothing_else(tmp_path, model, sensor, harm, cause):
    patience = {"patience_s": 1 if cause == "no progress" else 600}
    with Daemon(tmp_path, {"wrist": sensor.stream(model)}, learning=patience) as daemon:
        job = daemon.client.learn(recordings=[("waving", recording("waving"))])
        harm(eventually(daemon.workers)[0])
        failed = daemon.client.wait(job)
        assert failed.state == "failed"
        assert cause in failed.problem.message
        assert_unharmed(daemon, sensor)
        assert daemon.client.status().models["wrist"].version == 1
        eventually(lambda: not daemon.workers())
        if cause == "killed":
            assert daemon.teach(sensor, "waving", method="closed-form").version == 2


def test_a_client_that_waits_is_told_when_a_restart_has_lost_its_job(tmp_path, model, sensor):
    daemon = Daemon(tmp_path, {"wrist": sensor.stream(model)})
    with ExitStack() as running, Client(daemon.endpoints["control"]) as client:
        running.enter_context(daemon)

        def restart(_):
            daemon.stop(signal.SIGKILL)
            running.close()
            running.enter_context(daemon)

        daemon.windows(sensor, "walking", 4)
        with pytest.raises(HarstreamError, match="the job was lost"):
            client.wait(client.learn("waving", seconds=20), restart)


def test_peers_that_never_read_or_vanish_hold_nothing_up(daemon, sensor):
    with ExitStack() as stack:
        context = stack.enter_context(zmq.Context())
        deaf, impatient, vanishing = (stack.enter_context(context.socket(k)) for k in (zmq.SUB, zmq.DEALER, zmq.REQ))
        deaf.rcvhwm = impatient.rcvhwm = 1
        impatient.linger = 0
        deaf.subscribe(b"")
        deaf.connect(daemon.endpoints["publish"])
        impatient.connect(daemon.endpoints["control"])
        for _ in range(900):
            impatient.send_multipart([b"", b'{"command": "status"}'])
        host, port = daemon.endpoints["metrics"].split(":")
        stack.enter_context(socket.create_connection((host, port))).sendall(
            b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n" * 200
        )
        vanishing.connect(daemon.endpoints["control"])
        vanishing.send_json({"command": "learn", "label": "waving", "seconds": 20, "method": "closed-form"})
        job = eventually(lambda: daemon.client.status().jobs)[0].id
        vanishing.close()
        sensor.show("waving", 21)
        assert daemon.client.wait(job).state == "done"
        assert len(daemon.windows(sensor, "walking", 900)) == 1800  # More than the deaf subscriber's queues hold.
        assert_unharmed(daemon, sensor)
        assert "harstream_windows_total" in daemon.get()


STEPPING_CLOCK = """
import os, time
real = time.time
time.time = lambda: real() + os.stat(__file__).st_mtime
"""


def test_a_step_of_the_wall_clock_moves_only_the_time_stamps(tmp_path, model, sensor):
    (clock := tmp_path / "sitecustomize.py").write_text(STEPPING_CLOCK)  # Its mtime is the daemon's offset.
    os.utime(clock, (0, 0))
    with socket.create_server(("127.0.0.1", 0)) as server:
        stream = {"source": f"tcp:127.0.0.1:{server.getsockname()[1]}", "columns": COLUMNS, "model": model}
        with Daemon(tmp_path, {"wrist": stream}, env={"PYTHONPATH": str(tmp_path)}) as daemon:
            server.settimeout(60)
            with server.accept()[0] as wire:
                sensor.send = wire.sendall
                daemon.windows(sensor, "walking", 10)
                for offset in (86_400, -86_400):
                    os.utime(clock, (0, offset))
                    messages = daemon.windows(sensor, "walking", 10)
                    assert len(messages) == 20
                    assert messages[-1]["time"] == pytest.approx(time.time() + offset, abs=600)
                assert_unharmed(daemon, sensor)
            assert daemon.heard("event/")[1]["duration_s"] == pytest.approx(30, abs=4)
