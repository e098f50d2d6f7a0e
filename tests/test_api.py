"""`Recognizer`, on a simulated wearer."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict, cross_val_score, cross_validate

from harness import KNOWN, Daemon, write_recordings
from harstream import HarstreamError, Recognizer
from harstream.demo.wearer import COLUMNS, Wearer
from harstream.store.folder import ModelFolder
from models.rig import cli, files, stored

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
CHANNELS = list(COLUMNS[1:])
PLAIN = ["ax", "ay", "az", "gx", "gy", "gz"]


def signals(activities, seconds=20, seed=0):
    return [Wearer(100 * seed + at).signal(name, seconds)[:, 1:] for at, name in enumerate(activities)]


def new(channels=CHANNELS, rate=50, **more):
    return Recognizer("imu", channels, rate, **{"method": "closed-form"} | more)


TAUGHT, EXAM = signals(KNOWN), signals((*KNOWN, "waving"), 5, seed=1)
ANSWERS = [*KNOWN, "unknown"]


@pytest.fixture
def fitted():
    return new().fit(TAUGHT, KNOWN)


def test_it_answers_what_it_was_taught_and_unknown_for_the_rest(fitted):
    assert list(fitted.classes_) == sorted(KNOWN)
    assert list(fitted.predict(EXAM)) == list(fitted.predict(np.stack(EXAM))) == ANSWERS
    assert list(fitted.classes_[fitted.predict_proba(EXAM[:3]).argmax(1)]) == list(KNOWN)
    assert fitted.predict_proba(signals(["waving"])).sum() < 0.1 < 0.9 < fitted.predict_proba(EXAM[1:2]).sum()
    assert fitted.score(EXAM, [*KNOWN, "waving"]) == 1
    assert fitted.score(EXAM, [*KNOWN, "walking"]) == 0.75
    assert fitted.set_params(open_set=False).predict(EXAM)[-1] in KNOWN
    assert (fitted.predict([]).shape, fitted.predict_proba([]).shape) == ((0,), (0, 3))


def test_it_learns_more_and_adapts(fitted):
    assert fitted.partial_fit(signals(["waving"], seed=2), ["waving"]).report_.accepted
    assert list(fitted.predict(EXAM)) == [*KNOWN, "waving"]
    moved = [signals(["walking"], 10, seed)[0][:, [1, 2, 0, 4, 5, 3]] * [1, 1, 1, 4, 4, 4] for seed in (3, 4)]
    turned, exam = moved[:1], moved[1:]
    assert fitted.predict(exam)[0] != "walking"
    assert fitted.adapt(turned, ["walking"], force=True).predict(exam)[0] == "walking"


def test_a_rejected_lesson_warns_and_changes_nothing_unless_forced(fitted):
    before, same = fitted.predict_proba(EXAM), signals(["walking"], seed=2)
    with pytest.warns(UserWarning, match="rejected this lesson, so nothing changed"):
        fitted.partial_fit(same, ["strolling"])
    assert not fitted.report_.accepted
    np.testing.assert_array_equal(fitted.predict_proba(EXAM), before)
    with pytest.warns(UserWarning, match="advises against"):
        assert "strolling" in fitted.partial_fit(same, ["strolling"], force=True).classes_


def test_a_later_lesson_does_not_pass_over_a_method_that_is_not_built_in(fitted):
    with pytest.raises(ValueError, match="no method 'closed_form'"):
        fitted.set_params(method="closed_form").partial_fit(signals(["waving"]), ["waving"])


def test_it_starts_from_one_label():
    recognizer = new().partial_fit(TAUGHT[1:2], ["walking"])
    assert list(recognizer.predict(EXAM[1:3])) == ["walking", "unknown"]


@pytest.mark.parametrize("labels", [[10, 2, 33], [-1, 0, 1], [0.5, 1.0, 2.0], [True, False]], ids=str)
def test_labels_keep_their_type_also_through_a_folder(labels, tmp_path):
    new().fit(TAUGHT[: len(labels)], np.array(labels)).save(tmp_path)
    loaded = Recognizer.load(tmp_path)
    assert (loaded.classes_.tolist(), loaded.classes_.dtype) == (sorted(labels), np.array(labels).dtype)
    assert loaded.predict([*EXAM[: len(labels)], EXAM[-1]]).tolist() == [*labels, -2 if -1 in labels else -1]
    assert loaded.classes_[loaded.predict_proba(EXAM[: len(labels)]).argmax(1)].tolist() == labels


def test_scikit_learn_takes_it_for_one_of_its_own(fitted):
    assert is_classifier(fitted)
    assert clone(fitted).get_params() == fitted.get_params()
    assert fitted.channels is CHANNELS
    assert not hasattr(clone(fitted), "classes_")
    clips = [one for person in range(3) for one in signals(KNOWN, 12 + person, person)]
    labels, split = [7, 8, 9] * 3, {"groups": np.repeat(range(3), 3), "cv": GroupKFold(3)}
    assert list(cross_val_score(new(), clips, labels, **split)) == [1, 1, 1]
    assert list(cross_val_predict(new(), clips, labels, method="predict_proba", **split).argmax(1)) == [0, 1, 2] * 3
    found = cross_validate(new(), clips, labels, scoring="f1_macro", n_jobs=2, return_estimator=True, **split)
    assert list(found["test_score"]) == [1, 1, 1]
    assert list(found["estimator"][0].predict(EXAM)) == [7, 8, 9, -1]
    search = GridSearchCV(new(), {"window": np.array([1, 2])}, cv=split["cv"], n_jobs=2, error_score="raise")
    search.fit(clips, labels, groups=split["groups"])
    assert search.best_estimator_.bundle_.manifest.metadata.recipe.window_s == search.best_params_["window"]
    with pytest.raises(ValueError, match="transpose it"):  # The error crosses from a worker process.
        cross_val_score(new(), [one.T for one in clips], labels, n_jobs=2, error_score="raise", **split)


def test_arrays_give_the_model_that_their_files_give(tmp_path):
    data = write_recordings(tmp_path / "data", sorted(KNOWN))
    cli("train", data, "--recipe=imu", "--method=closed-form", "--model", tmp_path / "cli")
    paths = sorted(data.glob("*/*.csv"))
    tables = [np.loadtxt(path, delimiter=",", skiprows=1) for path in paths]
    for recognizer, given in ((new(COLUMNS, None), tables), (new(None, None), paths)):
        model = recognizer.fit(given, sorted(KNOWN)).bundle_.version()
        assert model.metadata == stored(tmp_path / "cli").metadata
        for name, array in stored(tmp_path / "cli").arrays["head"].items():
            np.testing.assert_allclose(model.arrays["head"][name], array, rtol=1e-3, atol=1e-3)


def test_units_rate_and_order_are_converted(fitted):
    names = [f"gyro_{axis} (deg/s)" for axis in "xyz"] + [f"acc_{axis} (mg)" for axis in "xyz"]
    other = [np.hstack([np.degrees(one[:, 3:]), 1000 * one[:, :3]]).repeat(2, axis=0) for one in EXAM]
    assert list(fitted.set_params(channels=names, rate=100).predict(other)) == ANSWERS


@pytest.mark.parametrize(
    "names", [PLAIN, [name.split()[0] for name in CHANNELS], [f"{n[0]}_{n[1]}".upper() for n in PLAIN]]
)
def test_plain_names_give_every_feature(names, fitted):
    plain = new(names).fit(TAUGHT, KNOWN)
    shapes = (one.bundle_.version().arrays["head"]["weights"].shape for one in (plain, fitted))
    assert next(shapes) == next(shapes)
    assert list(plain.predict(EXAM)) == ANSWERS


def test_lists_are_taken_and_masked_values_are_gaps(fitted):
    assert list(fitted.predict([one.tolist() for one in EXAM])) == ANSWERS
    spiked = EXAM[1].copy()
    spiked[::50] = -999
    assert list(fitted.predict([np.ma.masked_equal(spiked, -999)])) == ["walking"]


def test_a_time_column_without_a_unit_is_preferred_to_the_rate(fitted):
    slow = [np.column_stack([40 * np.arange(len(one[::2])), one[::2]]) for one in EXAM]
    assert list(fitted.set_params(channels=["timestamp", *CHANNELS]).predict(slow)) == ANSWERS


def test_a_table_needs_no_names_and_no_rate():
    taught = signals(KNOWN, 30)
    assert list(Recognizer("table", method="closed-form").fit(taught, KNOWN).predict(EXAM[:3])) == list(KNOWN)


def test_rows_with_nan_are_gaps_and_short_clips_are_named(fitted):
    holed = [np.vstack([one, np.full((300, 6), np.nan)]) for one in TAUGHT]
    holed[1][100, 2] = np.inf
    with pytest.warns(UserWarning, match="901 rows were left out"):
        assert list(new().fit(holed, KNOWN).predict(holed)) == list(KNOWN)
    with pytest.warns(UserWarning, match="signal 1: no unbroken stretch fills half"):
        assert list(fitted.predict([EXAM[1][:100], EXAM[1][:20]])) == ["walking", "unknown"]
    with pytest.warns(UserWarning) as caught:
        new().fit([*TAUGHT, EXAM[3][:40], EXAM[3][:30]], [*KNOWN, "tap", "tap"])
    note = str(caught[-1].message)
    assert "its 2 recordings or episodes holds 0.8 s of unbroken signal, and 1.28 s are needed" in note
    assert "(train --window 0.8); for a single movement, give --event" in note


@pytest.mark.parametrize(
    ("recognizer", "given", "labels", "cause"),
    [
        (new(None), TAUGHT, KNOWN, "name the 6, as in channels="),
        (new(list("ijklmn")), TAUGHT, KNOWN, "Name them as in acc_x"),
        (new("ax,ay,az"), TAUGHT, KNOWN, "list of names"),
        (new(PLAIN[:3]), TAUGHT, KNOWN, "name each in `channels`"),
        (new(rate=None), TAUGHT, KNOWN, "give it with `rate`"),
        (new(rate=0), TAUGHT, KNOWN, "rate"),
        (new(method="magic"), TAUGHT, KNOWN, "no method 'magic'"),
        (new(), [one.T for one in TAUGHT], KNOWN, "signal 0: .* transpose it"),
        (new(), TAUGHT[0], ["resting"] * 1000, "one table"),
        (new(), TAUGHT, KNOWN[:2], "3 signals need a list of 3 labels"),
        (new(), TAUGHT[:1], "resting", "a list of 1 labels, not 'resting'"),
        (new(), TAUGHT, [1, np.nan, 2], "a label is missing"),
        (new(), [], [], "no signals"),
        (new(), [TAUGHT[0] * [1, np.nan, 1, 1, 1, 1]], ["a"], "acc_y"),
        (new(), [TAUGHT[0] * 1j], ["a"], "complex"),
        (new(), [[["a"] * 6]], ["a"], "not a table of real numbers"),
        (new(), [one[:30] for one in TAUGHT], KNOWN, "half a window"),
        (new(), dict(zip(KNOWN, TAUGHT, strict=True)), KNOWN, "are a dict"),
        (new(COLUMNS), [Wearer().signal("walking", 9)[::-1]], ["a"], "runs backwards"),
    ],
)
def test_careless_input_is_told_its_cause(recognizer, given, labels, cause):
    with pytest.raises(ValueError, match=cause):
        recognizer.fit(given, labels)
    assert not hasattr(recognizer, "classes_")


def test_before_fit_everything_says_so(tmp_path):
    uses = (new().predict, new().predict_proba, lambda x: new().adapt(x, ANSWERS), lambda x: list(new().stream(x)))
    for use in (*uses, lambda _: new().save(tmp_path / "model")):
        with pytest.raises(ValueError, match="call `fit`"):
            use(EXAM)
    assert not list(tmp_path.iterdir())


def test_a_loaded_or_copied_recognizer_takes_the_same_arrays(tmp_path):
    recognizer = new(rate=60).fit(TAUGHT, KNOWN)
    recognizer.save(tmp_path / "model")
    expected = recognizer.predict_proba(EXAM)
    for other in (Recognizer.load(tmp_path / "model"), pickle.loads(pickle.dumps(recognizer))):
        np.testing.assert_array_equal(other.predict_proba(EXAM), expected)
    cli("rename", "walking", "strolling", "--model", tmp_path / "model")
    cli("export", tmp_path / "model.zip", "--model", tmp_path / "model")
    with pytest.raises(ValueError, match="is a file; `import`"):
        Recognizer.load(tmp_path / "model.zip")
    cli("import", tmp_path / "model.zip", "--model", tmp_path / "copy")
    assert list(Recognizer.load(tmp_path / "copy").predict(EXAM)) == ["resting", "strolling", "running", "unknown"]


def test_saving_destroys_no_version_and_no_file(fitted, tmp_path):
    assert [fitted.save(tmp_path / "model") for _ in range(12)] == list(
        ModelFolder(tmp_path / "model").index().versions
    )
    (tmp_path / "notes.txt").write_text("mine")
    before = files(tmp_path)
    with pytest.raises(ValueError, match="holds other files"):
        fitted.save(tmp_path)
    assert files(tmp_path) == before


def test_a_model_that_forgot_a_label_elsewhere_is_not_taken_for_a_restore(fitted, tmp_path):
    for name in ("one", "other"):
        fitted.save(tmp_path / name)
    cli("forget", "walking", "--model", tmp_path / "one")
    Recognizer.load(tmp_path / "one").save(tmp_path / "other")
    assert ModelFolder(tmp_path / "other").required().warning is None


def test_a_daemon_serves_its_folder_with_the_messages_of_stream_and_the_reverse(fitted, tmp_path, sensor):
    fitted.save(tmp_path / "wrist")
    with Daemon(tmp_path, {"wrist": sensor.stream(tmp_path / "wrist")}) as daemon:
        live = daemon.windows(sensor, "walking", 10)
        assert daemon.teach(sensor, "waving", method="closed-form").version == 2
        assert Recognizer.load(tmp_path / "wrist").predict(EXAM)[-1] == "waving"
        with pytest.raises(HarstreamError, match="in use by a daemon"):
            fitted.save(tmp_path / "wrist")
    wearer = Wearer(1)
    messages = list(fitted.stream(wearer.signal("walking", 0.5)[:, 1:].round(4) for _ in range(20)))
    ours = [one for one in messages if one.topic == "activity"][: len(live)]
    assert [(one.seq, one.label) for one in ours] == [(one["seq"], one["label"]) for one in live]
    assert [one.confidence for one in ours] == pytest.approx([one["confidence"] for one in live], abs=1e-3)
    assert [(one.kind, one.label) for one in messages if one.topic == "event"] == [
        ("start", "walking"),
        ("end", "walking"),
    ]


def test_stream_answers_as_chunks_come_whatever_their_size(fitted):
    whole = [(one.topic, one.label, one.time) for one in fitted.stream([EXAM[1]])]
    rows = iter(EXAM[1])
    messages = fitted.stream(rows)
    first = next(messages)
    assert len(list(rows)) == len(EXAM[1]) - 128
    assert (first.topic, first.label, first.time) == whole[0]
    assert [(one.topic, one.label, one.time) for one in fitted.stream(EXAM[1])] == whole


def test_the_notebook_runs_without_torch(tmp_path):
    code = """
import runpy, sys, harstream
assert "numpy" not in sys.modules
import sklearn.model_selection
sys.modules["torch"] = None  # As if it were not installed. SciPy would trip over this, so it comes first.
runpy.run_path(sys.argv[1])
"""
    notebook = Path(__file__).parents[1] / "examples/notebook.py"
    done = subprocess.run(
        [sys.executable, "-W", "error::UserWarning", "-c", code, notebook],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    for line in ("['walking' 'unknown']", "accepted: True", "start waving", "['waving']", "[1. 1. 1.]"):
        assert line in done.stdout
