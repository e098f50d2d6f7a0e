import re
import socket
import time
from contextlib import ExitStack

import numpy as np
import pytest

from adapters.formats.csi import simulated
from adapters.simulated_streams import COUNT, STREAMS
from adapters.transports.rows import COLUMNS, HEADER, rows
from harness import free_port
from harstream_adapters import SensorError, read_samples
from harstream_adapters.transports import intake, senders, udp


@pytest.fixture
def port():
    return free_port(socket.SOCK_DGRAM)


@pytest.fixture
def source(port):
    return f"udp:127.0.0.1:{port}"


@pytest.fixture
def device(port, monkeypatch):
    """Makes a sender with a loopback address of its own."""
    monkeypatch.setattr(senders, "_HOST_QUIET_S", 600)
    with ExitStack() as stack:

        def connect(host="127.0.0.1"):
            sock = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            sock.bind((host, 0))
            sock.connect(("127.0.0.1", port))
            return sock

        yield connect


@pytest.mark.parametrize("name", STREAMS)
def test_every_format_gives_the_values_of_its_file_from_a_backlog_of_datagrams(listen, source, device, name):
    stream, listener, board = STREAMS[name], listen(source, rate=100), device()
    for record in [stream.header + stream.records[0], *stream.records[1:]]:
        board.send(record)
    listener.until(lambda: len(listener.numbers) == COUNT)
    values = [np.concatenate([run.values for run in runs]) for runs in (listener.runs, read_samples(stream.content))]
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


def test_a_second_device_is_never_mixed_in_and_is_named(listen, source, device):
    listener, first, second = listen(source, columns=COLUMNS), device("127.0.0.2"), device("127.0.0.3")
    for number in range(0, 10, 2):
        first.send(rows(number))
        second.send(rows(number + 1))
        listener.until_number(number)
    assert listener.numbers == [0, 2, 4, 6, 8]
    assert listener.source.problem == (
        "another sender, 127.0.0.3, is being ignored, and this stream follows 127.0.0.2; "
        'set `sender = "127.0.0.2"` to choose'
    )
    assert listener.source.stats.dropped["other_sender"] >= 3


def test_a_board_that_restarts_on_a_new_port_takes_over_and_loses_nothing(listen, source, device, monkeypatch):
    monkeypatch.setattr(senders, "_PORT_QUIET_S", 0.05)
    listener = listen(source)
    device().send(HEADER + rows(100, 103))
    listener.until_number(102)
    restarted = device()
    for datagram in (HEADER, rows(0), rows(1)):
        restarted.send(datagram)
    listener.until_number(1)
    assert (listener.numbers, listener.restarts) == ([100, 101, 102, 0, 1], [0])
    assert listener.source.stats.packets == 5


@pytest.fixture
def hasty(device, monkeypatch):
    monkeypatch.setattr(senders, "_HOST_QUIET_S", 0.02)
    monkeypatch.setattr(senders, "_PORT_QUIET_S", 0.02)


def ignored(listener, sensor, datagram):
    """Whether a datagram that is sent while the followed sensor pauses stays out of the stream."""
    numbers, dropped = listener.numbers, listener.source.stats.dropped["other_sender"]
    sensor.send(datagram)
    listener.until(lambda: listener.numbers != numbers or listener.source.stats.dropped["other_sender"] > dropped)
    return listener.numbers == numbers


@pytest.mark.parametrize("host", ["127.0.0.2", "127.0.0.3"])
def test_a_second_sensor_never_takes_the_stream_of_one_that_pauses(listen, source, device, hasty, host):
    listener, first, second = listen(source, columns=COLUMNS), device("127.0.0.2"), device(host)
    first.send(rows(0))
    second.send(rows(50))
    time.sleep(0.05)  # The kernel turns its time stamps on a moment after it is asked to.
    first.send(rows(1))
    second.send(rows(51))
    first.send(rows(2))
    listener.until_problem("is being ignored")
    following = listener.source.stats.following
    listener.idle(0.05)
    assert ignored(listener, second, rows(52))
    if host != "127.0.0.2":
        assert ignored(listener, device(host), rows(0))  # It has restarted.
    first.send(rows(3))
    listener.until_number(3)
    assert (listener.numbers, listener.restarts, listener.source.stats.following) == ([0, 1, 2, 3], [], following)


