"""What today's esp-csi firmware prints goes through a serial port into a daemon that learns from it."""

import os
import pty
import tty

from harness import Daemon, eventually


def test_a_daemon_learns_from_lines_with_rx_format(shared_data, tmp_path):
    header, *lines = (shared_data / "wild" / "esp_csi_rx_format.csv").read_bytes().splitlines(keepends=True)
    board, port = pty.openpty()
    tty.setraw(port)
    stream = {"source": f"serial:{os.ttyname(port)}", "baud": 921600, "recipe": "csi"}
    with os.fdopen(port), os.fdopen(board, "wb") as wire, Daemon(tmp_path, {"hall": stream}) as daemon:
        wire.write(header)

        def play(numbers):
            """The file lasts 1.2 s, so it is repeated with a clock that runs on."""
            for number in numbers:
                fields = lines[number % len(lines)].split(b",")
                fields[18] = b"%d" % (10_000 * number)
                wire.write(b",".join(fields))
            wire.flush()

        job = daemon.client.learn("empty", seconds=30)
        play(range(3200))
        assert daemon.client.wait(job).state == "done"
        eventually(lambda: daemon.client.status().streams["hall"].samples == 3200)
        play(range(3200, 4400))
        eventually(lambda: daemon.client.status().streams["hall"].label == "empty")
        assert "failed_frame" not in daemon.client.status().streams["hall"].dropped
