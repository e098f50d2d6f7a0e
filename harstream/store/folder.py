"""Reads a model folder. Safe while a writer is at work.

index.json          which versions exist, and which is current
versions/000007/    manifest.json, graph.onnx and the arrays
memory/000007       that version's replay memory, if its method keeps one
"""

import errno
from pathlib import Path
from typing import NamedTuple

import msgspec

from harstream.errors import HarstreamError
from harstream.messages import VersionSummary
from harstream.store.bundle import MANIFEST, MEMORY, Bundle, DamagedError, Manifest, gather, unseal

INDEX = "index.json"
KEPT_VERSIONS = 10
MEDIUM_FAULTS = (errno.EIO, errno.EBADMSG, errno.EUCLEAN, errno.EISDIR)


class Index(msgspec.Struct, frozen=True, kw_only=True):
    """Replacing this file is the moment at which a change happens."""

    current: int = 0  # 0 for a model with no version yet.
    versions: tuple[int, ...] = ()
    damaged: tuple[int, ...] = ()  # Kept, untouched, for whoever wants to rescue them.
    keep: int = KEPT_VERSIONS  # The daemon's setting, so that a command on the folder prunes no more than it would.


class Stored(NamedTuple):
    number: int
    bundle: Bundle
    warning: str | None = None  # Why this is not the version that should be current.


class ModelFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def index(self) -> Index:
        """The stored index or, if that is lost, one of all the versions that are there."""
        if index := self.stored_index():
            return index
        found = sorted(int(path.name) for path in self.path.glob("versions/*") if path.name.isdecimal())
        return Index(current=max(found, default=0), versions=tuple(found), keep=max(KEPT_VERSIONS, len(found)))

    def stored_index(self) -> Index | None:
        try:
            return unseal(_read(self.path / INDEX), Index, INDEX)
        except DamagedError:
            return None

    def place(self, number: int, name: str = "") -> Path:
        return self.path / "memory" / f"{number:06}" if name == MEMORY else self.path / f"versions/{number:06}" / name

    def load(self, number: int) -> Bundle:
        try:
            return gather(lambda name: _read(self.place(number, name)))
        except DamagedError as error:
            raise DamagedError(f"version {number} of {self.path} is damaged: {error}") from None

    def manifest(self, number: int) -> Manifest | None:
        try:
            return unseal(_read(self.place(number, MANIFEST)), Manifest, MANIFEST)
        except DamagedError:
            return None

    def current(self) -> Stored | None:
        """The current version or, if that is damaged, the newest sound one. None if there never was any."""
        index, fault = self.index(), None
        if index.versions and not self.stored_index():
            fault = f"{self.path / INDEX} is missing or damaged"
        for number in dict.fromkeys((index.current, *reversed(index.versions))) if index.versions else ():
            try:
                return Stored(number, self.load(number), fault and f"{fault}; using version {number} instead")
            except DamagedError as error:
                if self.index() != index:  # Not damaged, but pruned while we read.
                    return self.current()
                fault = fault or error.message
        if fault:
            raise DamagedError(f"{fault}, and no other version is sound; restore the folder, or `import` a model")
        return None

    def required(self) -> Stored:
        if (stored := self.current()) is None:
            raise HarstreamError("not_found", f"{self.path} holds no model yet; `train` one, or teach it a label")
        return stored

    def manifests(self) -> dict[int, Manifest | None]:
        """Of every kept version. None where it cannot be read."""
        index = self.index()
        return {number: self.manifest(number) for number in sorted({*index.versions, *index.damaged})}

    def summaries(self, current: int) -> list[VersionSummary]:
        index, rows = self.index(), []
        for number, manifest in self.manifests().items():
            row = VersionSummary(version=number, current=number == current)
            if manifest:
                row.created, row.change, row.labels = manifest.created, manifest.change, manifest.card.labels
            row.damaged = not manifest or number in index.damaged or number == index.current != current
            rows.append(row)
        return rows


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        if error.errno in MEDIUM_FAULTS:  # A worn card, as opposed to a lack of permission or of descriptors.
            raise DamagedError(f"{path.name} cannot be read: {error.strerror}") from None
        raise
