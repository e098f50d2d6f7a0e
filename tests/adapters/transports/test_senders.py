"""Which of the simulated devices on a UDP port a stream follows."""

import time

import pytest

from adapters.transports.rows import COLUMNS, HEADER, rows
from harstream_adapters.transports import senders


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
