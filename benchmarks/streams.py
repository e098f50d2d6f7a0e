"""How many simulated IMU streams one core carries. Each sends 100 samples a second, and is due two windows."""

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
    for size, what, target in ((1, "a datagram a sample", "2x"), (10, "ten samples a datagram", "4x")):
        ours, theirs = _most(daemon, window, size), _most(plain, window, size)
        ratio = f"{ours.streams / theirs.streams:.1f}x"
        yield Row(f"IMU streams on one core, {what}", _told(ours), f"a plain loop: {_told(theirs)}", ratio, target)


def _told(trial: Trial) -> str:
    return f"{trial.streams} at {trial.cpu_share:.0%} CPU"


def _most(start: Start, window: int, size: int) -> Trial:
    """The largest load that it carried, and that the sender's one core could still offer."""
    best, count, too_many = Trial(0, False, 0, True), 1000, 0
    while not too_many or too_many > 1.08 * best.streams + 1:
        trial = _try(start, count, window, size)
        print(f"  {trial}", file=sys.stderr)
        best, too_many = (trial, too_many) if trial.kept_up and trial.sender_kept_up else (best, count)
        count = (best.streams + too_many) // 2 if too_many else 2 * count
    return best


def _try(start: Start, count: int, window: int, size: int) -> Trial:
    """`size` is the number of samples in a datagram."""
    cores, ports = os.sched_getaffinity(0), rig.free_ports(count)
    lines, wires = data.simulated_imu(0, TICKS / 100, take=1).splitlines(keepends=True)[1:], []
    with start(ports, {max(cores)}) as server:
        os.sched_setaffinity(0, {min(cores)})
        for port in ports:
            wires.append(socket.socket(type=socket.SOCK_DGRAM))
            wires[-1].connect(("127.0.0.1", port))
        sends, began = [wire.send for wire in wires], time.monotonic()
        # They start one after another, so that their windows fall due at different moments.
        groups = [sends[first * count // HOP : (first + 1) * count // HOP] for first in range(HOP)]
        for tick in range(TICKS):
            time.sleep(max(0.0, began + tick / 100 - time.monotonic()))
            if tick == TICKS // 2:
                cpu_s, since = server.cpu_s(), time.monotonic()
            for first, group in enumerate(groups):
                if (taken := tick + 1 - first) > 0 and not taken % size:
                    datagram = b"".join(lines[taken - size : taken])
                    for send in group:
                        send(datagram)
        share, lag_s = (server.cpu_s() - cpu_s) / (time.monotonic() - since), time.monotonic() - began - TICKS / 100
        time.sleep(GRACE_S)
        os.kill(server.pid, signal.SIGSTOP)
        heard = server.drain()
        os.kill(server.pid, signal.SIGCONT)
        os.sched_setaffinity(0, cores)
        for wire in wires:
            wire.close()
    sent = ((len(group), (TICKS - first) // size * size) for first, group in enumerate(groups))
    due = sum(streams * ((samples - window - 1) // HOP + 1) for streams, samples in sent)
    return Trial(count, heard >= due, share, lag_s < 0.1)
