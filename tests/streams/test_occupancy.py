import asyncio
import time

import numpy as np
import pytest

from harstream.config.tables import StreamConfig
from harstream.daemon.tuning import Tuning, Tunings
from harstream.demo.wearer import Wearer
from harstream.pipeline.inference import Batcher
from harstream.protocol.messages import Activity, Occupancy
from harstream.streams.occupancy import OccupancyTimer
from harstream.streams.slot import Slot
from harstream.streams.stream import Stream
from harstream_adapters import Samples
from harstream_models.features.motion import SENSITIVITY, motion_score
from harstream_models.recipe import load_recipe

CHANNELS = tuple(f"acc_{axis} (m/s^2)" for axis in "xyz")
CONFIG = StreamConfig(source="udp:127.0.0.1:1", occupancy_hold_s=10)


class Untaught:
    def __init__(self, folder):
        self.heard, self._batcher, self._wearer = [], Batcher(), Wearer(0)
        self.stream = Stream("s", CONFIG, Slot(folder, None, load_recipe("imu")), self._batcher, self.heard.append)

    def show(self, activity, seconds, scale=9.8):
        signal = self._wearer.signal(activity, seconds)
        self.stream.push(Samples(CHANNELS, np.float32(signal[:, 1:4] * scale), signal[:, 0]))
        self._batcher.flush()
        return next(one for one in reversed(self.heard) if isinstance(one, Activity))

    @property
    def occupancy(self):
        return [one.occupied for one in self.heard if isinstance(one, Occupancy)]


@pytest.fixture
def room(tmp_path):
    async def build():
        return Untaught(tmp_path)

    with asyncio.Runner() as runner:
        yield (made := runner.run(build()))
        made.stream.slot.close()


def test_the_default_sensitivity_parts_at_the_edge_of_stillness():
    one = np.float32(1)
    for level in map(float, (0, 1e-30, np.nextafter(one, 0 * one), one, np.nextafter(one, 2 * one), 1e30, np.inf)):
        assert 0 <= motion_score(level) <= 100
        assert (motion_score(level) > 100 - SENSITIVITY) == (level > 1)
    assert motion_score(np.nan) is None


def test_a_place_is_empty_only_after_a_whole_hold_time_of_stillness(room):
    room.show("resting", 8)
    assert room.occupancy == []
    room.show("resting", 8)
    room.show("walking", 5)
    room.show("resting", 8)
    assert room.occupancy == [False, True]
    room.show("resting", 8)
    assert room.occupancy == [False, True, False]


def test_the_sensitivity_moves_the_edge_and_leaves_the_score(room):
    usual = room.show("walking", 10)
    room.stream.tune(1, 10)
    dull = room.show("walking", 20)
    assert (usual.moving, dull.moving, room.occupancy[-1]) == (True, False, False)
    assert dull.motion == pytest.approx(usual.motion, abs=5)


def test_a_stuck_or_silent_sensor_says_nothing_of_occupancy(room, monkeypatch):
    room.show("resting", 20)
    assert room.show("resting", 20, scale=0).motion is None
    assert room.occupancy[-1] is None
    room.show("walking", 10)
    assert room.stream.status().occupied
    later = time.monotonic() + 60
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert (room.stream.status().occupied, room.stream.status().motion) == (None, None)
    room.stream.review()
    assert room.occupancy[-2:] == [True, None]


@pytest.mark.parametrize(("outage_s", "after"), [(5, True), (10, None)])
def test_only_a_short_outage_keeps_what_was_seen(outage_s, after):
    timer = OccupancyTimer(10)
    timer.observe(True, 1)
    timer.lose_signal(100)
    timer.lose_signal(100 + outage_s)
    timer.observe(False, 1)
    assert timer.occupied is after


def test_a_tuning_outlasts_a_restart_but_not_an_edit_or_damage(tmp_path):
    Tunings(tmp_path).save("s", CONFIG, Tuning(70, 30))
    assert Tunings(tmp_path).of("s", CONFIG) == Tuning(70, 30)
    assert Tunings(tmp_path).of("s", StreamConfig(source="udp:127.0.0.1:1", sensitivity=20)) == Tuning(20, 120)
    (tmp_path / "tuning.json").write_text('{"s": {"chosen"')
    assert Tunings(tmp_path).of("s", CONFIG) == Tuning(50, 10)
