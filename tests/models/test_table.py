"""The `table` recipe on a simulated plant: a folder for each fault, 50 columns and no clock."""

import os

import pytest

from models import plant
from models.rig import cli, recipe_file, stored, tops

CHINESE = dict(zip(plant.FAULTS, ("正常", "泄漏", "漂移", "阀门卡涩", "进料波动"), strict=True))
GBK = {"names": CHINESE, "heading": "反应器温度{}", "encoding": "gbk"}


@pytest.mark.parametrize(
    ("network", "method", "saved"), [("attention", "supervised", {}), ("resnet1d-slim", "replay-ewc", GBK)]
)
def test_a_plants_faults_are_trained_and_extended(tmp_path, network, method, saved):
    first = plant.write(tmp_path / "first", plant.FAULTS[:2], count=3000, **saved)
    later = plant.write(tmp_path / "later", plant.FAULTS[2:3], count=3000, **saved)
    exam = plant.write(tmp_path / "exam", plant.FAULTS[:3], seed=1, **saved | {"encoding": "utf-8"})
    model, recipe = tmp_path / "model", recipe_file(tmp_path, "table", network)
    recipe.write_text(recipe.read_text().replace("\nsteps = 6\n", "\nsteps = 30\n"))
    cli("train", first, "--model", model, "--recipe", recipe, "--method", method)
    cli("learn", "--model", model, "--from", later)
    names = [saved.get("names", {}).get(fault, fault) for fault in plant.FAULTS[:3]]
    assert tops(model, exam) == {name: {name} for name in names}
    metadata = stored(model).metadata
    assert metadata.channels == tuple(saved.get("heading", "sensor {}").format(number) for number in range(50))
    assert metadata.recipe.window_samples == 90


def test_a_folder_name_that_is_not_utf8_is_refused_with_the_cure(tmp_path):
    plant.write(tmp_path / "data", ["normal"], names={"normal": os.fsdecode("正常".encode("gbk"))})
    assert "convmv" in cli("train", tmp_path / "data", "--model", tmp_path / "model", "--recipe=table", status=2)


@pytest.mark.on_demand
@pytest.mark.parametrize(
    ("network", "method", "least"),
    [("attention", "supervised", 0.98), ("attention", "replay-ewc", 0.98), ("resnet1d-slim", "replay-ewc", 0.7)],
)
def test_all_faults_are_learned_with_the_built_in_settings(tmp_path, network, method, least):
    (recipe := tmp_path / "plant.toml").write_text(f'extends = "table"\nnetwork = "{network}"')
    first = plant.write(tmp_path / "first", plant.FAULTS[:3], count=2000)
    cli("train", first, "--model", model := tmp_path / "model", "--recipe", recipe, "--method", method)
    for fault in plant.FAULTS[3:]:
        cli("learn", "--model", model, "--force", "--from", plant.write(tmp_path / fault, [fault], count=2000))
    [scores] = cli("evaluate", plant.write(tmp_path / "exam", plant.FAULTS, count=2000, seed=1), "--model", model)
    print(f"{network}, {method}: {scores['top_accuracy']:.1%}")
    assert scores["top_accuracy"] >= least
