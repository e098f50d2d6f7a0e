"""The command line, on a folder and through a daemon."""

import json
import os
import pty
import select
import subprocess
import sys
import time
from itertools import takewhile

import pytest

from harness import EXECUTABLE, KNOWN, eventually, harstream, json_from, recording, write_recordings
from harstream.cli.program import COMMANDS, app
from harstream.demo.wearer import HEADER, Wearer


@pytest.fixture(params=["folder", "daemon"])
def on_model(request, model):
    """Runs a command on the model, in each of the two ways."""
    if request.param == "daemon":
        return request.getfixturevalue("daemon").cli
    return lambda *arguments, **options: harstream(*arguments, "--model", model, **options)


def test_living_with_a_model(on_model, model, tmp_path):
    def versions():
        return json.loads(on_model("versions", "--json").stdout)["versions"]

    def current():
        return next((one["version"], set(one["labels"])) for one in versions() if one["current"])

    lesson = write_recordings(tmp_path / "lesson", ["waving"])
    assert "is at version 2" in on_model("learn", "--from", lesson, "--method=closed-form").stdout
    on_model("rename", "waving", "挥手")
    on_model("export", tmp_path / "model.zip")
    assert current() == (3, {*KNOWN, "挥手"})
    on_model("rollback", 1)
    assert current() == (1, set(KNOWN))
    on_model("import", tmp_path / "model.zip")
    assert json_from("predict", "--model", model, lesson)[0]["label"] == "挥手"
    told = json.loads(on_model("forget", "挥手", "--dry-run", "--json").stdout)
    assert (told["rewritten"], told["other_names"], current()[0]) == ([2, 3, 4], ["waving"], 4)
    assert told["summary"][0] in on_model("forget", "挥手").stdout
    assert [set(one["labels"]) for one in versions()] == [set(KNOWN)] * 5
    assert "walking" in on_model("forget", "flying", status=2).stderr


@pytest.mark.parametrize(("typed", "options", "status"), [(b"\n", [], 1), (b"y\n", [], 0), (b"n\n", ["--yes"], 0)])
def test_at_a_terminal_forget_asks_first(model, typed, options, status):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed)
    command = [EXECUTABLE, "forget", "walking", "--model", model, *options]
    assert subprocess.run(command, stdin=terminal, stdout=terminal, stderr=terminal, check=False).returncode == status
    assert b"taken out of these versions" in os.read(keyboard, 4096)
    assert ("walking" in harstream("versions", "--model", model).stdout) == bool(status)
    os.close(keyboard)
    os.close(terminal)


def test_a_failed_first_version_leaves_no_folder(tmp_path):
    data = write_recordings(tmp_path / "data", ["walking"], seconds=0.5)
    (tmp_path / "junk.zip").write_bytes(b"not an export")
    harstream("train", data, "--recipe=imu", "--model", tmp_path / "new/model", status=2)
    harstream("import", tmp_path / "junk.zip", "--model", tmp_path / "new/model", status=2)
    assert not (tmp_path / "new").exists()


def test_the_gate_rejects_with_status_3(on_model, tmp_path):
    lesson = write_recordings(tmp_path / "lesson", ["walking"], seed=3)
    (lesson / "walking").rename(lesson / "strolling")
    assert (
        "walking" in on_model("learn", "--from", lesson, "--method=closed-form", status=3).stdout.partition("gate:")[2]
    )


def test_predict_judges_each_file_and_a_bad_one_costs_no_other(trained, tmp_path):
    (tmp_path / "a.csv").write_bytes(recording("running"))
    (tmp_path / "b.csv").write_bytes(recording("waving"))
    (tmp_path / "c.csv").write_bytes(recording("walking", 0.5))
    (tmp_path / "d.csv").write_bytes(recording("walking").replace(b"gyro", b"mag").replace(b"rad/s", b"uT"))
    (tmp_path / "e.csv").write_bytes(recording("walking", 2))
    done = harstream("predict", "--model", trained, tmp_path, "--json", status=2)
    running, waving, short, padded = map(json.loads, done.stdout.splitlines())
    assert (running["label"], waving["label"], padded["top"]) == ("running", "unknown", "walking")
    assert waving["top"] in KNOWN
    assert (short["label"], short["top"]) == ("unknown", None)
    assert "half" in short["reason"]
    assert all(part in done.stderr for part in ("d.csv", "mag_x", "gyro_x"))


