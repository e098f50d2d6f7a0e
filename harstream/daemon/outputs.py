"""Runs the configured outputs, shows them the runtime through `Host`, and keeps a plug-in's failure to itself."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager
from typing import Any, TypeVar

import zmq

from harstream.config.tables import OUTPUTS, Config, output_settings
from harstream.daemon.control import Commands
from harstream.daemon.runtime import Runtime
from harstream.outputs import Output
from harstream.protocol.messages import ModelState, Status
from harstream.protocol.metrics import Metrics, StreamMetrics
from harstream.protocol.requests import Frame
from harstream_adapters import Samples

log = logging.getLogger(__name__)

PLUGIN_WAIT_S = 5  # The daemon waits this long for a plug-in to start, and again for it to stop.

T = TypeVar("T")


class RuntimeHost:
    """One output's `Host`."""

    def __init__(self, output: str, runtime: Runtime, zeromq: zmq.Context[Any]) -> None:
        self._output, self._runtime, self.zeromq = output, runtime, zeromq

    @property
    def config(self) -> Config:
        return self._runtime.config

    def status(self) -> Status:
        return self._runtime.status()

    def model(self, stream: str) -> ModelState | None:
        running = self._runtime.streams.get(stream)
        return running.slot.state() if running else None

    def metrics(self) -> Metrics:
        # The dictionaries are copied first, because a reload may change them while another thread is in here.
        streams, slots, jobs = self._runtime.streams.copy(), self._runtime.slots.copy(), self._runtime.jobs
        return Metrics(
            [StreamMetrics(s.status(), s.slot.current.labels, s.monitor.latency.copy()) for s in streams.values()],
            [slot.state() for slot in slots.values()],
            jobs.outcomes.copy(),
            jobs.durations.copy(),
        )

    def tap(self, stream: str, listener: Callable[[Samples], None]) -> AbstractContextManager[None]:
        return self._runtime.listening(stream, _guarded(self._output, listener))

    async def answer(self, frames: Sequence[Frame]) -> list[Frame]:
        return await Commands(self._runtime).answer(frames)

    def set_web_address(self, address: str) -> None:
        self._runtime.web_address = address


@asynccontextmanager
async def serve(runtime: Runtime, zeromq: zmq.Context[Any]) -> AsyncIterator[None]:
    """An output is imported only if the configuration asks for it. A built-in one that cannot start raises."""
    config, endpoints = runtime.config, runtime.config.endpoints
    built_in = {"zeromq": endpoints.publish, "metrics": endpoints.metrics, "web": endpoints.web, "mqtt": config.mqtt}
    async with AsyncExitStack() as stack:
        for name, settings in built_in.items():
            if settings:
                output: Output = OUTPUTS.load(name)
                host = RuntimeHost(name, runtime, zeromq)
                if publish := await stack.enter_async_context(output.serve(host, settings)):
                    runtime.subscribers.append(publish)
        for name in config.outputs:
            await stack.enter_async_context(_plugin(name, runtime, zeromq))
        yield


@asynccontextmanager
async def _plugin(name: str, runtime: Runtime, zeromq: zmq.Context[Any]) -> AsyncIterator[None]:
    """The plug-in gets a task of its own, because a task group that fails cancels the task that entered it."""
    started, stopping = asyncio.get_running_loop().create_future(), asyncio.Event()

    async def run() -> None:
        try:
            output: Output = OUTPUTS.load(name)
            settings = output_settings(name, runtime.config.outputs[name])
            async with AsyncExitStack() as stack:
                host = RuntimeHost(name, runtime, zeromq)
                if publish := await stack.enter_async_context(output.serve(host, settings)):
                    runtime.subscribers.append(guarded := _guarded(name, publish))
                    stack.callback(runtime.subscribers.remove, guarded)
                started.set_result(None)
                await stopping.wait()
        except (Exception, SystemExit) as error:
            log.error("the output '%s' has stopped: %r", name, error)

    task = asyncio.create_task(run())
    await asyncio.wait([started, task], timeout=PLUGIN_WAIT_S, return_when=asyncio.FIRST_COMPLETED)
    try:
        yield
    finally:
        stopping.set()
        await asyncio.wait([task], timeout=PLUGIN_WAIT_S)
        task.cancel()


def _guarded(output: str, callback: Callable[[T], None]) -> Callable[[T], None]:
    def call(value: T) -> None:
        try:
            callback(value)
        except (Exception, SystemExit) as error:
            log.error("the output '%s' failed on one %s: %r", output, type(value).__name__, error)

    return call
