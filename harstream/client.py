"""Talks to a running daemon."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
import zmq
from msgspec.structs import replace

from harstream import keys, limits, locations
from harstream.errors import HarstreamError
from harstream.protocol import requests
from harstream.protocol.history import Entry, HistoryPage, Suggestion, Total
from harstream.protocol.messages import (
    OUTCOMES,
    Activity,
    Event,
    Files,
    Forgetting,
    Health,
    JobStatus,
    Message,
    ModelState,
    Occupancy,
    Problem,
    Restored,
    Status,
    VersionSummary,
)
from harstream.protocol.requests import Attachment

T = TypeVar("T")
Recordings = Iterable[tuple[str | Attachment, bytes]]  # Each label, or description, with the content of its file.

TOPICS: dict[str, type[Message]] = {kind.topic: kind for kind in (Activity, Event, Health, Occupancy, ModelState)}
SLOWEST_LINK = 1 << 20  # Bytes a second. An upload extends the timeout.
POLL_S = 0.03
WHOLE_BOX_S = 600  # The wait for a backup, or for a restore, which tries each version of each model.


class _Reply(msgspec.Struct):
    ok: bool
    error: Problem | None = None
    job: str = ""
    id: str = ""
    versions: list[VersionSummary] = []
    suggestions: list[Suggestion] = []


class _RawHistoryPage(HistoryPage, kw_only=True):
    entries: list[msgspec.Raw]  # type: ignore[assignment]
    totals: list[msgspec.Raw]  # type: ignore[assignment]


def _understood(texts: Iterable[bytes | msgspec.Raw], kind: type[T]) -> Iterator[T]:
    """A later release's daemon may tell of kinds that this client does not know. Those are passed over."""
    decoder = msgspec.json.Decoder(kind)
    for text in texts:
        try:
            found = decoder.decode(text)
        except msgspec.ValidationError:
            continue
        yield found


def whole_history(ask: Callable[[requests.History], HistoryPage], request: requests.History) -> HistoryPage:
    """Asks again for as long as there are earlier entries."""
    page = ask(request := replace(request, limit=limits.HISTORY_ENTRIES))
    while page.earlier:
        earlier = ask(replace(request, since=page.since, until=page.until, before=page.earlier))
        page.entries, page.earlier = earlier.entries + page.entries, earlier.earlier
    return page


