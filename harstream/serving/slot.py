"""The hot-swappable place of one model."""

import logging
from dataclasses import dataclass

import numpy as np

from harstream.messages import JobStatus, ModelState
from harstream.store.bundle import MEMORY, SERVING, Bundle
from harstream.store.writer import ModelWriter
from harstream_models.absence import ForgivingClassifier
from harstream_models.classifier import Classifier, Verdicts, moving
from harstream_models.recipe import Recipe
from harstream_models.version import Card, Floats

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Served:
    """All that answers a window. Version 0 is a model that has been taught nothing."""

    number: int
    recipe: Recipe
    card: Card | None = None
    classifier: Classifier | None = None
    warning: str | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        return self.card.labels if self.card else ()

    def classify(self, windows: Floats, channels: tuple[str, ...]) -> Verdicts:
        if self.classifier:
            return self.classifier.classify(windows)
        count = len(windows)
        return Verdicts(
            probabilities=np.empty((count, 0), np.float32),
            known=np.zeros(count, bool),
            moving=moving(windows, self.recipe, channels),
            novelty=np.full(count, np.inf, np.float32),
        )


def warmed(bundle: Bundle, *, patient: bool = False) -> Classifier:
    """A classifier that has run once, because the first run allocates and is slow."""
    rest = Bundle(bundle.manifest, {name: content for name, content in bundle.files.items() if name != MEMORY})
    version = Bundle(bundle.manifest, {name: bundle.files[name] for name in SERVING}).version()
    card = version.card
    classifier = ForgivingClassifier(
        card, version.graph, version.arrays["head"], lambda: rest.version().arrays, patient=patient
    )
    classifier.classify(np.zeros((1, card.recipe.window_samples, len(card.channels)), np.float32))
    return classifier


class Slot:
    """`current` is replaced whole, and a window reads it once. That is all that a swap needs."""

    def __init__(self, writer: ModelWriter, recipe: Recipe | None) -> None:
        self.name, self.writer = writer.path.name, writer
        if recipe and not writer.index().versions:
            self.current = Served(0, recipe)
        else:
            number, bundle, warning = writer.required()
            self.swap(number, bundle.manifest.card, warmed(bundle), warning)
            if warning:
                log.error("%s", warning)

    def swap(self, number: int, card: Card, classifier: Classifier, warning: str | None = None) -> None:
        self.current = Served(number, card.recipe, card, classifier, warning)

    def start_from(self, recipe: Recipe) -> None:
        """A model that has been taught nothing follows its configured recipe."""
        if not self.current.number and recipe != self.current.recipe:
            self.current = Served(0, recipe)

    def state(self, job: JobStatus | None = None) -> ModelState:
        served = self.current
        return ModelState(model=self.name, version=served.number, labels=served.labels, warning=served.warning, job=job)
