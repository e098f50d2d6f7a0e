"""What a stream says of its health, on simulated signals that are handed to it directly."""

import asyncio
import time
from types import SimpleNamespace

import numpy as np
import pytest

from harstream.config.tables import StreamConfig
from harstream.demo.wearer import Wearer
from harstream.pipeline.inference import Batcher
from harstream.streams.slot import Slot
from harstream.streams.stream import Stream
from harstream_adapters import Samples
from harstream_models import ModelError
from harstream_models.classifier import Verdicts
from harstream_models.model import ModelMetadata
from harstream_models.recipe import load_recipe

RECIPE = load_recipe("imu")
OLD, NEW = "02:00:00:00:00:01", "02:00:00:00:00:02"
ACC, GYRO, MAG = (
    tuple(f"{sensor}_{axis} ({unit})" for axis in "xyz")
    for sensor, unit in (("acc", "m/s^2"), ("gyro", "rad/s"), ("mag", "uT"))
)


def signal(activity, seconds):
    return Wearer(0).signal(activity, seconds)[:, 1:] * [9.8, 9.8, 9.8, 1, 1, 1]


def sure(windows):
    yes = np.ones(len(windows), bool)
    return Verdicts(np.ones((len(windows), 1)), yes, 2.0 * yes, 0.0 * yes)


class Bench:
    def __init__(self, folder):
        self.slot, self.clock, self.seen = Slot(folder, None, RECIPE), 0.0, []
        self._batcher = Batcher()
        self.stream = Stream("s", StreamConfig(source="udp:127.0.0.1:1"), self.slot, self._batcher, lambda _: None)

    def feed(self, values, channels=ACC + GYRO, rate_hz=50):
        """Returns the health at the end."""
        for rows in np.array_split(np.float32(values), len(values) // 5):
            times = self.clock + np.arange(1, len(rows) + 1) / rate_hz
            self.clock = times[-1]
            self.stream.push(Samples(channels, rows, times))
            self._batcher.flush()
            self.seen.append(self.stream.health())
        self.stream.review()
        return self.seen[-1].state, self.seen[-1].reason

    def swap(self, classify=sure, channels=ACC + GYRO, **more):
        metadata = ModelMetadata(recipe=RECIPE, channels=channels, labels=("one",), method="supervised", **more)
        self.slot.swap(1, metadata, SimpleNamespace(bearings=None, room=None, classify=classify))
        self.stream.follow_model()


@pytest.fixture
def bench(tmp_path):
    async def build():
        return Bench(tmp_path)

    with asyncio.Runner() as runner:
        made = runner.run(build())
        yield made
        made.slot.close()


@pytest.mark.parametrize("columns", [[0], [2], [4], [3, 4, 5], [0, 1, 2]])
@pytest.mark.parametrize("value", [0, 9.81])
def test_dead_channels_are_named_until_they_live_again(bench, columns, value):
    broken = signal("running", 15)
    broken[:, columns] = value
    state, reason = bench.feed(broken)
    assert state == "degraded"
    assert [column for column, name in enumerate(ACC + GYRO) if name in reason] == columns
    broken = signal("resting", 15)
    broken[:, columns] = value
    assert bench.feed(broken) == (state, reason)
    assert bench.feed(signal("running", 6)) == ("up", None)


def test_a_dead_axis_in_raw_counts_is_named(bench):
    counts = (1000 * signal("running", 20)).round()
    counts[:, 1] = -1
    assert "[acc_y]" in bench.feed(counts, tuple(name.split()[0] for name in ACC + GYRO))[1]


def test_a_coarse_sensor_at_rest_beside_one_that_moves_and_a_slow_magnetometer_are_sound(bench):
    still = np.zeros((3000, 6)) + np.array([0, 0, 9.8, 0, 0, 0])
    still[:, 0] = 0.15 * np.random.default_rng(0).integers(2, size=3000)
    slow = np.repeat(np.arange(6), 500)[:, None] + [20, 30, 40]
    channels = (*(f"ankle_{name}" for name in ACC + GYRO), *ACC, *GYRO, *MAG, "battery")
    bench.feed(np.c_[still, signal("running", 60), slow, np.full(3000, 80)], channels)
    assert {health.state for health in bench.seen} == {"up"}


@pytest.mark.parametrize(("frozen", "state"), [(1, "up"), (3, "degraded")])
def test_a_radio_within_a_fused_stream_is_dead_if_all_its_tones_are(bench, frozen, state):
    radio = np.random.default_rng(0).normal(size=(500, 4))
    radio[:, :frozen] = 1.5
    channels = (*ACC, *GYRO, *(f"room_rx0_tx0_tone{tone} (dB)" for tone in range(3)), "room_rssi (dBm)")
    assert bench.feed(np.c_[signal("resting", 10), radio], channels)[0] == state


@pytest.mark.parametrize("before_s", [1, 10])
@pytest.mark.parametrize("outage_s", [1.8, 8, 600])
def test_an_outage_does_not_make_a_sensor_slow(bench, before_s, outage_s):
    bench.feed(signal("walking", before_s))
    bench.clock += outage_s
    bench.feed(signal("walking", 10))
    assert {health.reason for health in bench.seen} == {None}
    if before_s == 10:
        assert {round(health.rate_hz) for health in bench.seen[50:]} == {50}


def test_a_sensor_that_stays_slow_is_called_so(bench):
    bench.feed(signal("walking", 10))
    assert "far slower" in bench.feed(signal("walking", 2), rate_hz=10)[1]
    assert bench.seen[-1].rate_hz == 10


def test_a_swap_clears_the_old_versions_faults(bench):
    def fail(_windows):
        raise ModelError("the graph failed")

    for broken, cause in (({"classify": fail}, "the graph failed"), ({"channels": MAG}, "mag_x")):
        bench.swap(**broken)
        assert cause in bench.feed(signal("walking", 20))[1]
        bench.swap()
        assert (bench.stream.health().reason, bench.stream.monitor.unusable) == (None, None)
        assert bench.feed(signal("walking", 1)) == ("up", None)


@pytest.mark.parametrize("fault", [{"values": np.ones((500, 6))}, {"values": np.ones((500, 3)), "channels": MAG}])
def test_a_silence_is_not_blamed_on_what_was_wrong_before_it(bench, fault):
    bench.swap(senders=(OLD,))
    bench.stream.source.stats.following = NEW
    assert bench.feed(**fault)[0] != "up"
    last = Samples(ACC, np.ones((1, 3), np.float32), np.array([bench.clock]))
    bench.stream.monitor.received(last, time.monotonic() - 4)
    bench.stream.review()
    assert (bench.stream.health().reason, bench.stream.monitor.unusable) == ("the sensor is silent", None)
    bench.stream.source.stats.following = OLD
    assert bench.feed(signal("walking", 1)) == ("up", None)


def test_a_sender_is_a_stranger_from_the_start_until_it_has_taught_the_model(bench):
    bench.stream.source.stats.following = NEW
    bench.swap(senders=(OLD,))
    state, reason = bench.feed(signal("walking", 5))
    assert (state, f"{OLD} to {NEW}" in reason) == ("degraded", True)
    bench.swap(senders=(OLD, NEW))
    assert bench.feed(signal("walking", 1)) == ("up", None)


def test_a_model_that_names_no_sender_keeps_to_the_first_across_a_swap(bench):
    bench.swap()
    for sender, state in ((OLD, "up"), (NEW, "degraded"), (NEW, "degraded"), (OLD, "up")):
        bench.stream.source.stats.following = sender
        assert bench.feed(signal("walking", 1))[0] == state
        bench.swap()
