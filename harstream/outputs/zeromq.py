"""The topics: `activity/`, `event/`, `health/` and `model/`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
import zmq

from harstream.daemon import sockets
from harstream.daemon.runtime import Runtime
from harstream.protocol.messages import Message, ModelState, Publish

BACKLOG = 10_000  # Messages kept for a subscriber that falls behind. It misses later ones, and sees that in `seq`.
LONGEST_SUBSCRIPTION = 1024


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncIterator[Publish]:
    socket = runtime.zeromq.socket(zmq.PUB)
    socket.sndhwm, socket.maxmsgsize = BACKLOG, LONGEST_SUBSCRIPTION
    send, encode, more = socket.send, msgspec.json.Encoder().encode, int(zmq.SNDMORE)

    def publish(message: Message) -> None:
        name = message.model if isinstance(message, ModelState) else message.stream
        send(f"{message.topic}/{name}/".encode(), more)
        send(encode(message))

    with sockets.bound(socket, runtime.config.endpoints.publish, runtime.config.security.keys):
        yield publish
