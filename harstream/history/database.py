"""The history's file, and every change to it. All of this blocks. A row of each table is:

    series        a kind, stream, model, and `what`: the label or state
    entries       one of a series, in Unix milliseconds, with no `end` while it goes on, and `details` as JSON
    models        a model's current version, its newest one, and its labels' lineage
    suggestions   a model's cluster, as `store.clusters` encodes it
    daemon        when it was last alive, and the reason to give if it wrote nothing more
    rewrite       present while a purge is unfinished

It uses a rollback journal. A write-ahead log would keep forgotten rows, and cannot be read on a read-only disk.
"""

import math
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from harstream.errors import HarstreamError
from harstream.history.rows import Change, Ending, Row, Series
from harstream.history.suggestions import Clusters
from harstream.locations import REPLACED
from harstream.store import clusters, disk

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"hars")
SCHEMA = (
    "CREATE TABLE series (id INTEGER PRIMARY KEY, kind TEXT NOT NULL, stream TEXT, model TEXT, what TEXT NOT NULL)",
    "CREATE INDEX by_stream ON series (stream, what)",
    "CREATE TABLE entries (id INTEGER PRIMARY KEY, series INTEGER NOT NULL, start INTEGER NOT NULL, end INTEGER, "
    "details TEXT)",
    "CREATE INDEX by_series ON entries (series, start, end)",
    "CREATE INDEX by_start ON entries (start)",
    "CREATE TABLE models (name TEXT PRIMARY KEY, version INTEGER NOT NULL, newest INTEGER NOT NULL, "
    "lineage TEXT NOT NULL)",
    "CREATE TABLE daemon (id INTEGER PRIMARY KEY, alive INTEGER NOT NULL, reason TEXT NOT NULL)",
    "CREATE TABLE suggestions (model TEXT NOT NULL, id TEXT NOT NULL, cluster BLOB NOT NULL, PRIMARY KEY (model, id))",
    "CREATE TABLE rewrite (due INTEGER PRIMARY KEY)",
)
OFF = Series("daemon", None, None, "off")
# Why nothing was recorded after the daemon's last write.
STOPPED, RESTORED = "it was stopped", "a backup has replaced the record of this time"
KILLED = "it was killed, lost power, or could not write"
CLOCK_SET = "the clock was set forward, or the box slept"
CUT_OFF = "the record breaks off here"
DAMAGED, DRAFT = ".damaged", ".restoring"  # These end the names of a file's copies.
CACHE_KB = 512
AGE_STEPS = 7  # A gap in the record, however long, adds at most two of these steps to the age of what lies before it.
PRUNED_TO = 0.9  # The share of the size limit that is left, so that pruning is rare.


