"""Runs a stored model over recordings."""

from collections.abc import Iterable, Iterator

import numpy as np
from msgspec import Struct

from harstream.datasets.recordings import Content, samples_of
from harstream.pipeline.inference import LoadedModel, load_classifier
from harstream.pipeline.pipeline import answers, messages
from harstream.pipeline.windows import windows
from harstream.protocol.messages import Activity, Event
from harstream.store.bundle import Bundle
from harstream_adapters import Samples, SourceSettings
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
        self.metadata, self._settings = bundle.manifest.metadata, settings
        self._classifier = load_classifier(bundle, patient=True)
        self._model = LoadedModel.of(0, self._classifier)

    def file(self, name: str, content: Content) -> FileVerdict:
        """One verdict on a whole recording."""
        stuck: list[bool] = []
        top, known, confidence = self._classifier.judge(self._batches(content, stuck))
        if top is not None:
            return FileVerdict(name, top if known else UNKNOWN, top, confidence)
        recipe = self.metadata.recipe
        if not self.metadata.labels:
            reason = "the model has no labels"
        elif stuck:
            reason = "the sensor is stuck"
        else:
            reason = f"no unbroken stretch fills half of the {recipe.window_s:g} s window"
        return FileVerdict(name, UNKNOWN, None, 0.0, reason)

    def probabilities(self, content: Content) -> Floats:
        """Each label's probability for a whole recording. The highest is the confidence that `file` gives."""
        verdict = self._classifier.summarise(self._batches(content, []))
        return np.array(self._classifier.probabilities(verdict)) if verdict else np.zeros(len(self.metadata.labels))

    def windows(self, name: str, content: Content) -> Iterator[WindowVerdict]:
        for answer, activity in answers(self._model, samples_of(content, self._settings)):
            end, known = answer.window.end, answer.novelty <= 1 and not answer.window.stuck
            times = round(max(0.0, end - self.metadata.recipe.window_s), 3), round(end, 3)
            best = activity.top, activity.confidence
            yield WindowVerdict(
                name, *times, answer.moving, activity.label, known, answer.novelty, *best, activity.probabilities
            )

    def messages(self, stream: str, samples: Iterable[Samples]) -> Iterator[Activity | Event]:
        return messages(self._model, samples, stream)

    def _batches(self, content: Content, stuck: list[bool]) -> Iterator[Floats]:
        """The windows in which the sensor works. `stuck` gets a flag for every window."""
        recipe, channels = self.metadata.recipe, self.metadata.channels
        batch, size = np.empty((BATCH, recipe.window_samples, len(channels)), np.float32), 0
        for window in windows(samples_of(content, self._settings), recipe, channels):
            stuck.append(window.stuck)
            if not window.stuck:
                batch[size], size = window.values, size + 1
            if size == BATCH:
                yield batch
                size = 0
        yield batch[:size]
