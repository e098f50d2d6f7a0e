from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.fusion.rig import AXES, EPOCH, QUICKEST_S, Network, column, fuse
from harstream_adapters import Samples, SensorError
from harstream_adapters.fusion.fuser import Fuser, replay

A, B = "a_acc_x (m/s^2)", "b_acc_x (m/s^2)"


def error_s(runs, name, after=0):
    """How far each row is from the time at which it was really measured."""
    time, measured = column(runs, name)
    return np.abs(time - QUICKEST_S - measured)[time > after]


def absences(runs):
    return [absent for absent, _ in groupby(run.absent for run in runs)]


@pytest.mark.parametrize(
    ("link", "rate_hz", "at_first_s", "later_s"),
    [
        (Network(offset_s=-5e4, drift=1e-4), 50, 0.005, 0.002),
        (Network(offset_s=1.7e9, drift=-3e-4, rows=5), 100, 0.01, 0.002),
        (Network(drift=0.03), 25, 0.1, 0.003),
        (Network(drift=-0.03), 25, 0.2, 0.003),
        (Network(offset_s=9, drift=2e-4, jitter_s=0.05, rows=100), 100, 0.1, 0.025),
    ],
    ids=["crystal", "unix-time", "fast-loop", "slow-loop", "phone-batches"],
)
def test_offset_and_drift_are_taken_out(link, rate_hz, at_first_s, later_s):
    runs = fuse({"a": Network(seed=1, rows=10).telling_time(90), "b": link.telling_time(90, rate_hz)})
    assert absences(runs) == [()]
    assert np.allclose(np.diff(column(runs, B)[0]), 0.01, atol=1e-5)
    assert error_s(runs, B).max() < at_first_s
    assert error_s(runs, B, after=30).max() < later_s


def test_the_drift_is_reported():
    sources = {"a": Network(drift=2e-4, rows=5).telling_time(120), "b": Network(7, -1e-3, rows=5).telling_time(120)}
    list(replay(fuser := Fuser(sources, None, 1), sources))
    assert [fuser.alignment(name).drift_ppm for name in "ab"] == pytest.approx([200, -1000], abs=20)
    assert fuser.alignment("b").offset_s - EPOCH == pytest.approx(-7 + 0.12, abs=0.01)


def test_how_often_the_sources_are_joined_changes_no_row():
    sources = {"a": Network(3, 1e-3).telling_time(14, 25), "b": Network(rows=7, seed=1).telling_time(14, 330, (4, 8))}
    live, offline = fuse(sources, stride_s=0.02), fuse(sources, stride_s=3)
    assert absences(live) == absences(offline) == [(), ("b",), ()]
    for name in (A, B):
        assert np.array_equal(column(live, name), column(offline, name))


def test_the_others_go_on_without_a_dead_source_and_nothing_is_made_up_for_it():
    runs = fuse(
        {"a": Network(rows=5).telling_time(30), "b": Network(50, rows=5).telling_time(30, without=(10, 20))}, 0.02
    )
    assert absences(runs) == [(), ("b",), ()]
    assert np.allclose(np.diff(column(runs, A)[0]), 0.01, atol=1e-5)
    time = column(runs, B)[0]
    assert time[time < 15].max() < 10.01
    assert 20 < time[time > 15].min() < 21
    assert error_s(runs, B).max() < 0.01
    delays = [run.arrival - run.time[-1] for run in runs if run.absent]
    assert np.median(delays) < 0.1  # Only the first rows wait for it.


@pytest.mark.parametrize(("gap_s", "expected"), [(0.3, [()]), (0.8, [(), ("b",), ()])])
def test_only_a_short_gap_is_bridged(gap_s, expected):
    sources = {"a": Network(rows=5).telling_time(8), "b": Network(rows=5).telling_time(8, without=(4, 4 + gap_s))}
    assert absences(fuse(sources)) == expected


def test_a_source_that_never_came_costs_the_others_nothing():
    runs = fuse({"a": Network(rows=5).telling_time(5), "b": []})
    assert absences(runs) == [("b",)]
    assert column(runs, A)[0][0] < 0.05


def changed_after(packets, seconds, change):
    return [change(packet) if packet.values[0, 0] >= seconds else packet for packet in packets]


@pytest.mark.parametrize(
    "upset",
    [
        lambda packet: replace(packet, time=packet.time - 10, restart=packet.values[0, 0] == 10),
        lambda packet: replace(packet, time=packet.time + 3600),
        lambda packet: replace(packet, arrival=max(packet.arrival, EPOCH + 14)),
    ],
    ids=["reboot", "clock-set-ahead", "backlog"],
)
def test_a_source_is_aligned_again_after_an_upset(upset):
    packets = changed_after(Network(rows=5).telling_time(20), 10, upset)
    runs = fuse({"a": Network(rows=5, seed=1).telling_time(20), "b": packets})
    assert absences(runs) == [(), ("b",), ()]
    assert error_s(runs, B).max() < 0.02


