"""The installed product as users meet it: the command line, a real daemon, and simulated sensors on real sockets."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import zmq

import forked
from harstream import Client, HarstreamError
from harstream.demo.wearer import COLUMNS, HEADER, Wearer

EXECUTABLE = str(Path(sys.executable).with_name("harstream"))
PATIENCE_S = float(os.environ.get("TEST_PATIENCE_S", 120))  # Only a failing test waits this long.
KNOWN = ("resting", "walking", "running")  # What the `model` fixture has been taught.


def harstream(*arguments, status=0, **options):
    """Runs a command, and checks its exit status and that it showed no traceback."""
    command = [EXECUTABLE, *map(str, arguments)]
    if forked.can_run(**options):
        done = forked.run(command, timeout=600, **options)
    else:
        done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr + done.stdout
    return done


def json_from(*arguments, **options):
    """What a command prints with --json: an object for each line."""
    return [json.loads(line) for line in harstream(*arguments, "--json", **options).stdout.splitlines()]


def eventually(look, *, while_doing=lambda: time.sleep(0.02)):
    """The first true thing that `look` returns."""
    deadline = time.monotonic() + PATIENCE_S
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        while_doing()
    return found


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def recording(activity, seconds=20, seed=0):
    return HEADER + Wearer(seed).lines(activity, seconds)


def write_recordings(folder, activities, seconds=20, seed=0):
    """Simulated recordings, laid out as DATA/<label>/<recording>."""
    for number, activity in enumerate(activities):
        (folder / activity).mkdir(parents=True, exist_ok=True)
        (folder / activity / f"take{seed}.csv").write_bytes(recording(activity, seconds, 100 * seed + number))
    return folder


def toml(table, path=()):
    plain = [f"{json.dumps(k)} = {json.dumps(v, default=str)}\n" for k, v in table.items() if not isinstance(v, dict)]
    title = f"[{'.'.join(json.dumps(key, ensure_ascii=False) for key in path)}]\n" if path else ""
    return title + "".join(plain + [toml(v, (*path, k)) for k, v in table.items() if isinstance(v, dict)])


class Sensor:
    """A simulated wrist IMU that sends UDP, faster than life."""

    def __init__(self, seed=1):
        self.port, self.wearer = free_port(socket.SOCK_DGRAM), Wearer(seed)
        self._socket = socket.socket(type=socket.SOCK_DGRAM)

    def __del__(self):
        self._socket.close()

    def stream(self, model, **more):
        """Its table under [streams]."""
        return {"source": f"udp:127.0.0.1:{self.port}", "columns": COLUMNS, "model": model, "recipe": "imu"} | more

    def send(self, datagram):
        self._socket.sendto(datagram, ("127.0.0.1", self.port))

    def flick(self):
        """An event, between two rests."""
        self.send(self.wearer.lines("resting", 3) + self.wearer.lines("flick", 3))

    def show(self, activity, seconds):
        for _ in range(round(2 * seconds)):
            self.send(self.wearer.lines(activity, 0.5))
            time.sleep(0.002)


class Daemon:
    """`with Daemon(folder, {"wrist": sensor.stream(model)}) as daemon`. Further keywords are configuration tables."""

    def __init__(self, folder, streams, *, env=(), **tables):
        self._sockets = TemporaryDirectory(prefix="hs")  # The path of an ipc socket must be short.
        self.config, self.log, self.env = folder / "harstream.toml", folder / "daemon.log", dict(env)
        self.endpoints = {
            "publish": f"ipc://{self._sockets.name}/events",
            "control": f"ipc://{self._sockets.name}/control",
            "metrics": f"127.0.0.1:{free_port()}",
            "web": "",
        } | tables.pop("endpoints", {})
        self.tables = {"state_dir": folder / "state", "endpoints": self.endpoints} | tables
        folder.mkdir(parents=True, exist_ok=True)
        self.configure(streams)

    def configure(self, streams):
        self.config.write_text(toml(self.tables | {"streams": streams}), encoding="utf-8")

    def __enter__(self):
        with ExitStack() as stack:
            with self.log.open("ab") as log:
                command = [EXECUTABLE, "run", "--config", self.config]
                env = os.environ | {"PYTHONFAULTHANDLER": "1"} | self.env
                self.process = subprocess.Popen(command, stderr=log, env=env, start_new_session=True)
            stack.callback(self.stop)
            self.client = stack.enter_context(Client(self.endpoints["control"], timeout=1))
            self._subscriber = stack.enter_context(zmq.Context.instance().socket(zmq.SUB))
            self._subscriber.linger, self._subscriber.rcvhwm, self._subscriber.reconnect_ivl = 0, 0, 10
            self._subscriber.subscribe(b"")
            self._subscriber.connect(self.endpoints["publish"])
            self._heard = []
            eventually(self._answers)
            self.client.timeout = PATIENCE_S
            eventually(lambda: self.heard(""))  # Only now is it certain that the subscription has arrived.
            self._stack = stack.pop_all()
        return self

    def __exit__(self, failure, *_):
        self._stack.close()
        assert failure or "Traceback" not in self.log.read_text(), self.log.read_text()

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.client.status()
        except HarstreamError:
            return None

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        try:
            return self.process.wait(PATIENCE_S)
        except subprocess.TimeoutExpired:
            self.process.send_signal(signal.SIGABRT)  # Its fault handler then logs where each thread is.
            self.process.wait(PATIENCE_S)
            raise AssertionError(f"the daemon did not stop:\n{self.log.read_text()}") from None
        finally:
            self.process.kill()

    def cli(self, *arguments, **options):
        return harstream(*arguments, env=os.environ | {"HARSTREAM_CONTROL": self.endpoints["control"]}, **options)

    def heard(self, topic):
        """Every message so far whose topic starts so."""
        while not self._subscriber.closed and self._subscriber.poll(0):
            name, body = self._subscriber.recv_multipart()
            self._heard.append((name.decode(), json.loads(body)))
        return [body for name, body in self._heard if name.startswith(topic)]

    def windows(self, sensor, activity, seconds, stream="wrist"):
        """Shows an activity, and returns the messages on it."""
        before = self.client.status().streams[stream]
        sensor.show(activity, seconds)
        expected = before.samples + 50 * seconds - 25  # A decoder may hold back its latest rows.
        eventually(lambda: self.client.status().streams[stream].samples > expected)
        told = self.client.status().streams[stream].windows
        eventually(lambda: len(self.heard(f"activity/{stream}/")) >= told)
        return self.heard(f"activity/{stream}/")[before.windows : told]

    def teach(self, sensor, label, activity=None, seconds=20, **options):
        """A live lesson, to its end."""
        job = self.client.learn(label, seconds=seconds, **options)
        sensor.show(activity or label, seconds + 1)
        return self.client.wait(job)

    def demonstrate(self, sensor, job, gesture="flick"):
        """Makes the gesture at each cue of a lesson, and waits for the lesson's end."""
        while (now := self.client.job(job)).state == "capturing":
            before = self.client.status().streams[now.stream].samples
            sensor.send(sensor.wearer.lines(gesture if now.cue.phase == "now" else "resting", 1.5))
            eventually(lambda: self.client.status().streams[now.stream].samples > before)  # noqa: B023
        return self.client.wait(job)

    def workers(self):
        tasks = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        found = []
        with suppress(OSError):  # Threads and processes come and go while we look.
            for pid in (pid for children in tasks for pid in children.read_text().split()):
                found += [int(pid)] * ("jobs.worker" in Path(f"/proc/{pid}/cmdline").read_text())
        return found

    @property
    def metrics_token(self):
        named = self.tables.get("security", {}).get("metrics_token_file")
        return self.config.parent / named if named else Path(self.tables["state_dir"], "metrics-token")

    def get(self, path="/metrics"):
        """As a Prometheus that has the token."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.addheaders = [("Authorization", f"Bearer {self.metrics_token.read_text('utf-8-sig').strip()}")]
        with direct.open(f"http://{self.endpoints['metrics']}{path}", timeout=PATIENCE_S) as reply:
            return reply.read().decode()
