"""A file that another program keeps writing, and may truncate or rotate."""

import asyncio
import os
import stat
import time
from pathlib import Path

from harstream_adapters.samples import SensorError
from harstream_adapters.settings import SourceSettings
from harstream_adapters.transports.coalescing import READ_BYTES
from harstream_adapters.transports.connection import Connection
from harstream_adapters.transports.intake import Intake, absolute

_BUSY_POLL_S, _IDLE_POLL_S, _IDLE_AFTER_S = 0.02, 0.25, 3.0
_PRIMER_BYTES = 64 * 1024
_MARK_BYTES = 256


def check(address: str, settings: SourceSettings, base: Path) -> str:
    return str(absolute(address, base))


async def serve(address: str, connection: Connection) -> None:
    [intake] = connection.intakes  # Each stream opens the file for itself.
    existed = True  # What the file held before we came is old, and must not pass for what happens now.
    while True:
        try:
            with os.fdopen(os.open(address, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
                if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    raise SensorError(f'{address} is not an ordinary file; for a pipe, use the source "-"')
                intake.problem = None
                await _follow(address, file.fileno(), intake, _skip_old(file.fileno(), intake) if existed else 0)
            intake.interrupt(None)
            if intake.reader.format != "text":  # A table's writer may carry on without repeating the header.
                intake.switch(intake.new_reader(intake.settings))
        except OSError as error:
            intake.problem = f"waiting for {address}: {error.strerror}"
            await asyncio.sleep(_IDLE_POLL_S)
        finally:
            intake.release()
        existed = False


def _skip_old(descriptor: int, intake: Intake) -> int:
    """Show the reader the file's header and its last, perhaps unfinished, record."""
    size = os.fstat(descriptor).st_size
    head = min(size, _PRIMER_BYTES)
    end = max(head, (size - _PRIMER_BYTES) // 4 * 4)  # Keeps UTF-16 in step.
    intake.reader.skip(os.pread(descriptor, head, 0) + os.pread(descriptor, size - end, end))
    return size


async def _follow(path: str, descriptor: int, intake: Intake, position: int) -> None:
    """Returns when the file has been truncated or replaced."""
    mark = os.pread(descriptor, min(position, _MARK_BYTES), max(0, position - _MARK_BYTES))
    grew = time.monotonic()
    # Reading the last bytes again shows a truncation, even if the file has since outgrown its old size.
    while (data := os.pread(descriptor, len(mark) + READ_BYTES, position - len(mark))).startswith(mark):
        if new := data[len(mark) :]:
            position, mark, grew = position + len(new), data[-_MARK_BYTES:], time.monotonic()
            intake.receive(new, time.time())
        elif _is_replaced(path, descriptor):
            return
        pause_s = _BUSY_POLL_S if time.monotonic() - grew < _IDLE_AFTER_S else _IDLE_POLL_S
        await asyncio.sleep(0 if len(new) == READ_BYTES else pause_s)


def _is_replaced(path: str, descriptor: int) -> bool:
    try:
        return not os.path.samestat(Path(path).stat(), os.fstat(descriptor))
    except OSError:  # Moved away. Its writer may carry on until a new one appears.
        return False
