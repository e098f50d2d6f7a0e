"""Changes a model folder. One writer holds its lock, and what it has returned from is durable."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harstream.errors import HarstreamError
from harstream.store import disk
from harstream.store.bundle import MANIFEST, MEMORY, Bundle, DamagedError, seal
from harstream.store.folder import INDEX, Index, ModelFolder
from harstream_adapters import is_stray

KEPT_VERSIONS = 10


class ModelWriter(ModelFolder):
    def __init__(self, path: Path, keep: int = KEPT_VERSIONS) -> None:
        super().__init__(path)
        self.keep = keep
        with self._failing_clearly():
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

    def commit(self, bundle: Bundle, *, purge: str | None = None) -> int:
        """Store a version and make it current. With `purge`, every version that ever knew that label goes."""
        before = self._checked_index()
        number = max((0, *before.versions, *before.damaged, *self.numbers_on_disk())) + 1
        kept, damaged = before.versions, before.damaged
        if purge is not None:
            kept, damaged = tuple(set(kept) - self.knowing(purge)), ()
        kept = (*sorted(kept), number)[-self.keep :]
        with self._failing_clearly(), self._changing():
            self._write_version(number, bundle)
            disk.replace(self.path / INDEX, seal(Index(current=number, versions=kept, damaged=damaged)))
        return number

    def point_at(self, number: int) -> None:
        index = self._checked_index()
        with self._failing_clearly(), self._changing():
            disk.replace(self.path / INDEX, seal(Index(current=number, versions=index.versions, damaged=index.damaged)))

    def knowing(self, label: str) -> set[int]:
        """The versions that know the label under any of its names, or are too damaged to tell."""
        manifests = {number: self.manifest(number) for number in self.index().versions}
        renames = [set(manifest.renamed) for manifest in manifests.values() if manifest and manifest.renamed]
        names = {label}
        for _ in renames:
            names = names.union(*(pair for pair in renames if pair & names))
        return {
            number
            for number, manifest in manifests.items()
            if not manifest or names & {*manifest.card.labels, *(manifest.renamed or ())}
        }

    def _checked_index(self) -> Index:
        """The index, with a damaged current version set aside so that pruning spares it."""
        index = self.index()
        try:
            if index.current:
                self.load(index.current)
        except DamagedError:
            sound = tuple(number for number in index.versions if number != index.current)
            return Index(current=index.current, versions=sound, damaged=(*index.damaged, index.current))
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

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """A change that fails at any step before its sweep is undone, so that `failed` means what it says."""
        before = self.index()
        try:
            yield
        except OSError:
            with suppress(OSError):
                if self.index() != before:
                    disk.replace(self.path / INDEX, seal(before))
                self._sweep()
            raise
        with suppress(OSError):  # The change has happened. The next writer sweeps again.
            self._sweep()

    def _sweep(self) -> None:
        """Remove drafts, and versions that the index no longer lists."""
        index = self.index()
        listed = {*index.versions, *index.damaged}
        for path in [*self.path.glob("versions/*"), *self.path.glob("memory/*"), *self.path.glob(".*.draft")]:
            if path.suffix == ".draft" or (path.name.isdecimal() and int(path.name) not in listed):
                disk.sync_folder(self.path)  # A killed writer's index must be durable before what it dropped goes.
                disk.remove(path)

    def _check_is_ours(self) -> None:
        for number in self.index().versions:
            self.manifest(number)  # Refuses a newer format before anything is touched.
        entries = {path.name for path in self.path.iterdir() if not is_stray(path) and path.suffix != ".draft"}
        if entries - {"lost+found"} and not entries & {INDEX, "versions"}:
            raise HarstreamError("bad_input", f"{self.path} holds other files and no model; name a new or empty folder")

    @contextmanager
    def _failing_clearly(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise HarstreamError("storage", f"cannot write to {self.path}: {error.strerror}") from None
