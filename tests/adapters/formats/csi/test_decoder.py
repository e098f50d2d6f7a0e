"""Whatever changes from packet to packet, a still room gives a still signal from one sender."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapters.formats.csi import simulated
from adapters.formats.csi.simulated import OTHER, SENDER, channel
from adapters.simulated_streams import cut, decode
from harstream_adapters.formats.csi import atheros, esp32, feitcsi, intel5300, nexmon, senders
from harstream_adapters.formats.csi.senders import parse_mac
from harstream_adapters.samples import SensorError
from harstream_adapters.settings import SourceSettings

ROOM = channel(30, 3, limit=40)
ROOMS = {mac: channel(64, seed=seed) for seed, mac in enumerate((SENDER, OTHER))}


def signal(tool, records, **options):
    """The dB channels, the rows at which the signal restarts, and the stats."""
    decoder = tool.Decoder(SourceSettings(**options))
    rows = decode(decoder, [b"".join(records)])
    values = np.array([values[: sum("dB)" in name for name in names)] for names, values, *_ in rows])
    return values, [index for index, (*_, restart) in enumerate(rows) if restart], decoder.stats


def is_still(values):
    return np.ptp(values, axis=0).max() < 1e-3


def lines(macs, step_us=10_000):
    return [simulated.esp32(ROOMS[mac], n * step_us, mac=mac) for n, mac in enumerate(macs)]


def test_channels_are_decibels_against_the_packets_mean_and_then_the_rssi():
    [(names, values, *_)] = decode(intel5300.Decoder(SourceSettings()), [simulated.intel5300(ROOM)])
    power = np.abs(ROOM[:, :, 0].T.ravel()) ** 2
    assert (names[0], names[30], names[-1]) == ("rx0_tx0_tone-28 (dB)", "rx1_tx0_tone-28 (dB)", "rssi (dBm)")
    assert values == pytest.approx([*(10 * np.log10(power / power.mean())), -34], abs=1e-4)


@pytest.mark.parametrize("tool", ["csi-tool", "esp-csi", "radar"])
@pytest.mark.parametrize("size", [700, 10**6])
def test_louder_legacy_frames_and_lone_dips_leave_the_rssi_steady(tool, size):
    frames = [(-55, 1), (-51, 0), (-51, 0), (-55, 1), (-64, 1), (-55, 1), (-55, 1)] * 4
    frames += [(-58, 1), (-58, 1), (-54, 0)]
    content = b"".join(simulated.esp32(channel(64), tool=tool, rssi=rssi, ht=ht) for rssi, ht in frames)
    rows = decode(esp32.Decoder(SourceSettings()), cut(content, [size]))
    assert [values[-1] for _, values, *_ in rows] == [-55] * 29 + [-58] * 2


def test_gain_and_phase_are_removed():
    assert is_still(signal(intel5300, [simulated.intel5300(ROOM * gain) for gain in (1, 2, 3j, -1)])[0])


def test_atheros_gain_is_removed_for_each_antenna():
    room = channel(56, 3)
    gains = np.array([[1, 1, 1], [2, 1, 4], [1, 3, 1]])[:, :, None]
    assert is_still(signal(atheros, [simulated.atheros(room * gain) for gain in gains])[0])


def test_mixing_the_streams_changes_nothing():
    room = channel(30, 3, 2, limit=40)
    mixes = np.array([[[1, 0], [0, 1]], [[1, 1], [1, -1]], [[1, 1j], [1j, 1]]])
    assert is_still(signal(intel5300, [simulated.intel5300(room @ mix) for mix in mixes])[0])


def test_an_antenna_that_comes_and_goes_does_not_look_like_movement():
    choices = [[0, 1, 2], [2, 0], [1], [0, 2], [2, 1, 0], [1, 0]]
    values, *_ = signal(intel5300, [simulated.intel5300(ROOM[:, chosen], antennas=chosen) for chosen in choices])
    assert len(values) == len(choices)
    assert is_still(values)


def test_an_antenna_never_heard_stays_at_zero_decibels():
    values, *_ = signal(intel5300, [simulated.intel5300(ROOM[:, :2], antennas=(0, 2))])
    assert values.shape == (1, 90)
    assert not values[0, 30:60].any()


def test_a_zero_subcarrier_is_floored_and_an_all_zero_packet_is_dropped():
    faded = ROOM.copy()
    faded[0] = 0
    values, _, stats = signal(intel5300, [simulated.intel5300(faded), simulated.intel5300(0 * ROOM)])
    assert values[:, 0] == pytest.approx([-30])
    assert stats.dropped == {"all_zero": 1}


def test_esp32_lengths_bin_orders_and_junk_bins_give_one_signal():
    centred = channel(64)
    junk = centred.copy()
    junk[[*range(6), 32, 33, *range(59, 64)]] = 127
    records = [
        simulated.esp32(centred),
        simulated.esp32(np.concatenate([junk, channel(128, seed=1)]), secondary=2),
        simulated.esp32(np.fft.ifftshift(junk, axes=0), secondary=0),
        simulated.esp32(centred[[*range(6, 32), *range(33, 59)]], tool="radar"),
    ]
    values, *_ = signal(esp32, records)
    assert values.shape == (4, 51)
    assert is_still(values)


@pytest.mark.parametrize(("bins", "primary"), [(64, 0), (128, 0), (128, 1), (256, 0), (256, 2), (256, 3)])
def test_nexmon_keeps_the_data_subcarriers_of_the_primary_channel(bins, primary):
    room, centred = channel(64), channel(bins, seed=1, limit=30_000)
    kept = [32 + subcarrier for subcarrier in range(-26, 27) if abs(subcarrier) not in (0, 7, 21)]
    centred[64 * primary + np.array(kept)] = room[kept]
    values, *_ = signal(nexmon, [simulated.nexmon(np.fft.ifftshift(centred, axes=0), primary=primary)])
    power = np.abs(room[kept].ravel()) ** 2
    assert values[0] == pytest.approx(10 * np.log10(power / power.mean()), abs=1e-4)


def test_nexmon_cores_fill_their_own_antennas():
    frame = [simulated.nexmon(channel(64, seed=core), chip=3, core=core) for core in (0, 1)]
    values, *_ = signal(nexmon, frame * 3)
    assert is_still(values[1:])
    assert not np.allclose(values[-1, :48], values[-1, 48:])


def test_the_rarer_bandwidth_is_left_out_and_the_channels_are_the_same_at_any():
    narrow, wide = simulated.feitcsi(channel(56, 2)), simulated.feitcsi(channel(242, 2, seed=1), width=80)
    values, restarts, stats = signal(feitcsi, [narrow, wide, wide] * 30)
    assert is_still(values)
    assert (len(values), restarts, stats.dropped) == (60, [], {"other_mode": 30})
    assert values.shape[1] == signal(feitcsi, [narrow])[0].shape[1]


def test_a_lasting_change_of_bandwidth_is_followed_after_a_restart():
    values, restarts, _ = signal(intel5300, [simulated.intel5300(ROOM, n * 50_000, wide=n >= 40) for n in range(100)])
    assert restarts == [40]
    assert len(values) >= 80


def test_a_change_of_radio_channel_is_a_restart_that_loses_nothing():
    values, restarts, _ = signal(atheros, [simulated.atheros(channel(56), mhz=mhz) for mhz in [2412] * 5 + [2422] * 5])
    assert (len(values), restarts) == (10, [5])


def test_frames_that_failed_their_check_are_left_out():
    values, _, stats = signal(esp32, [simulated.esp32(ROOMS[SENDER], state=state) for state in (0, 65, 0)])
    assert (len(values), stats.packets, stats.dropped) == (2, 3, {"failed_frame": 1})


def test_rx_format_in_place_of_rx_state_is_no_failure():
    frames = [simulated.esp32(ROOMS[SENDER], ht=ht, state=state) for ht, state in ((1, 1), (0, 0), (3, 3), (0, 1))]
    values, _, stats = signal(esp32, frames)
    assert (len(values), stats.dropped) == (3, {"failed_frame": 1})
    assert signal(esp32, [simulated.esp32(ROOMS[SENDER], tool="csi-tool", state=1)])[2].dropped == {"failed_frame": 1}


@pytest.mark.parametrize("tool", ["radar", "early-radar", "radar-base64"])
@pytest.mark.parametrize("secondary", [0, 1])
def test_esp_radars_further_training_fields_change_nothing(tool, secondary):
    legacy = ROOMS[SENDER][[*range(6, 32), *range(33, 59)]]
    outputs = [np.concatenate([legacy, channel(more, seed=2)]) for more in (0, 56, 112, 114)]
    lines = [simulated.esp32(csi, tool=tool, secondary=secondary) for csi in outputs]
    values, *_ = signal(esp32, [simulated.esp32(ROOMS[SENDER]), *lines])
    assert len(values) == 5
    assert is_still(values)


def test_a_c5s_split_words_are_declined_with_the_cure_and_the_cured_frames_are_read():
    values, _, stats = signal(esp32, [simulated.esp32(channel(53), tool="c6")])
    assert (len(values), stats.dropped) == (0, {"unknown_layout": 1})
    assert "set CSI_FORCE_LLTF to 1" in stats.first_fault
    assert signal(esp32, [simulated.esp32(channel(26, limit=2000), tool="c6")])[0].shape == (1, 51)


def test_the_dominant_sender_is_followed_though_a_stray_burst_comes_first():
    values, restarts, stats = signal(esp32, lines([OTHER] * 10 + [SENDER, SENDER, OTHER] * 100))
    assert is_still(values)
    assert (len(values), restarts, stats.following) == (200, [], SENDER)
    assert (stats.senders, stats.dropped) == ({SENDER: 200, OTHER: 110}, {"other_sender": 110})


def test_a_lone_sender_is_held_back_only_briefly():
    decoder = esp32.Decoder(SourceSettings())
    assert sum(len(rows.values) for rows in decoder.feed(b"".join(lines([SENDER] * 16)))) == 16


def test_a_pause_of_some_seconds_does_not_lose_the_sender():
    values, restarts, stats = signal(esp32, lines([SENDER] * 300 + [OTHER] * 80 + [SENDER] * 5, step_us=100_000))
    assert (len(values), restarts, stats.following) == (305, [], SENDER)


def test_another_sender_takes_over_from_one_that_is_gone():
    values, restarts, stats = signal(esp32, lines([SENDER] * 300 + [OTHER] * 120, step_us=100_000))
    assert (restarts, stats.following) == ([300], OTHER)
    assert is_still(values[300:])
    assert len(values) >= 320


def test_a_sender_that_was_replaced_during_its_silence_is_followed_again():
    macs = [SENDER] * 300 + [OTHER] * 120 + [SENDER, OTHER] * 100
    values, restarts, stats = signal(esp32, lines(macs, step_us=100_000))
    assert (len(restarts), stats.following) == (2, SENDER)
    assert is_still(values[[0, *range(-60, 0)]])


def test_a_far_busier_sender_takes_over_even_with_no_clock():
    datagrams = {mac: simulated.nexmon(room, mac=mac) for mac, room in ROOMS.items()}
    _, restarts, stats = signal(nexmon, [datagrams[mac] for mac in [OTHER] * 20 + ([OTHER] + [SENDER] * 10) * 30])
    assert (len(restarts), stats.following) == (1, SENDER)


@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from([SENDER, OTHER]), st.integers(1, 150)), max_size=6), st.integers(100, 9000))
def test_chunking_never_changes_the_choice_and_senders_are_never_mixed(bursts, size):
    content = b"".join(lines([mac for mac, count in bursts for _ in range(count)], step_us=200_000))
    whole, chunked = (decode(esp32.Decoder(SourceSettings()), chunks) for chunks in ([content], cut(content, [size])))
    assert chunked == whole
    for before, (_, values, _, restart) in pairwise(whole):
        assert restart == (values != before[1])


def test_a_configured_sender_is_followed_however_rare():
    values, _, stats = signal(esp32, lines([SENDER] * 200 + [OTHER] * 2), mac=OTHER.upper())
    assert (len(values), stats.following, stats.dropped) == (2, OTHER, {"other_sender": 200})


def test_a_mac_that_the_format_cannot_check_is_noted():
    values, _, stats = signal(intel5300, [simulated.intel5300(ROOM)], mac=SENDER)
    assert len(values) == 1
    assert "`mac` has no effect" in stats.notes[0]
    assert stats.following is None


@pytest.mark.parametrize(
    "text", ["24:0A:C4:01:02:03", "24-0a-c4-01-02-03", "240a.c401.0203", " 240AC4010203", "24:a:c4:1:2:3"]
)
def test_a_mac_may_be_spelt_in_any_usual_way(text):
    assert parse_mac(text) == 0x240AC4010203


@pytest.mark.parametrize("text", ["", "24:0a:c4:01:02", "24:0a:c4:01:02:0g", "192.168.1.10", "24:0a:c4:01:02:03:04"])
def test_what_is_not_a_mac_is_refused(text):
    with pytest.raises(SensorError, match="not a MAC address"):
        parse_mac(text)


def test_a_crowd_of_strangers_is_tracked_within_bounds_and_displaces_nobody():
    own = simulated.nexmon(ROOMS[SENDER])
    records = [record for n in range(2000) for record in (own, own[:4] + n.to_bytes(6) + own[10:])]
    values, restarts, stats = signal(nexmon, records)
    assert (len(values), restarts) == (2000, [])
    assert len(stats.senders) <= senders.MAX_SENDERS
    assert stats.senders[SENDER] == 2000
