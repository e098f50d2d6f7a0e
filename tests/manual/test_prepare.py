"""Tiny simulated downloads, laid out as each public set is distributed, become what the benchmarks read."""

import subprocess

import numpy as np
import pytest
from scipy.io import savemat

from benchmarks import data, prepare


@pytest.fixture
def download(tmp_path):
    def path(name):
        (tmp_path / "download" / name).parent.mkdir(parents=True, exist_ok=True)
        return tmp_path / "download" / name

    return path


@pytest.fixture
def convert(tmp_path):
    def run(name):
        prepare.main([name, str(tmp_path / "download"), str(tmp_path / "data")])
        return tmp_path / "data"

    return run


def runs(segments):
    return [(one.recording, one.label, len(one.signal)) for one in segments]


def test_wiar_keeps_the_heights_apart(download, convert):
    for height in (60, 90, 120):
        download(f"WiAR/height_factor_activity_data/{height}_rawdata/csi_a10_2.dat").write_bytes(bytes([height]))
    folder = convert("wiar")
    assert [data.wiar(folder, height=height) for height in (60, 90)] == [{("a10", 2): b"<"}, {("a10", 2): b"Z"}]


def test_esp32_takes_only_the_raw_logs(download, convert):
    download("datasets/01-tvat-raw/tvat-JJ-4.csv").write_bytes(b"raw")
    download("datasets/02-tvat-filtered/tvat-JJ-1-filterd.csv-amp.csv").write_bytes(b"filtered")
    assert data.esp32(convert("esp32")) == {("JJ", 4): b"raw"}


def test_nexmon_is_thinned_and_scaled(download, convert):
    np.savetxt(download("lie down/user_2_sample_3_lie down_A.csv"), np.outer([400, 9, 800], np.ones(52)), delimiter=",")
    download("lie down/Annotation_user_2_sample_3_lie down.csv").write_text("lie down\n")
    folder = convert("nexmon")
    assert np.load(folder / "nexmon/person2.npz")["liedown-3"][:, 0].tolist() == [50, 100]
    assert data.nexmon(folder, 2, 20)["liedown", 3].count(b"CSI_DATA") == 2


def test_hapts_spans_count_from_one_and_include_their_end(download, convert):
    for sensor, value in (("acc", 1), ("gyro", 2)):
        np.savetxt(download(f"RawData/{sensor}_exp03_user02.txt"), np.full((10, 3), value))
    download("RawData/labels.txt").write_text("1 1 2 1 10\n3 2 5 3 6\n3 2 7 7 9\n")
    segments = data.segments(convert("hapt"), "hapt", 2)
    assert runs(segments) == [(3, -1, 2), (3, 4, 4), (3, 6, 3), (3, -1, 1)]
    assert segments[0].signal[0] == pytest.approx([9.80665] * 3 + [2] * 3)


def test_usc_had_is_ordered_by_number_and_has_degrees(download, convert):
    for name in ("a10t2", "a2t1"):
        savemat(download(f"USC-HAD/Subject14/{name}.mat"), {"sensor_readings": np.full((4, 6), 180), "trial": "9"})
    segments = data.segments(convert("usc_had"), "usc_had", 14)
    assert runs(segments) == [(5, 1, 4), (46, 9, 4)]
    assert segments[0].signal[0, 3] == pytest.approx(np.pi)


def test_dsads_is_joined_except_at_a_jump_or_on_stairs(download, convert):
    ramp = np.outer(1 + np.arange(21 * 4), np.ones(45))
    for number, segment in enumerate(np.split(ramp, 21), 1):
        np.savetxt(download(f"data/a02/p3/s{number:02}.txt"), segment + 50 * (number > 12), delimiter=",")
    for number, segment in ((1, ramp[:4]), (2, ramp[4:8] * [[1], [1], [1], [0]])):
        np.savetxt(download(f"data/a05/p3/s{number:02}.txt"), segment, delimiter=",")
    segments = data.segments(convert("dsads"), "dsads", 3)
    assert runs(segments) == [(100, 1, 48), (112, 1, 32), (400, 4, 4), (401, 4, 3), (401, -1, 1)]


def test_wedas_batches_are_spread_and_a_fall_has_its_span(download, convert):
    rows = np.column_stack([np.arange(51) // 5 / 10, *[np.arange(51)] * 3])
    for name in ("F07/U02_R03_accel", "F07/U02_R03_gyro", "D09/U02_R01_accel", "D09/U02_R01_gyro"):
        np.savetxt(download(f"dataset/50Hz/{name}.csv"), rows, delimiter=",", header="time,x,y,z", comments="")
    download("dataset/50Hz/F07/U02_R03_vertical_accel.csv").touch()
    download("dataset/fall_timestamps.csv").write_text("filename,start_time,end_time\nF07/U02_R03,0.2,0.6\n")
    segments = data.segments(convert("weda"), "weda", 2)
    assert runs(segments) == [(109, 8, 50), (327, -1, 10), (327, 11, 21), (327, -1, 19)]
    assert segments[0].signal[:, 5] == pytest.approx(np.arange(50))


def test_a_capture_comes_from_its_commit_and_is_cut(download, convert, monkeypatch):
    download("clone/a.dat").write_bytes(b"records")
    for command in ("init", "add .", "-c user.name=a -c user.email=a@example.org commit -m a", "rm a.dat"):
        subprocess.run(["git", *command.split()], cwd=download("clone"), check=True, capture_output=True)
    monkeypatch.setattr(prepare, "CAPTURES", {"intel5300/b.dat": ("clone", "HEAD:a.dat")})
    monkeypatch.setattr(prepare, "CAPTURE_BYTES", {"intel5300/b.dat": 6})
    assert (convert("captures") / "captures/intel5300/b.dat").read_bytes() == b"record"


def test_a_wrong_folder_names_what_was_sought(convert, capsys):
    with pytest.raises(SystemExit, match="2"):
        convert("hapt")
    assert "matches acc_exp*_user*.txt" in capsys.readouterr().err
