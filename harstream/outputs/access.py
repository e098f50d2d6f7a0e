"""Who may reach the page and the metrics: their listening sockets, their tokens, and the page's checks."""

import hmac
import logging
import re
import secrets
import socket
import stat
from contextlib import suppress
from http import HTTPStatus
from ipaddress import ip_address
from pathlib import Path

from harstream.errors import HarstreamError
from harstream.store import disk
from harstream_common import addresses
from harstream_common import http_server as http

log = logging.getLogger(__name__)

WEB_TOKEN_FILE = "web-token"
_TOKEN = re.compile(rb"[\w-]{16,200}")


def listen(address: str) -> socket.socket:
    try:
        return addresses.listen(address)
    except OSError as error:
        raise HarstreamError("failed", f"cannot listen on {address}: {error.strerror}; see [endpoints]") from None


def stored_token(path: Path) -> bytes:
    """A token that outlasts a restart, so that its holders stay signed in. It is replaced if others could read it."""
    with suppress(OSError):
        if not path.stat().st_mode & stat.S_IRWXO and _TOKEN.fullmatch(token := path.read_bytes().strip()):
            return token
    token = secrets.token_urlsafe(16).encode()
    try:
        disk.make_folder(path.parent)
        disk.replace(path, token + b"\n")
    except OSError as error:
        log.warning("cannot write %s: %s; that token lasts until the daemon stops", path, error.strerror)
    return token


class Auth:
    """Admits only a holder of the token to the page, and never another site in their browser."""

    def __init__(self, listening_on: str, state_dir: Path) -> None:
        host, port = addresses.host_and_port(listening_on)
        machine = socket.gethostname().lower()
        on_the_network = f"{machine.partition('.')[0]}.local"
        self._names = {"localhost", host.lower(), machine, on_the_network}
        self._token = stored_token(state_dir / WEB_TOKEN_FILE)
        place = f"{on_the_network}:{port}" if host in ("0.0.0.0", "::") else listening_on
        # A browser never sends the part after #, whereas a cookie would go to every other port of the box.
        self.address = f"http://{place}/#token={self._token.decode()}"

    def refusal(self, request: http.Request, *, needs_token: bool) -> http.Response | None:
        # Another site can point its own name at this box, but cannot hide that name.
        if request.host not in self._names and not _is_address(request.host):
            return http.Response(HTTPStatus.FORBIDDEN, b"open this page by the box's IP address or its own name\n")
        own = f"http://{request.headers.get('host')}"
        if request.headers.get("origin", own) != own:
            return http.Response(HTTPStatus.FORBIDDEN, b"other sites may not use this page\n")
        if needs_token and not hmac.compare_digest(request.bearer, self._token):
            return http.unauthorised("open the address that `harstream status` prints")
        return None


def _is_address(host: str) -> bool:
    with suppress(ValueError):
        return bool(ip_address(host))
    return False
