"""Lets bytes gather between reads, while no window waits for them.

Decoding fifty packets costs little more than decoding one, and only the packet that completes a window is urgent.
"""

import asyncio
import math
import os
from collections.abc import Callable
from contextlib import closing

READ_BYTES = 32 * 1024  # At one wake-up, so that other streams get their turn.
MAX_WAIT_S = 0.5
_MARGIN_S = 0.015  # So that the backlog is gone before the urgent packet comes.
_SPAN_S = 1.0
_STABLE_S = 0.05  # From one span to the next, the least delay of a source that keeps to the wall clock moves less.

_SHORTEST_REST_S = 0.01


class ReadCoalescer:
    """Learns how soon after its sensor time a sample can arrive. A source that runs ahead is never kept waiting."""

    def __init__(self) -> None:
        self._span_began = -math.inf
        self._least = self._least_before = math.inf  # The least delay in this span, and in the last.
        self._stable = False

    def observe(self, sensor_time: float, arrival: float) -> None:
        if not 0 <= (age_s := arrival - self._span_began) < _SPAN_S:
            self._stable = 0 < age_s < 3 * _SPAN_S and abs(self._least - self._least_before) < _STABLE_S
            self._span_began, self._least_before, self._least = arrival, self._least, math.inf
        if (delay := arrival - sensor_time) < self._least:
            self._least = delay
            self._stable &= delay > self._least_before - _STABLE_S

    def wait_s(self, due: float, now: float) -> float:
        """How long it surely is until the sample of sensor time `due` arrives; 0 if that is too short to matter."""
        if not self._stable:
            return 0.0
        wait_s = due + min(self._least, self._least_before) - _MARGIN_S - now
        return min(wait_s, MAX_WAIT_S) if wait_s > _MARGIN_S else 0.0


class ReadWatcher:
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

    with closing(ReadWatcher(descriptor, read)):
        await ended.wait()
