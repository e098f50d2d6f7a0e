"""Samples that were stamped on arrival, in simulated batches, get their steady clock back."""

import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harstream_adapters import Reader, SourceSettings
from harstream_adapters.clock import Clock
from harstream_adapters.samples import DecodeStats, Rows
from harstream_adapters.transports.intake import Intake

PERIOD_S = 0.02
CSI = ("rx0_tx0_tone1 (dB)",)
seeds, inner_steps = st.integers(0, 10**6), st.sampled_from([0, 0.00005, 0.0015, None])


def batched(sizes, inner_s=0.0015, jitter=0.0, seed=0, period_s=PERIOD_S):
    """A batch arrives after its last sample, later by up to `jitter` of a mean interval. None is steps of 0 or 1 ms."""
    rng, stamps = np.random.default_rng(seed), [0.0]
    for size, end in zip(sizes, np.cumsum(sizes) * period_s, strict=True):
        arrival = max(stamps[-1], end + rng.uniform(0, jitter * np.mean(sizes) * period_s))
        steps = rng.choice([0, 0.001], size) if inner_s is None else np.full(size, inner_s)
        stamps += (arrival + steps.cumsum()).tolist()
    return 100 + np.array(stamps[1:])


def timed(stamps, size=10**6, channels=("n",), *, by_arrival=False):
    """The times that a Clock gives. No row may be lost, and time may not fall."""
    clock, numbers, runs = Clock(None, DecodeStats()), np.arange(len(stamps), dtype=np.float32)[:, None], []
    for start in range(0, len(stamps), size):
        part = stamps[start : start + size]
        rows = Rows(channels, numbers[start : start + size], None if by_arrival else part)
        runs += clock.time(rows, part[-1] if by_arrival else None)
    runs += clock.finish()
    assert np.array_equal(np.concatenate([run.values for run in runs]), numbers)
    times = np.concatenate([run.time for run in runs])
    assert (np.diff(times) >= 0).all()
    return times


