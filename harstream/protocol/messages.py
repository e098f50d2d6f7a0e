"""What the daemon says: on its topics, and in control replies."""

import logging
from collections.abc import Callable
from typing import ClassVar, Literal

from msgspec import Struct
from msgspec.structs import replace

from harstream.errors import Code, explained
from harstream_models.report import Report
from harstream_models.settings import Knobs

log = logging.getLogger(__name__)

JobState = Literal["capturing", "queued", "training", "done", "rejected", "failed", "cancelled"]
CuePhase = Literal["ready", "now", "hold"]
StreamState = Literal["up", "degraded", "down"]
OUTCOMES: tuple[JobState, ...] = ("done", "rejected", "failed", "cancelled")


class Problem(Struct, frozen=True):
    code: Code
    message: str

    @classmethod
    def of(cls, error: Exception) -> "Problem":
        """Any error, as a client is told of it. A fault in harstream is also logged, with its traceback."""
        if known := explained(error):
            return cls(known.code, known.message)
        log.error("harstream has met a fault of its own", exc_info=error)
        return cls("failed", f"internal error: {error!r}")


class Cue(Struct, frozen=True):
    """What whoever demonstrates an event should do: get into position and rest, do it, or stay as it has left them."""

    phase: CuePhase
    number: int  # Of the demonstration, from 1 to `times`.
    times: int


class JobStatus(Struct, frozen=True, kw_only=True):
    id: str
    command: str
    model: str
    stream: str | None = None  # The one that a live lesson records.
    state: JobState
    progress: float  # Of the present state, from 0 to 1.
    label: str | None = None  # What the user should be showing now.
    starts_in_s: float = 0  # What is left of the countdown.
    cue: Cue | None = None  # While an event is captured.
    waiting: str | None = None  # Why a capture is getting no signal, and what to check.
    version: int | None = None
    report: Report | None = None
    problem: Problem | None = None
    ended: float | None = None  # In Unix time.


class Activity(Struct, gc=False):
    topic: ClassVar[str] = "activity"
    stream: str
    seq: int
    time: float
    moving: bool
    label: str
    top: str | None
    confidence: float
    probabilities: dict[str, float]
    model_version: int
    motion: int | None = None  # From 0 to 100. None if the window says nothing of it, as with a stuck sensor.


class Event(Struct, omit_defaults=True):
    topic: ClassVar[str] = "event"
    stream: str
    kind: Literal["start", "end", "once"]
    label: str
    time: float
    duration_s: float | None = None  # Of the episode that ends.
    confidence: float | None = None  # This and `count` come with `once`.
    count: int | None = None  # Of this label, since the stream started.

    @property
    def summary(self) -> str:
        if self.kind == "once":
            return f"{self.label} happens (number {self.count}, {self.confidence:.0%})"
        return f"{self.label} {self.kind}s" + ("" if self.duration_s is None else f" after {self.duration_s:g} s")


class Health(Struct, kw_only=True):
    topic: ClassVar[str] = "health"
    stream: str
    state: StreamState
    rate_hz: float
    reason: str | None
    drift: float  # The recent share of unfamiliar windows, discounted while they may all be one untaught activity.
    drifted: bool


class Shortest(Struct, frozen=True):
    """The shortest captures of a label that are worth asking for."""

    learn: int
    adapt: int
    unit: str  # "s", or "rows" for a table.


class Occupancy(Struct, kw_only=True):
    topic: ClassVar[str] = "occupancy"
    stream: str
    occupied: bool | None  # None while the sensor cannot tell.
    sensitivity: int
    occupancy_hold_s: float


class ModelState(Struct, kw_only=True):
    topic: ClassVar[str] = "model"
    model: str
    version: int  # 0 until the first lesson.
    labels: tuple[str, ...]  # The activities.
    events: tuple[str, ...] = ()
    knobs: dict[str, Knobs] = {}  # Of the labels that have had one turned.
    counter_examples: bool = False  # Whether it has been shown ordinary life.
    shortest: Shortest | None = None
    warning: str | None = None
    job: JobStatus | None = None


Message = Activity | Event | Health | Occupancy | ModelState
Publish = Callable[[Message], None]


class StreamStatus(Health, kw_only=True):
    model: str
    format: str | None
    sender: str | None
    label: str | None  # None while no window is being answered.
    moving: bool | None
    motion: int | None
    occupied: bool | None
    sensitivity: int
    occupancy_hold_s: float
    events: dict[str, int] = {}  # How often each of the model's events has happened since the stream started.
    samples: int
    windows: int
    dropped: dict[str, int]


class LastLesson(Struct, frozen=True):
    """Names the lesson that ended last on one stream or, with no stream, from files."""

    id: str
    model: str
    stream: str | None


class Status(Struct, kw_only=True):
    streams: dict[str, StreamStatus]
    models: dict[str, ModelState]
    jobs: list[JobStatus]  # Those that have not ended.
    last_lessons: list[LastLesson] = []
    publish: str
    web: str | None = None
    history_warning: str | None = None


class Files(Struct, kw_only=True):
    """Where the daemon's data lies on its own machine."""

    config: str
    state_dir: str
    models: dict[str, str]


class Restored(Struct, kw_only=True):
    models: dict[str, int] = {}  # The current version of each.
    history: bool = False
    replaced: list[str] = []  # Where the files and folders that were there before are kept.


class VersionSummary(Struct, kw_only=True):
    version: int
    current: bool
    damaged: bool = False
    created: float | None = None
    change: str | None = None
    summary: str | None = None  # What the change was, in words.
    labels: tuple[str, ...] = ()
    current_names: dict[str, str] = {}  # For each of its labels that the current version knows, the name there.


class Forgetting(Struct, kw_only=True):
    """What `forget` would change."""

    model: str
    label: str
    other_names: tuple[str, ...] = ()  # Names that it had in other versions.
    rewritten: tuple[int, ...] = ()
    emptied: tuple[int, ...] = ()  # The rewritten versions that are left with no label.
    deleted: tuple[int, ...] = ()  # Damaged versions that may hold it.
    streams: tuple[str, ...] = ()  # All the streams that share the model.
    lessons: tuple[str, ...] = ()  # Open jobs that are teaching it.
    summary: tuple[str, ...] = ()  # The fields above, as sentences.

    def summarised(self) -> "Forgetting":
        facts = {
            "It is taken out of these versions, which keep their other labels: {}.": self.rewritten,
            "It goes under its other names too: {}.": self.other_names,
            "These versions are left with no label, and answer only unknown: {}.": self.emptied,
            "These versions are damaged and may hold it, so they are deleted: {}.": self.deleted,
            "These streams use the model, and will no longer recognise it: {}.": self.streams,
            "It is dropped from the lessons under way: {}.": self.lessons,
        }
        if self.label == "unknown":
            facts = {"All counter-examples are taken out of these versions: {}.": self.rewritten} | {
                sentence: items for sentence, items in facts.items() if items is self.deleted or items is self.lessons
            }
        sentences = (sentence.format(", ".join(map(str, items))) for sentence, items in facts.items() if items)
        return replace(self, summary=(*sentences, "No rollback brings it back."))
