"""Finds recordings and their labels in users' folders."""

import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from harstream import names
from harstream.datasets.labels import read_spans
from harstream.datasets.recordings import Recording
from harstream.errors import HarstreamError
from harstream.protocol.requests import Attachment
from harstream_adapters import SensorError, is_recording_folder, is_stray, read_samples

log = logging.getLogger(__name__)

LABELS_SUFFIX = ".labels.csv"
# This also matches the workbook that a labels file was saved from, and a second ending that a spreadsheet may add.
_LABELS_FILE = re.compile(r"(?P<stem>[^.~].*)\.labels\.(?:(?P<text>csv(?:\.csv|\.txt)?|tsv|txt)|xlsx?|ods|numbers)")


def recordings_in(paths: Iterable[Path], above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Each path that is a recording, and the recordings anywhere below the others."""
    for path in paths:
        if not path.is_dir() or is_recording_folder(path):
            yield path
        elif path.resolve() not in above:  # A link may lead back up.
            yield from recordings_in(_entries(path), above | {path.resolve()})


def unlabelled_in(folder: Path) -> list[Recording]:
    if not folder.exists():
        raise HarstreamError("bad_input", f"{folder} does not exist")
    if not (found := list(recordings_in([folder]))):
        raise HarstreamError("bad_input", f"{folder} holds no recordings; `record` collects them")
    return [Recording(Attachment(name=names.printable(str(path))), path) for path in found]


def labelled(data: Path, *, domains: bool = False, besides: Path | None = None) -> list[Recording]:
    """`DATA/<label>/<recording>`, or `DATA/<domain>/<label>/<recording>`. A labels file overrules the folder.

    `besides` is the folder of unlabelled recordings, which may lie among the others.
    """
    found: list[Recording] = []
    if data.is_file():
        found += _recordings(data, _labels_files(data.parent, strict=False).get(data), "")
    for entry, labels in [] if data.is_file() else _labels_files(data).items():
        if besides and entry.resolve() == besides.resolve():
            continue
        if domains and entry.is_dir() and not labels:
            found += (one for pair in _labels_files(entry).items() for one in _recordings(*pair, entry.name))
        else:
            found += _recordings(entry, labels, entry.stem if domains else "")
    if not found:
        layout = "DATA/<person or room>/<label>/<recording>" if domains else "DATA/<label>/<recording>"
        raise HarstreamError("bad_input", f"{data} holds no recordings; lay them out as {layout}")
    for label in empty_labels(data, found, domains=domains, besides=besides):
        log.warning("warning: %s is left out: its folder holds 0 recordings; add some, or remove the folder", label)
    return found


def empty_labels(data: Path, found: list[Recording], *, domains: bool, besides: Path | None = None) -> list[str]:
    """The labels that have a folder and no recording."""
    shown = {one.about.label.casefold() for one in found if one.about.label}
    parents = filter(Path.is_dir, _entries(data) if domains and data.is_dir() else [data])
    empty = [path for parent in parents for path in _entries(parent) if path.is_dir() and not _entries(path)]
    labels = {names.printable(path.name) for path in empty if not (besides and path.resolve() == besides.resolve())}
    return sorted(label for label in labels if label.casefold() not in shown)


def _recordings(entry: Path, labels: Path | None, domain: str) -> Iterator[Recording]:
    """The recordings in a label's folder, or the one recording that has this labels file."""
    if not labels and not entry.is_dir():
        if _is_readable(entry):  # Other files beside the labels' folders, such as a README, are ignored.
            fix = f"move it into a folder named after its activity, or add {entry.stem}{LABELS_SUFFIX}"
            raise HarstreamError("bad_input", f"{entry} has no label; {fix}")
        return
    # One export may be unpacked straight into its label's folder.
    inner = {entry: labels} if labels or is_recording_folder(entry) else _labels_files(entry)
    for path, own in inner.items():
        if own:
            yield Recording(Attachment(name=names.printable(str(path)), spans=read_spans(own)), path, domain)
        elif not path.is_dir() or is_recording_folder(path):
            yield Recording(Attachment(name=names.printable(str(path)), label=_label_of(entry)), path, domain)
        elif _entries(path):
            fix = "move its files up, or use --domains if the first level names people or rooms"
            raise HarstreamError("bad_input", f"{path} is a folder of recordings where one was expected; {fix}")


def _label_of(folder: Path) -> str:
    if any("\udc80" <= character <= "\udcff" for character in folder.name):  # A few bytes cannot tell their charset.
        fix = "rename it, as with `convmv -r --notest -f gbk -t utf-8 DATA` if it came from Chinese Windows"
        raise HarstreamError("bad_input", f"the name of {names.printable(str(folder))} is not UTF-8; {fix}")
    return names.answer(folder.name)


def _labels_files(folder: Path, *, strict: bool = True) -> dict[Path, Path | None]:
    """Each entry of the folder, and its labels file. A stray labels file is an error, lest a wrong label be taught."""
    matches = {path: match for path in _listing(folder) if (match := _LABELS_FILE.fullmatch(path.name.casefold()))}
    by_stem = {match["stem"]: path for path, match in reversed(matches.items()) if match["text"]}
    found = {
        entry: next((by_stem[stem] for stem in _stems(entry) if stem in by_stem), None) for entry in _entries(folder)
    }
    used = {stem for entry, labels in found.items() if labels for stem in _stems(entry)}
    for path, match in matches.items():
        if strict and match["stem"] not in used:
            cause = "is beside no recording of that name" if match["text"] else "is a workbook; save it as CSV too"
            raise HarstreamError("bad_input", f"the labels file {path} {cause}")
    return found


def _stems(recording: Path) -> list[str]:
    return [name.casefold() for name in (recording.name, recording.stem, Path(recording.stem).stem)]


def _is_readable(file: Path) -> bool:
    try:
        return next(read_samples(file), None) is not None
    except SensorError:
        return False


def _entries(folder: Path) -> list[Path]:
    return [
        path for path in _listing(folder) if not is_stray(path) and not _LABELS_FILE.fullmatch(path.name.casefold())
    ]


def _listing(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError as error:
        raise HarstreamError("bad_input", f"{folder}: {error.strerror}") from None