@pytest.mark.parametrize("inner_s", [0, 0.0015])
@pytest.mark.parametrize("size", [2, 4, 10, 25, 50, 250])
def test_even_batches_are_spread_exactly_from_the_first_row_to_a_cut_end(size, inner_s):
    stamps = batched([size] * 12, inner_s)
    assert np.diff(timed(stamps[: -(size // 2)])) == pytest.approx(PERIOD_S, rel=1e-3)


@given(seeds, st.integers(4, 30), inner_steps, st.booleans())
def test_jitter_and_varying_sizes_even_out(seed, mean, inner_s, by_arrival):
    sizes = np.random.default_rng(seed).integers(mean // 2, mean + mean // 2 + 1, 40)
    times = timed(batched(sizes, inner_s, 0.3, seed), 1 if by_arrival else 97, by_arrival=by_arrival)
    if by_arrival:  # The first three batches pass as they are.
        times = times[sizes[:4].sum() :]
    assert np.mean(np.abs(np.diff(times) / PERIOD_S - 1) < 0.15) > 0.9
    assert times[-1] - times[0] == pytest.approx((len(times) - 1) * PERIOD_S, rel=0.03)


@given(seeds, st.sampled_from([0, 0.0015]))
def test_batches_of_varying_size_may_also_bear_the_time_of_their_first_row(seed, inner_s):
    sizes = np.random.default_rng(seed).integers(5, 26, 40)
    starts = (sizes.cumsum() - sizes) * PERIOD_S
    stamps = np.concatenate([start + inner_s * np.arange(size) for start, size in zip(starts, sizes, strict=True)])
    assert np.mean(np.abs(np.diff(timed(stamps)) / PERIOD_S - 1) < 0.15) > 0.9


@given(seeds, st.sampled_from([10, 25]), inner_steps, st.integers(1, 20), st.integers(2, 25))
def test_lost_batches_stay_a_gap_of_their_length(seed, size, inner_s, lost, at):
    stamps = np.delete(batched([size] * (30 + lost), inner_s, 0.1, seed), np.s_[at * size : (at + lost) * size])
    steps = np.diff(timed(stamps))
    assert np.flatnonzero(steps > 2 * PERIOD_S).tolist() == [at * size - 1]
    assert steps.max() == pytest.approx(lost * size * PERIOD_S, abs=0.1, rel=0.05)


@pytest.mark.parametrize("stall_s", [0.15, 0.4, 1.2, 3])
def test_a_stall_that_loses_nothing_is_no_gap(stall_s):
    stamps = batched([25] * 30, 0.0001)
    stamps[300:] = np.maximum(stamps[300:], stamps[300] + stall_s + 0.0001 * np.arange(450))
    assert np.diff(timed(stamps)) == pytest.approx(PERIOD_S, rel=0.25)


@pytest.mark.parametrize(("size", "period_s"), [(10, 0.04), (5, 0.04), (10, 0.01), (20, 0.01), (1, 0.01), (1, 0.001)])
def test_a_change_of_rate_or_an_end_of_batching_is_followed(size, period_s):
    before = batched([10] * 40)
    after = batched([size] * (1500 // size), 0.0001, period_s=period_s) - 100 + before[-1]
    assert np.diff(timed(np.concatenate([before, after])))[-300:] == pytest.approx(period_s, rel=0.03)


def test_batching_that_begins_later_is_soon_noticed():
    steps = np.diff(timed(np.concatenate([98 + PERIOD_S * np.arange(100), batched([10] * 30)])))
    assert steps[140:] == pytest.approx(PERIOD_S, rel=0.01)


@pytest.mark.parametrize("rate_hz", [1, 50, 200, 400, 2000])
def test_a_steady_source_keeps_its_stamps_and_its_gaps_and_never_waits_once_it_has_begun(rate_hz):
    rng, clock = np.random.default_rng(0), Clock(None, DecodeStats())
    steps = rng.uniform(0.7, 1.3, 1600) / rate_hz
    steps[[1200, 1300, 1450]] += 0.15
    stamps, one = steps.cumsum(), np.ones((1, 1), np.float32)
    prompt = [len(clock.time(Rows(("n",), one, stamps[n : n + 1]), None)) == 1 for n in range(len(stamps))]
    assert all(prompt[0 if rate_hz < 200 else 2 + round(0.51 * rate_hz) :])
    assert np.array_equal(timed(stamps), stamps)


def test_rows_with_no_clock_pass_at_once_in_one_burst_or_in_rare_ones():
    clock, one = Clock(None, DecodeStats()), Rows(("n",), np.ones((1, 1), np.float32), None)
    assert all(clock.time(one, 60 * burst + row / 1e4) for burst in range(1, 9) for row in range(5))


def test_a_live_batch_that_waits_is_no_problem():
    runs = []
    intake = Intake(SourceSettings(columns=("time (s)", "acc_x (g)", "acc_y (g)", "acc_z (g)")), runs.append, Reader)
    for row, stamp in enumerate(batched([100] * 8)):
        intake.receive(b"%.4f,0.012345,%.6f,0.987654\n" % (stamp, np.sin(row)), time.time(), True)
        assert row < 100 or intake.problems() is None
    assert np.diff(np.concatenate([run.time for run in runs])) == pytest.approx([PERIOD_S] * 699, rel=0.01)


def test_csi_keeps_its_bursts():
    assert np.array_equal(timed(stamps := batched([10] * 30), channels=CSI), stamps)


@settings(max_examples=100)
@given(
    st.lists(
        st.tuples(st.integers(1, 12), st.sampled_from([0, 0.001, 0.005]), st.sampled_from([0.013, 0.2, 0.3, 1, 9])),
        min_size=1,
        max_size=40,
    ),
    st.integers(1, 30),
)
def test_whatever_the_batches_chunking_changes_nothing(batches, size):
    steps = [step for rows, inner_s, pause_s in batches for step in (pause_s, *[inner_s] * (rows - 1))]
    stamps = np.cumsum([0, 0.001, *steps])
    assert np.array_equal(timed(stamps, size), timed(stamps))
