"""A backup's file, which is a zip. What comes in is not trusted, and no member's name ever becomes a path.

backup.json         the format number, and each model's name and index
models/0/7.zip      version 7 of the first model, as an export with its replay memory
history.sqlite, tuning.json, harstream.toml
"""

import shutil
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, BinaryIO

import msgspec

from harstream import limits, names
from harstream.config.places import Places
from harstream.errors import HarstreamError
from harstream.history.database import Database, explaining
from harstream.locations import HISTORY, TUNING
from harstream.store.archive import from_archive, to_archive
from harstream.store.bundle import Bundle, DamagedError
from harstream.store.folder import ModelFolder

FORMAT = 1
CONTENTS, CONFIG = "backup.json", "harstream.toml"
Version = Annotated[int, msgspec.Meta(ge=1, le=999_999)]


class ModelEntry(msgspec.Struct, frozen=True):
    name: str
    current: Version
    versions: Annotated[tuple[Version, ...], msgspec.Meta(max_length=2000)]
    keep: Annotated[int, msgspec.Meta(ge=2, le=2000)]


class _Numbered(msgspec.Struct, frozen=True):
    format: int


class Contents(_Numbered, frozen=True):
    created: Annotated[float, msgspec.Meta(ge=0, le=1e11)]
    models: tuple[ModelEntry, ...]
    left_out: tuple[str, ...] = ()  # What could not be saved, and why.


def write_backup(out: BinaryIO, places: Places, config: bytes | None) -> Contents:
    """It takes no lock, so the daemon may run. What is damaged is left out, so that the rest is still saved."""
    models, left_out = list[ModelEntry](), list[str]()
    with zipfile.ZipFile(out, "w") as archive:
        for name, path in places.models.items():
            try:
                if found := _read_model(ModelFolder(path)):
                    entry, bundles, damaged = found
                    left_out += (f"version {number} of {name}, which is damaged" for number in damaged)
                    for number, bundle in bundles.items():
                        content = to_archive(bundle, memory=True, parent=True)
                        archive.writestr(_member(f"models/{len(models)}/{number}.zip"), content)
                    models.append(entry)
            except DamagedError as error:
                left_out.append(f"the model {name}: {error}")
        try:
            _add_history(archive, places.state_dir / HISTORY)
        except HarstreamError as error:
            if error.code != "not_found":
                left_out.append(f"the history: {error}")
        tuning = places.state_dir / TUNING
        archive.writestr(_member(TUNING), tuning.read_bytes() if tuning.exists() else b"{}")
        if config is not None:
            archive.writestr(_member(CONFIG), config)
        contents = Contents(FORMAT, time.time(), tuple(models), tuple(left_out))
        archive.writestr(_member(CONTENTS), msgspec.json.encode(contents))
    return contents


def _read_model(folder: ModelFolder) -> tuple[ModelEntry, dict[int, Bundle], list[int]] | None:
    """Its sound versions at one moment, and the numbers of the others. None if it has never been taught."""
    while True:
        index = folder.index()
        if not (current := folder.current()):
            return None
        bundles = {current.number: current.bundle}
        for number in set(index.versions) - {current.number}:
            with suppress(DamagedError):
                bundles[number] = folder.load(number)
        if folder.index() == index:
            entry = ModelEntry(folder.path.name, current.number, tuple(sorted(bundles)), index.keep)
            return entry, bundles, sorted({*index.versions, *index.damaged} - bundles.keys())


def _add_history(archive: zipfile.ZipFile, path: Path) -> None:
    with explaining(path), TemporaryDirectory(prefix="harstream-") as scratch:
        if not path.exists():
            return
        with closing(Database(path)) as history:
            history.copy_to(copy := Path(scratch, HISTORY))
        with copy.open("rb") as source, archive.open(_member(HISTORY, zipfile.ZIP_DEFLATED), "w") as target:
            shutil.copyfileobj(source, target)


def _member(name: str, compression: int = zipfile.ZIP_STORED) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)  # Undated: zip cannot hold a clock that says 1970.
    member.compress_type = compression
    return member


def is_backup(file: Path) -> bool:
    return file.is_file() and zipfile.is_zipfile(file) and zipfile.Path(file, CONTENTS).exists()


class Backup:
    def __init__(self, file: BinaryIO) -> None:
        with _reading():
            self._archive = zipfile.ZipFile(file)
            self._members = {member.filename: member for member in self._archive.infolist()}
            if CONTENTS not in self._members:
                hint = "; it is a model's export, so `import` it" if "graph.onnx" in self._members else ""
                raise ValueError(f"it has no {CONTENTS}{hint}")
            if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in self._members.values()):
                raise ValueError("it uses a compression whose output cannot be bounded")
            self.size = sum(member.file_size for member in self._members.values())
            self.check_size(self.size)
            text = self._read(CONTENTS, limits.MANIFEST_BYTES)
            if (number := msgspec.json.decode(text, type=_Numbered).format) > FORMAT:
                message = f"the backup has format {number}, and this harstream reads up to {FORMAT}; upgrade it"
                raise HarstreamError("bad_input", message)
            self.contents = msgspec.json.decode(text, type=Contents)
            self.config = self._read(CONFIG, limits.CONFIG_BYTES) if CONFIG in self else None
            self._check_models()

    def __contains__(self, name: str) -> bool:
        return name in self._members

    @staticmethod
    def check_size(size: int) -> None:
        if size > limits.BACKUP_BYTES:
            raise HarstreamError("limit", f"a backup unpacks to at most {limits.BACKUP_BYTES >> 30} GB")

    def versions(self, model: ModelEntry) -> Iterator[tuple[int, Bundle]]:
        for number in sorted(set(model.versions)):
            with _reading():
                content = self._read(f"models/{self.contents.models.index(model)}/{number}.zip", limits.PAYLOAD_BYTES)
            bundle = from_archive(content)
            self.size += max(0, sum(map(len, bundle.files.values())) - len(content))  # It may be compressed itself.
            self.check_size(self.size)
            yield number, bundle

    def copy(self, name: str, out: BinaryIO) -> None:
        """A member gives no more than the size that it states."""
        with _reading(), self._archive.open(self._members[name]) as member:
            shutil.copyfileobj(member, out)

    def _read(self, name: str, most: int) -> bytes:
        if name not in self:
            raise ValueError(f"{name} is missing")
        if (size := self._members[name].file_size) > most:
            raise HarstreamError("limit", f"a backup's {name} holds at most {most >> 20} MB")
        with self._archive.open(self._members[name]) as member:
            return member.read(size)

    def _check_models(self) -> None:
        models = self.contents.models
        if len({model.name for model in models}) < len(models):
            raise ValueError("it lists a model twice")
        for model in models:
            if names.topic_name(model.name) in (".", "..") or model.current not in model.versions:
                raise ValueError(f"its model {model.name!r} is not valid")


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OverflowError) as error:
        raise HarstreamError("bad_input", f"not a sound harstream backup: {error}") from None
