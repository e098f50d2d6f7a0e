"""Exports with a file for each sensor, Sensor Logger's messages, and WitMotion's frames."""

import json
import shutil
import struct

import numpy as np
import pytest

from adapters.simulated_streams import decode
from harstream_adapters import Reader, SensorError, SourceSettings, read

G = 9.80665


def phyphox(quantity, unit, rate_hz, start=0.0, silent=(0, 0)):
    """Each axis is a multiple of the time, so that interpolation is exact."""
    header = ",".join(['"Time (s)"', *(f'"{quantity} {axis} ({unit})"' for axis in "xyz")])
    times = [t for t in start + np.arange(6 * rate_hz) / rate_hz if not silent[0] < t < silent[1]]
    return "\n".join([header, *(f"{t},{t},{2 * t},{3 * t}" for t in times)])


@pytest.fixture
def export(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / "export" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "export" / name).write_text(text)
        return tmp_path / "export"

    return write


@pytest.mark.parametrize("packed", [False, True])
def test_sensors_are_merged_on_the_fastest_ones_clock_where_all_have_data(export, packed):
    files = {
        "Accelerometer.csv": phyphox("Acceleration", "m/s^2", 20, 0.503),
        "meta/device.csv": "a,b",
        ".DS_Store": "",
    }
    folder = export(files | {"Gyroscope.csv": phyphox("Gyroscope", "rad/s", 100)})
    recording = read(shutil.make_archive(str(folder), "zip", folder) if packed else folder)
    assert [name[:6] for name in recording.channels] == ["acc_x ", "acc_y ", "acc_z ", "gyro_x", "gyro_y", "gyro_z"]
    assert recording.time == pytest.approx(np.arange(51, 600) / 100)
    assert recording.values == pytest.approx(np.outer(recording.time, [1, 2, 3] * 2), abs=1e-4)


def test_no_value_is_invented_while_one_sensor_is_silent(export):
    files = {"Accelerometer.csv": phyphox("Acceleration", "m/s^2", 20, silent=(2, 4))}
    time = read(export(files | {"Gyroscope.csv": phyphox("Gyroscope", "rad/s", 100)})).time
    assert not np.any((time > 2) & (time < 4))


def test_sensors_that_never_ran_together_are_refused(export):
    files = {"Accelerometer.csv": phyphox("Acceleration", "m/s^2", 20, 100)}
    with pytest.raises(SensorError, match="do not overlap"):
        read(export(files | {"Gyroscope.csv": phyphox("Gyroscope", "rad/s", 20)}))


@pytest.mark.parametrize(
    ("platform", "standardised", "face_up"), [("ios", "false", -1), ("ios", "true", G), ("android", "false", G)]
)
def test_a_phone_that_lies_face_up_reads_the_same_on_every_platform(export, platform, standardised, face_up):
    rows = "".join(f"{17 * 10**17 + n * 10**7},{n / 100},{face_up},0,0\n" for n in range(9))
    files = {"Metadata.csv": f"version,platform,standardisation\n3,{platform},{standardised}", "Annotation.csv": ""}
    recording = read(export(files | {"AccelerometerUncalibrated.csv": "time,seconds_elapsed,z,y,x\n" + rows}))
    assert (recording.channels[2], recording.values[0, 2]) == ("acc_z (m/s^2)", pytest.approx(G))


def push(second, sensors, session="s", **more):
    payload = [
        {"name": name, "time": 17 * 10**17 + second * 10**9 + n * 10**7, "values": {"x": 0, "y": 0, "z": z}, **more}
        for n in range(100)
        for name, z in sensors.items()
    ]
    return json.dumps({"messageId": second, "sessionId": session, "payload": payload}).encode() + b"\n"


@pytest.mark.parametrize("sensors", [{"accelerometeruncalibrated": -1}, {"totalacceleration": G}])
def test_a_push_tells_its_platform_by_itself(sensors):
    rows = decode(Reader(SourceSettings()), [push(n, sensors | {"gyroscope": 2, "compass": 9}) for n in range(2)])
    assert len(rows) == 200
    assert (rows[0][0][2], rows[0][1]) == ("acc_z (m/s^2)", pytest.approx([0, 0, G, 0, 0, 2]))


def test_a_push_that_does_not_tell_its_platform_asks_for_it():
    unset, ios = Reader(SourceSettings()), Reader(SourceSettings(platform="ios"))
    assert decode(unset, [push(0, {"gravity": -G})])[0][0][2] == "gravity_z"
    assert "`platform`" in unset.stats.notes[0]
    assert decode(ios, [push(0, {"gravity": -G})])[0][1][2] == pytest.approx(G)


def test_a_new_session_restarts_and_a_repeated_message_adds_nothing():
    messages = [push(second, {"gyroscope": 1}, session) for second, session in ((0, "a"), (0, "a"), (5, "b"))]
    rows = decode(Reader(SourceSettings()), messages)
    assert (len(rows), [index for index, row in enumerate(rows) if row[3]]) == (200, [100])


def test_a_sensor_that_starts_late_joins_the_stream():
    messages = [push(0, {"gyroscope": 1}), *(push(n, {"gyroscope": 1, "magnetometer": 2}) for n in (1, 2))]
    assert [len(channels) for channels, *_ in decode(Reader(SourceSettings()), messages)] == [3] * 100 + [6] * 200


def test_a_push_with_no_motion_sensor_says_so():
    reader = Reader(SourceSettings())
    assert decode(reader, [push(0, {"location": 1})]) == []
    assert "turn on the accelerometer" in reader.stats.first_fault


def serial_frame(kind, *counts):
    frame = struct.pack("<BB4h", 0x55, kind, *counts, 0)
    return frame + bytes([sum(frame) % 256])


@pytest.mark.parametrize(
    "sample",
    [
        serial_frame(0x51, 0x5555, 0, -2048) + serial_frame(0x52, 16384, 0, 0) + serial_frame(0x53, 1, 2, 3),
        struct.pack("<BB9h", 0x55, 0x61, 0x5555, 0, -2048, 16384, 0, 0, 1, 2, 3),
    ],
)
def test_witmotion_counts_become_our_units_though_the_stream_is_joined_inside_a_frame(sample):
    rows = decode(Reader(SourceSettings()), [(sample * 6)[3:]])
    expected = [0x5555 / 2048 * G, 0, -G, np.radians(1000), 0, 0]
    assert [values for _, values, *_ in rows] == [pytest.approx(expected)] * 5


def test_the_real_logs_give_their_counts_and_rates(shared_data):
    folder = shared_data / "imu_logs"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        recording = read(folder / name)
        assert (recording.format, len(recording.values)) == (expected["format"], expected["packets"]), name
        rate_hz = None if recording.time is None else 1 / np.diff(recording.time).mean()
        assert (rate_hz or 0) == pytest.approx(expected.get("rate_hz") or 0, rel=0.03), name


@pytest.mark.parametrize(
    "name", ["sensor_logger_ios", "phyphox_comma", "metawear", "xsens_mt_manager.txt", "wt901_ble.bin"]
)
def test_the_real_logs_measure_gravity_in_our_unit(shared_data, name):
    recording = read(shared_data / "imu_logs" / name)
    assert recording.channels[:3] == tuple(f"acc_{axis} (m/s^2)" for axis in "xyz")
    assert np.median(np.linalg.norm(recording.values[:, :3], axis=1)) == pytest.approx(G, rel=0.1)
