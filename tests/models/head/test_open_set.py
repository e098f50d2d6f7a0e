"""`unknown` and confidence, on simulated signals."""

from dataclasses import replace

import numpy as np
import pytest

from harstream_models import teaching
from harstream_models.classifier import MarginalisingClassifier
from harstream_models.head.moments import Moments
from harstream_models.head.statistics import ClassStatistics
from harstream_models.recipe import load_recipe
from harstream_models.training.dataset import Lesson, Take
from harstream_models.windows import cut
from models.movements import (
    CHANNELS,
    KNOWN,
    base,
    classifier,
    invented,
    lesson,
    quick,
    share,
    signal,
    turned,
    with_table,
)

COUNTS = np.repeat([16384 / 9.80665, 7500], 3).astype(np.float32)
SENSORS = {
    "both sensors": (CHANNELS, lambda values: values, "imu"),
    "an accelerometer alone": (CHANNELS[:3], lambda values: values[:, :3], "imu"),
    "raw counts": (("ax", "ay", "az", "gx", "gy", "gz"), lambda values: values * COUNTS, "imu"),
    "gestures": (CHANNELS, lambda values: values, "imu-gesture"),
    "a table": (tuple("abcdef"), lambda values: values, "table"),
}


def verdicts(version, values):
    return classifier(version).classify(cut(values, version.metadata.recipe))


@pytest.mark.parametrize(("channels", "convert", "recipe"), SENSORS.values(), ids=SENSORS)
def test_what_was_taught_is_known_and_what_was_not_is_unknown(channels, convert, recipe):
    takes = [Take(name, convert(signal(name, seed=at)), at) for at, name in enumerate(KNOWN)]
    version = teaching.train(Lesson(channels, takes), quick(recipe), method="closed-form").model
    for name in KNOWN:
        assert share(version, convert(signal(name, seed=7)), name) > 0.9
    assert share(version, convert(signal("waving", seed=7)), "unknown") > 0.9


def test_a_movement_as_strong_as_a_taught_one_is_unknown_if_its_rhythm_differs():
    slow = signal("walking", 30, seed=7)
    uneven = slow[np.cumsum(np.resize(np.repeat([1, 2, 1, 3, 0], [13, 7, 29, 5, 11]), 750))]
    assert share(base(), uneven, "walking", known=False) > 0.9
    assert share(base(), uneven, "unknown") > 0.9


def test_confidence_is_high_for_what_was_taught_and_low_for_any_unknown_window():
    taught = verdicts(base(), signal("running", seed=7))
    untaught = verdicts(base(), np.concatenate([invented(number) for number in range(8)]))
    assert taught.probabilities.max(1).min() > 0.9
    assert untaught.probabilities[~untaught.known].sum(1).max() <= 0.5
    assert classifier(base()).judge([cut(signal("waving"), quick())])[0][2] < 0.1


def test_a_recording_is_known_in_spite_of_a_strange_start():
    values = np.concatenate([invented(3, 4), signal("walking", 10, seed=7)])
    [(top, known, confidence)] = classifier(base()).judge([cut(values, quick())])
    assert (top, known) == ("walking", True)
    assert confidence > 0.5


def test_twice_the_tolerance_halves_the_novelty():
    recipes = [with_table(quick(), "head", tolerance=tolerance) for tolerance in (5, 10)]
    versions = [teaching.train(lesson(*KNOWN), recipe, method="closed-form").model for recipe in recipes]
    usual, lenient = (verdicts(version, signal("resting", seed=7)).novelty for version in versions)
    np.testing.assert_allclose(usual, 2 * lenient, rtol=1e-3)


@pytest.mark.parametrize("degrees", [(90, 0, 0), (0, 170, 0), (60, -80, 100)])
def test_movements_are_known_any_way_round(degrees):
    for name in ("walking", "running"):
        assert share(base(), turned(signal(name, seed=7), degrees), name) > 0.9
    assert share(base(), turned(signal("waving", seed=7), degrees), "unknown") > 0.9


