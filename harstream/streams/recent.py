"""The signal that a stream keeps for corrections: its last minutes, and what led up to its latest events.

It holds the blocks that the pipeline has made anyway, so keeping one costs no copy. It holds no label, and nothing
writes it anywhere.
"""

import math
import time
from collections import deque
from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

from harstream import limits
from harstream.config.tables import Corrections
from harstream.errors import HarstreamError
from harstream.pipeline.resampler import Block, Start
from harstream.protocol.messages import Event
from harstream.protocol.requests import Correct, Subject
from harstream_models.model import Floats
from harstream_models.recipe import Recipe

EVENT_S = 10  # All that a detector reads before it fires.
EVENTS_SHARE = 0.4  # Of the bytes.
PIECE_BYTES = 330  # What Python needs for a piece, beside its values.
FIRINGS = 100  # So many events can be found in the last minutes, beside those whose signal is set aside.
SAME_TIME_S = 0.002  # The history rounds times to milliseconds.


class Piece(NamedTuple):
    values: Floats
    end: float  # In sensor seconds, on a clock that never starts anew.
    arrival: float  # In Unix time, as the messages about it have it.
    rotations: Mapping[str, Floats]  # How the worn sensors were turned.

    @property
    def size(self) -> int:
        return self.values.nbytes + PIECE_BYTES


class Excerpt(NamedTuple):
    """What a correction is about."""

    pieces: list[Piece]
    subject: Subject


class Moment(NamedTuple):
    time: float  # Of the event's message.
    pieces: list[Piece]
    kept_at: float  # On the monotonic clock.


