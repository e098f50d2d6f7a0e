"""Every job's life, on the serving thread: capture, queue, outcome."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial

from harstream import limits, requests
from harstream.errors import USERS_OWN, HarstreamError
from harstream.learning.senders import csi_senders
from harstream.messages import JobState
from harstream.serving.capture import Capture
from harstream.serving.histogram import Histogram
from harstream.serving.job import Job
from harstream.serving.learner import Learner
from harstream.serving.narrator import Publish
from harstream.serving.stream import Stream
from harstream_models.report import Report

log = logging.getLogger(__name__)

DURATION_BUCKETS_S = (0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class Jobs:
    def __init__(self, publish: Publish, patience_s: float) -> None:
        self.outcomes: Counter[JobState] = Counter()
        self.durations = Histogram(DURATION_BUCKETS_S)
        self._publish = publish
        self._jobs: dict[str, Job] = {}
        self._learner = Learner(patience_s, self._move)

    @property
    def open(self) -> list[Job]:
        return [job for job in self._jobs.values() if job.open]

    def find(self, id: str | None) -> Job:
        if id is None and len(self.open) == 1:
            return self.open[0]
        if id is None:
            ids = ", ".join(job.id for job in self.open)
            raise HarstreamError("not_found", f"name one of the open jobs: {ids}" if ids else "no job is open")
        if id not in self._jobs:
            raise HarstreamError("not_found", f"there is no job {id!r}; jobs are not remembered across a restart")
        return self._jobs[id]

    def submit(self, job: Job) -> None:
        self._admit(job)
        self._enqueue(job)

    def capture(self, job: Job, stream: Stream, labels: Sequence[str]) -> None:
        if other := next((other for other in self.open if other.capture and other.capture.stream is stream), None):
            raise HarstreamError("busy", f"job {other.id} is capturing from {stream.name}; finish or cancel it first")
        self._admit(job)
        job.labels_to_capture = list(labels)
        self._capture_next(job, stream)

    def finish(self, job: Job) -> None:
        """End the capture of the present label, and go on to the next or to training."""
        if not (capture := job.capture):
            raise HarstreamError("bad_request", f"job {job.id} is {job.state}, not capturing")
        assert isinstance(job.request, requests.Teach)
        label = job.labels_to_capture.pop(0)
        self._stop_capture(job)
        if content := capture.collect():
            job.frames.append(content)
            senders = csi_senders(capture.stream.source.tally.following)
            job.request.recordings += (
                requests.Attachment(label=label, name=f"the capture of {label}", senders=senders),
            )
        else:
            job.missed.append(label)
        if job.labels_to_capture and not capture.abandoned and sum(map(len, job.frames)) < limits.PAYLOAD_BYTES:
            self._capture_next(job, capture.stream)
        elif job.frames:
            job.missed += job.labels_to_capture
            self._enqueue(job)
        else:
            cause = capture.stream.health().reason or "the capture ended before it began"
            job.report = Report(accepted=False, method="", reasons=[f"nothing was captured: {cause}"])
            self._move(job, "rejected")

    def cancel(self, job: Job) -> None:
        if not (job.open and job.decided.acquire(blocking=False)):
            raise HarstreamError(
                "bad_request", f"too late: job {job.id} is {'being stored' if job.open else job.state}"
            )
        self._learner.abort(job)
        self._move(job, "cancelled")

    def review(self) -> None:
        for job in self.open:
            if job.capture and job.capture.abandoned:
                self.finish(job)
            elif job.capture:
                self._move(job, "capturing")

    async def close(self) -> None:
        for job in self.open:
            if not job.decided.locked():
                self.cancel(job)
        await asyncio.to_thread(self._learner.close)

    def _admit(self, job: Job) -> None:
        waiting = self.open
        if len(waiting) >= limits.OPEN_JOBS:
            raise HarstreamError("limit", f"{limits.OPEN_JOBS} jobs are open already; wait for one, or cancel it")
        if sum(len(frame) for other in (job, *waiting) for frame in other.frames) > limits.PAYLOAD_BYTES:
            raise HarstreamError("limit", f"open jobs hold at most {limits.PAYLOAD_BYTES >> 20} MB; wait, or send less")
        for old in [other for other in self._jobs.values() if not other.open][: -limits.REMEMBERED_JOBS]:
            del self._jobs[old.id]
        self._jobs[job.id] = job

    def _capture_next(self, job: Job, stream: Stream) -> None:
        assert isinstance(job.request, requests.Teach)
        job.capture = Capture(stream, job.request.seconds, job.request.delay, partial(self.finish, job))
        self._move(job, "capturing")

    def _stop_capture(self, job: Job) -> None:
        if job.capture:
            job.capture.close()
        job.capture = None

    def _enqueue(self, job: Job) -> None:
        job.queued_at = time.monotonic()
        self._learner.submit(job)
        self._move(job, "queued")

    def _move(self, job: Job, state: JobState) -> None:
        if not job.open:
            return
        job.state = state
        if not job.open:
            self._close(job)
        self._learner.expect(next((other for other in self.open if other.capture), None))
        self._publish(job.slot.state(job.status()))

    def _close(self, job: Job) -> None:
        self._stop_capture(job)
        job.frames, job.progress = [], 1.0 if job.state == "done" else job.progress  # Nobody's recording is kept.
        self.outcomes[job.state] += 1
        if job.queued_at is not None:
            self.durations.observe(time.monotonic() - job.queued_at)
        # Labels stay out of the log, which `forget` cannot reach.
        detail = f"version {job.version}" if job.version else "nothing changed"
        if job.problem:
            detail = job.problem.code if job.problem.code in USERS_OWN else job.problem.message
        level = logging.ERROR if job.state == "failed" else logging.INFO
        log.log(level, "%s on %s: %s (%s)", requests.command(job.request), job.slot.name, job.state, detail)
