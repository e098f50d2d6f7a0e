"""Commands that give a model a lesson, from the live stream or from files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
from cyclopts import Parameter

from harstream import limits
from harstream.cli.datasets import LABELLING, Labelling
from harstream.cli.display import say, say_json
from harstream.cli.jobs import change, conclude, current, served_channels, serving
from harstream.cli.options import (
    DAEMON,
    SENSOR,
    TARGET,
    Daemon,
    Events,
    Force,
    Json,
    Sensor,
    Target,
)
from harstream.errors import HarstreamError
from harstream.protocol import requests
from harstream.protocol.messages import JobStatus

if TYPE_CHECKING:
    from harstream.datasets.layouts import DataSet
    from harstream.datasets.recordings import Recording

From = Annotated[Path | None, Parameter(name="--from", help="Teach from files, laid out as for `train`.")]
Seconds = Annotated[float, Parameter(help="How long to capture each label, in sensor time.")]
Delay = Annotated[float, Parameter(help="Seconds of countdown before each capture.")]
JobId = Annotated[str | None, Parameter(help="Not needed if only one job is open.")]
DAY_S = 86_400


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
    _check_seconds(seconds)
    _check_wait("--ago", ago, DAY_S)
    if ago and not seconds:
        raise HarstreamError("bad_request", "--ago says when some --seconds ended, so give those too")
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
    _check_seconds(request.seconds)
    _check_wait("--delay", request.delay, limits.DELAY_S)
    files = []
    if data:
        from harstream.datasets.lessons import with_events

        recordings = with_events(_labelled(labelling.at(data), target, sensor), events)
        request = msgspec.structs.replace(request, recordings=tuple(recording.about for recording in recordings))
        files = [one.content for one in recordings]
    return change(request, target, files, sensor, json=json)


def _check_seconds(seconds: float | None) -> None:
    if seconds is not None and not 0 < seconds <= limits.CAPTURE_S:
        raise HarstreamError("bad_request", f"--seconds must be above 0 and at most {limits.CAPTURE_S}")


def _check_wait(option: str, seconds: float, most: float) -> None:
    if not 0 <= seconds <= most:
        raise HarstreamError("bad_request", f"{option} must be from 0 to {most} seconds")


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
