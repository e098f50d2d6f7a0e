"""Runs the windows that fall due together through their model in one call."""

import asyncio
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from harstream.daemon.slot import Served
from harstream.pipeline.windows import Window
from harstream_models import ModelError
from harstream_models.classifier import BATCH_VALUES

NOT_FINITE = "the model gives no answer on this signal"


class Answer(NamedTuple):
    served: Served
    window: Window  # Its values are gone by now.
    arrival: float
    probabilities: list[float]
    novelty: float
    moving: bool


Reply = Callable[[Answer | str], None]  # Or why the model failed on the window, as an imported one may.


class Batcher:
    def __init__(self) -> None:
        self._soon = asyncio.get_running_loop().call_soon
        self._served: Served | None = None
        self._channels: tuple[str, ...] = ()
        self._inputs = np.empty((0, 0, 0), np.float32)
        self._waiting: list[tuple[Window, float, Reply]] = []

    def add(self, served: Served, channels: tuple[str, ...], window: Window, arrival: float, reply: Reply) -> None:
        if served is not self._served or (channels is not self._channels and channels != self._channels):
            self.flush()
            self._served, self._channels = served, channels
            self._inputs = np.empty((max(1, BATCH_VALUES // window.values.size), *window.values.shape), np.float32)
        self._inputs[len(self._waiting)] = window.values
        self._waiting.append((window, arrival, reply))
        if len(self._waiting) == len(self._inputs):
            self.flush()
        elif len(self._waiting) == 1:
            self._soon(self.flush)

    def flush(self) -> None:
        waiting, served, self._waiting = self._waiting, self._served, []
        if not (waiting and served):
            return
        try:
            verdicts = served.classify(self._inputs[: len(waiting)], self._channels)
        except ModelError as error:
            for _, _, reply in waiting:
                reply(str(error))
            return
        rows = zip(verdicts.probabilities.tolist(), verdicts.novelty.tolist(), verdicts.moving.tolist(), strict=True)
        for (window, arrival, reply), row in zip(waiting, rows, strict=True):
            reply(Answer(served, window, arrival, *row) if math.isfinite(sum(row[0])) else NOT_FINITE)
