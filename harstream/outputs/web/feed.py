"""What an open page is sent: a line of JSON now and then. Serving only leaves it notes, in queues of a fixed length."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import closing
from itertools import count

import msgspec

from harstream.daemon.runtime import Runtime
from harstream.outputs.web.preview import Signal, SignalPreview
from harstream.protocol.messages import Activity, Message, Status

TICK_S = 0.25
STATUS_EVERY = 4  # Ticks. It also shows each side that the other is still there.
ACTIVITIES_KEPT = 64


class News(msgspec.Struct, omit_defaults=True):
    status: Status | None = None
    activities: tuple[Activity, ...] = ()
    signal: Signal | None = None


class Feeds:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._pages: dict[object, tuple[str | None, deque[Activity]]] = {}

    def hear(self, message: Message) -> None:
        if self._pages and type(message) is Activity:
            for stream, unsent in self._pages.values():
                if stream == message.stream:
                    unsent.append(message)

    async def follow(self, stream: str | None) -> AsyncGenerator[bytes, None]:
        """The status of all streams, and the activities and signal of one."""
        page, unsent = object(), deque[Activity](maxlen=ACTIVITIES_KEPT)
        self._pages[page] = stream, unsent
        try:
            with closing(SignalPreview()) as scope:
                for tick in count():
                    scope.attach(self._runtime.streams.get(stream or ""))  # A reload may have replaced it.
                    news = News(None if tick % STATUS_EVERY else self._runtime.status(), tuple(unsent), scope.read())
                    unsent.clear()
                    if news != News():
                        yield msgspec.json.encode(news) + b"\n"
                    await asyncio.sleep(TICK_S)
        finally:
            del self._pages[page]
