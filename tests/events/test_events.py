"""Events, from the lesson to the stream, on simulated sensors."""

import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from msgspec import structs

from events.simulated import CHANNELS, RATE, REST_S, lying_down, rest, swipes, tumble, turning
from harstream import HarstreamError, Recognizer
from harstream.datasets.recordings import Decoded, Recording
from harstream.demo.wearer import Wearer
from harstream.editing.validation import check_metadata
from harstream.pipeline.spotter import occurrences
from harstream.protocol.messages import Event
from harstream.protocol.requests import Attachment, Span
from harstream.store.bundle import EVENT_DETECTORS, EVENT_STATISTICS
from harstream_adapters import Samples
from harstream_models import teaching
from harstream_models.events import lessons
from harstream_models.events.detector import Detector
from harstream_models.events.movement import describe
from harstream_models.events.sensors import Radio, Worn
from harstream_models.events.spotting import Candidate, Selector
from harstream_models.events.validation import check_events
from harstream_models.settings import Knobs
from models.rig import cli, stored
from models.rooms import Room, once

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
SWIPES, TUMBLES = [swipes(seed=seed) for seed in range(3)], [tumble(seed) for seed in range(3)]
WALK = Wearer().signal("walking", 20)[:, 1:]


@pytest.fixture(autouse=True, scope="module")
def fewer_copies():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("harstream_models.events.learning.COPIES", 150)
        yield


def new(channels=CHANNELS):
    return Recognizer("imu", channels, RATE, method="closed-form")


@cache
def _both():
    signals, labels = [*SWIPES, *TUMBLES, WALK], ["swipe"] * 3 + ["tumble"] * 3 + ["walking"]
    return new().fit(signals, labels, events=["swipe", "tumble"])


@pytest.fixture
def both():
    return copy.copy(_both())


def events(recognizer, *chunks):
    return [message for message in recognizer.stream(chunks) if isinstance(message, Event)]


def fired(recognizer, *chunks):
    return [message.label for message in events(recognizer, *chunks) if message.kind == "once"]


def decoded(values):
    channels = tuple(name.replace("(g)", "(m/s^2)") for name in CHANNELS)
    values = np.float32(values * np.repeat([9.80665, 1], 3))
    return Decoded([Samples(channels, values, np.arange(len(values)) / RATE)])


def test_one_stream_gives_events_once_and_activities_from_start_to_end(both):
    found = events(both, swipes(seed=7), swipes(seed=8), tumble(9))
    assert [(one.kind, one.label, one.count) for one in found] == [
        ("once", "swipe", 1),
        ("once", "swipe", 2),
        ("once", "tumble", 1),
    ]
    assert REST_S + 0.7 < found[0].time < REST_S + 2.5
    assert all(0.5 < one.confidence <= 1 for one in found)
    assert [(one.kind, one.label) for one in events(both, WALK)] == [("start", "walking"), ("end", "walking")]


def test_the_messages_do_not_depend_on_the_chunks(both):
    signal = np.vstack([swipes(3, seed=7), WALK[:300], tumble(9)])
    cuts = np.sort(np.random.default_rng(0).integers(0, len(signal), 200))
    assert len(whole := events(both, signal)) >= 6
    assert events(both, *np.split(signal, cuts)) == whole


@pytest.mark.parametrize("seconds", [0.33, 0.7, 2.5])
def test_ten_swipes_with_no_pause_count_ten(seconds):
    recognizer = new().fit([swipes(1, seconds, seed) for seed in range(3)], ["swipe"] * 3, events="swipe")
    assert recognizer.report_.events[0].duration_s == pytest.approx(seconds, abs=0.3)
    assert 9 <= len(fired(recognizer, swipes(10, seconds, seed=5))) <= 11


def test_nothing_fires_across_a_gap(both):
    signal, middle = tumble(9), round((REST_S + 0.6) * RATE)
    assert fired(both, signal[:middle], signal[middle:]) == ["tumble"]
    assert fired(both, signal[:middle], np.full((RATE, 6), np.nan), signal[middle:]) == []


