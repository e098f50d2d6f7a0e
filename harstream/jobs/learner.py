"""The learner: takes jobs in turn, has a worker do each, then warms, stores and swaps the new version.

It runs on the event loop, which owns every job and slot. Its thread does only the steps that block, and is given
values, never a job. So a cancel and a commit cannot race: whichever the loop reaches first wins.
"""

import asyncio
import ctypes
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any, TypeVar

from harstream import names
from harstream.editing.forgetting import kept_labels
from harstream.editing.result import Result
from harstream.errors import HarstreamError
from harstream.jobs.job import Job
from harstream.jobs.worker_process import Prepare, Task, WorkerProcess
from harstream.pipeline.channels import pick
from harstream.pipeline.inference import load_classifier
from harstream.protocol import requests
from harstream.protocol.messages import JobState, Problem
from harstream_models.classifier import Classifier

log = logging.getLogger(__name__)

T = TypeVar("T")
Storing = Callable[[Job], AbstractAsyncContextManager[object]]  # Entered around the storing of a job's version.


class Learner:
    def __init__(self, patience_s: float, set_state: Callable[[Job, JobState], None], storing: Storing) -> None:
        self._patience_s, self._set_state, self._storing = patience_s, set_state, storing
        self._loop, self._thread = asyncio.get_running_loop(), ThreadPoolExecutor(1, "learner")
        self._queue: asyncio.Queue[Job | None] = asyncio.Queue()  # None only wakes the learner.
        self._closing = False
        self._expected: Job | None = None
        self._running: Job | None = None
        self._worker: WorkerProcess | None = None
        self._task = asyncio.create_task(self._run())

    def expect(self, job: Job | None) -> None:
        """Keep a worker ready for a job that is still capturing, so that its imports cost no waiting."""
        if job is not self._expected:
            self._expected = job
            self._queue.put_nowait(None)

    def submit(self, job: Job) -> None:
        self._queue.put_nowait(job)

    def abort(self, job: Job) -> None:
        if job is self._running and self._worker:
            self._worker.kill()

    async def close(self) -> None:
        """Waits for a job that is being stored."""
        self._closing = True
        self._queue.put_nowait(None)
        await self._task
        self._thread.shutdown()

    async def _run(self) -> None:
        while not self._closing:
            job = await self._queue.get()
            if job and job.open:
                self._running = job
                self._set_state(job, await self._attempt(job))
                self._running = None
                await self._stop_worker()
                await self._in_thread(_return_freed_memory)
            if self._queue.empty():
                await self._stand_by(self._expected)
        await self._stop_worker()

    async def _attempt(self, job: Job) -> JobState:
        try:
            return await self._work(job)
        except Exception as error:
            if job.open:  # Otherwise a cancel has killed the worker.
                job.problem = Problem.of(error)
            return "failed"

    async def _work(self, job: Job) -> JobState:
        """A job may be cancelled during any await, until it is `committing`."""
        slot = job.slot
        if renamed := await self._only_in_lessons(job):
            if job.open:
                job.committing = True
                async with self._storing(job):
                    job.renamed, job.version = renamed, slot.current.number
            return "done"
        worker = await self._start_worker()
        if not job.open:
            return "cancelled"
        self._set_state(job, "training")
        task = Task(job.request, str(slot.writer.path), slot.current.number, slot.current.recipe)
        result = await self._in_thread(worker.perform, task, job.frames, self._on_loop(self._on_progress, job))
        if not job.open:
            return "cancelled"
        job.report = result.report and job.with_shortfalls(result.report)
        if result.bundle is None:
            return "rejected"
        metadata = result.bundle.manifest.metadata
        if not slot.current.metadata or metadata.channels != slot.current.metadata.channels:
            for offered in job.stream_channels:
                pick(offered, metadata.channels, exactly=metadata.recipe.sensor.exact_channels)
        # Loading comes first, so that a version which cannot run is never stored.
        classifier = await self._in_thread(load_classifier, result.bundle)
        if not job.open:
            return "cancelled"
        job.committing = True
        writer, swap = slot.writer, self._on_loop(_swap, job, result, classifier)
        async with self._storing(job):
            job.version = await self._in_thread(result.store, writer, lambda number: swap(number, writer.unforgotten()))
        return "done"

    def _on_progress(self, job: Job, share: float) -> None:
        if job.open:
            job.progress = share
            self._set_state(job, "training")

    async def _only_in_lessons(self, job: Job) -> dict[str, str | None]:
        """What a rename or a forget does to a label that only open lessons hold. It needs no new version."""
        request, slot = job.request, job.slot
        if not (job.in_lesson and isinstance(request, requests.Rename | requests.Forget)):
            return {}
        renaming = isinstance(request, requests.Rename)
        known = slot.current.all_labels if renaming else await self._in_thread(kept_labels, slot.writer)
        if (label := (names.label if renaming else names.answer)(request.label, known)) in known:
            return {}
        if isinstance(request, requests.Forget):
            return {label: None}
        if (new := names.label(request.to, known)) in known:
            raise HarstreamError("bad_input", f"the model already has a label {new!r}")
        return {label: new}

    async def _stand_by(self, job: Job | None) -> None:
        if job is None:
            await self._stop_worker()
        elif self._worker is None:
            method = job.request.method if isinstance(job.request, requests.Learn) else "closed-form"
            try:
                worker = await self._start_worker()
                await self._in_thread(worker.prepare, Prepare(job.slot.current.metadata, method))
            except Exception as error:  # The job will try again, and report the cause.
                log.warning("cannot start a worker yet: %s", error)

    async def _start_worker(self) -> WorkerProcess:
        if self._worker is None or not self._worker.alive:
            await self._stop_worker()
            self._worker = await self._in_thread(WorkerProcess, self._patience_s)
        return self._worker

    async def _stop_worker(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            await self._in_thread(worker.close)

    async def _in_thread(self, function: Callable[..., T], *arguments: Any) -> T:
        return await self._loop.run_in_executor(self._thread, function, *arguments)

    def _on_loop(self, function: Callable[..., None], *arguments: Any) -> Callable[..., Any]:
        """A callback for the thread, which has the loop call `function` before the thread's step is over."""
        return partial(self._loop.call_soon_threadsafe, function, *arguments)


def _swap(job: Job, result: Result, classifier: Classifier, number: int, warning: str | None) -> None:
    job.slot.swap(number, classifier.metadata, classifier, warning)
    job.renamed = result.renamed


def _return_freed_memory() -> None:
    """Otherwise glibc would never give back the memory of a capture and of the old version."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
