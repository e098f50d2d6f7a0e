"""The control socket."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import zmq
import zmq.asyncio

from harstream import limits
from harstream.daemon.commands import Commands
from harstream.daemon.runtime import Runtime
from harstream.outputs.zeromq import bound

LONGEST_ENVELOPE = 3  # The peer, a REQ socket's request number, and the empty frame.


@asynccontextmanager
async def serve(runtime: Runtime, context: zmq.Context[Any]) -> AsyncIterator[Callable[[], None]]:
    """Claims the address at once, and answers after the function that it yields has been called."""
    socket = zmq.asyncio.Socket(context, zmq.ROUTER)
    socket.maxmsgsize, socket.rcvhwm, socket.sndhwm = limits.PAYLOAD_BYTES, 4, 16
    with bound(socket, runtime.config.endpoints.control, runtime.config.security.keys):
        ready = asyncio.Event()
        task = asyncio.create_task(_answer(socket, Commands(runtime), ready))
        try:
            yield ready.set
        finally:
            task.cancel()
            await asyncio.wait([task])


async def _answer(socket: zmq.asyncio.Socket, commands: Commands, ready: asyncio.Event) -> None:
    await ready.wait()
    while True:
        await _answer_one(socket, commands)  # A call of its own, so that no recording outlives its request.
        await asyncio.sleep(0)  # A waiting request is received without yielding, and a flood would starve the streams.


async def _answer_one(socket: zmq.asyncio.Socket, commands: Commands) -> None:
    frames = [frame.buffer for frame in await socket.recv_multipart(copy=False)]
    body = next((place + 1 for place, frame in enumerate(frames[:LONGEST_ENVELOPE]) if not frame), 1)
    reply = await commands.answer(frames[body:] or [b""])
    await socket.send_multipart([*frames[:body], *reply], copy=False)  # A ROUTER drops what it cannot deliver.