class Client:
    """Every call raises `HarstreamError` if it is refused or times out, and the client works again afterwards.

    Calls that change a model return a job's id: `wait` for it. Name the model by `stream=` or `model=` where the
    daemon has several. Use a client from one thread at a time.
    """

    def __init__(self, control: str | None = None, *, timeout: float = 5, key: Path | str | None = None) -> None:
        self.address, self.timeout = control or locations.control_address(), timeout
        if "://" not in self.address:
            self.address = f"ipc://{self.address}"
        key = key or os.environ.get("HARSTREAM_KEY")
        self._key = keys.read(Path(key)) if key else None
        self._socket: zmq.Socket[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def status(self) -> Status:
        return self._ask(requests.GetStatus(), Status)

    def learn(
        self,
        *labels: str,
        seconds: float = 30,
        event: bool = False,
        times: int | None = None,
        delay: float = 0,
        recordings: Recordings = (),
        suggestion: str | None = None,
        method: str | None = None,
        force: bool = False,
        stream: str | None = None,
        model: str | None = None,
    ) -> str:
        """Teach labels from the live stream, each for `seconds` after `delay`, or teach from `recordings`.

        An `event` is shown `times` times instead, each when the job's `cue` says so. A `suggestion` is only named.
        """
        request = requests.Learn(
            labels=labels, seconds=seconds, delay=delay, method=method, force=force, stream=stream, model=model
        )
        return self._teach(replace(request, event=event, times=times, suggestion=suggestion), recordings)

    def adapt(
        self,
        *labels: str,
        seconds: float = 10,
        delay: float = 0,
        recordings: Recordings = (),
        force: bool = False,
        stream: str | None = None,
        model: str | None = None,
    ) -> str:
        """Fit known labels to a new person or placement. Takes its data as `learn` does."""
        request = requests.Adapt(labels=labels, seconds=seconds, delay=delay, force=force, stream=stream, model=model)
        return self._teach(request, recordings)

    def correct(
        self,
        label: str,
        *,
        seconds: float | None = None,
        ago: float = 0,
        event: bool = False,
        force: bool = False,
        stream: str | None = None,
    ) -> str:
        """Say what the latest episode or event really was, or else the `seconds` that ended `ago`."""
        request = requests.Correct(label=label, seconds=seconds, ago=ago, event=event, force=force, stream=stream)
        return self.submit(request)

    def suggestions(self, *, stream: str | None = None, model: str | None = None) -> list[Suggestion]:
        """The unknown movements that keep coming back, the most frequent of each model first."""
        return self._ask(requests.GetSuggestions(stream=stream, model=model), _Reply).suggestions

    def dismiss(self, suggestion: str) -> str:
        """Make a suggestion a counter-example."""
        return self._ask(requests.Dismiss(suggestion=suggestion), _Reply).job

    def rollback(self, version: int | None = None, *, stream: str | None = None, model: str | None = None) -> str:
        return self.submit(requests.Rollback(version=version, stream=stream, model=model))

    def rename(self, label: str, to: str, *, stream: str | None = None, model: str | None = None) -> str:
        return self.submit(requests.Rename(label=label, to=to, stream=stream, model=model))

    def forget(self, label: str, *, stream: str | None = None, model: str | None = None) -> str:
        return self.submit(requests.Forget(label=label, stream=stream, model=model))

    def preview_forget(self, label: str, *, stream: str | None = None, model: str | None = None) -> Forgetting:
        """What `forget` would change. This changes nothing."""
        return self._ask(requests.Forget(label=label, dry_run=True, stream=stream, model=model), Forgetting)

    def import_model(self, archive: bytes, *, stream: str | None = None, model: str | None = None) -> str:
        return self.submit(requests.Import(stream=stream, model=model), [archive])

    def export_model(self, *, memory: bool = False, stream: str | None = None, model: str | None = None) -> bytes:
        return self._exchange(requests.Export(memory=memory, stream=stream, model=model))[1]

    def versions(self, *, stream: str | None = None, model: str | None = None) -> list[VersionSummary]:
        return self._ask(requests.Versions(stream=stream, model=model), _Reply).versions

    def tune(
        self, stream: str | None = None, *, sensitivity: int | None = None, occupancy_hold_s: float | None = None
    ) -> Occupancy:
        """Set how little counts as movement, and for how long a movement means that somebody is there."""
        request = requests.Tune(stream=stream, sensitivity=sensitivity, occupancy_hold_s=occupancy_hold_s)
        return self._ask(request, Occupancy)

    def tune_label(
        self,
        label: str,
        *,
        sensitivity: int | None = None,
        cooldown_s: float | None = None,
        least_s: float | None = None,
        stream: str | None = None,
        model: str | None = None,
    ) -> str:
        """Set those of a label's knobs that are given. The model keeps them, as a new version."""
        request = requests.SetKnobs(
            label=label, sensitivity=sensitivity, cooldown_s=cooldown_s, least_s=least_s, stream=stream, model=model
        )
        return self.submit(request)

    def history(
        self,
        stream: str | None = None,
        *,
        label: str | None = None,
        since: float | str | None = None,
        until: float | str | None = None,
        summary: bool = False,
        minutes: int | None = None,
        zone: str | None = None,
    ) -> HistoryPage:
        """All the `entries` or, with `summary`, the `totals`. A time is Unix seconds, or text such as "12h"."""
        request = requests.History(
            stream=stream, label=label, since=since, until=until, summary=summary, minutes=minutes, zone=zone
        )
        return whole_history(self.ask_history, request)

    def ask_history(self, request: requests.History) -> HistoryPage:
        """One reply, with at most `request.limit` entries."""
        raw = self._ask(request, _RawHistoryPage)
        page = HistoryPage(**msgspec.structs.asdict(raw))
        page.entries, page.totals = [*_understood(raw.entries, Entry)], [*_understood(raw.totals, Total)]
        return page

    def clear_history(self) -> None:
        self._exchange(requests.ClearHistory())

    def files(self) -> Files:
        return self._ask(requests.GetFiles(), Files)

    def backup(self) -> bytes:
        """The models, the history and the tunings, without the configuration."""
        return self._exchange(requests.Backup())[1]

    def restore(self, archive: bytes) -> Restored:
        """Bring back what `backup` gave. The daemon keeps what that replaces."""
        return self._ask(requests.Restore(), Restored, [archive])

    def submit(self, request: requests.Change | requests.Correct, frames: Sequence[bytes] = ()) -> str:
        return self._ask(request, _Reply, frames).job

    def job(self, id: str) -> JobStatus:
        return self._ask(requests.GetJob(id), JobStatus)

    def finish(self, id: str | None = None) -> JobStatus:
        """End the present capture now, and learn from what it holds."""
        return self._ask(requests.Finish(id), JobStatus)

    def cancel(self, id: str | None = None) -> JobStatus:
        return self._ask(requests.Cancel(id), JobStatus)

    def wait(self, id: str, on_progress: Callable[[JobStatus], None] = lambda _: None) -> JobStatus:
        """The job once it has ended, however it ended."""
        job = self.job(id)
        while job.state not in OUTCOMES:
            on_progress(job)
            time.sleep(POLL_S)
            try:
                job = self.job(id)
            except HarstreamError as error:
                if error.code != "not_found":
                    raise
                lost = "the daemon has restarted, so the job was lost; do it again, unless `versions` lists its result"
                raise HarstreamError("failed", lost) from None
        return job

    def tap(self, stream: str | None = None) -> Iterator[bytes]:
        """What the stream receives from now on, in the recording format. A piece comes at once, even if it is empty."""
        id = None
        while True:
            reply, content = self._exchange(requests.Tap(stream=stream, id=id))
            id = msgspec.json.decode(reply, type=_Reply).id
            yield content

    def subscribe(self, *topics: str, timeout: float | None = None) -> Iterator[Message]:
        """Messages on topics such as "activity/hall/" or "event/"; by default all. Ends after `timeout` of silence."""
        address = self.status().publish
        if address.startswith("tcp://") and self.address.startswith("tcp://"):  # It may be bound to every interface.
            address = f"{self.address.rpartition(':')[0]}:{address.rpartition(':')[2]}"
        socket = self._connect(zmq.SUB, address.replace("//*:", "//127.0.0.1:"))
        for topic in topics or [""]:
            socket.subscribe(topic)

        def messages() -> Iterator[Message]:
            with socket:
                while socket.poll(None if timeout is None else int(timeout * 1000)):
                    topic, *frames = socket.recv_multipart()
                    if kind := TOPICS.get(topic.decode().partition("/")[0]):
                        yield from _understood(frames[:1], kind)

        return messages()

    def _teach(self, request: requests.Learn | requests.Adapt, recordings: Recordings) -> str:
        pairs = [(Attachment(label=about) if isinstance(about, str) else about, data) for about, data in recordings]
        request.recordings = tuple(about for about, _ in pairs)
        return self.submit(request, [data for _, data in pairs])

    def _ask(self, request: requests.Request, kind: type[T], frames: Sequence[bytes] = ()) -> T:
        return msgspec.json.decode(self._exchange(request, frames)[0], type=kind)

    def _exchange(self, request: requests.Request, frames: Sequence[bytes] = ()) -> list[bytes]:
        if sum(map(len, frames)) > limits.PAYLOAD_BYTES:  # ZeroMQ would drop the connection without a word.
            raise HarstreamError("limit", f"a request carries at most {limits.PAYLOAD_BYTES >> 20} MB")
        for name, value in msgspec.structs.asdict(request).items():
            if isinstance(value, float) and not math.isfinite(value):  # JSON would make it null, which means not given.
                raise HarstreamError("bad_request", f"`{name}` must be a finite number, not {value}")
        # A REQ socket is stuck after a lost reply or a Ctrl-C, so it is kept only once its exchange is complete.
        socket, self._socket = self._socket or self._connect(zmq.REQ, self.address), None
        try:
            work_s = WHOLE_BOX_S if isinstance(request, requests.Backup | requests.Restore) else 0
            socket.rcvtimeo = int(1000 * (self.timeout + work_s + sum(map(len, frames)) / SLOWEST_LINK))
            socket.send_multipart([msgspec.json.encode(request), *frames], copy=False)
            reply = socket.recv_multipart()
            self._socket = socket
        except zmq.Again:
            key = "Is the key right?" if self._key else "If it has keys, give yours with --key or HARSTREAM_KEY."
            hint = f"is it running? {key}" if self.address.startswith("tcp") else "is it running?"
            raise HarstreamError("unreachable", f"no answer from the daemon at {self.address}; {hint}") from None
        finally:
            if self._socket is None:
                socket.close()
        if problem := msgspec.json.decode(reply[0], type=_Reply).error:
            raise HarstreamError(problem.code, problem.message)
        return reply

    def _connect(self, kind: int, address: str) -> zmq.Socket[bytes]:
        socket: zmq.Socket[Any] = zmq.Context.instance().socket(kind)
        socket.linger, socket.reconnect_ivl, socket.ipv6 = 0, 20, "[" in address
        socket.sndtimeo = int(1000 * self.timeout)
        if self._key and self._key.server and address.startswith("tcp://"):
            socket.curve_publickey, socket.curve_secretkey = self._key.public.encode(), self._key.secret.encode()
            socket.curve_serverkey = self._key.server.encode()
        try:
            socket.connect(address)
        except zmq.ZMQError:
            socket.close()
            raise HarstreamError("bad_input", f"{address!r} is neither ipc://PATH nor tcp://HOST:PORT") from None
        return socket
