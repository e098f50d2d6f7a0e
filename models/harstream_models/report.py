"""What teaching gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:  # A client reads reports, and should not wait for numpy.
    from harstream_models.model import Model

Progress = Callable[[float], None]


class Estimate(msgspec.Struct, frozen=True, kw_only=True):
    """The share of one label's windows that the model is expected to get right, from 0 to 1."""

    label: str
    taught: bool  # Whether this lesson showed the label.
    before: float | None  # None for a new label.
    after: float
    confused_with: str | None = None


class Report(msgspec.Struct, frozen=True, kw_only=True):
    accepted: bool  # The gate's own verdict. The caller may overrule it.
    method: str
    reasons: list[str] = []  # Why it was rejected, and what to do next.
    notes: list[str] = []
    estimates: list[Estimate] = []
    windows: int = 0
    figures: dict[str, float] = {}  # Shares from 0 to 1 that the method measured.


@dataclass(frozen=True, eq=False)
class Outcome:
    model: "Model | None"  # None only when nothing could be built.
    report: Report


def stage(progress: Progress, start: float, end: float) -> Progress:
    """The progress of a part of the work, which runs from `start` to `end` of the whole."""
    return lambda share: progress(start + (end - start) * share)
