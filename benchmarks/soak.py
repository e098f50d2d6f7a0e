"""Days of a simulated sensor's time at high speed, with a 32-bit clock that wraps and a model that keeps changing."""

import socket
import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from benchmarks import data, rig
from benchmarks.rig import Row, milliseconds
from harstream.protocol.messages import OUTCOMES

if TYPE_CHECKING:
    from benchmarks.room import Room

TICK_US, HOP_ROWS = 2**14, 32  # So that the rows of one wrap, 72 minutes, repeat exactly.
HOP_S, BURST = HOP_ROWS * TICK_US / 1e6, 16
WARM_UP_SWAPS = 8  # Until every kept version holds an adaptation.


class Condition(NamedTuple):
    resident_mb: float
    descriptors: int
    threads: int
    files: int
    disk_kb: int
    p99_s: float


class Outcome(NamedTuple):
    warm: Condition
    end: Condition
    sensor_s: float
    windows: int


def rows(room: "Room") -> Iterator[Row]:
    warm, end, sensor_s, windows = soak(room.work, hours=7 * 24, swaps=500, probes=3000)
    yield Row(f"{sensor_s / 86_400:.1f} days and 500 swaps", f"{windows} windows, none missing")
    for what, first, last in zip(Condition._fields, warm, end, strict=True):
        told = milliseconds if what == "p99_s" else "{:.0f}".format
        yield Row(what, told(last), f"after warm-up: {told(first)}", f"{last / first:.2f}")


def soak(work: Path, hours: float, swaps: int, probes: int) -> Outcome:
    lessons = data.lay_out(work / "soak-data", {(f"a{n}", 0): data.simulated_imu(n, 30) for n in range(3)})
    rig.harstream("train", lessons, "--recipe=imu", "--hop=0.5", "--model", model := work / "soaked")
    (port,), columns = rig.free_ports(1), ["time (us)", *data.imu_header()[1:]]
    stream = {"source": f"udp:127.0.0.1:{port}", "columns": columns, "model": model}
    with rig.daemon(work, {"wrist": stream}) as daemon, socket.socket(type=socket.SOCK_DGRAM) as wire:
        wire.connect(("127.0.0.1", port))
        run = _Run(daemon, wire)
        run.swap(WARM_UP_SWAPS, 0)
        warm = run.condition(model, probes)
        run.swap(swaps, 3600 * hours)
        end = run.condition(model, probes)
        status = daemon.client.status()
    assert status.models["soaked"].version == 1 + WARM_UP_SWAPS + swaps
    return Outcome(warm, end, run.sent_s, run.heard)


class _Run:
    def __init__(self, daemon: rig.Daemon, wire: socket.socket) -> None:
        self._daemon, self._wire = daemon, wire
        self.sent_s, self.heard = 0.0, 0
        cells = [line.partition(b",")[2] for line in data.simulated_imu(0, 60, take=1).splitlines(keepends=True)[1:]]
        lines = [b"%d,%b" % pair for pair in zip(range(0, 2**32, TICK_US), cycle(cells), strict=False)]
        self._hops = cycle([b"".join(lines[at : at + HOP_ROWS]) for at in range(0, len(lines), HOP_ROWS)])
        client = daemon.client
        self._jobs = cycle(
            [
                lambda: client.learn("a0", seconds=20, method="closed-form", force=True),
                lambda: client.rename("a1", "other"),
                lambda: client.adapt("a0", seconds=10, force=True),
                lambda: client.rename("other", "a1"),
            ]
        )
        self._send(BURST)
        self._first_s, self.heard = self.sent_s, daemon.server.drain(1)
        self._first_heard = self.heard

    @property
    def due(self) -> int:
        """The windows so far, but for one that may still be filling."""
        return self._first_heard + int((self.sent_s - self._first_s) / 0.5)

    def swap(self, swaps: int, span_s: float) -> None:
        began_s, client = self.sent_s, self._daemon.client
        for done, submit in enumerate(islice(self._jobs, swaps), 1):
            job = submit()
            while (state := client.job(job).state) not in OUTCOMES or self.sent_s < began_s + span_s * done / swaps:
                self._trip(BURST)
                time.sleep(0.05 * (state != "capturing" and self.sent_s >= began_s + span_s * done / swaps))
            assert state == "done", client.job(job)

    def condition(self, model: Path, probes: int) -> Condition:
        server, trips = self._daemon.server, []
        for _ in range(probes):
            time.sleep(0.002)
            trips.append(self._trip(1))
        process, files = Path(f"/proc/{server.pid}"), [path for path in model.rglob("*") if path.is_file()]
        descriptors, threads = (len(list((process / kind).iterdir())) for kind in ("fd", "task"))
        disk_kb = sum(path.stat().st_size for path in files) // 1000
        return Condition(server.resident_mb(), descriptors, threads, len(files), disk_kb, np.percentile(trips, 99))

    def _trip(self, hops: int) -> float:
        start = time.perf_counter()
        self._send(hops)
        while self.heard < self.due:  # A missing window ends the run with a time-out.
            self.heard += bool(self._daemon.server.news.recv_multipart())
        return time.perf_counter() - start

    def _send(self, hops: int) -> None:
        self._wire.send(b"".join(islice(self._hops, hops)))
        self.sent_s += hops * HOP_S
