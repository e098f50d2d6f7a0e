"""The hot-swappable place of one model."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harstream.errors import Code, HarstreamError, explained
from harstream.protocol.messages import JobStatus, ModelState
from harstream.store.bundle import MEMORY, SERVING, Bundle
from harstream.store.writer import ModelWriter
from harstream_models.classifier import Classifier, MarginalisingClassifier, Verdicts
from harstream_models.features.motion import moving
from harstream_models.model import Floats, ModelMetadata
from harstream_models.recipe import Recipe, load_recipe

log = logging.getLogger(__name__)

UNREADABLE = -1  # For the version of a folder that does not tell it.


@dataclass(frozen=True, eq=False)
class Served:
    """All that answers a window. Version 0 is a model that has been taught nothing."""

    number: int
    recipe: Recipe
    metadata: ModelMetadata | None = None
    classifier: Classifier | None = None
    warning: str | None = None
    # Why nothing can be served. `number` is then never 0, so that no lesson takes the model for a new one.
    fault: str | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        return self.metadata.labels if self.metadata else ()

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
    metadata = version.metadata
    classifier = MarginalisingClassifier(
        metadata, version.graph, version.arrays["head"], lambda: rest.version().arrays, patient=patient
    )
    classifier.classify(np.zeros((1, metadata.recipe.window_samples, len(metadata.channels)), np.float32))
    return classifier


class Slot:
    """`current` is replaced whole, and a window reads it once. That is all that a swap needs."""

    def __init__(self, path: Path, keep: int | None, recipe: Recipe | None) -> None:
        """A folder that cannot be served raises nothing: `current.fault` says why."""
        self.name, self.path, self._keep = path.name, path, keep
        self._writer: ModelWriter | None = None
        self.fault_code: Code = "busy"
        self.current = self.load(recipe)

    @property
    def writer(self) -> ModelWriter:
        if self._writer is None:
            raise HarstreamError(self.fault_code, self.current.fault or f"{self.path} is being loaded; try again")
        return self._writer

    @property
    def locked(self) -> bool:
        return self._writer is not None

    def load(self, recipe: Recipe | None) -> Served:
        """What the folder holds now. It is locked anew, because a restore may have replaced the folder itself."""
        self.close()
        number, manifest = UNREADABLE, None
        try:
            self._writer = writer = ModelWriter(self.path, self._keep)
            index = writer.index()
            if recipe and not (index.versions or index.damaged):
                return Served(0, recipe)
            number, manifest = index.current or UNREADABLE, writer.manifest(index.current)
            number, bundle, warning = writer.required()
            served = Served(number, bundle.manifest.metadata.recipe, bundle.manifest.metadata, warmed(bundle), warning)
        except Exception as error:  # Whatever is wrong with one model must not stop the others.
            cause = explained(error) or HarstreamError("failed", repr(error))
            self.fault_code = cause.code
            cure = "`import` needs no restart, and a restore needs a reload" if self.locked else "then reload"
            fault = f"the model {self.name} cannot be served: {cause}; {cure}"
            recipe = manifest.metadata.recipe if manifest else recipe or load_recipe("imu")  # No window is cut by it.
            served = Served(number, recipe, warning=fault, fault=fault)
        if served.warning:
            log.error("%s", served.warning)
        return served

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.close()

    def swap(self, number: int, metadata: ModelMetadata, classifier: Classifier) -> None:
        self.current = Served(number, metadata.recipe, metadata, classifier)

    def start_from(self, recipe: Recipe) -> None:
        """A model that has been taught nothing follows its configured recipe."""
        if not self.current.number and recipe != self.current.recipe:
            self.current = Served(0, recipe)

    def state(self, job: JobStatus | None = None) -> ModelState:
        served = self.current
        version = 0 if served.fault else served.number
        return ModelState(model=self.name, version=version, labels=served.labels, warning=served.warning, job=job)
