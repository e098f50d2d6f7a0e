"""Events on a simulated sensor that has been turned since the lesson."""

from functools import cache

import numpy as np

from events.simulated import CHANNELS, RATE, rest, swipes
from harstream import Recognizer
from harstream.protocol.messages import Event
from models.movements import signal, turned

TURN = np.array([0, 150, 0])


def walk(seed):
    """In g, as the simulated events are."""
    return signal("walking", 12, seed) / np.repeat([9.80665, 1], 3)


@cache
def recognizer():
    signals, labels = [walk(0), *(swipes(seed=seed) for seed in range(3))], ["walking", *["swipe"] * 3]
    return Recognizer("imu", CHANNELS, RATE, method="closed-form").fit(signals, labels, events=["swipe"])


def fired(values, chunks):
    messages = recognizer().stream(np.array_split(values, chunks))
    return [one for one in messages if isinstance(one, Event) and one.kind == "once"]


def test_an_event_is_found_again_once_a_known_movement_has_shown_the_turn():
    values = turned(np.vstack([swipes(seed=7), walk(1), rest(), swipes(seed=8)]), TURN)
    (found,) = fired(values, 1)
    assert found.time > len(values) / RATE - 5
    assert fired(values, 100) == [found]
