from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from harstream.store.folder import ModelFolder
from harstream_common.schema import schema_of
from harstream_models import teaching
from harstream_models.classifier import GraphRunner
from harstream_models.features.extractors import calibrated, compiled, extractor_for
from harstream_models.model import under
from harstream_models.windows import cut
from models.movements import CHANNELS, KNOWN, lesson, quick, signal
from models.rooms import Room

PLAIN = ["ax ay az gx gy gz", "accX accY accZ gyroX gyroY gyroZ", "acc_x acc_y acc_z gyro_x gyro_y gyro_z"]


def features(channels, windows):
    return GraphRunner(calibrated(quick(), tuple(channels), windows).graph)(windows)


def test_the_features_are_those_in_the_graph_of_a_stored_model():
    stored = ModelFolder(Path(__file__).parents[2] / "fixtures/model1-recording1/model").load(1).version()
    recipe, windows = stored.metadata.recipe, cut(signal("walking")[:, :3], stored.metadata.recipe)
    extractor = extractor_for(recipe, schema_of(stored.metadata.channels))
    built = compiled(extractor, under("describe.", stored.arrays["network"]), windows.shape[1:])
    np.testing.assert_allclose(
        GraphRunner(built.graph)(windows), GraphRunner(stored.graph)(windows)[:, :-16], atol=0.01
    )


@pytest.mark.parametrize("names", PLAIN)
def test_plain_names_give_as_many_features(names):
    windows = cut(signal("walking"), quick())
    assert features(names.split(), windows).shape == features(CHANNELS, windows).shape == (len(windows), 465)


def test_other_known_units_give_the_same_features():
    windows, names = (
        cut(signal("walking"), quick()),
        [name.replace("m/s^2", "g").replace("rad", "deg") for name in CHANNELS],
    )
    converted = windows * np.repeat([1 / 9.80665, 180 / np.pi], 3).astype(np.float32)
    np.testing.assert_allclose(features(names, converted), features(CHANNELS, windows), atol=0.01)


@pytest.mark.parametrize(
    ("name", "channels", "noted"), [("imu", "abcdef", True), ("table", "abcdef", False), ("imu", CHANNELS, False)]
)
def test_an_imu_recipe_says_when_it_finds_no_triad(name, channels, noted):
    report = teaching.train(replace(lesson(*KNOWN), channels=tuple(channels)), quick(name), method="closed-form").report
    assert any("No sensor's x, y and z" in note for note in report.notes) == noted


def test_no_feature_of_a_fused_stream_depends_on_two_sources():
    channels = (*(f"{room}_{name}" for room in ("hall", "bed") for name in Room().channels), *CHANNELS)
    windows = np.random.default_rng(0).standard_normal((2, 128, len(channels)), np.float32)
    extract = GraphRunner(calibrated(quick(), channels, windows).graph)
    sources = [np.char.startswith(channels, "hall"), np.char.startswith(channels, "bed"), np.isin(channels, CHANNELS)]
    changed = np.array([(extract(windows * ~source) != extract(windows)).any(0) for source in sources])
    assert changed.any(1).all() and changed.sum(0).max() == 1
