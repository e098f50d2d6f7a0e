"""What the daemon costs a box that has other jobs: start-up, idle CPU, and the quick commands."""

import os
import pty
import subprocess
import sys
import time
import tty
from collections.abc import Iterator
from statistics import median

from benchmarks import data, rig
from benchmarks.rig import Row
from benchmarks.room import Room

RATE_HZ, WARM_UP_S, SPAN_S = 100, 8, 12
CLOCK_COLUMN = 18  # ESP32-CSI-Tool's `local_timestamp`, in microseconds.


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
        began = time.monotonic()
        for number, line in enumerate(_evenly_timed(logs["JJ", 1])):
            time.sleep(max(0.0, began + number / RATE_HZ - time.monotonic()))
            os.write(board, line)
            if number == RATE_HZ * WARM_UP_S:
                before = daemon.server.cpu_s()
        busy = (daemon.server.cpu_s() - before) / SPAN_S
        assert daemon.server.drain() >= 2 * SPAN_S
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
    limit = f"limit, importing ONNX Runtime, numpy and pyzmq: {imports:.2f} s"
    yield Row("Start to first control reply", f"{median(starts):.2f} s", limit, target="1 s")
    yield Row("CPU with one 100 Hz ESP32 stream", f"{busy:.2%}", target="2%")
    yield Row("CPU with a silent one", f"{silent:.2%}", target="0.2%")
    yield Row("`status`", f"{status:.2f} s", target="0.3 s")
    yield Row("`--help`", f"{usage:.2f} s", target="0.3 s")


def _evenly_timed(log: bytes) -> Iterator[bytes]:
    lines = [line.split(b",") for line in log.splitlines(keepends=True) if line.startswith(b"CSI_DATA")]
    for number, cells in enumerate(lines[: RATE_HZ * (WARM_UP_S + SPAN_S)]):
        cells[CLOCK_COLUMN] = b"%d" % (1_000_000 * (RATE_HZ + number) // RATE_HZ)
        yield b",".join(cells)