class RecentSignal:
    def __init__(self, settings: Corrections, recipe: Recipe) -> None:
        self._settings, self._keep_s = settings, 60 * settings.keep_minutes
        self._event_bytes = EVENTS_SHARE * settings.max_mb * limits.MEGABYTE if settings.keep_events else 0
        self._pieces, self._moments = deque[Piece](), deque[Moment](maxlen=settings.keep_events)
        self._fired = deque[tuple[float, float]](maxlen=FIRINGS)  # Each message's time, and the sensor's.
        self._zero = self.now = 0.0
        self._added_at = time.monotonic()
        self._episode: tuple[float, float] | None = None  # The times of its `start` and `end`.
        self.recipe, self.channels = recipe, tuple[str, ...]()
        self.clear()

    def follow(self, recipe: Recipe, channels: tuple[str, ...]) -> None:
        """A signal of another rate or of other channels cannot be joined to what is kept."""
        if (recipe, channels) != (self.recipe, self.channels):
            self.recipe, self.channels = recipe, channels
            self.clear()

    def clear(self) -> None:
        self._pieces.clear()
        self._moments.clear()
        self._fired.clear()
        self._episode, self._room = None, self._settings.max_mb * limits.MEGABYTE - self._event_bytes

    def add(self, step: Start | Block, arrival: float, rotations: Mapping[str, Floats]) -> None:
        if isinstance(step, Start):  # Where the sensor's clock cannot tell how long the gap was, the box's does.
            gap_s = step.gap_s if math.isfinite(step.gap_s) else time.monotonic() - self._added_at
            self._zero = self.now + max(gap_s, 1 / self.recipe.rate_hz)
            return
        self.now, self._added_at = self._zero + step.total / self.recipe.rate_hz, time.monotonic()
        self._pieces.append(piece := Piece(step.values, self.now, arrival, rotations))
        self._room -= piece.size
        self._drop_until(self.now - self._keep_s)

    def note(self, event: Event) -> None:
        if event.kind == "start":
            self._episode = event.time, math.inf
        elif event.kind == "end":
            self._episode = self._episode and (self._episode[0], event.time)
        elif pieces := self._between(self.now - EVENT_S, self.now):
            self._fired.append((event.time, self.now))
            self._moments.append(Moment(event.time, pieces, time.monotonic()))
            while sum(piece.size for moment in self._moments for piece in moment.pieces) > self._event_bytes:
                self._moments.popleft()

    def expire(self) -> None:
        """A silent sensor's signal ages too. A table's rows may be hours apart, so only their number is bounded."""
        now = time.monotonic()
        if self.recipe.sensor.clocked:
            self._drop_until(self.now + (now - self._added_at) - self._keep_s)
        while self._moments and now - self._moments[0].kept_at > 3600 * self._settings.keep_events_hours:
            self._moments.popleft()

    def excerpt(self, request: Correct) -> Excerpt:
        """Raises an error that says why, if that part of the signal is not in memory."""
        if not self._keep_s:
            raise HarstreamError("not_found", "corrections are turned off, by `keep_minutes = 0` in [corrections]")
        if request.seconds:
            end = self.now - request.ago
            found = Excerpt(self._between(end - request.seconds, end), "span")
        elif request.at:
            found = self._of_event(request.at)
        elif request.since:
            found = self._of_episode(request.since, request.until or math.inf)
        else:
            found = self._latest()
        if not found.pieces:
            raise HarstreamError("not_found", f"that is not in memory, which holds {self._held()}; `learn` it instead")
        return found

    def start_of(self, piece: Piece) -> float:
        return piece.end - len(piece.values) / self.recipe.rate_hz

    def _held(self) -> str:
        signal = "no recent signal"
        if self._pieces:
            signal = f"the last {self.now - self.start_of(self._pieces[0]):.0f} {self.recipe.sensor.unit}"
        return f"{signal} and {len(self._moments)} {'event' if len(self._moments) == 1 else 'events'}"

    def _latest(self) -> Excerpt:
        """An episode that begins as an event ends, such as lying after a fall, does not hide the event."""
        if self._fired and not (self._episode and self._episode[0] > self._fired[-1][0] + EVENT_S / 2):
            return self._of_event(self._fired[-1][0])
        if not self._episode:
            fix = "say which time you mean, as with --seconds 10 --ago 5"
            raise HarstreamError("not_found", f"no episode or event is in memory; {fix}")
        return self._of_episode(*self._episode)

    def _of_event(self, at: float) -> Excerpt:
        """Its signal has been set aside, or else may still be among the last minutes."""
        kept = (one.pieces for one in reversed(self._moments) if abs(one.time - at) < SAME_TIME_S)
        recent = (
            self._between(end - EVENT_S, end) for own, end in reversed(self._fired) if abs(own - at) < SAME_TIME_S
        )
        return Excerpt(next(chain(kept, recent), []), "event")

    def _of_episode(self, since: float, until: float) -> Excerpt:
        """The windows that gave a label, which follows them by the smoother's hold."""
        recipe, ended = self.recipe, math.isfinite(until)
        start = self._sensor_time(since) - recipe.smoothing.hold_s - recipe.window_s
        end = self._sensor_time(until) - (recipe.smoothing.hold_s if ended else 0)
        return Excerpt(self._between(start, end), "episode")

    def _sensor_time(self, unix_time: float) -> float:
        return next((one.end for one in reversed(self._pieces) if one.arrival <= unix_time + SAME_TIME_S), -math.inf)

    def _between(self, start: float, end: float) -> list[Piece]:
        rate_hz, pieces = self.recipe.rate_hz, []
        for piece in self._pieces:
            if piece.end > start and self.start_of(piece) < end:
                rows = len(piece.values)
                first = max(0, rows - round(min(rows, (piece.end - start) * rate_hz)))
                after = max(0, round((piece.end - end) * rate_hz))
                if len(values := piece.values[first : rows - after]):
                    pieces.append(piece._replace(values=values, end=piece.end - after / rate_hz))
        return pieces

    def _drop_until(self, end: float) -> None:
        pieces = self._pieces
        while pieces and (pieces[0].end <= end or self._room < 0):
            self._room += pieces.popleft().size
