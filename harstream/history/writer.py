"""A running daemon's hold on the history's file. All of this blocks, and runs on the recorder's one thread."""

import os
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from harstream import limits
from harstream.config.tables import HistorySettings
from harstream.errors import HarstreamError
from harstream.history import database, models, query
from harstream.history.database import CLOCK_SET, DamagedHistoryError, Database, explaining
from harstream.history.rows import DAY_S, Change, Row, milliseconds
from harstream.history.suggestions import Clusters
from harstream.protocol import requests
from harstream.protocol.history import HistoryPage
from harstream.store import disk

LOCK = ".history.lock"
PRUNE_EVERY_S = 60


class Batch(NamedTuple):
    changes: Sequence[Change]
    open: Sequence[Row]  # What goes on, for a file that has to begin anew.
    versions: dict[Path, int]  # Of each model, as it is serving.
    started: int  # When the daemon started, or its clock was last set.
    now: int
    last: bool = False


class Writer:
    def __init__(self, path: Path, settings: HistorySettings) -> None:
        self._path, self._settings = path, settings
        self._history: Database | None = None
        self._lock: int | None = None
        self._resumed = self._failed = False
        self._fresh = False  # Whether another file has taken the place of the one that this run began with.
        self.oldest = 0.0  # In Unix seconds. What came before it has been pruned for its age.
        self._started = 0
        self._keep = milliseconds(settings.keep_days * DAY_S)
        self._followed: dict[Path, int] = {}
        self._suggestions: Clusters | None = None  # As the file has them. None until it has been read.
        self._pruned_at = -float(PRUNE_EVERY_S)

    def write(self, batch: Batch, stored: list[Change]) -> None:
        """`stored` gets the changes once they are durable, even if a later step then fails."""
        with self._mending():
            history = self._opened()
            with history.transaction():
                if not self._resumed:
                    history.resume(batch.now if self._fresh else batch.started, self._keep)
                before = history.last_write()
                carried = [row._replace(start=batch.now) for row in batch.open]
                history.write([*(carried if self._fresh else ()), *batch.changes], batch.now, last=batch.last)
                if self._resumed and before and batch.started != self._started:
                    history.note_absence(batch.started, self._keep, before[0], CLOCK_SET)
            self._started = batch.started
            self._resumed, self._fresh, self._failed = True, False, False
            stored.extend(batch.changes)
            self._follow(history, batch.versions)
            history.rewrite_if_asked()
            if time.monotonic() - self._pruned_at >= PRUNE_EVERY_S:
                self._prune(history, batch.now)

    def keep(self, suggestions: Clusters) -> Clusters | None:
        """Stores them. A file that is new to this run is not written, and its own are returned instead."""
        with self._mending():
            history = self._opened()
            if self._suggestions is None:
                self._suggestions = history.suggestions()
                return self._suggestions
            if suggestions != self._suggestions:
                with history.transaction():
                    history.change_suggestions(self._suggestions, suggestions)
                self._suggestions = suggestions
        return None

    def answer(self, request: requests.History, streams: Collection[str], alive: int | None) -> HistoryPage:
        with self._mending():
            return query.answer(self._opened(), request, streams, alive)

    def confirm_purge(self, failure: HarstreamError | None) -> None:
        """`failure` is that of the write which should have purged the file. Another daemon's file is no matter."""
        with models.purging(self._path):
            database.delete_copies(self._path)
            if failure and failure.code != "busy" and self._path.exists():
                raise failure

    def delete(self) -> None:
        with explaining(self._path):
            if self._path.exists():
                self._take_lock()
            self._release()
            database.delete(self._path)

    def _release(self) -> None:
        """Closes the file. Whatever is in its place at the next write is taken to be from an earlier run."""
        history, self._history = self._history, None
        self._resumed, self._followed, self._suggestions = False, {}, None
        if history:
            history.close()

    def close(self) -> None:
        self._release()
        if self._lock is not None:
            os.close(self._lock)

    def _take_lock(self) -> None:
        if self._lock is None:
            disk.make_folder(self._path.parent)
            self._lock = disk.lock(self._path.with_name(LOCK))
        if self._lock is None:
            raise HarstreamError("busy", f"another daemon keeps {self._path}; give this one a `state_dir` of its own")

    def _opened(self) -> Database:
        if self._history and self._history.replaced:
            self._release()
            self._fresh = True
        if self._history and self._failed:  # A file that was opened on a read-only disk would stay read-only.
            self._history, stale = Database(self._path), self._history
            stale.close()
        if not self._history:
            self._take_lock()
            self._history = Database(self._path, create=True)
        return self._history

    @contextmanager
    def _mending(self) -> Iterator[None]:
        try:
            with explaining(self._path):
                yield
        except DamagedHistoryError:
            self._release()
            self._fresh = True
            with explaining(self._path):
                kept = database.set_aside(self._path)
            raise HarstreamError(
                "storage", f"the history was damaged, and begins anew; the old one is {kept}"
            ) from None
        except HarstreamError as error:
            self._failed |= error.code == "storage"
            raise

    def _follow(self, history: Database, versions: dict[Path, int]) -> None:
        for path, version in versions.items():
            if version > 0 and self._followed.get(path) != version:
                models.leave_link(self._path, path)  # First, so that no kill leaves a followed model without it.
                models.follow(history, path, version)
                self._followed[path] = version

    def _prune(self, history: Database, now: int) -> None:
        oldest = history.oldest_to_keep(now, self._keep)
        with history.transaction():
            history.prune(oldest, now + self._keep, int(self._settings.max_mb * limits.MEGABYTE))
        self.oldest = oldest / 1000
        database.delete_copies(self._path, self.oldest)
        self._pruned_at = time.monotonic()
