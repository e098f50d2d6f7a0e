"""What a client may ask on the control socket. `command` is the tag of each type."""

from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

from harstream import limits

TIMES = 5  # Demonstrations of an event, unless a lesson says otherwise.
Frame = bytes | bytearray | memoryview
MAC = r"\A[0-9a-f]{2}(:[0-9a-f]{2}){5}\Z"
Sensitivity = Annotated[int, Meta(ge=1, le=99)]
Hold = Annotated[float, Meta(ge=1, le=86_400)]
Moment = float | Annotated[str, Meta(max_length=100)]  # Unix seconds, or text such as "12h" or "yesterday".
UnixTime = Annotated[float, Meta(gt=0, le=1e11)]
Subject = Literal["episode", "event", "span"]  # Of a correction. A span of seconds may hold both of the others.
SuggestionId = Annotated[str, Meta(max_length=100)]
Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]


class Request(Struct, tag_field="command", forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    pass


class AboutModel(Request, kw_only=True):
    """Names a model, or a stream that uses it. Neither is needed where there is only one."""

    model: str | None = None
    stream: str | None = None


class Span(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A labelled part of a continuous recording, in seconds from its first sample."""

    start: float
    end: float
    label: str
    event: bool = False  # Whether the label is an event, of which the span holds a demonstration.


Cosine = Annotated[float, Meta(ge=-1.001, le=1.001)]
Row = tuple[Cosine, Cosine, Cosine]


class Attachment(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """Describes one further frame, which holds a recording in any supported format."""

    label: str | None = None
    event: bool = False  # Whether `label` is an event. One that the model knows as an event needs no mark.
    spans: tuple[Span, ...] = ()
    name: str = "the recording"  # For messages only.
    senders: tuple[Annotated[str, Meta(pattern=MAC)], ...] = ()  # For CSI whose format names none.
    # By place, the matrix that turns a worn sensor's x, y and z back to how they were when the model was taught.
    rotations: dict[str, tuple[Row, Row, Row]] = {}


class Teach(AboutModel, kw_only=True):
    """Either live, with `label` or `labels`, or from `recordings`."""

    label: str | None = None
    labels: Annotated[tuple[str, ...], Meta(max_length=limits.LABELS)] = ()  # Captured in turn, each after the delay.
    seconds: Annotated[float, Meta(gt=0, le=limits.CAPTURE_S)] = 30
    delay: Annotated[float, Meta(ge=0, le=limits.DELAY_S)] = 0
    recordings: tuple[Attachment, ...] = ()
    force: bool = False


class Learn(Teach, tag="learn", kw_only=True):
    method: str | None = None
    event: bool = False  # Whether the labels to capture are events. One that the model knows as an event needs no mark.
    times: Annotated[int, Meta(ge=1, le=limits.DEMONSTRATIONS)] | None = None  # For each event. It implies `event`.
    suggestion: SuggestionId | None = None  # What `label` names. Nothing is captured then.


class Adapt(Teach, tag="adapt", kw_only=True):
    pass


class Correct(Request, tag="correct", kw_only=True):
    """Says what a part of a stream's recent signal really was. By default that is its latest episode or event."""

    label: str
    stream: str | None = None
    seconds: Annotated[float, Meta(gt=0, le=limits.CAPTURE_S)] | None = None  # This and `ago` count sensor time.
    ago: Annotated[float, Meta(ge=0, le=86_400)] = 0
    at: UnixTime | None = None  # The `time` of a `once`.
    since: UnixTime | None = None  # The `time` of an episode's `start`,
    until: UnixTime | None = None  # and that of its `end`.
    event: bool = False  # Whether a new label is an event. It is one anyway if an event is corrected.
    force: bool = False


class Correction(Teach, tag="correct", kw_only=True):
    """What the daemon makes of a `Correct` for its worker. Its one recording is the signal as it came."""

    subject: Subject


class GetSuggestions(AboutModel, tag="suggestions"):
    """With no model and no stream, those of every model."""


class Dismiss(Request, tag="dismiss", kw_only=True):
    suggestion: SuggestionId
    force: bool = False


class Naming(Teach, tag="suggestion", kw_only=True):
    """What the daemon makes of an answer to a suggestion for its worker. Its one "recording" is the cluster."""

    suggestion: str


class GetStatus(Request, tag="status"):
    pass


class GetJob(Request, tag="job"):
    id: str


class Finish(Request, tag="finish"):
    id: str | None = None  # Not needed where only one job is open.
    label: str | None = None  # Ends only this label's capture, so that a repeated request does no harm.


class Cancel(Request, tag="cancel"):
    id: str | None = None


class Versions(AboutModel, tag="versions"):
    pass


class Rollback(AboutModel, tag="rollback", kw_only=True):
    version: int | None = None  # By default the one that the current version was made from.


class Rename(AboutModel, tag="rename", kw_only=True):
    label: str
    to: str


class SetKnobs(AboutModel, tag="knobs", kw_only=True):
    """Sets a label's knobs. Those that are not given stay as they are."""

    label: str
    sensitivity: Sensitivity | None = None
    cooldown_s: float | None = None
    least_s: float | None = None


class Forget(AboutModel, tag="forget", kw_only=True):
    label: str
    dry_run: bool = False  # Only say what would change.


class Export(AboutModel, tag="export", kw_only=True):
    """The reply's second frame is the model."""

    memory: bool = False


class Import(AboutModel, tag="import"):
    """The request's second frame is the model."""


class Tap(Request, tag="tap", kw_only=True):
    """The reply's second frame is what the stream has received since the last request, in the recording format."""

    stream: str | None = None
    id: str | None = None  # From the first reply.


class Tune(Request, tag="tune", kw_only=True):
    """What is left out stays as it is."""

    stream: str | None = None
    sensitivity: Sensitivity | None = None
    occupancy_hold_s: Hold | None = None


class History(Request, tag="history", kw_only=True):
    stream: str | None = None
    label: str | None = None
    since: Moment | None = None  # By default all that is kept.
    until: Moment | None = None
    zone: Annotated[str, Meta(max_length=100)] | None = None  # For local times and days. By default the box's.
    summary: bool = False  # Totals for each local day, in place of entries.
    minutes: Annotated[int, Meta(ge=1, le=1440)] | None = None  # With `summary`: totals for slices of each day.
    limit: Annotated[int, Meta(ge=1, le=limits.HISTORY_ENTRIES)] = 1000  # The newest entries are given.
    before: tuple[Int64, Int64] | None = None  # The last reply's `earlier`.


class ClearHistory(Request, tag="clear_history"):
    pass


class GetFiles(Request, tag="files"):
    pass


class Backup(Request, tag="backup"):
    """The reply's second frame is the backup."""


class Restore(Request, tag="restore"):
    """The request's second frame is the backup."""


Change = Learn | Adapt | Rollback | Rename | SetKnobs | Forget | Import
Work = Change | Correction | Naming  # What a job does.
AboutBox = GetSuggestions | Dismiss | History | ClearHistory | GetFiles | Backup | Restore
AnyRequest = Change | Correct | AboutBox | GetStatus | GetJob | Finish | Cancel | Versions | Export | Tap | Tune
COMMANDS = sorted(kind.__struct_config__.tag for kind in get_args(AnyRequest))


def command(request: Request) -> str:
    return str(request.__struct_config__.tag)