class DamagedHistoryError(HarstreamError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__("storage", f"{path} is damaged ({cause}); `harstream history --clear` deletes it")


@contextmanager
def explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        # Our statements are fixed, so a plain error means that the tables or their text are not as we wrote them.
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            raise DamagedHistoryError(path, type(error).__name__) from None
        raise HarstreamError("storage", f"{path}: {error}") from None
    except msgspec.MsgspecError:
        raise DamagedHistoryError(path, "an entry cannot be read") from None
    except OSError as error:
        raise HarstreamError("storage", f"{path}: {error.strerror}") from None


class Database:
    """Use it within `explaining`."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        if create and not path.exists():
            disk.make_folder(path.parent)
            disk.write(path, b"")  # This sets its mode, which SQLite gives to the journal too.
        self.path, self._identity = path, path.stat().st_ino
        self._connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, isolation_level=None)
        self.run = self._connection.execute
        try:
            self._prepare(create)
        except BaseException:
            self.close()
            raise

    @property
    def replaced(self) -> bool:
        """Whether somebody has deleted the file, or put another in its place."""
        return not self.path.exists() or self.path.stat().st_ino != self._identity

    def close(self) -> None:
        self._connection.close()

    def one(self, statement: str, *values: object) -> Any:
        row = self.run(statement, values).fetchone()
        return row and row[0]

    @contextmanager
    def transaction(self, how: str = "IMMEDIATE") -> Iterator[None]:
        self.run(f"BEGIN {how}")
        with self._connection:
            yield

    def last_write(self) -> tuple[int, str] | None:
        """When the daemon last wrote, and why it has not since, unless it is running."""
        row: tuple[int, str] | None = self.run("SELECT alive, reason FROM daemon").fetchone()
        return row

    def reach(self, at: int, *, absences: bool = False) -> int | None:
        """How far the record goes before a moment. That is the moment itself, unless it lies in a gap."""
        last = "SELECT coalesce(end, ?1) FROM entries WHERE series = series.id AND start < ?1 ORDER BY start DESC"
        chosen = "1" if absences else "stream IS NOT NULL"
        reach: int | None = self.one(f"SELECT min(?1, max(({last}))) FROM series WHERE {chosen}", at)
        return reach

    def resume(self, started: int, keep: int) -> None:
        """Ends what the last run left open, and records the time since then as the daemon's absence."""
        if last := self.last_write():
            self._cut_off(last[0])
            self.note_absence(started, keep, *last)

    def note_absence(self, until: int, keep: int, alive: int, reason: str) -> None:
        """The clock may have been wrong, so an absence covers neither what is recorded, nor the present."""
        off = "series IN (SELECT id FROM series WHERE kind = 'daemon')"
        self.run(f"UPDATE entries SET end = ?1 WHERE {off} AND start <= ?1 AND end > ?1", (until,))
        known = [at for at in (alive, self.reach(until)) if at is not None and at <= until]
        if known and max(known) < until:
            self.insert(Row(None, OFF, max(*known, until - keep), until, {"reason": reason}))

    def write(self, changes: Iterable[Change], now: int, *, last: bool = False) -> None:
        for change in changes:
            if isinstance(change, Ending):
                self.run("UPDATE entries SET end = max(start, ?) WHERE id = ?", (change.end, change.id))
            else:
                self.insert(change)
        self.run("REPLACE INTO daemon VALUES (1, ?, ?)", (now, STOPPED if last else KILLED))

    def insert(self, row: Row) -> None:
        series = self.one("SELECT id FROM series WHERE (kind, stream, model, what) IS (?, ?, ?, ?)", *row.series)
        series = series or self.run("INSERT INTO series VALUES (NULL, ?, ?, ?, ?)", row.series).lastrowid
        values = row.id or self._own_id(), series, row.start, row.end, _json(row.details)
        self.run("REPLACE INTO entries VALUES (?, ?, ?, ?, ?)", values)

    def suggestions(self) -> Clusters:
        rows = self.run("SELECT CAST(model AS TEXT), CAST(cluster AS BLOB) FROM suggestions")
        found = [(model, clusters.decode(content)) for model, content in rows]
        return {(model, cluster.id): cluster for model, cluster in found}

    def change_suggestions(self, old: Clusters, new: Clusters) -> None:
        """Only the clusters that differ are written."""
        for key in old.keys() - new.keys():
            self.run("DELETE FROM suggestions WHERE (model, id) = (?, ?)", key)
        for key, cluster in new.items():
            if cluster is not old.get(key):
                self.run("REPLACE INTO suggestions VALUES (?, ?, ?)", (*key, clusters.encode(cluster)))

    def oldest_to_keep(self, now: int, keep: int) -> int:
        """A gap counts for little, because it looks the same as a clock that has jumped years ahead."""
        for _ in range(AGE_STEPS):
            reach = self.reach(now)
            now = min(now - keep // AGE_STEPS, now if reach is None else reach)
        return now - keep % AGE_STEPS

    def prune(self, oldest: int, latest: int, most_bytes: int) -> None:
        """What is dated after `latest` would never grow old. It stays while it may be our clock that is wrong."""
        if self.reach(oldest) is not None:
            self.run("DELETE FROM entries WHERE start > ?", (latest,))
        self._drop_before(oldest)
        while (size := self._used_bytes()) > most_bytes and (count := self.one("SELECT count(*) FROM entries")):
            surplus = int(count * (1 - PRUNED_TO * most_bytes / size))
            self._drop_before(1 + self.one("SELECT start FROM entries ORDER BY start LIMIT 1 OFFSET ?", surplus))
            if self.one("SELECT count(*) FROM entries") == count:  # Only what is still going on is left.
                break

    def ask_for_rewrite(self) -> None:
        """The request is stored, so that it outlasts a crash or a full disk."""
        self.run("REPLACE INTO rewrite VALUES (1)")

    def rewrite_if_asked(self) -> None:
        """Leaves no trace of deleted rows. `secure_delete` misses the copies that moving a row leaves in its page."""
        if self.one("SELECT due FROM rewrite"):
            self.run("VACUUM")
            self.run("DELETE FROM rewrite")

    def copy_to(self, path: Path) -> None:
        """A consistent copy for a backup, whose record ends now."""
        disk.write(path, b"")
        self.run("VACUUM INTO ?", (str(path),))
        with closing(Database(path)) as copy:
            copy.run("UPDATE daemon SET reason = ?", (RESTORED,))

    def check(self) -> None:
        """For a file from elsewhere, which could hold triggers and views."""
        tables = {sql for (sql,) in self.run("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")}
        if tables != set(SCHEMA) or self.one("PRAGMA integrity_check(1)") != "ok":
            raise DamagedHistoryError(self.path, "its tables are not sound")

    def _prepare(self, create: bool) -> None:
        for setting in ("trusted_schema = OFF", "secure_delete = ON", f"cache_size = -{CACHE_KB}"):
            self.run(f"PRAGMA {setting}")
        if not (self.one("PRAGMA application_id") or self.one("SELECT count(*) FROM sqlite_master")):
            if not create:
                raise HarstreamError("not_found", f"{self.path} holds no history yet")
            self.run("PRAGMA auto_vacuum = FULL")
            with self.transaction():
                for statement in (
                    *SCHEMA,
                    f"PRAGMA application_id = {APPLICATION_ID}",
                    f"PRAGMA user_version = {FORMAT}",
                ):
                    self.run(statement)
        if self.one("PRAGMA application_id") != APPLICATION_ID:
            raise DamagedHistoryError(self.path, "it is not a history")
        if (number := self.one("PRAGMA user_version")) > FORMAT:
            cause = f"{self.path} has format {number}, and this harstream reads up to {FORMAT}"
            raise HarstreamError("bad_input", f"{cause}; upgrade it, or delete the history with `history --clear`")

    def _cut_off(self, alive: int) -> None:
        episodes = "series IN (SELECT id FROM series WHERE kind = 'episode')"
        self.run(f"UPDATE entries SET details = ? WHERE end IS NULL AND {episodes}", (_json({"reason": CUT_OFF}),))
        # They get new ids, because after a restore the running daemon may still use the old ones.
        for (id,) in self.run("SELECT id FROM entries INDEXED BY by_series WHERE end IS NULL").fetchall():
            self.run("UPDATE entries SET end = max(start, ?), id = ? WHERE id = ?", (alive, self._own_id(), id))

    def _own_id(self) -> int:
        """Below zero, where it cannot meet the ids that `Rows` gives out."""
        return int(min(0, self.one("SELECT min(id) FROM entries") or 0) - 1)

    def _drop_before(self, oldest: int) -> None:
        if self.run("DELETE FROM entries WHERE start < :at AND end <= :at", {"at": oldest}).rowcount:
            self.run("DELETE FROM series WHERE NOT EXISTS (SELECT 1 FROM entries WHERE series = series.id)")
        self.run("UPDATE entries SET start = :at WHERE start < :at", {"at": oldest})

    def _used_bytes(self) -> int:
        pages: int = self.one("PRAGMA page_count") - self.one("PRAGMA freelist_count")
        return pages * int(self.one("PRAGMA page_size"))


def journal_of(path: Path) -> Path:
    return path.with_name(f"{path.name}-journal")


def set_aside(path: Path) -> Path:
    """Keeps a damaged file for whoever wants to rescue it."""
    kept = path.with_name(f"{path.name}{DAMAGED}")
    journal_of(path).unlink(missing_ok=True)
    disk.move(path, kept)
    return kept


def delete_copies(path: Path, written_before: float = math.inf) -> None:
    """Deletes the files that were set aside as damaged or by a restore, and the draft of a restore that was killed."""
    for copy in path.parent.glob(f"*{path.name}.*"):
        ours = copy.name.startswith((path.name + DAMAGED, path.name + REPLACED, f".{path.name}{DRAFT}"))
        with suppress(FileNotFoundError):
            if ours and copy.stat().st_mtime < written_before:
                copy.unlink()


def delete(path: Path) -> None:
    for file in (journal_of(path), path):
        if file.exists():  # On a read-only disk, even deleting nothing fails.
            file.unlink()
    delete_copies(path)


def _json(details: Mapping[str, object]) -> str | None:
    return msgspec.json.encode(details).decode() if details else None
