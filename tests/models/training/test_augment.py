from harstream_models import teaching
from models.movements import KNOWN, lesson, quick, share, signal, turned, with_table


def test_rotations_teach_a_model_to_understand_a_sensor_that_sits_differently():
    def recognised(**settings):
        model = teaching.train(lesson(*KNOWN), with_table(quick(), "variation", **settings), method="closed-form").model
        return [share(model, turned(signal(label, seed=3), [15, -15, 15]), label) for label in KNOWN]

    assert min(recognised()) == 1
    assert min(recognised(rotation_deg=0, turned=0)) < 0.5
