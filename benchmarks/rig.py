"""Starts what is measured, and looks at it from outside."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import zmq

from harstream import Client

HARSTREAM = str(Path(sys.executable).with_name("harstream"))


class Row(NamedTuple):
    what: str
    ours: str
    against: str = ""
    result: str = ""
    target: str = ""


def milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:.3g} ms"


def medians(*calls: Callable[[], object], rounds: int = 20, repeats: int = 15) -> list[float]:
    """Median seconds of each call. They take turns, so a slow moment of the machine falls on all."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, own in zip(calls, times, strict=True):
            for _ in range(repeats):
                start = time.perf_counter()
                call()
                own.append(time.perf_counter() - start)
    return [median(own) for own in times]


def harstream(*arguments: object) -> str:
    return subprocess.run([HARSTREAM, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout


def free_ports(count: int, kind: int = socket.SOCK_DGRAM) -> list[int]:
    probes = [socket.socket(type=kind) for _ in range(count)]
    for probe in probes:
        probe.bind(("127.0.0.1", 0))
    ports = [probe.getsockname()[1] for probe in probes]
    for probe in probes:
        probe.close()
    return ports


class Server(NamedTuple):
    pid: int
    began: float
    news: zmq.Socket  # Subscribed to its activities.

    def cpu_s(self) -> float:
        return time.clock_gettime(~self.pid << 3 | 2)  # As Linux numbers the CPU clock of a process.

    def resident_mb(self) -> float:
        children = [
            pid for path in Path(f"/proc/{self.pid}").glob("task/*/children") for pid in path.read_text().split()
        ]
        pages = sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in (self.pid, *children))
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6

    def drain(self, patience_s: float = 0.1) -> int:
        count = 0
        while self.news.poll(int(1000 * patience_s)):
            count += bool(self.news.recv_multipart())
        return count


@contextmanager
def server(command: Sequence[object], publish: str, cores: set[int] | None = None) -> Iterator[Server]:
    with zmq.Context() as context, context.socket(zmq.SUB) as news:
        news.rcvhwm, news.reconnect_ivl, news.rcvtimeo = 0, 10, 10_000
        news.subscribe("activity/")
        news.connect(publish)
        began, own = time.perf_counter(), os.sched_getaffinity(0)
        os.sched_setaffinity(0, cores or own)  # A child inherits it.
        with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as process:
            os.sched_setaffinity(0, own)
            try:
                yield Server(process.pid, began, news)
            finally:
                process.terminate()


class Daemon(NamedTuple):
    server: Server
    client: Client
    start_s: float
    metrics: str


@contextmanager
def daemon(
    work: Path,
    streams: dict[str, dict[str, object]],
    cores: set[int] | None = None,
    program: Sequence[str] = (HARSTREAM,),
) -> Iterator[Daemon]:
    """With its metrics, its page, its history and its corrections on, as by default."""
    metrics, web = (f"127.0.0.1:{port}" for port in free_ports(2, socket.SOCK_STREAM))
    endpoints = {"publish": f"ipc://{work}/events", "control": f"ipc://{work}/control", "metrics": metrics, "web": web}
    lines = ['state_dir = "state"', "learning.keep_versions = 3"]
    for title, table in ({"endpoints": endpoints} | {f"streams.{name}": one for name, one in streams.items()}).items():
        lines += [f"[{title}]", *(f"{key} = {json.dumps(value, default=str)}" for key, value in table.items())]
    (config := work / "harstream.toml").write_text("\n".join(lines))
    with (
        server([*program, "run", "--config", config], endpoints["publish"], cores) as running,
        Client(endpoints["control"], timeout=60) as client,
    ):
        client.status()
        start_s = time.perf_counter() - running.began
        time.sleep(0.2)  # For the subscription to arrive.
        yield Daemon(running, client, start_s, metrics)
