"""Units and rates are converted where they are known, and otherwise the user is told what to set."""

import json

import numpy as np
import pytest

from harstream_adapters import Reader, SourceSettings, read_samples
from harstream_adapters.formats.imu.names import parse_name


def table(header, row, count=20, **settings):
    reader = Reader(SourceSettings(**settings))
    [run] = reader.feed("\n".join([header, *(row(n) for n in range(count)), ""]).encode()) + reader.finish()
    return run, " ".join(reader.stats.notes)


@pytest.mark.parametrize(
    ("name", "channel", "size"),
    [
        ("acc_x (g)", "acc_x (m/s^2)", 9.80665),
        ("Accel X [mg]", "acc_x (m/s^2)", 0.00980665),
        ("acc_x (g/16384)", "acc_x (m/s^2)", 9.80665 / 16384),
        ("acc_x (-g)", "acc_x (m/s^2)", -9.80665),
        ("accelerometerAccelerationX(G)", "acc_x (m/s^2)", 9.80665),
        ("motionUserAccelerationX(G)", "linacc_x (m/s^2)", 9.80665),
        ("Right Arm Gyro Z (°/s)", "right_arm_gyro_z (rad/s)", np.pi / 180),
        ("gyr_y_dps", "gyro_y (rad/s)", np.pi / 180),
        ("Magnetic Field x (µT)", "mag_x (uT)", 1),
        ("mag_x (G)", "mag_x (uT)", 100),
        ("Pressure (hPa)", "Pressure (hPa)", 1),
        ("hz", "hz", 1),
    ],
)
def test_a_column_gets_our_name_and_unit(name, channel, size):
    run, _ = table(f"time (s),{name}", lambda n: f"{n / 50},2.5")
    assert (run.channels, run.values[0, 0]) == ((channel,), pytest.approx(2.5 * size))


@pytest.mark.parametrize("name", ["max", "tax", "T (°C)", "t_min", "accuracy", "energy", "humidity"])
def test_other_words_are_neither_axes_nor_clocks(name):
    assert parse_name(name).role == "other"


def test_sensorlog_gives_the_same_from_csv_and_json_and_follows_the_platform():
    cells = {"accelerometerAcceleration": "G", "motionRotationRate": "rad/s", "motionUserAcceleration": "G"}
    units = {"motionTimestamp_sinceReboot": "s"} | {key + axis: cells[key] for key in cells for axis in "XYZ"}
    rows = [[n / 50, 0, 0, -1, 0.1, 0.2, 0.3, 0, 0, 0.1] for n in range(20)]
    header = ",".join(f"{key}({unit})" for key, unit in units.items())
    document = json.dumps([dict(zip(units, map(str, row), strict=True)) for row in rows]).encode()
    for platform, sign in ((None, 1), ("ios", -1)):
        run, notes = table(header, lambda n: ",".join(map(str, rows[n])), platform=platform)
        whole = next(read_samples(document, SourceSettings(platform=platform)))
        assert run.channels[::3] == whole.channels[::3] == ("acc_x (m/s^2)", "gyro_x (rad/s)", "linacc_x (m/s^2)")
        assert run.values[0, 2::3] == pytest.approx([-9.80665 * sign, 0.3, 0.980665 * sign])
        assert (whole.values[0].tolist(), "`platform`" in notes) == (run.values[0].tolist(), not platform)
    earlier = SourceSettings().for_model(tuple(f"motion_gyro_{axis} (rad/s)" for axis in "xyz"))
    assert set(earlier.taught) < set(next(read_samples(document, earlier)).channels)


def test_an_unstated_unit_is_not_guessed_and_the_note_names_the_setting():
    run, notes = table("ax,ay,az", lambda n: "0,0,1")
    assert (run.channels, run.values[0].tolist(), run.time) == (("acc_x", "acc_y", "acc_z"), [0, 0, 1], None)
    assert "`units.acc`" in notes


def test_a_stated_unit_beats_the_setting():
    run, _ = table("ax (m/s2),ay (m/s2),az (m/s2)", lambda n: "0,0,1", units={"acc": "g"})
    assert run.values[0].tolist() == [0, 0, 1]


@pytest.mark.parametrize("start_s", [0, 1.7e9])
@pytest.mark.parametrize(("unit", "ticks"), [("s", 1), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)])
def test_a_clocks_unit_is_worked_out_where_only_one_fits_and_the_user_is_told(unit, ticks, start_s):
    run, notes = table("timestamp,ax,ay,az", lambda n: f"{(start_s + n / 50) * ticks:.2f},0,0,1")
    assert np.diff(run.time) == pytest.approx(0.02, abs=1e-5)
    assert f"Only {unit} gives" in notes


def test_a_clock_that_steps_by_one_is_not_used_until_its_unit_is_set():
    run, notes = table("time,ax,ay,az", lambda n: f"{n},0,0,1")
    assert run.time is None
    assert "`units.time`" in notes
    assert table("time,ax,ay,az", lambda n: f"{n},0,0,1", units={"time": "s"})[0].time[-1] == pytest.approx(19)


def test_a_clock_that_is_no_number_is_named():
    assert "'T0' is no number" in table("time,ax,ay,az", lambda n: f"T{n},0,0,1")[1]


@pytest.mark.parametrize(
    "written", ["2024-03-05T23:59:{}+01:00", "2024/03/05 23:59:{}", "05/03/2024 11:59:{} PM", "23:59:{}"]
)
def test_written_times_are_a_clock(written):
    run, _ = table("when,ax,ay,az", lambda n: written.format(f"{n / 50:06.3f}") + ",0,0,1")
    assert np.diff(run.time) == pytest.approx(0.02, abs=1e-5)


def test_a_rate_gives_time_to_rows_that_have_none():
    assert table("ax,ay,az", lambda n: "0,0,1", rate=25)[0].time[-1] == pytest.approx(19 / 25)


def test_an_unnamed_counter_is_neither_signal_nor_clock():
    run, notes = table("", lambda n: f"{n},0.1,0.2,{n % 3}")
    assert (len(run.channels), run.time) == (3, None)
    assert "a counter" in notes
