"""Where the daemon's messages go, and the interface through which an output sees the daemon."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, Protocol

import zmq

from harstream.config.tables import Config
from harstream.protocol.messages import ModelState, Publish, Status
from harstream.protocol.metrics import Metrics
from harstream.protocol.requests import Frame
from harstream_adapters import Samples


class Host(Protocol):
    """All that an output may see and do. Except for `metrics`, use it only on the daemon's event loop."""

    @property
    def config(self) -> Config:
        """The present configuration. A reload changes only its `streams`."""

    @property
    def zeromq(self) -> zmq.Context[Any]:
        """The context that checks clients' keys."""

    def status(self) -> Status: ...

    def model(self, stream: str) -> ModelState | None:
        """The state of a stream's model, or None if no such stream is running."""

    def metrics(self) -> Metrics:
        """A snapshot of the counters. Another thread may take it, so that no window waits for it."""

    def tap(self, stream: str, listener: Callable[[Samples], None]) -> AbstractContextManager[None]:
        """Passes the stream's samples to `listener`, also after a reload. It must neither block nor change them."""

    async def answer(self, frames: Sequence[Frame]) -> list[Frame]:
        """The reply to a control request, as on the control socket. It never raises."""

    def set_web_address(self, address: str) -> None:
        """The address at which `status` says that the page is."""


class Output(Protocol):
    """An output is a module, or any object, with this function. Another package offers one by an entry point:

        [project.entry-points."harstream.outputs"]
        acme = "acme_alarm.output"

    The table [outputs.acme] turns it on. Its keys are checked against the output's msgspec.Struct `Settings`.
    """

    def serve(self, host: Host, settings: Any) -> AbstractAsyncContextManager[Publish | None]:
        """Entered before the streams start, and left after they stop. `settings` is None if there is no `Settings`.

        It yields the function that takes each message, or None. That runs on the event loop, so it must never block.
        """
