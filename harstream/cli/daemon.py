"""Commands that start the daemon, and look at it."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from harstream import names
from harstream.cli import cues
from harstream.cli.display import complain, say, say_json, say_table
from harstream.cli.options import DAEMON, STREAMING, Daemon, Json, Streaming
from harstream.errors import HarstreamError
from harstream.protocol.messages import Activity, Cue, Event, Health, JobStatus, Message, ModelState, Occupancy

ConfigFile = Annotated[Path, Parameter(help="The configuration file.")]
CONFIG = Path("harstream.toml")
OCCUPANCY = {True: "occupied", False: "empty", None: None}
SILENCE_S = 30  # A daemon repeats its state every few seconds, and a restart takes less than this.


def demo(*, seconds: float = 0) -> None:
    """Run the real daemon on a simulated sensor, and teach it an activity and an event.

    Args:
        seconds: Keep it running until this much time has passed, so that you can try things on it.
    """
    from harstream.demo.scenario import run_demo

    run_demo(seconds, say)


def run(*, config: ConfigFile = CONFIG) -> None:
    """Run the daemon. SIGHUP reloads its streams."""
    from harstream.daemon import main, systemd

    systemd.set_up_logging()
    main.run(config)


def check(*, config: ConfigFile = CONFIG, json: Json = False) -> None:
    """Validate a configuration, and the models that it names, without starting."""
    from harstream.config.file import load_config, unused_recipe
    from harstream.pipeline.inference import load_classifier
    from harstream.store.folder import ModelFolder
    from harstream_models import ModelError

    loaded = load_config(config)
    found = {path: ModelFolder(path).current() for path in loaded.models()}
    for path, recipe in loaded.models().items():
        if stored := found[path]:
            try:
                load_classifier(stored.bundle)
            except ModelError as error:
                raise HarstreamError("bad_input", f"{path}: {error}; `rollback`, or `import` a model") from None
            for warning in filter(
                None, (stored.warning, unused_recipe(recipe, path, stored.bundle.manifest.metadata.recipe))
            ):
                complain(f"warning: {warning}")
    if json:
        return say_json({"ok": True, "streams": list(loaded.streams)})
    numbers = {str(path): stored.number if stored else "none yet" for path, stored in found.items()}
    rows = [(name, s.source or " + ".join(s.sources), s.model, numbers[s.model]) for name, s in loaded.streams.items()]
    say_table(("stream", "source", "model", "version"), rows)
    return say(f"{config} is valid")


def status(*, daemon: Daemon = DAEMON, json: Json = False) -> None:
    """Show the daemon's streams, models and open jobs."""
    with daemon.client() as client:
        found = client.status()
    if json:
        return say_json(found)
    say_table(
        ("stream", "state", "rate", "activity", "motion", "occupancy", "model", ""),
        [
            (name, s.state, f"{s.rate_hz:.0f} Hz", s.label, s.motion, OCCUPANCY[s.occupied], s.model, s.reason or "")
            for name, s in found.streams.items()
        ],
    )
    say()
    say_table(
        ("model", "version", "labels", ""),
        [(name, m.version, _labels(m) or None, m.warning or "") for name, m in found.models.items()],
    )
    if counts := [(name, *count) for name, s in found.streams.items() for count in s.events.items()]:
        say()
        say_table(("stream", "event", "count"), counts)
    if found.history_warning:
        say(f"warning: {found.history_warning}")
    for job in found.jobs:
        say(f"job {job.id}: {job.command} on {job.model}, {job.state}, {job.progress:.0%}")
    return say(f"page: {found.web}") if found.web else None


def watch(*, events: bool = False, where: Streaming = STREAMING, json: Json = False) -> None:
    """Print what the daemon publishes, until Ctrl-C.

    Args:
        events: Leave out the single windows.
    """
    with where.client() as client:
        streams = client.status().streams
        if where.stream is not None and where.stream not in streams:
            raise HarstreamError("not_found", f"there is no stream {where.stream!r}; choose from: {', '.join(streams)}")
        stream, model = (f"{where.stream}/", f"{streams[where.stream].model}/") if where.stream else ("", "")
        topics = [f"{topic}/{stream}" for topic in ("event", "health", "occupancy", *(() if events else ("activity",)))]
        said: dict[tuple[str, str], str] = {}
        for message in client.subscribe(*topics, f"model/{model}", timeout=SILENCE_S):
            if json:
                say_json({"topic": message.topic} | {key: getattr(message, key) for key in message.__struct_fields__})
                continue
            name, subject, line = _describe(message)
            if isinstance(message, Activity | Event) or said.get((name, subject)) != line:
                say(f"{datetime.now():%H:%M:%S}  {name}  {line}")
            said[name, subject] = line
    raise HarstreamError("unreachable", f"the daemon has said nothing for {SILENCE_S} s; is it running?")


def keys(folder: Path, /, *, client: str = "client") -> None:
    """Create the keys that ZeroMQ needs beyond loopback. Run it again for each further client.

    Args:
        folder: Where the daemon's keys are kept.
        client: A name for the client to allow.
    """
    from harstream.keys import create

    own = create(folder, names.topic_name(client))
    say(f'In the configuration, under [security], set keys = "{folder.absolute()}"')
    say(f"Move {own} to the client, and give it with --key or HARSTREAM_KEY.")


def _describe(message: Message) -> tuple[str, str, str]:
    """A name, a subject and a line. A job is its own subject, because a model's state is repeated amid its reports."""
    match message:
        case Activity():
            top = f"  (top: {message.top}, {message.confidence:.0%})" if message.top else ""
            motion = "" if message.motion is None else f"  motion {message.motion}"
            return message.stream, message.topic, f"{message.label}{top}{motion}"
        case Event():
            return message.stream, message.topic, message.summary
        case Health():
            reason = f": {message.reason}" if message.reason else ""
            return message.stream, message.topic, f"is {message.state}{reason}"
        case Occupancy():
            return message.stream, message.topic, f"occupancy: {OCCUPANCY[message.occupied] or 'not known'}"
        case ModelState(job=JobStatus(id=id, label=str(label), cue=Cue() as cue)):
            return message.model, "job", f"job {id} is capturing {cues.words(label, cue)}"
        case ModelState(job=job) if job and job.state != "done":
            return message.model, "job", f"job {job.id} is {job.state}"
        case ModelState():
            return message.model, message.topic, f"version {message.version} knows {_labels(message) or 'nothing yet'}"


def _labels(model: ModelState) -> str:
    return ", ".join([*model.labels, *(f"{label} (event)" for label in model.events)])
