import numpy as np

from harstream_models import teaching
from harstream_models.windows import cut
from models.movements import KNOWN, classifier, lesson, quick, signal, turned, with_table


def test_rotations_teach_a_model_to_understand_a_sensor_that_sits_differently():
    def novelty(**settings):
        model = teaching.train(lesson(*KNOWN), with_table(quick(), "variation", **settings), method="closed-form").model
        windows = cut(turned(signal("resting", seed=3), [10, -10, 10]), model.metadata.recipe)
        return np.median(classifier(model).classify(windows).novelty)

    assert novelty() < min(1, 0.7 * novelty(rotation_deg=0, turned=0))
