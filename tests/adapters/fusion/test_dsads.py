"""DSADS's five body sensors as five sources. The signals are real; the clocks and the network are simulated."""

import json
import shutil
import socket
import time
from collections import Counter

import numpy as np
import pytest

from adapters.fusion.rig import Network, write_fused
from harness import Daemon, eventually, free_port, harstream, json_from

PLACES = ("torso", "right_arm", "left_arm", "right_leg", "left_leg")
RATE_HZ = 25
OPTIONS = ("--recipe=imu", "--window=4", "--hop=1")

pytestmark = pytest.mark.on_demand


def takes(shared_data, people):
    about = json.loads((shared_data / "dsads" / "dataset.json").read_text())
    channels = tuple(f"{channel['name']} ({channel['unit']})" for channel in about["channels"])
    for person in people:
        arrays = dict(np.load(shared_data / "dsads" / f"subject{person:02}.npz"))
        for take in np.unique(arrays["recording"]):
            rows = (arrays["recording"] == take) & (arrays["label"] >= 0)
            if rows.any():
                label = about["classes"][arrays["label"][rows][0]]
                yield label, f"{person}-{take}", channels, arrays["signal"][rows].astype(np.float32)


def links(rng):
    """Clocks up to a day apart and up to 0.5% off, packets of 1 to 5 rows, and delays of 20 ms on average."""
    return [
        Network(rng.uniform(0, 86400), rng.uniform(-5e-3, 5e-3), 0.02, rows, rng.integers(1e9)) for rows in range(1, 6)
    ]


def lay_out(folder, found):
    rng = np.random.default_rng(0)
    for label, name, channels, signal in found:
        time = np.arange(len(signal)) / RATE_HZ
        (folder / "single" / label).mkdir(parents=True, exist_ok=True)
        header = ",".join(("time (s)", *channels))
        np.savetxt(
            folder / "single" / label / f"{name}.csv", np.c_[time, signal], "%.6g", ",", header=header, comments=""
        )
        sources = {
            place: link.packets(
                tuple(c.removeprefix(f"{place}_") for c in channels[at : at + 9]), time, signal[:, at : at + 9]
            )
            for place, link, at in zip(PLACES, links(rng), range(0, 45, 9), strict=True)
        }
        write_fused(folder / "fused" / label / name, sources)
    return folder


@pytest.fixture(scope="module")
def work(shared_data, tmp_path_factory):
    """Six people teach and two others are tested."""
    folder = tmp_path_factory.mktemp("dsads")
    lay_out(folder / "lesson", takes(shared_data, range(1, 7)))
    lay_out(folder / "exam", takes(shared_data, (7, 8)))
    for form in ("single", "fused"):
        harstream("train", folder / "lesson" / form, "--model", folder / form, *OPTIONS)
    return folder


def accuracy(title, model, data):
    [scores] = json_from("evaluate", "--model", model, data)
    shares = (f"{key} {100 * scores[key]:.1f}" for key in ("top_accuracy", "accuracy", "unknown_rate"))
    print(f"{title}: {', '.join(shares)}, windows {scores['windows']}")
    return 100 * scores["top_accuracy"]


def test_five_sources_are_within_a_point_of_the_single_file(work):
    single = accuracy("single file", work / "single", work / "exam" / "single")
    assert accuracy("five sources", work / "fused", work / "exam" / "fused") > single - 1
    assert accuracy("five sources, taught from the file", work / "single", work / "exam" / "fused") > single - 1


@pytest.mark.parametrize("dead", PLACES)
def test_four_sources_still_answer(work, dead, tmp_path):
    exam = shutil.copytree(work / "exam" / "fused", tmp_path / "exam")
    for path in exam.glob(f"*/*/{dead}.hsr"):
        path.write_bytes(b"")
    assert accuracy(f"without {dead}", work / "fused", exam) > 85


def test_over_real_udp(work, shared_data, tmp_path):
    """Ten seconds of each of six activities, in real time, against `predict` on the same rows in one file."""
    longest = {label: (channels, signal) for label, _, channels, signal in takes(shared_data, [7]) if len(signal) > 500}
    shown = sorted(longest)[::3]
    channels, signal = longest[shown[0]][0], np.concatenate([longest[label][1][: 10 * RATE_HZ] for label in shown])
    single = lay_out(tmp_path, [("all", "all", channels, signal)]) / "single" / "all" / "all.csv"
    expected = [window["top"] for window in json_from("predict", "--windows", "--model", work / "fused", single)]

    ports, true_time = [free_port(socket.SOCK_DGRAM) for _ in PLACES], np.arange(len(signal)) / RATE_HZ
    sources, packets = {}, []
    for place, port, link, at in zip(PLACES, ports, links(np.random.default_rng(1)), range(0, 45, 9), strict=True):
        sources[place] = {"source": f"udp:127.0.0.1:{port}", "columns": ("time (s)", *channels[at : at + 9])}
        for packet in link.packets((), true_time, signal[:, at : at + 9]):
            lines = "".join(",".join(map(str, row)) + "\n" for row in np.c_[packet.time, packet.values])
            packets.append((packet.arrival, port, lines.encode()))
    packets.sort()
    streams = {"body": {"model": shutil.copytree(work / "fused", tmp_path / "model"), "sources": sources}}
    with Daemon(tmp_path, streams) as daemon, socket.socket(type=socket.SOCK_DGRAM) as sender:
        lead = packets[0][0] - time.monotonic()
        for due, port, lines in packets:
            time.sleep(max(0, due - lead - time.monotonic()))
            sender.sendto(lines, ("127.0.0.1", port))
        eventually(lambda: len(daemon.heard("activity/")) >= len(expected) - 1)
        heard = [message["top"] for message in daemon.heard("activity/")]

    inside = [(shown[start // 10], start) for start in range(len(expected) - 1) if start % 10 <= 5]
    right = Counter()
    for label, start in inside:
        right.update(single=expected[start] == label, udp=heard[start] == label)
    print(f"of {len(inside)} windows inside one activity, right: {dict(right)}")
    assert right["udp"] >= right["single"] - len(inside) / 100