def test_a_burst_that_is_over_starts_no_activity(both):
    burst = np.vstack([rest(), WALK[:60], WALK[60] + rest() - rest()[0]])
    both.tune("walking", sensitivity=99)
    assert [one for one in events(both, burst) if one.kind == "start"] == []


def test_a_clip_is_classified_as_its_event(both):
    clips = [swipes(seed=7)[150:-190], tumble(9), WALK, rest()]
    assert list(both.predict(clips)) == ["swipe", "tumble", "walking", "unknown"]
    assert list(both.classes_[both.predict_proba(clips[:3]).argmax(1)]) == ["swipe", "tumble", "walking"]


def test_a_model_of_events_alone_learns_on_and_forgets_nothing():
    recognizer = new().fit(TUMBLES[:1], ["tumble"], events=["tumble"])
    assert "1 of the 3 demonstrations" in recognizer.report_.notes[0]
    assert (recognizer.report_.ordinary_life_s, recognizer.report_.events[0].false_an_hour) == (60, None)
    recognizer.partial_fit([np.tile(WALK, (3, 1))], ["unknown"]).partial_fit(TUMBLES[1:], ["tumble"] * 2)
    (estimate,) = recognizer.report_.events
    assert (estimate.shown, estimate.demonstrations, estimate.false_an_hour) == (2, 3, 0)
    assert recognizer.report_.ordinary_life_s is None
    recognizer.partial_fit([WALK], ["walking"]).partial_fit(SWIPES, ["swipe"] * 3, events=["swipe"])
    assert list(recognizer.predict([tumble(9), swipes(seed=7), WALK])) == ["tumble", "swipe", "walking"]


def test_cues_in_one_capture_and_repetitions_in_one_take_are_demonstrations():
    capture, each = np.vstack(SWIPES), len(SWIPES[0]) / RATE
    cued = tuple(Span(at * each + 3, (at + 1) * each, "swipe", event=True) for at in range(3))
    for about in (Attachment(spans=cued), Attachment(label="swipe", event=True)):
        assert (recognizer := new()).teach("learn", [Recording(about, decoded(capture))], method="closed-form")
        assert recognizer.report_.events[0].demonstrations == 3


@pytest.mark.parametrize(
    ("signals", "reason"),
    [([rest(0), rest(1), SWIPES[0]], "nothing moved during 'x'"), ([WALK[:300], WALK[300:600]], "like an activity")],
)
def test_the_gate_refuses_what_is_no_event(both, signals, reason):
    with pytest.warns(UserWarning, match=reason):
        both.partial_fit(signals, ["x"] * len(signals), events=["x"])
    assert "x" not in both.classes_


def test_the_gate_notices_an_event_that_is_taught_as_an_activity():
    recognizer = new().fit([np.vstack(SWIPES), WALK], ["swipe", "walking"])
    assert [note.split()[0] for note in recognizer.report_.notes if "as an event" in note] == ["'swipe'"]
    assert not recognizer.bundle_.files.keys() & {EVENT_STATISTICS, EVENT_DETECTORS}


@pytest.mark.parametrize(
    ("label", "marked", "message"),
    [("walking", "walking", "as an activity"), ("x", "y", "not among the data's labels"), ("x", "unknown", "reserved")],
)
def test_a_wrong_mark_is_refused(both, label, marked, message):
    with pytest.raises(HarstreamError, match=message):
        both.partial_fit(SWIPES[:1], [label], events=[marked])


@pytest.mark.parametrize("times", [1, 3])
def test_a_gentle_event_is_found_when_it_peaks_in_another_phase(times):
    shown = [lying_down(0.05, 2 * seed) for seed in range(times)]
    recognizer = new().fit(shown, ["lying down"] * times, events=["lying down"])
    heard = [fired(recognizer, signal) for signal in (lying_down(0.05, 1), lying_down(0.11, 1), swipes())]
    assert heard == [["lying down"], ["lying down"], []]


