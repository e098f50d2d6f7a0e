"""Two CSI receivers and a wrist IMU, all simulated, through the commands and the daemon."""

import shutil
import socket
import time
import zipfile
from contextlib import contextmanager

import numpy as np
import pytest

from adapters.formats.csi.simulated import esp32
from adapters.fusion.rig import Network, write_fused
from cli.bench import repeating
from harness import Daemon, eventually, free_port, harstream, json_from
from harstream.datasets.folders import labelled
from harstream.datasets.lessons import read_lesson
from harstream.datasets.prediction import Predictor
from harstream.demo.wearer import COLUMNS, HEADER, Wearer
from harstream.store.folder import ModelFolder
from harstream_adapters import SensorError, SourceSettings, read, read_samples
from harstream_models.classifier import GraphRunner
from harstream_models.recipe import load_recipe

# Neither kind of sensor can tell all of these apart: how fast the radio channel sways, and what the wrist does.
ACTIVITIES = {
    "alone": (0.7, "walking"),
    "in company": (3, "walking"),
    "waving": (0.7, "waving"),
    "dance": (6, "running"),
}
KNOWN = ("alone", "in company", "waving")
SOURCES = ("north", "south", "wrist")


def lines(source, activity, seconds, seed, start=0):
    """One for each fiftieth of a second."""
    (sway_hz, movement), rng = ACTIVITIES[activity], np.random.default_rng([seed, SOURCES.index(source)])
    time = start + np.arange(50 * seconds) / 50
    if source == "wrist":
        rows = np.c_[time, Wearer(seed).signal(movement, seconds)[:, 1:]]
        return [(",".join(f"{value:.4f}" for value in row) + "\n").encode() for row in rows]
    level = 40 + 12 * np.sin(2 * np.pi * sway_hz * time[:, None] + np.arange(64) / 9) + rng.normal(size=(len(time), 64))
    return [esp32(row + 0j, round(1e6 * at)) for at, row in zip(time, level, strict=True)]


def packets(activity, seconds, seed):
    sources = {}
    for number, source in enumerate(SOURCES):
        header = HEADER if source == "wrist" else b""
        runs = list(read_samples(header + b"".join(lines(source, activity, seconds, seed))))
        time, values = np.concatenate([run.time for run in runs]), np.concatenate([run.values for run in runs])
        sources[source] = Network(99 * number, 1e-3 * number, rows=5, seed=number).packets(
            runs[0].channels, time, values
        )
    return sources


def lay_out(folder, activities, seconds, seed):
    for number, activity in enumerate(activities):
        write_fused(folder / activity / "take", packets(activity, seconds, seed + number))
    return folder


@pytest.fixture(scope="module")
def fused_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fused")
    (folder / "quick.toml").write_text('extends = "csi"\nwindow_s = 2\n[consense]\nfirst_steps = 10')
    lesson = lay_out(folder / "lesson", KNOWN, 20, 0)
    harstream("train", lesson, "--recipe", folder / "quick.toml", "--model", folder / "home")
    return folder / "home"


@pytest.fixture
def home(fused_model, tmp_path):
    return shutil.copytree(fused_model, tmp_path / "home")


def test_it_learns_and_predicts_from_all_sources_together(home, tmp_path):
    harstream("learn", "--model", home, "--from", lay_out(tmp_path / "more", ["dance"], 20, 5), "--method=closed-form")
    verdicts = json_from("predict", "--model", home, lay_out(tmp_path / "exam", ACTIVITIES, 4, 10))
    assert [verdict["label"] for verdict in verdicts] == sorted(ACTIVITIES)


def test_without_a_source_it_is_sure_only_of_what_the_others_can_tell(fused_model, tmp_path):
    predictor = Predictor(ModelFolder(fused_model).required().bundle, SourceSettings())

    def without(activity, *dead):
        folder = write_fused(tmp_path / activity / "-".join(dead), packets(activity, 5, 20) | dict.fromkeys(dead, ()))
        windows = list(predictor.windows("", folder))
        assert len(windows) > 4
        assert all(window.moving and sum(window.probabilities.values()) <= 1 for window in windows)
        return {label: np.mean([window.probabilities[label] for window in windows]) for label in KNOWN}

    assert without("in company", "north")["in company"] > 0.95
    assert without("in company", "wrist")["in company"] > 0.95
    assert without("waving", "north", "south")["waving"] > 0.9
    assert 0.1 < without("waving", "wrist")["alone"] < 0.9


