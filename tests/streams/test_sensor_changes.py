"""A simulated ESP32 on a serial port changes under a running daemon. A second stream must not notice."""

import os
import pty
import time
import tty

import numpy as np
import pytest

from adapters.formats.csi.simulated import esp32
from harness import Daemon, Sensor, eventually


class Board:
    def __init__(self, link):
        self.link, self._packets, self._noise = link, 0, np.random.default_rng(0)
        self.plug_in()

    def plug_in(self):
        self._wire, self._port = pty.openpty()
        tty.setraw(self._port)
        self.link.symlink_to(os.ttyname(self._port))

    def unplug(self):
        self.link.unlink()
        os.close(self._wire)
        os.close(self._port)

    def send(self, seconds, tones=64, frozen=False, **fields):
        with os.fdopen(self._wire, "wb", closefd=False) as wire:
            for _ in range(round(50 * seconds)):
                self._packets += 1
                swing = 20 + 8 * np.sin(self._packets / 5 + np.arange(tones) / 9) + self._noise.normal(0, 1, tones)
                if frozen:
                    swing, fields = 20 + np.arange(tones) % 7, fields | {"rssi": -50 - self._packets // 4 % 9}
                wire.write(esp32(swing.round() * (1 + 1j), 20_000 * self._packets, **fields))


@pytest.fixture
def site(tmp_path, model, sensor):
    board = Board(tmp_path / "ttyUSB0")
    hall = {"source": f"serial:{board.link}", "baud": 921600, "recipe": "csi"}
    with Daemon(tmp_path, {"hall": hall, "wrist": sensor.stream(model)}) as daemon:

        def windows_from(seconds, **fields):
            before = daemon.client.status().streams["hall"]
            board.send(seconds, **fields)
            eventually(lambda: daemon.client.status().streams["hall"].samples >= before.samples + 50 * seconds - 2)
            return daemon.client.status().streams["hall"].windows - before.windows

        wait_until_open(daemon, board)
        assert windows_from(10) == pytest.approx(11, abs=1)
        yield daemon, board, windows_from
        assert daemon.windows(sensor, "walking", 10)[-1]["label"] == "walking"
    board.unplug()


def test_a_changed_packet_length_goes_on_and_a_changed_channel_or_a_replug_starts_afresh(site):
    daemon, board, windows_from = site
    assert windows_from(10, tones=192) == pytest.approx(20, abs=1)
    assert windows_from(10, channel=11) == pytest.approx(11, abs=1)
    board.unplug()
    eventually(lambda: daemon.client.status().streams["hall"].state != "up")
    board.plug_in()
    wait_until_open(daemon, board)
    assert windows_from(10, channel=11) == pytest.approx(11, abs=1)


def wait_until_open(daemon, board):
    folder = f"/proc/{daemon.process.pid}/fd"
    eventually(
        lambda: any(os.path.realpath(entry) == os.path.realpath(board.link) for entry in list(os.scandir(folder)))
    )
    time.sleep(0.2)  # Opening a port discards what waits in it.


def test_a_taught_stream_says_when_another_sender_has_taken_over(site):
    daemon, board, windows_from = site
    job = daemon.client.learn("waving", seconds=20, stream="hall", force=True)
    windows_from(21)
    assert daemon.client.wait(job).state == "done"
    windows_from(1)
    heard = len(daemon.heard("health/hall/"))
    eventually(lambda: len(daemon.heard("health/hall/")) > heard)
    board.send(20, mac="02:00:00:00:00:99")
    eventually(lambda: "to 02:00:00:00:00:99" in (daemon.client.status().streams["hall"].reason or ""))
    assert daemon.client.wait(daemon.client.rename("waving", "greeting", stream="hall")).state == "done"
    heard = len(daemon.heard("health/hall/"))
    eventually(lambda: len(daemon.heard("health/hall/")) > heard)
    assert windows_from(2, mac="02:00:00:00:00:99")
    stream = daemon.client.status().streams["hall"]
    assert stream.state == "degraded"
    assert all(word in stream.reason for word in ("02:00:00:00:00:99", "`mac`", "`adapt`"))


def test_csi_that_is_frozen_while_its_rssi_varies_is_a_stuck_sensor(site):
    daemon, _, windows_from = site
    windows_from(10, frozen=True)
    stream = daemon.client.status().streams["hall"]
    assert (stream.state, stream.reason) == ("degraded", "the sensor is stuck: it repeats one value")
    windows_from(2)
    assert daemon.client.status().streams["hall"].state == "up"


def test_a_taught_imu_that_changes_its_address_comes_up_again_by_itself(daemon, sensor):
    def stream():
        return daemon.client.status().streams["wrist"]

    def walk():
        moved.show("walking", 0.5)
        time.sleep(0.1)

    assert daemon.teach(sensor, "waving", method="closed-form").state == "done"
    before, moved = stream().sender, Sensor()
    moved.port, moved.wearer = sensor.port, sensor.wearer
    moved._socket.bind(("127.0.0.2", 0))
    eventually(lambda: stream().sender != before, while_doing=walk)
    eventually(lambda: (stream().state, stream().label) == ("up", "walking"), while_doing=walk)
    assert stream().sender.startswith("127.0.0.2")


def test_a_table_without_a_clock_is_judged_by_how_its_rows_arrive(tmp_path, sensor):
    with Daemon(tmp_path, {"plant": sensor.stream("plant", recipe="table", columns=["temp", "co2"])}) as daemon:
        eventually(
            lambda: daemon.client.status().streams["plant"].rate_hz > 3,
            while_doing=lambda: sensor.send(b"20.5,%d\n" % (time.time() * 100 % 500)) or time.sleep(0.05),
        )
