from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harstream.errors import HarstreamError
from harstream.pipeline.resampler import Start, Timeline, walk
from harstream.pipeline.stopwatch import Stopwatch
from harstream.pipeline.windows import WindowBuffer, windows
from harstream_adapters import Samples
from harstream_models.recipe import Recipe

XY = ("x", "y")
RECIPE = Recipe(name="test", kind="imu", window_s=2, hop_s=0.5, rate_hz=50, max_gap_s=0.5)
TABLE = Recipe(name="rows", kind="table", window_s=10, hop_s=3, rate_hz=1)


def signal(time, shape=lambda time: time, **more):
    return Samples(XY, np.float32(np.c_[shape(time), -shape(time)]), time, **more)


def even(start, end, rate_hz=50):
    return start + np.arange(round((end - start) * rate_hz)) / rate_hz


def cut_at(samples, places):
    edges = sorted({0, len(samples.values), *(place % len(samples.values) for place in places)})
    return [
        replace(samples, values=samples.values[a:b], time=samples.time[a:b], restart=samples.restart and not a)
        for a, b in pairwise(edges)
    ]


def copied(recording, recipe=RECIPE, channels=XY):
    return [window._replace(values=window.values.copy()) for window in windows(recording, recipe, channels)]


def stretches(recording):
    found = []
    for step in walk(recording, RECIPE, XY):
        found.append([]) if isinstance(step, Start) else found[-1].append(step.values)
    return [np.concatenate(blocks) for blocks in found]


def exact(found):
    return [(window.values.tobytes(), *window[1:]) for window in found]


@st.composite
def rough_recordings(draw):
    """Uneven steps, repeated stamps, short and long gaps, and restarts."""
    rng, rate_hz = np.random.default_rng(draw(st.integers(0, 999))), draw(st.sampled_from([7, 25, 50, 123, 400]))
    runs = []
    for _ in range(draw(st.integers(1, 3))):
        count = draw(st.integers(1, 7 * rate_hz))
        steps = (
            rng.choice([1, 0, 0.3, 2], count, p=draw(st.sampled_from([(1, 0, 0, 0), (0.4, 0.1, 0.3, 0.2)]))) / rate_hz
        )
        steps[rng.integers(count, size=2)] = draw(st.sampled_from([1 / rate_hz, 0.45, 0.55, 30]))
        time = draw(st.sampled_from([0, -5, 1.8e9])) + steps.cumsum()
        runs.append(Samples(XY, rng.standard_normal((count, 2), np.float32), time, restart=bool(runs)))
    return runs


@given(rough_recordings(), st.lists(st.integers(0, 9999), max_size=30), st.sampled_from([RECIPE, TABLE]))
def test_chunking_changes_no_bit(runs, places, recipe):
    whole = copied(runs, recipe)
    assert exact(copied([part for run in runs for part in cut_at(run, places)], recipe)) == exact(whole)
    assert all(np.isfinite(window.values).all() for window in whole)


@given(rough_recordings())
def test_teaching_sees_the_windows_that_a_stream_serves_packet_by_packet(runs):
    timeline, ring, served = Timeline(RECIPE, XY), WindowBuffer(RECIPE, XY), []
    for packet in (part for run in runs for part in cut_at(run, range(len(run.values)))):
        served += [window.values.tobytes() for step in timeline.push(packet) if (window := ring.add(step))]
    taught = [
        stretch[end - 100 : end].tobytes() for stretch in stretches(runs) for end in range(100, len(stretch) + 1, 25)
    ]
    assert served == taught


def test_a_window_comes_with_the_packet_that_completes_it_and_none_before_it_is_due():
    timeline, ring, ends = Timeline(RECIPE, XY), WindowBuffer(RECIPE, XY), []
    for number, packet in enumerate(cut_at(signal(even(0, 4)), range(200))):
        early = timeline.due is not None and packet.time[0] < timeline.due
        steps = timeline.push(packet)
        assert not (early and steps)
        ends += [(number, window.end) for step in steps if (window := ring.add(step))]
    assert ends == [(99, 2), (124, 2.5), (149, 3), (174, 3.5), (199, 4)]


@pytest.mark.parametrize("rate_hz", [20, 50, 64, 1000])
def test_a_slow_movement_comes_through_at_any_rate_one_sample_late(rate_hz):
    [found] = stretches([signal(even(0, 5, rate_hz), lambda time: np.sin(2 * np.pi * time))])
    assert found[2:, 0] == pytest.approx(np.sin(2 * np.pi * (np.arange(2, len(found)) - 1) / 50), abs=0.02)


