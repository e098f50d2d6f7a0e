"""Every job's life, on the event loop: capture, queue, outcome."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from itertools import takewhile

from harstream import limits
from harstream.errors import USERS_OWN, HarstreamError
from harstream.jobs.capture import CuedCapture, Origin, Shortfall, TimedCapture, check_events, too_short
from harstream.jobs.job import Job, label_key
from harstream.jobs.learner import Learner, Storing
from harstream.protocol import requests
from harstream.protocol.messages import JobState, LastLesson, Problem, Publish
from harstream.protocol.metrics import Histogram
from harstream.streams.slot import Slot
from harstream.streams.stream import Stream
from harstream_models.plugins import CLOSED_FORM
from harstream_models.report import Report

log = logging.getLogger(__name__)

DURATION_BUCKETS_S = (0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
LOST = Problem("failed", "the daemon was stopped, so the lesson was lost; teach it again")


class JobQueue:
    def __init__(self, publish: Publish, patience_s: float, storing: Storing = nullcontext) -> None:
        self.outcomes: Counter[JobState] = Counter()
        self.durations = Histogram(DURATION_BUCKETS_S)
        self._publish = publish
        self._jobs: dict[str, Job] = {}
        self._last_lessons: dict[tuple[str, str | None], Job] = {}  # By model and stream.
        self._learner = Learner(patience_s, self._set_state, storing)

    @property
    def open(self) -> list[Job]:
        return [job for job in self._jobs.values() if job.open]

    @property
    def remembered(self) -> list[Job]:
        return list(self._jobs.values())

    @property
    def last_lessons(self) -> list[LastLesson]:
        """Leaves out the lessons of models that a reload has released."""
        return [LastLesson(job.id, *where) for where, job in self._last_lessons.items() if job.slot.locked]

    def find(self, id: str | None) -> Job:
        if id is None and len(self.open) == 1:
            return self.open[0]
        if id is None:
            ids = ", ".join(job.id for job in self.open)
            raise HarstreamError("not_found", f"name one of the open jobs: {ids}" if ids else "no job is open")
        if id not in self._jobs:
            raise HarstreamError("not_found", f"there is no job {id!r}; jobs are not remembered across a restart")
        return self._jobs[id]

    def teaching(self, slot: Slot, label: str) -> list[Job]:
        return [job for job in self.open if job.slot is slot and label_key(label) in job.labels]

    def submit(self, job: Job) -> None:
        self._admit(job)
        if isinstance(job.request, requests.Rename | requests.Forget):
            lessons = self.teaching(job.slot, job.request.label)
            job.in_lesson = bool(lessons)
            for lesson in lessons if isinstance(job.request, requests.Forget) else ():
                if len(lesson.labels) == 1:
                    self._drop(lesson)
        self._enqueue(job)

    def capture(self, job: Job, stream: Stream, labels: Sequence[str]) -> None:
        if other := next((other for other in self.open if other.capture and other.capture.stream is stream), None):
            raise HarstreamError("busy", f"job {other.id} is capturing from {stream.name}; finish or cancel it first")
        if events := [label for label in labels if job.times(label)]:
            check_events(stream, events)
        if isinstance(job.request, requests.Learn) and len(events) == len(labels):
            job.request.method = CLOSED_FORM  # Events use no encoder, so the worker need not import torch.
        self._admit(job)
        assert isinstance(job.request, requests.Teach)
        job.stream, job.labels_to_capture = stream.name, list(labels)
        if reason := too_short(job.request, stream, [label for label in labels if label not in events]):
            job.report = Report(accepted=False, method="", reasons=[reason])
            self._set_state(job, "rejected")
            return
        if stream.health().state != "down":
            job.origin = Origin.of(stream)
        if orientation := stream.pipelines[0].orientation:
            job.rotations, job.began_in_doubt = orientation.rotations, orientation.doubtful
        self._capture_next(job, stream)

    def finish(self, job: Job, only: str | None = None) -> None:
        """End the capture of the present label, and go on to the next or to training.

        With `only`, nothing happens unless that is the present label.
        """
        if only is not None and not (job.capture and label_key(only) == label_key(job.labels_to_capture[0])):
            return
        if not (capture := job.capture):
            raise HarstreamError("bad_request", f"job {job.id} is {job.state}, not capturing")
        assert isinstance(job.request, requests.Teach)
        label, failure = job.labels_to_capture.pop(0), capture.failure
        self._stop_capture(job)
        shortfall, job.origin = capture.shortfall(label), capture.origin
        if about := capture.about(label):
            job.frames.append(capture.collect())
            job.request.recordings += (about,)
        elif not shortfall:
            shortfall = Shortfall(label, "nothing", capture.waiting or "its capture was ended before it began")
        if shortfall:
            job.shortfalls.append(shortfall)
        if failure or sum(map(len, job.frames)) >= limits.PAYLOAD_BYTES:
            cause = "the lesson ended before its turn" if failure else "the lesson was full; teach it by itself"
            job.shortfalls += (Shortfall(one, "nothing", cause, bool(failure)) for one in job.labels_to_capture)
            job.labels_to_capture = []
        self._after_capture(job, capture.stream)

    def cancel(self, job: Job) -> None:
        if job.committing or not job.open:
            raise HarstreamError(
                "bad_request", f"too late: job {job.id} is {'being stored' if job.open else job.state}"
            )
        self._learner.abort(job)
        self._set_state(job, "cancelled")

    def review(self) -> None:
        for job in self.open:
            if job.capture and job.capture.failure:
                self.finish(job)
            elif job.capture:
                self._set_state(job, "capturing")

    async def close(self) -> None:
        for job in self.open:
            if job.stream and not job.committing:
                job.problem = LOST
            self._drop(job)
        await self._learner.close()

    def _admit(self, job: Job) -> None:
        waiting = self.open
        if len(waiting) >= limits.OPEN_JOBS:
            raise HarstreamError("limit", f"{limits.OPEN_JOBS} jobs are open already; wait for one, or cancel it")
        if sum(len(frame) for other in (job, *waiting) for frame in other.frames) > limits.PAYLOAD_BYTES:
            raise HarstreamError("limit", f"open jobs hold at most {limits.PAYLOAD_BYTES >> 20} MB; wait, or send less")
        verdicts = {lesson.id for lesson in self.last_lessons}
        for old in [other for other in self._jobs.values() if not other.open][: -limits.REMEMBERED_JOBS]:
            if old.id not in verdicts:
                del self._jobs[old.id]
        self._jobs[job.id] = job

    def _after_capture(self, job: Job, stream: Stream) -> None:
        """Go on to the next label, to training, or to a rejection that needs no training."""
        assert isinstance(job.request, requests.Teach)
        if job.labels_to_capture:
            self._capture_next(job, stream)
        elif job.frames and (job.request.force or not any(one.serious for one in job.shortfalls)):
            if orientation := stream.pipelines[0].orientation:
                job.orient(orientation)
            self._enqueue(job)
        else:
            job.report = job.with_shortfalls(Report(accepted=False, method=""))
            if not job.frames:
                cause = job.shortfalls[0].cause
                job.report = Report(
                    accepted=False, method="", reasons=[f"nothing was captured: {cause}; then teach again"]
                )
            self._set_state(job, "rejected")

    def _drop(self, job: Job) -> None:
        if job.open and not job.committing:  # A job that is being stored ends before any queued one starts.
            self.cancel(job)

    def _follow_renaming(self, cause: Job) -> None:
        """The jobs that were asked for before a rename or a forget must not bring up the old name again."""
        earlier = [
            job for job in takewhile(lambda job: job is not cause, self._jobs.values()) if job.slot is cause.slot
        ]
        renamed = {label_key(old): new for old, new in cause.renamed.items()}
        for job in earlier:
            if job.open and isinstance(job.request, requests.Teach):
                self._relabel(job, renamed)
        forgotten = {old for old, new in cause.renamed.items() if new is None}
        for job in reversed(earlier) if forgotten else ():
            # The versions that knew an earlier name may have been pruned.
            forgotten |= {old for old, new in job.renamed.items() if new in forgotten}
            job.erase_labels(forgotten - set(cause.slot.current.all_labels))

    def _relabel(self, job: Job, renamed: dict[str, str | None]) -> None:
        capture = job.capture
        showing_forgotten = capture and renamed.get(label_key(job.labels_to_capture[0]), "") is None
        if showing_forgotten:
            self._stop_capture(job)
        job.relabel(renamed)
        if not job.labels:
            self._drop(job)
        elif capture and showing_forgotten:
            self._after_capture(job, capture.stream)

    def _capture_next(self, job: Job, stream: Stream) -> None:
        assert isinstance(job.request, requests.Teach)
        delay, on_end = job.request.delay, partial(self.finish, job)
        if times := job.times(job.labels_to_capture[0]):
            on_cue = partial(self._set_state, job, "capturing")
            job.capture = CuedCapture(stream, times, delay, job.origin, on_end, on_cue)
        else:
            job.capture = TimedCapture(stream, job.request.seconds, delay, job.origin, on_end)
        self._set_state(job, "capturing")

    def _stop_capture(self, job: Job) -> None:
        if job.capture:
            job.capture.close()
        job.capture = None

    def _enqueue(self, job: Job) -> None:
        job.queued_at = time.monotonic()
        self._learner.submit(job)
        self._set_state(job, "queued")

    def _set_state(self, job: Job, state: JobState) -> None:
        if not job.open:
            return
        job.state = state
        if not job.open:
            self._close(job)
        self._learner.expect(next((other for other in self.open if other.capture), None))
        self._publish(job.slot.state(job.status()))

    def _close(self, job: Job) -> None:
        self._stop_capture(job)
        job.frames = []  # No recording is kept.
        job.ended = time.time()
        if isinstance(job.request, requests.Learn | requests.Adapt):
            self._last_lessons[job.slot.name, job.stream] = job
        if job.state == "done":
            job.progress = 1.0
        if job.renamed:
            self._follow_renaming(job)
        self.outcomes[job.state] += 1
        if job.queued_at is not None:
            self.durations.observe(time.monotonic() - job.queued_at)
        # Labels stay out of the log, which `forget` cannot reach.
        detail = f"version {job.version}" if job.version else "nothing changed"
        if job.problem:
            detail = job.problem.code if job.problem.code in USERS_OWN else job.problem.message
        level = logging.ERROR if job.state == "failed" else logging.INFO
        log.log(level, "%s on %s: %s (%s)", requests.command(job.request), job.slot.name, job.state, detail)
