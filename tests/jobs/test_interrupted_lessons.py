"""Lessons whose sensor fails, or whose label is renamed or forgotten, while they are under way."""

import msgspec
import pytest

from harness import KNOWN, Daemon, Sensor, eventually, recording
from harstream import HarstreamError
from harstream.demo.wearer import HEADER

QUICK = {"method": "closed-form"}


def labels(daemon):
    return set(daemon.client.status().models["wrist"].labels)


def reply(daemon, job):
    return msgspec.json.encode(daemon.client.job(job)).decode()


def test_a_sensor_that_dies_in_a_lesson_never_gives_a_plain_success(tmp_path, model):
    """Side by side, because each lesson has to wait for its sensor."""
    lessons = {
        "early": (["waving"], 9, False),
        "forced": (["waving"], 9, True),
        "late": (["stirring"], 45, False),
        "two": (["waving", "stirring"], 45, False),
        "never": (["waving"], 0, False),
    }
    sensors, jobs = {name: Sensor() for name in lessons}, {}
    with Daemon(tmp_path, {name: sensor.stream(model) for name, sensor in sensors.items()}) as daemon:
        for name, (shown, seconds, force) in lessons.items():
            jobs[name] = daemon.client.learn(*shown, seconds=60, force=force, stream=name, **QUICK)
            assert "waiting for the sensor" in daemon.client.job(jobs[name]).waiting
            sensors[name].show(shown[0], seconds)
        ended = {name: daemon.client.wait(job) for name, job in jobs.items()}
    assert [name for name, job in ended.items() if job.state == "done"] == ["forced", "late"]
    for name in ("early", "forced"):
        assert ended[name].report.reasons[0].startswith("only 9 of 60 s of 'waving'")
    assert "'stirring' was learned from only 45 of 60 s" in ended["late"].report.notes[-1]
    assert "nothing of 'stirring'" in ended["two"].report.reasons[0]
    assert all(f"inspect --stream {name}" in ended[name].report.reasons[0] for name in ("early", "never"))


def test_a_lesson_that_lost_most_of_its_signal_in_a_gap_is_rejected(daemon, sensor):
    job = daemon.client.learn("waving", seconds=20, **QUICK)
    for _ in range(6):
        sensor.show("waving", 1)
        sensor.wearer.lines("waving", 3)  # Lost on the way.
    ended = daemon.client.wait(job)
    assert ended.state == "rejected"
    assert "the signal had gaps" in ended.report.reasons[0]


def test_a_source_that_reports_a_problem_is_refused_at_once(tmp_path, model):
    with Daemon(tmp_path, {"wrist": {"source": f"serial:{tmp_path}/unplugged", "model": model}}) as daemon:
        eventually(lambda: "unplugged" in daemon.client.status().streams["wrist"].reason)
        with pytest.raises(HarstreamError, match=r"unplugged.*teach again once"):
            daemon.client.learn("waving")


def test_a_fault_is_told_from_silence_whatever_its_words(tmp_path, model, sensor):
    silent = {"source": f"serial:{tmp_path}/nothing has come, it is silent", "model": model}
    with Daemon(
        tmp_path, {"unplugged": silent, "wrist": {"source": f"udp:127.0.0.1:{sensor.port}", "model": model}}
    ) as daemon:
        eventually(lambda: "it is silent" in daemon.client.status().streams["unplugged"].reason)
        with pytest.raises(HarstreamError, match="cannot be taught from"):
            daemon.client.learn("waving", stream="unplugged")
        sensor.send(HEADER)
        eventually(lambda: "data arrives" in daemon.client.status().streams["wrist"].reason)
        assert daemon.client.job(daemon.client.learn("waving", stream="wrist", **QUICK)).state == "capturing"


@pytest.mark.parametrize("label", ["running", "waving"], ids=["known", "new"])
def test_forgetting_a_label_ends_its_own_lesson(daemon, label):
    lesson = daemon.client.learn(label.upper(), delay=600, **QUICK)
    told = daemon.client.preview_forget(label)
    assert (told.lessons, told.streams) == ((lesson,), ("wrist",))
    assert daemon.client.wait(daemon.client.forget(label)).state == "done"
    assert (daemon.client.job(lesson).state, labels(daemon)) == ("cancelled", set(KNOWN) - {label})


def test_a_lesson_of_several_labels_goes_on_without_a_forgotten_one_and_follows_a_rename(daemon, sensor):
    client = daemon.client
    lesson = client.learn("running", "waving", "stirring", "resting", seconds=600, **QUICK)
    for shown in ("running", "waving"):
        daemon.windows(sensor, shown, 20)
        client.finish(lesson)
    for job in (client.forget("running"), client.rename("waving", "greeting"), client.forget("stirring")):
        assert client.wait(job).state == "done"
    assert client.wait(client.rename("resting", "sitting")).state == "done"
    assert client.job(lesson).label == "sitting"
    client.finish(lesson)
    assert client.wait(lesson).state == "done"
    assert labels(daemon) == {"sitting", "walking", "greeting"}


def test_a_lesson_that_is_queued_behind_a_rename_follows_it(daemon, sensor):
    client = daemon.client
    lesson = client.adapt("walking", seconds=600)
    daemon.windows(sensor, "walking", 10)
    client.rename("walking", "strolling")
    client.finish(lesson)
    assert client.wait(lesson).state == "done"
    assert labels(daemon) == {"resting", "running", "strolling"}


def test_a_label_that_is_forgotten_in_training_goes_but_can_be_taught_anew(daemon):
    client, shown = daemon.client, [(name, recording(name)) for name in ("waving", "stirring")]
    client.learn(recordings=shown, **QUICK)
    assert client.wait(client.forget("waving")).state == "done"
    assert labels(daemon) == {*KNOWN, "stirring"}
    client.forget("stirring")
    assert client.wait(client.learn(recordings=shown[1:], **QUICK)).state == "done"
    assert labels(daemon) == {*KNOWN, "stirring"}


def test_no_remembered_job_names_a_forgotten_label(daemon):
    client = daemon.client
    jobs = [client.learn(recordings=[("again", recording("walking"))], **QUICK), client.rename("flying", "soaring")]
    client.wait(client.rename("walking", "strolling"))
    assert all("walking" in reply(daemon, job) for job in jobs)
    jobs.append(client.forget("strolling"))
    assert client.wait(jobs[-1]).state == "done"
    assert not any(name in reply(daemon, job) for job in jobs for name in ("walking", "strolling"))
    assert "running" in reply(daemon, jobs[0])