@pytest.mark.parametrize(("kept", "repeats"), [(0.03, True), (0.28, False)])
def test_a_movement_that_keeps_much_of_its_tilt_is_no_gesture(kept, repeats):
    phase = np.linspace(0, np.pi, RATE)
    signal = turning(0.4 * np.sin(phase) ** 2 + kept * np.sin(phase / 2) ** 2, np.array([0, 1, 0]), 0)
    sensors, statistics = lessons.stored(new().fit([signal], ["x"], events=["x"]).bundle_.version())
    assert Detector.of(sensors, statistics, "x").repeats == repeats


@pytest.mark.parametrize(("later_s", "expected"), [(0.1, ["swipe"]), (1, ["swipe", "fall"])])
def test_a_quick_event_hides_an_earlier_slow_one_only_if_they_are_one_movement(later_s, expected):
    alike = {"run_s": 2, "duration_s": 1, "score": 0.3, "score_in_a_run": 0.3}
    swipe = Candidate("swipe", later_s, later_s + 0.4, later_s + 0.5, spacing_s=0.2, **alike)
    fall = Candidate("fall", time=0, complete=2, due=2, spacing_s=3, **alike)
    assert [one.label for one in Selector({}).push([swipe, fall], 5)] == expected


def test_an_events_knobs(both):
    run, sloppy = swipes(10, seed=5), np.vstack([swipes(1, seconds)[100:] for seconds in np.linspace(0.7, 1.2, 20)])
    assert len(fired(both.tune("swipe", cooldown_s=5), run)) == 2
    assert fired(both.tune("swipe", least_s=2), SWIPES[0]) == []
    assert both.bundle_.manifest.metadata.knobs == {"swipe": Knobs(cooldown_s=5, least_s=2)}
    both.tune("swipe", cooldown_s=0, least_s=0)
    scans = list(both.predictor.scans(decoded(sloppy)))
    counts = [len(occurrences(scans, {"swipe": Knobs(sensitivity=level)})) for level in (1, 50, 99)]
    assert counts[0] < counts[1] < counts[2] == len(fired(both.tune("swipe", sensitivity=99), sloppy))
    with pytest.raises(ValueError, match="out of range"):
        both.tune("swipe", sensitivity=100)


def test_an_activitys_knobs(both):
    def starts():
        return [one.time for one in events(both, WALK[:500], rest(), WALK[:500]) if one.kind == "start"]

    first, second = starts()
    both.tune("walking", least_s=2)
    assert starts() == pytest.approx([first + 2, second + 2], abs=0.51)
    both.tune("walking", least_s=0, cooldown_s=60)
    assert starts() == [first]


def test_forgetting_a_label_leaves_nothing_of_it(both):
    model = teaching.rename(both.tune("tumble", cooldown_s=3).bundle_.version(), "tumble", "fall")
    before = lessons.stored(model)[1]
    for label in ("walking", "swipe"):
        model = teaching.forget(model, label)
    after = lessons.stored(model)[1]
    assert (model.metadata.all_labels, list(model.metadata.knobs)) == (("fall",), ["fall"])
    assert after.keys() == {key for key in before if key.label == "fall"}
    assert all(np.array_equal(own.covariance, before[key].covariance) for key, own in after.items())
    empty = teaching.forget(model, "fall")
    assert not (empty.arrays.keys() & {"events", "detectors"} or empty.metadata.knobs)