def test_rows_lost_by_a_sensor_with_no_clock_do_not_shift_it_for_good():
    counted = changed_after(
        Network(rows=5).telling_time(60, without=(20, 20.4)), 20, lambda p: replace(p, time=p.time - 0.4)
    )
    assert error_s(fuse({"a": Network(rows=10).telling_time(60), "b": counted}), B, after=38).max() < 0.01


@pytest.mark.parametrize("step_s", [-3600, 10 * 365 * 86400])
def test_the_hosts_clock_may_be_set(step_s):
    def moved(link):
        return changed_after(link.telling_time(20), 10, lambda p: replace(p, arrival=p.arrival + step_s))

    runs = fuse({"a": moved(Network(rows=5)), "b": moved(Network(4, rows=5, seed=1))})
    whole = np.concatenate([run.values for run in runs if not run.absent])
    assert len(whole) > 1800
    assert np.abs(whole[:, 0] - whole[:, 3]).max() < 0.02


def test_rows_from_before_a_long_silence_are_not_passed_off_as_fresh():
    sources = {"a": Network(rows=5).telling_time(65, without=(6, 60)), "b": Network(rows=5).telling_time(5)}
    assert all(run.arrival < EPOCH + 10 for run in fuse(sources, 0.02) if run.time[0] < EPOCH + 10)


def test_a_stuck_source_counts_as_absent():
    stuck = changed_after(Network(rows=5).telling_time(12), 4, lambda packet: replace(packet, values=0 * packet.values))
    sources = {"a": Network(rows=5).telling_time(12), "b": stuck}
    assert absences(replay(fuser := Fuser(sources, None, 1), sources)) == [(), ("b",)]
    assert "stuck" in fuser.complaint("b", EPOCH + 12)
    assert fuser.complaint("b", EPOCH + 20) == "is silent"


def test_a_source_is_no_longer_called_stuck_once_it_moves_again():
    packets = Network(rows=5).telling_time(10)
    stuck = [replace(one, values=0 * one.values) if 2 < one.arrival - EPOCH < 8 else one for one in packets]
    sources = {"a": Network(rows=5).telling_time(10), "b": stuck}
    list(replay(fuser := Fuser(sources, None, 1), sources))
    assert fuser.complaint("b", EPOCH + 10) is None


@pytest.mark.parametrize("drift", [-0.5, 999])
def test_a_wrong_rate_or_time_unit_is_named(drift):
    sources = {"a": Network(rows=5).telling_time(15), "b": Network(drift=drift, rows=5).telling_time(15)}
    list(replay(fuser := Fuser(sources, None, 1), sources))
    assert "does not keep pace" in fuser.alignment("b").complaint


def test_a_faster_source_does_not_alias():
    time = np.arange(0, 4, 1 / 1000)
    hum = Network(rows=20).packets(AXES, time, np.tile(np.sin(2 * np.pi * 103 * time)[:, None], 3))
    assert column(fuse({"a": Network().telling_time(4), "b": hum}), B)[1][1:].std() < 0.05


STEPS = st.sampled_from([0, 0.02, 0.02, 0.3, 0.3, 1, 3, -0.2, -5, 1e6])


@given(st.lists(st.tuples(st.sampled_from("ab"), STEPS, STEPS, st.integers(1, 40), st.integers(0, 19)), max_size=80))
def test_whatever_the_clocks_do_the_rows_are_in_order_and_lie_between_real_values(events):
    fuser, runs, arrival, clocks = Fuser("ab", None, 0.02), [], EPOCH, dict.fromkeys("ab", 0.0)
    for name, waited, ticked, rows, luck in events:
        time, channels = clocks[name] + ticked + np.arange(rows) * 0.005, ("x", "y")[: 1 + (luck == 0)]
        arrival, clocks[name] = arrival + waited, time[-1]
        values = np.full((rows, len(channels)), 1 + luck % 2, np.float32)
        runs += fuser.push(name, Samples(channels, values, time, arrival, restart=ticked < 0))
    runs += fuser.finish()
    for run in runs:
        assert run.values.shape == (len(run.time), len(run.channels))
        assert 1 <= run.values.min() <= run.values.max() <= 2
        assert sorted({channel[0] for channel in run.channels} | set(run.absent)) == ["a", "b"]
    assert all(later.restart or later.time[0] > run.time[-1] for run, later in pairwise(runs))


def test_samples_with_no_arrival_times_are_refused():
    with pytest.raises(SensorError, match="source a has no arrival times"):
        fuse({"a": [replace(packet, arrival=None) for packet in Network().telling_time(1)], "b": []})
