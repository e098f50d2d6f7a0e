"""Lessons and other jobs on a running daemon."""

import signal
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from harness import KNOWN, Daemon, eventually, recording
from harstream import HarstreamError, Recognizer
from harstream.demo.wearer import Wearer
from harstream.store.folder import ModelFolder
from models.movements import signal as signal_of


def labels(daemon):
    return daemon.client.status().models["wrist"].labels


def test_a_live_lesson_is_swapped_in_with_no_missing_window(daemon, sensor):
    job = daemon.client.learn("waving", seconds=20)
    sensor.show("waving", 21)
    eventually(lambda: daemon.client.job(job).version, while_doing=lambda: sensor.show("walking", 0.5))
    for activity in ("waving", *KNOWN):
        assert daemon.windows(sensor, activity, 10)[-1]["label"] == activity
    messages, stream = daemon.heard("activity/"), daemon.client.status().streams["wrist"]
    assert len(messages) >= stream.samples / 25 - 8
    assert not any(stream.dropped.values())
    assert all(later["seq"] == earlier["seq"] + 1 for earlier, later in pairwise(messages))
    assert sum(a["model_version"] != b["model_version"] for a, b in pairwise(messages)) == 1
    news = [state for state in daemon.heard("model/wrist/") if state["job"]]
    assert list(dict.fromkeys(state["job"]["state"] for state in news)) == ["capturing", "queued", "training", "done"]
    assert (news[-1]["version"], news[-1]["labels"][-1]) == (2, "waving")


def test_a_stream_starts_with_no_model_and_keeps_its_lesson_across_a_restart(tmp_path, sensor):
    daemon = Daemon(tmp_path, {"wrist": sensor.stream("wrist")})
    with daemon:
        blank = daemon.windows(sensor, "walking", 5)[-1]
        assert (blank["label"], blank["top"], blank["model_version"], blank["moving"]) == ("unknown", None, 0, True)
        assert daemon.teach(sensor, "walking").state == "done"
        daemon.stop(signal.SIGKILL)
    with daemon:
        assert daemon.windows(sensor, "walking", 10)[-1]["label"] == "walking"
        assert daemon.windows(sensor, "running", 10)[-1]["label"] == "unknown"


def test_nothing_of_the_lesson_is_left_on_disk(tmp_path, model, sensor):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    env = dict.fromkeys(("TMPDIR", "HOME", "XDG_CACHE_HOME"), str(scratch))
    shown = Wearer(7).signal("waving", 21).round(4)
    with Daemon(tmp_path, {"wrist": sensor.stream(model)}, env=env) as daemon:
        job = daemon.client.learn("waving", seconds=20)
        for rows in np.split(shown, 21):
            sensor.send("".join(",".join(f"{value:.4f}" for value in row) + "\n" for row in rows).encode())
        assert daemon.client.wait(job).state == "done"
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    expected = (daemon.config, daemon.log, daemon.metrics_token, *tmp_path.glob("state/*history*"))
    assert not [path for path in files if model not in path.parents and path not in expected]
    assert not any(holds_a_trace(path.read_bytes(), shown[200:232, 1:]) for path in files)
    assert holds_a_trace(b"xyz" + (shown[:, 1:] * 9.8).astype(np.float32).tobytes(), shown[200:232, 1:])


