"""A live lesson of two WiAR activities, from the end of the capture until the new version serves."""

import socket
import time
from collections.abc import Iterator
from statistics import median

from benchmarks import data, reference, rig
from benchmarks.rig import Row
from benchmarks.room import Room

CAPTURE_S = 8  # On the wall clock. A real capture lasts far longer, and the worker starts meanwhile.


def rows(room: Room) -> Iterator[Row]:
    ours = median(_lesson_s(room) for _ in range(3))
    windows, classes = room.windows(room.new)
    theirs = reference.training_s(room.amplitudes(windows), classes)
    against = f"50 epochs of the reference network, from cold: {theirs:.1f} s"
    yield Row(
        "A lesson of 48 takes, in a worker that warmed up during the capture",
        f"{ours:.2f} s",
        against,
        f"{theirs / ours:.0f}x",
        "164x",
    )


def _lesson_s(room: Room) -> float:
    (port,), labels = rig.free_ports(1), list(dict.fromkeys(label for label, _ in room.new))
    with (
        rig.daemon(room.work, {"room": {"source": f"udp:127.0.0.1:{port}", "model": room.model()}}) as daemon,
        socket.socket(type=socket.SOCK_DGRAM) as sensor,
    ):
        job, piece = daemon.client.learn(*labels, seconds=1800), 100 * data.WIAR_RECORD
        for label in labels:
            for take in (take for (shown, _), take in room.new.items() if shown == label):
                for start in range(0, len(take), piece):
                    sensor.sendto(take[start : start + piece], ("127.0.0.1", port))
                time.sleep(CAPTURE_S / len(room.new))
            ended = time.perf_counter()
            daemon.client.finish(job)
        outcome = daemon.client.wait(job)
        assert (outcome.state, outcome.report.method) == ("done", "consense"), outcome
        return time.perf_counter() - ended
