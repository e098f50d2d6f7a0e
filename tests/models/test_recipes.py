from pathlib import Path

import numpy as np
import pytest
from msgspec import structs

from harstream_models import ModelError, teaching
from harstream_models.recipe import BUILT_IN, load_recipe
from harstream_models.settings import Section
from harstream_models.training.dataset import Lesson, Take
from models.movements import CHANNELS, quick, share, signal

LAYOUTS = {
    "an accelerometer alone": CHANNELS[:3],
    "a gyroscope alone": CHANNELS[3:],
    "raw counts and a stray column": ("acc_x", "acc_y", "acc_z", "pressure"),
    "one column": ("level",),
    "five places with magnetometers": tuple(
        f"p{place}_{name}" for place in range(5) for name in (*CHANNELS, *(f"mag_{axis} (uT)" for axis in "xyz"))
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_set_of_channels_can_be_learned(layout):
    def values(activity, seed):
        return signal(activity, 10, seed)[:, np.arange(len(channels)) % 6]

    channels, labels = LAYOUTS[layout], ("resting", "running")
    takes = [Take(label, values(label, 0), 0) for label in labels]
    outcome = teaching.train(Lesson(channels, takes), quick())
    assert outcome.report.accepted
    assert all(share(outcome.model, values(label, 1), label) > 0.9 for label in labels)


def test_the_shortest_window_works():
    takes = [Take(label, signal(label), 0) for label in ("resting", "running")]
    version = teaching.train(Lesson(CHANNELS, takes), quick(overrides={"window_s": 0.16})).model
    assert share(version, signal("running", seed=1), "running") > 0.9


def test_a_file_extends_a_built_in_recipe_key_by_key(tmp_path):
    (path := tmp_path / "mine.toml").write_text('extends = "imu"\r\n[head]\r\ntolerance = 9', encoding="utf-8-sig")
    mine, imu = load_recipe(str(path), hop_s=1, window_s=None), load_recipe("imu")
    assert mine == structs.replace(imu, name="mine", hop_s=1, head=structs.replace(imu.head, tolerance=9))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "imu"\n[head]\ntolerence = 9', "unknown field `tolerence`"),
        ('extends = "imu"\nwindow_s = 1000', "a window holds 8 to 4096"),
        ('extends = "imu"\nhop_s = nan', "hop_s"),
        ('extends = "radar"', "must be one of imu"),
        ("window_s = ", "not UTF-8 TOML"),
    ],
)
def test_a_wrong_recipe_names_the_fault(tmp_path, text, message):
    (path := tmp_path / "mine.toml").write_text(text)
    with pytest.raises(ModelError, match=message):
        load_recipe(str(path))


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_key_is_documented(name):
    def keys(section):
        for key, value in structs.asdict(section).items():
            yield from keys(value) if isinstance(value, Section) else [key]

    page = (Path(__file__).parents[2] / "docs/reference/recipes.md").read_text(encoding="utf-8")
    assert [key for key in keys(load_recipe(name)) if f"`{key}`" not in page] == []
