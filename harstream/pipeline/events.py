"""Tells what one stream's windows show: an activity for each, and an event when the label changes."""

import time
from collections.abc import Callable

from harstream.pipeline.batcher import Answer
from harstream.pipeline.smoother import Smoother
from harstream.protocol.messages import Activity, Event, Message
from harstream_models import UNKNOWN
from harstream_models.recipe import Recipe

Publish = Callable[[Message], None]


class EventEmitter:
    def __init__(self, stream: str, publish: Publish, recipe: Recipe) -> None:
        self._stream, self._publish = stream, publish
        self._smoother = Smoother(recipe)
        self.latest: Activity | None = None  # None once it is stale.
        self.told = 0
        self._began = self._now = 0.0

    def tell(self, answer: Answer) -> None:
        served, window, arrival, shares, novelty, moving = answer
        reading = self._smoother.read(served.labels, shares, novelty, moving, stuck=window.stuck)
        label = reading.label
        before, self._now = self.latest.label if self.latest else UNKNOWN, window.end
        self.told += 1
        self.latest = Activity(self._stream, self.told, arrival, moving, *reading, served.number)
        self._publish(self.latest)
        if label != before:
            self._end(before, arrival)
            self._began = window.end
            if label != UNKNOWN:
                self._publish(Event(self._stream, "start", label, arrival))

    def interrupt(self, recipe: Recipe | None = None) -> None:
        """The signal broke off. Whatever was going on has ended, and nothing of it carries over."""
        if self.latest:
            self._end(self.latest.label, time.time())
        self.latest = None
        if recipe:
            self._smoother = Smoother(recipe)
        self._smoother.reset()

    def _end(self, label: str, when: float) -> None:
        if label != UNKNOWN:
            self._publish(Event(self._stream, "end", label, when, round(self._now - self._began, 3)))
