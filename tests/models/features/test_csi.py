from dataclasses import replace

import numpy as np
import pytest

from harstream_models.classifier import GraphRunner
from harstream_models.features.csi import MatrixSeries
from harstream_models.features.extractors import calibrated
from harstream_models.features.graph import Tensor, serialised
from harstream_models.recipe import load_recipe
from models.rooms import ACTIVITIES, GESTURES, Room, once

RECIPES = ["csi", "csi-gesture"]
ROOM = Room(antennas=3)


def features_of(windows, recipe, channels):
    return GraphRunner(calibrated(recipe, channels, windows).graph)(windows)


def described(signal, name="csi", room=ROOM):
    recipe = load_recipe(name)
    return features_of(signal[None, : recipe.window_samples], recipe, room.channels)[0]


def distance(first, second):
    return np.sqrt(np.mean((first - second) ** 2))


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize(
    ("room", "window_s", "rate_hz"), [(Room(tones=1), 0.4, 20), (Room(antennas=16, tones=4, rssi=False), 1, 200)]
)
def test_any_radio_and_window_work_and_a_stuck_one_stays_finite(name, room, window_s, rate_hz):
    recipe = load_recipe(name, window_s=window_s, rate_hz=rate_hz)
    windows = np.random.default_rng(0).normal(0, 3, (3, recipe.window_samples, len(room.channels))).astype(np.float32)
    windows[0] = -30
    assert np.isfinite(features_of(windows, recipe, room.channels)).all()


@pytest.mark.parametrize("name", RECIPES)
def test_the_signal_strength_at_rest_is_not_described(name):
    signal = ROOM.signal(ACTIVITIES["waving"], 7)
    louder = signal + np.float32(25) * (np.array(ROOM.channels) == "rssi (dBm)")
    assert distance(described(signal, name), described(louder, name)) < 1e-3


@pytest.mark.parametrize("name", RECIPES)
def test_two_rooms_at_perfect_rest_look_the_same(name):
    rooms = [Room(seed, antennas=3, noise=0, rssi=False) for seed in (1, 2)]
    first, second = (described(room.signal(ACTIVITIES["empty"], 7), name, room) for room in rooms)
    assert distance(first, second) < 1e-3


@pytest.mark.parametrize("name", RECIPES)
def test_rounding_errors_in_a_room_at_rest_are_not_amplified(name):
    room = Room(antennas=3, noise=0, rssi=False)
    signal = room.signal(ACTIVITIES["empty"], 7)
    rounded = signal + np.random.default_rng(0).uniform(-2e-6, 2e-6, signal.shape).astype(np.float32)
    assert distance(described(signal, name, room), described(rounded, name, room)) < 1e-3


def test_a_fade_of_the_whole_band_is_seen_but_a_senders_changes_of_power_are_not():
    signal = ROOM.signal(ACTIVITIES["empty"], 7)
    faded, jumpy, without = signal.copy(), signal.copy(), signal.copy()
    faded[:, -1] += 2 * np.sin(np.arange(len(signal)) / 5)
    jumpy[:, -1] += np.random.default_rng(0).choice([0, 5], len(signal))
    without[:, -1] = 0
    assert distance(described(faded), described(without)) > 1
    assert distance(described(jumpy), described(without)) < 0.05


def test_the_packet_rate_matters_less_than_the_activity():
    slow, fast = (replace(ROOM, packets_hz=rate) for rate in (20, 1000))
    waving, swaying = (described(fast.signal(ACTIVITIES[name], 7)) for name in ("waving", "swaying"))
    assert distance(described(slow.signal(ACTIVITIES["swaying"], 7)), swaying) < distance(waving, swaying)


def test_a_gesture_is_described_alike_wherever_it_falls():
    early, late = (described(ROOM.signal(once(*GESTURES["shake"], at), 7), "csi-gesture") for at in (1, 3.8))
    other = described(ROOM.signal(once(*GESTURES["push"], 1), 7), "csi-gesture")
    assert distance(early, late) < distance(early, other) / 2


@pytest.mark.parametrize(("revision", "told_apart"), [(1, False), (2, True)])
def test_a_movement_and_its_reverse_are_told_apart(revision, told_apart):
    def described_as(sign, take):
        signal = ROOM.signal(lambda time: sign * 0.1 * np.tanh(3 * (time - 3)), 7, take)
        return features_of(signal[None, : recipe.window_samples], recipe, ROOM.channels)[0]

    recipe = load_recipe("csi-gesture", revision=revision)
    up, again, down = described_as(1, 0), described_as(1, 44), described_as(-1, 88)  # Takes 44 apart vary alike.
    assert (distance(up, down) > 1.5 * distance(up, again)) == told_apart


def test_the_series_follows_the_logarithm_and_the_inverse_root():
    axes = np.linalg.qr(np.random.default_rng(0).standard_normal((3, 3)))[0]
    covariance, symbol = axes * [0.64, 0.16, 0.04] @ axes.T, Tensor((1, 3, 3))
    series = MatrixSeries(symbol)
    logarithm, root = (
        GraphRunner(serialised(symbol, one))(covariance[None])[0] for one in (series.logarithm(), series.inverse_root())
    )
    assert np.diff(np.linalg.eigvalsh(logarithm, "U")) == pytest.approx([2, 2], abs=0.5)
    roots = np.diag(axes.T @ root @ axes)
    assert roots[1:] / roots[:-1] == pytest.approx([2, 2], abs=0.3)
