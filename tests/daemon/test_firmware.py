"""Simulated boards with ready-made firmware teach a real daemon, and are served by it."""

import time
from itertools import count

import numpy as np

from adapters import firmware
from harness import Daemon, Sensor, eventually

RATE_HZ, LESSON_S = 50, 20
_ROOM = np.random.default_rng(0).normal(size=53)


def csi(moving, n):
    """Movement makes the subcarriers swing. At rest they have only noise."""
    swing = 20 * np.sin(2 * np.pi * 3 * n / RATE_HZ + _ROOM) if moving else 0
    return 60 + 5 * _ROOM + swing + np.random.default_rng(n).normal(0, 1, 53)


class Board(Sensor):
    def __init__(self, name):
        super().__init__()
        self.name, self._numbers = name, count()

    def table(self):
        own = {"recipe": "imu"} if self.name == "witmotion_wifi" else {"recipe": "csi", "rate": RATE_HZ}
        return {"source": f"udp:127.0.0.1:{self.port}", "model": self.name} | own

    def show(self, activity, seconds):
        for index, row in enumerate(self.wearer.signal(activity, seconds)):
            n = next(self._numbers)
            if self.name == "witmotion_wifi":
                self.send(firmware.witmotion_wifi(row[1:], n / RATE_HZ))
            else:
                self.send(getattr(firmware, self.name)(csi(activity == "walking", n), n))
            if index % 25 == 0:
                time.sleep(0.002)


def test_each_firmware_is_detected_teaches_and_is_served(tmp_path):
    boards = [Board(name) for name in ("espectre", "ruview", "witmotion_wifi")]
    with Daemon(tmp_path, {board.name: board.table() for board in boards}) as daemon:
        for board in boards:

            def stream(board=board):
                return daemon.client.status().streams[board.name]

            eventually(lambda: stream().samples, while_doing=lambda board=board: board.show("walking", 1))
            job = daemon.teach(board, "walking", seconds=LESSON_S, stream=board.name)
            assert job.state == "done", job
            eventually(lambda: stream().label == "walking", while_doing=lambda board=board: board.show("walking", 1))
            assert (stream().format, stream().dropped.get("damaged", 0)) == (board.name, 0)
