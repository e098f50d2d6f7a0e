"""The whole pipeline without a daemon, on a model that answers with the sign of the newest sample."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from harstream.errors import HarstreamError
from harstream.pipeline.inference import LoadedModel
from harstream.pipeline.pipeline import answers, messages
from harstream.protocol.messages import Event
from harstream_adapters import Samples
from harstream_models.classifier import Verdicts
from harstream_models.model import ModelMetadata
from harstream_models.recipe import Recipe
from harstream_models.settings import Smoothing
from harstream_models.windows import stuck

RECIPE = Recipe(
    name="test", kind="imu", window_s=2, hop_s=0.5, rate_hz=50, max_gap_s=0.5, smoothing=Smoothing(hold_s=0.25)
)
METADATA = ModelMetadata(recipe=RECIPE, channels=("x",), labels=("up", "down"), method="supervised")


def by_sign(windows):
    up, yes = windows[:, -1, 0] > 0, np.ones(len(windows), bool)
    return Verdicts(np.c_[up, ~up].astype(float), yes, 2.0 * yes, 0.0 * yes)


MODEL = LoadedModel.of(3, SimpleNamespace(bearings=None, metadata=METADATA, room=None, classify=by_sign))


def chunks(*parts, size=10_000):
    for start, end, sign in parts:
        time = np.arange(50 * start, 50 * end) / 50
        values = np.float32(sign * (2 + np.sin(time)))[:, None]
        yield from (Samples(("x",), values[at : at + size], time[at : at + size]) for at in range(0, len(time), size))


@pytest.mark.parametrize("size", [1, 7, 10_000])
def test_episodes_end_with_a_change_a_gap_and_the_input(size):
    found = messages(MODEL, chunks((0, 4, 1), (4, 6, -1), (13, 16, 1), size=size), "wrist")
    assert [one for one in found if isinstance(one, Event)] == [
        Event("wrist", "start", "up", 2),
        Event("wrist", "end", "up", 4.5, 2.5),
        Event("wrist", "start", "down", 4.5),
        Event("wrist", "end", "down", 13, 1.5),
        Event("wrist", "start", "up", 15),
        Event("wrist", "end", "up", 16, 1),
    ]


def episodes(found):
    return [(one.kind, one.label) for one in found if isinstance(one, Event)]


@pytest.mark.parametrize("size", [1, 25, 10_000])
@pytest.mark.parametrize("gap", [0.6, 1.3, 5.9])
def test_an_activity_is_carried_across_a_short_gap_in_silence(gap, size):
    found = list(messages(MODEL, chunks((0, 4, 1), (4 + gap, 14, 1), size=size)))
    assert episodes(found) == [("start", "up"), ("end", "up")]
    assert not [one for one in found if 4 < one.time < 5.9 + gap]


def test_a_walk_stays_one_walk_when_a_twentieth_of_its_datagrams_is_lost():
    datagrams = list(chunks((0, 300, 1), size=25))
    lost = np.random.default_rng(0).random(len(datagrams)) < 0.05
    arrived = [datagram for datagram, gone in zip(datagrams, lost, strict=True) if not gone]
    assert lost.sum() > 20
    assert episodes(messages(MODEL, arrived)) == [("start", "up"), ("end", "up")]


def test_the_label_from_before_a_gap_is_not_repeated_unless_it_is_seen_again():
    slow = structs.replace(RECIPE, smoothing=Smoothing(hold_s=1))
    metadata = structs.replace(METADATA, recipe=slow)
    model = LoadedModel.of(3, SimpleNamespace(**vars(MODEL.classifier) | {"metadata": metadata}))
    found = list(messages(model, chunks((0, 5, 1), (7, 12, -1))))
    assert [one.label for one in found if not isinstance(one, Event) and one.time > 5][:3] == [*["unknown"] * 2, "down"]
    assert [one.duration_s for one in found if isinstance(one, Event)][:2] == [None, 2]


def test_gaps_that_keep_the_window_from_filling_end_the_activity():
    scraps = [(start, start + 1, 1) for start in range(5, 40, 2)]
    found = [one for one in messages(MODEL, chunks((0, 4, 1), *scraps)) if isinstance(one, Event)]
    assert found == [Event("", "start", "up", 2), Event("", "end", "up", 21, 2)]


def test_a_clock_that_is_reset_ends_the_activity():
    assert episodes(messages(MODEL, chunks((0, 4, 1), (0, 4, 1)))) == [("start", "up"), ("end", "up")] * 2


def test_a_message_comes_before_the_next_chunk_is_read():
    source = chunks((0, 4, 1), size=50)
    first = next(messages(MODEL, source))
    assert (first.seq, first.label, first.model_version, len(list(source))) == (1, "up", 3, 2)


def test_a_recording_shorter_than_a_window_is_answered():
    found = answers(MODEL, chunks((0, 1.5, 1), (5, 6.5, -1)))
    assert [(answer.window.end, activity.label) for answer, activity in found] == [(1.5, "up"), (6.5, "down")]


def test_a_model_that_gives_no_answer_is_an_error():
    broken = SimpleNamespace(
        bearings=None,
        room=None,
        metadata=METADATA,
        classify=lambda w: by_sign(w)._replace(probabilities=w[:, 0] * np.nan),
    )
    with pytest.raises(HarstreamError, match="no answer"):
        list(messages(LoadedModel.of(1, broken), chunks((0, 3, 1))))


@given(st.floats(-1e5, 1e5).map(lambda value: round(value, 3)), st.sampled_from([7, 50, 123, 1000, 4000]))
def test_a_constant_is_stuck_for_serving_and_training_at_any_rate(value, rate_hz):
    time = np.random.default_rng(0).uniform(0.2, 1.8, 4 * rate_hz).cumsum() / rate_hz
    seen = []
    model = SimpleNamespace(
        bearings=None,
        room=None,
        metadata=METADATA,
        classify=lambda w: seen.extend(stuck(w, RECIPE, ("x",))) or by_sign(w),
    )
    found = list(answers(LoadedModel.of(1, model), [Samples(("x",), np.full((len(time), 1), value, "f"), time)]))
    assert {(answer.window.stuck, activity.label) for answer, activity in found} == {(True, "unknown")}
    assert set(seen) == {True}
