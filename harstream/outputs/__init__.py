"""Where the daemon's news goes. An output is one module and one row of this table.

The module's `serve(runtime)` is an async context manager. It yields the function that takes each message, or None if
it only answers when asked. That function runs in the serving loop, so it must never block.
"""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from importlib import import_module

from harstream.config.file import Config
from harstream.daemon.runtime import Runtime
from harstream.protocol.messages import Publish

Output = Callable[[Runtime], AbstractAsyncContextManager[Publish | None]]

# A module is imported only if the configuration asks for it.
OUTPUTS: dict[str, Callable[[Config], object]] = {
    "zeromq": lambda config: config.endpoints.publish,
    "metrics": lambda config: config.endpoints.metrics,
    "web": lambda config: config.endpoints.web,
    "mqtt": lambda config: config.mqtt,
}


def wanted(config: Config) -> list[Output]:
    return [import_module(f"{__name__}.{name}").serve for name, asked_for in OUTPUTS.items() if asked_for(config)]
