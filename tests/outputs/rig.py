"""The real programs that the outputs talk to, each on loopback and for the length of one test."""

import getpass
import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlencode

import pytest
from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

from harness import PATIENCE_S, eventually, free_port, recording
from harstream.demo.wearer import HEADER, Wearer
from harstream.protocol.requests import Attachment

ROOT = Path(__file__).parents[2]


def program(name):
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:{ROOT}/.tools/bin")
    return found or pytest.skip(f"{name} is neither on PATH nor in .tools/bin; tests/get-tools.sh fetches it")


def fetch(address, path, body=None, *, method=None, token=None, **headers):
    """The response, with its body as `text`."""
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    with closing(http.client.HTTPConnection(address, timeout=PATIENCE_S)) as connection:
        connection.request(method or ("POST" if body else "GET"), path, body, headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


def deaf_client(address, request):
    """A connection that sends and never reads."""
    host, _, port = address.rpartition(":")
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    client.connect((host, int(port)))
    client.sendall(request.encode())
    return client


def quick_lesson(daemon, label, activity="waving", **where):
    """In closed form, which needs no torch."""
    recordings = [(label, recording(activity, seed=7))]
    return done(daemon, daemon.client.learn(recordings=recordings, method="closed-form", **where))


def quick_event(daemon, label):
    """The simulated wearer's flick, from three recordings."""
    wearer = Wearer(7)
    clips = [HEADER + wearer.lines("resting", 3) + wearer.lines("flick", 3) for _ in range(3)]
    recordings = [(Attachment(label=label, event=True), clip) for clip in clips]
    return done(daemon, daemon.client.learn(recordings=recordings, method="closed-form"))


def done(daemon, job):
    ended = daemon.client.wait(job)
    assert ended.state == "done", ended
    return ended


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, port, log):
    with log.open("ab") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            eventually(lambda: process.poll() is not None or listening(port))
            assert process.poll() is None, log.read_text()
            yield process
        finally:
            process.send_signal(signal.SIGKILL)


class Mosquitto:
    """`port` is open to the test. `settings` are for `guarded_port`. Nothing retained survives a restart."""

    def __init__(self, folder, settings=""):
        self._program, self._folder = program("mosquitto"), folder
        self.port, self.guarded_port = free_port(), free_port()
        (folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\nper_listener_settings true\n"
            f"listener {self.guarded_port} 127.0.0.1\n{settings}\n"
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\n"
        )

    def running(self):
        command = [self._program, "-c", self._folder / "mosquitto.conf"]
        return running(command, self.port, self._folder / "mosquitto.log")

    def table(self, box="box", **more):
        """A daemon's [mqtt]."""
        return {"host": "127.0.0.1", "port": self.port, "box": box} | more


class Listener:
    """Hears everything on a broker."""

    def __init__(self, broker):
        self.messages, self.client = [], paho.Client(CallbackAPIVersion.VERSION2)
        self.client.on_message = lambda _client, _data, message: self.messages.append(message)
        self.client.connect("127.0.0.1", broker.port)
        self.client.subscribe("#")

    def __enter__(self):
        self.client.loop_start()
        self.client.publish("ready", "yes")  # It comes back after all that is retained.
        eventually(lambda: self.all("ready"))
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()

    def all(self, pattern):
        return [decoded(one) for one in list(self.messages) if paho.topic_matches_sub(pattern, one.topic)]

    def last(self, pattern):
        return (self.all(pattern) or [{}])[-1]


def decoded(message):
    return json.loads(message.payload) if message.payload.startswith(b"{") else message.payload.decode()


@contextmanager
def prometheus(folder, config):
    """Yields a function that asks its API."""
    port = free_port()
    (folder / "prometheus.yml").write_text(config)
    shutil.copy(ROOT / "monitoring/alerts.yml", folder)
    command = [
        program("prometheus"),
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/prometheus",
        f"--web.listen-address=127.0.0.1:{port}",
        "--scrape.discovery-reload-interval=100ms",  # Or the first scrape waits five seconds.
    ]

    def ask(path, **parameters):
        reply = json.loads(fetch(f"127.0.0.1:{port}", f"/api/v1/{path}?{urlencode(parameters)}").text)
        assert reply["status"] == "success", (parameters, reply)
        return reply["data"]

    with running(command, port, folder / "prometheus.log"):
        eventually(lambda: fetch(f"127.0.0.1:{port}", "/-/ready").status == 200)
        yield ask
