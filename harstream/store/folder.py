"""Reads a model folder. Safe while a writer is at work.

index.json          which versions exist, and which is current
versions/000007/    manifest.json, graph.onnx and the arrays
memory/000007       that version's replay memory, if its method keeps one
.000007.draft/      files that replace the above once versions/000007 exists, until they have been copied there
"""

import errno
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from harstream.errors import HarstreamError
from harstream.protocol.messages import VersionSummary
from harstream.store import changes, disk
from harstream.store.bundle import MANIFEST, MEMORY, Bundle, DamagedError, Manifest, gather, unseal

INDEX = "index.json"
KEPT_VERSIONS = 10
MEDIUM_FAULTS = (errno.EIO, errno.EBADMSG, errno.EUCLEAN, errno.EISDIR)


class Index(msgspec.Struct, frozen=True, kw_only=True):
    current: int = 0  # 0 for a model with no version yet.
    versions: tuple[int, ...] = ()
    damaged: tuple[int, ...] = ()  # Kept, untouched, for whoever wants to rescue them.
    keep: int = KEPT_VERSIONS  # The daemon's setting, so that a command prunes no more than the daemon would.

    @property
    def newest(self) -> int:
        return max((0, *self.versions, *self.damaged))


class Stored(NamedTuple):
    number: int
    bundle: Bundle
    warning: str | None = None  # What is wrong with the folder, such as that this version replaces a damaged one.


class ModelFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def index(self) -> Index:
        """The stored index, with any versions that are newer than it. If it is lost, all that are there."""
        found = self._numbers()
        stored = self.stored_index() or Index(keep=max(KEPT_VERSIONS, len(found)))
        # An unlisted version below the newest was pruned. One above it means that an old index was restored.
        newer = [number for number in found if number > stored.newest]
        return replace(stored, current=stored.current or max(newer, default=0), versions=(*stored.versions, *newer))

    def stored_index(self) -> Index | None:
        try:
            return unseal(self._read(self.path / INDEX, self._newest_overlay()), Index, INDEX)
        except DamagedError:
            return None

    def place(self, number: int, name: str = "") -> Path:
        return self.path / "memory" / f"{number:06}" if name == MEMORY else self.path / f"versions/{number:06}" / name

    def overlay(self, number: int) -> Path:
        """Holds what changes together with the arrival of this version: the index, and any rewritten versions."""
        return disk.draft_of(self.path / f"{number:06}")

    def load(self, number: int) -> Bundle:
        overlay = self._newest_overlay()
        try:
            return gather(lambda name: self._read(self.place(number, name), overlay))
        except DamagedError as error:
            if self._newest_overlay() != overlay:  # Perhaps not damaged, but rewritten while we read.
                return self.load(number)
            raise DamagedError(f"version {number} of {self.path} is damaged: {error}") from None

    def is_sound(self, number: int) -> bool:
        try:
            self.load(number)
        except DamagedError:
            return False
        return True

    def manifest(self, number: int) -> Manifest | None:
        try:
            return unseal(self._read(self.place(number, MANIFEST), self._newest_overlay()), Manifest, MANIFEST)
        except DamagedError:
            return None

    def current(self) -> Stored | None:
        """The current version or, if that is damaged, the newest sound one. None if there never was any."""
        index, fault = self.index(), None
        if index.versions and not self.stored_index():
            fault = f"{self.path / INDEX} is missing or damaged"
        for number in dict.fromkeys((index.current, *reversed(index.versions))) if index.versions else ():
            try:
                warning = f"{fault}; using version {number} instead" if fault else self._restored(index, number)
                return Stored(number, self.load(number), "; ".join(filter(None, (warning, self.unforgotten()))) or None)
            except DamagedError as error:
                if self.index() != index:  # Not damaged, but pruned while we read.
                    return self.current()
                fault = fault or error.message
        if fault:
            raise DamagedError(f"{fault}, and no other version is sound; restore the folder, or `import` a model")
        return None

    def required(self) -> Stored:
        if self.path.is_file():
            raise HarstreamError("bad_input", f"{self.path} is a file; `import` an export into a model folder first")
        if (stored := self.current()) is None:
            raise HarstreamError("not_found", f"{self.path} holds no model yet; `train` one, or teach it a label")
        return stored

    def manifests(self) -> dict[int, Manifest | None]:
        """The manifest of every kept version, or None where it cannot be read."""
        index = self.index()
        return {number: self.manifest(number) for number in sorted({*index.versions, *index.damaged})}

    def summaries(self, current: int) -> list[VersionSummary]:
        index, manifests, rows = self.index(), self.manifests(), []
        serving = manifests.get(current)
        for number, manifest in manifests.items():
            row = VersionSummary(version=number, current=number == current)
            if manifest:
                row.created, row.change, row.labels = manifest.created, manifest.change, manifest.metadata.all_labels
                row.summary = changes.summary(manifest, manifests.get(manifest.parent or 0))
                row.current_names = changes.later_names(manifest, serving) if serving else {}
            row.damaged = number in index.damaged or not self.is_sound(number)
            rows.append(row)
        return rows

    def unforgotten(self) -> str | None:
        """A warning if a backup has brought a forgotten label back. It holds until that is forgotten again."""
        known = set[int]()
        with suppress(OSError):  # A warning must not keep a sound version from serving.
            for number, manifest in self.manifests().items():
                if manifest and known.intersection(manifest.forgot):
                    return f"a restored version knows the label that version {number} forgot, so `forget` it again"
                known.update(manifest.lineage.values() if manifest else ())
        return None

    def _restored(self, index: Index, current: int) -> str | None:
        """What the user should know after an older index was copied over the folder."""
        stored = self.stored_index()
        if not (stored and (newer := [number for number in index.versions if number > stored.newest])):
            return None
        kept = ", ".join(map(str, newer))
        return (
            f"{self.path / INDEX} is older than the versions {kept}, as after a backup was copied over it; "
            f"they are kept, and version {current} is current until you `rollback` to another"
        )

    def _numbers(self) -> list[int]:
        return sorted(int(path.name) for path in self.path.glob("versions/*") if path.name.isdecimal())

    def _newest_overlay(self) -> Path:
        return self.overlay(max(self._numbers(), default=0))

    def _read(self, path: Path, overlay: Path) -> bytes | None:
        """The overlay is read first, because a file leaves it only once the file is in its place."""
        content = _read(overlay / path.relative_to(self.path))
        return _read(path) if content is None else content


def holds_model(folder: Path) -> bool:
    """A damaged or unreadable model counts too, because it can be mended."""
    try:
        return (folder / INDEX).exists() or any(folder.glob("versions/[0-9]*"))
    except PermissionError:
        return True


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        if error.errno in MEDIUM_FAULTS:  # A worn SD card, as opposed to a lack of permission or of descriptors.
            raise DamagedError(f"{path.name} cannot be read: {error.strerror}") from None
        raise
