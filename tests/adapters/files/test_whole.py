"""What every file that is read whole promises, and the limits on it."""

import gzip
import io
import json
import pickle
import struct
import subprocess
import sys
import zlib
from contextlib import suppress

import numpy as np
import pytest
from scipy.sparse import eye_array

from adapters.files.whole_files import ACC, GYRO, RATE, UNITS, dumped, mat, movement, saved, whole_files
from adapters.formats.csi.tables import packet
from harstream_adapters import SensorError, read
from harstream_adapters.files import containers, whole
from harstream_adapters.files.whole import json_file, matlab_file

FILES, VALUES = whole_files(), movement(40)
every_file = pytest.mark.parametrize(("content", "settings"), FILES.values(), ids=FILES)


@pytest.fixture
def load(tmp_path):
    def load(content, **settings):
        (tmp_path / "take").write_bytes(content)
        return read(tmp_path / "take", **settings)

    return load


@every_file
def test_every_sample_comes_on_its_clock_in_our_units_and_nothing_else_does(load, content, settings):
    found = load(content, **settings)
    assert found.channels == ACC + GYRO
    np.testing.assert_allclose(found.values, VALUES, atol=1e-4)
    np.testing.assert_allclose(np.diff(found.time), 1 / RATE, atol=1e-5)
    assert not +found.tally.dropped


@every_file
def test_a_cut_file_gives_its_first_samples_or_a_refusal(load, content, settings):
    for share in (0.1, 0.5, 0.9):
        with suppress(SensorError):
            found = load(content[: int(share * len(content))], **settings)
            np.testing.assert_allclose(found.values[:, :3], VALUES[: len(found.values), :3], atol=1e-4)


@pytest.mark.parametrize("name", ["npy", "mat", "json, sensorlog"])
def test_compression_and_the_size_of_reads_change_nothing(load, name, monkeypatch):
    content, settings = FILES[name]
    plain = load(content, **settings)
    monkeypatch.setattr(containers, "CHUNK_BYTES", 300)
    packed = load(gzip.compress(content), **settings)
    assert (packed.format, packed.values.tolist()) == (plain.format, plain.values.tolist())


def test_a_list_of_records_is_read_up_to_its_cut(load):
    found = load(FILES["json, sensorlog"][0][:-20])
    assert len(found.values) == 39
    assert "cut or damaged" in " ".join(found.tally.notes)


def test_a_lost_movesense_batch_leaves_a_gap(load):
    document = json.loads(FILES["json, movesense"][0])
    del document["Meas"]["IMU6"][3]
    np.testing.assert_allclose(load(dumped(document)).time, np.delete(np.arange(40), range(12, 16)) / RATE)


def test_a_row_with_a_missing_value_is_dropped(load):
    values = VALUES.copy()
    values[30, 2] = np.nan
    assert len(load(saved(np.save, values)).values) == len(load(dumped(values.tolist())).values) == 39


def test_the_windows_of_an_array_stay_apart(load):
    found = load(saved(np.savez, acc=VALUES[:, :3].reshape(2, 20, 3), y=[1, 2]), rate=RATE, **UNITS)
    assert found.channels == ACC
    np.testing.assert_allclose(found.values, VALUES[:, :3], atol=1e-4)
    assert np.flatnonzero(np.diff(found.time) > 10).tolist() == [19]


@pytest.mark.parametrize("order", [np.asarray, np.fft.ifftshift])
def test_an_espectre_capture_gives_each_subcarrier_in_either_order(load, order):
    tones = np.arange(-32, 32)
    amplitudes = np.where((abs(tones) <= 28) & (tones != 0), 60 + tones, 0)
    packet = np.column_stack([np.zeros(64), order(amplitudes)]).ravel().astype(np.int8)
    found = load(saved(np.savez, csi_data=np.tile(packet, (30, 1)), chip="c3", duration_ms=300.0))
    expected = 20 * np.log10([60 + tone for tone in range(-26, 27) if tone not in (0, 1)])
    np.testing.assert_allclose(found.values[-1] - found.values[-1, 0], expected - expected[0], atol=0.01)
    np.testing.assert_allclose(found.time, np.arange(30) / 100)


CSI = (20 + np.arange(90).reshape(3, 30) / 3) * np.exp(1j * np.arange(40))[:, None, None]  # [packet, rx, tone]
CSI_FILES = {
    "complex": (saved(np.save, CSI), {}),
    "tones before antennas": (saved(np.save, CSI.swapaxes(1, 2)[..., None]), {}),
    "time last": (mat(csi=np.moveaxis(CSI, 0, -1)), {}),
    "amplitudes beside phases": (mat(CSIphase=np.angle(CSI), CSIamp=np.abs(CSI)), {}),
    "bare amplitudes": (saved(np.save, np.abs(CSI)), {"format": "csi_amplitude"}),
    "a struct for each packet": (mat(trace=np.array([{"perm": [1, 2, 3], "csi": one} for one in CSI], object)), {}),
}


@pytest.mark.parametrize(("content", "settings"), CSI_FILES.values(), ids=CSI_FILES)
def test_an_array_of_csi_gives_each_antennas_subcarriers(load, content, settings):
    found, expected = load(content, rate=RATE, **settings), 20 * np.log10(np.abs(CSI[0]))
    assert found.channels == tuple(f"rx{rx}_tx0_tone{tone} (dB)" for rx in range(3) for tone in range(30))
    assert len(found.values) == 40
    np.testing.assert_allclose(np.diff(found.values[-1].reshape(3, 30)), np.diff(expected), atol=0.01)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


def nested(depth):
    return {"inner": nested(depth - 1)} if depth else {"acc": np.ones((20, 3)).tolist()}


def with_byte(content, at, value):
    return content[:at] + bytes([value]) + content[at + 1 :]


