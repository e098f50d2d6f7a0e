"""One open transport address, and the streams that it feeds."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from harstream_adapters.settings import SourceSettings
from harstream_adapters.transports.intake import Intake
from harstream_adapters.transports.peers import Endpoint
from harstream_adapters.transports.senders import SenderSelector

_MAX_ROUTES = 4096

Route = tuple[list[SenderSelector], list[SenderSelector]]  # The streams that take a sender, and those that refuse it.


class Connection:
    """What a transport hands its bytes to. A plug-in needs only `receive`, `interrupt`, `problem`, `own_settings`."""

    def __init__(self, settings: SourceSettings, own_settings: Any, *, live: bool) -> None:
        self.settings = settings  # Of the stream that opened it. The streams agree in those that the transport uses.
        self.own_settings = own_settings  # The transport's `Settings`, or None if it has none.
        self.intakes: list[Intake] = []
        self.selectors: list[SenderSelector] = []
        self.resources = ExitStack()  # Closed when the transport has stopped.
        self.confirm_identity: Callable[[], None] = lambda: None  # Called before a device is opened again.
        self._live = live
        self._problem: str | None = None
        self._routes: dict[Endpoint, Route] = {}

    @property
    def problem(self) -> str | None:
        """Why no bytes come, in words for the user. The streams' health shows it until it is set to None."""
        return self._problem

    @problem.setter
    def problem(self, text: str | None) -> None:
        self._problem = text
        for intake in self.intakes:
            intake.problem = text

    def receive(self, data: bytes, boundary: bool = False) -> None:
        """Take bytes that have just arrived. `boundary` says that they end a datagram or a message."""
        arrival = time.time() if self._live else None
        for intake in self.intakes:
            intake.receive(data, arrival, boundary)

    def interrupt(self, problem: str | None) -> None:
        """Bytes were lost, for the reason given. What was learnt, such as a header, holds for those that follow."""
        self._problem = problem
        for intake in self.intakes:
            intake.interrupt(problem)

    def rest_s(self) -> float:
        """How long the transport may leave its bytes with the kernel, and delay no stream's window."""
        until = math.inf
        for intake in self.intakes:
            if not intake.holding:
                return 0.0
            until = min(until, intake.holding.when())
        return until - asyncio.get_running_loop().time() if self.intakes else 0.0

    def route(self, sender: Endpoint) -> Route:
        """Streams that name this sender keep it from those that name none."""
        if (route := self._routes.get(sender)) is None:
            if len(self._routes) >= _MAX_ROUTES:
                self._routes.clear()
            wanting = [selector for selector in self.selectors if selector.admission.wants(sender)]
            wanting = [selector for selector in wanting if selector.admission.wanted] or wanting
            admitted = [selector for selector in wanting if selector.admission.allows(sender[0])]
            route = self._routes[sender] = admitted, [selector for selector in wanting if selector not in admitted]
        return route

    def join(self, intake: Intake) -> None:
        """A device prints its header once, so a stream that comes later gets it from those that were there."""
        selector = SenderSelector(intake)
        for other in reversed(self.selectors):
            other.intake.release()
            selector.inherit(other)
        selector.prime(intake.reader, None)
        intake.problem = self._problem
        self._set_streams([*self.selectors, selector])

    def leave(self, intake: Intake) -> None:
        selector = self.selectors[self.intakes.index(intake)]
        self._set_streams([other for other in self.selectors if other is not selector])
        selector.close()

    def _set_streams(self, selectors: list[SenderSelector]) -> None:
        self.selectors, self.intakes = selectors, [selector.intake for selector in selectors]
        self._routes.clear()