@pytest.mark.parametrize(
    ("part", "name", "spoil"),
    [
        ("detectors", "0.scale", lambda array: array + 9),
        ("detectors", "1.whitening", lambda array: array[:, :5]),
        ("detectors", "mix.0", lambda array: array[1:]),
        ("events", "values", lambda array: array[:-100]),
        ("events", "keys", lambda array: array - np.int32([50, 0, 0, 0, 0])),
    ],
)
def test_imported_events_must_fit_together(both, part, name, spoil):
    check_events(model := both.bundle_.version())
    spoilt = model.arrays[part] | {name: spoil(model.arrays[part][name])}
    with pytest.raises((ValueError, LookupError)):
        check_events(replace(model, arrays=model.arrays | {part: spoilt}))


def test_an_imported_event_cannot_share_an_activitys_name(both):
    with pytest.raises(ValueError, match="one label twice"):
        check_metadata(structs.replace(both.bundle_.manifest.metadata, events=("Walking", "tumble")))


def test_the_commands_teach_carry_and_spot_events(tmp_path):
    def write(path, signal):
        path.parent.mkdir(parents=True, exist_ok=True)
        rows = np.column_stack([np.arange(len(signal)) / RATE, signal])
        np.savetxt(path, rows, "%.4f", ",", header=",".join(["time (s)", *CHANNELS]), comments="")

    for number in range(3):
        write(tmp_path / f"first/tumble/{number}.csv", TUMBLES[number])
        write(tmp_path / f"second/swipe/{number}.csv", SWIPES[number])
    write(day := tmp_path / "day.csv", np.vstack([swipes(seed=7), tumble(9)]))
    model, other = tmp_path / "model", tmp_path / "other"
    cli("train", tmp_path / "first", "--model", model, "--recipe", "imu", "--event", "Tumble")
    cli("learn", "--from", tmp_path / "second", "--model", model, "--event", "swipe")
    cli("export", tmp_path / "model.zip", "--model", model)
    cli("import", tmp_path / "model.zip", "--model", other)
    lines = cli("predict", day, "--model", other, "--events")
    assert [(line["file"], line["kind"], line["label"]) for line in lines] == [
        (str(day), "once", label) for label in ("swipe", "tumble")
    ]
    cli("rollback", "--model", model)
    assert stored(model).metadata.events == ("tumble",)
    assert "recipe `imu`" in cli(
        "train", tmp_path / "first", "--model", tmp_path / "x", "--recipe", "table", "--event", "tumble", status=2
    )


def test_an_event_is_found_at_the_place_that_shows_it():
    def two(wrist, seed):
        return np.hstack([np.resize(rest(seed), wrist.shape)[:, :3], wrist])

    channels = [f"hip_{name}" for name in CHANNELS[:3]] + [f"wrist_{name}" for name in CHANNELS]
    recognizer = new(channels).fit(list(map(two, TUMBLES, range(3))), ["tumble"] * 3, events=["tumble"])
    assert fired(recognizer, two(tumble(9), 9)) == ["tumble"]


def test_a_radio_tells_an_event_from_an_empty_room():
    room = Room(antennas=3)
    takes = [room.signal(once(0.12, 2, 1, 4), 10, take) for take in range(5)]
    recognizer = Recognizer("csi", room.channels, 30).fit(takes, ["push"] * 5, events=["push"])
    assert fired(recognizer, room.signal(once(0.12, 2, 1, 5, 25), 35, take=7)) == ["push", "push"]


def digest(kind, columns):
    signal = np.sin(np.arange(300)[:, None] ** 1.3 * np.linspace(0.02, 0.1, columns), dtype=float).astype(np.float32)
    sensor = kind(RATE, np.eye(columns + 1, columns, dtype=np.float32))
    (features,) = describe(sensor, signal, np.array([170]), 50)
    return len(features), features @ np.cos(np.arange(sensor.size))


@pytest.mark.parametrize(
    ("kind", "columns", "size", "value"), [(Worn, 3, 190, -9.64), (Worn, 6, 220, 0.70), (Radio, 12, 261, -8.32)]
)
def test_the_features_are_those_that_stored_statistics_were_made_of(kind, columns, size, value):
    assert digest(kind, columns) == (size, pytest.approx(value, abs=0.05))
