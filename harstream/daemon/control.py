"""The control socket, and what the daemon does for each request."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from importlib import import_module
from typing import Any, TypeVar

import msgspec
import zmq
import zmq.asyncio

from harstream import limits, names
from harstream.daemon.runtime import Runtime
from harstream.editing import forgetting
from harstream.errors import HarstreamError
from harstream.history.suggestions import Suggestions
from harstream.jobs import suggestions
from harstream.jobs.capture import Tap, check_teachable
from harstream.jobs.job import Job
from harstream.outputs.zeromq import bound
from harstream.protocol import requests
from harstream.protocol.messages import Forgetting, Occupancy, Problem
from harstream.protocol.requests import Frame
from harstream.store.archive import to_archive
from harstream.streams.slot import Slot
from harstream.streams.stream import Stream
from harstream_models import UNKNOWN, ModelError, methods

T = TypeVar("T")
Reply = tuple[msgspec.Struct | dict[str, Any], Frame | None]
_DECODER = msgspec.json.Decoder(requests.AnyRequest)
LONGEST_ENVELOPE = 3  # The peer, a REQ socket's request number, and the empty frame.


class Commands:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def answer(self, frames: Sequence[Frame]) -> list[Frame]:
        """The reply's frames. Never raises."""
        try:
            fields, attached = await self._dispatch(_parse(frames[0]), list(frames[1:]))
            reply = {"ok": True} | (fields if isinstance(fields, dict) else msgspec.structs.asdict(fields))
            return [msgspec.json.encode(reply), *([] if attached is None else [attached])]
        except Exception as error:
            problem = Problem.of(error)
            problem = Problem(problem.code, names.printable(problem.message[:2000]))
            return [msgspec.json.encode({"ok": False, "error": problem})]

    async def _dispatch(self, request: requests.AnyRequest, frames: list[Frame]) -> Reply:
        jobs = self._runtime.jobs
        expected = 1 if isinstance(request, requests.Import | requests.Restore) else 0
        if isinstance(request, requests.Teach):
            expected = len(request.recordings)
        if len(frames) != expected:
            raise HarstreamError("bad_request", f"this request takes {expected} further frames, not {len(frames)}")
        match request:
            case requests.GetStatus():
                return self._runtime.status(), None
            case requests.GetJob() | requests.Finish() | requests.Cancel():
                job = jobs.find(request.id)
                if isinstance(request, requests.Finish):
                    jobs.finish(job, request.label)
                elif isinstance(request, requests.Cancel):
                    jobs.cancel(job)
                return job.status(), None
            case requests.Versions():
                slot = self._slot(request)
                return {"versions": await asyncio.to_thread(slot.writer.summaries, slot.current.number)}, None
            case requests.Export():
                slot = self._taught(request)
                bundle = await asyncio.to_thread(slot.writer.load, slot.current.number)
                return {}, await asyncio.to_thread(to_archive, bundle, memory=request.memory)
            case requests.Forget(dry_run=True):
                return await self._preview(request), None
            case requests.Correct():
                job, is_new = self._runtime.corrector.job(request, self._stream(request.stream))
                if is_new:
                    jobs.submit(job)
                return {"job": job.id}, None
            case requests.GetSuggestions():
                return {"suggestions": suggestions.listed(self._suggestions(), self._slots(request))}, None
            case requests.Dismiss():
                return self._name(request.suggestion, requests.Learn(label=UNKNOWN, force=request.force))
            case requests.Learn(suggestion=str(id)):
                return self._name(id, request)
            case requests.Tap():
                return self._tap(request)
            case requests.Tune():
                return await self._tune(request), None
            case requests.History():
                return await self._runtime.history.answer(request, list(self._runtime.streams)), None
            case requests.ClearHistory():
                for stream in self._runtime.streams.values():
                    stream.recent.clear()
                await self._runtime.history.clear()
                return {}, None
            case requests.GetFiles():
                return self._runtime.files(), None
            case requests.Backup() | requests.Restore():
                backups = await asyncio.to_thread(import_module, "harstream.daemon.backups")  # It is seldom needed.
                if isinstance(request, requests.Restore):
                    return await backups.restore(self._runtime, frames[0]), None
                left_out, archive = await backups.backup(self._runtime)
                return {"left_out": left_out}, archive
            case _:
                return {"job": self._start(request, frames).id}, None

    async def _preview(self, request: requests.Forget) -> Forgetting:
        slot, label = self._slot(request), names.answer(request.label)
        lessons = tuple(job.id for job in self._runtime.jobs.teaching(slot, label))
        known = await asyncio.to_thread(forgetting.kept_labels, slot.writer)
        if lessons and names.answer(label, known) not in known:
            preview = Forgetting(model=slot.name, label=label)
        else:
            plan = await asyncio.to_thread(forgetting.plan, slot.writer, slot.current.number, label)
            preview = plan.told(slot.name)
        preview.streams = tuple(name for name, stream in self._runtime.streams.items() if stream.slot is slot)
        preview.lessons = lessons
        return preview.summarised()

    def _start(self, request: requests.Change, frames: list[Frame]) -> Job:
        slot, jobs = self._slot(request), self._runtime.jobs
        in_lesson = isinstance(request, requests.Rename | requests.Forget) and jobs.teaching(slot, request.label)
        if not (in_lesson or isinstance(request, requests.Learn | requests.Import)):
            self._taught(request)
        streams = self._runtime.streams.values()
        stream_channels = {stream.channels for stream in streams if stream.slot is slot and stream.whole}
        job = Job(request, slot, frames, stream_channels)
        if isinstance(request, requests.Learn):
            _check_method(request.method)
        if isinstance(request, requests.Teach) and (labels := _labels_to_capture(request, slot.current.all_labels)):
            stream = self._stream(request.stream, slot)
            check_teachable(stream)
            jobs.capture(job, stream, labels)
        else:
            jobs.submit(job)
        return job

    def _name(self, id: str, request: requests.Learn) -> Reply:
        labels = request.labels if request.label is None else (request.label, *request.labels)
        if len(labels) != 1 or request.recordings or request.event or request.times or request.method:
            raise HarstreamError("bad_request", "a suggestion takes one label, and no recordings, event or method")
        slots, jobs = self._slots(request), self._runtime.jobs
        job = suggestions.answer(self._suggestions(), jobs, slots, id, labels[0], force=request.force)
        return {"job": job.id}, None

    async def _tune(self, request: requests.Tune) -> Occupancy:
        stream, given = self._stream(request.stream), msgspec.structs.asdict(request)
        if changes := {key: value for key, value in given.items() if key != "stream" and value is not None}:
            await self._runtime.tune(stream, changes)
        return stream.occupancy()

    def _tap(self, request: requests.Tap) -> Reply:
        taps, id = self._runtime.taps, request.id or secrets.token_hex(4)
        if request.id is None:
            if len(taps) >= limits.TAPS:
                raise HarstreamError("limit", f"{limits.TAPS} clients are tapping streams already")
            taps[id] = Tap(self._stream(request.stream))
        if id not in taps or taps[id].full:
            raise HarstreamError("not_found", "the tap was closed: its stream stopped, or it was not read in time")
        return {"id": id, "stream": taps[id].stream.name}, taps[id].collect()

    def _slot(self, request: requests.AboutModel) -> Slot:
        if request.model is None and request.stream is not None:
            return self._stream(request.stream).slot
        return _choose("model", request.model, {slot.name: slot for slot in self._runtime.slots.values()})

    def _slots(self, request: requests.AboutModel) -> list[Slot]:
        """All of them, unless the request names one."""
        if request.model is None and request.stream is None:
            return list(self._runtime.slots.values())
        return [self._slot(request)]

    def _suggestions(self) -> Suggestions:
        self._runtime.history.check_on()
        return self._runtime.history.suggestions

    def _taught(self, request: requests.AboutModel) -> Slot:
        if not (slot := self._slot(request)).current.number:
            raise HarstreamError("not_found", f"the model {slot.name} has not been taught anything yet")
        return slot

    def _stream(self, name: str | None, slot: Slot | None = None) -> Stream:
        streams = self._runtime.streams.values()
        return _choose("stream", name, {stream.name: stream for stream in streams if slot in (None, stream.slot)})