@given(st.integers(42, 480))
def test_what_is_too_fast_for_the_model_does_not_alias(hz):
    [found] = stretches([signal(even(0, 2, 1000), lambda time: np.cos(2 * np.pi * hz * time))])
    assert np.abs(found[2:]).max() < 0.05


def test_a_short_gap_is_bridged_in_a_straight_line():
    [found] = stretches([signal(np.r_[even(0, 1), even(1.4, 3)])])
    assert found[1:, 0] == pytest.approx(even(0, 2.98), abs=1e-5)


@pytest.mark.parametrize(
    ("second", "ends"),
    [
        (signal(even(10, 12.5)), [12, 12.5]),
        (signal(even(2.5, 5), restart=True), [4.5, 5]),
        (signal(even(-9, -6.5)), [4.5, 5]),
        (replace(signal(even(2.5, 5)), channels=("y", "x")), [4.5, 5]),
    ],
    ids=["long-gap", "restart", "clock-falls", "other-channels"],
)
def test_no_window_spans_a_break(second, ends):
    found = copied([signal(even(0, 2.5), np.zeros_like), replace(second, values=np.ones_like(second.values))])
    assert [window.end for window in found] == pytest.approx([2, 2.5, *ends])
    assert [(window.first, *np.unique(window.values)) for window in found] == [(1, 0), (0, 0), (1, 1), (0, 1)]


@pytest.mark.parametrize(("seconds", "count"), [(0.98, 0), (1, 1), (1.9, 1)])
def test_half_a_window_is_padded_by_mirroring(seconds, count):
    found = copied([signal(even(0, seconds))])
    assert [window.values.shape for window in found] == [(100, 2)] * count
    assert all(np.abs(np.diff(window.values, axis=0)).max() < 0.021 for window in found)


def test_nothing_is_padded_in_a_recording_that_has_a_whole_window():
    assert [window.end for window in copied([signal(np.r_[even(0, 1.5), even(5, 7), even(9, 10.5)])])] == [7]


def test_a_window_is_stuck_only_if_all_of_it_is():
    found = copied([signal(even(0, 6), lambda time: np.minimum(time, 2.9))])
    assert [window.end for window in found if window.stuck] == [5, 5.5, 6]


def test_a_tables_rows_pass_unchanged():
    rows = np.arange(40, dtype=np.float32).reshape(20, 2)
    found = copied([Samples(XY, rows, None)], TABLE)
    assert [window.values.tolist() for window in found] == [rows[at : at + 10].tolist() for at in (0, 3, 6, 9)]


def test_channels_are_found_by_name_in_any_order_and_case():
    offered = Samples(("extra", "Y", "X"), np.tile(np.float32([7, 2, 1]), (100, 1)), even(0, 2))
    assert copied([offered])[0].values[0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (replace(signal(even(0, 1)), channels=("x", "z")), r"the model has the channels \[x, y\], but .* \[x, z\]"),
        (replace(signal(even(0, 1)), time=None), "no clock"),
        (signal(np.arange(40_000) * 1e-9), "clock hardly advances"),
    ],
)
def test_unusable_samples_are_refused(samples, message):
    with pytest.raises(HarstreamError, match=message):
        copied([samples])


def test_an_absent_source_is_nan_in_windows_but_a_missing_channel_is_refused():
    both = ("a_x", "b_x")
    alone = Samples(("a_x",), np.float32(even(3, 5)[:, None]), even(3, 5), absent=("b",))
    runs = [replace(signal(even(0, 3)), channels=both), alone, replace(signal(even(5, 9)), channels=both)]
    found = copied(runs, channels=both)
    assert [window.values[-1, 0] for window in found] == pytest.approx(np.arange(2, 9.1, 0.5) - 0.04)
    assert [window.end for window in found if np.isnan(window.values).any()] == list(np.arange(3.5, 7.1, 0.5))
    with pytest.raises(HarstreamError, match="the model has the channels"):
        copied([replace(alone, absent=())], channels=both)


@given(st.lists(st.integers(0, 999), max_size=10))
def test_a_stopwatch_stops_at_the_same_sample_however_they_come(places):
    stopwatch, count = Stopwatch(2.99), 0
    for part in (*cut_at(signal(even(7, 9)), places), *cut_at(signal(even(0, 9), restart=True), places)):
        if stopwatch.progress < 1:
            count += len(stopwatch.trim(part).values)
    assert count == 100 + 52
