"""What teaching gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:  # A client reads reports, and should not wait for numpy.
    from harstream_models.model import Model

Progress = Callable[[float], None]


class Estimate(msgspec.Struct, frozen=True, kw_only=True):
    """The share of the windows of one label's next take whose best label is expected to be right, from 0 to 1."""

    label: str
    taught: bool  # Whether this lesson showed the label.
    before: float | None  # None for a new label.
    after: float
    confused_with: str | None = None
    # Where the next take falls nine times in ten. None for a rejected label.
    low: float | None = None
    high: float | None = None
    measured: float | None = None  # What the model scored on this lesson before it learned from it.
    rejected: bool = False  # Whether the gate objects to this label. It then has no `after` or `measured` above 0.5.


class EventEstimate(msgspec.Struct, frozen=True, kw_only=True):
    """What the model knows of an event that the lesson showed."""

    label: str
    shown: int  # The demonstrations in this lesson that were used.
    demonstrations: int  # Those of all lessons.
    duration_s: float
    # How often it would have fired on the activities and the ordinary life that were taught with or after the first
    # event. It is a rough guide. None if there are none.
    false_an_hour: float | None = None

    @property
    def summary(self) -> str:
        taught = f"an event of about {self.duration_s:.1f} s; demonstrations so far: {self.demonstrations}"
        if self.false_an_hour is None:
            return f"{taught}; false ones cannot be estimated until another lesson shows other movement"
        return f"{taught}; on what the model knows it would fire about {self.false_an_hour:g} times an hour"


class SecondTake(msgspec.Struct, frozen=True, kw_only=True):
    """A further lesson that would put labels of a single take to a real test."""

    labels: list[str]
    seconds: float
    advised: bool  # Whether one take cannot tell how well they will be recognised.


class Report(msgspec.Struct, frozen=True, kw_only=True):
    accepted: bool  # The gate's own verdict. The caller may overrule it.
    method: str
    reasons: list[str] = []  # Why it was rejected, and what to do next.
    notes: list[str] = []
    estimates: list[Estimate] = []
    events: list[EventEstimate] = []
    ordinary_life_s: float | None = None  # So much of it would make the false events rarer.
    windows: int = 0
    figures: dict[str, float] = {}  # Shares from 0 to 1 that the method measured.
    second_take: SecondTake | None = None


@dataclass(frozen=True, eq=False)
class Outcome:
    model: "Model | None"  # None only when nothing could be built.
    report: Report


def stage(progress: Progress, start: float, end: float) -> Progress:
    """The progress of a part of the work, which runs from `start` to `end` of the whole."""
    return lambda share: progress(start + (end - start) * share)
