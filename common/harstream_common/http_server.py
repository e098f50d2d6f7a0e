"""A small HTTP server on the running loop, with h11 for the protocol.

A web framework would add a quarter to the daemon's memory, for a handful of routes.
"""

import asyncio
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import parse_qsl, unquote

import h11

MAX_CONNECTIONS = 32
TIMEOUT_S = 30.0  # For a whole request, and for each write.
PEEK_S = 1.0
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]  # Names are in lower case.
    peer: str
    read: Callable[[int], Awaitable[bytes | None]]  # The body, or None if it is longer than the given limit.
    peek: Callable[[], Awaitable[bytes]]  # As much of the body's start as comes soon, before any `read`.

    @property
    def host(self) -> str:
        host = self.headers.get("host", "").lower()
        return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]

    @property
    def bearer(self) -> bytes:
        return self.headers.get("authorization", "").rpartition(" ")[2].encode()


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes | AsyncGenerator[bytes, None]
    content_type: str = "text/plain; charset=utf-8"
    headers: Mapping[str, str] = field(default_factory=dict)


Respond = Callable[[Request], Awaitable[Response]]


def unauthorised(advice: str) -> Response:
    body = f"the token is missing or wrong; {advice}\n".encode()
    return Response(HTTPStatus.UNAUTHORIZED, body, headers={"WWW-Authenticate": "Bearer"})


@asynccontextmanager
async def serving(listener: socket.socket, respond: Respond) -> AsyncIterator[None]:
    open_: dict[_Client, asyncio.Task[None]] = {}

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(open_) >= MAX_CONNECTIONS:  # A client that was never served goes first, so idle ones lock nobody out.
            open_.pop(min(open_, key=lambda other: other.served)).cancel()
        client = _Client(reader, writer)
        open_[client] = task = asyncio.create_task(client.serve(respond))
        task.add_done_callback(lambda _: open_.pop(client, None))
        task.add_done_callback(lambda _: writer.transport.abort())

    server = await asyncio.start_server(accept, sock=listener)
    try:
        yield
    finally:
        server.close()
        for task in open_.values():
            task.cancel()
        await asyncio.gather(*open_.values(), return_exceptions=True)


class _Client:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.served = False
        self._reader, self._writer, self._protocol = reader, writer, h11.Connection(h11.SERVER)
        writer.transport.set_write_buffer_limits(0)  # So that nothing is unsent when we close.

    async def serve(self, respond: Respond) -> None:
        with suppress(OSError, h11.ProtocolError):
            while True:
                async with asyncio.timeout(TIMEOUT_S):
                    request = await self._request()
                    response = await respond(request)
                self.served |= response.status == HTTPStatus.OK
                await self._answer(response, with_body=request.method != "HEAD")
                async with asyncio.timeout(TIMEOUT_S):
                    while self._protocol.their_state is h11.SEND_BODY:  # Closing on unread bytes would lose the reply.
                        await self._next()
                self._protocol.start_next_cycle()  # Raises if either side wants to close.
                await asyncio.sleep(0)

    async def _request(self) -> Request:
        head, peer = await self._next(), self._writer.get_extra_info("peername")
        if not isinstance(head, h11.Request) or not peer:
            raise ConnectionError
        path, _, query = head.target.decode("latin-1").partition("?")
        headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
        method = head.method.decode()
        return Request(method, unquote(path), dict(parse_qsl(query)), headers, peer[0], self._body, self._peek)

    async def _peek(self) -> bytes:
        if not self._protocol.trailing_data[0]:
            with suppress(TimeoutError):
                async with asyncio.timeout(PEEK_S):
                    self._protocol.receive_data(await self._reader.read(1 << 16))
        return self._protocol.trailing_data[0]

    async def _body(self, limit: int) -> bytes | None:
        if self._protocol.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        body = bytearray()
        while len(body) <= limit and isinstance(event := await self._next(), h11.Data):
            body += event.data
        return bytes(body) if len(body) <= limit else None

    async def _answer(self, response: Response, *, with_body: bool) -> None:
        status, body = response.status, response.body
        headers = [("Content-Type", response.content_type), *response.headers.items()]
        if isinstance(body, bytes):
            headers.append(("Content-Length", str(len(body))))
        head = h11.Response(status_code=status, reason=_PHRASES.get(status, ""), headers=headers)
        if isinstance(body, bytes):
            data = [h11.Data(body)] if with_body else []
            return await self._send(head, *data, h11.EndOfMessage())
        async with aclosing(body):
            await self._send(head)
            async for piece in body:
                await self._send(h11.Data(piece))
        return await self._send(h11.EndOfMessage())

    async def _next(self) -> object:
        while (event := self._protocol.next_event()) is h11.NEED_DATA:
            self._protocol.receive_data(await self._reader.read(1 << 16))
        return event

    async def _send(self, *events: h11.Event) -> None:
        if self._writer.is_closing():
            raise ConnectionError
        self._writer.write(b"".join(self._protocol.send(event) or b"" for event in events))
        async with asyncio.timeout(TIMEOUT_S):
            await self._writer.drain()
