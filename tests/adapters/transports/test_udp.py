import re
import socket
import time

import numpy as np
import pytest

from adapters.formats.csi import simulated
from adapters.simulated_streams import COUNT, STREAMS
from adapters.transports.rows import COLUMNS, HEADER, rows
from harstream_adapters import SensorError, read_samples
from harstream_adapters.transports import intake, udp


@pytest.mark.parametrize("name", STREAMS)
def test_every_format_gives_the_values_of_its_file_from_a_backlog_of_datagrams(listen, source, device, name):
    stream, board = STREAMS[name], device()
    listener = listen(source, rate=100, format=stream.settings.format)
    for record in [stream.header + stream.records[0], *stream.records[1:]]:
        board.send(record)
    listener.until(lambda: len(listener.numbers) == COUNT)
    values = [
        np.concatenate([run.values for run in runs])
        for runs in (listener.runs, read_samples(stream.content, stream.settings))
    ]
    assert np.array_equal(*values)
    assert not +listener.source.stats.dropped


def test_a_datagram_needs_no_line_end_and_its_first_row_is_not_held_back(listen, source, device):
    listener, board = listen(source, columns=COLUMNS), device()
    board.send(rows(0).strip())
    listener.until_number(0)
    for number in range(1, 50):
        board.send(rows(number).strip())
    listener.until_number(49)
    assert listener.numbers == list(range(50))


def test_arrival_is_when_the_datagram_came_and_not_when_it_was_read(listen, source, device):
    listener, board = listen(source, columns=COLUMNS), device()
    time.sleep(0.05)  # The kernel turns its time stamps on a moment after it is asked to.
    before = time.time()
    board.send(rows(0))
    time.sleep(0.1)
    busy_until = time.time()
    listener.until_number(0)
    assert before - 1e-3 <= listener.runs[0].arrival < busy_until


def test_boards_on_one_port_are_separate_streams_by_address(listen, source, device):
    listeners = [listen(source, columns=COLUMNS, sender=f"127.0.0.{host}") for host in (2, 3)]
    listeners.append(listen(source, columns=COLUMNS))
    boards = [device(f"127.0.0.{host}") for host in (2, 3, 4)]
    for number in range(30):
        boards[number % 3].send(rows(number))
    listeners[0].until(lambda: sum(len(listener.numbers) for listener in listeners) == 30)
    assert [listener.numbers for listener in listeners] == [list(range(first, 30, 3)) for first in range(3)]


def test_links_through_one_receiver_are_separate_streams_by_mac(listen, source, device):
    macs, receiver = (simulated.SENDER, simulated.OTHER), device()
    listeners = [listen(source, mac=mac) for mac in macs]
    for number in range(40):
        receiver.send(simulated.esp32(simulated.channel(64, seed=number % 2), 5000 * number, mac=macs[number % 2]))
    listeners[0].until(lambda: all(len(listener.numbers) == 20 for listener in listeners))
    for listener in listeners:
        assert len(np.unique(np.concatenate([run.values for run in listener.runs]), axis=0)) == 1
    assert listeners[0].runs[0].values[0].tolist() != listeners[1].runs[0].values[0].tolist()


def test_an_old_fault_does_not_explain_a_new_one_and_neither_explains_silence(listen, source, device, monkeypatch):
    listener, board = listen(source), device()
    board.send(HEADER + rows(0, 3) + b"0.03,oops,1,2\n" + rows(4))
    listener.until_number(4)
    assert listener.source.stats.first_fault
    board.send(b"calibrating\n" * 200)
    listener.until_problem("gives no samples")
    assert listener.source.problem == "text data arrives, but gives no samples"
    monkeypatch.setattr(intake, "SILENCE_S", 0)
    assert listener.source.problem is None


@pytest.mark.parametrize(("everywhere", "wifi", "named"), [(0, 0, []), (0, 2, ["wlan0"]), (1, 0, ["all"])])
def test_silence_on_nexmons_port_names_rp_filter(listen, source, port, tmp_path, monkeypatch, everywhere, wifi, named):
    for name, value in {"all": everywhere, "wlan0": wifi, "eth0": 1}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "rp_filter").write_text(f"{value}\n")
    monkeypatch.setattr(udp, "IPV4_SETTINGS", tmp_path)
    monkeypatch.setattr(udp, "NEXMON_PORT", port)
    assert re.findall(r"conf\.(\w+)\.rp_filter=0", listen(source).source.problem) == named


def test_only_allowed_addresses_are_heard(listen, source, device):
    listener = listen(source, columns=COLUMNS, allow=("127.0.1.0/24",))
    stranger = device("127.0.0.2")
    stranger.send(rows(0))
    stranger.send(rows(1))
    listener.until_problem("127.0.0.2, which `allow` does not list")
    device("127.0.1.7").send(rows(2))
    listener.until_number(2)
    assert (listener.numbers, listener.source.problem) == ([2], None)
    assert listener.source.stats.dropped == {"not_allowed": 2}


def test_datagrams_that_the_kernel_had_no_room_for_are_counted(listen, source, device, monkeypatch):
    monkeypatch.setattr(udp, "RECEIVE_BUFFER_BYTES", 4096)
    listener, board = listen(source, columns=COLUMNS), device()
    for number in range(100):
        board.send(rows(number))
    listener.until_number(0)
    board.send(rows(100))
    listener.until_number(100)
    assert listener.source.stats.dropped["overflow"] == 101 - len(listener.numbers) > 0


def test_the_port_is_free_once_its_last_stream_has_stopped(listen, source, port, device):
    first, second = (listen(source, columns=COLUMNS) for _ in range(2))
    first.stop()
    device().send(rows(0))
    second.until_number(0)
    second.stop()
    with socket.socket(type=socket.SOCK_DGRAM) as other_program:
        other_program.bind(("127.0.0.1", port))
        with pytest.raises(SensorError, match="stop the program that uses it"):
            listen(source).to_the_end()
    assert first.numbers == []
