"""Data that a phone posts over HTTP, as Sensor Logger's push does."""

import asyncio
import hmac
import re
import socket
import time
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from pathlib import Path

import msgspec

from harstream_adapters.formats.imu.sensor_logger import MAX_MESSAGE_BYTES
from harstream_adapters.samples import SensorError
from harstream_adapters.settings import SourceSettings
from harstream_adapters.transports import sockets
from harstream_adapters.transports.connection import Connection
from harstream_adapters.transports.intake import Waiting
from harstream_adapters.transports.peers import Admission
from harstream_common.addresses import is_loopback
from harstream_common.http_server import Request, Response, serving

MIN_TOKEN_LENGTH = 8
SHOWN_IN_APP = 499  # Sensor Logger shows its user the text of a reply only if it has this status.
_PHONE_ID = re.compile(rb'"deviceId"\s*:\s*"([\w-]{1,64})"')


identity = sockets.identity


def check(address: str, settings: SourceSettings, base: Path) -> str:
    host, _ = sockets.host_and_port(address, "http")
    Admission(settings)
    if (settings.token is not None or not is_loopback(host)) and len(settings.token or "") < MIN_TOKEN_LENGTH:
        raise SensorError(
            f"`token` must be a secret of at least {MIN_TOKEN_LENGTH} characters, or anyone on the network could push "
            "data; put it at the end of the app's push URL too, as in http://HOST:PORT/TOKEN"
        )
    return address


def serve(address: str, connection: Connection) -> Awaitable[None]:
    """The port is bound before the first await, so that one in use fails the stream's start."""
    check(address, connection.settings, Path())
    listener = connection.resources.enter_context(sockets.listen(address, "http", socket.SOCK_STREAM))
    connection.problem = Waiting(f"nothing has been pushed to http:{address}")
    return _accept(listener, connection)


async def _accept(listener: socket.socket, connection: Connection) -> None:
    async with serving(listener, partial(_respond, connection)):
        await asyncio.get_running_loop().create_future()


async def _respond(connection: Connection, request: Request) -> Response:
    from_app = request.method == "POST" and "expect" not in request.headers and b'"messageId"' in await request.peek()
    response = await _take(connection, request)
    return replace(response, status=SHOWN_IN_APP) if from_app and response.status != HTTPStatus.OK else response


async def _take(connection: Connection, request: Request) -> Response:
    peer, token = (request.peer, 0), connection.settings.token
    admitted, refusing = connection.route(peer)
    for selector in refusing if admitted else connection.selectors:
        selector.refuse(request.peer)
    if not admitted:
        return Response(HTTPStatus.FORBIDDEN, b"This address may not push here.")
    if "origin" in request.headers and not token:  # Any web page could otherwise post to loopback.
        return Response(HTTPStatus.FORBIDDEN, b"Browsers need a token.")
    if token and not _carries(request, token):
        for intake in (selector.intake for selector in admitted):
            intake.reader.stats.dropped["wrong_token"] += 1
            if intake.problem:
                intake.problem = f"the last push, from {request.peer}, had a wrong `token`, or none"
        return Response(HTTPStatus.UNAUTHORIZED, b"Wrong token. End the push URL with the stream's token.")
    if request.method != "POST":
        return Response(HTTPStatus.METHOD_NOT_ALLOWED, b"POST sensor data here.", headers={"Allow": "POST"})
    if (body := await request.read(MAX_MESSAGE_BYTES)) is None:
        return Response(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, b"Too large. Shorten the app's batch period.")
    phone = _PHONE_ID.search(body)  # It tells phones apart even behind one router or proxy.
    message = (request.peer, phone[1].decode() if phone else 0), _on_one_line(body), time.time()
    for selector in connection.route(peer)[0]:  # Streams may have come or gone while the body arrived.
        selector.receive(*message)
    return Response(HTTPStatus.OK, b"ok")


def _carries(request: Request, token: str) -> bool:
    offers = (request.path.strip("/").encode(), request.path.rstrip("/").rpartition("/")[2].encode(), request.bearer)
    return any(hmac.compare_digest(offer, token.encode()) for offer in offers)


def _on_one_line(body: bytes) -> bytes:
    if b"\n" in body and body.lstrip().startswith(b"{"):
        with suppress(ValueError, RecursionError):
            return msgspec.json.format(body, indent=-1)
    return body
