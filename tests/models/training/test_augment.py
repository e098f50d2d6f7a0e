import numpy as np
import pytest

from harstream_models import teaching
from harstream_models.training.dataset import Lesson, Take, choose
from harstream_models.windows import cut
from models.movements import KNOWN, classifier, lesson, quick, signal, turned, with_table
from models.rooms import ACTIVITIES, Room

NO_VARIATION = {"overlay": 0, "subcarrier_gain": 0, "rssi_noise_db": 0}


def test_rotations_teach_a_model_to_understand_a_sensor_that_sits_differently():
    def novelty(**settings):
        model = teaching.train(lesson(*KNOWN), with_table(quick(), "variation", **settings), method="closed-form").model
        windows = cut(turned(signal("resting", seed=3), [10, -10, 10]), model.metadata.recipe)
        return np.median(classifier(model).classify(windows).novelty)

    assert novelty() < min(1, 0.7 * novelty(rotation_deg=0, turned=0))


def plain_and_varied(values, **settings):
    recipe = with_table(quick("csi"), "variation", **NO_VARIATION | settings)
    examples = choose(Lesson(Room().channels, [Take("waving", values, 0)]), recipe)
    return examples.windows(), examples.windows(np.random.default_rng(0))


@pytest.mark.parametrize("key", NO_VARIATION)
def test_csi_augmentation_changes_the_movement_and_not_the_room_at_rest(key):
    plain, varied = plain_and_varied(Room().signal(ACTIVITIES["waving"], 20), **{key: 0.3})
    assert np.abs(varied - plain).max() > 0.3
    assert np.abs((varied - plain).mean(1)).max() < 0.1


def test_the_gain_of_neighbouring_subcarriers_is_alike():
    plain, varied = plain_and_varied(Room().signal(ACTIVITIES["waving"], 20), subcarrier_gain=0.15)
    gain = np.log(varied.std(1) / plain.std(1))[:, :-1]
    assert np.abs(gain[:, 1] - gain[:, 0]).mean() < np.abs(gain[:, -1] - gain[:, 0]).mean() / 5


def test_a_constant_rssi_gets_no_noise():
    values = Room().signal(ACTIVITIES["waving"], 20)
    values[:, -1] = -50
    assert plain_and_varied(values, rssi_noise_db=1)[1][..., -1] == pytest.approx(-50)