def test_evaluate_scores_windows_and_events(trained, tmp_path):
    wearer, data = Wearer(4), tmp_path / "data"
    data.mkdir()
    shown = ("walking", "running", "waving", "resting")
    (data / "day.csv").write_bytes(HEADER + b"".join(wearer.lines(activity, 30) for activity in shown))
    # The last episode is labelled wrongly, so it is missed and its true activity is a false event.
    spans = "start,end,label\n0,30,walking\n30,60,running\n60,90,waving\n90,120,walking\n"
    (data / "day.csv.labels.csv").write_text(spans)
    (scores,) = json_from("evaluate", "--model", trained, data, "--plot", tmp_path / "confusion.png")
    assert (scores["accuracy"], scores["unknown_rate"]) == pytest.approx((0.75, 0.25), abs=0.03)
    assert scores["f1"] == pytest.approx({"walking": 2 / 3, "running": 1, "unknown": 1}, abs=0.03)
    assert scores["confusion"]["walking"]["resting"] == pytest.approx(55, abs=2)
    events = scores["events"]
    assert (events["episodes"], events["missed"], events["false_events"]) == (3, 1, 1)
    assert events["false_events_per_hour"] == 30
    assert 1 < events["median_delay_s"] < 5
    assert (tmp_path / "confusion.png").read_bytes().startswith(b"\x89PNG")
    assert "episodes missed: 1 of 3" in harstream("evaluate", "--model", trained, data).stdout


def test_evaluate_takes_a_folder_of_unknowns_and_names_labels_that_the_model_lacks(model, tmp_path):
    tmp_path /= "data"
    write_recordings(tmp_path, ["waving", "stirring"])
    (tmp_path / "waving").rename(tmp_path / "Unknown")
    (scores,) = json_from("evaluate", "--model", model, tmp_path)
    assert (scores["accuracy"], scores["untaught"]) == (1, ["stirring"])
    lesson = harstream("learn", "--from", tmp_path, "--model", model, "--method=closed-form")
    assert "s of ordinary life" in lesson.stdout


def test_a_logger_that_was_started_and_stopped_is_skipped(model, tmp_path):
    lesson = write_recordings(tmp_path / "lesson", ["waving"])
    (lesson / "waving/nothing.csv").touch()
    (lesson / "waving/header.csv").write_bytes(HEADER)
    assert "skipped 2 of 3" in harstream("learn", "--from", lesson, "--model", model, "--method=closed-form").stdout
    assert [verdict["top"] for verdict in json_from("predict", "--model", model, lesson)] == [None, None, "waving"]


def test_check_notices_a_model_that_is_not_the_one_meant(model, tmp_path):
    text = 'state_dir = "state"\n[streams.s]\nsource = "udp:127.0.0.1:5005"\nrecipe = "imu-gesture"\nmodel = "{}"'
    (tmp_path / "harstream.toml").write_text(text.format(model.name))
    assert f"the one at {model}" in harstream("check", cwd=tmp_path, status=2).stderr
    (tmp_path / "harstream.toml").write_text(text.format(model))
    assert "imu-gesture is not used" in harstream("check", cwd=tmp_path).stderr


def test_inspect_taps_the_only_stream_without_being_told_its_name(daemon, sensor):
    command = [EXECUTABLE, "inspect", "--seconds=1", "--json", "--control", daemon.endpoints["control"]]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as inspect:
        eventually(lambda: inspect.poll() is not None, while_doing=lambda: sensor.show("walking", 0.5))
        assert json.loads(inspect.stdout.read())["source"] == "stream wrist"


