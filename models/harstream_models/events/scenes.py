"""A lesson as events need it: unbroken signal in which each demonstration has its surroundings."""

from dataclasses import dataclass
from typing import NamedTuple

from harstream_models.model import Floats


class Mark(NamedTuple):
    """The rows of a scene from `start` to before `end` are an activity or ordinary life, or hold an event."""

    start: int
    end: int
    label: str


@dataclass(frozen=True, eq=False)
class Scene:
    values: Floats  # [samples, channels] at the recipe's rate.
    marks: list[Mark]  # One at least. The time between them is taken to hold no event.
