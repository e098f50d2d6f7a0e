"""Finds recordings and their labels in users' folders."""

import logging
import re
from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path

from harstream import names
from harstream.datasets import patterns
from harstream.datasets.labels import read_spans
from harstream.datasets.recordings import Recording
from harstream.errors import HarstreamError
from harstream.protocol.requests import Attachment
from harstream_adapters import SensorError, is_recording_folder, is_stray, read_samples
from harstream_adapters.files.containers import side_by_side

log = logging.getLogger(__name__)

LABELS_SUFFIX = ".labels.csv"
_BY_COLUMN = "name its --label-column"
# This also matches the workbook that a labels file was saved from, and a second ending that a spreadsheet may add.
_LABELS_FILE = re.compile(r"(?P<stem>[^.~].*)\.labels\.(?:(?P<text>csv(?:\.csv|\.txt)?|tsv|txt)|xlsx?|ods|numbers)")


def recordings_in(paths: Iterable[Path]) -> list[Recording]:
    """Each path that is a recording, the recordings anywhere below the others, and those that a pattern fits."""
    named = (one for path in paths for one in (patterns.matches(path) if patterns.is_pattern(path) else [path]))
    return _side_by_side(map(_recording, _below(named)))


def unlabelled_in(folder: Path, *, domains: bool = False, besides: Path | None = None) -> list[Recording]:
    if not folder.exists() and not patterns.is_pattern(folder):
        raise HarstreamError("bad_input", f"{folder} does not exist")
    found = []
    for one in recordings_in([folder]):
        path = one.content[0] if isinstance(one.content, tuple) else one.content
        assert isinstance(path, Path)
        if not (besides and besides != folder and path.resolve().is_relative_to(besides.resolve())):
            top = folder / path.relative_to(folder).parts[0] if domains and path != folder else path
            found.append(one._replace(domain=top.name if top.is_dir() else top.stem) if domains else one)
    if not found:
        raise HarstreamError("bad_input", f"{folder} holds no recordings; `record` collects them")
    return found


def matching(pattern: Path, *, need_label: bool) -> list[Recording]:
    """The recordings that the pattern fits, with the label and the domain that its fields or a labels file give."""
    found, labels_in = [], cache(partial(_labels_files, strict=False))
    for match, fields in patterns.matches(pattern).items():
        for path in [] if _LABELS_FILE.fullmatch(match.name.casefold()) else _below([match]):
            labels = labels_in(path.parent).get(path) if need_label else None
            if need_label and not labels and "label" not in fields:
                raise HarstreamError("bad_input", f"{path} has no label; put {{label}} in the pattern, or {_BY_COLUMN}")
            label = _label(fields["label"], path) if "label" in fields else None
            found.append(_recording(path, names.printable(fields.get("domain", "")), label, labels))
    return _side_by_side(found)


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
    return _side_by_side(found)


def empty_labels(data: Path, found: list[Recording], *, domains: bool, besides: Path | None = None) -> list[str]:
    """The labels that have a folder and no recording."""
    shown = {one.about.label.casefold() for one in found if one.about.label}
    parents = filter(Path.is_dir, _entries(data) if domains and data.is_dir() else [data])
    empty = [path for parent in parents for path in _entries(parent) if path.is_dir() and not _entries(path)]
    labels = {names.printable(path.name) for path in empty if not (besides and path.resolve() == besides.resolve())}
    return sorted(label for label in labels if label.casefold() not in shown)


def _below(paths: Iterable[Path], above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir() or is_recording_folder(path):
            yield path
        elif path.resolve() not in above:  # A link may lead back up.
            yield from _below(_entries(path), above | {path.resolve()})


def _recording(path: Path, domain: str = "", label: str | None = None, labels: Path | None = None) -> Recording:
    name = names.printable(str(path))
    about = Attachment(name=name, spans=read_spans(labels)) if labels else Attachment(name=name, label=label)
    return Recording(about, path, domain)


def _side_by_side(recordings: Iterable[Recording]) -> list[Recording]:
    """Makes one recording of the files that each hold one sensor of it. It keeps the first's name."""
    by_path = {one.content: one for one in recordings if isinstance(one.content, Path)}
    found = []
    for group in side_by_side(by_path):
        if len(group) > 1 and len({by_path[path].about.label for path in group}) == 1:
            found.append(by_path[group[0]]._replace(content=group))
        else:
            found += map(by_path.__getitem__, group)
    return found


def _recordings(entry: Path, labels: Path | None, domain: str) -> Iterator[Recording]:
    """The recordings in a label's folder, or the one recording that has this labels file."""
    if not labels and not entry.is_dir():
        if _is_readable(entry):  # Other files beside the labels' folders, such as a README, are ignored.
            fix = f"move it into a folder named after its activity, add {entry.stem}{LABELS_SUFFIX}, {_BY_COLUMN}, "
            fix += "or give a pattern such as 'DATA/{label}_*.csv'"
            raise HarstreamError("bad_input", f"{entry} has no label; {fix}")
        return
    # One export may be unpacked straight into its label's folder.
    inner = {entry: labels} if labels or is_recording_folder(entry) else _labels_files(entry)
    for path, own in inner.items():
        if own:
            yield _recording(path, domain, labels=own)
        elif not path.is_dir() or is_recording_folder(path):
            yield _recording(path, domain, _label(entry.name, entry))
        elif _entries(path):
            fix = "move its files up, or use --domains if the first level names people or rooms"
            raise HarstreamError("bad_input", f"{path} is a folder of recordings where one was expected; {fix}")


def _label(text: str, path: Path) -> str:
    if any("\udc80" <= character <= "\udcff" for character in text):  # A few bytes cannot tell their charset.
        fix = "rename it, as with `convmv -r --notest -f gbk -t utf-8 DATA` if it came from Chinese Windows"
        raise HarstreamError("bad_input", f"the name of {names.printable(str(path))} is not UTF-8; {fix}")
    return names.answer(text)


def _labels_files(folder: Path, *, strict: bool = True) -> dict[Path, Path | None]:
    """Each entry of the folder, and its labels file. A stray labels file is an error, lest a wrong label be taught."""
    matches = {path: match for path in _listing(folder) if (match := _LABELS_FILE.fullmatch(path.name.casefold()))}
    by_stem = {match["stem"]: path for path, match in reversed(matches.items()) if match["text"]}
    found = {
        entry: next((by_stem[stem] for stem in _stems(entry) if stem in by_stem), None) for entry in _entries(folder)
    }
    for group in side_by_side(found) if by_stem else ():
        found |= dict.fromkeys(group, next(filter(None, map(found.get, group)), None))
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
