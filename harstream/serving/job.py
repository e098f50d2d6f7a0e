"""One piece of background work on a model."""

import secrets
import threading
from dataclasses import dataclass, field

from harstream import requests
from harstream.messages import OUTCOMES, JobState, JobStatus, Problem
from harstream.serving.capture import Capture
from harstream.serving.slot import Slot
from harstream_models.report import Report


@dataclass(eq=False)
class Job:
    request: requests.Change
    slot: Slot
    frames: list[requests.Frame]
    sensors: set[tuple[str, ...]]  # The channels of the streams that the result must fit.
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    state: JobState = "queued"
    progress: float = 0
    capture: Capture | None = None
    labels_to_capture: list[str] = field(default_factory=list)  # The present one first.
    missed: list[str] = field(default_factory=list)  # Labels of which nothing was captured.
    queued_at: float | None = None
    version: int | None = None
    report: Report | None = None
    problem: Problem | None = None
    # Taken once and never released: by a cancel, or by the learner as it commits. Whoever comes second gives way.
    decided: threading.Lock = field(default_factory=threading.Lock)

    @property
    def open(self) -> bool:
        return self.state not in OUTCOMES

    def status(self) -> JobStatus:
        capture = self.capture
        return JobStatus(
            id=self.id,
            command=requests.command(self.request),
            model=self.slot.name,
            state=self.state,
            progress=round(capture.stopwatch.progress if capture else self.progress, 3),
            label=self.labels_to_capture[0] if capture else None,
            starts_in_s=round(capture.starts_in_s, 1) if capture else 0,
            version=self.version,
            report=self.report,
            problem=self.problem,
        )
