import asyncio
import os
import socket
import termios
import time
import tty
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import uvloop

from harness import PATIENCE_S, free_port
from harstream_adapters import ConnectionPool, SourceSettings, check_source, open_source
from harstream_adapters.transports import senders, serial_port, tcp


class Listener:
    """A real source on the daemon's kind of loop, which turns only while the test waits."""

    def __init__(self, loop, pool, source, /, due=lambda samples: None, wait=True, **settings):
        self.runs, self._loop, self._due = [], loop, due
        self.source = open_source(
            check_source(SourceSettings(source=str(source), **settings), Path()), self._take, pool
        )
        self.task = loop.create_task(self.source.run())
        if wait:
            self.idle(0)

    def _take(self, samples):
        self.runs.append(samples)
        return self._due(samples)

    @property
    def numbers(self):
        """The first channel, in which the simulated rows carry their numbers."""
        return [round(value) for run in self.runs for value in run.values[:, 0].tolist()]

    @property
    def restarts(self):
        return [round(run.values[0, 0]) for run in self.runs if run.restart]

    def idle(self, seconds):
        self._loop.run_until_complete(asyncio.sleep(seconds))

    def until(self, look, while_doing=lambda: None):
        deadline = time.monotonic() + PATIENCE_S
        while not look():
            assert time.monotonic() < deadline, f"it never happened: {self.source.problem}"
            assert not self.task.done(), self.task.result()
            while_doing()
            self.idle(0.003)

    def until_number(self, number, **options):
        self.until(lambda: number in self.numbers, **options)

    def until_problem(self, words, **options):
        self.until(lambda: words in (self.source.problem or ""), **options)

    def to_the_end(self):
        self._loop.run_until_complete(asyncio.wait_for(self.task, PATIENCE_S))

    def stop(self):
        if self.task.cancel():
            with suppress(asyncio.CancelledError):
                self._loop.run_until_complete(self.task)


@pytest.fixture
def listen(monkeypatch):
    for transport in (serial_port, tcp):
        monkeypatch.setattr(transport, "RETRY_S", 0.02)
    loop, listeners, failures = uvloop.new_event_loop(), [], []
    pool = ConnectionPool()
    loop.set_exception_handler(lambda _, context: failures.append(context))

    def start(source, **settings):
        listeners.append(Listener(loop, pool, source, **settings))
        return listeners[-1]

    yield start
    for listener in listeners:
        listener.stop()
    loop.run_until_complete(loop.shutdown_default_executor())
    loop.close()
    assert not failures


class Board:
    def __init__(self, path):
        self.path, self._master = path, None

    def plug(self):
        self._master, slave = os.openpty()
        tty.setraw(slave)
        self.path.symlink_to(os.ttyname(slave))
        os.close(slave)

    def unplug(self):
        self.path.unlink()
        os.close(self._master)

    def write(self, data):
        os.write(self._master, data)

    def write_at(self, speed, data):
        """At any other speed, the port gets noise."""
        self.write(data if self.attributes[4] == speed else bytes(range(128, 256)) * 9)

    @property
    def attributes(self):
        return termios.tcgetattr(self._master)


@pytest.fixture
def board(tmp_path, monkeypatch):
    monkeypatch.setattr(serial_port, "_TRIAL_S", 0.03)
    board = Board(tmp_path / "ttyUSB0")
    board.plug()
    yield board
    with suppress(FileNotFoundError):
        board.unplug()


@pytest.fixture
def port():
    return free_port(socket.SOCK_DGRAM)


@pytest.fixture
def source(port):
    return f"udp:127.0.0.1:{port}"


@pytest.fixture
def device(port, monkeypatch):
    """Makes a sender with a loopback address of its own."""
    monkeypatch.setattr(senders, "_HOST_QUIET_S", 600)
    with ExitStack() as stack:

        def connect(host="127.0.0.1"):
            sock = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            sock.bind((host, 0))
            sock.connect(("127.0.0.1", port))
            return sock

        yield connect
