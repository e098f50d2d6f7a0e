"""Standard input. A pipe may deliver an old file in an instant, so arrival is never used as its clock."""

import asyncio
import os
from pathlib import Path

from harstream_adapters.samples import SensorError
from harstream_adapters.settings import SourceSettings
from harstream_adapters.transports.intake import READ_BYTES, Intake
from harstream_adapters.transports.watch import pump

_STDIN = 0


def check(address: str, settings: SourceSettings, base: Path) -> str:
    return address


async def serve(address: str, intake: Intake) -> None:
    def receive(data: bytes) -> None:
        intake.receive(data, None)

    try:
        blocking = os.get_blocking(_STDIN)
        try:
            await pump(_STDIN, receive)
        except PermissionError:  # A redirected file cannot be waited on, and need not be.
            while data := os.read(_STDIN, READ_BYTES):
                receive(data)
                await asyncio.sleep(0)
        finally:
            os.set_blocking(_STDIN, blocking)  # uvloop clears the flag, which the shell shares.
    except OSError as error:
        raise SensorError(f"standard input cannot be read: {error.strerror}") from error
    intake.deliver(intake.reader.finish())
    intake.problem = intake.why_barren() or "standard input has ended"
