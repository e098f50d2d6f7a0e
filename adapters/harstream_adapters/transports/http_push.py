"""Data that a phone posts over HTTP, as Sensor Logger's push does."""

import asyncio
import hmac
import socket
import time
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qs, unquote

import h11
import msgspec

from harstream_adapters.imu.sensor_logger import MAX_MESSAGE_BYTES
from harstream_adapters.samples import SensorError
from harstream_adapters.settings import SourceSettings
from harstream_adapters.transports.addresses import Admission, host_and_port, is_loopback, listen
from harstream_adapters.transports.audience import Audience
from harstream_adapters.transports.intake import READ_BYTES, Intake

MIN_TOKEN_LENGTH = 8
_MAX_CONNECTIONS = 16
_REQUEST_S = 30.0


def check(address: str, settings: SourceSettings, base: Path) -> str:
    host, _ = host_and_port(address, "http")
    Admission(settings)
    if (settings.token is not None or not is_loopback(host)) and len(settings.token or "") < MIN_TOKEN_LENGTH:
        raise SensorError(
            f"`token` must be a secret of at least {MIN_TOKEN_LENGTH} characters, or anyone on the network could push "
            "data; put it at the end of the app's push URL too, as in http://HOST:PORT/TOKEN"
        )
    return address


async def serve(address: str, intake: Intake) -> None:
    check(address, intake.settings, Path())
    endpoint = _Endpoint(Audience(intake), intake.settings.token)
    server = await asyncio.start_server(endpoint.converse, sock=listen(address, "http", socket.SOCK_STREAM))
    intake.problem = f"nothing has been pushed to http:{address}"
    try:
        await asyncio.get_running_loop().create_future()
    finally:
        server.close()
        endpoint.close()


class _Endpoint:
    def __init__(self, audience: Audience, token: str | None) -> None:
        self._audience, self._token = audience, token
        self._writers: dict[asyncio.StreamWriter, bool] = {}  # And whether each has had a request accepted.

    def close(self) -> None:
        self._audience.close()
        for writer in self._writers:
            writer.transport.abort()

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._writers) >= _MAX_CONNECTIONS:  # Idle strangers must not lock the phone out.
            oldest = min(self._writers, key=self._writers.__getitem__)
            del self._writers[oldest]
            oldest.transport.abort()
        self._writers[writer] = False
        connection = h11.Connection(h11.SERVER)
        try:
            with suppress(OSError, h11.ProtocolError, asyncio.CancelledError):
                while True:
                    async with asyncio.timeout(_REQUEST_S):
                        status, text = await self._take_request(connection, reader, writer)
                        headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(text)))]
                        response = h11.Response(status_code=status, reason=status.phrase, headers=headers)
                        for event in (response, h11.Data(text.encode()), h11.EndOfMessage()):
                            writer.write(connection.send(event) or b"")
                        await writer.drain()
                        while connection.their_state is h11.SEND_BODY:  # Closing on unread bytes would lose the reply.
                            await _next_event(connection, reader)
                    connection.start_next_cycle()  # Raises if either side wants to close.
                    await asyncio.sleep(0)
        finally:
            self._writers.pop(writer, None)
            writer.close()

    async def _take_request(
        self, connection: h11.Connection, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> tuple[HTTPStatus, str]:
        request = await _next_event(connection, reader)
        if not isinstance(request, h11.Request) or not (peer := writer.get_extra_info("peername")):
            raise ConnectionError
        if refusal := self._refusal(request, peer[0]):
            return refusal
        if connection.they_are_waiting_for_100_continue:
            writer.write(connection.send(h11.InformationalResponse(status_code=100, headers=[])))
        body = bytearray()
        while isinstance(event := await _next_event(connection, reader), h11.Data):
            body += event.data
            if len(body) > MAX_MESSAGE_BYTES:
                return HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "Too large. Shorten the app's batch period."
        if writer in self._writers:
            self._writers[writer] = True
        self._audience.hear((peer[0], 0), _on_one_line(bytes(body)), time.time())
        return HTTPStatus.OK, "ok"

    def _refusal(self, request: h11.Request, host: str) -> tuple[HTTPStatus, str] | None:
        headers, admission, intake = dict(request.headers), self._audience.admission, self._audience.intake
        if not (admission.allows(host) and admission.wants((host, 0))):
            self._audience.refuse(host)
            return HTTPStatus.FORBIDDEN, "This address may not push here."
        if b"origin" in headers and not self._token:  # Any web page could otherwise post to loopback.
            return HTTPStatus.FORBIDDEN, "Browsers need a token."
        if self._token:
            path, _, query = request.target.decode("latin-1").partition("?")
            authorisation = headers.get(b"authorization", b"").decode("latin-1")
            offers = [unquote(path.rstrip("/").rpartition("/")[2]), *parse_qs(query).get("token", ())]
            offers += [authorisation, authorisation.partition(" ")[2]]
            if not any(hmac.compare_digest(offer.encode(), self._token.encode()) for offer in offers):
                intake.reader.tally.dropped["wrong_token"] += 1
                intake.problem = intake.problem and f"{host} pushes with a wrong `token`, or none"
                return HTTPStatus.UNAUTHORIZED, "Wrong token. End the push URL with the stream's token."
        return None if request.method == b"POST" else (HTTPStatus.METHOD_NOT_ALLOWED, "POST sensor data here.")


async def _next_event(connection: h11.Connection, reader: asyncio.StreamReader) -> object:
    while (event := connection.next_event()) is h11.NEED_DATA:
        connection.receive_data(await reader.read(READ_BYTES))
    return event


def _on_one_line(body: bytes) -> bytes:
    if b"\n" in body and body.lstrip().startswith(b"{"):
        with suppress(ValueError, RecursionError):
            return msgspec.json.format(body, indent=-1)
    return body
