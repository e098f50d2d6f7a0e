"""Small helpers for model folders."""

import hashlib
import io
import zipfile
from contextlib import closing

from msgspec.structs import replace

from harness import recording
from harstream.editing.editor import Editor
from harstream.protocol import requests
from harstream.store.bundle import GRAPH, MEMORY, SERVING, Bundle
from harstream.store.writer import ModelWriter


def change(folder, request, *payload, keep=None):
    """What a command with --model does."""
    with closing(ModelWriter(folder, keep)) as writer:
        base = writer.current()
        result = Editor(writer, base.number if base else 0, lambda _: None).perform(request, payload)
        result.store(writer)
    return result


def lesson(label, activity="waving", kind=requests.Learn, **options):
    """A request and its recording."""
    options = {"method": "closed-form"} | options if kind is requests.Learn else options
    return kind(recordings=(requests.Attachment(label=label),), force=True, **options), recording(activity, 8, seed=7)


def with_files(bundle, files):
    return Bundle(replace(bundle.manifest, sha256={n: hashlib.sha256(c).hexdigest() for n, c in files.items()}), files)


def shrunk(bundle):
    """The store does not look inside a file, so a few bytes can stand for each. Replay memory is added."""
    mark = f"{bundle.manifest.sha256[GRAPH][:8]} {bundle.manifest.metadata.labels}"
    return with_files(bundle, {name: f"{name} {mark}".encode() for name in (*SERVING, MEMORY)})


def zipped(members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def contents(folder):
    """Without the note of where the history is, which a daemon writes in its own time."""
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != ".history"]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def leftovers(writer):
    """What is in the folder and belongs to no listed version."""
    index = writer.index()
    listed = {f"{number:06}" for number in (*index.versions, *index.damaged)}
    paths = [*writer.path.glob("*"), *writer.path.glob("*/*")]
    return [path for path in paths if path.name not in {*listed, "index.json", "versions", "memory", ".history"}]


def flip(path, at=None):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 if at is None else at] ^= 1
    path.write_bytes(content)
