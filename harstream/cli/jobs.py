"""Carries out a change to a model, through the daemon or on a folder, and tells how it ended."""

import math
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from harstream import limits
from harstream.cli import cues
from harstream.cli.display import Advance, agrees, complain, enter_pressed, progress_bar, say, say_json, say_report
from harstream.cli.options import SENSOR, Sensor, Target
from harstream.client import Client
from harstream.errors import HarstreamError
from harstream.protocol import requests
from harstream.protocol.messages import JobState, JobStatus, ModelState

if TYPE_CHECKING:
    from harstream.datasets.recordings import Content
    from harstream.editing.editor import Editor
    from harstream.editing.result import Result
    from harstream.store.folder import ModelFolder, Stored
    from harstream_adapters import SourceSettings
    from harstream_models.recipe import Recipe

EXIT_STATUS = {"done": 0, "rejected": 3}
OFFER_S = 60  # A script may run at a terminal with nobody there to answer.


def change(
    request: requests.Change, target: Target, files: Sequence["Content"] = (), sensor: Sensor = SENSOR, *, json: bool
) -> int:
    command = requests.command(request)
    if target.model:
        if not isinstance(request, requests.Import) and not target.model.is_dir():
            raise HarstreamError("not_found", f"there is no model at {target.model}; `train` makes one")
        job = on_folder(command, target.model, lambda editor: editor.perform(request, files), sensor.settings())
    else:
        request.stream = target.stream
        with target.client() as client, progress_bar() as advance:
            job = _follow(client, client.submit(request, _frames(client, request, files, sensor, advance)), advance)
    status = conclude(job, json=json)
    if isinstance(request, requests.Learn) and not (files or json) and (second := _second_take(request, job)):
        return change(second, target, json=json)
    return status


def _second_take(first: requests.Learn, job: JobStatus) -> requests.Learn | None:
    """Offers a real test of a live lesson. It asks only at a terminal, and only where one take cannot tell."""
    if not (offer := job.report.second_take if job.report and job.state == "done" else None):
        return None
    if offer.advised and sys.stdin.isatty() and sys.stderr.isatty():
        question = f"One take cannot tell. Test {', '.join(offer.labels)} with a second take of {offer.seconds:g} s?"
        if agrees(question, OFFER_S):
            return replace(first, labels=tuple(offer.labels), seconds=offer.seconds, force=False)
    stream = ["--stream", first.stream] if first.stream else []
    command = shlex.join(["harstream", "learn", *offer.labels, "--seconds", f"{offer.seconds:g}", *stream])
    say(f"note: a second take is a real test: {command}")
    return None


def on_folder(
    command: str,
    path: Path,
    work: Callable[["Editor"], "Result"],
    settings: "SourceSettings",
    recipe: "Recipe | None" = None,
) -> JobStatus:
    from harstream.editing.editor import Editor
    from harstream.history.models import follow_offline
    from harstream.store.bundle import DamagedError
    from harstream.store.writer import writing

    with writing(path) as writer, progress_bar() as advance:
        try:
            base = current(writer).number if writer.index().versions else 0
        except DamagedError:
            if command != "import":  # An import is how a damaged folder is repaired.
                raise
            base = 0
        result = work(Editor(writer, base, partial(advance, command), recipe, settings))
        number = result.store(writer) if result.bundle else None
        if number:
            follow_offline(path, number, forgetting=bool(result.purge))
    state: JobState = "done" if number else "rejected"
    return JobStatus(
        id="", command=command, model=path.name, state=state, progress=1, version=number, report=result.report
    )


def current(folder: "ModelFolder") -> "Stored":
    stored = folder.required()
    if stored.warning:
        complain(f"warning: {stored.warning}")
    return stored


def serving(target: Target) -> ModelState:
    with target.client() as client:
        status = client.status()
    if target.stream is None and len(status.models) == 1:
        return next(iter(status.models.values()))
    if target.stream not in status.streams:
        raise HarstreamError("not_found", f"give --stream, with one of: {', '.join(status.streams)}")
    return status.models[status.streams[target.stream].model]


def conclude(job: JobStatus, *, json: bool) -> int:
    if json:
        say_json(job)
    elif job.report:
        say_report(job.report)
    if job.problem:
        raise HarstreamError(job.problem.code, job.problem.message)
    if not json:
        say(f"{job.state}: {job.model} is at version {job.version}" if job.version else f"{job.state}: nothing changed")
    return EXIT_STATUS.get(job.state, 1)


def served_channels(client: Client, stream: str | None) -> tuple[str, ...]:
    """Those of the daemon's model, which has none before its first lesson."""
    from harstream.store.archive import from_archive

    try:
        return from_archive(client.export_model(stream=stream)).manifest.metadata.channels
    except HarstreamError as error:
        if error.code != "not_found":
            raise
        return ()


def _frames(
    client: Client, request: requests.Change, files: Sequence["Content"], sensor: Sensor, advance: Advance
) -> list[bytes]:
    """Recordings are decoded here, where the sensor's options are known and an error can name the file.

    The .hsr format that they are sent in names no CSI sender, so their senders are added to the request.
    """
    if not isinstance(request, requests.Teach) or not files:
        return [content for content in files if isinstance(content, bytes)]
    from harstream.datasets.recordings import csi_senders, for_channels, samples_of, with_columns_decided
    from harstream_adapters.formats.hsr import Encoder

    frames, size, settings = list[bytes](), 0, sensor.settings()
    if channels := served_channels(client, request.stream):
        settings = for_channels(channels, settings)
    else:
        settings = with_columns_decided(files, settings, lambda note: complain(f"note: {note}"))
    for number, content in enumerate(files):
        advance("reading", len(frames) / len(files))
        frame, senders = bytearray(), list[str]()
        for piece in map(Encoder().encode, samples_of(content, settings, senders.append)):
            frame += piece
            if (size := size + len(piece)) > limits.PAYLOAD_BYTES:
                fix = "teach fewer labels at a time, or use --model"
                raise HarstreamError("limit", f"the daemon takes {limits.PAYLOAD_BYTES >> 20} MB at once; {fix}")
        frames.append(bytes(frame))
        described = list(request.recordings)
        described[number] = replace(described[number], senders=csi_senders(*senders))
        request.recordings = tuple(described)
    return frames


def _follow(client: Client, id: str, advance: Advance) -> JobStatus:
    cued, sign = set[str](), ""

    def show(job: JobStatus) -> None:
        nonlocal sign
        cue = f"get ready to show {job.label}" if job.starts_in_s else f"show {job.label} now"
        if job.label and job.cue:
            if (cue := cues.words(job.label, job.cue)) != sign:
                cues.announce(job.label, job.cue)
            sign = cue
        elif job.label and cue not in cued and not sys.stderr.isatty():  # No progress bar shows the cue.
            cued.add(cue)
            complain(cue)
        if job.waiting and job.waiting not in cued:
            cued.add(job.waiting)
            complain(job.waiting)
        enter = enter_pressed()  # Input is read in every state, or a late Enter would end the next capture.
        if job.state != "capturing":
            advance(job.state, job.progress)
        elif job.starts_in_s and not job.cue:
            advance(f"{cue}: {math.ceil(job.starts_in_s)}", 0)
        else:
            advance(f"{cue} ({'waiting for the sensor' if job.waiting else 'Enter ends it'})", job.progress)
            if enter:
                with suppress(HarstreamError):  # The capture may just have ended by itself.
                    client.finish(id)

    try:
        return client.wait(id, show)
    except KeyboardInterrupt:
        with suppress(HarstreamError):
            client.cancel(id)
        return client.wait(id)
