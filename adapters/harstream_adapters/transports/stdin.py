"""Standard input. A pipe may deliver an old file in an instant, so arrival is never used as its clock."""

import asyncio
import os
from pathlib import Path

from harstream_adapters.samples import SensorError
from harstream_adapters.settings import SourceSettings
from harstream_adapters.transports.coalescing import READ_BYTES, pump
from harstream_adapters.transports.connection import Connection

LIVE = False
_STDIN = 0


def check(address: str, settings: SourceSettings, base: Path) -> str:
    return address


async def serve(address: str, connection: Connection) -> None:
    try:
        blocking = os.get_blocking(_STDIN)
        try:
            await pump(_STDIN, connection.receive)
        except PermissionError:  # A redirected file cannot be waited on, and need not be.
            while data := os.read(_STDIN, READ_BYTES):
                connection.receive(data)
                await asyncio.sleep(0)
        finally:
            os.set_blocking(_STDIN, blocking)  # uvloop clears the flag, which the shell shares.
    except OSError as error:
        raise SensorError(f"standard input cannot be read: {error.strerror}") from error
    connection.problem = "standard input has ended"
