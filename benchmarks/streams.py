"""How many simulated IMU streams one core carries. Each sends 100 datagrams a second, and is due two windows."""

import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks import data, rig
from benchmarks.rig import Row
from benchmarks.room import Room
from harstream.store.folder import ModelFolder

TICKS, HOP = 1200, 50  # Of 10 ms.
GRACE_S = 0.25  # A server that is further behind at the end is not keeping up.
Start = Callable[[list[int], set[int]], AbstractContextManager[rig.Server]]


class Trial(NamedTuple):
    streams: int
    kept_up: bool
    cpu_share: float
    sender_kept_up: bool


def rows(room: Room) -> Iterator[Row]:
    model, graph = room.work / "wrist", room.work / "wrist.onnx"
    lessons = data.lay_out(room.work / "imu", {(f"a{n}", 0): data.simulated_imu(n, 60) for n in range(6)})
    rig.harstream("train", lessons, "--recipe=imu", "--hop=0.5", "--model", model)
    version = ModelFolder(model).required().bundle.version()
    graph.write_bytes(version.graph)

    @contextmanager
    def daemon(ports: list[int], core: set[int]) -> Iterator[rig.Server]:
        shared = {"columns": data.imu_header(), "model": model}
        with rig.daemon(
            room.work, {f"s{n}": {"source": f"udp:127.0.0.1:{n}"} | shared for n in ports}, core
        ) as running:
            yield running.server

    @contextmanager
    def plain(ports: list[int], core: set[int]) -> Iterator[rig.Server]:
        address, script = f"ipc://{room.work}/plain", Path(__file__).with_name("plain_loop.py")
        with rig.server([sys.executable, script, graph, address, *ports], address, core) as running:
            time.sleep(1.5)
            yield running

    window = 2 * version.metadata.recipe.window_samples
    ours, theirs = _most(daemon, window), _most(plain, window)
    ratio = f"{ours.streams / theirs.streams:.1f}x"
    yield Row("IMU streams on one core", _told(ours), f"a plain loop: {_told(theirs)}", ratio, "4x, and 250")


def _told(trial: Trial) -> str:
    return f"{trial.streams} at {trial.cpu_share:.0%} CPU"


def _most(start: Start, window: int) -> Trial:
    """The largest load that it carried, and that the sender's one core could still offer."""
    best, count, too_many = Trial(0, False, 0, True), 250, 0
    while not too_many or too_many > 1.08 * best.streams + 1:
        trial = _try(start, count, window)
        print(f"  {trial}", file=sys.stderr)
        best, too_many = (trial, too_many) if trial.kept_up and trial.sender_kept_up else (best, count)
        count = (best.streams + too_many) // 2 if too_many else 2 * count
    return best


def _try(start: Start, count: int, window: int) -> Trial:
    cores, ports = os.sched_getaffinity(0), rig.free_ports(count)
    lines, wires = data.simulated_imu(0, TICKS / 100, take=1).splitlines(keepends=True)[1:], []
    with start(ports, {max(cores)}) as server:
        os.sched_setaffinity(0, {min(cores)})
        for port in ports:
            wires.append(socket.socket(type=socket.SOCK_DGRAM))
            wires[-1].connect(("127.0.0.1", port))
        sends, began = [wire.send for wire in wires], time.monotonic()
        for tick, line in enumerate(lines):
            time.sleep(max(0.0, began + tick / 100 - time.monotonic()))
            if tick == TICKS // 2:
                cpu_s, since = server.cpu_s(), time.monotonic()
            # They start one after another, so that their windows fall due at different moments.
            for send in sends[: -(-count * (tick + 1) // HOP)]:
                send(line)
        share, lag_s = (server.cpu_s() - cpu_s) / (time.monotonic() - since), time.monotonic() - began - TICKS / 100
        time.sleep(GRACE_S)
        os.kill(server.pid, signal.SIGSTOP)
        heard = server.drain()
        os.kill(server.pid, signal.SIGCONT)
        os.sched_setaffinity(0, cores)
        for wire in wires:
            wire.close()
    due = sum((TICKS - stream * HOP // count - window - 1) // HOP + 1 for stream in range(count))
    return Trial(count, heard >= due, share, lag_s < 0.1)
