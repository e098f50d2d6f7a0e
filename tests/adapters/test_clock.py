"""A sensor's stamps, with their wraps, resets and faults, become time that never falls."""

from itertools import accumulate, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harstream_adapters.clock import FROZEN_ROWS, Clock
from harstream_adapters.samples import DecodeStats, Rows

PERIOD = 2**32 / 1e6


class Timed:
    """What a Clock makes of the stamps, given `size` at a time. A row's value is its number."""

    def __init__(self, stamps, size=10**6, rate=None, arrivals=None):
        self.stats = DecodeStats()
        clock, runs = Clock(rate, self.stats), []
        for start in range(0, len(stamps), size):
            part = stamps[start : start + size]
            values = np.arange(start, start + len(part), dtype=np.float32)[:, None]
            rows = Rows(("n",), values, None if part[0] is None else np.array(part, float), PERIOD)
            runs += clock.time(rows, arrivals and arrivals[start + len(part) - 1])
        self.runs = runs = runs + clock.finish()
        self.numbers = [int(value) for run in runs for value in run.values[:, 0]]
        self.times = [time for run in runs for time in ([None] * len(run.values) if run.time is None else run.time)]
        self.restarts = [int(run.values[0, 0]) for run in runs if run.restart]


def test_time_rises_through_several_wraps():
    times = np.arange(0, 3.5 * PERIOD, 1.25)
    timed = Timed((times % PERIOD).tolist(), size=500)
    assert np.allclose(timed.times, times)
    assert (timed.restarts, +timed.stats.dropped) == ([], {})


def test_a_wrap_inside_a_silence_is_a_gap():
    timed = Timed([PERIOD - 5.1, PERIOD - 5, 5, 5.1])
    assert (timed.times[2], timed.restarts) == (pytest.approx(PERIOD + 5), [])


@pytest.mark.parametrize("before", [9, 3000])
def test_a_reboot_is_a_restart_that_loses_no_row(before):
    timed = Timed([before, before + 0.1, 2, 2.1, 2.2])
    assert (timed.times[2:], timed.restarts) == ([2, 2.1, 2.2], [2])


@pytest.mark.parametrize("wild", [0, 4000])
def test_one_wild_stamp_costs_only_its_row(wild):
    timed = Timed([100, 100.1, wild, 100.3, 100.4])
    assert (timed.numbers, timed.restarts, timed.stats.dropped) == ([0, 1, 3, 4], [], {"wild_time": 1})


def test_a_row_that_comes_late_is_dropped():
    timed = Timed([1, 1.1, 1.3, 1.2, 1.4])
    assert (timed.numbers, timed.stats.dropped) == ([0, 1, 2, 4], {"out_of_order": 1})


def test_rows_that_share_a_coarse_stamp_are_spread_up_to_the_next():
    assert Timed([0] * 4 + [1] * 4 + [2]).times == [n / 4 for n in range(9)]


def test_a_slow_sensors_rows_soon_stop_waiting_for_the_next():
    clock = Clock(None, DecodeStats())
    given = [len(clock.time(Rows(("n",), np.ones((1, 1), np.float32), np.array([60.0 * n])), None)) for n in range(8)]
    assert given[-3:] == [1, 1, 1]


@pytest.mark.parametrize("count", [30, FROZEN_ROWS + 30])
def test_a_frozen_clock_gives_way_to_the_rate_or_to_no_time_at_all(count):
    assert Timed([4] * count, rate=100).times == pytest.approx(4 + np.arange(count) / 100)
    timed = Timed([4] * count)
    assert (timed.times[1:], len(timed.stats.notes)) == ([None] * (count - 1), 1)


def test_a_live_frozen_clock_gives_way_to_arrival_and_is_trusted_again_once_it_ticks():
    timed = Timed([4] * 400 + [9, 9.01], size=1, arrivals=[1000 + n / 100 for n in range(402)])
    assert np.diff(timed.times[:400]) == pytest.approx(0.01, abs=0.011)
    assert timed.times[399] == pytest.approx(8, abs=0.05)
    assert (timed.times[400:], timed.restarts) == ([9, 9.01], [400])


def test_rows_with_no_clock_are_spread_between_arrivals_though_the_wall_clock_steps_back():
    timed = Timed([None] * 8, size=2, arrivals=[None, 50, None, 50.2, None, 10, None, 10.2])
    assert timed.times == pytest.approx([0, 0, 0.1, 0.2, 0.2, 0.2, 0.3, 0.4])


steps = st.one_of(st.just(0.01), st.sampled_from([0, -0.1, -7, 1.4, 3, 100, PERIOD - 1]), st.floats(-5000, 5000))


@settings(max_examples=150)
@given(st.lists(steps, min_size=1, max_size=30), st.integers(1, 9))
def test_whatever_the_stamps_time_never_falls_every_row_is_accounted_for_and_chunking_changes_nothing(steps, size):
    stamps = [stamp % PERIOD for stamp in accumulate(steps)]
    whole, chunked = Timed(stamps, rate=100), Timed(stamps, size, rate=100)
    assert (chunked.numbers, chunked.times, chunked.restarts) == (whole.numbers, whole.times, whole.restarts)
    assert len(whole.numbers) + whole.stats.dropped.total() == len(stamps)
    for (_, earlier), (number, later) in pairwise(zip(whole.numbers, whole.times, strict=True)):
        assert later >= earlier or number in whole.restarts
