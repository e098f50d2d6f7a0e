"""Features, encoders and methods from another package, which the tests put on the import path with its entry points."""

import sys
from dataclasses import replace

import msgspec
import pytest
from msgspec import structs

from harness import KNOWN, write_recordings
from harstream.store.archive import from_archive, to_archive
from harstream.store.bundle import pack
from harstream_models import ModelError, teaching
from harstream_models.recipe import load_recipe
from models.rig import cli, lesson, recipe_file, stored, tops

PACKAGE = """
import msgspec, torch
from harstream_models.features.extractors import FeatureExtractor
from harstream_models.features.graph import flattened
from harstream_models.methods import closed_form

class Width(msgspec.Struct):
    width: int = 4

class Spread(FeatureExtractor):
    def __init__(self, recipe, schema): pass
    def __call__(self, windows, calibration):
        return flattened(windows.mean(1) / 10, ((windows - windows.mean(1)).square().mean(1) + 1e-4).log())

class Tiny(torch.nn.Linear):
    Settings, reads_samples = Width, False
    def __init__(self, recipe, inputs):
        super().__init__(inputs.shape[0], recipe.table("Tiny" if ":" in recipe.network else "tiny", Width).width)
    def calibrate(self, inputs): pass

class Raw(Tiny):
    reads_samples = True
    def __init__(self, recipe, inputs): torch.nn.Linear.__init__(self, inputs.shape[1], 3)

class Unflattened(Spread):
    def __call__(self, windows, calibration): return windows

class Lazy:
    train, learn = closed_form.train, closed_form.learn

class Idle:
    train = staticmethod(lambda examples, progress: None)
"""
ENTRY_POINTS = """
[harstream.features]
spread = extra:Spread
unflattened = extra:Unflattened
[harstream.encoders]
tiny = extra:Tiny
[harstream.methods]
lazy = extra:Lazy
idle = extra:Idle
empty = extra:Width
"""


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    (about := tmp_path / "site/extra-1.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Name: extra\nVersion: 1\n")
    (about / "entry_points.txt").write_text(ENTRY_POINTS)
    (about.parent / "extra.py").write_text(PACKAGE)
    monkeypatch.syspath_prepend(about.parent)
    yield
    sys.modules.pop("extra", None)


def recipe(folder, text):
    quick = "[replay]\nfirst_steps = 5\nsteps = 3\nfisher_windows = 2\n[consense]\nfirst_steps = 5"
    (path := folder / "mine.toml").write_text(f'extends = "imu"\n{text}\n{quick}')
    return path


@pytest.mark.parametrize(
    ("text", "method", "later", "size"),
    [
        ('features = "spread"', "supervised", "consense", 12 + 16),
        ('network = "tiny"\n[tiny]\nwidth = 7', "supervised", "closed-form", 465 + 7),
        ('features = "spread"\nnetwork = "extra:Tiny"\n[Tiny]\nwidth = 5', "replay-ewc", "replay-ewc", 12 + 5),
        ("", "lazy", "lazy", 465),
    ],
)
def test_a_plug_in_trains_and_its_model_never_imports_it_after_an_import(text, method, later, size, tmp_path):
    model, copy = tmp_path / "model", tmp_path / "copy"
    cli(
        "train",
        write_recordings(tmp_path / "data", KNOWN),
        "--recipe",
        recipe(tmp_path, text),
        "--method",
        method,
        "--model",
        model,
    )
    [job] = cli("learn", "--from", write_recordings(tmp_path / "second", ["waving"]), "--model", model, "--force")
    assert (job["report"]["method"], len(stored(model).arrays["head"]["weights"])) == (later, size)

    del sys.modules["extra"]
    cli("export", tmp_path / "model.zip", "--model", model, "--with-memory")
    cli("import", tmp_path / "model.zip", "--model", copy)
    assert cli("predict", tmp_path / "data", "--model", copy) == cli("predict", tmp_path / "data", "--model", model)
    third = write_recordings(tmp_path / "third", ["stirring"])
    for refused in ("consense", "replay-ewc"):
        assert "--method closed-form" in cli("learn", "--from", third, "--model", copy, "--method", refused, status=2)
    assert cli("learn", "--from", third, "--model", copy, "--force")[0]["report"]["method"] == "closed-form"
    assert tops(copy, third) == {"stirring": {"stirring"}}
    assert "extra" not in sys.modules


def test_a_pretrained_file_cannot_cause_an_import(tmp_path):
    data, file = write_recordings(tmp_path / "data", KNOWN, 40), tmp_path / "pretrained"
    cli("pretrain", data, "--recipe", recipe_file(tmp_path), "--out", file)
    bundle = from_archive(file.read_bytes())
    foreign = structs.replace(
        bundle.manifest.metadata.recipe, features="spread", network="extra:Tiny", plugins={"tiny": {}}
    )
    manifest = structs.replace(bundle.manifest, metadata=structs.replace(bundle.manifest.metadata, recipe=foreign))
    file.write_bytes(to_archive(pack(bundle.version(), manifest)))
    cli("train", data, "--pretrained", file, "--model", tmp_path / "model")
    cli("learn", "--from", write_recordings(tmp_path / "new", ["waving"]), "--model", tmp_path / "model")
    assert "extra" not in sys.modules


def test_unlabelled_data_does_not_choose_cosmo_for_a_plug_ins_features(tmp_path):
    shown = replace(lesson(KNOWN, 10), unlabelled=[lesson(KNOWN).takes[0].signal])
    report = teaching.train(shown, load_recipe(str(recipe(tmp_path, 'features = "spread"')))).report
    assert report.method == "supervised" and "model-labelled" in report.notes[0]


def test_a_recipe_without_plug_ins_stores_no_key_for_them():
    assert {"features", "plugins"}.isdisjoint(msgspec.to_builtins(load_recipe("imu")))


def test_reading_a_recipe_imports_no_plug_in(tmp_path):
    assert load_recipe(str(recipe(tmp_path, 'network = "tiny"\n[tiny]\nwidth = 7'))).plugins == {"tiny": {"width": 7}}
    assert "extra" not in sys.modules


@pytest.mark.parametrize(
    ("text", "method", "message"),
    [
        ("[tiny]\nwidht = 7", None, r"\[tiny\]: unknown field `widht`"),
        ('[tiny]\nwidth = "wide"', None, "Expected `int`"),
        ("[tinny]\nwidth = 7", None, "unknown field `tinny`"),
        ("[spread]\nwidth = 7", None, "has no `Settings`"),
        ('network = "tinny"', None, "no network 'tinny'; choose from attention, .*tiny"),
        ('network = "extra:Absent"', None, "'extra:Absent' does not work: AttributeError"),
        ('network = "extra:Width"', None, "not a subclass of torch.nn.Module"),
        ('network = "torch.nn:Linear"', None, "lacks reads_samples and calibrate"),
        ('network = "extra:Raw"', None, r"must give \[windows, outputs\]"),
        ('features = "unflattened"', "closed-form", r"must give \[windows, features\]"),
        ('features = "extra:Spread"', "closed-form", "no feature extractor 'extra:Spread'"),
        ("", "idle", "gives NoneType where a Step is due"),
        ("", "empty", "has no `train`"),
    ],
)
def test_a_wrong_plug_in_or_setting_is_named(text, method, message, tmp_path):
    with pytest.raises(ModelError, match=message):
        teaching.train(lesson(KNOWN[:1], 10), load_recipe(str(recipe(tmp_path, text))), method=method)
