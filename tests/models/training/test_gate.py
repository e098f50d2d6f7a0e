import tracemalloc

import numpy as np
import pytest

from harstream_models import ModelError, teaching
from harstream_models.training.dataset import Lesson, Take, choose
from models.movements import CHANNELS, base, invented, lesson, quick, share, signal, taught, turned


def reason(outcome):
    assert not outcome.report.accepted
    return " ".join(outcome.report.reasons)


def posture(degrees, seconds=15, seed=0, wobble=0):
    """Keeping still at an angle. With a `wobble`, the angle changes every three seconds."""
    rng, values = np.random.default_rng(seed), signal("resting", seconds, seed)
    parts = np.split(values, seconds // 3)
    return np.concatenate([turned(part, [degrees + wobble * rng.normal(), 0, 0]) for part in parts])


def test_a_good_lesson_is_accepted_with_an_estimate_for_every_label():
    report = taught(waving=signal("waving")).report
    assert report.accepted
    assert [(one.taught, one.before is None) for one in report.estimates] == [(False, False)] * 3 + [(True, True)]
    assert min(one.after for one in report.estimates) > 0.95


def test_a_short_lesson_is_told_how_long_it_must_be():
    assert "'waving' is too short: only 4 s" in (text := reason(taught(waving=signal("waving", 5))))
    assert "at least 8 s" in text
    assert taught(waving=signal("waving", 8)).report.accepted


@pytest.mark.parametrize("value", [0.0, 0.5, -3e4])
def test_a_stuck_sensor_is_named(value):
    assert "do not change" in reason(taught(idle=np.full((1000, 6), value, np.float32)))


def test_a_stretch_in_which_the_sensor_stuck_is_left_out():
    values = posture(90, 30)
    values[500:900] = values[500]
    examples = choose(lesson(lying=values), quick())
    assert np.ptp(examples.windows(), axis=1).max(1).min() > 0
    assert examples.seconds(0) > 20


def test_one_wild_sample_does_not_spoil_old_labels():
    values, version = signal("waving", 30), taught(leaning=posture(30, 30)).model
    values[700] = 1e5
    version = taught(version, waving=values).model
    assert share(version, posture(30, seed=4), "leaning") == share(version, posture(0, seed=4), "resting") == 1
    assert share(version, signal("waving", seed=4), "waving") == 1


@pytest.mark.parametrize("takes", [[], [Take("waving", signal("waving", 1), 0)]])
def test_a_silent_sensor_gives_no_version(takes):
    outcome = teaching.learn(base(), Lesson(CHANNELS, takes))
    assert outcome.model is None
    assert "check that the sensor is sending" in reason(outcome)


@pytest.mark.parametrize("activity", ["walking", "resting"])
def test_a_known_activity_under_a_new_name_is_rejected_with_advice(activity):
    text = reason(taught(again=signal(activity, seed=5)))
    assert f"looks like '{activity}'" in text
    assert f"`adapt` '{activity}'" in text


def test_a_lesson_that_shows_another_known_activity_is_rejected():
    mislabelled = lesson(walking=signal("running", seed=5))
    for outcome in (teaching.learn(base(), mislabelled), teaching.adapt(base(), mislabelled)):
        assert "shown as 'walking' looks just like 'running'" in reason(outcome)


@pytest.mark.parametrize("teach", [teaching.learn, teaching.adapt])
def test_a_movement_shown_at_rest_is_rejected_even_if_rest_was_never_taught(teach):
    version = teaching.train(lesson("walking", "running"), quick()).model
    assert "nothing moved during 'walking'" in reason(teach(version, lesson(walking=posture(70))))


@pytest.mark.parametrize("teach", [teaching.learn, teaching.adapt])
def test_a_posture_shown_moving_is_rejected(teach):
    assert "movement during 'resting'" in reason(teach(base(), lesson(resting=signal("stirring"))))


def on_a_desk(labels):
    return lesson(**{label: posture(130, 9, seed) for seed, label in enumerate(labels)})


def test_adapting_every_label_with_the_sensor_on_a_desk_is_rejected():
    text = reason(teaching.adapt(base(), on_a_desk(base().metadata.labels)))
    assert "nothing moved during 'walking'" in text
    assert "nothing moved during 'running'" in text


def test_one_posture_shown_for_two_is_rejected():
    version = taught(lying=posture(90)).model
    assert "same thing was shown for 'resting', 'lying'" in reason(
        teaching.adapt(version, on_a_desk(["resting", "lying"]))
    )


def test_two_movements_shown_in_each_others_turn_are_rejected():
    swapped = lesson(walking=signal("running", seed=5), running=signal("walking", seed=5))
    assert "'walking' and 'running' look swapped" in reason(teaching.adapt(base(), swapped))


@pytest.mark.parametrize("teach", [teaching.learn, teaching.adapt])
@pytest.mark.parametrize("together", [True, False])
def test_teaching_every_label_properly_repairs_a_ruinous_adaptation_that_was_forced(teach, together):
    labels = base().metadata.labels
    version = teaching.adapt(base(), on_a_desk(labels), force=True).model
    assert np.mean([share(version, signal(label, seed=6), label) for label in labels]) < 0.7
    for some in [labels] if together else zip(labels):
        outcome = teach(version, lesson(**{label: signal(label, seed=5) for label in some}))
        assert outcome.report.accepted, outcome.report.reasons
        version = outcome.model
    assert min(share(version, signal(label, seed=6), label) for label in labels) > 0.95
    assert share(version, posture(130, seed=6), "walking") == share(version, posture(130, seed=6), "running") == 0


def test_a_known_posture_shown_as_another_is_rejected():
    version, mislabelled = taught(lying=posture(90, 45)).model, lesson(resting=posture(88, 30, seed=3))
    for outcome in (teaching.learn(version, mislabelled), teaching.adapt(version, mislabelled)):
        assert "shown as 'resting' looks just like 'lying'" in reason(outcome)


def test_harm_to_an_old_label_is_foreseen():
    """Each new posture can be told from the old one, but together they take both its edges."""
    version = teaching.train(lesson(upright=posture(0, 120, wobble=20)), quick()).model
    outcome = taught(version, left=posture(-30, 60, seed=2), right=posture(30, 60, seed=3))
    assert "'upright' would fall from 97%" in reason(outcome)
    measured = share(outcome.model, posture(0, 120, 4, wobble=20), "upright", known=False)
    assert outcome.report.estimates[0].after == pytest.approx(measured, abs=0.1)


def test_keeping_still_in_a_new_posture_is_a_lesson():
    outcome = taught(lying=posture(90))
    assert outcome.report.accepted
    assert share(outcome.model, posture(85, seed=4), "lying") == 1
    assert share(outcome.model, posture(5, seed=4), "resting") == 1


def test_walking_into_position_and_away_again_is_left_out():
    walk = signal("walking", 5, seed=3)
    outcome = taught(lying=np.concatenate([walk, posture(90, 21), walk]))
    clean = taught(lying=posture(90, 21)).model.arrays["taught"]
    spread = np.sqrt(clean["variances"][-1])
    assert outcome.report.accepted
    assert np.max(np.abs(outcome.model.arrays["taught"]["means"][-1] - clean["means"][-1]) / spread) < 1
    assert share(outcome.model, signal("walking", seed=8), "walking") == 1


@pytest.mark.parametrize("pause_s", [2, 5, 10])
def test_pauses_between_repetitions_are_not_learned_as_the_gesture(pause_s):
    def repetitions(count, seed):
        rest = signal("resting", count * (pause_s + 1.5), seed).reshape(count, -1, 6)
        rest[:, -100:-25] += (invented(3, 2)[:75] - invented(3).mean(0)) * np.hanning(75)[:, None].astype(np.float32)
        return rest.reshape(-1, 6)

    outcome = teaching.train(lesson(flick=repetitions(8, 0), walking=signal("walking")), quick("imu-gesture"))
    assert outcome.report.accepted
    assert share(outcome.model, repetitions(1, 5)[-150:], "flick") == 1
    assert share(outcome.model, signal("resting", seed=5), "unknown") == 1


def test_teaching_a_label_again_improves_it():
    def other_way(seed):
        return signal("stirring", seed=seed)

    outcome = taught(walking=other_way(1))
    assert outcome.report.accepted
    assert outcome.model.metadata.labels == base().metadata.labels
    assert share(base(), other_way(2), "walking") < 0.5
    assert share(outcome.model, other_way(2), "walking") == 1
    assert share(outcome.model, signal("walking", seed=2), "walking") == 1


@pytest.mark.parametrize("degrees", [10, 25, 90])
def test_the_estimate_follows_measured_accuracy(degrees):
    """Two postures that wobble, and overlap the more the closer they are."""
    version = teaching.train(lesson(a=posture(0, 120, 1, wobble=12)), quick()).model
    outcome = taught(version, b=posture(degrees, 120, 2, wobble=12))
    for estimate, angle in zip(outcome.report.estimates, (0, degrees), strict=True):
        measured = share(outcome.model, posture(angle, 240, 3, wobble=12), estimate.label, known=False)
        if not estimate.rejected:
            assert measured - 0.2 <= estimate.after <= measured + 0.2
            assert estimate.low <= measured <= estimate.high
    assert outcome.report.accepted == (degrees == 90)


def test_held_out_windows_share_no_sample_with_those_learned_from():
    examples = choose(lesson("walking", "running"), quick())
    for learned, tested in examples.folds():
        one, other = examples[learned], examples[tested]
        apart = np.abs(one.start[:, None] - other.start)[one.take[:, None] == other.take]
        assert apart.min() >= quick().window_samples


def test_ten_times_the_data_takes_no_more_memory_to_learn():
    peaks, version = [], base()
    for repeats in (20, 200):
        values = np.tile(signal("waving"), (repeats, 1))
        tracemalloc.start()
        taught(version, waving=values)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (lesson(Unknown=signal("waving")), "reserved"),
        (lesson(waving=signal("waving") * np.float32("nan")), "not finite"),
        (lesson(waving=signal("waving") * np.float32(1e25)), "far beyond a sensor's"),
        (lesson(waving=signal("waving") * np.float32(1e13)), "far beyond a sensor's"),
        (Lesson(CHANNELS[:3], []), "but the model has"),
    ],
)
def test_bad_lessons_get_a_clear_error(bad, message):
    with pytest.raises(ModelError, match=message):
        teaching.learn(base(), bad)
