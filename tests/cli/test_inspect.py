import termios
import tomllib
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from adapters.formats.csi.simulated import channel, esp32
from cli.bench import repeating, serial_sensor
from harness import harstream, json_from, recording
from harstream.cli import pictures
from harstream.config.file import parse_config
from harstream.demo.wearer import HEADER
from harstream_adapters import Samples, SensorError, SourceSettings, is_stray
from harstream_adapters.diagnostics.surveyor import Surveyor, survey_path
from harstream_adapters.formats.hsr import Encoder

AXES = ("acc_x (m/s^2)", "acc_y (m/s^2)", "acc_z (m/s^2)")
GYRO = ("gyro_x (rad/s)", "gyro_y (rad/s)", "gyro_z (rad/s)")


def noise(time, channels=AXES):
    return Samples(channels, np.random.default_rng(0).normal(5.6, 1, (len(time), len(channels))).astype("f4"), time)


def surveyed(samples):
    surveyor = Surveyor()
    surveyor.add(samples)
    return surveyor.report(SourceSettings(source="test"), "text")


def test_a_file_is_described_with_a_block_that_works_as_a_configuration(tmp_path):
    lines = recording("walking", 30).splitlines(keepends=True)
    path = tmp_path / 'my "walk".csv'
    path.write_bytes(b"".join([*lines[:501], b"12.0,oops\n", *lines[601:]]))
    [found] = json_from("inspect", path)
    assert (found["format"], found["packets"], found["gaps"], found["damaged"]) == ("text", 1400, 1, 1)
    assert (found["rate_hz"], found["longest_gap_s"]) == pytest.approx((1399 / 29.98, 2.02))
    said = harstream("inspect", path).stdout
    assert "Good enough: 6 channels" in said
    assert parse_config(said[said.index("[streams") :], tmp_path / "h.toml").streams["wearable"].source == str(path)


def test_jitter_leaves_gaps_out():
    steps = np.r_[np.tile([0.015, 0.025], 500), 5, np.tile([0.015, 0.025], 500)]
    assert surveyed(noise(steps.cumsum())).jitter_ms == pytest.approx(5, abs=0.01)


@pytest.mark.parametrize(
    ("samples", "advice"),
    [
        (noise(np.arange(100) / 4), "raise the sensor's output rate"),
        (replace(noise(np.arange(100)), time=None), "set `rate`"),
        (replace(noise(np.arange(100) / 50), values=np.ones((100, 3), "f4")), "never change"),
        (noise(np.r_[0:100, 400:500] / 50), "silent for 60%"),
    ],
)
def test_a_poor_sensor_is_told_what_to_change(samples, advice):
    found = surveyed(samples)
    assert not found.good
    assert advice in found.verdict


@pytest.mark.parametrize("dead", [AXES[1:2], GYRO, AXES])
def test_a_dead_axis_or_sensor_is_named(dead):
    samples = noise(np.arange(200) / 50, (*AXES, *GYRO))
    assert surveyed(samples).good
    samples.values[:, [samples.channels.index(name) for name in dead]] = 0
    found = surveyed(samples)
    assert not found.good
    assert f"dead in {', '.join(dead)}," in found.verdict


def test_a_gyroscope_that_reads_zero_at_rest_is_only_noted():
    samples = noise(np.arange(200) / 50, (*AXES, *GYRO))
    samples.values[:] = samples.values * [0.01, 0.01, 0.01, 0, 0, 0] + [0, 0, 9.8, 0, 0, 0]
    found = surveyed(samples)
    assert found.good
    assert f"No change in {', '.join(GYRO)}:" in found.notes[-1]


def test_csi_that_is_frozen_while_its_rssi_varies_is_named(tmp_path):
    (tmp_path / "log").write_bytes(b"".join(esp32(channel(64), n * 20_000, rssi=-50 - n % 7) for n in range(99)))
    found = survey_path(tmp_path / "log")
    assert not found.good
    assert "CSI is frozen" in found.verdict


def test_a_wrong_rate_on_a_live_source_is_named(sensor):
    options = f"--columns={','.join(AXES)}", "--rate=1000", "--seconds=3"
    with repeating(lambda: sensor.send(b"%f,%f,%f" % tuple(np.random.default_rng().normal(5.6, 1, 3)))):
        [found] = json_from("inspect", f"udp:127.0.0.1:{sensor.port}", *options)
    assert not found["good"]
    assert "stated as 1000 Hz" in found["verdict"]
    assert "mac" not in tomllib.loads(found["config"])["streams"]["wearable"]


def test_a_serial_sensor_is_found_at_its_baud_rate():
    with serial_sensor(termios.B921600) as port:
        [found] = json_from("inspect", f"serial:{port}", "--seconds=1.5")
    assert (found["format"], found["channels"]) == ("text", ["acc_x", "acc_y", "acc_z"])
    assert tomllib.loads(found["config"])["streams"]["wearable"]["baud"] == 921600


def test_silence_is_a_failure_with_its_cause(sensor):
    said = harstream("inspect", f"udp:127.0.0.1:{sensor.port}", "--seconds=0.1", status=1).stderr
    assert "nothing has arrived" in said


def test_a_running_stream_is_tapped(daemon, sensor):
    with repeating(lambda: sensor.show("walking", 0.5)):
        said = daemon.cli("inspect", "--stream=wrist", "--seconds=1").stdout
    assert "Good enough: 6 channels at 50 Hz" in said
    assert "wrist" in daemon.cli("inspect", "--stream=ankle", status=2).stderr


def test_a_labels_file_is_never_taken_for_signal(tmp_path):
    path = tmp_path / "day.Labels.CSV"
    path.write_text("start,end,label\n0,5,1\n5,9,2\n")
    assert is_stray(path)
    with pytest.raises(SensorError, match="labels file"):
        survey_path(path)


def test_a_picture_has_a_panel_for_each_quantity(tmp_path):
    tones = tuple(f"room_rx0_tx0_tone{tone} (dB)" for tone in range(8))
    pictures.signal(surveyed(noise(np.arange(300) / 50, (*tones, *AXES, "cost in $ and $"))), tmp_path / "signal.svg")
    drawn = (tmp_path / "signal.svg").read_text()
    assert all(text in drawn for text in ("room CSI", "acc (m/s^2)", "cost in $ and $"))


@pytest.mark.parametrize("form", ["csv", "hsr"])
def test_memory_stays_flat_on_long_input(tmp_path, form):
    def peak(rows):
        if form == "csv":
            content = HEADER + b"".join(b"%.2f,1.1,2.2,3.3,4.4,5.5,6.6\n" % (row / 50) for row in range(rows))
        else:
            runs = (noise(np.arange(at, at + 500) / 50) for at in range(0, rows, 500))
            content = b"".join(map(Encoder().encode, runs))
        (tmp_path / "long").write_bytes(content)
        tracemalloc.start()
        try:
            assert survey_path(tmp_path / "long").samples == rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(25_000) * 1.3 > peak(100_000)
