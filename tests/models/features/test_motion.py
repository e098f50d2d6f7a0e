import numpy as np
import pytest

from harstream_models.features.motion import moving
from harstream_models.recipe import load_recipe
from harstream_models.windows import cut
from models import movements
from models.rooms import ACTIVITIES, EMPTY, GESTURES, Room, once

ROOMS = [
    Room(tones=51, packets_hz=100),
    Room(antennas=3, tones=30, packets_hz=30),
    Room(antennas=4, tones=48, rssi=False),
    Room(packets_hz=1000),
    Room(packets_hz=20, noise=0.08),
    Room(antennas=3, weak_antenna_db=25),
]
BARE = tuple(name.split()[0] for name in movements.CHANNELS)


def verdicts(signal, recipe_name, channels):
    recipe = load_recipe(recipe_name)
    return set(moving(cut(signal, recipe), recipe, channels).tolist())


@pytest.mark.parametrize("room", ROOMS, ids=repr)
def test_a_room_is_still_or_busy_on_any_radio(room):
    found = {name: verdicts(room.signal(path, 8), "csi", room.channels) for name, path in ACTIVITIES.items()}
    assert found == {"empty": {False}, "swaying": {True}, "waving": {True}}


@pytest.mark.parametrize("start", [0, 2.5, 4.7])
def test_one_short_gesture_counts_anywhere_in_the_window(start):
    signal = Room().signal(once(*GESTURES["shake"], start), 6.3)
    assert verdicts(signal, "csi-gesture", Room().channels) == {True}


def test_a_jumping_rssi_is_not_motion():
    signal = Room().signal(EMPTY, 8)
    signal[:, -1] += 6 * (np.arange(len(signal)) // 20 % 2)
    assert verdicts(signal, "csi", Room().channels) == {False}


@pytest.mark.parametrize(
    ("channels", "scale"), [(movements.CHANNELS, 1), (BARE, 1), (BARE, 1670), (BARE, 0.1), (tuple("abcdef"), 1670)]
)
def test_a_worn_sensor_is_still_or_busy_with_or_without_units(channels, scale):
    found = {name: verdicts(movements.signal(name) * np.float32(scale), "imu", channels) for name in movements.KNOWN}
    assert found == {"resting": {False}, "walking": {True}, "running": {True}}


@pytest.mark.parametrize("level", [0, 1e6])
def test_a_stuck_or_merely_noisy_column_is_still(level):
    signal = np.full((400, 2), level, np.float32)
    assert verdicts(signal, "imu", ("a", "b")) == {False}
    signal[:, 0] += np.random.default_rng(0).standard_normal(400)
    assert verdicts(signal, "imu", ("a", "b")) == {False}


@pytest.mark.parametrize(
    ("in_room", "worn", "expected"),
    [("empty", "resting", False), ("waving", "resting", True), ("empty", "walking", True)],
)
def test_a_fused_stream_moves_when_any_of_its_sensors_does(in_room, worn, expected):
    signal = np.hstack([Room().signal(ACTIVITIES[in_room], 8)[:200], movements.signal(worn)[:200]])
    channels = (*(f"hall_{name}" for name in Room().channels), *(f"wrist_{name}" for name in movements.CHANNELS))
    assert verdicts(signal, "csi", channels) == {expected}
