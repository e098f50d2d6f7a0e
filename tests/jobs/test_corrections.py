"""Corrections: what a stream keeps for them, and what they do to a model."""

import os
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from harness import Daemon, Sensor
from harstream import HarstreamError, Recognizer
from harstream.config.tables import Corrections
from harstream.datasets.recordings import Recording
from harstream.demo.wearer import COLUMNS, HEADER, Wearer
from harstream.jobs.corrections import Corrector
from harstream.pipeline.resampler import Block, Start
from harstream.protocol.messages import Event
from harstream.protocol.requests import Attachment, Correct, Correction
from harstream.store.folder import ModelFolder
from harstream.streams.recent import RecentSignal
from harstream.teacher import teach
from harstream_adapters import SourceSettings
from harstream_models.recipe import load_recipe


class Feeder:
    """Feeds blocks of half a second, whose values and Unix times are the seconds at which they end."""

    def __init__(self, channels=6, **settings):
        self.recent, self.channels, self.rows = RecentSignal(Corrections(**settings), load_recipe("imu")), channels, 0
        self.recent.add(Start(0, 0), 0, {})

    def feed(self, seconds):
        for _ in range(2 * seconds):
            self.rows += 25
            values = np.full((25, self.channels), self.rows / 50, np.float32)
            self.recent.add(Block(values, self.rows, True), self.rows / 50, {})

    def happen(self, kind):
        self.recent.note(Event("wrist", kind, "some", self.rows / 50))

    def span(self, **fields):
        pieces = self.recent.excerpt(Correct(label="other", **fields)).pieces
        return pieces[0].values[0, 0], pieces[-1].values[-1, 0]


def test_the_memory_gives_the_time_that_is_meant():
    feeder = Feeder()
    feeder.feed(20)
    with pytest.raises(HarstreamError, match=r"no episode or event is in memory.*--seconds"):
        feeder.span()
    feeder.happen("start")
    feeder.feed(20)
    feeder.happen("end")
    feeder.feed(20)
    assert feeder.span() == feeder.span(since=20, until=40) == (16.5, 39)
    assert feeder.span(seconds=10, ago=5) == (45.5, 55)
    feeder.happen("once")
    feeder.feed(200)
    assert feeder.span() == feeder.span(at=60) == (50.5, 60)
    assert feeder.span(seconds=1000) == (pytest.approx(80, abs=0.5), 260)
    for gone in ({"since": 20, "until": 40}, {"seconds": 10, "ago": 200}, {"at": 61}):
        with pytest.raises(HarstreamError, match="not in memory, which holds the last 180 s and 1 event;"):
            feeder.span(**gone)


def test_a_wide_stream_keeps_less_time_and_fewer_events():
    feeder = Feeder(channels=256)
    for _ in range(12):
        feeder.feed(20)
        feeder.happen("once")
    kept = [
        *feeder.recent.excerpt(Correct(label="other", seconds=180)).pieces,
        *feeder.recent.excerpt(Correct(label="other")).pieces,
    ]
    assert 1.5 * 2**20 < sum(piece.values.nbytes for piece in kept) < 2 * 2**20
    with pytest.raises(HarstreamError, match="not in memory"):
        feeder.span(at=200)


@pytest.mark.parametrize("settings", [{"keep_events": 0}, {"max_mb": 0.03}])
def test_an_event_that_is_not_set_aside_is_never_taken_for_the_episode(settings):
    feeder = Feeder(**settings)
    feeder.happen("start")
    feeder.feed(20)
    feeder.happen("once")
    feeder.feed(2)
    assert feeder.span()[1] == feeder.span(at=20)[1] == 20
    feeder.feed(200)
    with pytest.raises(HarstreamError, match="not in memory"):
        feeder.span()


def jobs_on(feeder):
    """Gives the job for each correction, as a daemon would. They all stay open."""
    model = SimpleNamespace(all_labels=("walking",), recipe=feeder.recent.recipe)
    stream = SimpleNamespace(name="wrist", slot=SimpleNamespace(current=model), recent=feeder.recent)
    feeder.recent.channels, corrector = tuple("abcdef"), Corrector()
    return lambda **fields: corrector.job(Correct(label="unknown", **fields), stream)[0]


