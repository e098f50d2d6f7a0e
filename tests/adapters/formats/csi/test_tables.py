"""CSI in tables and JSON lines, all simulated."""

import json
import struct
from functools import partial

import numpy as np
import pytest

from adapters.formats.csi import simulated
from adapters.formats.csi.tables import FORMS, joined, packet, pairs, written
from adapters.simulated_streams import cut, decode
from harstream_adapters import Reader, SensorError, SourceSettings, read, read_samples
from harstream_adapters.files.recording import RecordingReader


def signal(content, **settings):
    runs = list(read_samples(content, SourceSettings(**settings)))
    time = None if runs[0].time is None else np.concatenate([run.time for run in runs])
    return runs[0].channels[:51], np.concatenate([run.values for run in runs])[:, :51], time


def from_the_board(count=24):
    return signal(b"".join(simulated.esp32(packet(n), 20_000 * n, secondary=0) for n in range(count)))


def lines(rows):
    return "".join(f"{row}\n" for row in rows).encode()


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_what_the_boards_own_lines_give_however_it_is_chunked(name):
    channels, values, time = signal(content := written(name))
    assert channels == from_the_board()[0]
    assert np.abs(values - from_the_board()[1]).max() < 0.01
    assert np.diff(time) == pytest.approx(0.02, abs=1e-5)
    assert decode(Reader(SourceSettings()), cut(content, [700, 9])) == decode(Reader(SourceSettings()), [content])


@pytest.mark.parametrize(("format", "numbers"), [("csi_iq", pairs), ("csi_amplitude", abs)])
@pytest.mark.parametrize("row", ["{1}", "{0},{1},3", "{1},0"])
def test_bare_numbers_are_a_table_until_the_format_says_otherwise(format, numbers, row):
    content = lines(row.format(5000 + 20 * n, joined(numbers(packet(n)))) for n in range(24))
    assert signal(content)[0][0].startswith("column_")
    _, values, time = signal(content, format=format)
    assert np.abs(values - from_the_board()[1]).max() < 0.01
    assert (time is not None) == row.startswith("{0}")


def test_numbers_that_could_be_either_are_refused_until_the_format_says():
    content = lines(json.dumps({"csi": (np.array(pairs(packet(n))) / 64).tolist()}) for n in range(24))
    with pytest.raises(SensorError, match="--format csi_amplitude or --format csi_iq"):
        signal(content)
    assert np.abs(signal(content, format="csi_iq")[1] - from_the_board()[1]).max() < 0.01


@pytest.mark.parametrize(
    ("key", "names", "choice"),
    [("node_id", (7, 8), {"node": 8}), ("mac", ("02:00:00:00:00:07", "02:00:00:00:00:08"), {"mac": "020000000008"})],
)
def test_nodes_are_never_mixed(key, names, choice):
    rows = []
    for n in range(24):
        if n % 2 == 0:
            rows.append({key: names[1], "ms": 900_000 + 20 * n, "csi": pairs(packet(0))})
        rows.append({key: names[0], "ms": 20 * n, "csi": pairs(packet(n))})
    content = lines(map(json.dumps, rows))
    assert np.abs(signal(content)[1] - from_the_board()[1]).max() < 0.01
    assert signal(content, **choice)[2] == pytest.approx(900 + np.arange(12) * 0.04)


def test_read_gives_the_complex_values_of_even_a_short_table(tmp_path):
    (path := tmp_path / "take.csv").write_bytes(written("complex columns", 3))
    assert read(path).raw.csi[:, :, 0, 0].tolist() == [packet(n).tolist() for n in range(3)]


@pytest.mark.parametrize("name", ["esp32 with a label", "complex as matlab writes it"])
def test_a_cut_first_line_does_not_settle_the_columns(name):
    _, values, time = signal(written(name)[45:])
    assert np.abs(values - from_the_board()[1][1:]).max() < 0.01
    assert np.diff(time) == pytest.approx(0.02)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cell", ["1.7e308", "1.7e308+1.7e308j", "nan"])
def test_an_absurd_value_costs_only_its_packet(cell):
    content = written("pairs in columns") + lines([f"0.48,{joined([cell] * 128)}"])
    assert len(signal(content)[1]) == 24


def test_packets_of_another_size_are_counted():
    reader = Reader(SourceSettings())
    rows = (json.dumps({"csi": pairs(packet(n))[: 128 if n % 6 else 112]}) for n in range(1, 25))
    assert len(decode(reader, [lines(rows)])) == 20
    assert +reader.stats.dropped == {"other_mode": 4}


def test_a_label_after_an_esp32s_line_travels_beside_its_csi():
    rows = (simulated.esp32(packet(n), 20_000 * n).decode().strip() + f",take {n // 12}" for n in range(24))
    stored = RecordingReader(lines(rows), SourceSettings(), partial(Reader, tags=("column_26",)))
    codes = np.concatenate([run.values[:, -1] for run in stored.samples()])
    assert [stored.stats.tag_cells[int(code)] for code in codes] == ["take 0"] * 12 + ["take 1"] * 12


@pytest.mark.parametrize("chip", [None, "43455c0"])
def test_a_nexmon_header_of_another_length_is_named(chip):
    usual = simulated.nexmon(simulated.channel(64))
    capture = simulated.pcap_header() + simulated.pcap_record(usual[:10] + struct.pack("26x") + usual[10:]) * 3
    with pytest.raises(SensorError, match="a header of 44 bytes"):
        signal(capture, chip=chip)


def test_null_subcarriers_in_decibels_are_no_damage():
    with np.errstate(divide="ignore"):
        rows = [joined(20 * np.log10(abs(packet(n)))) for n in range(24)]
    assert "-inf" in rows[0]
    content = lines([joined(f"amp_db_{n}" for n in range(64)), *rows])
    assert np.abs(signal(content)[1] - from_the_board()[1]).max() < 0.01
    content = lines(f'{{"rssi": -50, "csi_db": [{row.replace("inf", "Infinity")}]}}' for row in rows)
    assert np.abs(signal(content)[1][:, :51] - from_the_board()[1][:, :51]).max() < 0.01
