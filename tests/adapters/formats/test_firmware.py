"""What is particular to the datagrams of Micro-ESPectre, RuView and WitMotion's WiFi sensor, on simulated ones."""

import numpy as np
import pytest

from adapters.firmware import RUVIEW_VITALS, band, espectre, ruview, witmotion_wifi
from adapters.formats.csi.simulated import esp32
from adapters.simulated_streams import decode
from harstream_adapters import Reader, SensorError, SourceSettings, read, read_samples

STILL = [0, 0, 1, 0, 0, 0]
NODES = {
    "ruview": (lambda node, n: ruview(band(n), n, node=node, rssi=-node), "2"),
    "witmotion_wifi": (
        lambda node, n: witmotion_wifi([node, *STILL[1:]], n / 50, f"WT550000000{node}"),
        "wt5500000002",
    ),
}


def signal(datagrams, **settings):
    return np.array([values for _, values, *_ in decode(Reader(SourceSettings(**settings)), [b"".join(datagrams)])])


@pytest.mark.parametrize(
    "datagram",
    [
        espectre(band(), chip=3),
        espectre(band(), chip=6),
        espectre(band(), 64, chip=1, flags=b""),
        ruview(band()),
        ruview(band(), centred=True),
        ruview(band(), fields=2),
        ruview(band(), centred=True, fields=3),
        ruview(band(), centred=True, size=57),
        ruview(np.pad(band().repeat(2)[1:], 6, "edge"), centred=True, size=128),
        ruview(np.pad(band().repeat(4)[3:], 18, "edge"), centred=True, size=256),
    ],
    ids=range(10),
)
def test_every_chip_and_order_of_bins_gives_the_subcarriers_that_a_serial_line_would(datagram):
    in_fft_order = np.roll(np.pad(band(), (6, 5)), 32)[:, None, None]
    assert signal([datagram] * 20)[:, :51] == pytest.approx(
        signal([esp32(in_fft_order, secondary=0)] * 20)[:, :51], abs=1e-4
    )


def test_ruviews_other_datagrams_are_no_damage():
    reader, beacon = Reader(SourceSettings()), b"\x10\xa1\x11\xc5" + bytes(28)
    for datagram in [RUVIEW_VITALS, ruview(band()), beacon, RUVIEW_VITALS + ruview(band())] * 5:
        reader.feed(datagram, boundary=True)
    assert (reader.format, reader.stats.packets, +reader.stats.dropped) == ("ruview", 10, {})


def test_witmotions_values_are_converted_and_its_clock_runs_through_midnight(tmp_path):
    frames = [witmotion_wifi([0.5, -1, 2, 180, 0, -90], 86_399.9 + n / 50) for n in range(20)]
    (tmp_path / "take.bin").write_bytes(b"".join(frames))
    take = read(tmp_path / "take.bin")
    assert take.values[0] == pytest.approx([4.903, -9.807, 19.613, np.pi, 0, -np.pi / 2], abs=0.002)
    assert np.diff(take.time) == pytest.approx([0.02] * 19)


@pytest.mark.parametrize(("encode", "second"), NODES.values(), ids=NODES)
def test_nodes_in_one_file_are_never_mixed_however_busy_the_other_is(encode, second):
    datagrams = {(node, n): encode(node, n) for n in range(300) for node in (1, 2) if node == 2 or n < 20}
    first, other = ([one for (node, _), one in datagrams.items() if node == wanted] for wanted in (1, 2))
    assert np.array_equal(signal(datagrams.values()), signal(first))
    assert np.array_equal(signal(datagrams.values(), node=second), signal(other))
    with pytest.raises(SensorError, match=f"no packets come from `node` 7; heard: .*{second.upper()}"):
        list(read_samples(b"".join(datagrams.values()), SourceSettings(node=7)))


def test_unlike_espectre_boards_in_one_file_are_never_mixed():
    first, other = ([espectre(band(n + chip), n, chip=chip) for n in range(200)] for chip in (3, 4))
    assert np.array_equal(signal(one for pair in zip(first, other, strict=True) for one in pair), signal(first))