REFUSED = {
    "a pickled array": (saved(np.save, np.array([Trap()])), "pickle"),
    "a pickle in an npz": (saved(np.savez, data=np.array([Trap()]), fs=50), "pickle"),
    "a pickle": (pickle.dumps(Trap()), "pickle"),
    "two recordings": (saved(np.savez, walk=VALUES, run=VALUES[:30]), "differ in length.*--arrays walk"),
    "two of one length": (mat(walk=VALUES, run=VALUES), "several recordings.*--arrays walk"),
    "windows with no rate": (saved(np.save, VALUES.reshape(2, 20, 6)), "--rate"),
    "too wide": (saved(np.save, np.ones((1300, 4200), bool)), "at most 4096 columns"),
    "version 7.3": (b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM", "save -v7"),
    "a matlab object": (mat(data=eye_array(30).tocsc()), "writetable"),
    "a wrong type, which would crash scipy": (with_byte(mat(a=VALUES), 176, 99), "no known type"),
    "no imaginary part, which would too": (with_byte(mat(a=VALUES, b=VALUES), 145, 8), "lacks a part"),
    "deep structs": (mat(**nested(20)), "nested over 16"),
    "deep objects": (dumped(nested(20)), "nested over 16"),
    "deep lists": (b"[" * 100_000, "nested over 16"),
    "no table": (b'{"name": "anna"}', "no array of numbers"),
    "an axivity recording": (b"MD\xfc\x03" + bytes(1020), "export it as CSV"),
}


@pytest.mark.parametrize(("content", "cause"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_read_is_refused_with_the_cause(load, content, cause):
    with pytest.raises(SensorError, match=f"take: .*{cause}"):
        load(content)


def test_a_pickle_beside_the_signal_is_left_out(load):
    assert len(load(saved(np.savez, acc=VALUES[:, :3], about=np.array([Trap()]))).values) == 40


def test_files_past_a_limit_are_refused(load, monkeypatch):
    monkeypatch.setattr(whole, "MAX_BYTES", 1 << 20)
    monkeypatch.setattr(json_file, "MAX_VALUES", 100)
    monkeypatch.setattr(matlab_file, "MAX_ARRAYS", 100)
    zeros, bomb = np.zeros((100_000, 1)), zlib.compress(bytes(2 << 20))
    matlab_bomb = mat()[:128] + struct.pack("<II", 15, len(bomb)) + bomb
    for content in (saved(np.save, zeros.repeat(2)), saved(np.savez_compressed, zeros, zeros), matlab_bomb):
        with pytest.raises(SensorError, match="at most 1 MB unpacked"):
            load(content)
    with pytest.raises(SensorError, match="at most 100 values"):
        load(FILES["json, rows"][0])
    with pytest.raises(SensorError, match="over 100 cells"):
        load(FILES["mat, cells"][0])


def test_scipy_is_not_imported_for_other_files(tmp_path):
    (tmp_path / "take.npy").write_bytes(FILES["npy"][0])
    code = "import sys, harstream_adapters; harstream_adapters.read(sys.argv[1]); sys.exit('scipy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, tmp_path / "take.npy"], check=True)


def test_rostopic_gives_motion_on_the_sensors_own_clock(load):
    names = ["header.seq", "header.stamp", "header.frame_id", *(f"orientation.{axis}" for axis in "xyzw")]
    for quantity in ("angular_velocity", "linear_acceleration"):
        names += [*(f"{quantity}.{axis}" for axis in "xyz"), *(f"{quantity}_covariance{n}" for n in range(9))]
    lines = ["%time," + ",".join(f"field.{name}" for name in names)]
    for n, row in enumerate(VALUES):
        stamp = 1741083630 * 10**9 + n * 10**9 // RATE
        cells = [stamp + n % 3 * 10**6, n, stamp, "imu_link", 0, 0, 0, 1, *row[3:], *[0.0] * 9, *row[:3], *[0.0] * 9]
        lines.append(",".join(map(str, cells)))
    found = load("\n".join([*lines, ""]).encode())
    assert found.channels == GYRO + ACC
    np.testing.assert_allclose(np.diff(found.time), 1 / RATE, atol=1e-5)


@pytest.mark.filterwarnings("error")
def test_a_signalling_nan_costs_only_its_row(load):
    values = VALUES.astype(np.float32)
    values.view(np.uint32)[20, 1] = 0x7FA00000
    np.save(file := io.BytesIO(), values)
    assert len(load(file.getvalue()).values) == len(VALUES) - 1


def test_rows_that_are_taken_as_numbers_keep_their_order_their_precision_and_their_faults(load):
    values, time = movement(300), 1.7e9 + np.arange(300) / RATE
    values[200, 1] = np.nan
    arrays = {"time": time, "acc": values[:, :3].astype(np.float32), "gyro": values[:, 3:]}
    np.savez(file := io.BytesIO(), **arrays)
    found = load(file.getvalue(), units={"acc": "m/s^2", "gyro": "rad/s"})
    assert np.array_equal(found.values, np.delete(values, 200, axis=0).astype(np.float32))
    assert np.array_equal(found.time, np.delete(time, 200))
    assert +found.tally.dropped == {"not_finite": 1}


def test_a_long_array_of_csi_keeps_every_value_but_for_an_unsound_packet(load):
    csi, time = np.array([packet(n) for n in range(200)]), np.arange(200) / RATE
    csi[150, 3] = np.inf
    np.savez(file := io.BytesIO(), time=time, csi=csi)
    found = load(file.getvalue())
    assert np.array_equal(found.raw.csi[:, :, 0, 0], np.delete(csi, 150, axis=0))
    assert found.time == pytest.approx(np.delete(time, 150))
    assert found.tally.first_fault.startswith("line 152: a value of the CSI")
