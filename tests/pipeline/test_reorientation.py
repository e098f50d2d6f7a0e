"""A simulated wearer whose sensor is turned."""

from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from harstream import Recognizer
from harstream.pipeline.inference import LoadedModel, load_classifier
from harstream.pipeline.pipeline import answers
from harstream_adapters import Samples
from harstream_models.training.dataset import Lesson, Take, choose
from models.movements import CHANNELS, quick, signal, turned

TO_LYING = np.array([0, 90, 0])  # The turn that makes standing look like lying.
GRAVITY = tuple(f"gravity_{axis} (m/s^2)" for axis in "xyz")


def body(activity, seconds=10, seed=1):
    if activity == "walking":
        return signal("walking", seconds, seed)
    still = signal("resting", seconds, seed)
    still[:, :3] += signal("walking")[:, :3].mean(0) - still[:, :3].mean(0)  # As upright as walking is.
    return turned(still, {"standing": 0 * TO_LYING, "lying": TO_LYING}[activity])


def taught(channels, shown):
    labels = ["walking", "standing", "lying"]
    return Recognizer("imu", channels, 50, method="closed-form").fit([shown(label) for label in labels], labels)


@cache
def recognizer():
    return taught(CHANNELS, lambda label: body(label, 20, seed=0))


def labels(*parts, model=None, chunk=25):
    """The stream's labels during each part, from its fifth second."""
    values = np.concatenate(parts)
    chunks = np.split(values, range(chunk, len(values), chunk))
    found = [one for one in (model or recognizer()).stream(chunks) if hasattr(one, "top")]
    ends = np.cumsum([len(part) / 50 for part in parts])
    return [
        {one.label for one in found if end - len(part) / 50 + 5 < one.time <= end}
        for part, end in zip(parts, ends, strict=True)
    ]


def turning(degrees, seconds):
    """From standing, with the gyroscope's part in it."""
    share = np.linspace(0, 1, round(50 * seconds))[:, None]
    gravity = Rotation.from_rotvec(-degrees * share, degrees=True).apply(body("standing")[:, :3].mean(0))
    return np.hstack([gravity, np.radians(degrees) / seconds + 0 * share]).astype(np.float32)


def test_postures_come_right_again_after_a_known_movement():
    after = [turned(body(name), TO_LYING) for name in ("walking", "standing", "lying")]
    found = labels(body("standing"), *after, body("walking"), body("lying"))
    assert found == [{name} for name in ("standing", "walking", "standing", "lying", "walking", "lying")]


def test_a_posture_is_unknown_from_the_first_sign_of_a_turn_until_it_is_worked_out():
    brief, standing = (turned(body(name, seconds), TO_LYING) for name, seconds in (("walking", 3), ("standing", 20)))
    assert labels(standing) == [{"lying"}]
    assert labels(brief, standing)[1] == {"unknown"}


def test_a_sensor_that_is_put_back_while_its_wearer_stands_is_not_taken_for_lying():
    standing, walking = (turned(body(name), TO_LYING) for name in ("standing", "walking"))
    found = labels(body("standing"), turning(TO_LYING, 0.4), standing, walking, standing)
    assert found[2:] == [{"unknown"}, {"walking"}, {"standing"}]


def test_lying_down_and_putting_the_sensor_back_as_it_was_raise_no_doubt():
    assert labels(body("standing"), turning(TO_LYING, 2), body("lying"))[2] == {"lying"}
    there = turning(TO_LYING, 0.4)
    back = there[::-1] * np.repeat([1, -1], 3)
    assert labels(body("lying"), there, back, body("lying"))[3] == {"lying"}


def test_the_answers_do_not_depend_on_how_the_samples_arrive():
    values = turned(np.concatenate([body("walking"), body("standing")]), [40, 100, -70])
    model, time = LoadedModel.of(1, load_classifier(recognizer().bundle_)), np.arange(len(values)) / 50

    def novelties(size):
        starts = range(0, len(values), size)
        chunks = [Samples(channels=CHANNELS, values=values[at : at + size], time=time[at : at + size]) for at in starts]
        return [answer.novelty for answer, _ in answers(model, chunks)]

    assert novelties(len(values)) == pytest.approx(novelties(10), rel=0.01)


def test_each_place_has_a_turn_of_its_own():
    def both(name, hip=(0, 0, 0), chest=(0, 0, 0), seed=1):
        return np.hstack([turned(body(name, seed=seed), hip), turned(body(name, seed=seed + 1), chest)])

    model = taught([f"{place}_{name}" for place in ("hip", "chest") for name in CHANNELS], lambda x: both(x, seed=5))
    parts = [both(name, TO_LYING, (120, 0, 30)) for name in ("walking", "standing", "lying")]
    assert labels(*parts, model=model) == [{"walking"}, {"standing"}, {"lying"}]


def with_gravity(values):
    return np.hstack([values, np.broadcast_to(values[:, :3].mean(0), (len(values), 3))])


def test_gravity_channels_are_turned_back_with_the_others():
    model = taught(CHANNELS + GRAVITY, lambda label: with_gravity(body(label, 20, seed=0)))
    parts = [with_gravity(turned(body(name), TO_LYING)) for name in ("walking", "standing", "lying")]
    assert labels(*parts, model=model) == [{"walking"}, {"standing"}, {"lying"}]


def test_gravity_channels_turn_with_the_others_in_augmentation():
    examples = choose(Lesson(CHANNELS + GRAVITY, [Take("standing", with_gravity(body("standing")), 0)]), quick())
    means = examples.windows(np.random.default_rng(0)).mean(1)
    assert means[:, 6:].std(0).max() > 0.5
    np.testing.assert_allclose(means[:, 6:], means[:, :3], atol=0.1)


def test_a_sensor_that_is_put_on_after_the_stream_began_is_trusted_if_it_sits_as_taught():
    put_on = np.concatenate([turning(TO_LYING, 0.4), turning(TO_LYING, 0.4)[::-1]] * 4)
    assert labels(put_on, body("standing"), turning(TO_LYING, 2), body("lying"))[1::2] == [{"standing"}, {"lying"}]