def test_a_network_that_mixes_all_its_input_says_unknown_without_a_source(fused_model, tmp_path, monkeypatch):
    extract = GraphRunner.__call__
    monkeypatch.setattr(
        GraphRunner, "__call__", lambda self, windows: extract(self, windows) + 1e-3 * np.sin(windows.sum())
    )
    predictor = Predictor(ModelFolder(fused_model).required().bundle, SourceSettings())
    assert predictor.file("", write_fused(tmp_path / "all", packets("waving", 4, 20))).label == "waving"
    verdict = predictor.file("", write_fused(tmp_path / "some", packets("waving", 4, 20) | {"north": ()}))
    assert (verdict.label, verdict.confidence) == ("unknown", pytest.approx(0, abs=0.01))


def test_a_lesson_leaves_out_the_times_when_a_source_was_absent(tmp_path):
    sources = packets("alone", 12, 0)
    sources["south"] = sources["south"][40:]
    write_fused(tmp_path / "alone" / "take", sources)
    lesson, _ = read_lesson(labelled(tmp_path), load_recipe("csi", rate_hz=50), SourceSettings(), lambda _: None)
    [take] = lesson.takes
    assert take.signal.shape == (pytest.approx(50 * 7, abs=25), 110)
    assert np.isfinite(take.signal).all()


def test_a_folder_can_be_zipped_and_one_that_lacks_a_file_is_refused(tmp_path):
    folder = write_fused(tmp_path / "take", packets("alone", 2, 0))
    with zipfile.ZipFile(tmp_path / "take.zip", "w") as archive:
        for path in folder.iterdir():
            archive.write(path, f"take/{path.name}")
    assert np.array_equal(read(tmp_path / "take.zip").values, read(folder).values)
    (folder / "south.hsr").unlink()
    with pytest.raises(SensorError, match=r"there is no south\.hsr"):
        read(folder)


class Room:
    """Sends over real UDP, in real time."""

    def __init__(self):
        self.ports, self.dead = {source: free_port(socket.SOCK_DGRAM) for source in SOURCES}, set()
        self.sources = {name: {"source": f"udp:127.0.0.1:{port}"} for name, port in self.ports.items()}
        self.sources["wrist"]["columns"] = COLUMNS

    @contextmanager
    def showing(self, activity):
        waiting, started, sent = {source: [] for source in SOURCES}, time.monotonic(), 0

        def send():
            nonlocal sent
            while sent < 50 * (time.monotonic() - started):
                for source, port in self.ports.items():
                    waiting[source] = waiting[source] or lines(source, activity, 10, sent + 50, start=sent / 50)
                    if source not in self.dead:
                        sender.sendto(b"".join(waiting[source][:5]), ("127.0.0.1", port))
                    del waiting[source][:5]
                sent += 5

        with socket.socket(type=socket.SOCK_DGRAM) as sender, repeating(send):
            yield


def test_the_daemon_answers_through_a_sources_death_and_recovers_by_itself(home, tmp_path):
    def answers(label):
        seen = len(daemon.heard("activity/"))
        return eventually(lambda: label in [message["label"] for message in daemon.heard("activity/")[seen:]])

    def health():
        return daemon.client.status().streams["home"]

    room = Room()
    with Daemon(tmp_path, {"home": {"model": home, "sources": room.sources}}) as daemon, room.showing("in company"):
        answers("in company")
        room.dead.add("north")
        eventually(lambda: (health().state, health().reason) == ("degraded", "source north is silent"))
        daemon.cli("record", "--stream=home", "--out", tmp_path / "tapped", "--seconds=3", "--delay=0")
        answers("in company")
        room.dead.clear()
        eventually(lambda: health().state == "up")
        answers("in company")
    [tapped] = (tmp_path / "tapped").iterdir()
    assert all("north" in run.absent for run in read_samples(tapped))
    assert json_from("predict", "--model", home, tapped)[0]["top"] == "in company"


def test_sources_are_recorded_and_inspected_without_a_daemon(fused_model, tmp_path):
    room = Room()
    config = Daemon(tmp_path, {"home": {"recipe": "csi", "sources": room.sources}}).config
    with room.showing("waving"):
        [saved] = json_from("record", "--config", config, "--out", tmp_path / "out", "--seconds=3", "--delay=0")
        room.dead.add("south")
        [live] = json_from(
            "inspect", *(f"{name}={room.sources[name]['source']}" for name in SOURCES[:2]), "--seconds=1"
        )
    assert not live["good"]
    assert live["verdict"].startswith("Source south: No usable data")
    assert "[streams.room.sources.south]" in live["config"]
    [found] = json_from("inspect", saved["file"])
    assert (found["format"], len(found["channels"]), tuple(found["sources"])) == ("fused", 2 * 52 + 6, SOURCES)
    assert json_from("predict", "--model", fused_model, saved["file"])[0]["top"] == "waving"
