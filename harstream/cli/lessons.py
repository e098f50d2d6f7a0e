"""Commands that teach."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from cyclopts import Parameter

from harstream import limits
from harstream.cli.datasets import LABELLING, TAG_COLUMNS, Labelling, TagColumns
from harstream.cli.display import progress_bar, say, say_json
from harstream.cli.jobs import change, conclude, current, on_folder, served_channels, serving
from harstream.cli.options import (
    DAEMON,
    LAYOUT,
    SENSOR,
    TARGET,
    Daemon,
    Force,
    Json,
    Layout,
    ModelDir,
    Sensor,
    Target,
)
from harstream.errors import HarstreamError, storing
from harstream.protocol import requests
from harstream.protocol.messages import JobStatus

if TYPE_CHECKING:
    from harstream.datasets.layouts import DataSet
    from harstream.datasets.recordings import Recording
    from harstream_models.model import Model

From = Annotated[Path | None, Parameter(name="--from", help="Teach from files, laid out as for `train`.")]
Seconds = Annotated[float, Parameter(help="How long to capture each label, in sensor time.")]
Delay = Annotated[float, Parameter(help="Seconds of countdown before each capture.")]
Events = Annotated[
    tuple[str, ...], Parameter(name="--event", help="A label that happens once, such as a fall. It may be repeated.")
]
JobId = Annotated[str | None, Parameter(help="Not needed if only one job is open.")]


def train(
    data: Path,
    /,
    *,
    model: ModelDir,
    recipe: str | None = None,
    events: Events = (),
    window: float | None = None,
    hop: float | None = None,
    rate: float | None = None,
    source_rate: float | None = None,
    seed: int | None = None,
    method: str | None = None,
    labelling: Labelling = LABELLING,
    unlabelled: Path | None = None,
    pretrained: Path | None = None,
    layout: Layout = LAYOUT,
    json: Json = False,
) -> int:
    """Train a model's first version from recordings.

    Args:
        data: `DATA/<label>/<recording>`, a pattern like '{label}_*/sub_{domain}.csv', or tables with --label-column.
        recipe: imu, imu-gesture, csi, csi-gesture, table, or the path of your own. Needed unless --pretrained.
        window: Seconds in a window, instead of the recipe's.
        hop: Seconds between windows, instead of the recipe's.
        rate: The model's samples a second, instead of the recipe's.
        source_rate: Samples a second of recordings that have no clock. Otherwise --rate.
        seed: For everything random in training.
        method: supervised (the default), closed-form (the default without torch), affar, cosmo or replay-ewc.
        unlabelled: A folder of recordings with no labels. Any method learns from them, and cosmo is the default.
        pretrained: A file that `pretrain` wrote, instead of --unlabelled.
    """
    from harstream.datasets.lessons import with_events
    from harstream.datasets.recordings import for_channels
    from harstream_models import methods
    from harstream_models.recipe import load_recipe

    source = labelling.at(data)
    name = _training_method(
        method, domains=source.has_domains, unlabelled=bool(unlabelled), pretrained=bool(pretrained)
    )
    start = _read_pretrained(pretrained) if pretrained else None
    if recipe:
        chosen = load_recipe(recipe, window_s=window, hop_s=hop, rate_hz=rate, seed=seed)
    elif start and {window, hop, rate, seed} == {None}:
        chosen = start.metadata.recipe
    else:
        raise HarstreamError("bad_request", "give --recipe: imu, imu-gesture, csi, csi-gesture, table, or a TOML file")
    # A wrong method or plug-in setting is refused before the long read.
    methods.load(name or methods.default_to_train(chosen, unlabelled=bool(unlabelled))[0], "train")
    chosen.check_plugins()
    settings = for_channels(start.metadata.channels if start else (), layout.settings(rate=source_rate or rate))
    spare = source.unlabelled(unlabelled, settings) if unlabelled else []
    recordings = with_events(source.labelled(settings, clocked=chosen.sensor.clocked, besides=unlabelled), events)
    job = on_folder("train", model, lambda editor: editor.train(recordings, name, spare, start), settings, chosen)
    if job.report and not job.version:
        raise HarstreamError("bad_input", "; ".join(job.report.reasons + job.report.notes))
    return conclude(job, json=json)


def pretrain(
    unlabelled: Path,
    /,
    *,
    recipe: str,
    out: Path,
    window: float | None = None,
    hop: float | None = None,
    rate: float | None = None,
    source_rate: float | None = None,
    seed: int | None = None,
    gpu: bool = False,
    tags: TagColumns = TAG_COLUMNS,
    layout: Layout = LAYOUT,
    json: Json = False,
) -> None:
    """Learn from recordings with no labels, on any machine. `train --pretrained` then finishes the model.

    Args:
        unlabelled: A folder of recordings with two or more modalities.
        recipe: imu, imu-gesture, csi, csi-gesture, table, or the path of your own.
        out: A new file for the result.
        window: Seconds in a window, instead of the recipe's.
        hop: Seconds between windows, instead of the recipe's.
        rate: The model's samples a second, instead of the recipe's.
        source_rate: Samples a second of recordings that have no clock. Otherwise --rate.
        seed: For everything random in training.
        gpu: Train on a GPU, if torch finds one.
    """
    from harstream.datasets.lessons import read_lesson
    from harstream.store import disk
    from harstream.store.archive import to_archive
    from harstream.store.bundle import Manifest, pack
    from harstream_models import methods
    from harstream_models.recipe import load_recipe

    chosen = load_recipe(recipe, window_s=window, hop_s=hop, rate_hz=rate, seed=seed)
    if out.exists() or not out.parent.is_dir():
        raise HarstreamError("bad_input", f"{out} {'exists' if out.exists() else 'is in no folder'}; name a new file")
    settings = layout.settings(rate=source_rate or rate)
    recordings = tags.at(unlabelled).unlabelled(unlabelled, settings)
    cosmo: Any = methods.load("cosmo", "train")  # Loaded by name, because this package must not import torch.
    device = cosmo.accelerator() if gpu else "cpu"
    with progress_bar() as advance:
        lesson, notes = read_lesson(recordings, chosen, settings, partial(advance, "read"))
        result = cosmo.pretrain(lesson, chosen, partial(advance, "pretrain"), device)
    result.arrays["head"] = {}  # Every archive has one.
    content = to_archive(pack(result, Manifest(metadata=result.metadata, change="pretrain", created=time.time())))
    with storing(f"cannot write {out}"):
        disk.replace(out, content)
    if gpu and device == "cpu":
        notes.append("torch finds no GPU, so the CPU did the work")
    if json:
        say_json({"file": str(out), "bytes": len(content), "device": device, "notes": notes})
        return
    for note in notes:
        say(f"note: {note}")
    say(f"wrote {out} ({len(content) >> 10} KB); finish it with `harstream train DATA --pretrained FILE --model DIR`")


def learn(
    *labels: Annotated[str, Parameter(help="What to capture from the live stream, one after the other.")],
    data: From = None,
    suggestion: Annotated[str | None, Parameter(help="Name this one of `suggestions`, with no demonstration.")] = None,
    events: Events = (),
    times: Annotated[int | None, Parameter(help=f"Demonstrations of a live event. Otherwise {requests.TIMES}.")] = None,
    seconds: Seconds = 30,
    delay: Delay = 3,
    method: Annotated[
        str | None, Parameter(help="consense, closed-form or replay-ewc. Otherwise the model's own.")
    ] = None,
    force: Force = False,
    labelling: Labelling = LABELLING,
    target: Target = TARGET,
    sensor: Sensor = SENSOR,
    json: Json = False,
) -> int:
    """Teach a new activity or event, or improve a known one, from the live stream or from files.

    The label `unknown` shows ordinary life, which makes false answers rarer.
    """
    if suggestion is not None:
        if len(labels) != 1 or data or events or times or method or target.model:
            raise HarstreamError("bad_request", "--suggestion takes one LABEL, and a running daemon")
        return change(requests.Learn(labels=labels, suggestion=suggestion, force=force), target, json=json)
    if times is not None and (data or not 1 <= times <= limits.DEMONSTRATIONS):
        raise HarstreamError("bad_request", f"--times is from 1 to {limits.DEMONSTRATIONS}, and is for a live lesson")
    request = requests.Learn(labels=labels, seconds=seconds, delay=delay, method=method, force=force, times=times)
    if events and not data:
        if others := [label for label in labels if label not in events]:
            raise HarstreamError("bad_request", f"give --event before each event, or teach {others[0]!r} by itself")
        request.labels, request.event = events, True
    return _teach(request, data, target, sensor, events=events, labelling=labelling, json=json)


def adapt(
    *labels: Annotated[str, Parameter(help="The known labels to show. Otherwise all activities, one after the other.")],
    data: From = None,
    seconds: Seconds = 10,
    delay: Delay = 5,
    force: Force = False,
    labelling: Labelling = LABELLING,
    target: Target = TARGET,
    sensor: Sensor = SENSOR,
    json: Json = False,
) -> int:
    """Fit known labels to a new person, a moved sensor or a changed room."""
    if not (labels or data or target.model):
        model = serving(target)
        if model.events and not model.labels:  # Nobody is asked to fall unless the command names the fall.
            raise HarstreamError("bad_request", f"name the events to show: {', '.join(model.events)}")
        if not (labels := model.labels):
            raise HarstreamError("not_found", "the model has not been taught anything yet; `learn` a label first")
    request = requests.Adapt(labels=labels, seconds=seconds, delay=delay, force=force)
    return _teach(request, data, target, sensor, labelling=labelling, json=json)


def correct(
    label: Annotated[str, Parameter(help="What it really was: a label, a new one, or `unknown` for nothing.")],
    /,
    *,
    seconds: Annotated[float | None, Parameter(help="Correct so much sensor time instead.")] = None,
    ago: Annotated[float, Parameter(help="How long ago those seconds ended.")] = 0,
    event: Annotated[bool, Parameter(help="The new label happens once.")] = False,
    force: Force = False,
    stream: Annotated[str | None, Parameter(help="Not needed if the daemon has only one.")] = None,
    daemon: Daemon = DAEMON,
    json: Json = False,
) -> int:
    """Say what the latest episode or event really was."""
    with daemon.client() as client:
        job = client.wait(client.correct(label, seconds=seconds, ago=ago, event=event, force=force, stream=stream))
    return conclude(job, json=json)


def finish(job: JobId = None, /, *, daemon: Daemon = DAEMON, json: Json = False) -> None:
    """End a capture now, and learn from what it holds."""
    with daemon.client() as client:
        _say_job(client.finish(job), json=json)


def cancel(job: JobId = None, /, *, daemon: Daemon = DAEMON, json: Json = False) -> None:
    """Drop a job. The old version keeps serving."""
    with daemon.client() as client:
        _say_job(client.cancel(job), json=json)


def _training_method(method: str | None, *, domains: bool, unlabelled: bool, pretrained: bool) -> str | None:
    method = method or ("cosmo" if pretrained else None)
    if method == "affar" and not domains:
        raise HarstreamError("bad_request", "affar needs --domains, --domain-column, or {domain} in a pattern")
    if method == "cosmo" and unlabelled == pretrained:
        raise HarstreamError("bad_request", "cosmo needs either --unlabelled DIR or --pretrained FILE")
    if method != "cosmo" and pretrained:
        raise HarstreamError("bad_request", f"only cosmo finishes a pretrained file, and {method} does not")
    return method


def _read_pretrained(file: Path) -> "Model":
    from harstream.store.archive import from_archive
    from harstream.store.bundle import DamagedError
    from harstream_models.model import PRETRAINED, without_plugins

    if not file.is_file() or file.stat().st_size > limits.PAYLOAD_BYTES:
        raise HarstreamError("bad_input", f"{file} is not a file that `pretrain` wrote")
    try:
        version = from_archive(file.read_bytes()).version()
    except DamagedError as error:
        raise HarstreamError("bad_input", f"{file}: {error}") from None
    if version.metadata.method != PRETRAINED or version.metadata.labels:
        raise HarstreamError("bad_input", f"{file} is a finished model, not a result of `pretrain`; `import` takes it")
    return replace(version, metadata=without_plugins(version.metadata))


def _teach(
    request: requests.Learn | requests.Adapt,
    data: Path | None,
    target: Target,
    sensor: Sensor,
    *,
    events: tuple[str, ...] = (),
    labelling: Labelling,
    json: bool,
) -> int:
    if bool(request.labels) == bool(data) or (target.model and not data):
        raise HarstreamError("bad_request", "give a LABEL to capture from a daemon's stream, or --from DATA")
    if paths := [label for label in request.labels if "/" in label and Path(label).exists()]:
        raise HarstreamError("bad_request", f"{paths[0]} is a path; to teach from files, give --from {paths[0]}")
    if not (0 < request.seconds <= limits.CAPTURE_S and 0 <= request.delay <= limits.DELAY_S):
        allowed = f"--seconds is above 0 and at most {limits.CAPTURE_S}, and --delay from 0 to {limits.DELAY_S}"
        raise HarstreamError("bad_request", allowed)
    files = []
    if data:
        from harstream.datasets.lessons import with_events

        recordings = with_events(_labelled(labelling.at(data), target, sensor), events)
        request = msgspec.structs.replace(request, recordings=tuple(recording.about for recording in recordings))
        files = [one.content for one in recordings]
    return change(request, target, files, sensor, json=json)


def _labelled(source: "DataSet", target: Target, sensor: Sensor) -> list["Recording"]:
    """A daemon does not say whether its model counts seconds or rows. Runs that are cut apart suit both."""
    from harstream.datasets.recordings import for_channels
    from harstream.store.folder import ModelFolder

    if target.model and target.model.is_dir() and (source.label_column or source.domain_column):
        return source.for_model(current(ModelFolder(target.model)).bundle.manifest.metadata, sensor.settings())
    settings = sensor.settings()
    if not target.model and (source.label_column or source.domain_column):  # Such tables are read here and now.
        with target.client() as client:
            settings = for_channels(served_channels(client, target.stream), settings)
    return source.labelled(settings, clocked=False)


def _say_job(job: JobStatus, *, json: bool) -> None:
    say_json(job) if json else say(f"job {job.id} is {job.state}")
