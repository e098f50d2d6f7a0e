"""Where a transport leaves its bytes."""

import asyncio
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harstream_adapters.reader import Reader
from harstream_adapters.samples import Samples, SensorError
from harstream_adapters.settings import SourceSettings

RETRY_S = 0.5
READ_BYTES = 32 * 1024  # At one wake-up, so that other streams get their turn.
_BARREN_BYTES = 2048


class Intake:
    def __init__(
        self,
        settings: SourceSettings,
        on_samples: Callable[[Samples], None],
        new_reader: Callable[[SourceSettings], Reader],
    ) -> None:
        self.settings = settings
        self.new_reader = new_reader
        self.reader = new_reader(settings)
        self.problem: str | None = None  # The transport's own.
        self._on_samples = on_samples
        self._restart = self._delivered = False
        self._barren_bytes = 0  # Since the last samples.
        self._refusal: str | None = None

    def receive(self, data: bytes, arrival: float | None, boundary: bool = False) -> bool:
        """Whether the bytes completed any samples."""
        self._barren_bytes += len(data)
        try:
            runs = self.reader.feed(data, arrival=arrival, boundary=boundary)
        except SensorError as error:
            self._refusal = str(error)
            self.switch(self.new_reader(self.settings))
            return False
        self.deliver(runs, arrival or time.time())
        return bool(runs)

    def deliver(self, runs: list[Samples], arrival: float | None = None) -> None:
        for samples in runs:
            samples.restart |= self._restart
            samples.arrival = arrival or samples.arrival or time.time()
            self._restart, self._delivered, self._barren_bytes, self._refusal = False, True, 0, None
            self._on_samples(samples)

    def interrupt(self, problem: str) -> None:
        """The connection broke. What was learnt, such as a header, holds for the next one."""
        self.problem = problem
        self._barren_bytes = 0
        self.deliver(self.reader.interrupt())

    def switch(self, reader: Reader) -> None:
        """The bytes start anew, from another file or sender."""
        reader.tally.absorb(self.reader.tally)
        self.reader, self._restart = reader, self._delivered

    def why_barren(self) -> str | None:
        tally = self.reader.tally
        if self._refusal or self._barren_bytes < (_BARREN_BYTES if self._delivered else 1):
            return self._refusal
        if not self.reader.format:
            return "data arrives, but in no format known so far"
        if self.settings.mac and tally.senders:
            return f"no packets come from `mac` {self.settings.mac}; heard: {', '.join(list(tally.senders)[:8])}"
        return f"{self.reader.format} data arrives, but gives no samples" + (
            f": {tally.first_fault}" if tally.first_fault else ""
        )


def absolute(path: str, base: Path) -> Path:
    if not path:
        raise SensorError("`source` names no path")
    return (base / os.path.expanduser(path)).absolute()  # noqa: PTH111  Path.expanduser raises for an unknown user.


@contextmanager
def watching(descriptor: int, on_readable: Callable[[], None]) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    loop.add_reader(descriptor, on_readable)
    try:
        yield
    finally:
        loop.remove_reader(descriptor)


async def pump(descriptor: int, receive: Callable[[bytes], object]) -> None:
    """Pass on what the descriptor gives, until it ends or fails."""
    ended = asyncio.Event()

    def read() -> None:
        try:
            data = os.read(descriptor, READ_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if data:
            receive(data)
        else:
            ended.set()

    with watching(descriptor, read):
        await ended.wait()
