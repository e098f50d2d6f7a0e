"""Events that are taught live: the cues, and the lessons that they pace."""

import json
import os
import pty
import subprocess
from contextlib import suppress

import numpy as np
import pytest

from harness import EXECUTABLE, Daemon, Sensor, eventually, json_from
from harstream import HarstreamError
from harstream.demo.wearer import COLUMNS, Wearer
from harstream.jobs.cues import Pacer
from harstream_adapters import Samples
from harstream_models.recipe import load_recipe

HEADER = "time (s),acc_x (m/s^2),acc_y (m/s^2),acc_z (m/s^2),gyro_x (rad/s),gyro_y (rad/s),gyro_z (rad/s)"


class Person:
    """The simulated wearer before a pacer. The wearer lies on the floor by resting with the sensor turned."""

    def __init__(self, times=3):
        self.wearer, self.pacer = Wearer(), Pacer(load_recipe("imu"), (), times)

    def does(self, what, seconds, *, size=1.0, lying=False):
        rows, rest = self.wearer.signal(what, seconds), np.array([0.1, 0.2, 0.97, 0, 0, 0])
        values = rest + size * (rows[:, 1:] - rest) + (0.9 * lying, 0, -0.9 * lying, 0, 0, 0)
        self.pacer.push(Samples(COLUMNS[1:], values.astype(np.float32), rows[:, 0]))

    def waits(self, **how):
        """The seconds until the next cue."""
        seconds = 0
        while self.pacer.cue.phase != "now" and not self.pacer.done:
            self.does("resting", 0.5, **how)
            seconds += 0.5
        return seconds


def test_a_fall_gets_time_to_get_up_and_a_gesture_does_not():
    person = Person()
    person.waits()
    person.does("flick", 1)
    assert person.waits() <= 6
    person.does("flick", 1)
    person.does("resting", 10, lying=True)
    person.does("flick", 1, size=0.5)  # Getting up is no demonstration.
    assert (person.pacer.cue.phase, len(person.pacer.shown)) == ("ready", 2)
    assert person.waits() <= 4


def test_a_cue_waits_for_whoever_is_late_and_a_preparation_does_not_count():
    person = Person()
    person.waits()
    person.does("flick", 3.5, size=0.15)
    person.does("flick", 1)
    person.waits()
    person.does("resting", 15)
    person.does("flick", 1)
    person.waits()
    first, second = person.pacer.shown
    assert first.strength == pytest.approx(second.strength, rel=0.5)
    assert second.end - second.start < 6


def test_no_cue_comes_on_the_way_into_position():
    person = Person()
    person.does("running", 10)
    assert person.waits() >= 2.5


def test_a_demonstration_with_a_gap_is_asked_for_again():
    person = Person()
    person.waits()
    person.does("flick", 1)
    person.wearer.signal("resting", 2)  # Lost on the way.
    person.waits()
    assert (person.pacer.cue.number, person.pacer.shown) == (1, [])


@pytest.mark.parametrize(("first", "then"), [("resting", "resting"), ("walking", "walking"), ("resting", "walking")])
def test_a_lesson_in_which_nothing_stands_out_ends_by_itself(first, then):
    person = Person()
    person.does(first, 2.6)
    person.does(then, 55)
    assert "no movement stood out" in person.pacer.gave_up
    assert not person.pacer.shown


@pytest.fixture(scope="module")
def sensors():
    return {name: Sensor() for name in ("wrist", "watch", "table")}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, sensors):
    streams = {name: sensor.stream(name) for name, sensor in sensors.items()}
    streams["watch"]["columns"], streams["table"]["recipe"] = HEADER.split(","), "table"
    with Daemon(tmp_path_factory.mktemp("events"), streams) as running:
        yield running


