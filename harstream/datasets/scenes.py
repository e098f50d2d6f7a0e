"""Keeps a lesson's recordings as scenes, from which events are learned, in memory that stops growing."""

import heapq
import random
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from harstream.pipeline.resampler import Block, Start
from harstream.protocol.requests import Span
from harstream_models.events.scenes import Mark, Scene
from harstream_models.model import Floats
from harstream_models.recipe import Recipe

SCENE_S = 120  # A longer stretch is cut, where no event is near.
NEAR_S = 10
LONGEST_S = 600  # Where events never stop, it is cut here.
SHORTEST_S = 0.2  # Of a mark.


class SceneCutter:
    """Past `room_bytes` it drops scenes at random, and those that hold an event last."""

    def __init__(self, events: Collection[str], recipe: Recipe, room_bytes: int) -> None:
        self._events, self._rate_hz, self._room = events, recipe.rate_hz, room_bytes
        self._random, self._made = random.Random(recipe.seed), 0
        self._kept: list[tuple[bool, float, int, Scene]] = []

    @property
    def scenes(self) -> list[Scene]:
        return [scene for *_, scene in sorted(self._kept, key=lambda entry: entry[2])]

    def passing(self, steps: Iterable[Start | Block], spans: Sequence[Span]) -> Iterator[Start | Block]:
        """Hands on a recording's steps, so that it is read only once."""
        blocks: list[Floats] = []
        zero = begun = 0.0
        for step in steps:
            yield step
            if isinstance(step, Start):
                zero = end = step.elapsed
            else:
                end = zero + step.total / self._rate_hz
                if not np.isnan(step.values[0]).any():  # NaN means that a source of a fused stream is absent.
                    blocks.append(step.values)
                    if not self._ends_scene(begun, end, spans):
                        continue
            self._keep(blocks, begun, spans)
            blocks, begun = [], end
        self._keep(blocks, begun, spans)

    def _ends_scene(self, begun: float, now: float, spans: Sequence[Span]) -> bool:
        near = (one for one in spans if one.label in self._events and one.start - NEAR_S < now < one.end + NEAR_S)
        return now - begun > LONGEST_S or (now - begun > SCENE_S and not any(near))

    def _keep(self, blocks: list[Floats], begun: float, spans: Sequence[Span]) -> None:
        size, marks = sum(map(len, blocks)), []
        for span in spans:
            start, end = (round(min(max(0, (time - begun) * self._rate_hz), size)) for time in (span.start, span.end))
            if end - start >= max(2, SHORTEST_S * self._rate_hz):
                marks.append(Mark(start, end, span.label))
        if not marks:
            return
        scene, self._made = Scene(np.concatenate(blocks), sorted(set(marks))), self._made + 1
        eventful = any(mark.label in self._events for mark in marks)
        heapq.heappush(self._kept, (eventful, self._random.random(), self._made, scene))
        self._room -= scene.values.nbytes
        while self._room < 0 and len(self._kept) > 1:
            self._room += heapq.heappop(self._kept)[3].values.nbytes
