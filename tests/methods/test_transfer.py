"""AFFAR and Cosmo: what they gain, what they report, and what they refuse."""

import shutil
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from harness import KNOWN, write_recordings
from harstream.store.archive import from_archive, to_archive
from harstream.store.bundle import pack
from harstream_models import teaching
from harstream_models.classifier import Classifier
from harstream_models.lesson import Lesson, Take, cut
from harstream_models.method_settings import Affar, Cosmo
from harstream_models.modalities import are_alike, modalities
from harstream_models.recipe import load_recipe
from methods.rig import CHANNELS, cli, files, lesson, quick_recipe, recipe_file, signal, stored, tops

TONES = tuple(f"rx0_tx0_tone{tone} (dB)" for tone in range(12))


def verdicts(version, rows):
    return Classifier(version.card, version.graph, version.arrays["head"]).classify(cut(rows, version.card.recipe))


def accuracy(version, exam):
    hits = [verdicts(version, t.signal).probabilities.argmax(1) == version.card.labels.index(t.label) for t in exam]
    return np.concatenate(hits).mean()


def simulated_csi(activity, seconds, seed):
    """Tones that swing with the wearer."""
    moves = signal(activity, seconds, seed)[:, 3:]
    noise = np.random.default_rng(seed).normal(0, 0.05, (len(moves), len(TONES)))
    return (moves @ np.random.default_rng(0).normal(0, 0.5, (3, len(TONES))) + noise).astype(np.float32)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("transfer")
    write_recordings(folder / "people/anna", KNOWN, seconds=10)
    write_recordings(folder / "spare", KNOWN, seconds=40, seed=1)
    (folder / "empty").mkdir()
    cli("pretrain", folder / "spare", "--recipe", recipe_file(folder), "--out", folder / "pretrained")
    return folder


@pytest.mark.parametrize("alignment", ["mmd", "coral", "adversarial"])
def test_affar_carries_csi_over_to_another_room_with_each_alignment(alignment):
    def room(seed):
        return [Take(name, simulated_csi(name, 20, seed) * (1 + seed / 20) + seed, seed, f"r{seed}") for name in KNOWN]

    recipe = msgspec.structs.replace(load_recipe("csi", rate_hz=50), affar=Affar(alignment=alignment, steps=20))
    outcome = teaching.train(Lesson(TONES, room(0) + room(1) + room(3)), recipe, method="affar")
    assert f"Trained 3 branches, aligned by {alignment}." in outcome.report.notes
    assert accuracy(outcome.version, room(2)) > 0.95


def test_evaluate_reports_each_domain(trained, tmp_path):
    write_recordings(tmp_path / "anna", KNOWN, seconds=6, seed=7)
    write_recordings(tmp_path / "ben", ["running"], seconds=6, seed=8)
    (tmp_path / "ben/running").rename(tmp_path / "ben/walking")
    [scores] = cli("evaluate", tmp_path, "--model", trained, "--domains")
    assert {name: own["top_accuracy"] for name, own in scores["domains"].items()} == {"anna": 1, "ben": 0}


def test_cosmo_learns_from_unlabelled_data_what_the_labels_do_not_show(tmp_path):
    """Labels show two paces at one force each, and force alone tells them apart. Then the forces spread."""

    def walk(pace, force, seconds, seed):
        rows = signal("walking", seconds * pace, seed)
        rows = rows[(np.arange(int(50 * seconds) - 1) * pace).astype(int)]
        return (rows.mean(0) + force * (rows - rows.mean(0))).astype(np.float32)

    paces, forces = {"slow": 1.0, "brisk": 1.12}, np.geomspace(0.7, 1.5, 12)
    few = [Take("slow", walk(1.0, 0.9, 4, 0), 0), Take("brisk", walk(1.12, 1.1, 4, 1), 1)]
    spare = [walk(pace, force, 22, 2 + n) for n, force in enumerate(forces) for pace in paces.values()]
    exam = [Take(name, walk(pace, force, 10, 50), 0) for force in forces for name, pace in paces.items()]
    shown, recipe = Lesson(CHANNELS, few, spare), quick_recipe(tmp_path)
    alone, fused = (accuracy(teaching.train(shown, recipe, method=m).version, exam) for m in ("supervised", "cosmo"))
    assert fused > alone + 0.04, (alone, fused)


def test_activities_that_only_the_unlabelled_data_shows_stay_unknown(tmp_path):
    shown = replace(lesson(KNOWN, 10), unlabelled=[signal(name, 40, 7) for name in (*KNOWN, "waving", "stirring")])
    version = teaching.train(shown, quick_recipe(tmp_path), method="cosmo").version
    assert verdicts(version, signal("walking", 10, 9)).known.all()
    assert not verdicts(version, signal("waving", 10, 9)).known.any()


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
    assert accuracy(outcome.version, exam) > 0.97


def test_cosmo_fuses_two_receivers_and_an_imu(tmp_path):
    def fused(name, seconds, seed):
        return np.c_[simulated_csi(name, seconds, seed), simulated_csi(name, seconds, seed + 9), signal(name, seconds)]

    channels = (*(f"{room}_{tone}" for room in ("hall", "door") for tone in TONES), *(f"wrist_{c}" for c in CHANNELS))
    takes, exam = ([Take(name, fused(name, 10, seed), n) for n, name in enumerate(KNOWN)] for seed in (0, 1))
    shown = Lesson(channels, takes, [fused(name, 40, 2) for name in KNOWN])
    outcome = teaching.train(shown, quick_recipe(tmp_path), method="cosmo")
    assert list(outcome.report.figures) == [
        f"weight of {n}" for n in ("hall_csi", "door_csi", "wrist_acc", "wrist_gyro")
    ]
    assert accuracy(outcome.version, exam) > 0.97
    assert are_alike(channels[:24]) and not are_alike(channels[24:])


def test_a_recipe_groups_channels_into_modalities(tmp_path):
    groups = '[[cosmo.modalities]]\nname = "level"\nchannels = ["*_x *", "acc_y (m/s^2)"]\n'
    recipe = quick_recipe(tmp_path, more=groups + '[[cosmo.modalities]]\nname = "up"\nchannels = ["*_z*"]')
    assert modalities(recipe, CHANNELS) == {"level": [0, 1, 3], "up": [2, 5]}
    with pytest.raises(ValueError, match=r"no channel matches '\*_z\*'"):
        modalities(recipe, CHANNELS[:2])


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
        ("people/anna --recipe=imu --unlabelled=spare --method=replay-ewc", "only cosmo"),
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