def test_two_movements_that_differ_only_in_orientation_stay_apart():
    upright, sideways = (lambda seed, by=by: turned(signal("walking", seed=seed), (0, by, 0)) for by in (0, 90))
    version = teaching.train(lesson(hand=upright(1), pocket=sideways(2)), quick(), method="closed-form").model
    assert share(version, upright(3), "hand") == share(version, sideways(3), "pocket") == 1


@pytest.mark.parametrize(("degrees", "answer"), [(33, "resting"), (45, "unknown")])
def test_a_posture_is_known_at_a_moderate_tilt_and_no_further(degrees, answer):
    assert share(base(), turned(signal("resting", seed=7), (degrees, 0, 0)), answer) == 1


def test_an_adapted_posture_is_familiar_where_it_was_adapted():
    tilted = [turned(signal("resting", seed=seed), (50, 50, 0)) for seed in (3, 4)]
    assert share(base(), tilted[1], "unknown") == 1
    assert share(teaching.adapt(base(), lesson(resting=tilted[0])).model, tilted[1], "resting") == 1


def test_unknown_works_while_a_source_is_absent():
    def both(name, seed):
        return np.hstack([signal(name, seed=seed), signal(name, seed=seed + 10)])

    channels = tuple(f"{place}_{name}" for place in ("wrist", "ankle") for name in CHANNELS)
    shown = replace(lesson(**{name: both(name, 1) for name in KNOWN}), channels=channels)
    version = teaching.train(shown, quick(), method="closed-form").model
    arrays = version.arrays
    model = MarginalisingClassifier(version.metadata, version.graph, arrays["head"], lambda: arrays, patient=True)
    for name in (*KNOWN, "waving"):
        windows = cut(both(name, 2), quick()).copy()
        windows[:, :, :6] = np.nan
        assert model.classify(windows).known.mean() == pytest.approx(float(name in KNOWN), abs=0.1)


def test_a_csi_gesture_between_two_labels_is_more_novel_than_one_as_far_off_to_the_other_side():
    rng, labels = np.random.default_rng(0), np.arange(400) % 2
    features = (rng.normal(size=(400, 4)) + np.outer(labels, [8, 0, 0, 0])).astype(np.float32)
    statistics = (
        ClassStatistics.empty(np.zeros(4)).for_labels(np.arange(2)).with_lesson(Moments.of(features, labels, 2))
    )
    means = statistics.taught.means
    windows = means[0] + np.float32([[0.4], [-0.4]]) * (means[1] - means[0])
    between, beyond = statistics.head(load_recipe("csi-gesture")).novelty(windows)
    assert between / beyond == pytest.approx(np.exp(0.4), rel=0.01)
    between, beyond = statistics.head(load_recipe("csi")).novelty(windows)
    assert between == pytest.approx(beyond, rel=0.01)


def swaying(axis, seed):
    """Stillness with gravity along z, and a slight sway about one axis."""
    rng, time = np.random.default_rng(seed), np.arange(750) / 50
    values = rng.normal([0, 0, 9.81, 0, 0, 0], [0.05] * 3 + [0.005] * 3, (750, 6))
    values[:, 3 + axis] += 0.02 * np.sin(2 * np.pi * 0.9 * time + seed)
    return values.astype(np.float32)


def test_stillness_at_the_same_angle_is_unknown_if_it_sways_about_another_axis():
    version = teaching.train(lesson("walking", standing=swaying(2, 0)), quick(), method="closed-form").model
    assert share(version, turned(swaying(2, 1), (15, 0, 0)), "standing") > 0.9
    assert share(version, swaying(0, 1), "unknown") > 0.9


def test_a_worn_movement_is_more_novel_on_the_way_to_another_unless_many_takes_taught_it():
    statistics = ClassStatistics.from_parts(base().arrays)
    walking, running = statistics.taught.means[1:]
    windows = walking + np.float32([[0.2], [-0.2]]) * (running - walking)
    between, beyond = statistics.head(quick()).novelty(windows)
    assert between / beyond == pytest.approx(np.exp(1.1 * 0.4), rel=0.1)
    many = replace(statistics, taught=replace(statistics.taught, takes=np.full(3, 20)))
    between, beyond = many.head(quick()).novelty(windows)
    assert between == pytest.approx(beyond, rel=0.01)
