"""Ordinary life, from simulated signals."""

from functools import cache

import numpy as np
import pytest

from harstream_models import teaching
from harstream_models.classifier import GraphRunner
from harstream_models.head.counter_examples import MOST_CLUSTERS
from harstream_models.training.dataset import Lesson, Take
from harstream_models.windows import cut
from models.movements import (
    CHANNELS,
    KNOWN,
    base,
    classifier,
    holds_samples,
    invented,
    lesson,
    quick,
    share,
    signal,
    with_settings,
)


def stamping(seed=0):
    """It has walking's rhythm, so it passes for walking."""
    values = signal("walking", 20, seed)
    return values.mean(0) + np.float32(1.6) * (values - values.mean(0))


def life(*signals):
    return Lesson(CHANNELS, [Take("unknown", values, at) for at, values in enumerate(signals)])


@cache
def shown_life():
    return teaching.learn(base(), life(stamping(), signal("walking", seed=8), signal("resting", seed=8), invented(1)))


def test_counter_examples_end_a_false_answer_and_become_no_label():
    model = shown_life().model
    assert (shown_life().report.accepted, model.metadata.labels) == (True, KNOWN)
    assert share(base(), stamping(1), "walking") > 0.7
    assert share(model, stamping(1), "unknown") > 0.9
    assert classifier(model).classify(cut(stamping(1), quick())).probabilities.sum(1).max() < 0.5
    assert not holds_samples(model, stamping())


def test_labels_that_ordinary_life_contained_keep_working_and_the_report_names_them():
    for name in KNOWN:
        assert share(shown_life().model, signal(name, seed=9), name) > 0.95
    assert "looks just like 'walking'" in " ".join(shown_life().report.notes)


def test_the_report_counts_only_what_was_kept():
    report = teaching.learn(base(), life(signal("walking", seed=8))).report
    assert "Learned 0 s" in " ".join(report.notes)


@pytest.mark.parametrize("method", ["closed-form", "consense"])
def test_a_later_lesson_teaches_what_they_contained_and_keeps_the_rest(method):
    model = teaching.learn(shown_life().model, lesson(other=invented(1, seed=3)), method=method).model
    assert share(model, invented(1, seed=4), "other") > 0.9
    assert share(model, stamping(1), "unknown") > 0.9


@pytest.mark.parametrize("first", ["supervised", "closed-form"])
def test_they_follow_the_encoder(first):
    begun = teaching.train(lesson(*KNOWN, unknown=stamping()[:250]), quick(), method=first).model
    model = teaching.learn(with_settings(begun, "consense", steps=40), lesson("waving")).model
    now = GraphRunner(model.graph)(cut(stamping(), quick())).mean(0)[-16:]
    before, after = (one.arrays["counter"]["means"].mean(0)[-16:] for one in (begun, model))
    assert np.linalg.norm(after - now) < 0.7 * np.linalg.norm(before - now)


def test_their_size_is_bounded():
    model = shown_life().model
    for start in range(0, 48, 12):
        model = teaching.learn(model, life(*(invented(number, 6) for number in range(start, start + 12)))).model
    assert len(model.arrays["counter"]["means"]) == MOST_CLUSTERS
    assert share(model, stamping(1), "unknown") > 0.9


def test_forgetting_them_restores_the_model():
    model = teaching.forget(shown_life().model, "unknown")
    assert model.metadata == base().metadata
    for name, array in base().arrays["head"].items():
        np.testing.assert_allclose(model.arrays["head"][name], array, rtol=1e-2, atol=1e-2)
    assert not model.arrays["counter"]["means"].size


def test_they_are_rejected_before_any_label_and_from_a_stuck_sensor():
    first = teaching.train(life(stamping()), quick())
    assert (first.model, "teach an activity first" in first.report.reasons[0]) == (None, True)
    assert "do not change" in teaching.learn(base(), life(np.ones((500, 6), np.float32))).report.reasons[0]