def test_an_empty_model_is_taught_at_a_terminal_and_later_shown_more_and_tuned(daemon, sensors):
    sensor, client, (screen, terminal) = sensors["wrist"], daemon.client, pty.openpty()
    command = [EXECUTABLE, "learn", "--event", "flick", "--times=2", "--delay=0", "--stream=wrist", "--json"]
    shown = bytearray()

    def rings(times):
        with suppress(BlockingIOError):
            shown.extend(os.read(screen, 1 << 16))
        return shown.count(b"\a") == times

    os.set_blocking(screen, False)
    with subprocess.Popen([*command, "--control", client.address], stdout=subprocess.PIPE, stderr=terminal) as learn:
        eventually(lambda: client.status().jobs)
        for number in (1, 2):
            sensor.show("resting", 8)
            eventually(lambda: rings(number))  # noqa: B023
            sensor.show("flick", 0.5)
        sensor.show("resting", 4)
        eventually(lambda: rings(0) or learn.poll() is not None)
        assert json.load(learn.stdout)["report"]["events"][0]["demonstrations"] == 2
    os.close(screen), os.close(terminal)
    assert b"2 of 2: NOW: flick, once" in shown
    assert daemon.demonstrate(sensor, client.learn("FLICK", stream="wrist")).report.events[0].demonstrations == 7
    assert daemon.heard("model/wrist/")[-1]["events"] == ["flick"]

    def counted(flicks):
        before = client.status().streams["wrist"].events["flick"]
        for _ in range(flicks):
            sensor.flick()
        daemon.windows(sensor, "resting", 3)
        return client.status().streams["wrist"].events["flick"] - before

    assert counted(4) == 4
    daemon.cli("tune", "flick", "--cooldown=9", "--stream=wrist")  # The flicks are 6 s apart.
    sensor.show("resting", 5)
    assert counted(4) == 2
    (kept,) = json_from("tune", "flick", "--model", client.files().models["wrist"])
    assert kept == {"label": "flick", "sensitivity": 50, "cooldown_s": 9, "least_s": 0}


def test_a_lesson_that_cannot_succeed_says_so(daemon, sensors):
    client, sensor = daemon.client, sensors["wrist"]
    for label, stream, cause in [("unknown", "wrist", "`unknown`"), ("flick", "table", "need the recipe")]:
        with pytest.raises(HarstreamError, match=cause):
            client.learn(label, event=True, stream=stream)
    job = client.learn("nod", event=True, stream="wrist")
    assert "nothing was captured" in client.finish(job).report.reasons[0]
    job = client.learn("nod", times=3, stream="wrist")
    sensor.show("resting", 30)
    assert "no movement stood out" in client.wait(job).report.reasons[0]


def test_real_falls_that_are_taught_live_give_the_messages_of_predict(daemon, sensors, shared_data, tmp_path):
    sensor, client, takes = sensors["watch"], daemon.client, np.load(shared_data / "weda/subject01.npz")
    signal, recording, sent = takes["signal"], takes["recording"], []

    def send(rows):
        for start in range(0, len(rows), 50):
            lines = [",".join(f"{value:.4f}" for value in row) for row in rows[start : start + 50]]
            lines = [f"{(len(sent) + number) / 50:.2f},{line}\n" for number, line in enumerate(lines)]
            sent.extend(lines)
            sensor.send("".join(lines).encode())
            eventually(lambda: client.status().streams["watch"].samples > len(sent) - 500)

    job = client.learn("fall", event=True, times=3, stream="watch")
    for fall in (signal[recording == number] for number in (121, 122, 123)):
        while client.job(job).cue.phase != "now":
            send(np.repeat(fall[:1], 100, 0))
        send(np.concatenate([fall, np.repeat(fall[-1:], 200, 0)]))
    assert client.wait(job).report.events[0].demonstrations == 3

    sent.clear()  # The clock starts anew, as that of a file does.
    send(signal[np.isin(recording, (201, 204, 221, 222, 223, 224))])
    send(np.repeat(signal[recording == 224][-1:], 300, 0))
    (tmp_path / "later.csv").write_text(f"{HEADER}\n{''.join(sent)}")
    due = json_from("predict", tmp_path / "later.csv", "--events", "--model", client.files().models["watch"])
    eventually(lambda: len(daemon.heard("event/watch/")) >= len(due))
    fields = ("kind", "label", "count", "confidence")
    assert [[one[key] for key in fields] for one in daemon.heard("event/watch/")] == [
        [one[key] for key in fields] for one in due
    ]
    assert len(due) >= 3
