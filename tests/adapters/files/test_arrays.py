"""`read` decodes CSI in large blocks, and computes the signal only when it is asked for."""

import copy
import gzip

import numpy as np
import pytest

from adapters.formats.csi import simulated
from harstream_adapters import read, read_samples
from harstream_adapters.files import arrays

SHAPES = [(2, 1)] * 40 + [(3, 1), (2, 2)] * 20 + [(3, 3)] * 30 + [(1, 1)] * 30


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_packets_that_grow_from_block_to_block_keep_their_values_and_their_order(pack, tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "_CHUNK_BYTES", 5000)
    sent = [simulated.channel(30, rx, tx, seed=number) for number, (rx, tx) in enumerate(SHAPES)]
    content = b"".join(simulated.intel5300(csi, 10_000 * number) for number, csi in enumerate(sent))
    (path := tmp_path / "take.dat").write_bytes(pack(content))
    raw = read(path).raw
    assert raw.csi.shape == (len(sent), 30, 3, 3)
    assert np.allclose(raw.clock, 0.01 * np.arange(len(sent)))
    for found, csi, (rx, tx) in zip(raw.csi, sent, SHAPES, strict=True):
        assert np.array_equal(found[:, :rx, :tx], csi)
        assert np.isnan(found).sum() == found.size - csi.size


def test_the_signal_depends_neither_on_the_file_nor_on_raw_once_it_is_read(tmp_path):
    content = b"".join(simulated.intel5300(simulated.channel(30, 3, seed=n), 10_000 * n) for n in range(50))
    (path := tmp_path / "take.dat").write_bytes(content + b"cut")
    recording = read(path)
    path.unlink()
    recording.raw.csi[:] = 1
    assert np.array_equal(recording.values, np.concatenate([run.values for run in read_samples(content)]))
    assert (recording.tally.packets, recording.tally.damaged) == (50, 1)


@pytest.mark.parametrize("cores", [[0], [0, 1, 2, 3], [0, 0, 1], [0] * 70 + [1]])
def test_records_that_come_round_in_an_order_are_all_found_around_a_cut_one(cores, tmp_path):
    sent = [(simulated.channel(64, seed=number % 7), cores[number % len(cores)]) for number in range(400)]
    records = [simulated.pcap_record(simulated.nexmon(csi, core=core), 0) for csi, core in sent]
    records[250] = records[250][:100]
    del sent[250]
    (path := tmp_path / "take.pcap").write_bytes(simulated.pcap_header() + b"".join(records))
    raw = read(path).raw
    assert np.array_equal(raw.csi, [csi for csi, _ in sent])
    assert raw.antennas[:, 0].tolist() == [core for _, core in sent]


def test_a_file_of_several_megabytes_keeps_its_values_and_can_be_copied_before_its_signal_is_asked_for(tmp_path):
    sent = [simulated.channel(30, 3, 3, seed=number) for number in range(3)]
    records = np.array([list(simulated.intel5300(csi)) for csi in sent] * 3000, np.uint8)
    records[:, 3:7].view("<u4")[:, 0] = 10_000 * np.arange(len(records))
    records.tofile(path := tmp_path / "take.dat")
    recording = copy.deepcopy(read(path))
    assert np.array_equal(recording.raw.csi, sent * 3000)
    assert np.array_equal(recording.values, np.concatenate([run.values for run in read_samples(path)]))
