"""A simulated board on a pseudo-terminal, reached through a link that comes and goes as a device does."""

import fcntl
import os
import termios

import serial

from adapters.formats.csi import simulated
from adapters.transports.rows import HEADER, rows
from harstream_adapters.transports import serial_port


def esp32(number):
    return simulated.esp32(simulated.channel(64), 10_000 * number)


def test_a_sketch_is_read_in_whatever_pieces_it_comes(listen, board):
    listener, content = listen(f"serial:{board.path}"), b"IMU ready\r\n" + HEADER + rows(0, 9)
    for start in range(0, len(content), 23):
        board.write(content[start : start + 23])
        listener.idle(0.001)
    listener.until_number(8)
    assert listener.numbers == list(range(9))
    assert listener.source.problem is None


def test_unplugging_spoils_only_the_cut_row_and_the_header_still_holds(listen, board):
    listener = listen(f"serial:{board.path}")
    board.write(HEADER + rows(0, 5) + rows(5)[:-3])
    listener.until_number(4)
    board.unplug()
    listener.until_problem("is it plugged in?")
    board.plug()
    listener.until(lambda: listener.source.problem is None)
    board.write(rows(7, 10))
    listener.until_number(9)
    assert (listener.numbers, listener.restarts) == ([0, 1, 2, 3, 4, 7, 8, 9], [7])


def test_opening_never_lowers_dtr_or_rts_and_closing_leaves_them_raised(listen, board, monkeypatch):
    """A pseudo-terminal has no modem lines, so the requests for them are watched."""
    requests, ioctl = [], fcntl.ioctl

    def watched(descriptor, request, *arguments):
        if request in (termios.TIOCMBIC, termios.TIOCMBIS, termios.TIOCMSET):
            return requests.append(request)
        return ioctl(descriptor, request, *arguments)

    monkeypatch.setattr(fcntl, "ioctl", watched)
    with board.path.open("rb") as slave:
        attributes = termios.tcgetattr(slave)
        attributes[2] |= termios.HUPCL
        termios.tcsetattr(slave, termios.TCSANOW, attributes)
        listen(f"serial:{board.path}").stop()
    assert set(requests) == {termios.TIOCMBIS}
    assert not board.attributes[2] & termios.HUPCL


def test_the_baud_rate_is_found(listen, board):
    listener, numbers = listen(f"serial:{board.path}"), iter(range(10**6))
    listener.until(
        lambda: listener.runs and listener.source.settings.baud,
        while_doing=lambda: board.write_at(termios.B2000000, esp32(next(numbers))),
    )
    assert (listener.source.settings.baud, listener.source.format) == (2_000_000, "esp32")


def test_a_wrong_baud_rate_is_named_and_left_as_set(listen, board):
    listener = listen(f"serial:{board.path}", baud=9600)
    listener.until_problem("`baud` looks wrong", while_doing=lambda: board.write_at(termios.B921600, esp32(0)))
    assert board.attributes[4] == termios.B9600
    listener.until(lambda: "noise" not in (listener.source.problem or ""))  # The board has fallen silent.


def test_the_search_tries_the_rates_that_esp32_csi_tool_recommends(listen, board, monkeypatch):
    tried, interrupt = set(), serial_port.Connection.interrupt
    opened, open_port = [], serial_port._open
    monkeypatch.setattr(serial_port, "_open", lambda *where: opened.append(open_port(*where)) or opened[-1])
    monkeypatch.setattr(
        serial_port.Connection, "interrupt", lambda *why: tried.add(opened[-1].baudrate) or interrupt(*why)
    )
    listener = listen(f"serial:{board.path}")
    listener.until(lambda: tried >= {1152000, 1500000, 1552000}, while_doing=lambda: board.write(b"\xf0" * 99))
    listener.until_problem("is silent; trying other baud rates")


def test_the_noise_of_a_boot_starts_no_search(listen, board):
    listener = listen(f"serial:{board.path}")
    board.write(bytes(range(128, 256)) + b"\n")
    listener.idle(0.15)
    assert board.attributes[4] == termios.B115200


def test_missing_permission_names_the_group_to_join(listen):
    master, slave = os.openpty()
    os.fchmod(slave, 0)
    user = os.geteuid()
    os.seteuid(user or 65534)  # Root may open anything.
    try:
        listen(f"serial:{os.ttyname(slave)}").until_problem("sudo usermod -aG")
    finally:
        os.seteuid(user)
        os.close(master)
        os.close(slave)


def test_a_port_that_another_program_holds_is_waited_for(listen, board):
    with serial.Serial(str(board.path), exclusive=True):
        listener = listen(f"serial:{board.path}")
        listener.until_problem("in use by another program")
    listener.until(lambda: listener.source.problem is None)


def test_a_file_is_no_serial_port(listen, tmp_path):
    (tmp_path / "file").touch()
    listen(f"serial:{tmp_path / 'file'}").until_problem("cannot be opened as a serial port")
