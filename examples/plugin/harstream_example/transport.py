"""A transport: `source = "unix:PATH"` connects to a Unix socket, and tries again when it closes."""

import asyncio
from contextlib import closing

import msgspec


class Settings(msgspec.Struct):
    greeting: str = ""  # Sent on connecting, for a device that waits to be asked.
    retry_s: float = 1


def check(address, settings, base):
    return str(base / address)


async def serve(address, connection):
    while True:
        try:
            reader, writer = await asyncio.open_unix_connection(address)
            with closing(writer):
                writer.write(connection.own_settings.greeting.encode())
                connection.problem = None
                while data := await reader.read(1 << 16):
                    connection.receive(data)
            connection.interrupt(f"{address} was closed")
        except OSError as error:
            connection.interrupt(f"{address}: {error}")
        await asyncio.sleep(connection.own_settings.retry_s)
