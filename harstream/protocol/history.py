"""What the history tells."""

from datetime import date, datetime
from typing import Literal

from msgspec import Struct

Kind = Literal["episode", "event", "occupancy", "health", "model", "daemon"]
LABELLED: tuple[Kind, ...] = ("episode", "event")


class Subject(Struct, kw_only=True, gc=False):
    kind: Kind
    stream: str | None = None
    model: str | None = None
    label: str | None = None  # Of an episode or an event.
    state: str | None = None  # occupied or empty; up, degraded or down; off for the daemon; the command for a model.


class Entry(Subject, kw_only=True):
    start: float
    end: float  # Equal to `start` for an event and a model change.
    ongoing: bool = False
    reason: str | None = None  # For a stream's health, for the daemon's absence, and for an episode that was cut off.
    confidence: float | None = None
    count: int | None = None
    version: int | None = None


class Total(Subject, kw_only=True):
    day: str  # The local date.
    start: float  # Of the day, or of the slice of it.
    end: float
    seconds: float
    count: int  # How often it began in that time.


class Suggestion(Struct, kw_only=True):
    """An unknown movement that keeps coming back."""

    id: str
    model: str
    count: int
    first: float
    last: float

    @property
    def question(self) -> str:
        """In the local time zone."""
        first, last = datetime.fromtimestamp(self.first), datetime.fromtimestamp(self.last)
        since, on = _day(first) or f"{first:%H:%M}", f"on {day} " if (day := _day(last)) else ""
        return f"This happened {self.count} times since {since}, last {on}at {last:%H:%M}. What is it?"


def _day(moment: datetime) -> str | None:
    """None for today."""
    if (days := (date.today() - moment.date()).days) < 1:
        return None
    return f"{moment:%A}" if days < 7 else f"{moment:%B} {moment.day}"


class HistoryPage(Struct, kw_only=True):
    since: float
    until: float
    entries: list[Entry] = []  # Oldest first.
    earlier: tuple[int, int] | None = None  # If there are more entries, send this as `before`.
    totals: list[Total] = []
    warning: str | None = None  # Why the latest entries may be missing.
