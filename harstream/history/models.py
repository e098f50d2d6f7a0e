"""Keeps the history in step with a model folder: its versions, and its labels' names.

Labels are followed by their lineage, and not by the command that changed them. So a rollback of a rename is followed
too, and what a crash or a full disk left undone is done the next time.
"""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec

from harstream.errors import HarstreamError
from harstream.history import database
from harstream.history.database import DamagedHistoryError, Database, explaining
from harstream.history.rows import Row, Series, milliseconds
from harstream.locations import HISTORY
from harstream.store import disk
from harstream.store.folder import ModelFolder

LINK = ".history"  # In a model folder outside the state folder, so that a command with no daemon finds the history.
_LABELLED = "SELECT id, what FROM series WHERE model = ? AND kind IN ('episode', 'event')"


class _Link(msgspec.Struct):
    history: str
    model: str  # A copy of the folder has another path, and leaves the original's history alone.


def follow(history: Database, path: Path, version: int) -> None:
    name, manifests = path.name, ModelFolder(path).manifests()
    if not (current := manifests.get(version)):
        return
    stored = history.run("SELECT version, newest, lineage FROM models WHERE name = ?", (name,)).fetchone()
    last, newest, lineage = stored or (None, 0, "{}")
    origins = msgspec.json.decode(lineage, type=dict[str, int])
    names = {origin: label for label, origin in current.lineage.items()}
    forgot = {origin for manifest in manifests.values() if manifest for origin in manifest.forgot} - names.keys()
    renamed = {label: names.get(origin, label) for label, origin in origins.items() if origin not in forgot}
    taken = {new for label, new in renamed.items() if new != label}
    for label in taken & renamed.keys():
        if origins[label] not in names:  # The name was free after a rollback, and two pasts must not become one.
            renamed[label] = f"{label} (earlier)"
    kept = {renamed[label]: origins[label] for label in renamed} | current.lineage
    if (last, kept) == (version, origins):
        return
    forgotten = origins.keys() - renamed.keys()
    with history.transaction():
        # Nothing says which of the unknown movements was the label. `forget unknown` is in no lineage.
        if forgotten or (current.change == "forget" and version > newest):
            history.run("DELETE FROM suggestions WHERE model = ?", (name,))
            history.ask_for_rewrite()
        for series, label in history.run(_LABELLED, (name,)).fetchall():
            if label in forgotten:
                history.run("DELETE FROM entries WHERE series = ?", (series,))
                history.run("DELETE FROM series WHERE id = ?", (series,))
            elif renamed.get(label, label) != label:
                history.run("UPDATE series SET what = ? WHERE id = ?", (renamed[label], series))
        if last != version:
            change, at = (current.change, current.created) if version > newest else ("rollback", time.time())
            series = Series("model", None, name, change)
            history.insert(Row(None, series, milliseconds(at), milliseconds(at), {"version": version}))
        values = name, version, max(manifests), msgspec.json.encode(kept).decode()
        history.run("REPLACE INTO models VALUES (?, ?, ?, ?)", values)


def leave_link(history: Path, path: Path) -> None:
    """Written in place, so that a kill leaves no draft behind. Half a link reads as none, and is written again."""
    link = msgspec.json.encode(_Link(str(history), str(path)))
    if path.parent != history.parent.resolve() and _history_of(path) != history:
        with suppress(OSError):  # Nothing can be renamed or forgotten in a read-only folder.
            (path / LINK).unlink(missing_ok=True)
            disk.write(path / LINK, link)
            disk.sync_folder(path)


def follow_offline(path: Path, version: int, *, forgetting: bool) -> None:
    """For a command that has changed a model folder with no daemon. The daemon's next start would do the same."""
    path = path.resolve()
    file = _history_of(path)
    with purging(file) if forgetting else suppress(HarstreamError, OSError):
        if forgetting:
            database.delete_copies(file)
        try:
            if file.exists() and file.stat().st_size:
                with explaining(file), closing(Database(file)) as history:
                    if history.one("SELECT 1 FROM models WHERE name = ?", path.name):
                        follow(history, path, version)
                        history.rewrite_if_asked()
        except DamagedHistoryError:
            if forgetting:  # It may hold the label, and cannot be rewritten.
                database.delete(file)


@contextmanager
def purging(file: Path) -> Iterator[None]:
    try:
        with explaining(file):
            yield
    except HarstreamError as error:
        cause = f"the history may still hold it: {error}; the daemon tries again whenever it runs"
        raise HarstreamError("storage", f"the label is forgotten, but {cause}") from None


def _history_of(path: Path) -> Path:
    with suppress(OSError, ValueError):
        link = msgspec.json.decode((path / LINK).read_bytes(), type=_Link)
        if link.model == str(path) and Path(link.history).name == HISTORY:
            return Path(link.history)
    return path.parent / HISTORY
