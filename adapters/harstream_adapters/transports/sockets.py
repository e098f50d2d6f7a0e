"""The addresses of the network transports, with errors that name the setting."""

import errno
import socket

from harstream_adapters.samples import SensorError
from harstream_common import addresses


def host_and_port(address: str, scheme: str) -> tuple[str, int]:
    """A path after the port, as in a pasted URL, is left out."""
    try:
        return addresses.host_and_port(address.partition("/")[0].strip())
    except ValueError:
        raise SensorError(
            f"`source` is '{scheme}:{address}'; it should be {scheme}:HOST:PORT with a port from 1 to 65535, "
            f"as in {scheme}:{'192.168.1.20' if scheme == 'tcp' else '0.0.0.0'}:5005"
        ) from None


def identity(address: str) -> tuple[str, int]:
    host, port = host_and_port(address, "udp")
    return host.lower().replace("localhost", "127.0.0.1"), port


def listen(address: str, scheme: str, kind: socket.SocketKind) -> socket.socket:
    host, port = host_and_port(address, scheme)
    try:
        return addresses.listen(f"{host}:{port}", kind, dual_stack=True)
    except OSError as error:
        advice = {
            errno.EADDRINUSE: "; stop the program that uses it, or tap a running daemon with --stream",
            errno.EADDRNOTAVAIL: "; HOST is this machine's address, or 0.0.0.0 for all of them, not the sensor's",
        }.get(error.errno or 0, "")
        raise SensorError(f"cannot listen on {scheme}:{address}: {error.strerror}{advice}") from error
