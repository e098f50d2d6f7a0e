"""The learner thread: takes jobs from the queue, has a worker do them, then warms, stores and swaps."""

import asyncio
import ctypes
import logging
import queue
import threading
from collections.abc import Callable
from typing import Literal

from harstream import names
from harstream.editing.forgetting import kept_labels
from harstream.errors import HarstreamError, explained
from harstream.jobs.job import Job
from harstream.jobs.pipe import Prepare, Task
from harstream.jobs.worker_process import WorkerProcess
from harstream.pipeline.channels import pick
from harstream.pipeline.inference import load_classifier
from harstream.protocol import requests
from harstream.protocol.messages import JobState, Problem

log = logging.getLogger(__name__)


class Learner:
    def __init__(self, patience_s: float, on_change: Callable[[Job, JobState], None]) -> None:
        """`on_change` is called on the serving thread, which alone sets a job's state."""
        self._patience_s = patience_s
        self._loop = loop = asyncio.get_running_loop()
        self._tell: Callable[[Job, JobState], object] = lambda job, state: loop.call_soon_threadsafe(
            on_change, job, state
        )
        self._queue: queue.SimpleQueue[Job | Literal["look", "stop"]] = queue.SimpleQueue()
        self._expected: Job | None = None
        self._running: Job | None = None
        self._worker: WorkerProcess | None = None
        self._thread = threading.Thread(target=self._run, name="learner", daemon=True)
        self._thread.start()

    def expect(self, job: Job | None) -> None:
        """Keep a worker ready for a job that is still capturing, so that its imports cost no waiting."""
        if job is not self._expected:
            self._expected = job
            self._queue.put("look")

    def submit(self, job: Job) -> None:
        self._queue.put(job)

    def abort(self, job: Job) -> None:
        if job is self._running and (worker := self._worker):
            worker.kill()

    def close(self) -> None:
        self._queue.put("stop")
        self._thread.join()

    def _run(self) -> None:
        while (item := self._queue.get()) != "stop":
            if isinstance(item, Job):
                self._running = item
                self._tell(item, self._attempt(item))
                self._running = None
                self._dismiss()
                _return_freed_memory()
                self._await_serving_thread()
            if self._queue.empty():
                self._stand_by(self._expected)
        self._dismiss()

    def _await_serving_thread(self) -> None:
        """It passes a rename or a forget on to the queued lessons, which must not start before that."""
        caught_up = threading.Event()
        self._loop.call_soon_threadsafe(caught_up.set)
        caught_up.wait()

    def _attempt(self, job: Job) -> JobState:
        try:
            return self._work(job)
        except Exception as error:
            if (known := explained(error)) is None:
                log.exception("job %s met a fault in harstream", job.id)
                known = HarstreamError("failed", f"internal error: {error!r}")
            job.problem = Problem(known.code, known.message) if job.open else None
            return "failed"

    def _work(self, job: Job) -> JobState:
        if renamed := _only_in_lessons(job):
            if not job.decided.acquire(blocking=False):
                return "cancelled"
            job.renamed, job.version = renamed, job.slot.current.number
            return "done"
        slot, worker = job.slot, self._hire()
        if job.decided.locked():
            return "cancelled"
        self._tell(job, "training")

        def progress(share: float) -> None:
            job.progress = share
            self._tell(job, "training")

        task = Task(job.request, str(slot.writer.path), slot.current.number, slot.current.recipe)
        result = worker.perform(task, job.frames, progress)
        job.report = result.report and job.explained(result.report)
        if result.bundle is None:
            return "rejected"
        metadata = result.bundle.manifest.metadata
        if not slot.current.metadata or metadata.channels != slot.current.metadata.channels:
            for offered in job.sensors:
                pick(offered, metadata.channels, exactly=metadata.recipe.sensor.exact_channels)
        classifier = load_classifier(result.bundle)  # First, so that a version which cannot run is never stored.
        if not job.decided.acquire(blocking=False):
            return "cancelled"

        def swap(number: int) -> None:
            slot.swap(number, metadata, classifier)
            job.renamed = result.renamed

        job.version = result.store(slot.writer, swap)
        return "done"

    def _stand_by(self, job: Job | None) -> None:
        if job is None:
            self._dismiss()
        elif self._worker is None:
            method = job.request.method if isinstance(job.request, requests.Learn) else "closed-form"
            try:
                self._hire().prepare(Prepare(job.slot.current.metadata, method))
            except OSError as error:
                log.warning("cannot start a worker yet: %s", error.strerror)

    def _hire(self) -> WorkerProcess:
        if self._worker is None or not self._worker.alive:
            self._dismiss()
            self._worker = WorkerProcess(self._patience_s)
        return self._worker

    def _dismiss(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.close()


def _only_in_lessons(job: Job) -> dict[str, str | None]:
    """What a rename or a forget does to a label whose first lesson has not ended, and which no version needs."""
    request, slot = job.request, job.slot
    if not (job.in_lesson and isinstance(request, requests.Rename | requests.Forget)):
        return {}
    known = slot.current.labels if isinstance(request, requests.Rename) else kept_labels(slot.writer)
    if (label := names.label(request.label, known)) in known:
        return {}
    if isinstance(request, requests.Forget):
        return {label: None}
    if (new := names.label(request.to, known)) in known:
        raise HarstreamError("bad_input", f"the model already has a label {new!r}")
    return {label: new}


def _return_freed_memory() -> None:
    """glibc would keep what a capture and the old version took, for good."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
