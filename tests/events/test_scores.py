"""`evaluate` on events, on simulated sensors."""

from functools import cache

import numpy as np
import pytest

from events.simulated import CHANNELS, RATE, REST_S, rest, swipes, tumble
from harstream import Recognizer
from harstream.cli import pictures
from harstream.cli.scores import say_scores
from harstream.demo.wearer import Wearer
from harstream.protocol.messages import Event
from models.rig import cli

WALK = Wearer().signal("walking", 20)[:, 1:]


@pytest.fixture(autouse=True)
def fewer_copies(monkeypatch):
    monkeypatch.setattr("harstream_models.events.learning.COPIES", 100)


@cache
def both():
    signals, labels = [*(swipes(seed=seed) for seed in range(3)), WALK], ["swipe"] * 3 + ["walking"]
    return Recognizer("imu", CHANNELS, RATE, method="closed-form").fit(signals, labels, events=["swipe"])


def day(*parts):
    """One signal, and the second at which each part's movement begins."""
    return np.vstack(parts), REST_S + np.cumsum([0, *map(len, parts)])[:-1] / RATE


def test_each_span_is_found_or_missed_and_all_else_is_false():
    signal, at = day(swipes(seed=7), rest(), swipes(seed=8), swipes(seed=9), swipes(2, seed=5))
    spans = [(at[0], at[0] + 0.7, "Swipe"), (at[1], at[1] + 0.7, "swipe"), (at[2], at[2] + 1, "unknown")]
    swipe = both().evaluate([signal], [[*spans, (at[4], at[4] + 1.4, "swipe")]]).once["swipe"]
    assert (swipe.shown, swipe.found, swipe.false, swipe.unlabelled, swipe.f1) == (3, 2 / 3, 3, 1, 0.5)
    assert swipe.false_an_hour == pytest.approx(3 * 3600 * RATE / len(signal), rel=0.01)
    assert 0 < swipe.median_delay_s < 1


def test_each_point_of_the_curve_is_what_a_tuned_stream_gives():
    signal, _ = day(*(swipes(seconds=seconds, seed=3) for seconds in (0.7, 0.95, 1.05, 1.2)))
    curve = {point.sensitivity: point.false for point in both().evaluate([signal], ["unknown"]).once["swipe"].curve}
    assert curve[1] < curve[99]
    for sensitivity in (1, 40, 99):
        tuned = Recognizer.from_bundle(both().bundle_).set_params(channels=CHANNELS, rate=RATE)
        messages = tuned.tune("swipe", sensitivity=sensitivity).stream([signal])
        assert curve[sensitivity] == sum(isinstance(one, Event) and one.kind == "once" for one in messages)
    assert tuned.tune("swipe", sensitivity=63).evaluate([signal], ["unknown"]).once["swipe"].sensitivity == 63


def test_a_clip_may_be_cut_close_or_hold_several():
    clips = [swipes(seed=7)[190:-190], day(*(swipes(seed=seed) for seed in (7, 8, 9)))[0], rest()]
    scores = both().evaluate(clips, ["swipe"] * 3)
    swipe = scores.once["swipe"]
    assert (swipe.found, swipe.false, swipe.repeats, swipe.median_delay_s) == (2 / 3, 0, 2, None)
    assert swipe.hours == pytest.approx(sum(map(len, clips)) / RATE / 3600, rel=0.01)
    assert (scores.windows, scores.accuracy, scores.unscored) == (0, None, {})


def test_an_events_span_is_no_error_of_the_activities(tmp_path, capsys):
    signal = np.vstack([WALK, swipes(seed=7), WALK])
    whole, pause = (0, len(signal) / RATE, "walking"), (20, len(signal) / RATE - 20, "swipe")
    unmarked, scores = (both().evaluate([signal], [spans]) for spans in ([whole], [whole, pause]))
    assert unmarked.accuracy < 0.9
    assert (scores.accuracy, scores.untaught, list(scores.confusion)) == (1, [], ["walking"])
    assert (unmarked.events.false_events, scores.events.false_events) == (1, 0)
    say_scores(scores, "my model")
    assert "harstream tune swipe --sensitivity N --model 'my model'" in capsys.readouterr().out
    pictures.scores(scores, tmp_path / "scores.svg")
    assert all(title in (tmp_path / "scores.svg").read_text() for title in ("false an hour", "true label"))


@pytest.mark.parametrize("labels", [None, "swipe", [], [[(2, 1, "swipe")]], [(1, 2, "swipe")]])
def test_labels_of_another_shape_are_refused(labels):
    with pytest.raises(ValueError, match="label"):
        both().evaluate([rest()], labels)


def test_leaving_one_out_pools_the_folds_of_a_model_with_only_events(tmp_path):
    for name, signal in {"ann/fall": tumble(1), "bo/fall": tumble(2), "bo/unknown": tumble(3)}.items():
        (tmp_path / name).mkdir(parents=True)
        np.savetxt(tmp_path / name / "take.csv", signal, "%.4f", ",", header=",".join(CHANNELS), comments="")
    options = "--domains", "--leave-one-out", "--recipe=imu", "--method=closed-form", "--event=fall", "--rate", RATE
    scores = cli("evaluate", tmp_path, *options)[0]["methods"]["closed-form"]
    assert (scores["accuracy"], scores["once"]["fall"]["shown"]) == (None, 2)
    folds = [one["once"]["fall"] for one in scores["folds"].values()]
    assert (folds[1]["found"], folds[1]["false"]) == (1, 1)
    assert scores["once"]["fall"]["found"] == (folds[0]["found"] + 1) / 2
