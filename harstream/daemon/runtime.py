"""The running streams, models and jobs, kept in step with the configuration."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import msgspec

from harstream.config.file import unused_recipe
from harstream.config.tables import Config, StreamConfig
from harstream.daemon.tuning import Tunings
from harstream.errors import HarstreamError
from harstream.history.recorder import HistoryRecorder
from harstream.jobs.capture import Tap
from harstream.jobs.corrections import Corrector
from harstream.jobs.job import Job
from harstream.jobs.queue import JobQueue
from harstream.locations import HISTORY
from harstream.pipeline.inference import Batcher
from harstream.protocol import requests
from harstream.protocol.messages import Activity, Event, Files, Message, Publish, Status
from harstream.streams.slot import Slot
from harstream.streams.stream import Listener, Stream
from harstream_adapters import ConnectionPool, conflict
from harstream_models import UNKNOWN
from harstream_models.recipe import Recipe, load_recipe

log = logging.getLogger(__name__)

TAP_TIMEOUT_S = 5


class Runtime:
    def __init__(self, config: Config, config_path: Path) -> None:
        self.config, self._config_path = config, config_path.absolute()
        self.subscribers: list[Publish] = []
        self.slots: dict[Path, Slot] = {}
        self.streams: dict[str, Stream] = {}
        self.taps: dict[str, Tap] = {}
        self.jobs = JobQueue(self._on_job, config.learning.patience_s, self._storing)
        self.corrector = Corrector()
        self.history = HistoryRecorder(Path(config.state_dir, HISTORY), config.history, self._versions)
        self.web_address: str | None = None
        self._batchers: dict[Slot, Batcher] = {}
        self._pool = ConnectionPool()
        self._tunings, self._tuning = Tunings(Path(config.state_dir)), asyncio.Lock()
        self._listeners: list[tuple[str, Listener]] = []

    def publish(self, message: Message) -> None:
        for subscriber in self.subscribers:
            subscriber(message)

    def status(self) -> Status:
        return Status(
            streams={name: stream.status() for name, stream in self.streams.items()},
            models={slot.name: slot.state() for slot in self.slots.values()},
            jobs=[job.status() for job in self.jobs.open],
            last_lessons=self.jobs.last_lessons,
            publish=self.config.endpoints.publish,
            web=self.web_address,
            history_warning=self.history.warning,
        )

    def files(self) -> Files:
        models = {slot.name: str(path) for path, slot in self.slots.items()}
        return Files(config=str(self._config_path), state_dir=self.config.state_dir, models=models)

    @contextmanager
    def listening(self, name: str, listener: Listener) -> Iterator[None]:
        """Listen to whichever stream has this name, now or after a reload."""
        self._listeners.append((name, listener))
        if name in self.streams:
            self.streams[name].listen(listener)
        try:
            yield
        finally:
            self._listeners.remove((name, listener))
            if name in self.streams:
                self.streams[name].unlisten(listener)

    def review(self, *, announce: bool) -> None:
        """The periodic work. `announce` repeats the state, for clients that subscribed late."""
        for stream in self.streams.values():
            stream.review(announce=announce)
        if announce:
            for slot in self.slots.values():
                self.publish(slot.state())
        self.jobs.review()
        for id, tap in list(self.taps.items()):
            if time.monotonic() - tap.touched > TAP_TIMEOUT_S or self.streams.get(tap.stream.name) is not tap.stream:
                self.taps.pop(id).close()

    async def start(self) -> None:
        """A model or a source that fails takes only its own streams down. Raises if no stream can ever start."""
        for path, recipe in self.config.models().items():
            await self._open(path, recipe)
        faults = []
        for name, wanted in self.config.streams.items():
            stream = self._new(name, wanted)
            cause, slot = await stream.start(), stream.slot
            self._add(stream)
            if not slot.locked:
                faults.append(HarstreamError(slot.fault_code, f"stream {name}: {slot.current.fault}"))
            elif cause:
                faults.append(HarstreamError("bad_input", f"stream {name}: {cause}"))
        if len(faults) == len(self.streams):
            raise HarstreamError(faults[0].code, "; ".join(map(str, faults)))
        for fault in faults:
            log.error("%s", fault)
        self._apply_recipes(self.config)
        await self._drop_overruled_tunings()
        self.history.start()

    async def configure(self, config: Config) -> None:
        """Start and stop what differs, and leave the other streams alone. On an error, all is as before."""
        if msgspec.structs.replace(config, streams={}) != msgspec.structs.replace(self.config, streams={}):
            raise HarstreamError("bad_input", "only [streams] can change in a reload; restart for the rest")
        async with AsyncExitStack() as undo:
            for path, recipe in config.models().items():
                if path not in self.slots:
                    slot = await self._open(path, recipe)
                    undo.callback(self._release, path)
                    if slot.current.fault:
                        raise HarstreamError(slot.fault_code, slot.current.fault)
            leaving = [stream for name, stream in self.streams.items() if config.streams.get(name) != stream.config]
            retired = set(self.slots) - set(config.models())
            for job in self.jobs.open:
                if job.slot.path in retired or (job.capture and job.capture.stream in leaving):
                    raise HarstreamError("busy", f"job {job.id} still needs its stream; wait for it, or cancel it")
            staying = self.streams.keys() - {stream.name for stream in leaving}
            arriving = {name: self._new(name, wanted) for name, wanted in config.streams.items() if name not in staying}
            # A stream stops early only to free its port, and as late as can be, so that an error seldom touches it.
            for stream in sorted(arriving.values(), key=lambda new: any(_conflicts(new, old) for old in leaving)):
                for old in [old for old in leaving if _conflicts(stream, old)]:
                    leaving.remove(old)
                    await self._stop(old.name)
                    undo.push_async_callback(self._restart, old)
                undo.push_async_callback(stream.stop)
                if fault := await stream.start():
                    raise HarstreamError("bad_input", f"stream {stream.name}: {fault}")
            undo.pop_all()
        for stream in leaving:
            await self._stop(stream.name)
        for stream in arriving.values():
            self._add(stream)
        for path in retired:
            self._release(path)
        for path, recipe in config.models().items():
            await self._reload_if_damaged(self.slots[path], recipe)
        self._apply_recipes(config)
        self.config = config
        await self._drop_overruled_tunings()

    async def tune(self, stream: Stream, changes: dict[str, float]) -> None:
        async with self._tuning:
            chosen = msgspec.structs.replace(self._tunings.of(stream.name, stream.config), **changes)
            await asyncio.to_thread(self._tunings.save, stream.name, stream.config, chosen)
            self._apply_tuning(stream)

    @asynccontextmanager
    async def replacing(self, folders: Collection[Path]) -> AsyncIterator[None]:
        """These model folders and the tunings may be replaced within this. The streams go on serving meanwhile."""
        slots = [slot for path, slot in self.slots.items() if path in folders]
        for slot in slots:
            slot.close()
        try:
            yield
        finally:
            for slot in slots:
                slot.current = await asyncio.to_thread(slot.load, _recipe(self.config.models().get(slot.path)))
            await asyncio.to_thread(self._tunings.load)
            for stream in self.streams.values():
                stream.follow_model()
                self._apply_tuning(stream)
            for slot in slots:
                self.publish(slot.state())

    async def close(self) -> None:
        await self.jobs.close()
        for name in list(self.streams):
            await self._stop(name)
        await self.history.close()
        for path in list(self.slots):
            self._release(path)

    async def _open(self, path: Path, recipe: str | None) -> Slot:
        slot = await asyncio.to_thread(Slot, path, self.config.learning.keep_versions, _recipe(recipe))
        self.slots[path], self._batchers[slot] = slot, Batcher(asyncio.get_running_loop().call_soon)
        return slot

    def _apply_recipes(self, config: Config) -> None:
        for path, recipe in config.models().items():
            slot = self.slots[path]
            if recipe and not any(job.slot is slot for job in self.jobs.open):
                slot.start_from(load_recipe(recipe))
            if slot.current.metadata and (warning := unused_recipe(recipe, path, slot.current.recipe)):
                log.warning("%s", warning)
        for stream in self.streams.values():
            stream.follow_model()

    async def _reload_if_damaged(self, slot: Slot, recipe: str | None) -> None:
        """Read a model again if it was damaged, or its folder has been replaced."""
        before = slot.current
        if slot.outdated and not any(job.slot is slot for job in self.jobs.open):
            model = await asyncio.to_thread(slot.load, _recipe(recipe))
            if slot.current is before and (before.fault or not model.fault):  # A model that works is never given up.
                slot.current = model

    async def _drop_overruled_tunings(self) -> None:
        async with self._tuning:
            await asyncio.to_thread(self._tunings.drop_overruled, self.config.streams)

    def _apply_tuning(self, stream: Stream) -> None:
        tuning = self._tunings.of(stream.name, stream.config)
        stream.tune(tuning.sensitivity, tuning.occupancy_hold_s)

    def _versions(self) -> dict[Path, int]:
        return {path: slot.current.number for path, slot in self.slots.items()}

    @asynccontextmanager
    async def _storing(self, job: Job) -> AsyncIterator[None]:
        """A `forget` is done only once the history and the recent signal have lost the label too."""
        await self.history.before_model_change()
        yield
        if isinstance(job.request, requests.Naming):
            self.history.suggestions.answered(job.slot.name, job.request.suggestion, dismissed=UNKNOWN in job.labels)
        if forgotten := [label for label, new in job.renamed.items() if new is None]:
            for stream in self.streams.values():
                stream.follow_model()
                if stream.slot is job.slot:
                    stream.recent.clear()
            await self.history.purge(job.slot.name, forgotten)

    def _on_job(self, message: Message) -> None:
        """A job may have swapped a model. Streams follow first, so that no client sees the old version's faults."""
        for stream in self.streams.values():
            stream.follow_model()
        self.publish(message)

    def _release(self, path: Path) -> None:
        slot = self.slots.pop(path)
        del self._batchers[slot]
        slot.close()

    def _new(self, name: str, config: StreamConfig) -> Stream:
        slot = self.slots[Path(config.model)]

        def publish(message: Message) -> None:
            self.publish(message)
            if type(message) is not Activity:
                self.history.record(message, slot.name)
                if type(message) is Event:
                    stream.recent.note(message)

        stream = Stream(name, config, slot, self._batchers[slot], publish, self._pool, self.config.corrections)
        stream.watcher = self.history.watcher(slot.name)
        return stream

    async def _restart(self, stopped: Stream) -> None:
        await (stream := self._new(stopped.name, stopped.config)).start()
        self._add(stream)

    def _add(self, stream: Stream) -> None:
        self.streams[stream.name] = stream
        self._apply_tuning(stream)
        for name, listener in self._listeners:
            if name == stream.name:
                stream.listen(listener)

    async def _stop(self, name: str) -> None:
        await self.streams.pop(name).stop()


def _recipe(name: str | None) -> Recipe | None:
    return load_recipe(name) if name else None


def _conflicts(one: Stream, other: Stream) -> bool:
    excluded = any(mine.excludes(theirs) for mine in one.claims for theirs in other.claims)
    return excluded or conflict(one.config, other.config) is not None