@asynccontextmanager
async def serve(runtime: Runtime, context: zmq.Context[Any]) -> AsyncIterator[Callable[[], None]]:
    """Claims the address at once, and answers after the function that it yields has been called."""
    socket = zmq.asyncio.Socket(context, zmq.ROUTER)
    socket.maxmsgsize, socket.rcvhwm, socket.sndhwm = limits.PAYLOAD_BYTES, 4, 16
    with bound(socket, runtime.config.endpoints.control, runtime.config.security.keys):
        ready = asyncio.Event()
        task = asyncio.create_task(_answer(socket, Commands(runtime), ready))
        try:
            yield ready.set
        finally:
            task.cancel()
            await asyncio.wait([task])


async def _answer(socket: zmq.asyncio.Socket, commands: Commands, ready: asyncio.Event) -> None:
    await ready.wait()
    while True:
        await _answer_one(socket, commands)  # A call of its own, so that no recording outlives its request.
        await asyncio.sleep(0)  # A waiting request is received without yielding, and a flood would starve the streams.


async def _answer_one(socket: zmq.asyncio.Socket, commands: Commands) -> None:
    frames = [frame.buffer for frame in await socket.recv_multipart(copy=False)]
    body = next((place + 1 for place, frame in enumerate(frames[:LONGEST_ENVELOPE]) if not frame), 1)
    reply = await commands.answer(frames[body:] or [b""])
    await socket.send_multipart([*frames[:body], *reply], copy=False)  # A ROUTER drops what it cannot deliver.


