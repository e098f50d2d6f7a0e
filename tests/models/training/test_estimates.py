from dataclasses import replace

import numpy as np
import pytest

from harstream_models import teaching
from models.movements import KNOWN, base, lesson, quick, signal, taught


def last(outcome):
    return outcome.report.estimates[-1]


def width(estimate):
    return estimate.high - estimate.low


def test_one_take_promises_no_certainty_and_offers_a_second():
    report = taught(waving=signal("waving")).report
    one = report.estimates[-1]
    assert one.low < one.after < 1
    assert one.measured is None
    assert (report.second_take.labels, report.second_take.advised) == (["waving"], False)


def test_the_offered_take_is_long_enough_and_each_good_one_narrows_the_range():
    outcome = taught(waving=signal("waving"))
    seconds, widths = outcome.report.second_take.seconds, [width(last(outcome))]
    for seed in range(1, 5):
        outcome = taught(outcome.model, waving=signal("waving", int(seconds), seed))
        assert outcome.report.accepted
        assert outcome.report.second_take is None
        widths.append(width(last(outcome)))
    assert widths == sorted(widths, reverse=True)
    assert widths[1] < widths[0]


def failed_test():
    """Walking in a way that the model takes for something else much of the time."""
    return taught(walking=np.concatenate([signal("walking", seed=3), signal("running", seed=3)]))


def walking(outcome):
    return outcome.report.estimates[KNOWN.index("walking")]


def test_a_later_lesson_is_scored_by_the_model_as_it_stood():
    assert walking(taught(walking=signal("walking", seed=3))).measured == 1
    assert 0.1 < walking(failed_test()).measured <= 0.5


def test_a_failed_test_counts_until_the_label_is_adapted():
    model = failed_test().model
    later, adapted = taught(model, waving=signal("waving")), teaching.adapt(model, lesson(walking=signal("walking")))
    assert walking(later).after < walking(adapted).after - 0.03


@pytest.mark.parametrize(
    "values", [signal("waving", 5), signal("walking", seed=5), np.full((1000, 6), 0.5, np.float32)], ids=len
)
def test_no_high_figure_stands_beside_a_rejected_label(values):
    outcome = taught(new=values)
    assert not outcome.report.accepted
    assert [one.rejected for one in outcome.report.estimates] == [False, False, False, True]
    assert (last(outcome).low, last(outcome).high, outcome.report.second_take) == (None, None, None)
    assert last(outcome).after <= 0.5


def test_one_faulty_label_leaves_the_others_their_figures():
    report = teaching.train(lesson("walking", "running", waving=signal("waving", 5)), quick()).report
    assert [one.rejected for one in report.estimates] == [False, False, True]


def test_forecasts_stay_with_their_labels_when_another_is_forgotten():
    model = teaching.forget(failed_test().model, "resting")
    assert taught(model, waving=signal("waving")).report.estimates[0].before < 0.75


def test_a_model_that_stores_no_forecast_gets_one():
    stored = replace(base(), arrays={name: part for name, part in base().arrays.items() if name != "forecast"})
    assert taught(stored, waving=signal("waving")).report == taught(waving=signal("waving")).report
