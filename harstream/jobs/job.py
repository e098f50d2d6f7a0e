"""One piece of background work on a model."""

import secrets
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from harstream.jobs.capture import Capture, Origin, Shortfall
from harstream.protocol import requests
from harstream.protocol.messages import OUTCOMES, JobState, JobStatus, Problem
from harstream.streams.slot import Slot
from harstream_models.model import Floats
from harstream_models.orientation import Orientation
from harstream_models.report import Report

WITHHELD = "this named a label that is no longer kept"
TURNED = (
    "The sensor may have been turned before this lesson, and was learned as it sits now. "
    "If it was, `rollback`, do a movement that the model knows for ten seconds, and teach again."
)


def label_key(text: str) -> str:
    """A key that is equal for all spellings of one label."""
    return unicodedata.normalize("NFC", text.strip()).casefold()


@dataclass(eq=False)
class Job:
    """Only the event loop reads or changes a job, so it needs no lock."""

    request: requests.Work
    slot: Slot
    frames: list[requests.Frame]
    stream_channels: set[tuple[str, ...]]  # The channels of the streams that the result must fit.
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    state: JobState = "queued"
    progress: float = 0
    stream: str | None = None  # The one that a live lesson records.
    capture: Capture | None = None
    labels_to_capture: list[str] = field(default_factory=list)  # The present one first.
    origin: Origin = field(default_factory=Origin)  # A live lesson takes all its labels from this one.
    shortfalls: list[Shortfall] = field(default_factory=list)
    rotations: Mapping[str, Floats] = field(default_factory=dict)  # Its stream's, when a live lesson began.
    began_in_doubt: bool = False  # Whether its sensor then seemed to have been turned, nobody knew how.
    notes: list[str] = field(default_factory=list)
    in_lesson: bool = False  # For a rename or a forget: whether an open lesson was teaching its label.
    renamed: dict[str, str | None] = field(default_factory=dict)  # As in `Result`, once that is stored.
    queued_at: float | None = None
    ended: float | None = None
    version: int | None = None
    report: Report | None = None
    problem: Problem | None = None
    committing: bool = False  # The learner has begun to store the result, so it is too late to cancel.

    @property
    def open(self) -> bool:
        return self.state not in OUTCOMES

    @property
    def labels(self) -> set[str]:
        """The labels that it teaches, as `label_key` spells them."""
        recordings = self.request.recordings if isinstance(self.request, requests.Teach) else ()
        shown = [label for about in recordings for label in (about.label, *(span.label for span in about.spans))]
        return {label_key(label) for label in (*shown, *self.labels_to_capture) if label}

    def times(self, label: str) -> int | None:
        """The demonstrations that a live lesson asks of this label, or None if it is no event."""
        asked = self.request if isinstance(self.request, requests.Learn) else requests.Learn()
        return asked.times or (requests.TIMES if asked.event or label in self.slot.current.events else None)

    def relabel(self, renamed: Mapping[str, str | None]) -> None:
        """Follow a rename or a forget that has overtaken this lesson. The keys are as `label_key` spells them."""
        assert isinstance(self.request, requests.Teach)

        def present(label: str) -> str | None:
            return renamed.get(label_key(label), label)

        kept = []
        for about, frame in zip(self.request.recordings, self.frames, strict=True):
            spans = tuple(replace(span, label=new) for span in about.spans if (new := present(span.label)))
            label = about.label and present(about.label)
            if spans or (label and not about.spans):
                kept.append((replace(about, label=label, spans=spans), frame))
        self.request.recordings, self.frames = tuple(about for about, _ in kept), [frame for _, frame in kept]
        self.labels_to_capture = list(filter(None, map(present, self.labels_to_capture)))
        self.shortfalls = [one._replace(label=new) for one in self.shortfalls if (new := present(one.label))]

    def orient(self, orientation: Orientation) -> None:
        """Has the captures turned back, so that a lesson on a turned sensor fits all that was taught before.

        A known label may have shown the turn only during the lesson. A new one can only have been mistaken for a turn.
        """
        assert isinstance(self.request, requests.Teach)
        known = self.labels & set(map(label_key, self.slot.current.labels))
        rotations = orientation.rotations if known else self.rotations
        rows = {place: rotation.tolist() for place, rotation in rotations.items()}
        self.request.recordings = tuple(replace(about, rotations=rows) for about in self.request.recordings)
        if orientation.doubtful and (known or self.began_in_doubt):
            self.notes.append(TURNED)

    def with_shortfalls(self, report: Report) -> Report:
        """The report, with what the captures lack."""
        reasons = [str(one) for one in self.shortfalls if one.serious]
        notes = [str(one) for one in self.shortfalls if not one.serious]
        accepted = report.accepted and not reasons
        return replace(
            report, accepted=accepted, reasons=reasons + report.reasons, notes=report.notes + notes + self.notes
        )

    def erase_labels(self, labels: Collection[str]) -> None:
        """Drop every sentence that holds a forgotten label, which may also stand in a path or inside a word."""
        folded = {label_key(label) for label in labels}
        spellings = folded | {label_key(repr(label)[1:-1]) for label in labels}

        def is_clean(text: str) -> bool:
            return not any(spelling in label_key(text) for spelling in spellings)

        if report := self.report:
            estimates = [
                replace(one, confused_with=None) if label_key(one.confused_with or "") in folded else one
                for one in report.estimates
                if label_key(one.label) not in folded
            ]
            offer = report.second_take
            self.report = replace(
                report,
                reasons=list(dict.fromkeys(reason if is_clean(reason) else WITHHELD for reason in report.reasons)),
                notes=list(filter(is_clean, report.notes)),
                estimates=estimates,
                events=[one for one in report.events if label_key(one.label) not in folded],
                figures={name: share for name, share in report.figures.items() if is_clean(name)},
                second_take=offer if offer and all(map(is_clean, offer.labels)) else None,
            )
        if self.problem and not is_clean(self.problem.message):
            self.problem = Problem(self.problem.code, WITHHELD)

    def status(self) -> JobStatus:
        capture = self.capture
        return JobStatus(
            id=self.id,
            command=requests.command(self.request),
            model=self.slot.name,
            stream=self.stream,
            state=self.state,
            progress=round(capture.progress if capture else self.progress, 3),
            label=self.labels_to_capture[0] if capture else None,
            starts_in_s=round(capture.starts_in_s, 1) if capture else 0,
            cue=capture.cue if capture else None,
            waiting=capture.waiting if capture else None,
            version=self.version,
            report=self.report,
            problem=self.problem,
            ended=self.ended,
        )