def test_only_a_second_tap_on_the_same_moment_gets_the_same_job():
    job = jobs_on(feeder := Feeder())
    feeder.happen("start")
    feeder.feed(20)
    episode = job()
    feeder.feed(1)
    assert job() is episode
    for _ in range(2):
        feeder.feed(2)
        feeder.happen("once")
    jobs = [episode, job(at=23), job(at=25), job(seconds=20), job(seconds=3)]
    assert len(set(jobs)) == len(jobs)


def test_a_time_in_which_a_source_was_absent_is_refused():
    job = jobs_on(feeder := Feeder())
    feeder.recent.add(Block(np.full((250, 6), np.nan, np.float32), 250, True), 5, {})
    with pytest.raises(HarstreamError, match="source was absent"):
        job(seconds=5)


def test_the_signal_of_a_silent_sensor_expires(monkeypatch):
    feeder, now = Feeder(), time.monotonic()
    feeder.feed(20)
    feeder.happen("once")
    for hours, gone in ((1, {"seconds": 20}), (25, {"at": 20})):
        assert feeder.span(**gone)
        monkeypatch.setattr(time, "monotonic", lambda later=now + 3600 * hours: later)
        feeder.recent.expire()
        with pytest.raises(HarstreamError, match="not in memory"):
            feeder.span(**gone)


def test_corrections_can_be_turned_off():
    feeder = Feeder(keep_minutes=0)
    feeder.feed(20)
    feeder.happen("once")
    assert not (feeder.recent._pieces or feeder.recent._moments)
    with pytest.raises(HarstreamError, match="turned off"):
        feeder.span(seconds=5)


def shown(activity, seconds=8, seed=7, size=1.0):
    rows = Wearer(seed).signal(activity, seconds)
    rest = rows[:, 1:].mean(0)
    return np.column_stack([rows[:, 0], rest + size * (rows[:, 1:] - rest)])


def corrected(base, label, rows, subject="span", **about):
    content = HEADER + "\n".join(",".join(map(str, row)) for row in rows.tolist()).encode()
    recordings, request = [Recording(Attachment(label=label, **about), content)], Correction(subject=subject)
    return teach("correct", base, recordings, SourceSettings(), correction=request)


def answer(bundle, rows):
    return Recognizer.from_bundle(bundle).set_params(channels=COLUMNS).predict([rows])[0]


@pytest.fixture(scope="module")
def base(trained):
    return ModelFolder(trained).required().bundle


@pytest.mark.parametrize(
    ("label", "rows", "reason"),
    [
        ("unknown", shown("walking"), "would cost 'walking' too much"),
        ("running", shown("walking"), "would cost 'walking' too much"),
        ("strolling", shown("walking"), "would cost 'walking' too much"),
        ("walking", shown("resting"), "nothing moved"),
        ("resting", shown("walking", size=0), "values do not change"),
        ("walking", shown("walking", 1), "no unbroken"),
    ],
)
def test_a_ruinous_correction_is_rejected(base, label, rows, reason):
    bundle, report, _ = corrected(base, label, rows)
    assert bundle is None
    assert reason in report.reasons[0]
    assert "shorter window" not in " ".join(report.notes)


def test_a_lookalike_is_refused_until_a_later_correction_says_otherwise(base):
    lookalike, again = (shown("walking", seed=seed, size=0.5) for seed in (7, 8))
    assert answer(base, again) == "walking"
    refusing = corrected(base, "unknown", lookalike).bundle
    assert (answer(refusing, again), answer(refusing, shown("walking"))) == ("unknown", "walking")
    assert answer(corrected(refusing, "walking", lookalike).bundle, again) == "walking"


def test_three_seconds_make_a_new_label(base):
    bundle = corrected(base, "waving", shown("waving", 3)).bundle
    assert [answer(bundle, shown(one, seed=8)) for one in ("waving", "walking")] == ["waving", "walking"]


