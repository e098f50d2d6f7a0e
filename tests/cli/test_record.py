import resource
import signal
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from cli.bench import Terminal, repeating
from harness import EXECUTABLE, PATIENCE_S, eventually, harstream, json_from, recording
from harstream.demo.wearer import COLUMNS, Wearer
from harstream_adapters import Reader, Samples, SensorError, SourceSettings, read, read_samples
from harstream_adapters.formats.hsr import Encoder


def saved(folder):
    """The samples on disk so far."""
    reader = Reader(SourceSettings(format="harstream"))
    return [run for path in folder.glob("*.hsr") for run in reader.feed(path.read_bytes())]


def test_a_recording_holds_exactly_the_samples_and_is_not_for_everyone_to_read(tmp_path):
    (source := tmp_path / "walk.csv").write_bytes(recording("walking", 10))
    [said] = json_from("record", source, "--out", tmp_path / "data" / "walk", "--seconds=4", umask=0)
    original, copy, path = read(source), read(said["file"]), Path(said["file"])
    assert (said["samples"], said["seconds"], copy.channels) == (201, 4, original.channels)
    assert np.array_equal(np.c_[copy.time, copy.values], np.c_[original.time, original.values][:201])
    assert [one.stat().st_mode & 0o007 for one in (path, path.parent, path.parent.parent)] == [0, 0, 0]


def test_a_recording_cut_by_kill_9_replays_to_the_windows_that_the_stream_gave(daemon, sensor, model, tmp_path):
    command = ["record", "--stream=wrist", "--control", daemon.endpoints["control"], "--seconds=9999", "--delay=0"]
    with subprocess.Popen([EXECUTABLE, *command, "--out", tmp_path / "out"], stdin=subprocess.DEVNULL) as recorder:
        try:
            eventually(lambda: saved(tmp_path / "out"), while_doing=lambda: daemon.windows(sensor, "resting", 1))
            daemon.windows(sensor, "resting", 2)
            sensor.wearer = Wearer(7)  # Its clock starts again, and so do the windows, live and in the recording.
            live = daemon.windows(sensor, "walking", 4) + daemon.windows(sensor, "running", 4)
            eventually(lambda: any(run.restart for run in saved(tmp_path / "out")))
            eventually(lambda: saved(tmp_path / "out")[-1].time[-1] == pytest.approx(7.98))
        finally:
            recorder.send_signal(signal.SIGKILL)
    [path] = (tmp_path / "out").iterdir()
    assert all(run.arrival for run in read_samples(path))
    replayed = json_from("predict", "--windows", "--model", model, path)
    assert len(live) >= 11
    for ours, theirs in zip(replayed[-11:], live[-11:], strict=True):
        assert ours["label"] == theirs["label"]
        assert ours["probabilities"] == pytest.approx(theirs["probabilities"], abs=1e-4)


@pytest.mark.parametrize("ending", ["enter", "ctrl-c"])
def test_at_a_terminal_it_counts_down_shows_progress_and_can_be_ended_early(sensor, tmp_path, ending):
    source = (f"udp:127.0.0.1:{sensor.port}", "--columns", ",".join(COLUMNS))
    with (
        repeating(lambda: sensor.show("walking", 0.5), 0.05),
        Terminal("record", *source, "--out", tmp_path, "--seconds=9999", "--delay=1.5") as terminal,
    ):
        terminal.expect("get ready")
        terminal.expect("recording (Enter ends it)", "" if ending == "enter" else None)
        if ending == "ctrl-c":
            terminal.process.send_signal(signal.SIGINT)
        terminal.expect("saved")
        assert terminal.process.wait(PATIENCE_S) == 0
    assert saved(tmp_path)[0].time[0] > 0


def test_a_source_with_nothing_to_give_leaves_no_file(tmp_path):
    assert "nothing was recorded" in harstream("record", "-", "--out", tmp_path, input="", status=1).stderr
    assert not list(tmp_path.iterdir())


def test_when_the_disk_is_full_what_came_before_is_kept(tmp_path):
    (source := tmp_path / "walk.hsr").write_bytes(b"".join(map(Encoder().encode, map(second, range(100)))))
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (5000, 5000))
    done = harstream("record", source, "--out", tmp_path / "out", "--seconds=99", preexec_fn=limit, status=1)
    assert "saved" in done.stdout
    assert "File too large" in done.stderr
    assert len(saved(tmp_path / "out")) == 7


def second(number):
    return Samples(("a",), np.ones((50, 1), np.float32), number + np.arange(50) / 50)


RUNS = [
    Samples(("a", "b"), np.float32([[1, 2], [3, 4]]), np.array([0.0, 1.0]), 5.0),
    Samples(("a",), np.float32([[5]]), np.array([2.0]), 6.0, absent=("b",)),
    Samples(("a", "b"), np.float32([[6, 7]]), None, restart=True),
]


def plain(runs):
    return [replace(run, values=run.values.tolist(), time=run.time is not None and run.time.tolist()) for run in runs]


def test_a_recording_opens_up_to_a_cut_at_any_byte():
    pieces = list(map(Encoder().encode, RUNS))
    content, ends = b"".join(pieces), np.cumsum(list(map(len, pieces)))
    for cut in range(ends[0], len(content) + 1):
        assert plain(read_samples(content[:cut])) == plain(RUNS[: np.count_nonzero(ends <= cut)])


def test_a_later_format_version_is_refused_by_name(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("harstream_adapters.formats.hsr.VERSION", 2)
        content = Encoder().encode(RUNS[0])
    with pytest.raises(SensorError, match="format version 2; upgrade"):
        list(read_samples(content))
