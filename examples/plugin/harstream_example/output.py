"""An output: appends each event to a file, as a line of JSON."""

import asyncio
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import msgspec


class Settings(msgspec.Struct):
    path: str


@asynccontextmanager
async def serve(host, settings):
    lines = asyncio.Queue(1000)

    def publish(message):  # This runs on the daemon's loop, so it only queues.
        if message.topic == "event":
            with suppress(asyncio.QueueFull):
                lines.put_nowait(msgspec.json.encode(message) + b"\n")

    async def write(file):
        while line := await lines.get():
            await asyncio.to_thread(file.write, line)

    with Path(settings.path).open("ab", buffering=0) as file:
        writer = asyncio.create_task(write(file))
        try:
            yield publish
        finally:
            await lines.put(None)
            await writer
