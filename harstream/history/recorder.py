"""The history within a daemon. The serving loop only queues rows, and one thread writes them and answers queries."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from harstream.config.tables import HistorySettings
from harstream.errors import HarstreamError, explained
from harstream.history.rows import Change, Rows
from harstream.history.suggestions import Clusters, Suggestions, Watcher
from harstream.protocol import requests
from harstream.protocol.history import HistoryPage
from harstream.protocol.messages import Event, Health, Message, Occupancy

if TYPE_CHECKING:
    from harstream.history.writer import Writer

log = logging.getLogger(__name__)

T = TypeVar("T")

WRITE_EVERY_S = 2
HEARTBEAT_S = 15  # With nothing to write, it still notes that it is running. Less would wear an SD card for little.


class HistoryRecorder:
    def __init__(self, path: Path, settings: HistorySettings, versions: Callable[[], dict[Path, int]]) -> None:
        """`versions` gives the serving version of each model folder."""
        self._path, self._settings, self._versions = path, settings, versions
        self._rows, self._thread, self._turn = Rows(), ThreadPoolExecutor(1, "history"), asyncio.Lock()
        self._on = settings.keep_days > 0
        self._failure: HarstreamError | None = None
        self._written_at, self._written_versions = -float(HEARTBEAT_S), dict[Path, int]()
        self.suggestions, self._kept = Suggestions(), Clusters()
        self._task: asyncio.Task[None] | None = None

    @property
    def warning(self) -> str | None:
        if self._failure:
            return f"the history is not being written: {self._failure}"
        return "the history has a gap, because the disk could not take it in time" if self._rows.lost else None

    def record(self, message: Message, model: str) -> None:
        if self._on and isinstance(message, Event | Health | Occupancy):
            self._rows.add(message, model)

    def watcher(self, model: str) -> Watcher | None:
        """For a stream of this model."""
        return Watcher(self.suggestions, model) if self._on else None

    def check_on(self) -> None:
        if not self._on:
            raise HarstreamError("not_found", "the history is turned off, by `keep_days = 0` in [history]")

    def start(self) -> None:
        self._task = asyncio.create_task(self._run())

    async def close(self) -> None:
        async with self._turn:
            if self._task:
                self._task.cancel()
                self._rows.close()
                await self._write(last=True)
            await self._in_thread(lambda writer: writer.close())
        self._thread.shutdown()

    async def answer(self, request: requests.History, streams: Collection[str]) -> HistoryPage:
        self.check_on()
        async with self._turn:
            if self._due():
                await self._write()
            alive = None if self._rows.waiting and self._failure else self._rows.now()
            page = await self._in_thread(lambda writer: writer.answer(request, streams, alive))
        page.warning = self.warning
        return page

    async def clear(self) -> None:
        async with self._turn:
            await self._in_thread(lambda writer: writer.delete())
            self._rows.clear()
            self.suggestions.clear()
            await self._write()

    async def catch_up(self) -> None:
        async with self._turn:
            if self._due():
                await self._write()

    async def before_model_change(self) -> None:
        """The history has to know the labels of each version, or it could not follow them into the next."""
        if self._versions() != self._written_versions:
            await self.catch_up()

    async def purge(self, model: str, labels: Collection[str]) -> None:
        """After a `forget`. Raises if the history may still hold the labels."""
        async with self._turn:
            self._rows.forget(model, labels)
            self.suggestions.clear(model)
            await self._write()
            if self._failure:  # A damaged file has been set aside, so a second try may succeed.
                await self._write()
            await self._in_thread(lambda writer: writer.confirm_purge(self._failure))

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """The file and the models may be replaced within this."""
        async with self._turn:
            await self._write()
            yield
            await self._write()

    async def _run(self) -> None:
        while True:
            await asyncio.sleep(WRITE_EVERY_S)
            await self.catch_up()

    def _due(self) -> bool:
        changed = self._rows.waiting or self._versions() != self._written_versions
        changed = changed or self.suggestions.clusters != self._kept
        return bool(changed) or time.monotonic() - self._written_at >= HEARTBEAT_S

    async def _write(self, *, last: bool = False) -> None:
        """Never raises. What cannot be written waits for the next time."""
        rows, stored = self._rows, list[Change]()
        now, versions = rows.now(), self._versions()
        changes, open, started = list(rows.waiting), rows.open, rows.started

        def write(writer: "Writer") -> None:
            from harstream.history.writer import Batch

            writer.write(Batch(changes, open, versions, started, now, last), stored) if self._on else writer.delete()

        try:
            await self._in_thread(write)
            if self._on:
                await self._keep_suggestions()
            self._failure, self._written_at, self._written_versions = None, time.monotonic(), versions
        except Exception as error:
            failure = explained(error) or HarstreamError("failed", type(error).__name__)  # Its text may hold a label.
            if str(failure) != str(self._failure):
                log.warning("cannot write the history: %s", failure)
            self._failure = failure
        del rows.waiting[: len(stored)]

    async def _keep_suggestions(self) -> None:
        """After a start or a restore, the file's clusters take the place of all but those that were never stored."""
        suggestions = self.suggestions
        suggestions.drop_before(self._writer.oldest)
        clusters = suggestions.clusters
        if (found := await self._in_thread(lambda writer: writer.keep(clusters))) is None:
            self._kept = clusters
        else:
            unstored = {key: one for key, one in suggestions.clusters.items() if one is not self._kept.get(key)}
            suggestions.clusters, self._kept = found | unstored, found
            await self._keep_suggestions()

    async def _in_thread(self, work: Callable[["Writer"], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, lambda: work(self._writer))

    @cached_property
    def _writer(self) -> "Writer":
        """It is made on the thread at its first use, so that the daemon's start does not wait for SQLite."""
        from harstream.history.writer import Writer

        return Writer(self._path, self._settings)