def holds_a_trace(content, stretch):
    """Whether floats in `content` follow the stretch's last channel, at any scale, stored by row or by channel."""
    wanted = stretch[:, -1] - stretch[:, -1].mean()
    for kind, size in (("<f4", 4), ("<f8", 8)):
        for offset in range(size):
            values = np.frombuffer(content[offset:][: max(0, len(content) - offset) // size * size], kind)
            values = np.where(np.abs(values) < 1e6, values, 0).astype(float)
            for step in (1, stretch.shape[1]):
                for column in (values[start::step] for start in range(step)):
                    if len(column) >= len(wanted):
                        sums, squares = (np.convolve(v, np.ones(len(wanted)), "valid") for v in (column, column**2))
                        spread = np.sqrt(np.maximum(squares - sums**2 / len(wanted), 1e-9 * squares + 1e-9))
                        if (np.correlate(column, wanted) / spread / np.linalg.norm(wanted)).max() > 0.99:
                            return True
    return False


def test_a_rejected_lesson_says_why_and_can_be_forced(daemon, sensor):
    job = daemon.teach(sensor, "strolling", "walking", method="closed-form")
    assert (job.state, labels(daemon)) == ("rejected", tuple(sorted(KNOWN)))
    assert "walking" in job.report.reasons[0]
    assert daemon.teach(sensor, "strolling", "walking", method="closed-form", force=True).state == "done"


def test_finish_ends_a_capture_early_and_cancel_changes_nothing(daemon, sensor):
    job = daemon.client.learn("stirring", seconds=600)
    daemon.windows(sensor, "stirring", 30)
    assert daemon.client.job(job).progress == pytest.approx(0.05, abs=0.005)
    daemon.cli("cancel")
    assert daemon.client.wait(job).state == "cancelled"
    job = daemon.client.learn("waving", seconds=600, method="closed-form")
    daemon.windows(sensor, "waving", 20)
    daemon.cli("finish")
    assert daemon.client.wait(job).version == 2
    assert labels(daemon) == (*sorted(KNOWN), "waving")


def test_a_job_cancelled_in_training_leaves_the_old_version_and_no_worker(daemon):
    job = daemon.client.learn(recordings=[("waving", recording("waving"))])
    eventually(lambda: daemon.client.job(job).state == "training")
    assert daemon.client.cancel(job).state == "cancelled"
    eventually(lambda: not daemon.workers())
    assert [version.version for version in daemon.client.versions()] == [1]
    with pytest.raises(HarstreamError, match="too late"):
        daemon.client.cancel(job)


def test_nothing_is_captured_during_the_countdown(daemon, sensor):
    job = daemon.client.learn("waving", seconds=10, delay=300)
    daemon.windows(sensor, "walking", 10)
    waiting = daemon.client.job(job)
    assert (waiting.state, waiting.progress, waiting.label) == ("capturing", 0, "waving")
    assert 100 < waiting.starts_in_s <= 300
    assert "nothing was captured" in daemon.client.finish().report.reasons[0]


def test_a_label_of_which_nothing_was_captured_is_reported(daemon, sensor):
    job = daemon.client.learn("stirring", "waving", seconds=20, method="closed-form")
    daemon.client.finish()
    sensor.show("waving", 21)
    assert "'stirring' was left out" in daemon.client.wait(job).report.notes[-1]


def test_two_jobs_at_once_build_on_each_other(daemon, sensor):
    live = daemon.client.learn("waving", seconds=20, method="closed-form")
    with pytest.raises(HarstreamError, match=f"job {live} is capturing"):
        daemon.client.learn("stirring")
    from_files = daemon.client.learn(recordings=[("stirring", recording("stirring"))], method="closed-form")
    renaming = daemon.client.rename("resting", "休息")
    sensor.show("waving", 21)
    assert [daemon.client.wait(job).version for job in (from_files, renaming, live)] == [2, 3, 4]
    assert set(labels(daemon)) == {"休息", "walking", "running", "stirring", "waving"}


def test_an_adaptation_walks_through_its_labels_and_can_be_rolled_back(daemon, sensor):
    job = daemon.client.adapt("walking", "running", seconds=10)
    for label in ("walking", "running"):
        assert daemon.client.job(job).label == label
        daemon.windows(sensor, label, 9)
        daemon.client.finish(job)
    assert daemon.client.wait(job).version == 2
    assert daemon.windows(sensor, "resting", 10)[-1]["label"] == "resting"
    assert daemon.client.wait(daemon.client.rollback()).version == 1
    assert daemon.windows(sensor, "resting", 2)[-1]["model_version"] == 1
    with pytest.raises(HarstreamError, match="waving"):
        daemon.client.adapt("waving")


def test_forgetting_the_present_activity_ends_it(daemon, sensor):
    daemon.windows(sensor, "running", 10)
    assert daemon.client.wait(daemon.client.forget("running")).state == "done"
    for message in daemon.windows(sensor, "running", 5):
        assert "running" not in (message["label"], *message["probabilities"])
    assert [event["kind"] for event in daemon.heard("event/")] == ["start", "end"]


@pytest.mark.parametrize("moment", ["capturing", "training"])
def test_sigterm_stops_cleanly_in_the_middle_of_a_job(daemon, sensor, model, moment):
    daemon.windows(sensor, "walking", 10)
    job = daemon.client.learn("waving", seconds=20)
    sensor.show("walking", 21 if moment == "training" else 1)
    eventually(lambda: daemon.client.job(job).state == moment)
    workers = eventually(daemon.workers)
    assert daemon.stop() == 0
    assert not any(Path(f"/proc/{pid}").exists() for pid in workers)
    eventually(lambda: daemon.heard("health/")[-1]["reason"] == "stopped")
    assert daemon.heard("event/")[-1]["kind"] == "end"
    assert daemon.heard("model/")[-1]["job"]["state"] == "cancelled"
    assert len(list(model.glob("versions/*"))) == 1


def test_ordinary_life_is_learned_live_and_forgotten_in_every_version(daemon, sensor, model):
    assert daemon.teach(sensor, "Unknown", "waving").state == "done"
    assert daemon.teach(sensor, "stirring", method="closed-form").state == "done"
    state = daemon.client.status().models["wrist"]
    assert (set(state.labels), state.counter_examples) == ({*KNOWN, "stirring"}, True)
    assert [one.summary for one in daemon.client.versions()][1:] == ["added ordinary life", "added 'stirring'"]
    assert daemon.client.preview_forget("unknown").rewritten == (2, 3)
    assert daemon.client.wait(daemon.client.forget("unknown")).state == "done"
    assert not daemon.client.status().models["wrist"].counter_examples
    assert not any(ModelFolder(model).load(number).version().arrays["counter"]["means"].size for number in (2, 3, 4))
    assert daemon.windows(sensor, "stirring", 10)[-1]["label"] == "stirring"
    with pytest.raises(HarstreamError, match="no counter-examples"):
        daemon.client.preview_forget("unknown")


def test_ordinary_life_is_refused_at_once_before_any_label(tmp_path, sensor):
    with Daemon(tmp_path, {"wrist": sensor.stream("wrist")}) as daemon, pytest.raises(HarstreamError, match="first"):
        daemon.client.learn("unknown")


def test_a_lesson_on_a_turned_sensor_is_learned_as_if_it_were_not_turned(daemon, sensor, model):
    upright = sensor.wearer.signal

    def upside_down(*arguments):
        return upright(*arguments) * [1, -1, 1, -1, -1, 1, -1]

    sensor.wearer.signal = upside_down
    assert daemon.windows(sensor, "resting", 10)[-1]["label"] == "unknown"
    daemon.windows(sensor, "walking", 10)
    assert daemon.teach(sensor, "waving", method="closed-form").state == "done"
    job = daemon.client.adapt("resting", seconds=10)
    sensor.show("resting", 11)
    assert daemon.client.wait(job).state == "done"
    assert daemon.windows(sensor, "resting", 10)[-1]["label"] == "resting"
    stored = Recognizer.load(model)
    assert stored.predict([signal_of("resting"), signal_of("waving")]).tolist() == ["resting", "waving"]
    assert stored.bundle_.version().arrays["bearings"]["vectors"][:, 0, 0].mean(0) @ signal_of("resting")[0, :3] > 0
