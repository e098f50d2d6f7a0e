"""The rules for imports admit what each built-in recipe makes. tests/models/methods does the same for each method."""

import numpy as np
import pytest

from harstream.editing.validation import validate
from harstream.store.archive import to_archive
from harstream.store.bundle import Manifest, pack
from harstream_models import teaching
from harstream_models.plugins import ENCODERS
from harstream_models.recipe import BUILT_IN, load_recipe
from harstream_models.training.dataset import Lesson, Take

CHANNELS = {
    "imu": [f"{place}_acc_{axis} (m/s^2)" for place in ("wrist", "hip") for axis in "xyz"],
    "csi": [f"rx{rx}_tx0_tone{tone} (dB)" for rx in range(3) for tone in range(30)],
    "table": [f"column_{number}" for number in range(50)],
}
CASES = [
    pytest.param(name, network, marks=[] if (name, network) == ("csi", "attention") else pytest.mark.on_demand)
    for name in BUILT_IN
    for network in ENCODERS.built_in
]


@pytest.mark.parametrize(("name", "network"), CASES)
def test_a_model_of_each_recipe_passes_the_trial(name, network):
    recipe = load_recipe(name, network=network, consense={"first_steps": 2}, replay={"first_steps": 2})
    channels, noise = tuple(CHANNELS[recipe.kind]), np.random.default_rng(0)
    shape = 3 * recipe.window_samples, len(channels)
    takes = [Take(f"size {size}", size * noise.standard_normal(shape, np.float32), size) for size in (1, 3)]
    version = teaching.train(Lesson(channels, takes), recipe).model
    validate(to_archive(pack(version, Manifest(metadata=version.metadata, change="train", created=0))))
