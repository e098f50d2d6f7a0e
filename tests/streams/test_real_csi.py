"""The main job on public CSI recordings. Credit: WiAR by Linlin Guo and colleagues; ESP32-WiFi-Sensing by thu4n."""

import bz2
import os
import pty
import tarfile
import tty
from collections import Counter
from statistics import fmean

from harness import Daemon, Sensor, eventually, harstream

RECORD_BYTES = 215  # Of WiAR's dumps.


def wiar_takes(shared_data, activities):
    with tarfile.open(sorted((shared_data / "wiar").glob("*.tar*"))[-1]) as archive:
        for member in archive:
            activity, take = map(int, member.name.rpartition("csi_a")[2].removesuffix(".dat").split("_"))
            if activity in activities:
                yield (f"a{activity}", take), archive.extractfile(member).read()


def test_a_ninth_wiar_activity_is_taught_to_a_running_daemon(shared_data, tmp_path):
    takes, sensor = dict(wiar_takes(shared_data, range(1, 10))), Sensor()
    for (label, take), content in takes.items():
        if label != "a9" and take <= 24:
            (tmp_path / "data" / label).mkdir(parents=True, exist_ok=True)
            (tmp_path / "data" / label / f"{take}.dat").write_bytes(content)
    harstream("train", tmp_path / "data", "--recipe=csi-gesture", "--window=6", "--model", tmp_path / "room")

    with Daemon(tmp_path, {"room": {"source": f"udp:127.0.0.1:{sensor.port}", "model": tmp_path / "room"}}) as daemon:

        def stream():
            return daemon.client.status().streams["room"]

        def play(label, take):
            """What the windows of one take say, by majority."""
            before, content = stream(), takes[label, take]
            for start in range(0, len(content), 100 * RECORD_BYTES):
                sensor.send(content[start : start + 100 * RECORD_BYTES])
            eventually(lambda: stream().samples >= before.samples + 0.9 * len(content) / RECORD_BYTES - 40)
            told = stream().windows
            eventually(lambda: len(daemon.heard("activity/")) >= told)
            tops = Counter(message["top"] for message in daemon.heard("activity/")[before.windows : told])
            return max(tops, key=tops.get, default=None)

        job = daemon.client.learn("a9", seconds=1800)
        for take in range(1, 25):
            play("a9", take)
        daemon.client.finish(job)
        assert daemon.client.wait(job).state == "done"
        answers = {key: play(*key) for key in sorted(takes) if key[1] > 24}
    answers = {key: top for key, top in answers.items() if top}  # A few takes are shorter than the window.
    assert len(answers) >= 45
    assert fmean(top == label for (label, _), top in answers.items() if label == "a9") >= 0.8
    assert fmean(top == label for (label, _), top in answers.items() if label != "a9") >= 0.8


def test_an_esp32_log_on_a_serial_port_gives_activities(shared_data, tmp_path):
    for label in ("JJ", "NA"):
        (tmp_path / "data" / label).mkdir(parents=True)
        (tmp_path / "data" / label / "1.csv.bz2").symlink_to(shared_data / "esp32" / f"{label}-1.csv.bz2")
    harstream("train", tmp_path / "data", "--recipe=csi", "--model", tmp_path / "hall")
    board, port = pty.openpty()
    tty.setraw(port)
    stream = {"source": f"serial:{os.ttyname(port)}", "baud": 921600, "model": tmp_path / "hall"}
    with Daemon(tmp_path, {"hall": stream}) as daemon, os.fdopen(board, "wb") as wire:
        wire.write(bz2.decompress((shared_data / "esp32" / "JJ-2.csv.bz2").read_bytes()))
        wire.flush()
        eventually(lambda: len(daemon.heard("activity/hall/")) >= 80)
        assert daemon.client.status().streams["hall"].format == "esp32"
        assert fmean(message["top"] == "JJ" for message in daemon.heard("activity/hall/")) >= 0.9
    os.close(port)
