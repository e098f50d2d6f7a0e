"""Commands that list, edit, export and import a model's versions."""

import sys
from datetime import datetime
from pathlib import Path

from harstream import limits
from harstream.cli.display import agrees, complain, say, say_json, say_table
from harstream.cli.jobs import change, current
from harstream.cli.options import TARGET, Json, Target
from harstream.errors import HarstreamError, storing
from harstream.protocol import requests
from harstream.protocol.messages import VersionSummary


def versions(*, target: Target = TARGET, json: Json = False) -> None:
    """List a model's versions."""
    if target.model:
        from harstream.store.folder import ModelFolder

        folder = ModelFolder(target.model)
        found = folder.summaries(current(folder).number)
    else:
        with target.client() as client:
            found = client.versions(stream=target.stream)
    if json:
        return say_json({"versions": found})
    rows = [
        (
            one.version,
            _state(one),
            one.created and f"{datetime.fromtimestamp(one.created):%Y-%m-%d %H:%M:%S}",
            one.summary,
            ", ".join(one.labels),
        )
        for one in found
    ]
    return say_table(("version", "", "made", "change", "labels"), rows)


def rollback(number: int | None = None, /, *, target: Target = TARGET, json: Json = False) -> int:
    """Make an earlier version current again.

    Args:
        number: Which version. Otherwise the one that the current version was made from.
    """
    return change(requests.Rollback(version=number), target, json=json)


def rename(label: str, to: str, /, *, target: Target = TARGET, json: Json = False) -> int:
    """Give a label another name."""
    return change(requests.Rename(label=label, to=to), target, json=json)


def forget(
    label: str, /, *, yes: bool = False, dry_run: bool = False, target: Target = TARGET, json: Json = False
) -> int:
    """Remove a label for good, from every kept version.

    Args:
        yes: Do not ask first. Only a terminal is ever asked.
        dry_run: Only say what would change.
    """
    if target.model:
        from harstream.editing.forgetting import plan
        from harstream.store.folder import ModelFolder

        folder = ModelFolder(target.model)
        preview = plan(folder, folder.required().number, label).told(target.model.name).summarised()
    else:
        with target.client() as client:
            preview = client.preview_forget(label, stream=target.stream)
    if dry_run and json:
        say_json(preview)
        return 0
    # The facts go to the terminal with the question, even if standard output is redirected.
    asking = sys.stdin.isatty() and sys.stderr.isatty() and not (yes or dry_run)
    for line in (
        f"Forgetting '{preview.label}' in the model {preview.model}:",
        *(f"  {one}" for one in preview.summary),
    ):
        (complain if json or asking else say)(line)
    if dry_run:
        return 0
    if asking and not agrees("Forget it?"):
        complain("cancelled: nothing changed")
        return 1
    return change(requests.Forget(label=label), target, json=json)


def export(file: Path, /, *, with_memory: bool = False, target: Target = TARGET, json: Json = False) -> None:
    """Save the current version as one file.

    Args:
        file: Where to write it.
        with_memory: Include the replay memory, which holds people's recorded windows.
    """
    from harstream.store import disk

    if target.model:
        from harstream.store.archive import to_archive
        from harstream.store.folder import ModelFolder

        content = to_archive(current(ModelFolder(target.model)).bundle, memory=with_memory)
    else:
        with target.client() as client:
            content = client.export_model(memory=with_memory, stream=target.stream)
    if file.exists() and not _is_export(file):
        raise HarstreamError("bad_input", f"{file} exists and is not an earlier export; name another file")
    with storing(f"cannot write {file}"):
        disk.replace(file, content)
    say_json({"file": str(file), "bytes": len(content)}) if json else say(f"wrote {file} ({len(content) >> 10} KB)")


def import_(file: Path, /, *, target: Target = TARGET, json: Json = False) -> int:
    """Check an exported model and make it the current version."""
    if file.stat().st_size > limits.PAYLOAD_BYTES:
        raise HarstreamError("limit", f"{file}: an export holds at most {limits.PAYLOAD_BYTES >> 20} MB")
    return change(requests.Import(), target, [file.read_bytes()], json=json)


def _state(version: VersionSummary) -> str:
    if version.current:
        return "current"
    return "damaged" if version.damaged else ""


def _is_export(file: Path) -> bool:
    from zipfile import Path as ZipPath
    from zipfile import is_zipfile

    return file.is_file() and (not file.stat().st_size or (is_zipfile(file) and ZipPath(file, "graph.onnx").exists()))
