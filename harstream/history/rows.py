"""Turns what a stream publishes into the history's rows. It runs on the serving loop, and never touches the disk."""

import math
import time
from collections.abc import Callable, Collection
from itertools import count
from typing import NamedTuple

from harstream.protocol.history import LABELLED, Kind
from harstream.protocol.messages import Event, Health, Occupancy

MOST_WAITING = 10_000  # Changes that wait for a disk which is full or slow.
CLOCK_STEP_S = 5
DAY_S = 86_400


class Series(NamedTuple):
    kind: Kind
    stream: str | None
    model: str | None
    what: str  # The label, or the state.


class Row(NamedTuple):
    id: int | None
    series: Series
    start: int  # In Unix milliseconds.
    end: int | None  # None while it goes on.
    details: dict[str, object]


class Ending(NamedTuple):
    id: int | None
    end: int


Change = Row | Ending


def milliseconds(seconds: float) -> int:
    return round(1000 * seconds)


class Rows:
    def __init__(self) -> None:
        self.started = milliseconds(time.time())
        self.waiting: list[Change] = []
        self.lost = 0  # Rows for which there was no room to wait.
        self._open: dict[tuple[str | None, Kind], Row] = {}
        self._ids = count(1000 * self.started)  # They differ from an earlier run's without a look at the file.
        self._seen, self._offset = time.time(), time.time() - time.monotonic()
        self._set_back_from = math.inf

    @property
    def open(self) -> list[Row]:
        return list(self._open.values())

    def now(self) -> int:
        """When the clock is set, as after a boot without a battery, what goes on is split, so that it gains no time."""
        now, offset = time.time(), time.time() - time.monotonic()
        if abs(offset - self._offset) > CLOCK_STEP_S:
            self._begin_again(milliseconds(self._seen), milliseconds(now))
            self.started, self._set_back_from = milliseconds(now), self._seen if now < self._seen else math.inf
        elif now > self._set_back_from:  # Queries expect the entry that began last to be the one that goes on.
            self._begin_again(milliseconds(now), milliseconds(now))
            self._set_back_from = math.inf
        self._seen, self._offset = now, offset
        return milliseconds(now)

    def add(self, message: Event | Health | Occupancy, model: str) -> None:
        stream, now = message.stream, self.now()
        match message:
            case Health(reason="stopped"):
                self._end_all(now, lambda row: row.series.stream == stream)
            case Health():
                self._be(Series("health", stream, model, message.state), now, _present(reason=message.reason))
            case Occupancy(occupied=None):
                self._end(stream, "occupancy", now)
            case Occupancy():
                self._be(Series("occupancy", stream, model, "occupied" if message.occupied else "empty"), now, {})
            case Event(kind="start"):
                self._be(Series("episode", stream, model, message.label), milliseconds(message.time), {})
            case Event(kind="end"):
                if row := self._open.get((stream, "episode")):
                    # The end is published some seconds after a sensor has died, but its duration leaves those out.
                    lasted = milliseconds(message.duration_s or 0)
                    self._end(stream, "episode", min(milliseconds(message.time), row.start + lasted))
            case Event():
                at, details = milliseconds(message.time), _present(confidence=message.confidence, count=message.count)
                self._queue(Row(next(self._ids), Series("event", stream, model, message.label), at, at, details))

    def clear(self) -> None:
        """Drops the past, also of what still goes on."""
        now = self.now()
        self._begin_again(now, now)
        self.waiting, self.lost, self.started = list(self._open.values()), 0, now

    def forget(self, model: str, labels: Collection[str]) -> None:
        def is_kept(change: Change) -> bool:
            series = None if isinstance(change, Ending) else change.series
            return not (series and series.model == model and series.kind in LABELLED and series.what in labels)

        self.waiting = list(filter(is_kept, self.waiting))
        self._open = {key: row for key, row in self._open.items() if is_kept(row)}

    def close(self) -> None:
        self._end_all(self.now(), lambda _: True)

    def _be(self, series: Series, start: int, details: dict[str, object]) -> None:
        before = self._open.get((series.stream, series.kind))
        if not before or (before.series, before.details) != (series, details):
            self._end(series.stream, series.kind, start)
            if self._queue(row := Row(next(self._ids), series, start, None, details)):
                self._open[series.stream, series.kind] = row

    def _queue(self, row: Row) -> bool:
        """Endings always have room, or a stored row would go on for ever."""
        if len(self.waiting) >= MOST_WAITING:
            self.lost += 1
            return False
        self.waiting.append(row)
        return True

    def _end(self, stream: str | None, kind: Kind, end: int) -> None:
        if row := self._open.pop((stream, kind), None):
            self.waiting.append(Ending(row.id, end))

    def _end_all(self, end: int, chosen: Callable[[Row], bool]) -> None:
        for row in filter(chosen, self.open):
            self._end(row.series.stream, row.series.kind, end)

    def _begin_again(self, end: int, start: int) -> None:
        for row in self.open:
            self._end(row.series.stream, row.series.kind, end)
            self._be(row.series, start, row.details)


def _present(**details: object) -> dict[str, object]:
    return {name: value for name, value in details.items() if value is not None}
