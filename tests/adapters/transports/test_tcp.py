import socket

from adapters.transports.rows import HEADER, rows
from harness import PATIENCE_S


def test_a_server_is_waited_for_and_connected_to_again_after_a_break(listen):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(PATIENCE_S)
        listener = listen(f"tcp:127.0.0.1:{server.getsockname()[1]}")
        listener.until_problem("Connection refused")
        server.listen()
        listener.until(lambda: listener.source.problem is None)
        with server.accept()[0] as connection:
            connection.sendall(HEADER + rows(0, 3) + rows(3)[:-3])
        listener.until(lambda: listener.source.stats.dropped["damaged"] and listener.source.problem is None)
        with server.accept()[0] as connection:
            connection.sendall(rows(5, 8))
            listener.until_number(7)
    assert (listener.numbers, listener.restarts) == ([0, 1, 2, 5, 6, 7], [5])
