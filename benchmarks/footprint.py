"""What the daemon costs a box that has other jobs: start-up, idle CPU, and the quick commands."""

import os
import pty
import socket
import subprocess
import sys
import time
import tty
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from statistics import median

import numpy as np

from benchmarks import data, rig
from benchmarks.rig import Row
from benchmarks.room import Room

RATE_HZ, WARM_UP_S, SPAN_S = 100, 8, 12
CLOCK_COLUMN = 18  # ESP32-CSI-Tool's `local_timestamp`, in microseconds.
WITHOUT_COALESCING = """
import os
os.environ["OPENBLAS_NUM_THREADS"] = "1"
from harstream.cli import main
from harstream_adapters.transports import coalescing
coalescing.MAX_WAIT_S = 0
main()
"""


def rows(room: Room) -> Iterator[Row]:
    logs = data.esp32(room.data, "JJ-1") | data.esp32(room.data, "NA-1")
    rig.harstream("train", data.lay_out(room.work / "esp32", logs), "--recipe=csi", "--model", room.work / "hall")
    board, port = pty.openpty()
    tty.setraw(port)
    streams = {"hall": {"source": f"serial:{os.ttyname(port)}", "baud": 921600, "model": room.work / "hall"}}
    starts = []
    for _ in range(5):
        with rig.daemon(room.work, streams) as daemon:
            starts.append(daemon.start_s)
    with rig.daemon(room.work, streams) as daemon:
        busy = _busy(daemon, partial(os.write, board), _evenly_timed(logs["JJ", 1]))
        time.sleep(WARM_UP_S)
        before = daemon.server.cpu_s()
        time.sleep(SPAN_S)
        silent = (daemon.server.cpu_s() - before) / SPAN_S
        status, usage, imports = rig.medians(
            lambda: rig.harstream("status", "--control", daemon.client.address),
            lambda: rig.harstream("--help"),
            lambda: subprocess.run([sys.executable, "-c", "import onnxruntime, numpy, zmq"], check=True),
            rounds=9,
            repeats=1,
        )
    with rig.daemon(room.work, streams, program=(sys.executable, "-c", WITHOUT_COALESCING)) as daemon:
        eager = _busy(daemon, partial(os.write, board), _evenly_timed(logs["JJ", 1]))
    limit = f"limit, importing ONNX Runtime, numpy and pyzmq: {imports:.2f} s"
    uncoalesced = f"without read coalescing: {eager:.2%}"
    yield Row("Start to first control reply", f"{median(starts):.2f} s", limit, target="0.4 s")
    yield Row("CPU with one 100 Hz ESP32 stream", f"{busy:.2%}", uncoalesced, f"{eager / busy:.1f}x", "2%")
    yield Row("CPU with a silent one", f"{silent:.2%}", target="0.2%")
    yield Row("`status`", f"{status:.2f} s", target="0.3 s")
    yield Row("`--help`", f"{usage:.2f} s", target="0.3 s")
    yield from _with_events(room, streams["hall"], board, logs["JJ", 1])


def _with_events(room: Room, hall: dict, board: int, log: bytes) -> Iterator[Row]:
    """Both streams move all the time, which gives the most candidates to score."""
    clips = {("jump", take): b"".join(_evenly_timed(log, 4 * take, 3)) for take in range(3)}
    rig.harstream(
        "learn", "--from", data.lay_out(room.work / "jumps", clips), "--event=jump", "--force", "--model", hall["model"]
    )
    yield _cost("ESP32 stream and one event", room, {"hall": hall}, partial(os.write, board), _evenly_timed(log))

    header, takes = ["time (s)", *data.channels_of(room.data, "weda")], np.load(room.data / "weda/subject01.npz")

    def table(*numbers: int) -> bytes:
        """WEDA's recordings, with each row twice for 100 Hz."""
        signal = np.repeat(takes["signal"][np.isin(takes["recording"], numbers)], 2, 0)
        return data.as_csv(header, np.column_stack([np.arange(len(signal)) / RATE_HZ, signal]))

    kinds = {"walking": 1, "jogging": 2, "stumble": 7, "jump": 8, "hit": 9, "fall": 21}
    lesson = {(label, trial): table(100 * trial + kind) for label, kind in kinds.items() for trial in (1, 2, 3)}
    events = [f"--event={label}" for label in list(kinds)[2:]]
    rig.harstream(
        "train", data.lay_out(room.work / "weda", lesson), "--recipe=imu", *events, "--model", room.work / "falls"
    )
    (port,) = rig.free_ports(1)
    streams = {"wrist": {"source": f"udp:127.0.0.1:{port}", "columns": header, "model": room.work / "falls"}}
    with socket.socket(type=socket.SOCK_DGRAM) as sensor:
        lines = table(102, 202, 302).splitlines(keepends=True)[1:]
        yield _cost(
            "IMU stream and four events", room, streams, lambda line: sensor.sendto(line, ("127.0.0.1", port)), lines
        )


def _cost(what: str, room: Room, streams: dict, send: Callable[[bytes], object], lines: Iterable[bytes]) -> Row:
    with rig.daemon(room.work, streams) as daemon:
        assert all(model.events for model in daemon.client.status().models.values())
        cost = f"{_busy(daemon, send, lines):.2%}; {daemon.server.resident_mb():.0f} MB"
    return Row(f"CPU and memory with one 100 Hz {what}", cost, target="2%; 100 MB")


def _busy(daemon: rig.Daemon, send: Callable[[bytes], object], lines: Iterable[bytes]) -> float:
    """The daemon's share of a core, while it is sent a line at a time."""
    began, count = time.monotonic(), RATE_HZ * (WARM_UP_S + SPAN_S)
    for number, line in zip(range(count), islice(lines, count), strict=True):
        time.sleep(max(0.0, began + number / RATE_HZ - time.monotonic()))
        send(line)
        if number == RATE_HZ * WARM_UP_S:
            before = daemon.server.cpu_s()
    busy = (daemon.server.cpu_s() - before) / SPAN_S
    assert daemon.server.drain() >= 2 * SPAN_S
    return busy


def _evenly_timed(log: bytes, start_s: int = 0, seconds: int = WARM_UP_S + SPAN_S) -> Iterator[bytes]:
    lines = [line.split(b",") for line in log.splitlines(keepends=True) if line.startswith(b"CSI_DATA")]
    for number, cells in enumerate(lines[RATE_HZ * start_s :][: RATE_HZ * seconds]):
        cells[CLOCK_COLUMN] = b"%d" % (1_000_000 * (RATE_HZ + number) // RATE_HZ)
        yield b",".join(cells)
