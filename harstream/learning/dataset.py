"""Finds recordings and their labels in users' folders."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from harstream import names
from harstream.errors import HarstreamError
from harstream.learning.spans import read_spans
from harstream.requests import Attachment
from harstream_adapters import is_recording_folder, is_stray

LABELS_SUFFIX = ".labels.csv"


class Recording(NamedTuple):
    about: Attachment
    content: Path | bytes
    domain: str = ""


def recordings_in(paths: Iterable[Path]) -> Iterator[Path]:
    """Each path that is a recording, and the recordings anywhere below the others."""
    for path in paths:
        if path.is_dir() and not is_recording_folder(path):
            yield from recordings_in(_entries(path))
        else:
            yield path


def unlabelled_in(folder: Path) -> list[Path]:
    if not folder.exists():
        raise HarstreamError("bad_input", f"{folder} does not exist")
    if not (found := list(recordings_in([folder]))):
        raise HarstreamError("bad_input", f"{folder} holds no recordings; `record` collects them")
    return found


def labelled(data: Path, *, domains: bool = False) -> list[Recording]:
    """`DATA/<label>/<recording>`, or `DATA/<domain>/<label>/<recording>`. A labels file overrules the folder."""
    folders = {path.name: path for path in _entries(data) if path.is_dir()} if domains else {"": data}
    found = [recording for domain, folder in folders.items() for recording in _labelled_in(folder, domain)]
    if not found:
        layout = "DATA/<person or room>/<label>/<recording>" if domains else "DATA/<label>/<recording>"
        raise HarstreamError("bad_input", f"{data} holds no recordings; lay them out as {layout}")
    return found


def _labelled_in(folder: Path, domain: str) -> Iterator[Recording]:
    entries = [folder] if folder.is_file() else _entries(folder)
    for entry in entries:
        inner = _entries(entry) if entry.is_dir() and not _labels_file(entry) else [entry]
        if entry.is_dir() and inner != [entry] and is_recording_folder(entry):
            inner = [entry]  # One export, unpacked straight into its label's folder.
        for path in inner:
            if spans_file := _labels_file(path):
                about = Attachment(name=names.printable(str(path)), spans=read_spans(spans_file))
            elif not entry.is_dir():
                fix = f"move it into a folder named after its activity, or add {path.stem}{LABELS_SUFFIX}"
                raise HarstreamError("bad_input", f"{path} has no label; {fix}")
            elif path.is_dir() and not is_recording_folder(path):
                fix = "use --domains if the first level names people or rooms"
                raise HarstreamError("bad_input", f"{path} is a folder of recordings where one was expected; {fix}")
            else:
                about = Attachment(name=names.printable(str(path)), label=names.label(entry.name))
            yield Recording(about, path, domain)


def _labels_file(recording: Path) -> Path | None:
    stems = dict.fromkeys((recording.name, recording.stem, Path(recording.stem).stem))
    endings = (LABELS_SUFFIX, LABELS_SUFFIX.upper(), ".Labels.csv", ".labels.CSV")
    return next((path for stem in stems for end in endings if (path := recording.parent / (stem + end)).exists()), None)


def _entries(folder: Path) -> list[Path]:
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise HarstreamError("bad_input", f"{folder}: {error.strerror}") from None
    return [path for path in paths if not is_stray(path) and not path.name.lower().endswith(LABELS_SUFFIX)]
