"""Waits for a descriptor, and spares the loop a wake-up for each packet while none is urgent."""

import asyncio
import os
from collections.abc import Callable
from contextlib import closing

from harstream_adapters.transports.intake import READ_BYTES

_SHORTEST_REST_S = 0.01


class Watch:
    """Calls `read` when there is something to read. It returns how long the descriptor may then be left alone."""

    def __init__(self, descriptor: int, read: Callable[[], float]) -> None:
        self._loop, self._descriptor, self._read = asyncio.get_running_loop(), descriptor, read
        self._rest: asyncio.TimerHandle | None = None
        self._loop.add_reader(descriptor, self._wake)

    def close(self) -> None:
        self._loop.remove_reader(self._descriptor)
        if self._rest:
            self._rest.cancel()

    def _wake(self) -> None:
        if (rest_s := self._read()) > _SHORTEST_REST_S:
            self._loop.remove_reader(self._descriptor)
            self._rest = self._loop.call_later(rest_s, self._loop.add_reader, self._descriptor, self._wake)


async def pump(descriptor: int, receive: Callable[[bytes], object], rest_s: Callable[[], float] = lambda: 0.0) -> None:
    """Pass on what the descriptor gives, until it ends or fails."""
    ended = asyncio.Event()

    def read() -> float:
        try:
            data = os.read(descriptor, READ_BYTES)
        except BlockingIOError:
            return 0.0
        except OSError:
            data = b""
        if not data:
            ended.set()
            return 0.0
        receive(data)
        return rest_s()

    with closing(Watch(descriptor, read)):
        await ended.wait()
