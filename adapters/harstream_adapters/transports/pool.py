"""Opens each transport address once, however many streams read it."""

import asyncio
from collections.abc import Awaitable, Hashable, Mapping
from contextlib import suppress
from functools import partial
from itertools import combinations, product

from harstream_adapters import transports
from harstream_adapters.samples import SensorError
from harstream_adapters.settings import SourceSettings
from harstream_adapters.transports.connection import Connection
from harstream_adapters.transports.intake import Intake

_SHARED_KEYS = ("baud", "token", "transport_settings")  # The others are each stream's own.


class ConnectionPool:
    """Streams that are opened with one pool share their serial devices and ports, each with a reader of its own.

    Keep one pool for the life of the daemon, and pass it to every `open_source`:

        source = open_source(settings, on_samples, pool)
        task = asyncio.create_task(source.run())  # The stream joins, and the first one opens the address.
        task.cancel()                             # It leaves. Once the last one's task is done, the address is free.

    The pool needs no closing. A port that cannot be bound, or a conflict, fails `run` before its first await.

    Call `check_sharing` on a configuration's streams. In a reload, start a new stream before stopping the one that it
    replaces, so that the device stays open and its header known. The old stream must stop first only if `conflict`
    names a reason, or if the new one listens on the same port under another host.
    """

    def __init__(self) -> None:
        self._tasks: dict[Connection, asyncio.Task[None]] = {}

    async def serve(self, intake: Intake, settings: SourceSettings) -> None:
        """Feed `intake` from the source of `settings`, until this is cancelled or the input ends."""
        while True:
            connection = self._join(intake, settings)
            task = self._tasks[connection]
            try:
                with suppress(_IdentityChanged):
                    return await asyncio.shield(task)
            finally:
                connection.leave(intake)
                if not connection.intakes:
                    del self._tasks[connection]
                    if task.cancel():
                        await asyncio.wait([task])

    def _join(self, intake: Intake, settings: SourceSettings) -> Connection:
        if connection := next(iter(self._open_at(settings)), None):
            if reason := conflict(settings, connection.settings):
                raise SensorError(f"another stream has this source open: {reason}")
            connection.join(intake)
            return connection
        entry, address = transports.find(settings.source)
        connection = Connection(settings, entry.own_settings(settings), live=entry.live)
        connection.confirm_identity = partial(self._confirm_identity, connection)
        connection.join(intake)
        with transports.REGISTRY.blaming(entry.name):
            serving = entry.transport.serve(address, connection)
        task = self._tasks[connection] = asyncio.create_task(_run(entry, serving, connection))
        task.add_done_callback(lambda _: connection.resources.close())
        if asyncio.iscoroutine(serving):  # A task that is cancelled before its first step never awaits it.
            connection.resources.callback(serving.close)
        return connection

    def _open_at(self, settings: SourceSettings) -> list[Connection]:
        wanted = _identity(settings)
        running = (connection for connection, task in self._tasks.items() if not task.done())
        return [connection for connection in running if wanted and _identity(connection.settings) == wanted]

    def _confirm_identity(self, connection: Connection) -> None:
        """Plugging a device in or out changes which names lead to it. Its streams then join anew."""
        identities = {_identity(connection.settings), *(_identity(intake.settings) for intake in connection.intakes)}
        if len(identities) > 1 or self._open_at(connection.settings) != [connection]:
            raise _IdentityChanged


class _IdentityChanged(Exception):
    pass


async def _run(entry: transports.Entry, serving: Awaitable[None], connection: Connection) -> None:
    with transports.REGISTRY.blaming(entry.name):
        await serving
    for intake in connection.intakes:
        intake.release()
        intake.deliver(intake.reader.finish())
        intake.problem = intake.why_no_samples() or intake.problem or "the input has ended"


def check_sharing(streams: Mapping[str, SourceSettings]) -> None:
    """Raises SensorError if two of these checked streams disagree on a connection that they share."""
    named = [single for name, stream in streams.items() for single in stream.singles(f"streams.{name}").items()]
    for (first, one), (second, other) in combinations(named, 2):
        if reason := conflict(one, other):
            raise SensorError(f"{first} and {second}: {reason}")


def conflict(one: SourceSettings, other: SourceSettings) -> str | None:
    """Why two checked streams, single or fused, cannot share the address that both name; or None."""
    for first, second in product(one.singles().values(), other.singles().values()):
        key = next((key for key in _SHARED_KEYS if getattr(first, key) != getattr(second, key)), None)
        if key and _identity(first) and _identity(first) == _identity(second):
            return f"they share {first.source}, so they need the same `{key}`"
    return None


def _identity(settings: SourceSettings) -> Hashable:
    """What streams that share a connection have in common. None for a file or a pipe, which each reads by itself."""
    entry, address = transports.find(settings.source)
    return entry.identity(address) if entry.live and entry is not transports.TAIL else None