def test_status_check_and_watch(daemon, sensor):
    daemon.windows(sensor, "walking", 10)
    assert "resting, running, walking" in daemon.cli("status").stdout
    assert "is valid" in harstream("check", "--config", daemon.config).stdout
    command = [EXECUTABLE, "watch", "--json", "--control", daemon.endpoints["control"]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watch:
        eventually(lambda: select.select([watch.stdout], [], [], 0)[0], while_doing=lambda: sensor.show("walking", 0.5))
        assert json.loads(watch.stdout.readline())["topic"] in ("activity", "event", "health", "model")
        watch.stdout.close()  # As `head` does.
        eventually(lambda: watch.poll() is not None, while_doing=lambda: sensor.show("walking", 0.5))
        assert (watch.returncode, watch.stderr.read()) == (0, b"")


def test_watch_tells_of_a_lesson_once_though_the_daemon_repeats_its_state(daemon, sensor):
    command = [EXECUTABLE, "watch", "--events", "--control", daemon.endpoints["control"]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
        try:
            assert any("version 1 knows" in line for line in watch.stdout)
            job, before = daemon.client.learn("waving", seconds=600), len(daemon.heard("model/"))
            eventually(
                lambda: any(one["job"] is None for one in daemon.heard("model/")[before:-1]),
                while_doing=lambda: (sensor.show("waving", 0.5), time.sleep(0.05)),
            )
            daemon.client.cancel(job)
            told = "".join(takewhile(lambda line: "cancelled" not in line, watch.stdout))
        finally:
            watch.kill()
    assert (told.count("is capturing"), told.count("knows")) == (1, 0)


def test_on_a_terminal_a_lesson_counts_down_shows_progress_and_ends_on_enter(daemon, sensor):
    keyboard, terminal = pty.openpty()
    command = [EXECUTABLE, "learn", "waving", "--seconds=600", "--delay=2", "--method=closed-form"]
    env, screen = os.environ | {"HARSTREAM_CONTROL": daemon.endpoints["control"], "TERM": "xterm"}, bytearray()

    def shows(text):
        while select.select([keyboard], [], [], 0)[0]:
            screen.extend(os.read(keyboard, 4096))
        return text in screen

    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal, env=env) as learn:
        os.write(keyboard, b"\n")  # Too early to count.
        eventually(lambda: shows(b"show waving now"))
        daemon.windows(sensor, "waving", 30)
        eventually(lambda: shows(b"5%"))
        os.write(keyboard, b"\n")
        eventually(lambda: shows(b"is at version 2"))
        assert learn.wait() == 0
        assert shows(b"a second take is a real test: harstream learn waving --seconds 20")
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize("at_terminal", [True, False])
def test_where_one_take_cannot_tell_a_terminal_offers_a_second(daemon, sensor, at_terminal):
    keyboard, terminal = pty.openpty()
    command = [EXECUTABLE, "learn", "leaning", "--seconds=20", "--delay=0", "--method=closed-form"]
    env, screen = os.environ | {"HARSTREAM_CONTROL": daemon.endpoints["control"], "TERM": "dumb"}, bytearray()

    def awaits(text):
        def shows():
            ended = learn.poll() is not None
            while select.select([keyboard], [], [], 0)[0]:
                screen.extend(os.read(keyboard, 4096))
            assert not ended or text in screen, screen.decode()
            return text in screen

        eventually(shows, while_doing=demonstrate)

    def demonstrate():
        """Only during a capture, so that the lesson holds the same samples however quickly the command starts."""
        if any(job.state == "capturing" for job in daemon.client.status().jobs):
            sensor.show("resting", 1)
        time.sleep(0.01)

    upright = sensor.wearer.signal
    sensor.wearer.signal = lambda *asked: upright(*asked) - (0, 0, -0.26, 0.083, 0, 0, 0)  # Tilted a little.
    stdin = terminal if at_terminal else subprocess.DEVNULL
    with subprocess.Popen(command, stdin=stdin, stdout=terminal, stderr=terminal, env=env) as learn:
        if at_terminal:
            awaits(b"Test leaning with a second take of 20 s? [y/N]")
            os.write(keyboard, b"y\n")
        awaits(b"before it learned from it" if at_terminal else b"a second take is a real test")
        assert learn.wait() == 0
    assert daemon.client.status().models["wrist"].version == 2 + at_terminal
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("learn", "LABEL"),
        ("learn ./", "--from ./"),
        ("learn waving --seconds nan", "--seconds"),
        ("correct waving --seconds -5", "--seconds must be above 0"),
        ("correct waving --ago 5", "some --seconds ended"),
        ("train . --recipe imu --model m --window -5", "`window_s` must be above 0"),
        ("train . --recipe imu --model m --source-rate 0", "--source-rate must be above 0"),
        ("train nowhere --recipe imu --model m", "nowhere"),
        ("train . --recipe imo --model m", "imu-gesture"),
        ("predict --model nowhere .", "nowhere"),
        ("run --config nowhere.toml", "nowhere.toml"),
        ("import nowhere.zip --model m", "nowhere.zip"),
        ("dance", "dance"),
    ],
)
def test_bad_usage_has_status_2_and_leaves_nothing_behind(arguments, hint, tmp_path):
    assert hint in harstream(*arguments.split(), status=2, cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == []


def test_every_command_has_help(capsys):
    for command in (command for group in COMMANDS.values() for command in group):
        app([command.__name__.rstrip("_"), "--help"])
        assert command.__doc__.split()[0] in capsys.readouterr().out


def test_the_command_line_and_the_client_load_no_heavy_library():
    look = "import sys, harstream.cli.program; print(*{'numpy', 'onnxruntime', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", look], text=True).strip() == ""
