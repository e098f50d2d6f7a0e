"""The daemon's life: start, review, reload, stop."""

import asyncio
import gc
import logging
import os
import resource
import signal
import sys
from contextlib import AsyncExitStack, suppress
from itertools import count
from pathlib import Path

import uvloop

from harstream.config.file import load_config
from harstream.daemon import control, outputs, systemd
from harstream.daemon.runtime import Runtime
from harstream.errors import explained
from harstream.outputs import zeromq

log = logging.getLogger(__name__)

REVIEW_EVERY_S = 0.5
ANNOUNCE_EVERY = 6  # Reviews.


def run(config_path: Path) -> None:
    os.umask(0o027)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # Each stream may have a socket of its own.
    _forbid_core_dumps()
    sys.setswitchinterval(0.0002)  # The longest that another thread's Python may keep a window waiting.
    uvloop.run(_serve(config_path))


def _forbid_core_dumps() -> None:
    """A dump would hold the recent signal. One that is piped to a program ignores the limit, but not the filter.

    Workers inherit both.
    """
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):  # A kernel that cannot dump has no filter.
        Path("/proc/self/coredump_filter").write_text("0")


async def _serve(config_path: Path) -> None:
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    config, on_terminal = load_config(config_path), os.isatty(2)
    async with AsyncExitStack() as stack:
        runtime, context = Runtime(config, config_path), stack.enter_context(zeromq.context(config.security.keys))
        ready = await stack.enter_async_context(control.serve(runtime, context))
        await stack.enter_async_context(outputs.serve(runtime, context))
        stack.push_async_callback(runtime.close)  # Before the outputs close, so that they carry the last events.
        await runtime.start()
        ready()
        gc.freeze()  # A full collection would otherwise walk every imported module, between two windows.
        stack.callback(asyncio.create_task(_review(runtime)).cancel)
        log.info("serving %d streams; control is at %s", len(runtime.streams), config.endpoints.control)
        systemd.notify("READY=1")
        # A terminal that closes also sends SIGHUP, which then means stop.
        while await signals.get() == signal.SIGHUP and os.isatty(2) == on_terminal:
            await _reload(runtime, config_path)
        systemd.notify("STOPPING=1")


async def _review(runtime: Runtime) -> None:
    """The event loop pings the watchdog, which therefore fires when the loop stalls, but not for a silent sensor."""
    for number in count():
        runtime.review(announce=number % ANNOUNCE_EVERY == 0)
        if "WATCHDOG_USEC" in os.environ:
            systemd.notify("WATCHDOG=1")
        await asyncio.sleep(REVIEW_EVERY_S)


async def _reload(runtime: Runtime, config_path: Path) -> None:
    try:
        await runtime.configure(await asyncio.to_thread(load_config, config_path))
        log.info("reloaded %s: serving %d streams", config_path, len(runtime.streams))
    except Exception as error:
        log.error("the reload changed nothing: %s", explained(error) or repr(error))
