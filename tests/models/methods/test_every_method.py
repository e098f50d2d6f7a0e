"""One conformance suite: whatever trained a model, it is served, learns, adapts, forgets and travels."""

import shutil

import numpy as np
import pytest

from harness import KNOWN, Daemon, Sensor, write_recordings
from harstream_models import ModelError, methods, teaching
from models.rig import cli, lesson, quick_recipe, recipe_file, signal, stored, tops

WAYS = {  # The method, its network, and the method with which the model then learns.
    "supervised": ("supervised", "attention", "consense"),
    "closed-form": ("closed-form", "attention", "consense"),
    "no-encoder": ("closed-form", "none", "closed-form"),
    "resnet": ("supervised", "resnet1d-slim", "closed-form"),
    "replay": ("replay-ewc", "attention", "replay-ewc"),
    "resnet-replay": ("replay-ewc", "resnet1d-slim", "replay-ewc"),
    "affar": ("affar", "attention", "closed-form"),
    "cosmo": ("cosmo", "attention", "closed-form"),
}
every_way = pytest.mark.parametrize("way", WAYS)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("methods")
    for seed in (1, 2):
        write_recordings(folder / f"people/person{seed}", KNOWN, seconds=12, seed=seed)
    write_recordings(folder / "spare", KNOWN, seconds=40, seed=3)
    write_recordings(folder / "new", ["waving"], seed=4)
    write_recordings(folder / "again", ["walking"], seconds=10, seed=5)
    write_recordings(folder / "exam", [*KNOWN, "waving"], seconds=6, seed=6)
    return folder


@pytest.fixture(scope="module")
def trained_by(data):
    def model(way):
        method, network, _ = WAYS[way]
        if not (data / way).exists():
            options = ["--recipe", recipe_file(data, network=network), "--method", method, "--domains"]
            options += ["--unlabelled", data / "spare"] * (method == "cosmo")
            [job] = cli("train", data / "people", "--model", data / way, *options)
            assert (job["report"]["method"], job["report"]["accepted"]) == (method, True)
        return data / way

    return model


def test_every_method_that_trains_is_in_this_suite():
    assert set(methods.COMMANDS["train"]) == {way[0] for way in WAYS.values()}


@every_way
def test_a_model_learns_adapts_forgets_and_travels(way, trained_by, data, tmp_path):
    model = shutil.copytree(trained_by(way), tmp_path / "model")
    right = {label: {label} for label in (*KNOWN, "waving")}

    [job] = cli("learn", "--model", model, "--from", data / "new")
    assert job["report"]["method"] == WAYS[way][2]
    assert any("closed-form" in note for note in job["report"]["notes"]) == (way in ("resnet", "affar", "cosmo"))
    cli("adapt", "--model", model, "--from", data / "again")
    assert tops(model, data / "exam") == right

    cli("forget", "resting", "--model", model)
    cli("export", tmp_path / "model.zip", "--model", model)
    cli("import", tmp_path / "model.zip", "--model", tmp_path / "copy")
    found = tops(tmp_path / "copy", data / "exam")
    assert "resting" not in found.pop("resting")
    assert found == {label: {label} for label in ("walking", "running", "waving")}
    assert stored(tmp_path / "copy").metadata.method == WAYS[way][0]


@pytest.mark.parametrize("way", ["no-encoder", "resnet", "affar", "cosmo"])
def test_consense_says_why_it_cannot_apply(way, trained_by):
    with pytest.raises(ModelError, match="no attention to extend, and can gain none: it was trained by"):
        teaching.learn(stored(trained_by(way)), lesson(["waving"]), method="consense")


def test_one_daemon_serves_them_all_and_teaches_live(trained_by, tmp_path):
    sensors = {way: Sensor() for way in WAYS}
    streams = {way: sensor.stream(shutil.copytree(trained_by(way), tmp_path / way)) for way, sensor in sensors.items()}
    with Daemon(tmp_path, streams) as daemon:
        for way, sensor in sensors.items():
            assert daemon.windows(sensor, "running", 6, stream=way)[-1]["top"] == "running", way
        for way in ("replay", "cosmo"):
            job = daemon.teach(sensors[way], "waving", stream=way)
            assert (job.state, job.report.method) == ("done", WAYS[way][2])
            assert daemon.windows(sensors[way], "waving", 6, stream=way)[-1]["top"] == "waving"


@pytest.mark.parametrize("way", ["replay", "affar", "cosmo"])
def test_one_label_is_enough_and_a_seed_gives_one_result_with_rising_progress(way, tmp_path):
    shown = lesson(["walking"] * 2, seconds=10)
    shown.takes[:] = [type(take)(take.label, take.signal, take.recording, f"p{take.recording}") for take in shown.takes]
    shown.unlabelled.append(signal("walking", 100))
    shares = []
    first = teaching.train(shown, quick_recipe(tmp_path), method=WAYS[way][0], progress=shares.append)
    second = teaching.train(shown, quick_recipe(tmp_path), method=WAYS[way][0])
    assert first.report.accepted
    assert first.model.graph == second.model.graph
    assert all(np.isfinite(array).all() for array in first.model.arrays["head"].values())
    assert len(shares) > 10 and shares[-1] == 1 and np.diff(shares).min() > -1e-9