def test_the_complaint_ends_when_the_second_sensor_does_and_stray_traffic_makes_none(
    listen, source, device, monkeypatch
):
    listener, first = listen(source), device("127.0.0.2")
    first.send(HEADER + rows(0, 3))
    device("127.0.0.9").send(b"M-SEARCH * HTTP/1.1\r\n")
    listener.until_number(2)
    first.send(rows(3))
    listener.until_number(3)
    assert listener.source.problem is None
    device("127.0.0.3").send(HEADER + rows(0, 3))
    listener.idle(0.02)
    first.send(rows(4))
    listener.until_problem("127.0.0.3, is being ignored")
    monkeypatch.setattr(senders, "SILENCE_S", 0)
    assert listener.source.problem is None


@pytest.mark.parametrize("resumed", [rows(9003, 9020), HEADER + rows(0, 17)], ids=["running on", "restarted"])
def test_a_sensor_is_followed_to_a_new_address_and_that_shows(listen, source, device, hasty, monkeypatch, resumed):
    monkeypatch.setattr(senders, "SILENCE_S", 0.3)
    monkeypatch.setattr(senders, "_NOTICE_S", 0.3)
    listener, problems = listen(source), []
    device("127.0.0.2").send(HEADER + rows(9000, 9003))
    listener.until_number(9002)
    assert listener.source.stats.following.startswith("127.0.0.2:")
    device("127.0.0.3").send(resumed)
    listener.until(lambda: problems.append(listener.source.problem) or len(listener.numbers) == 20)
    assert "it now follows 127.0.0.3" in problems[-1]
    assert listener.source.stats.following.startswith("127.0.0.3:")
    assert (listener.restarts, listener.runs[-1].channels) == ([listener.numbers[3]], COLUMNS[1:])
    listener.until(lambda: listener.source.problem is None)


@pytest.mark.parametrize(
    "sent", [HEADER + rows(500_000, 500_003), HEADER.replace(b"acc", b"mag") + rows(0, 3)], ids=["clock", "channels"]
)
def test_a_newcomer_that_cannot_be_the_same_sensor_is_ignored(listen, source, device, hasty, sent):
    listener = listen(source)
    device("127.0.0.2").send(HEADER + rows(9000, 9003))
    listener.until_number(9002)
    assert ignored(listener, device("127.0.0.3"), sent)
    assert "127.0.0.3, is being ignored" in listener.source.problem


@pytest.mark.parametrize("restarted", [False, True])
def test_the_first_sensor_gets_its_stream_back_for_good(listen, source, device, hasty, restarted):
    listener, first, second = listen(source), device("127.0.0.2"), device("127.0.0.3")
    first.send(HEADER + rows(100, 103))
    listener.until_number(102)
    assert not ignored(listener, second, HEADER + rows(0, 3))
    assert not ignored(
        listener, *((device("127.0.0.2"), HEADER + rows(103, 106)) if restarted else (first, rows(103, 106)))
    )
    listener.idle(0.05)
    assert ignored(listener, second, rows(3))
    assert (listener.numbers, listener.restarts) == ([100, 101, 102, 0, 1, 2, 103, 104, 105], [0, 103])
    assert listener.source.stats.packets == 9
    assert listener.source.stats.following.startswith("127.0.0.2:")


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


def test_a_stray_datagram_does_not_keep_the_sensor_waiting(listen, source, device):
    listener = listen(source)
    device("127.0.0.9").send(b"M-SEARCH * HTTP/1.1\r\n")
    listener.until_problem("no format known")
    device().send(HEADER + rows(0, 3))
    listener.until_number(2)


def test_a_script_that_opens_a_port_for_each_row_is_one_sender(listen, source, device):
    listener = listen(source, columns=COLUMNS)
    for number in range(40):
        device().send(rows(number))
    listener.until_number(39)
    assert listener.numbers[-39:] == list(range(1, 40))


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
