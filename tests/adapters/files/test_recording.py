"""A file as people save it gives the same samples as a clean one, or a message that names the cause."""

import bz2
import gzip
import io
import lzma
import re
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from adapters.simulated_streams import STREAMS, cut, decode
from harstream_adapters import Reader, SensorError, SourceSettings, read, read_samples
from harstream_adapters.files import containers
from harstream_adapters.formats.table.text import MAX_LINE_BYTES

VALUES = np.random.default_rng(1).normal(0, 5, (30, 3)).round(3)
HEADER = "time (s),acc_x (m/s²),acc_y (m/s²),acc_z (m/s²),label\n"
ROWS = "".join(f"{n / 50},{x},{y},{z},走路\n" for n, (x, y, z) in enumerate(VALUES))
CLEAN = HEADER + ROWS


def continental(text):
    return text.replace(",", ";").replace(".", ",")


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.fixture
def load(tmp_path):
    def load(content, **settings):
        (tmp_path / "take.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(tmp_path / "take.csv", **settings)

    return load


SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "a comma after each row": CLEAN.replace("\n", ",\n"),
    "decimal commas": continental(CLEAN),
    "decimal commas in quotes": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "all in quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "typographic minus": CLEAN.replace("-", "−"),
    "upper case": CLEAN.upper(),
    "a title and empty rows": "Walk 3, Tuesday\n,,,,\n\n" + CLEAN.replace("\n0.2,", "\n,,,,\n\n0.2,") + ",,,,\n",
    "the header again": CLEAN.replace("\n0.2,", f"\n{HEADER}0.2,"),
    "a comment": CLEAN.replace("\n0.2,", "\n# lap 2\n0.2,"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a bom": CLEAN.replace("走路", "walk").encode("utf-16-be"),
    "gbk": ("时间 (s),加速度X (m/s^2),加速度Y (m/s^2),加速度Z (m/s^2),标签\n" + ROWS).encode("gbk"),
    "cp1252": CLEAN.replace("走路", "marché").encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2, in two streams": bz2.compress(HEADER.encode()) + bz2.compress(ROWS.encode()),
    "xz": lzma.compress(CLEAN.encode(), preset=0),
    "zip, from a mac": zipped({"walk/take.csv": CLEAN, "__MACOSX/walk/._take.csv": "x", "walk/.DS_Store": "x"}),
}


@pytest.mark.parametrize("form", SAVED)
def test_the_same_samples_however_the_file_was_saved(load, form):
    recording = load(SAVED[form])
    assert recording.channels == tuple(f"acc_{axis} (m/s^2)" for axis in "xyz")
    assert np.array_equal(recording.values, VALUES.astype(np.float32))
    assert recording.time.tolist() == [n / 50 for n in range(30)]
    assert not recording.tally.damaged


@pytest.mark.parametrize("name", ["esp32-csi-tool", "text-json", "sensor_logger"])
def test_what_powershell_redirects_gives_the_same_samples(name):
    content = STREAMS[name].content
    wide = content.decode().replace("\n", "\r\n").encode("utf-16")
    assert decode(Reader(SourceSettings()), cut(wide, [1001])) == decode(Reader(SourceSettings()), [content])


@given(
    arrays(np.float32, (6, 3), elements=st.floats(-1e6, 1e6, width=32)),
    st.sampled_from([",", ";", "\t", " ", " | "]),
    st.sampled_from(["{!r}", "{:.9e}", "{:+.9E}", "{:>24.9g}"]),
    st.booleans(),
)
def test_any_spelling_of_numbers_comes_back(values, separator, spelling, decimal_comma):
    rows = [[spelling.format(value) for value in row] for row in values.tolist()]
    text = "\n".join(separator.join(row) for row in [["ax", "ay", "az"], *rows])
    text = text.replace(".", ",") if decimal_comma and separator != "," else text
    assert np.array_equal(np.concatenate([run.values for run in read_samples(text.encode())]), values)


@pytest.mark.parametrize("mark", ".,")
def test_counts_with_their_thousands_marked_stay_counts(load, mark):
    rows = "ax;ay;az\n" + "1.024;-2.048;16.384\n768;-2.050;16.380\n1.100;-2.040;16.388\n" * 3
    assert load(rows.replace(".", mark)).values[:2].tolist() == [[1024, -2048, 16384], [768, -2050, 16380]]


@pytest.mark.parametrize("cell", ["", "nan", "inf", "#DIV/0!", "1e30", "1_0", "0.5 0.6", "7" * MAX_LINE_BYTES], ids=len)
def test_a_bad_row_is_counted_and_costs_no_other(load, cell):
    recording = load(CLEAN.replace(f"\n0.2,{VALUES[10, 0]}", f"\n0.2,{cell}"))
    assert np.array_equal(recording.values, np.delete(VALUES, 10, axis=0).astype(np.float32))
    assert recording.tally.damaged == 1


def test_a_row_of_totals_is_no_sample(load):
    assert load("day,wind,rain\n" + "Monday,1.5,2\n" * 9 + "Total,13.5,18\n").values.tolist() == [[1.5, 2]] * 9


def test_a_cut_last_line_is_left_out(load):
    assert len(load(CLEAN + "0.6,1.25,3").values) == 30


def test_a_cut_compressed_file_is_read_up_to_the_cut(load):
    assert 5 < len(load(gzip.compress(CLEAN.encode())[:-150]).values) < 30


@pytest.mark.parametrize(
    ("content", "settings", "cause"),
    [
        ("", {}, "is empty"),
        (HEADER, {}, "no rows of numbers"),
        ("row\n" + "7\n" * 300, {}, "none of the columns row is a signal"),
        (HEADER + ROWS.replace(".", ",") * 150, {}, "line 2: 9 values, but the header names 5; decimal commas"),
        (HEADER + re.sub(r",-?([\d.]+),走", r",(\1),走", ROWS), {}, r"line 2: '\(.*in column 'acc_z"),
        ("1,2,3\n" * 9, {"columns": ["ax", "ay"]}, "line 1: 3 values, but `columns` names 2"),
        ("t,sensor,x,y,z\n" + "1,accel,1,2,3\n1,gyro,1,2,3\n" * 9, {}, "different sensors take turns"),
        (CLEAN, {"units": {"acc": "furlong"}}, '"g" or "m/s\\^2"'),
        (CLEAN, {"format": "csv"}, "not one of"),
        (zipped({"[Content_Types].xml": ""}), {}, "Excel workbook"),
        (zipped({"a.csv": CLEAN}).replace(b"a.csv", b"\0.csv"), {}, "no files"),
        (zipped({"a.csv": CLEAN}, zipfile.ZIP_BZIP2), {}, "unpack it"),
        (gzip.compress(CLEAN.encode())[:12] + b"\xff" * 99, {}, "cannot be unpacked"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_the_file_and_the_cause(load, content, settings, cause):
    with pytest.raises(SensorError, match=f"take.csv: .*{cause}"):
        load(content, **settings)


@pytest.mark.parametrize(
    "pack",
    [gzip.compress, bz2.compress, lambda data: lzma.compress(data, preset=0), lambda data: zipped({"a.csv": data})],
)
def test_a_compression_bomb_is_refused_in_flat_memory(pack, monkeypatch):
    monkeypatch.setattr(containers, "_FREE_BYTES", 4 << 20)
    bomb = pack(HEADER.encode() + ROWS[:200].encode() + b"0" * (12 << 20))
    tracemalloc.start()
    try:
        with pytest.raises(SensorError, match="expands over"):
            list(read_samples(bomb))
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()
