"""Changes a model folder. One writer holds its lock, and what it has returned from is durable."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from harstream.errors import HarstreamError, storing
from harstream.store import disk
from harstream.store.bundle import MANIFEST, MEMORY, Bundle, DamagedError, seal
from harstream.store.folder import INDEX, Index, ModelFolder
from harstream_adapters import is_stray

_NUMBERED = re.compile(r"\.?([0-9]+)(\.draft)?")


class ModelWriter(ModelFolder):
    def __init__(self, path: Path, keep: int | None = None) -> None:
        """Without `keep`, the folder keeps as many versions as it was last told to."""
        super().__init__(path)
        self._keep = keep
        with storing(f"cannot write to {self.path}"):
            disk.make_folder(path)
            if (lock := disk.lock(path)) is None:
                raise HarstreamError("busy", f"{path} is in use by a daemon or another command; ask the daemon instead")
        self._lock = lock
        try:
            self._check_is_ours()
        except BaseException:
            self.close()
            raise
        with suppress(OSError):  # A read-only folder can still be served.
            self._sweep()

    def close(self) -> None:
        os.close(self._lock)

    def commit(self, bundle: Bundle, purge: Collection[int] = ()) -> int:
        """Store a version and make it current. In the same step, the versions in `purge` cease to exist."""
        with self._changing() as index:
            # Above any leftover too, so that nothing of one can end up in the new version.
            number = max((0, *index.versions, *index.damaged, *self._entries().values())) + 1
            # The version that was current goes last: a rollback or a fallback will want it.
            older = sorted(set(index.versions) - set(purge), key=lambda other: (other == index.current, other))
            kept = tuple(sorted((*older, number)[-index.keep :]))
            damaged = tuple(other for other in index.damaged if other not in purge)
            self._write_version(number, bundle)
            self._write_index(replace(index, current=number, versions=kept, damaged=damaged))
        return number

    def point_at(self, number: int) -> int:
        """Make a kept version current, which the caller has found sound."""
        with self._changing() as index:
            kept, damaged = sorted({*index.versions, number}), sorted(set(index.damaged) - {number})
            self._write_index(replace(index, current=number, versions=tuple(kept), damaged=tuple(damaged)))
        return number

    def confirm_purge(self) -> None:
        """What a purge dropped must stay gone after a power cut. What is merely pruned may wait for a later sweep."""
        try:
            self._sweep()
            for folder in filter(Path.is_dir, (self.path / "versions", self.path / "memory")):
                disk.sync_folder(folder)
        except OSError as error:
            cause = f"files of older versions in {self.path} cannot be deleted: {error.strerror}"
            raise HarstreamError("storage", f"the label is forgotten, but {cause}; each start tries again") from None

    @contextmanager
    def _changing(self) -> Iterator[Index]:
        """A change that fails at any step before its sweep is undone, so that `failed` means what it says."""
        with storing(f"cannot write to {self.path}"):
            before = self.index()
            try:
                if not self.stored_index():
                    self._begin(before)
                yield self._checked(before)
            except OSError:
                with suppress(OSError):
                    if self.index() != before:
                        self._write_index(before)
                    self._sweep()
                raise
        with suppress(OSError):  # The change has happened. The next writer sweeps again.
            self._sweep()

    def _begin(self, index: Index) -> None:
        """The index comes before any version, so that versions without one always mean damage."""
        for parent in self.path.resolve().parents:  # Whoever made the folder may not have synced it.
            with suppress(PermissionError):
                disk.sync_folder(parent)
        self._write_index(index)

    def _checked(self, index: Index) -> Index:
        """The index, with a damaged current version set aside so that pruning spares it."""
        index = replace(index, keep=self._keep or index.keep)
        try:
            if index.current:
                self.load(index.current)
        except DamagedError:
            sound = tuple(number for number in index.versions if number != index.current)
            return replace(index, versions=sound, damaged=(*index.damaged, index.current))
        return index

    def _write_version(self, number: int, bundle: Bundle) -> None:
        draft = disk.draft_of(self.place(number))
        disk.make_folder(draft)
        for name, content in (bundle.files | {MANIFEST: seal(bundle.manifest)}).items():
            if name == MEMORY:
                disk.make_folder(self.place(number, MEMORY).parent)
                disk.replace(self.place(number, MEMORY), content)
            else:
                disk.write(draft / name, content)
        disk.sync_folder(draft)
        disk.move(draft, self.place(number))
        disk.sync_folder(self.path)  # A killed writer may have made versions/ or memory/ and not synced it.

    def _write_index(self, index: Index) -> None:
        disk.replace(self.path / INDEX, seal(index))

    def _entries(self) -> dict[Path, int]:
        """Whatever belongs to a version, finished or not, and that version's number."""
        paths = [*self.path.glob("versions/*"), *self.path.glob("memory/*")]
        return {path: int(found[1]) for path in paths if (found := _NUMBERED.fullmatch(path.name))}

    def _sweep(self) -> None:
        """Remove drafts, and versions that the index no longer lists."""
        index = self.index()
        listed = {*index.versions, *index.damaged}
        stale = [path for path, number in self._entries().items() if path.suffix or number not in listed]
        stale += filter(Path.exists, [disk.draft_of(self.path / INDEX)])
        if stale:
            disk.sync_folder(self.path)  # A killed writer's index must be durable before what it dropped goes.
        for path in stale:
            disk.remove(path)

    def _check_is_ours(self) -> None:
        self.manifests()  # Refuses a newer format before anything is touched.
        entries = {path.name for path in self.path.iterdir() if not is_stray(path)}
        if entries - {"lost+found"} and not entries & {INDEX, "versions"}:
            raise HarstreamError("bad_input", f"{self.path} holds other files and no model; name a new or empty folder")
