"""Replay + EWC: its memory, its Fisher information, its reports, and what it refuses."""

import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from harness import KNOWN, write_recordings
from harstream_models import teaching
from harstream_models.encoders.network import Network
from harstream_models.methods.memory import Memory, quota, split
from harstream_models.methods.supervised import Labeller
from harstream_models.recipe import load_recipe
from harstream_models.training.dataset import choose
from models.movements import with_settings, with_table
from models.rig import cli, files, lesson, quick_recipe, recipe_file, stored


def learned(base, activity, **settings):
    return teaching.learn(with_settings(base, "replay", **settings), lesson([activity], seed=1))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replay")
    write_recordings(folder / "new", ["waving"])
    options = "--recipe", recipe_file(folder), "--method", "replay-ewc"
    cli("train", write_recordings(folder / "data", KNOWN), "--model", folder / "model", *options)
    return folder


@pytest.fixture
def base(folder):
    return stored(folder / "model")


@given(st.lists(st.integers(1, 60), min_size=1, max_size=6).map(np.array), st.integers(6, 200))
def test_the_quota_is_the_largest_that_fits(counts, room):
    most = quota(counts, room)
    assert np.minimum(counts, most).sum() <= room
    assert most == counts.max() or np.minimum(counts, most + 1).sum() > room


def test_the_memory_keeps_half_of_each_label_while_there_is_room():
    examples = choose(lesson(KNOWN), load_recipe("imu"))
    assert np.bincount(Memory.of(examples).label).tolist() == np.ceil(np.bincount(examples.label) / 2).tolist()


def test_the_memory_stays_bounded_and_even_as_lessons_come():
    recipe, memory, known = with_table(load_recipe("imu"), "replay", memory_windows=40), None, ()
    for activity in (*KNOWN, "waving", "walking"):
        examples = choose(lesson([activity], seconds=60), recipe, known)
        memory, known = Memory.of(examples, memory), examples.labels
        assert np.bincount(memory.label).tolist() == [40 // len(known)] * len(known)
    assert memory.windows.shape == (40, 128, 6) and 0 < memory.held.sum() < 20


def test_held_out_windows_share_no_sample_with_those_trained_on():
    examples = choose(lesson(KNOWN), load_recipe("imu"))
    trained, held = (examples[rows] for rows in split(examples))
    for take in range(3):
        assert trained.start[trained.take == take].max() + 128 <= held.start[held.take == take].min()


def test_the_output_layer_grows_and_keeps_its_rows_and_fisher_information_adds_up(base):
    after = learned(base, "waving", steps=0).model.arrays
    assert after["outputs"]["rows"].shape[0] == 4
    assert np.array_equal(after["outputs"]["rows"][:3], base.arrays["outputs"]["rows"])
    gains = np.concatenate([(after["fisher"][name] - old).ravel() for name, old in base.arrays["fisher"].items()])
    assert gains.min() >= 0 < gains.max()


def test_ewc_holds_back_the_weights_that_mattered(base):
    def moved(ewc_weight):
        weights, before = learned(base, "waving", steps=20, ewc_weight=ewc_weight).model.arrays, base.arrays
        return sum((f * (weights["network"][n] - before["network"][n]) ** 2).sum() for n, f in before["fisher"].items())

    assert moved(1e6) < moved(0) / 5


def test_replay_keeps_the_old_labels_in_the_encoder(base):
    def old_loss(replay_weight):
        model = learned(base, "waving", steps=30, learning_rate=0.01, ewc_weight=0, replay_weight=replay_weight).model
        network, exam = (
            Network.restored(model),
            choose(lesson(KNOWN, seed=9), base.metadata.recipe, base.metadata.labels),
        )
        scores = Labeller(network.encoder, torch.tensor(model.arrays["outputs"]["rows"]))(
            network.inputs(exam.windows())
        )
        return functional.cross_entropy(scores, torch.from_numpy(exam.label)).item()

    assert old_loss(1) < old_loss(0) / 5


def test_the_report_measures_old_new_and_all_labels(base):
    figures = learned(base, "waving").report.figures
    assert figures == {f"held-out accuracy, {which} labels": 1 for which in ("old", "new", "all")}


def test_a_copy_of_a_known_activity_shows_in_the_figures_and_is_rejected(base):
    twin = lesson(["walking"], seed=5)
    report = teaching.learn(base, replace(twin, takes=[replace(twin.takes[0], label="strolling")])).report
    assert not report.accepted and report.figures["held-out accuracy, all labels"] < 0.95


def test_labels_that_were_taught_in_closed_form_or_forgotten_do_not_stop_later_lessons(base):
    version = teaching.learn(base, lesson(["stirring"]), method="closed-form").model
    for label in KNOWN:
        version = teaching.forget(version, label)
    outcome = learned(version, "waving")
    assert outcome.report.accepted and outcome.model.metadata.labels == ("stirring", "waving")
    assert set(outcome.model.arrays["memory"]["label"]) == {1}


def test_forget_purges_the_labels_windows_from_the_whole_folder(folder, base, tmp_path):
    model, memory = shutil.copytree(folder / "model", tmp_path / "model"), base.arrays["memory"]
    cli("learn", "--model", model, "--from", folder / "new")
    walking, running = (memory["windows"][memory["label"] == base.metadata.labels.index(name)] for name in KNOWN[1:])
    cli("forget", "running", "--model", model)
    left, version = b"".join(files(model).values()), stored(model)
    assert walking[0].tobytes() in left and not any(window.tobytes() in left for window in running)
    kept = version.arrays["memory"]
    assert np.array_equal(kept["windows"][kept["label"] == version.metadata.labels.index("walking")], walking)
    assert version.arrays["outputs"]["label"].tolist() == [0, 1, 2]


def test_an_export_leaves_the_memory_out_unless_asked(folder, base, tmp_path):
    for name, options in {"bare": (), "full": ("--with-memory",)}.items():
        cli("export", tmp_path / f"{name}.zip", "--model", folder / "model", *options)
        cli("import", tmp_path / f"{name}.zip", "--model", tmp_path / name)
    assert "memory.safetensors" not in zipfile.ZipFile(tmp_path / "bare.zip").namelist()
    assert base.arrays["memory"]["windows"][0].tobytes() not in (tmp_path / "bare.zip").read_bytes()
    before = files(tmp_path / "bare")
    assert "left out of an export" in cli("learn", "--model", tmp_path / "bare", "--from", folder / "new", status=2)
    assert files(tmp_path / "bare") == before
    cli("learn", "--model", tmp_path / "bare", "--from", folder / "new", "--method", "closed-form")
    assert cli("learn", "--model", tmp_path / "full", "--from", folder / "new")[0]["report"]["method"] == "replay-ewc"


def test_a_model_keeps_no_memory_unless_asked_and_is_then_refused(tmp_path):
    plain = teaching.train(lesson(KNOWN[:1]), quick_recipe(tmp_path)).model
    assert "memory" not in plain.arrays
    with pytest.raises(ValueError, match="keeps no recordings"):
        teaching.learn(plain, lesson(["waving"]), method="replay-ewc")
