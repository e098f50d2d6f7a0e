"""Restores a backup. All of it is unpacked and checked beside its place, and only then takes that place.

Nothing is deleted: what it replaces stays beside it under another name.
"""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path

import msgspec

from harstream import limits
from harstream.backup.archive import Backup, ModelEntry
from harstream.config.places import Places
from harstream.errors import HarstreamError, storing
from harstream.history.database import DRAFT, Database, explaining, journal_of
from harstream.history.models import leave_link
from harstream.locations import HISTORY, REPLACED, TUNING
from harstream.protocol.messages import Restored
from harstream.store import disk
from harstream.store.archive import to_archive
from harstream.store.bundle import Bundle, Manifest
from harstream.store.folder import Index, ModelFolder, holds_model
from harstream.store.writer import ModelWriter
from harstream_models.model import without_plugins

Trial = Callable[[bytes], object]  # Checks an export as an import does, and raises if it is refused.


class Restoration:
    def __init__(self) -> None:
        self.folders: list[Path] = []  # Those of the models that are to be replaced.
        self._drafts: dict[Path, Path] = {}  # By the place that each is to take.
        self._cleanup = ExitStack()
        self._restored, self._history = Restored(), Path()

    def close(self) -> None:
        """Removes whatever has not taken its place, and frees the folders' locks."""
        self._cleanup.close()

    def prepare_data(self, backup: Backup, places: Places, trial: Trial | None) -> None:
        """With no `trial`, the models are trusted."""
        self._history = places.state_dir / HISTORY
        with storing("the restore changed nothing"):
            disk.make_folder(places.state_dir)
            if backup.size > shutil.disk_usage(places.state_dir).free:
                raise HarstreamError(
                    "storage", f"the backup needs {1 + (backup.size >> 20)} MB free in {places.state_dir}"
                )
            for model in backup.contents.models:
                self._prepare_model(backup, model, places.model(model.name), trial)
            for name in (HISTORY, TUNING):
                if name in backup:
                    with disk.create(self._draft(places.state_dir / name)) as draft:
                        backup.copy(name, draft)
            if history := self._drafts.get(self._history):
                _check_history(history)
                self._restored.history = True
            if (tuning := self._drafts.get(places.state_dir / TUNING)) and tuning.stat().st_size > limits.CONFIG_BYTES:
                raise HarstreamError("limit", f"a backup's {TUNING} holds at most {limits.CONFIG_BYTES >> 20} MB")

    def prepare_config(self, content: bytes, path: Path) -> None:
        path = path.resolve()
        with storing(f"cannot write {path}"):
            if not (path.exists() and path.read_bytes() == content):
                disk.write(draft := self._draft(path), content)
                _inherit_access(draft, path)

    def lock_folders(self) -> None:
        """No folder may be replaced while a daemon or a command uses it."""
        for folder in filter(Path.exists, self.folders):
            if (lock := disk.lock(folder)) is None:
                raise HarstreamError("busy", f"{folder} is in use; name its daemon with --control, or stop that")
            self._cleanup.callback(os.close, lock)

    def commit(self, then: Callable[[], Restored] = Restored) -> Restored:
        """A step that fails undoes those before it. `then` is the last step, in which a daemon restores its part."""
        suffix = self._unused_suffix()
        with storing("the restore changed nothing"), ExitStack() as undo:

            def move(source: Path, target: Path) -> None:
                source.rename(target)
                undo.callback(target.rename, source)
                disk.sync_folder(target.parent)

            for place, draft in self._drafts.items():
                kept = place.with_name(place.name + suffix)
                if place.name == HISTORY and journal_of(place).exists():  # It would be applied to the restored file.
                    move(journal_of(place), journal_of(kept))
                if place.is_file() or (place.exists() and any(place.iterdir())):
                    move(place, kept)
                    self._restored.replaced.append(str(kept))
                move(draft, place)
            others = then()
            undo.pop_all()
        for folder in self.folders:
            leave_link(self._history, folder)
        own = self._restored
        return Restored(
            models=own.models | others.models,
            history=own.history or others.history,
            replaced=own.replaced + others.replaced,
        )

    def _unused_suffix(self) -> str:
        suffixes = (f"{REPLACED}{time.strftime('%Y%m%d')}-{number}" for number in count(1))
        return next(one for one in suffixes if not any(os.path.lexists(f"{place}{one}") for place in self._drafts))

    def _draft(self, place: Path) -> Path:
        if place in self._drafts:
            raise HarstreamError("bad_input", f"the backup has two things for {place}")
        disk.make_folder(place.parent)
        self._drafts[place] = draft = place.with_name(f".{place.name}{DRAFT}")
        _discard(draft)
        self._cleanup.callback(_discard, draft)
        return draft

    def _prepare_model(self, backup: Backup, model: ModelEntry, place: Path, trial: Trial | None) -> None:
        if place.exists() and not holds_model(place) and (place.is_file() or any(place.iterdir())):
            raise HarstreamError("bad_input", f"{place} holds other files and no model, so it is not replaced")
        disk.make_folder(draft := self._draft(place))
        _inherit_access(draft, place)
        tried = _kinds_in(place)
        with closing(ModelWriter(draft)) as writer:
            for number, bundle in backup.versions(model):
                if trial and (kind := _kind(bundle.manifest)) not in tried:
                    _try(bundle, trial, f"{model.name}, version {number}")
                    tried.add(kind)
                writer.restore_version(number, bundle)
            writer.restore_index(
                Index(current=model.current, versions=tuple(sorted({*model.versions})), keep=model.keep)
            )
        self.folders.append(place)
        self._restored.models[model.name] = model.current


def _try(bundle: Bundle, trial: Trial, name: str) -> None:
    metadata = bundle.manifest.metadata
    try:
        if without_plugins(metadata) != metadata:
            raise HarstreamError("bad_input", "it names plug-ins, which would be imported")
        trial(to_archive(bundle))
    except HarstreamError as error:
        advice = "if you made this backup yourself, stop the daemon and restore with --trust"
        raise HarstreamError(error.code, f"{name}: {error}; {advice}") from None


def _kind(manifest: Manifest) -> bytes:
    """Versions that agree in this need only one trial."""
    return msgspec.json.encode((manifest.metadata, manifest.sha256), order="deterministic")


def _kinds_in(place: Path) -> set[bytes]:
    """Those that the box holds already."""
    with suppress(HarstreamError):  # A later release may have written the folder.
        return {_kind(manifest) for manifest in ModelFolder(place).manifests().values() if manifest}
    return set()


def _check_history(path: Path) -> None:
    try:
        with explaining(path), closing(Database(path)) as history:
            history.check()
    except HarstreamError:
        raise HarstreamError("bad_input", "the backup's history is damaged, or from a later release") from None


def _inherit_access(draft: Path, place: Path) -> None:
    """The service must be able to use what `sudo` restores, and nobody may read a secret who could not before."""
    if place.exists():
        old = place.stat()
        with suppress(PermissionError):
            os.chown(draft, old.st_uid, old.st_gid)
        draft.chmod(old.st_mode & (disk.FOLDER_MODE if draft.is_dir() else disk.FILE_MODE))


def _discard(draft: Path) -> None:
    with suppress(OSError):  # A draft that stays makes the next restore fail with the cause.
        disk.remove(draft)
