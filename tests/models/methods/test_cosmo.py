"""Cosmo: what its stages do, what it reports, and what `train` refuses."""

import shutil
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from harness import KNOWN, write_recordings
from harstream.store.archive import from_archive, to_archive
from harstream.store.bundle import pack
from harstream_common.schema import schema_of
from harstream_models import teaching
from harstream_models.encoders.fusion import WIDTH
from harstream_models.methods import cosmo
from harstream_models.methods.modalities import are_alike, modalities
from harstream_models.recipe import load_recipe
from harstream_models.settings import Cosmo
from harstream_models.training.dataset import Lesson, Take
from models.movements import invented, learned, separation, with_table
from models.rig import (
    CHANNELS,
    TONES,
    accuracy,
    cli,
    files,
    lesson,
    quick_recipe,
    recipe_file,
    signal,
    simulated_csi,
    stored,
    tops,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("transfer")
    write_recordings(folder / "people/anna", KNOWN, seconds=10)
    write_recordings(folder / "spare", KNOWN, seconds=40, seed=1)
    (folder / "empty").mkdir()
    cli("pretrain", folder / "spare", "--recipe", recipe_file(folder), "--out", folder / "pretrained")
    return folder


def test_the_unlabelled_stage_alone_groups_the_windows_of_each_activity():
    def apart(unlabelled_steps):
        recipe = with_table(load_recipe("imu"), "cosmo", unlabelled_steps=unlabelled_steps, steps=0, guessing_rounds=0)
        shown = replace(lesson(KNOWN[:1], 10), unlabelled=[invented(number, 12) for number in range(12)])
        model = teaching.train(shown, recipe, method="cosmo").model
        return separation([learned(model, invented(number, seed=1), 2 * WIDTH) for number in range(12)])

    assert apart(100) > 2 * apart(0)


def test_the_labelled_stage_separates_the_labels(tmp_path):
    shown, recipe = (
        replace(lesson(KNOWN, 10), unlabelled=[signal(name, 40, 7) for name in KNOWN]),
        quick_recipe(tmp_path),
    )
    pretrained = cosmo.pretrain(shown, with_table(recipe, "cosmo", unlabelled_steps=0), lambda _: None)

    def apart(steps):
        model = teaching.train(shown, with_table(recipe, "cosmo", steps=steps), pretrained=pretrained).model
        return separation([learned(model, signal(name, 10, 9), 2 * WIDTH) for name in KNOWN])

    assert apart(80) > 3 * apart(0)


def test_a_modality_of_noise_gets_a_low_weight_and_costs_little():
    rng, activities = np.random.default_rng(0), (*KNOWN, "waving", "stirring")

    def spoilt(name, seconds, seed):
        rows = signal(name, seconds, seed)
        return np.c_[rows[:, :3], rng.standard_normal((len(rows), 3), np.float32)]

    takes, exam = ([Take(name, spoilt(name, 10, seed), n) for n, name in enumerate(activities)] for seed in (0, 1))
    recipe = msgspec.structs.replace(load_recipe("imu"), cosmo=Cosmo(unlabelled_steps=60, steps=120))
    outcome = teaching.train(Lesson(CHANNELS, takes, [spoilt(n, 300, 2) for n in activities]), recipe, method="cosmo")
    weights = outcome.report.figures
    assert weights["weight of gyro"] < 0.25 and sum(weights.values()) == pytest.approx(1, abs=0.01)
    assert accuracy(outcome.model, exam) > 0.97


def test_each_receiver_and_each_worn_sensor_is_a_modality(tmp_path):
    def fused(name, seconds, seed):
        return np.c_[simulated_csi(name, seconds, seed), simulated_csi(name, seconds, seed + 9), signal(name, seconds)]

    channels = (*(f"{room}_{tone}" for room in ("hall", "door") for tone in TONES), *(f"wrist_{c}" for c in CHANNELS))
    takes, exam = ([Take(name, fused(name, 10, seed), n) for n, name in enumerate(KNOWN)] for seed in (0, 1))
    shown = Lesson(channels, takes, [fused(name, 40, 2) for name in KNOWN])
    outcome = teaching.train(shown, quick_recipe(tmp_path), method="cosmo")
    assert list(outcome.report.figures) == [
        f"weight of {n}" for n in ("hall_csi", "door_csi", "wrist_acc", "wrist_gyro")
    ]
    assert accuracy(outcome.model, exam) > 0.97
    assert are_alike(schema_of(channels[:24])) and not are_alike(schema_of(channels[24:]))


def test_a_recipe_groups_channels_into_modalities(tmp_path):
    groups = '[[cosmo.modalities]]\nname = "level"\nchannels = ["*_x *", "acc_y (m/s^2)"]\n'
    recipe = quick_recipe(tmp_path, more=groups + '[[cosmo.modalities]]\nname = "up"\nchannels = ["*_z*"]')
    assert modalities(recipe, schema_of(CHANNELS)) == {"level": [0, 1, 3], "up": [2, 5]}
    with pytest.raises(ValueError, match=r"no channel matches '\*_z\*'"):
        modalities(recipe, schema_of(CHANNELS[:2]))


def test_pretraining_elsewhere_gives_the_model_of_one_command(folder, tmp_path):
    [job] = cli("train", folder / "people/anna", "--pretrained", folder / "pretrained", "--model", tmp_path / "two")
    options = "--unlabelled", folder / "spare", "--recipe", recipe_file(folder)
    cli("train", folder / "people/anna", *options, "--model", tmp_path / "one")
    assert stored(tmp_path / "one").graph == stored(tmp_path / "two").graph
    assert list(job["report"]["figures"]) == ["weight of acc", "weight of gyro"]
    assert tops(tmp_path / "two", folder / "spare") == {label: {label} for label in KNOWN}
    assert set(stored(tmp_path / "two").arrays).isdisjoint({"unlabelled", "memory"})


def test_pretraining_says_where_it_ran(folder, tmp_path):
    [done] = cli("pretrain", folder / "spare", "--recipe", recipe_file(tmp_path), "--out", tmp_path / "out", "--gpu")
    assert (done["device"] == "cpu") == any("no GPU" in note for note in done["notes"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("people --recipe=imu --domains --method=affar", "two or more people or rooms"),
        ("people/anna --recipe=imu --method=affar", "needs --domains"),
        ("people/anna --recipe=imu --method=cosmo", "--unlabelled DIR or --pretrained FILE"),
        ("people/anna --recipe=imu --unlabelled=empty", "holds no recordings"),
        ("people/anna --recipe=imu --unlabelled=nowhere", "does not exist"),
        ("people/anna --recipe=imu --unlabelled=spare/walking", "too short"),
        ("people/anna --recipe=imu --pretrained=pretrained --method=replay-ewc", "only cosmo"),
        ("people/anna --recipe=imu --method=magic", "choose from supervised"),
        ("people/anna --recipe=imu --pretrained=pretrained --window=2", "pretraining used window_s = 2.56"),
        ("people/anna --pretrained=people/anna/walking/take0.csv", "not a sound harstream export"),
        ("people/anna", "give --recipe"),
    ],
)
def test_bad_input_gets_its_cause_and_changes_nothing(folder, arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    assert cause in cli("train", *arguments.split(), "--model", tmp_path / "model", status=2)
    assert not files(tmp_path)


def test_one_modality_is_refused(tmp_path):
    takes = [replace(take, signal=take.signal[:, :3]) for take in lesson(KNOWN).takes]
    with pytest.raises(ValueError, match=r"this data has 1 \(acc\)"):
        teaching.train(Lesson(CHANNELS[:3], takes, [takes[0].signal]), quick_recipe(tmp_path), method="cosmo")


def test_pretraining_overwrites_nothing_and_its_result_is_not_a_model(folder, tmp_path):
    file = shutil.copy(folder / "pretrained", tmp_path)
    assert "exists" in cli("pretrain", folder / "spare", "--recipe=imu", "--out", file, status=2)
    assert "--pretrained" in cli("import", file, "--model", tmp_path / "model", status=2)


@pytest.mark.parametrize("damage", [lambda rows: rows[:, 1:], lambda rows: rows * np.nan, lambda rows: rows[:3]])
def test_a_pretrained_file_that_does_not_fit_is_refused(folder, damage, tmp_path):
    bundle = from_archive((folder / "pretrained").read_bytes())
    version = bundle.version()
    version.arrays["unlabelled"]["rows"] = damage(version.arrays["unlabelled"]["rows"])
    (tmp_path / "bad").write_bytes(to_archive(pack(version, bundle.manifest)))
    options = "--pretrained", tmp_path / "bad", "--model", tmp_path / "model"
    assert "run `pretrain` again" in cli("train", folder / "people/anna", *options, status=2)
