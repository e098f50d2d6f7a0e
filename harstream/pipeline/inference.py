"""A model that is ready to answer, and the batcher that runs windows through it together."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harstream.pipeline.windows import Window
from harstream.store.bundle import BEARINGS, EVENT_DETECTORS, EVENT_STATISTICS, MEMORY, ROOM, SERVING, TAUGHT, Bundle
from harstream_models import ModelError
from harstream_models.classifier import Classifier, MarginalisingClassifier, Verdicts, batch_size
from harstream_models.events.detector import Detectors
from harstream_models.features.motion import motion_of
from harstream_models.head.statistics import ClassStatistics
from harstream_models.model import DETECTORS, Floats, ModelMetadata
from harstream_models.recipe import Recipe
from harstream_models.settings import Knobs
from harstream_models.upgrade import is_outdated

NOT_FINITE = "the model gives no answer on this signal"


@dataclass(frozen=True, eq=False)
class LoadedModel:
    """One version of a model, in memory. Version 0 has been taught nothing, and only detects motion."""

    number: int
    recipe: Recipe
    metadata: ModelMetadata | None = None
    classifier: Classifier | None = None
    warning: str | None = None
    # Why the model cannot answer at all. `number` is then never 0, so that no lesson takes it for a new model.
    fault: str | None = None

    @classmethod
    def of(cls, number: int, classifier: Classifier, warning: str | None = None) -> "LoadedModel":
        return cls(number, classifier.metadata.recipe, classifier.metadata, classifier, warning)

    @property
    def labels(self) -> tuple[str, ...]:
        """The activities."""
        return self.metadata.labels if self.metadata else ()

    @property
    def events(self) -> tuple[str, ...]:
        return self.metadata.events if self.metadata else ()

    @property
    def all_labels(self) -> tuple[str, ...]:
        return self.labels + self.events

    @property
    def knobs(self) -> Mapping[str, Knobs]:
        return self.metadata.knobs if self.metadata else {}

    @property
    def detectors(self) -> Detectors | None:
        return self.classifier.detectors if self.classifier and self.events else None

    def room_changes(self, windows: Floats) -> Sequence[float | None]:
        room = self.classifier.room if self.classifier else None
        return list(room.changes(windows).tolist()) if room else [None] * len(windows)

    def classify(self, windows: Floats, channels: tuple[str, ...]) -> Verdicts:
        if self.classifier:
            return self.classifier.classify(windows)
        count = len(windows)
        return Verdicts(
            probabilities=np.empty((count, 0), np.float32),
            known=np.zeros(count, bool),
            motion=motion_of(self.recipe, channels).level(windows),
            novelty=np.full(count, np.inf, np.float32),
        )


def load_classifier(bundle: Bundle, *, patient: bool = False) -> Classifier:
    """A classifier that has run once, because the first run allocates and is slow. Recordings want it `patient`."""
    rest = bundle.only(bundle.files.keys() - {MEMORY, EVENT_STATISTICS, EVENT_DETECTORS})
    version = bundle.only({*SERVING, BEARINGS, ROOM, EVENT_DETECTORS}).stored()
    if is_outdated(version.arrays["head"]):
        version = rest.version()
    metadata, arrays = version.metadata, version.arrays
    classifier = MarginalisingClassifier(
        metadata, version.graph, arrays["head"], lambda: rest.version().arrays, arrays.get("room"), patient=patient
    )
    classifier.bearings = version.arrays.get("bearings", {}).get("vectors")
    if metadata.events:
        classifier.detectors = Detectors.from_part(arrays[DETECTORS], metadata)
    if not patient and metadata.labels and metadata.recipe.sensor.physical and TAUGHT in bundle.files:
        classifier.space = classifier.feature_space(ClassStatistics.from_parts(rest.version().arrays))
    classifier.classify(np.zeros((1, metadata.recipe.window_samples, len(metadata.channels)), np.float32))
    return classifier


class Answer(NamedTuple):
    """What a model says of one window, before smoothing."""

    model: LoadedModel
    window: Window  # Its values have been overwritten by now.
    time: float  # For the messages about this window.
    probabilities: list[float]
    novelty: float  # At most 1 for a known window.
    motion: float  # 1 is the edge of stillness.
    room_change: float | None = None  # Above 1 in a changed room. None if the model does not know its room.
    features: Floats | None = None  # As in `Verdicts`.

    @property
    def moving(self) -> bool:
        """As the model was taught to see it, whatever a stream's sensitivity is."""
        return self.motion > 1


Reply = Callable[[Answer | str], None]  # The text says why the model failed on the window, as an imported one may.


class Batcher:
    """Gathers windows, of any number of pipelines, until the batch is full or `flush` is called."""

    def __init__(self, schedule: Callable[[Callable[[], None]], object] | None = None) -> None:
        """`schedule` is given `flush` whenever a batch begins, and should call it soon."""
        self._schedule = schedule
        self._model: LoadedModel | None = None
        self._channels: tuple[str, ...] = ()
        self._inputs = np.empty((0, 0, 0), np.float32)
        self._waiting: list[tuple[Window, float, Reply]] = []

    def add(self, model: LoadedModel, channels: tuple[str, ...], window: Window, time: float, reply: Reply) -> None:
        if model is not self._model or (channels is not self._channels and channels != self._channels):
            self.flush()
            self._model, self._channels = model, channels
            self._inputs = np.empty((batch_size(window.values.size), *window.values.shape), np.float32)
        self._inputs[len(self._waiting)] = window.values
        self._waiting.append((window, time, reply))
        if len(self._waiting) == len(self._inputs):
            self.flush()
        elif len(self._waiting) == 1 and self._schedule:
            self._schedule(self.flush)

    def flush(self) -> None:
        waiting, model, self._waiting = self._waiting, self._model, []
        if not (waiting and model):
            return
        answers = answered(model, self._channels, self._inputs[: len(waiting)], waiting)
        for (_, _, reply), answer in zip(waiting, answers, strict=True):
            reply(answer)


def answered(
    model: LoadedModel, channels: tuple[str, ...], inputs: Floats, about: Sequence[tuple[Window, float, object]]
) -> list[Answer | str]:
    """For each of the inputs, whose window and time lead its entry in `about`."""
    changes = model.room_changes(inputs)  # Classifying zeroes an absent source's channels, so this comes first.
    try:
        verdicts = model.classify(inputs, channels)
    except ModelError as error:
        return [str(error)] * len(inputs)
    columns = verdicts.probabilities.tolist(), verdicts.novelty.tolist(), verdicts.motion.tolist(), changes
    rows = zip(*columns, [None] * len(inputs) if verdicts.features is None else verdicts.features, strict=True)
    return [
        Answer(model, window, time, *row) if math.isfinite(sum(row[0])) else NOT_FINITE
        for (window, time, _), row in zip(about, rows, strict=True)
    ]
