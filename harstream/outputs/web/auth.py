"""Who may use the page: only one who holds the token, and never another site in their browser."""

import hmac
import socket
from contextlib import suppress
from http import HTTPStatus
from ipaddress import ip_address
from pathlib import Path

from harstream.tokens import kept_token
from harstream_common import http_server as http
from harstream_common.addresses import host_and_port

TOKEN_FILE = "web-token"


class Auth:
    def __init__(self, listening_on: str, state_dir: Path) -> None:
        host, port = host_and_port(listening_on)
        machine = socket.gethostname().lower()
        on_the_network = f"{machine.partition('.')[0]}.local"
        self._names = {"localhost", host.lower(), machine, on_the_network}
        self._token = kept_token(state_dir / TOKEN_FILE)
        place = f"{on_the_network}:{port}" if host in ("0.0.0.0", "::") else listening_on
        # A browser sends the part after # to nobody. A cookie would go to every other port of the box.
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