def _parse(frame: Frame) -> requests.AnyRequest:
    if len(frame) > limits.REQUEST_BYTES:
        raise HarstreamError("limit", f"a request's JSON holds at most {limits.REQUEST_BYTES >> 20} MB")
    try:
        request: requests.AnyRequest = _DECODER.decode(frame)
    except RecursionError:
        raise HarstreamError("limit", "the request is nested too deeply") from None
    except ValueError as error:
        hint = f"; the commands are {', '.join(requests.COMMANDS)}" if "command`" in str(error) else ""
        raise HarstreamError("bad_request", f"{error}{hint}") from None
    return request


def _labels_to_capture(request: requests.Teach, known: Sequence[str]) -> list[str]:
    """Empty if the request brings recordings. The labels are checked now, so that nobody demonstrates in vain."""
    shown = request.labels if request.label is None else (request.label, *request.labels)
    if bool(shown) == bool(request.recordings) or not all(one.label or one.spans for one in request.recordings):
        raise HarstreamError("bad_request", "give either a `label` to capture, or `recordings` that have labels")
    if isinstance(request, requests.Learn) and request.recordings and (request.event or request.times):
        raise HarstreamError(
            "bad_request", "`event` and `times` are for a capture; give each recording its own `event`"
        )
    check = names.answer if isinstance(request, requests.Learn) else names.known_label
    labels = [check(label, known) for label in shown]
    names.check_lesson(labels, known)
    return labels


def _check_method(name: str | None) -> None:
    try:
        if name is not None:
            methods.check(name, "learn")
    except ModelError as error:
        raise HarstreamError("bad_request", str(error)) from None


def _choose(what: str, name: str | None, choices: Mapping[str, T]) -> T:
    if name is None and len(choices) == 1:
        return next(iter(choices.values()))
    if name is None or name not in choices:
        cause = f"name a {what}" if name is None else f"there is no {what} {name!r}"
        raise HarstreamError("not_found", f"{cause}; choose from: {', '.join(choices)}")
    return choices[name]