def test_an_empty_model_takes_a_short_correction_but_not_a_stuck_one():
    recipe = load_recipe("imu")
    bundle = corrected(recipe, "waving", shown("waving", 4)).bundle
    assert [answer(bundle, shown(one, seed=8)) for one in ("waving", "walking")] == ["waving", "unknown"]
    for rows, reason in ((shown("waving", size=0), "do not change"), (shown("waving", 1), "correct a longer one")):
        bundle, report, _ = corrected(recipe, "waving", rows)
        assert bundle is None
        assert reason in report.reasons[0]


def flick(seed, size=1.0):
    wearer = Wearer(seed)
    rows = np.vstack([wearer.signal("resting", 4), wearer.signal("flick", 4)])
    rows[:, 1:] = rows[0, 1:] + size * (rows[:, 1:] - rows[0, 1:])
    return rows


def fired(bundle, rows):
    messages = Recognizer.from_bundle(bundle).set_params(channels=COLUMNS).stream([rows])
    return [one for one in messages if isinstance(one, Event) and one.kind == "once"]


def test_a_false_event_is_silenced_or_renamed_and_a_true_one_is_kept(base):
    recognizer = Recognizer.from_bundle(base).set_params(channels=COLUMNS)
    taught = recognizer.partial_fit([flick(seed) for seed in range(3)], ["flick"] * 3, events=["flick"]).bundle_

    def correct(label, rows, **about):
        (event,) = fired(taught, rows)
        return corrected(taught, label, rows[: round(50 * event.time) + 1], "event", **about)

    for bundle, labels in (
        (correct("unknown", flick(9, 0.5)).bundle, []),
        (correct("twitch", flick(9, 0.5), event=True).bundle, ["twitch"]),
    ):
        assert [one.label for one in fired(bundle, flick(10, 0.5))] == labels
        assert [one.label for one in fired(bundle, flick(11))] == ["flick"]
    assert fired(correct("unknown", flick(9)).bundle or taught, flick(11))


def test_a_daemon_is_corrected_once_without_torch_and_keeps_the_signal_off_the_disk(tmp_path, model):
    sensor, forbidden = Sensor(), tmp_path / "forbidden"
    forbidden.mkdir()
    for name in ("torch", "onnx"):
        (forbidden / f"{name}.py").write_text("raise SystemExit(1)")
    env = {"PYTHONPATH": os.pathsep.join(filter(None, [str(forbidden), os.environ.get("PYTHONPATH")]))}
    with Daemon(tmp_path, {"wrist": sensor.stream(model)}, env=env) as daemon:
        client, process = daemon.client, Path(f"/proc/{daemon.process.pid}")
        assert int((process / "coredump_filter").read_text(), 16) == 0
        assert daemon.windows(sensor, "waving", 10)[-1]["label"] == "unknown"
        first, second = (client.correct("waving", seconds=8) for _ in range(2))
        assert first == second
        assert client.wait(first).version == 2
        assert daemon.windows(sensor, "waving", 6)[-1]["label"] == "waving"
        assert client.versions()[-1].summary == "corrected a mistake to 'waving'"

        daemon.windows(sensor, "walking", 15)
        said = daemon.cli("correct", "running", status=3).stdout
        assert "would cost 'walking' too much" in said
        assert "of the episode" in said
        assert client.wait(client.rollback()).version == 1

        with pytest.raises(HarstreamError, match="`ago` needs `seconds`"):
            client.correct("walking", ago=5)
        for absurd in ("nan", "inf"):
            with pytest.raises(HarstreamError, match="finite number"):
                client.correct("walking", seconds=float(absurd))

        def forget_a_lesson():
            client.learn("sawing")
            assert client.wait(client.forget("sawing")).state == "done"

        for drop in (client.clear_history, forget_a_lesson, lambda: client.wait(client.forget("waving"))):
            daemon.windows(sensor, "walking", 6)
            drop()
            with pytest.raises(HarstreamError, match="holds no recent signal"):
                client.correct("walking", seconds=5)
        assert client.versions()[1].summary == "corrected a mistake to (forgotten)"
        files = [path for path in tmp_path.rglob("*") if path.is_file()]
        assert not [path for path in files if b"waving" in path.read_bytes()]
