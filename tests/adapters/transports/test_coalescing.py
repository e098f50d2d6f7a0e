"""Bytes wait undecoded only when that delays no window."""

import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.transports.rows import COLUMNS, rows
from harness import free_port
from harstream_adapters.transports.coalescing import MAX_WAIT_S, ReadCoalescer


def after(arrivals):
    coalescer = ReadCoalescer()
    for number, arrival in enumerate(arrivals):
        coalescer.observe(number / 100, arrival)
    return coalescer


@given(st.lists(st.floats(0, 0.2), min_size=1, max_size=20), st.floats(0, 2))
def test_the_wait_ends_before_the_sample_can_arrive(delays, ahead):
    delays = [0, *delays]
    arrivals = [1000 + number / 100 for number in range(400)]
    for number in range(400):
        arrivals[number] = max(
            arrivals[number] + delays[number % len(delays)] * (number % 50 < 25), *arrivals[:number][-1:], 0
        )
    wait_s = after(arrivals).wait_s(4 + ahead, now=1004)
    assert wait_s < ahead or wait_s == 0
    assert wait_s == MAX_WAIT_S or ahead < 0.6


@pytest.mark.parametrize("speed", [1.2, 2, 50])
def test_a_source_that_runs_ahead_of_the_wall_clock_never_waits(speed):
    count = round(500 * speed)
    assert after([1000 + number / 100 / speed for number in range(count)]).wait_s(count / 100 + 1, now=1005) == 0


def test_a_steady_source_that_begins_to_hurry_stops_waiting():
    steady = [1000 + number / 100 for number in range(350)]
    assert after(steady).wait_s(4, now=1003.5) > 0.4
    assert after(steady + [1003.5] * 10).wait_s(4, now=1003.5) == 0


@pytest.fixture
def patient(listen, monkeypatch):
    """Makes a listener whose every wait lasts the given time, and its sensor."""
    with socket.socket(type=socket.SOCK_DGRAM) as board:

        def start(wait_s, columns=COLUMNS):
            monkeypatch.setattr(ReadCoalescer, "wait_s", lambda *_, **__: wait_s)
            board.connect(("127.0.0.1", port := free_port(socket.SOCK_DGRAM)))
            listener = listen(f"udp:127.0.0.1:{port}", columns=columns, due=lambda samples: 1e9)

            def send(numbers):
                for number in numbers:
                    board.send(rows(number).strip())
                    listener.idle(0.002)

            return listener, send

        yield start


def test_held_rows_come_in_one_batch_and_none_is_lost_on_stopping(patient):
    listener, send = patient(600)
    send(range(10))
    assert (listener.numbers, listener.source.problem) == ([0], None)
    listener.stop()
    assert (listener.numbers, len(listener.runs)) == (list(range(10)), 2)


def test_held_rows_come_though_the_sensor_falls_silent(patient):
    listener, send = patient(0.05)
    send(range(5))
    listener.until_number(4)


def test_rows_whose_only_clock_is_their_arrival_are_never_held(patient):
    listener, send = patient(600, columns=("-", *COLUMNS[1:]))
    send(range(5))
    listener.until_number(4)
