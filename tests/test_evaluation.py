import pytest

from harness import json_from, write_recordings
from harstream.datasets.prediction import WindowVerdict
from harstream.evaluation.scores import Band, Scorer
from harstream.protocol.requests import Attachment
from harstream_models.model import ModelMetadata
from harstream_models.recipe import load_recipe


def window(top, confidence, known=True):
    return WindowVerdict("", 0, 1, True, top, known, 0.5 if known else 2, top, confidence, {})


def test_calibration_counts_every_window_of_an_untaught_label_as_wrong():
    scorer = Scorer(ModelMetadata(recipe=load_recipe("imu"), channels=("x",), labels=("a", "b"), method=""))
    scorer.add(Attachment(label="a"), [window("a", 1.0), window("a", 0.9), window("b", 0.6), window("a", 0.2, False)])
    scorer.add(Attachment(label="c"), [window("a", 0.95), *[window("b", 0.2, False)] * 3])
    scores = scorer.scores()
    assert (scores.taught_refused, scores.untaught_refused) == (0.25, {"c": 0.75})
    assert scores.calibration == [
        Band(0.1, 0.3, 4, pytest.approx(0.2), 0.25),
        Band(0.5, 0.7, 1, 0.6, 0),
        Band(0.9, 1, 3, pytest.approx(0.95), pytest.approx(2 / 3)),
    ]
    assert scores.calibration_error == pytest.approx((4 * 0.05 + 0.6 + 3 * (0.95 - 2 / 3)) / 8)


def test_evaluate_scores_an_untaught_activity_and_the_confidence(model, tmp_path):
    [scores] = json_from(
        "evaluate", write_recordings(tmp_path / "data", ["walking", "waving"], seed=3), "--model", model
    )
    assert (scores["taught_refused"], scores["untaught_refused"]) == (0, {"waving": 1})
    assert (scores["calibration"][0]["right"], scores["calibration"][-1]["right"]) == (0, 1)
    assert scores["calibration_error"] < 0.1
