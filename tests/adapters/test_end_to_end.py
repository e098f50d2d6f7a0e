"""Real samples of every format go through `train`, `predict` and a running daemon."""

import json
import os
import shutil
import signal
import tty

import numpy as np
import pytest

from adapters.transports.rows import HEADER, rows
from harness import Daemon, eventually, harstream, recording
from harstream.cli.program import app
from harstream_adapters import read

ONE_OF_EACH = (
    *("captures/intel5300/nrx2_antennas_a_c_cut_tail.dat", "captures/atheros/be_2x2_empty_records.dat"),
    *("captures/nexmon/43455c0_80mhz_rssi.pcap", "captures/esp32/espradar_console.csv", "captures/feitcsi/HT20.csi"),
    *("captures/picoscenes/iwl5300_a.csi", "imu_logs/sensor_logger_ios", "imu_logs/wt901_ble.bin"),
)
WINDOW_S = 1.0
RATE_HZ = 100  # For the samples that have no clock.


def run(capsys, *arguments):
    """A command's JSON. It runs in this process, which spares the imports."""
    capsys.readouterr()
    assert not app([*map(str, arguments), "--json"], exit_on_error=False)
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def is_long_enough(path):
    sample = read(path, rate=RATE_HZ)
    if sample.time is None:
        return False
    breaks = np.union1d(sample.restarts, np.flatnonzero(np.diff(sample.time) > 0.5) + 1)
    return max(np.ptp(stretch) for stretch in np.split(sample.time, breaks)) > 1.2 * WINDOW_S


def go_all_the_way(paths, folder, capsys):
    streams, predicted = {}, {}
    for number, original in enumerate(paths):
        name = f"s{number}"
        data, model = folder / f"data{number}" / "seen", folder / name
        data.mkdir(parents=True)
        sample = read(path := (shutil.copytree if original.is_dir() else shutil.copy)(original, data / original.name))
        rate = {"rate": RATE_HZ} if sample.time is None else {}
        options = ["--model", model, *(f"--rate={hz}" for hz in rate.values())]
        recipe = ["--recipe", "csi" if sample.raw else "imu", "--window", WINDOW_S]
        run(capsys, "train", data.parent, *recipe, "--method=closed-form", *options)
        predicted[name] = run(capsys, "predict", path, "--windows", *options)
        assert {window["top"] for window in predicted[name]} == {"seen"}, path
        streams[name] = {"source": path, "speed": 1000, "model": model} | rate
    with Daemon(folder, streams) as daemon:
        eventually(lambda: all("ended" in (stream.reason or "") for stream in daemon.client.status().streams.values()))
        served = {name: stream.windows for name, stream in daemon.client.status().streams.items()}
    assert served == {name: len(windows) for name, windows in predicted.items()}


def test_a_sample_of_each_format(shared_data, tmp_path, capsys):
    go_all_the_way([shared_data / name for name in ONE_OF_EACH], tmp_path, capsys)


@pytest.mark.on_demand
def test_every_sample_that_is_long_enough(shared_data, tmp_path, capsys):
    paths = [shared_data / "imu_logs" / name for name in ("sensor_logger_ios", "phyphox_comma", "metawear")]
    for folder in (shared_data / "captures", shared_data / "imu_logs"):
        expected = json.loads((folder / "expected.json").read_text())
        paths += [folder / name for name in expected if expected[name]["packets"] and is_long_enough(folder / name)]
    go_all_the_way(paths, tmp_path, capsys)


def test_a_model_serves_data_in_other_units_and_refuses_data_with_none(trained, tmp_path, capsys):
    header, *lines = recording("walking", seconds=6, seed=77).decode().splitlines()
    assert header.count("(g)") == 3
    scale = [9.80665 if "(g)" in name else 1 for name in header.split(",")]
    for name, unit, factors in (("g", " (g)", 1), ("si", " (m/s²)", scale), ("bare", "", scale)):
        rows = np.loadtxt(lines, delimiter=",") * factors
        np.savetxt(tmp_path / name, rows, "%.6f", ",", header=header.replace(" (g)", unit), encoding="utf-8")
    [in_g], [in_si] = (run(capsys, "predict", "--model", trained, tmp_path / name) for name in ("g", "si"))
    [as_set] = run(capsys, "predict", "--model", trained, tmp_path / "bare", "--units", "acc=m/s^2")
    for answer in (in_g, in_si, as_set):
        assert (answer["label"], answer["confidence"]) == ("walking", pytest.approx(in_g["confidence"], abs=1e-3))
    assert "--units" in harstream("predict", "--model", trained, tmp_path / "bare", status=2).stderr


def test_a_reload_puts_a_second_model_on_a_serial_port_and_the_first_stream_loses_nothing(tmp_path):
    board, port = os.openpty()
    tty.setraw(port)
    stream = {"source": f"serial:{os.ttyname(port)}", "recipe": "imu"}

    def samples():
        return {name: status.samples for name, status in daemon.client.status().streams.items()}

    with Daemon(tmp_path, {"slow": stream}) as daemon:
        os.write(board, HEADER + rows(0, 20))
        eventually(lambda: samples() == {"slow": 20})
        daemon.configure({"slow": stream, "quick": stream | {"recipe": "imu-gesture"}})
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: "quick" in samples())
        os.write(board, rows(20, 22))  # Too few rows to be read without the header.
        eventually(lambda: samples() == {"slow": 22, "quick": 2})
    os.close(board)
    os.close(port)
