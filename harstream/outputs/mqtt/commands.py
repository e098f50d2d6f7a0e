"""Commands from the broker. Each becomes a control request, and only those that are listed here can be sent."""

import asyncio
import logging
from collections.abc import Callable

import msgspec

from harstream.outputs import Host
from harstream.protocol import requests
from harstream.protocol.messages import Problem

log = logging.getLogger(__name__)

WAITING = 16
PAYLOAD_BYTES = 1024


def _sensitivity(stream: str, payload: str) -> requests.Request:
    return requests.Tune(stream=stream, sensitivity=round(float(payload)))


def _correct(stream: str, payload: str) -> requests.Request:
    return requests.Correct(stream=stream, label=payload)


# By the last level of the topic. Each takes the stream's name and the payload, and may raise ValueError.
COMMANDS: dict[str, Callable[[str, str], requests.Request]] = {"sensitivity": _sensitivity, "correct": _correct}


class _Reply(msgspec.Struct):
    error: Problem | None = None


class CommandRunner:
    """Runs commands in turn. The log never quotes a payload or a refusal's text, because they may hold a label."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._waiting: asyncio.Queue[requests.Request] = asyncio.Queue(WAITING)
        self._task = asyncio.create_task(self._run())

    def take(self, stream: str, name: str, payload: bytes, retained: bool) -> None:
        if retained:  # It would run again at every connection.
            log.warning("a retained MQTT command is ignored; send it without `retain`")
        elif name not in COMMANDS or len(payload) > PAYLOAD_BYTES:
            log.warning("an MQTT command is unknown or too long; the commands are %s", ", ".join(COMMANDS))
        else:
            try:
                self._queue(COMMANDS[name](stream, payload.decode()))
            except (ValueError, OverflowError):
                log.warning("the MQTT command %s cannot use its payload", name)

    def close(self) -> None:
        self._task.cancel()

    def _queue(self, request: requests.Request) -> None:
        if self._waiting.full():  # The oldest is dropped, so that a slider's last position is the one that holds.
            self._waiting.get_nowait()
        self._waiting.put_nowait(request)

    async def _run(self) -> None:
        while True:
            request = await self._waiting.get()
            reply = await self._host.answer([msgspec.json.encode(request)])
            if problem := msgspec.json.decode(reply[0], type=_Reply).error:
                log.warning("`%s` over MQTT is refused: %s", requests.command(request), problem.code)
