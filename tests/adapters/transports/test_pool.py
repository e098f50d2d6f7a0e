"""Several streams on one simulated device: a pseudo-terminal, or real sockets."""

import socket
import termios
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import serial

from adapters.formats.csi import simulated
from adapters.simulated_streams import STREAMS
from adapters.transports.rows import COLUMNS, HEADER, rows
from harness import PATIENCE_S, free_port
from harstream_adapters import SensorError, SourceSettings, check_sharing, check_source

GYRO = ("time (s)", "gyro_x (rad/s)", "-", "-")


def test_one_serial_device_under_two_names_feeds_each_streams_own_reader(listen, board):
    plain, renamed = listen(f"serial:{board.path}"), listen(f"serial:{board.path.resolve()}", columns=GYRO)
    board.write(HEADER + rows(0, 5))
    plain.until_number(4)
    assert plain.numbers == renamed.numbers == list(range(5))
    assert (plain.runs[0].channels, renamed.runs[0].channels) == (COLUMNS[1:], GYRO[1:2])


def test_one_serial_receiver_is_two_streams_by_mac(listen, board):
    macs = simulated.SENDER, simulated.OTHER
    listeners = [listen(f"serial:{board.path}", mac=mac) for mac in macs]
    for number in range(40):
        board.write(simulated.esp32(simulated.channel(64, seed=number % 2), 5000 * number, mac=macs[number % 2]))
        listeners[0].idle(0.001)
    listeners[0].until(lambda: all(len(listener.numbers) == 20 for listener in listeners))
    assert tuple(listener.source.stats.following for listener in listeners) == macs


@pytest.mark.parametrize("first_columns", [None, GYRO])
def test_a_stream_that_joins_inside_a_line_gets_the_header_and_disturbs_nobody(listen, board, first_columns):
    first = listen(f"serial:{board.path}", columns=first_columns)
    board.write(b"IMU ready\n" + HEADER + rows(120, 125) + rows(125)[:6])
    first.until_number(124)
    late = listen(f"serial:{board.path}")
    board.write(rows(125)[6:] + rows(126))
    late.until_number(126)
    assert (late.numbers, late.runs[0].channels) == ([125, 126], COLUMNS[1:])
    late.stop()
    board.write(rows(127))
    first.until_number(127)
    assert (first.numbers, first.restarts, first.source.stats.damaged) == (list(range(120, 128)), [], 0)


def test_the_device_outlasts_the_stream_that_opened_it_and_is_free_after_the_last(listen, board):
    first, second = (listen(f"serial:{board.path}") for _ in range(2))
    board.write(HEADER + rows(0, 3))
    first.until_number(2)
    first.stop()
    board.write(rows(3))
    second.until_number(3)
    assert (first.numbers, second.numbers, second.restarts) == ([0, 1, 2], [0, 1, 2, 3], [])
    second.stop()
    serial.Serial(str(board.path), exclusive=True).close()


def test_two_names_share_a_device_that_appears_later_and_part_when_they_lead_to_two(listen, board, tmp_path):
    board.unplug()
    (alias := tmp_path / "by-id").symlink_to(tmp_path / "nowhere")
    one, other = (listen(f"serial:{path}", columns=COLUMNS) for path in (board.path, alias))
    other.until_problem("is it plugged in?")
    board.plug()
    alias.unlink()
    alias.symlink_to(board.path.resolve())
    one.until(lambda: one.source.problem is other.source.problem is None)
    board.write(rows(0, 3))
    one.until(lambda: one.numbers == other.numbers == [0, 1, 2])

    second = type(board)(alias)
    alias.unlink()
    second.plug()
    board.unplug()
    one.until_problem("is it plugged in?")
    other.until(lambda: other.source.problem is None)
    second.write(rows(7))
    other.until_number(7)
    second.unplug()
    assert one.numbers == [0, 1, 2]


def test_the_baud_search_serves_every_stream(listen, board):
    listeners, numbers = [listen(f"serial:{board.path}", columns=COLUMNS) for _ in range(2)], iter(range(10**6))
    listeners[0].until(
        lambda: all(listener.runs and listener.source.settings.baud for listener in listeners),
        while_doing=lambda: board.write_at(termios.B921600, rows(next(numbers))),
    )
    assert [listener.source.settings.baud for listener in listeners] == [921600] * 2


