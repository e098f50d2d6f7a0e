"""The hot-swappable place of one model."""

import logging
import math
from pathlib import Path

from harstream.errors import Code, HarstreamError, explained
from harstream.pipeline.inference import LoadedModel, load_classifier
from harstream.protocol.messages import JobStatus, ModelState, Shortest
from harstream.store.writer import ModelWriter
from harstream_models.classifier import Classifier
from harstream_models.model import ModelMetadata
from harstream_models.recipe import WINDOWS_TO_ADAPT, WINDOWS_TO_LEARN, Recipe, load_recipe

log = logging.getLogger(__name__)

UNREADABLE = -1  # The version number of a model whose folder cannot be read.


class Slot:
    """A swap replaces `current` whole, and a window reads it once, so each window is answered by one version."""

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

    @property
    def outdated(self) -> bool:
        """Whether a reload should read the folder again: it was damaged, or has been replaced."""
        return bool(self.current.warning or (self._writer and self._writer.replaced))

    def load(self, recipe: Recipe | None) -> LoadedModel:
        """What the folder holds now. It is locked anew, because a restore may have replaced the folder itself."""
        self.close()
        number, manifest = UNREADABLE, None
        try:
            self._writer = writer = ModelWriter(self.path, self._keep)
            index = writer.index()
            if recipe and not (index.versions or index.damaged):
                return LoadedModel(0, recipe)
            number, manifest = index.current or UNREADABLE, writer.manifest(index.current)
            number, bundle, warning = writer.required()
            model = LoadedModel.of(number, load_classifier(bundle), warning)
        except Exception as error:  # Whatever is wrong with one model must not stop the others.
            cause = explained(error) or HarstreamError("failed", repr(error))
            self.fault_code = cause.code
            cure = "`import` needs no restart, and a restore needs a reload" if self.locked else "then reload"
            fault = f"the model {self.name} cannot be served: {cause}; {cure}"
            recipe = manifest.metadata.recipe if manifest else recipe or load_recipe("imu")  # It is never used.
            model = LoadedModel(number, recipe, warning=fault, fault=fault)
        if model.warning:
            log.error("%s", model.warning)
        return model

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.close()

    def swap(self, number: int, metadata: ModelMetadata, classifier: Classifier, warning: str | None = None) -> None:
        self.current = LoadedModel(number, metadata.recipe, metadata, classifier, warning)
        if warning:
            log.error("%s", warning)

    def start_from(self, recipe: Recipe) -> None:
        """A model that has been taught nothing follows its configured recipe."""
        if not self.current.number and recipe != self.current.recipe:
            self.current = LoadedModel(0, recipe)

    def state(self, job: JobStatus | None = None) -> ModelState:
        model = self.current
        version = 0 if model.fault else model.number
        return ModelState(
            model=self.name,
            version=version,
            labels=model.labels,
            events=model.events,
            knobs=dict(model.knobs),
            counter_examples=bool(model.metadata and model.metadata.counter_examples),
            shortest=_shortest(model.recipe),
            warning=model.warning,
            job=job,
        )


def _shortest(recipe: Recipe) -> Shortest:
    """Half a window more than the gate demands, because the edges of a capture are lost."""
    learn, adapt = (math.ceil((windows + 0.5) * recipe.window_s) for windows in (WINDOWS_TO_LEARN, WINDOWS_TO_ADAPT))
    return Shortest(learn, adapt, recipe.sensor.unit)
