"""Each decoder gives back what a simulated tool wrote."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from adapters.formats.csi import simulated
from adapters.formats.csi.simulated import OTHER, SENDER, channel
from harstream_adapters.formats.csi import atheros, esp32, feitcsi, intel5300, nexmon, picoscenes, subcarriers
from harstream_adapters.formats.csi.esp32 import parse_lists
from harstream_adapters.formats.csi.packets import stack
from harstream_adapters.samples import SensorError
from harstream_adapters.settings import SourceSettings

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pcapng")
one_to_three = st.integers(1, 3)


def read(tool, content, **settings):
    decoder = tool.Decoder(SourceSettings(**settings))
    return stack(decoder.packets(content, boundary=True)), decoder.stats


@st.composite
def matrices(draw, subcarrier_counts, bits, rx=one_to_three, tx=one_to_three):
    shape = (2, draw(st.sampled_from(subcarrier_counts)), draw(rx), draw(tx))
    parts = draw(arrays(np.int64, shape, elements=st.integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)))
    return parts[0] + 1j * parts[1]


@given(matrices([30], bits=8), st.integers(0, 2**32 - 1))
def test_intel_values_and_time_come_back(csi, time):
    found, _ = read(intel5300, simulated.intel5300(csi, time))
    assert np.array_equal(found.csi[0], csi)
    assert found.clock[0] == pytest.approx(time / 1e6)


@given(st.permutations([0, 1, 2]), one_to_three)
def test_intel_rows_come_out_in_antenna_order(antennas, tx):
    csi = channel(30, 3, tx)
    found, _ = read(intel5300, simulated.intel5300(csi[:, antennas], antennas=antennas))
    assert np.array_equal(found.csi[0], csi)


def test_intel_names_the_antennas_of_a_partial_set():
    found, _ = read(intel5300, simulated.intel5300(channel(30, 2), antennas=(2, 0, 1)))
    assert found.antennas.tolist() == [[2, 0]]


def test_intel_rssi_adds_the_chains_and_takes_off_the_gain():
    found, _ = read(intel5300, simulated.intel5300(channel(30), rssi=(40, 0, 40), agc=30))
    assert found.rssi[0] == pytest.approx(43.01 - 44 - 30, abs=0.01)


def test_intel_takes_the_sender_from_the_frame_logged_before():
    record = simulated.intel5300(channel(30))
    found, _ = read(intel5300, b"".join(simulated.intel5300_frame(mac) + record for mac in (SENDER, OTHER, SENDER)))
    assert found.sender.tolist() == [SENDER, OTHER, SENDER]


@pytest.mark.parametrize("kept", range(1, 215, 3))
def test_the_record_after_a_cut_one_decodes(kept):
    first, second = (simulated.intel5300(channel(30, 3, seed=seed), time=seed) for seed in (1, 2))
    found, stats = read(intel5300, first + first[:kept] + second)
    assert np.array_equal(found.csi[-1], channel(30, 3, seed=2))
    assert stats.dropped == {"damaged": 1}


def test_damage_is_reported_with_its_place():
    record = simulated.intel5300(channel(30, 3))
    assert read(intel5300, record + b"junk" * 9 + record)[1].first_fault.startswith("byte 215:")


@given(matrices([56, 114], bits=10), st.sampled_from("<>"), st.sampled_from([b"", b"\0", b"\xff"]), st.integers(0, 99))
def test_atheros_values_come_back_in_either_byte_order(csi, order, flag, frame_size):
    content = flag + simulated.atheros(csi, 1234, order=order, frame_size=frame_size)
    found, stats = read(atheros, content)
    assert atheros.recognises(content)
    assert np.array_equal(found.csi[0], csi)
    assert (found.clock[0], found.rssi[0], found.channel[0]) == (pytest.approx(0.001234), -50, 2437)
    assert found.sender[0] == (SENDER if frame_size >= 16 else "")
    assert not stats.dropped


@given(matrices([64, 128, 256], bits=16, rx=st.just(1), tx=st.just(1)), st.sampled_from([1, 0x65]))
def test_nexmon_integers_come_back(csi, chip):
    found, _ = read(nexmon, simulated.nexmon(csi, chip=chip))
    assert np.array_equal(found.csi[0], csi)
    assert (found.sender[0], found.rssi[0]) == (SENDER, -50)


@given(st.sampled_from([(3, 255, 16), (0x6A, 2047, 32)]), st.integers(0, 2**32))
def test_nexmon_floats_are_scaled_to_eleven_bits_and_truncated(kind, seed):
    chip, limit, exponent_limit = kind
    csi, rng = channel(64, seed=seed, limit=limit), np.random.default_rng(seed)
    exponents = rng.integers(-exponent_limit, exponent_limit - 12) + rng.integers(0, 13, 64)
    exact = csi.ravel().view(float) * 2.0 ** exponents.repeat(2)
    expected = np.trunc(exact * 2.0 ** (10 - np.floor(np.log2(np.abs(exact).max()))))
    found, _ = read(nexmon, simulated.nexmon(csi, chip=chip, exponents=exponents))
    assert np.array_equal(found.csi.ravel(), expected.view(complex))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("nanoseconds", [False, True])
@pytest.mark.parametrize("link", [1, 113, 276])
def test_every_kind_of_pcap_gives_values_and_times(order, nanoseconds, link):
    kind = {"nanoseconds": nanoseconds, "link": link}
    record = simulated.pcap_record(simulated.nexmon(channel(64)), 1_700_000_000_250_000, order, **kind)
    found, _ = read(nexmon, simulated.pcap_header(order, **kind) + record)
    assert np.array_equal(found.csi[0], channel(64))
    assert found.clock[0] == pytest.approx(1_700_000_000.25, abs=1e-6, rel=0)


@pytest.mark.parametrize("order", "<>")
def test_pcapng_gives_values_and_times(order):
    record = simulated.pcapng_record(simulated.nexmon(channel(128)), 1_700_000_000_250_000, order)
    found, _ = read(nexmon, simulated.pcapng_header(order) + record)
    assert np.array_equal(found.csi[0], channel(128))
    assert found.clock[0] == pytest.approx(1_700_000_000.25, abs=1e-6, rel=0)


@pytest.mark.parametrize("skipped", [1, 30, 57, 100])
def test_a_pcap_joined_in_the_middle_keeps_its_times(skipped):
    content = b"".join(simulated.pcap_record(simulated.nexmon(channel(64)), 10**6 * second) for second in range(4))
    assert nexmon.recognises(content[skipped:])
    assert read(nexmon, content[skipped:])[0].clock.tolist() == [1, 2, 3]


def test_a_pcap_of_other_traffic_says_so():
    _, stats = read(nexmon, simulated.pcap_header() + simulated.pcap_record(b"other traffic" * 9))
    assert "no whole Nexmon packet" in stats.first_fault


def test_an_unknown_chip_gives_no_signal_until_it_is_named():
    datagram = simulated.nexmon(channel(64), chip=0x777)
    unnamed, named = (nexmon.Decoder(SourceSettings(chip=chip)) for chip in (None, "BCM43455c0"))
    assert unnamed.feed(datagram) + unnamed.finish() == []
    assert "set `chip`" in unnamed.stats.notes[0]
    assert len(named.feed(datagram) + named.finish()) == 1


def test_a_misspelt_chip_is_refused_with_the_choices():
    with pytest.raises(SensorError, match="bcm43455c0"):
        nexmon.Decoder(SourceSettings(chip="pi4"))


@given(
    matrices([52, 64, 192], bits=8, rx=st.just(1), tx=st.just(1)),
    st.sampled_from(["csi-tool", "esp-csi", "early-esp-csi", "c6", "radar", "early-radar", "radar-base64"]),
)
def test_esp32_values_come_back_from_every_tool(csi, tool):
    found, _ = read(esp32, simulated.esp32(csi, 5000, tool=tool))
    assert np.array_equal(found.csi[0], csi)
    assert (found.clock[0], found.rssi[0], found.sender[0], found.channel[0]) == (0.005, -55, SENDER, 6)


def test_esp32_values_printed_as_unsigned_bytes_are_signed():
    csi = channel(64)
    found, _ = read(esp32, simulated.esp32(csi.real % 256 + 1j * (csi.imag % 256), tool="csi-tool"))
    assert np.array_equal(found.csi[0], csi)


def test_esp32_time_printed_as_negative_is_unsigned():
    assert read(esp32, simulated.esp32(channel(64), -1))[0].clock[0] == pytest.approx(2**32 / 1e6)


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda line: b"\xef\xbb\xbf" + line,
        lambda line: line.replace(b"\n", b"\r\n"),
        lambda line: b"12:01:02.345 -> " + line,
        lambda line: line.replace(b"\n", b",1700000000.25\n"),
        lambda line: line.replace(b",", b";").replace(b".", b","),
        lambda line: line.replace(b",", b"\t"),
        lambda line: line.replace(b",", b", "),
        lambda line: re.sub(rb"(,-?\d+)(?=,)", rb"\1.0", line),
        lambda line: b'"' + line.strip().replace(b",", b'","') + b'"\n',
        lambda line: line.replace(SENDER.encode(), SENDER.upper().encode()),
    ],
)
def test_esp32_lines_as_people_save_them_give_the_same_packet(rewrite):
    content = rewrite(simulated.esp32(channel(64), tool="csi-tool"))
    found, stats = read(esp32, content)
    assert esp32.recognises(content)
    assert np.array_equal(found.csi, [channel(64)])
    assert found.sender[0] == SENDER
    assert not +stats.dropped


@pytest.mark.parametrize(
    "spoil",
    [
        lambda line: line.replace(b"[", b"[1,"),
        lambda line: line.replace(b"[", b"[1,2,"),
        lambda line: line.replace(b"]", b"E (12) task_wdt]"),
        lambda line: line.replace(b"]", b"-]"),
        lambda line: line.replace(b",-55,", b",-55,\n"),
        lambda line: line.replace(b",-55,", b",-555,"),
        lambda line: line.replace(b",11,", b","),
        lambda line: line.replace(b"[", b"[" + b" " * esp32.MAX_LINE),
        lambda line: line[:200],
    ],
)
def test_a_damaged_esp32_line_is_counted_and_the_next_one_decodes(spoil):
    line = simulated.esp32(channel(64))
    _, stats = read(esp32, spoil(line) + line)
    assert (stats.packets, stats.dropped) == (1, {"damaged": 1})


def test_only_esp32_csi_tool_may_print_fewer_values_than_it_states():
    lines = {tool: simulated.esp32(channel(64), tool=tool, length=384) for tool in ("csi-tool", "esp-csi")}
    assert {tool: read(esp32, line)[1].packets for tool, line in lines.items()} == {"csi-tool": 1, "esp-csi": 0}


@given(st.lists(st.lists(st.integers(-(2**15), 2**15 - 1))), st.sampled_from([" ", ",", ", "]))
def test_lists_of_integers_are_parsed_exactly(lists, separator):
    values, starts, counts = parse_lists([separator.join(map(str, numbers)).encode() for numbers in lists])
    assert [values[start : start + count].tolist() for start, count in zip(starts, counts, strict=True)] == lists


@pytest.mark.parametrize("text", [b"1 x", b"1-2", b"--1", b"1.5", b"32768", b"1 - 2", b"3-128", b"x-128", b"1\n2"])
def test_a_list_with_anything_else_in_it_is_refused(text):
    assert parse_lists([b"1 2", text, b"3"])[2] == [2, -1, 1]


@given(matrices([52, 56, 114], bits=16, rx=st.integers(1, 2), tx=st.integers(1, 2)))
def test_feitcsi_values_come_back(csi):
    found, _ = read(feitcsi, simulated.feitcsi(csi, 2000))
    assert np.array_equal(found.csi[0], csi)
    assert (found.clock[0], found.sender[0], found.rssi[0]) == (0.002, SENDER, pytest.approx(-39.24, abs=0.01))


@pytest.mark.parametrize(
    ("count", "width", "first_pilots"),
    [
        *[(52, 20, [5, 19]), (56, 20, [7, 21]), (114, 40, [5, 33, 47]), (242, 80, [19, 47, 83, 111])],
        *[(242, 20, [6, 32, 74, 100]), (484, 40, [6, 32, 74, 100, 140]), (484, 160, [19, 47, 83, 111, 130, 158])],
        *[(996, 80, [32, 100, 166, 234]), (1992, 160, [32, 100, 166, 234, 274])],
    ],
)
def test_pilots_are_where_feitcsi_lists_them_and_are_never_chosen(count, width, first_pilots):
    numbers, pilots = subcarriers.occupied(count, width)
    bins = np.flatnonzero(np.isin(np.abs(numbers), pilots)).tolist()
    chosen = feitcsi.mode(count, width).bins.tolist()
    assert (len(numbers), bins[: len(first_pilots)]) == (count, first_pilots)
    assert chosen == sorted(set(chosen) - set(bins))


@pytest.mark.parametrize(("count", "junk"), [(498, range(242, 256)), (2020, range(996, 1024))])
def test_the_junk_between_the_halves_of_160_mhz_is_never_chosen(count, junk):
    assert not set(feitcsi.mode(count, 160).bins.tolist()) & set(junk)


@pytest.mark.parametrize("versions", [(1, 1, 1), (1, 2, 2), (1, 3, 3), (2, 4, 4), (2, 5, 4)])
@pytest.mark.parametrize(("device", "count"), [(0x5300, 30), (0x9300, 56), (0x2000, 56), (0x1234, 56)])
def test_picoscenes_values_come_back_from_every_device_and_version(device, count, versions):
    csi = channel(count, 2, 2)
    found, _ = read(picoscenes, simulated.picoscenes(csi, 3000, device=device, versions=versions))
    assert np.array_equal(found.csi[0], csi)
    assert (found.clock[0], found.rssi[0], found.sender[0]) == (pytest.approx(0.003), -50, SENDER)


def test_picoscenes_acknowledgements_have_no_sender():
    frames = [simulated.wifi_frame(), simulated.wifi_frame(control=0xD4), b""]
    found, _ = read(picoscenes, b"".join(simulated.picoscenes(channel(56), frame=frame) for frame in frames))
    assert found.sender.tolist() == [SENDER, "", ""]


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_a_radio_frame_with_an_absurd_value_gives_no_row(value):
    csi, decoder = channel(56), picoscenes.Decoder(SourceSettings())
    csi[3] = value
    assert decoder.feed(simulated.picoscenes(csi, device=0x1234)) + decoder.finish() == []
    assert decoder.stats.dropped == {"all_zero": 1}


def test_an_esp32_line_that_closes_before_it_opens_is_damage_wherever_it_is_cut():
    line = simulated.esp32(channel(64), tool="csi-tool").replace(b"[", b"][")
    for at in (0, line.index(b"[")):
        decoder = esp32.Decoder(SourceSettings())
        assert decoder.packets(line[:at]) + decoder.packets(line[at:], boundary=True) == []
        assert decoder.stats.damaged == 1