def test_a_fused_stream_shares_its_device_between_its_sources_and_with_another_stream(listen, board):
    source = f"serial:{board.path}"
    parts = {"a": SourceSettings(source=source, columns=COLUMNS), "b": SourceSettings(source=source, columns=GYRO)}
    fused, single, numbers = listen("", sources=parts), listen(source, columns=COLUMNS), iter(range(10**6))
    fused.until(
        lambda: all(one.started for one in fused.source.sources.values()), lambda: board.write(rows(next(numbers)))
    )
    assert [one.stats.packets for one in fused.source.sources.values()] == [len(single.numbers)] * 2


@pytest.mark.parametrize("name", ["text-csv", "harstream"])
def test_a_tcp_sensor_gets_one_connection_and_a_late_stream_its_header(listen, name):
    stream = STREAMS[name]
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        first = listen(f"tcp:127.0.0.1:{port}")
        first.idle(0.1)
        with server.accept()[0] as sensor:
            sensor.sendall(stream.header + b"".join(stream.records[:5]))
            first.until(lambda: len(first.numbers) == 5)
            late = listen(f"tcp:localhost:{port}")
            sensor.sendall(b"".join(stream.records[5:10]))
            first.until(lambda: len(first.numbers) == 10)
        assert (late.numbers, late.runs[0].channels) == (first.numbers[5:], first.runs[0].channels)


@pytest.mark.parametrize("settings", [{}, {"sender": "127.0.0.1"}])
def test_a_late_stream_on_a_udp_port_gets_its_senders_header(listen, settings):
    port = free_port(socket.SOCK_DGRAM)
    first = listen(f"udp:127.0.0.1:{port}", **settings)
    with socket.socket(type=socket.SOCK_DGRAM) as board:
        board.sendto(HEADER + rows(0, 3), ("127.0.0.1", port))
        first.until_number(2)
        late = listen(f"udp:localhost:{port}", **settings)
        board.sendto(rows(3), ("127.0.0.1", port))
        late.until_number(3)
    assert (first.numbers, late.numbers, late.runs[0].channels) == ([0, 1, 2, 3], [3], COLUMNS[1:])


def test_a_phone_feeds_two_streams_and_one_may_leave(listen):
    port, token = free_port(), "0123456789"
    first, second = (listen(f"http:127.0.0.1:{port}", token=token, columns=columns) for columns in (COLUMNS, GYRO))
    elsewhere = listen(f"http:127.0.0.1:{port}", token=token, sender="127.0.0.9")

    def push(body):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with ThreadPoolExecutor(1) as pool:
            reply = pool.submit(opener.open, f"http://127.0.0.1:{port}/{token}", body, PATIENCE_S)
            second.until(reply.done)
        reply.result().close()

    push(rows(0, 2))
    first.stop()
    push(rows(2))
    assert (first.numbers, second.numbers, elsewhere.numbers) == ([0, 1], [0, 1, 2], [])
    second.stop()
    elsewhere.stop()
    socket.create_server(("127.0.0.1", port)).close()


@pytest.mark.parametrize(
    ("source", "key", "values"),
    [("serial:/dev/ttyUSB0", "baud", (9600, None)), ("http:127.0.0.1:8000", "token", ("secret-1", "secret-2"))],
)
def test_the_check_names_a_setting_on_which_two_streams_disagree(source, key, values):
    one, other = (check_source(SourceSettings(source=source, **{key: value}), Path()) for value in values)
    fused = SourceSettings(sources={"arm": other, "leg": SourceSettings(source="-")})
    check_sharing({"a": one, "b": one})
    with pytest.raises(SensorError, match=rf"streams.a and streams.b.sources.arm: .* the same `{key}`") as refusal:
        check_sharing({"a": one, "b": fused})
    assert "secret" not in str(refusal.value)


def test_a_stream_that_disagrees_fails_alone(listen, board):
    first = listen(f"serial:{board.path}", columns=COLUMNS, baud=9600)
    with pytest.raises(SensorError, match="the same `baud`"):
        listen(f"serial:{board.path}", baud=115200).to_the_end()
    board.write(rows(0))
    first.until_number(0)


@pytest.mark.parametrize("scheme", ["udp", "http"])
def test_a_stream_that_stops_before_its_transport_has_run_leaves_nothing_open(listen, scheme):
    source = f"{scheme}:127.0.0.1:{free_port()}"
    listen(source).stop()
    before = len(list(Path("/proc/self/fd").iterdir()))
    listener = listen(source, wait=False)
    listener.task.get_loop().call_soon(listener.task.cancel)
    listener.idle(0.01)
    assert listener.task.cancelled()
    assert len(list(Path("/proc/self/fd").iterdir())) == before
