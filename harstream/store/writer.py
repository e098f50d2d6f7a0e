"""Changes a model folder. One writer holds its lock, and what it has returned from is durable.

1. The new index and any rewritten version go into `.000008.draft/`, laid out as the folder is, and are synced.
2. `versions/.000008.draft` is written, synced and renamed. The change has now happened, and readers, who need no
   lock, prefer the files in `.000008.draft/`.
3. Those are copied into place, and drafts and pruned versions are deleted. After a crash, the next writer does this.

A rollback only replaces the index.
"""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harstream.errors import HarstreamError, storing
from harstream.store import disk
from harstream.store.bundle import ARRAYS, MANIFEST, MEMORY, SERVING, Bundle, seal
from harstream.store.folder import INDEX, Index, ModelFolder
from harstream_adapters import is_stray

_NUMBERED = re.compile(r"\.?([0-9]+)(\.draft)?")


class Purge(Struct, frozen=True):
    """What `forget` does to the kept versions."""

    rewritten: dict[int, Bundle] = {}  # Each with its whole manifest, and only the files that change.
    deleted: tuple[int, ...] = ()


class ModelWriter(ModelFolder):
    def __init__(self, path: Path, keep: int | None = None) -> None:
        """Without `keep`, the folder keeps as many versions as it was last told to."""
        super().__init__(path)
        self._keep = keep
        with storing(f"cannot write to {self.path}"):
            disk.make_folder(path)
            self._lock = self._take_lock()
        try:
            self._check_is_ours()
        except BaseException:
            self.close()
            raise
        with suppress(OSError):  # A read-only folder can still be served.
            self._sweep()

    @property
    def replaced(self) -> bool:
        """Whether another folder now stands at the path, as after a restore. The lock is then on the old one."""
        try:
            return not os.path.samestat(os.fstat(self._lock), self.path.stat())
        except OSError:
            return False

    def close(self) -> None:
        os.close(self._lock)

    def commit(self, bundle: Bundle, purge: Purge | None = None) -> int:
        """Store a version and make it current. A purge happens in the same step, and nothing is pruned with it."""
        with self._changing() as index:
            # The number is above those of unfinished versions too, so none of their files can end up in the new one.
            number = max((index.newest, *self._entries().values())) + 1
            deleted = purge.deleted if purge else ()
            # The version that was current is pruned last, because a rollback or a fallback will want it.
            kept = [*sorted(set(index.versions) - set(deleted), key=lambda one: (one == index.current, one)), number]
            kept = sorted(kept if purge else kept[-index.keep :])
            damaged = tuple(other for other in index.damaged if other not in deleted)
            files = {self.path / INDEX: seal(replace(index, current=number, versions=tuple(kept), damaged=damaged))}
            for other, rewritten in purge.rewritten.items() if purge else ():
                files |= {self.place(other, name): content for name, content in _files(rewritten).items()}
            self._write_overlay(number, files)
            self._write_version(number, bundle)
        return number

    def point_at(self, number: int) -> int:
        """Make a kept version current, which the caller has found sound."""
        with self._changing() as index:
            kept, damaged = sorted({*index.versions, number}), sorted(set(index.damaged) - {number})
            self._write_index(replace(index, current=number, versions=tuple(kept), damaged=tuple(damaged)))
        return number

    def restore_version(self, number: int, bundle: Bundle) -> None:
        """Store a version under its old number, in a folder that nobody uses until `restore_index` has listed it."""
        self._write_version(number, bundle)

    def restore_index(self, index: Index) -> None:
        self._write_index(index)

    def confirm_purge(self) -> None:
        """What a purge dropped must stay gone after a power cut. What is merely pruned may wait for a later sweep."""
        try:
            self._sweep()
            for number in self.index().versions:
                self._remove_strays(number)
            for folder in filter(Path.is_dir, (self.path / "versions", self.path / "memory", self.path)):
                disk.sync_folder(folder)
        except OSError as error:
            cause = f"files of older versions in {self.path} cannot be replaced: {error.strerror}"
            raise HarstreamError("storage", f"the label is forgotten, but {cause}; each start tries again") from None

    def _take_lock(self) -> int:
        if (lock := disk.lock(self.path)) is None:
            cause = f"{self.path} is in use by a daemon or another command"
            raise HarstreamError("busy", f"{cause}; ask the daemon instead")
        return lock

    @contextmanager
    def _changing(self) -> Iterator[Index]:
        """A change that fails at any step before its sweep is undone, so that `failed` means what it says."""
        with storing(f"cannot write to {self.path}"):
            if self.replaced:
                self._check_is_ours()
                old, self._lock = self._lock, self._take_lock()
                os.close(old)
            self._settle()
            before = self.index()
            try:
                if not self.stored_index():
                    self._begin(before)
                yield self._checked(before)
            except OSError:
                with suppress(OSError):
                    for place in (self.place(number) for number in self._numbers() if number > before.newest):
                        disk.move(place, disk.draft_of(place))
                    if self.index() != before:
                        self._write_index(before)
                    self._sweep()
                raise
        with suppress(OSError):  # The change has happened. The next writer sweeps again.
            self._sweep()

    def _begin(self, index: Index) -> None:
        """Write the index before any version, so that versions without an index always mean damage."""
        for parent in self.path.resolve().parents:  # Whoever made the folder may not have synced it.
            with suppress(PermissionError):
                disk.sync_folder(parent)
        self._write_index(index)

    def _checked(self, index: Index) -> Index:
        """The index, with a damaged current version set aside so that pruning spares it."""
        index = replace(index, keep=self._keep or index.keep)
        if index.current and not self.is_sound(index.current):
            sound = tuple(number for number in index.versions if number != index.current)
            return replace(index, versions=sound, damaged=(*index.damaged, index.current))
        return index

    def _write_overlay(self, number: int, files: dict[Path, bytes]) -> None:
        drafts = {self.overlay(number) / path.relative_to(self.path): content for path, content in files.items()}
        for draft, content in drafts.items():
            disk.make_folder(draft.parent)
            disk.write(draft, content)
        for folder in {draft.parent for draft in drafts}:
            disk.sync_folder(folder)

    def _write_version(self, number: int, bundle: Bundle) -> None:
        draft = disk.draft_of(self.place(number))
        disk.make_folder(draft)
        for name, content in _files(bundle).items():
            if name == MEMORY:
                disk.make_folder(self.place(number, MEMORY).parent)
                disk.replace(self.place(number, MEMORY), content)
            else:
                disk.write(draft / name, content)
        disk.sync_folder(draft)
        disk.sync_folder(self.path)  # A killed writer may have made versions/ or memory/ and not synced it.
        disk.move(draft, self.place(number))  # This is the moment at which the change happens.

    def _write_index(self, index: Index) -> None:
        disk.replace(self.path / INDEX, seal(index))

    def _entries(self) -> dict[Path, int]:
        """Whatever belongs to a version, finished or not, and that version's number."""
        paths = [*self.path.glob("versions/*"), *self.path.glob("memory/*"), *self.path.glob(".*.draft")]
        return {path: int(found[1]) for path in paths if (found := _NUMBERED.fullmatch(path.name))}

    def _settle(self) -> None:
        """Put the newest version's overlay in place. By copying: a power cut may lose a file that is being moved."""
        if (overlay := self._newest_overlay()).exists():
            disk.sync_folder(self.path / "versions")  # A killed writer's version must be durable before its effects.
            for draft in sorted(filter(Path.is_file, overlay.rglob("*"))):
                place = self.path / draft.relative_to(overlay)
                disk.make_folder(place.parent)
                disk.replace(place, draft.read_bytes())
            disk.remove(overlay)
            disk.sync_folder(self.path)

    def _sweep(self) -> None:
        """Finish the last change, and remove drafts and the versions that were pruned."""
        self._settle()
        index = self.index()
        listed = {*index.versions, *index.damaged}
        stale = [path for path, number in self._entries().items() if path.suffix or number not in listed]
        stale += filter(Path.exists, [disk.draft_of(self.path / INDEX)])
        if stale:  # What a killed writer did, or undid, must be durable before anything goes.
            for folder in filter(Path.is_dir, (self.path / "versions", self.path)):
                disk.sync_folder(folder)
        for path in stale:
            disk.remove(path)

    def _remove_strays(self, number: int) -> None:
        """Arrays that a version's manifest does not list, as where another model was copied over the folder."""
        if manifest := self.manifest(number):
            arrays = {path.name: path for path in self.place(number).glob(f"*{ARRAYS}")}
            for name, path in (arrays | {MEMORY: self.place(number, MEMORY)}).items():
                if name not in manifest.sha256 and path.exists():
                    disk.remove(path)
                    disk.sync_folder(path.parent)

    def _check_is_ours(self) -> None:
        """Other programs also have an index.json or a versions/, which a change would overwrite or sweep."""
        self.manifests()  # Refuses a newer format before anything is touched.
        files = (self.place(number, name) for number in self._numbers() for name in SERVING)
        if self.stored_index() or any(map(Path.exists, files)):
            return
        entries = {path for path in self.path.iterdir() if not is_stray(path) and path.name != "lost+found"}
        if entries - {path for path in self.path.glob("versions/") if not any(path.iterdir())}:
            raise HarstreamError("bad_input", f"{self.path} holds other files and no model; name a new or empty folder")

    def erase_if_empty(self) -> None:
        if not self.index().newest:
            self._sweep()
            (self.path / INDEX).unlink(missing_ok=True)
            for folder in filter(Path.is_dir, (self.path / "versions", self.path / "memory")):
                folder.rmdir()


@contextmanager
def writing(path: Path) -> Iterator[ModelWriter]:
    """A writer for one command. If no first version comes of it, nothing is left that the command made."""
    missing = [folder for folder in (path, *path.parents) if not os.path.lexists(folder)]
    begun = os.path.lexists(path / INDEX)
    try:
        with closing(ModelWriter(path)) as writer:
            try:
                yield writer
            finally:
                if not begun:
                    with suppress(OSError):
                        writer.erase_if_empty()
    finally:
        for folder in missing:
            with suppress(OSError):  # Only an empty folder can be removed.
                folder.rmdir()


def _files(bundle: Bundle) -> dict[str, bytes]:
    return bundle.files | {MANIFEST: seal(bundle.manifest)}
