"""`evaluate --leave-one-out`, on simulated people."""

import re
import shutil
from statistics import fmean

import pytest

from harness import KNOWN, harstream, recording, write_recordings
from harstream.cli import evaluation
from harstream.datasets import prediction, recordings
from models.rig import cli, recipe_file

FOLDS = ("--domains", "--leave-one-out")


@pytest.fixture
def data(tmp_path):
    """The third person walks in a way of their own."""
    for seed, person in enumerate(("ana", "ben", "cy $1 $2")):
        write_recordings(tmp_path / "data" / person, KNOWN, 12, seed)
    (tmp_path / "data/cy $1 $2/walking/take2.csv").write_bytes(recording("stirring", 12))
    return tmp_path / "data"


def test_a_fold_is_train_and_evaluate_and_the_worst_is_named(data, tmp_path):
    methods = ("--method=closed-form", "--method=affar")
    [found] = cli("evaluate", data, *FOLDS, "--recipe", recipe_file(tmp_path), *methods, "--window=2")
    assert list(found["methods"]) == ["closed-form", "affar"]
    for one in found["methods"].values():
        assert list(one["folds"]) == ["ana", "ben", "cy $1 $2"]
        assert (one["worst"], one["worst_accuracy"]) == ("cy $1 $2", pytest.approx(2 / 3, abs=0.02))
        assert one["accuracy"] == pytest.approx(fmean(fold["accuracy"] for fold in one["folds"].values()))
    shutil.move(data / "cy $1 $2", tmp_path / "cy")
    cli("train", data, "--domains", "--recipe=imu", methods[0], "--window=2", "--model", tmp_path / "model")
    assert cli("evaluate", tmp_path / "cy", "--model", tmp_path / "model") == [
        found["methods"]["closed-form"]["folds"]["cy $1 $2"]
    ]


def test_each_recording_is_read_once_and_resampled_once_for_all_training(data, monkeypatch):
    calls = []
    for name in ("RecordingReader", "walk"):
        real = getattr(recordings, name)
        monkeypatch.setattr(recordings, name, lambda *given, name=name, real=real: calls.append(name) or real(*given))
    cli("evaluate", data, *FOLDS, "--recipe=imu", "--method=closed-form")
    assert (calls.count("RecordingReader"), calls.count("walk")) == (9, 9)


def test_several_processes_give_what_one_does(data, trained, monkeypatch):
    (data / "ben/walking/take3.csv").write_bytes(recording("walking", 0.5))
    commands = [
        ("evaluate", data, *FOLDS, "--recipe=imu", "--method=closed-form"),
        ("evaluate", data, "--domains", "--model", trained),
        ("predict", data, "--windows", "--model", trained),
    ]
    alone, done_here = [cli(*command) for command in commands], []
    monkeypatch.setattr(evaluation, "_processes", lambda _: 2)
    monkeypatch.setattr(evaluation, "MEMORY_A_FOLD", 1)
    monkeypatch.setattr(
        prediction, "answers", lambda *given, real=prediction.answers: done_here.append(1) or real(*given)
    )
    assert [cli(*command) for command in commands] == alone and not done_here


def test_the_table_and_the_picture(data, tmp_path):
    write_recordings(data / "ana", ["waving"])
    picture = tmp_path / "folds.svg"
    lines = harstream("evaluate", data, *FOLDS, "--recipe=imu", "--method=closed-form", "--plot", picture).stdout
    assert [line.split()[0] for line in lines.splitlines()[3:]] == ["ana", "ben", "cy", "mean", "worst", "note:"]
    assert "%: cy $1 $2" in lines
    assert "no other domain taught waving" in lines
    assert "(cy $1 $2)" in picture.read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "give --model"),
        (("--leave-one-out", "--recipe=imu"), "give --domains"),
        (FOLDS, "--recipe"),
        ((*FOLDS, "--recipe=imu", "--model=m"), "no --model"),
        (("--model=m", "--method=affar"), "--leave-one-out"),
        ((*FOLDS, "--recipe=imu", "--method=magic"), "no method 'magic'"),
        ((*FOLDS, "--recipe=imu", "--method=cosmo"), "--unlabelled"),
        ((*FOLDS, "--recipe=imu", "--window=60"), "nothing can be trained without ana: .*half a window"),
    ],
)
def test_wrong_options_are_named(data, options, cause):
    assert re.search(cause, cli("evaluate", data, *options, status=2))


def test_one_person_is_too_few(tmp_path):
    write_recordings(tmp_path / "ana", KNOWN)
    assert "two or more" in cli("evaluate", tmp_path, *FOLDS, "--recipe=imu", status=2)
