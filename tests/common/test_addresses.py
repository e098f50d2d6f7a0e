import socket

import pytest

from harness import free_port
from harstream_common.addresses import host_and_port, is_loopback, listen


@pytest.mark.parametrize(("address", "parts"), [("box:1", ("box", 1)), ("[::1]:65535", ("::1", 65535))])
def test_an_address_is_a_host_and_a_port(address, parts):
    assert host_and_port(address) == parts


@pytest.mark.parametrize("address", ["", "5005", ":5005", "box:", "box:0", "box:65536", "a/b:1", "a..b:1", "a\0:1"])
def test_anything_else_is_refused(address):
    with pytest.raises(ValueError, match="is not HOST:PORT"):
        host_and_port(address)


def test_only_this_machines_own_names_are_loopback():
    assert all(map(is_loopback, ["127.0.0.2", "::1", "::ffff:127.0.0.1", "LocalHost"]))
    assert not any(map(is_loopback, ["0.0.0.0", "::", "*", "localhost.example.com"]))


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_localhost_is_ipv4_and_a_port_is_taken_once(kind):
    port = free_port(kind)
    with listen(f"localhost:{port}", kind) as sock:
        assert (sock.getsockname(), sock.getblocking()) == (("127.0.0.1", port), False)
        with pytest.raises(OSError, match="in use"):
            listen(f"127.0.0.1:{port}", kind)
