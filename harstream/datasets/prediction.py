"""Runs a stored model over recordings."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from msgspec import Struct

from harstream.pipeline.inference import LoadedModel, load_classifier
from harstream.pipeline.pipeline import answers
from harstream.pipeline.windows import Window, windows
from harstream.store.bundle import Bundle
from harstream_adapters import SourceSettings, read_samples
from harstream_models import UNKNOWN
from harstream_models.model import Floats

BATCH = 16


class FileVerdict(Struct, omit_defaults=True):
    file: str
    label: str
    top: str | None
    confidence: float
    reason: str | None = None


class WindowVerdict(Struct):
    file: str
    start_s: float
    end_s: float
    moving: bool
    label: str  # Smoothed, as on a stream.
    known: bool
    novelty: float  # At most 1 for a known window.
    top: str | None
    confidence: float
    probabilities: dict[str, float]


class Predictor:
    def __init__(self, bundle: Bundle, settings: SourceSettings) -> None:
        self.metadata, self._classifier, self._settings = (
            bundle.manifest.metadata,
            load_classifier(bundle, patient=True),
            settings,
        )

    def file(self, name: str, path: Path | bytes) -> FileVerdict:
        seen: Counter[bool] = Counter()

        def sound() -> Iterator[Floats]:
            for batch, values in self._batches(path):
                stuck = np.array([window.stuck for window in batch])
                seen.update(stuck.tolist())
                yield values[~stuck]

        top, known, confidence = self._classifier.judge(sound())
        if top is not None:
            return FileVerdict(name, top if known else UNKNOWN, top, confidence)
        short = f"no unbroken stretch fills half of the {self.metadata.recipe.window_s:g} s window"
        reason = "the model has no labels" if not self.metadata.labels else "the sensor is stuck" if seen else short
        return FileVerdict(name, UNKNOWN, None, 0.0, reason)

    def windows(self, name: str, path: Path | bytes) -> Iterator[WindowVerdict]:
        for answer, activity in answers(LoadedModel.of(0, self._classifier), read_samples(path, self._settings)):
            end, known = answer.window.end, answer.novelty <= 1 and not answer.window.stuck
            times = round(max(0.0, end - self.metadata.recipe.window_s), 3), round(end, 3)
            shares = activity.top, activity.confidence, activity.probabilities
            yield WindowVerdict(name, *times, answer.moving, activity.label, known, answer.novelty, *shares)

    def _batches(self, path: Path | bytes) -> Iterator[tuple[list[Window], Floats]]:
        found = windows(read_samples(path, self._settings), self.metadata.recipe, self.metadata.channels)
        values = np.empty((BATCH, self.metadata.recipe.window_samples, len(self.metadata.channels)), np.float32)
        while True:
            batch = []
            for row, window in enumerate(islice(found, BATCH)):
                values[row] = window.values
                batch.append(window)
            if not batch:
                return
            yield batch, values[: len(batch)]
