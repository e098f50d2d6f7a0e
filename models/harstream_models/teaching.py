"""A lesson in, a version and a report out. Nothing here writes to disk."""

import importlib
import importlib.util
from types import ModuleType
from typing import NamedTuple

import msgspec
import numpy as np

from harstream_models import gate
from harstream_models.editing import position_of
from harstream_models.errors import ModelError
from harstream_models.examples import Examples, Features, choose
from harstream_models.knowledge import Knowledge
from harstream_models.lesson import Lesson
from harstream_models.methods import Step
from harstream_models.networks import network_row
from harstream_models.recipe import Recipe
from harstream_models.report import Outcome, Progress, Report
from harstream_models.runtime import Extractor
from harstream_models.version import Card, Version, check_label


class Method(NamedTuple):
    module: str  # In methods/. It has a function for each of its commands.
    commands: tuple[str, ...]
    needs_torch: bool = True


METHODS = {
    "supervised": Method("consense", ("train",)),
    "consense": Method("consense", ("learn",)),
    "closed-form": Method("closed_form", ("learn",), needs_torch=False),
}
GET_TORCH = "install it with `pip install 'harstream[learn]'`"


def _quiet(_: float) -> None:
    pass


def train(lesson: Lesson, recipe: Recipe, *, method: str = "supervised", progress: Progress = _quiet) -> Outcome:
    """A first version."""
    module = _load(method, "train")
    card = Card(recipe=recipe, channels=lesson.channels, labels=(), method=method)
    if not (examples := _examples(lesson, card)):
        return _nothing_usable(recipe, method)
    step = module.train(examples, lambda share: progress(0.9 * share))
    return _conclude(card, {}, examples, step, Knowledge.with_lesson, method, progress)


def learn(
    base: Version, lesson: Lesson, *, method: str | None = None, force: bool = False, progress: Progress = _quiet
) -> Outcome:
    """Adds the lesson's labels to `base`, or improves those that it knows. Without `force`, a lesson whose signal
    is at fault is rejected before any training."""
    method, notes = (method, []) if method else _default_method(base.card)
    module = _load(method, "learn")
    if not (examples := _examples(lesson, base.card)):
        return _nothing_usable(base.card.recipe, method)
    if not force and gate.faults(examples):
        module = _load("closed-form", "learn")
    step = module.learn(base, examples, lambda share: progress(0.9 * share))
    step.notes.extend(notes)
    return _conclude(base.card, base.arrays, examples, step, Knowledge.with_lesson, method, progress)


def adapt(base: Version, lesson: Lesson, *, force: bool = False, progress: Progress = _quiet) -> Outcome:
    """Fits known labels to a new person or placement, in closed form."""
    for label in lesson.labels:
        position_of(label, base.card)
    if not (examples := _examples(lesson, base.card)):
        return _nothing_usable(base.card.recipe, "adapt")
    step = _load("closed-form", "learn").learn(base, examples, progress)
    return _conclude(base.card, base.arrays, examples, step, Knowledge.with_adaptation, "adapt", progress)


def prepare(card: Card | None, method: str | None) -> None:
    """The slow imports and warm-up, for while the user is still demonstrating. No card means a first version."""
    command = "learn" if card else "train"
    module = _load(method or (_default_method(card)[0] if card else "supervised"), command)
    if warm_up := getattr(module, "warm_up", None):
        warm_up(card)


def _default_method(card: Card) -> tuple[str, list[str]]:
    if card.method in METHODS and "learn" in METHODS[card.method].commands:
        return card.method, []
    if card.method != "supervised" or not network_row(card.recipe).has_attention:
        return "closed-form", ["The network has no attention to extend, so only the closed-form head learned."]
    if not importlib.util.find_spec("torch"):
        return "closed-form", [f"Only the closed-form head learned, because torch is missing; {GET_TORCH}."]
    return "consense", []


def _load(method: str, command: str) -> ModuleType:
    offered = [name for name, row in METHODS.items() if command in row.commands]
    if method not in offered:
        raise ModelError(f"`{command}` has no method '{method}'; choose from {', '.join(offered)}")
    if METHODS[method].needs_torch and not importlib.util.find_spec("torch"):
        raise ModelError(f"the method '{method}' needs torch; {GET_TORCH}")
    return importlib.import_module(f"harstream_models.methods.{METHODS[method].module}")


def _examples(lesson: Lesson, card: Card) -> Examples:
    if lesson.channels != card.channels:
        raise ModelError(f"the lesson has {', '.join(lesson.channels)}, but the model has {', '.join(card.channels)}")
    for take in lesson.takes:
        check_label(take.label)
        if not np.isfinite(take.signal.sum(dtype=float)):
            raise ModelError(f"a recording of '{take.label}' holds values that are not finite numbers")
    return choose(lesson, card.recipe, card.labels)


def _nothing_usable(recipe: Recipe, method: str) -> Outcome:
    unit = "rows" if recipe.kind == "table" else "s"
    reason = f"the lesson has no unbroken {recipe.window_s / 2:g} {unit} of data; check the sensor, and show more"
    return Outcome(None, Report(accepted=False, method=method, reasons=[reason]))


def _conclude(
    card: Card,
    parts: dict[str, dict[str, np.ndarray]],
    examples: Examples,
    step: Step,
    update: gate.Update,
    method: str,
    progress: Progress,
) -> Outcome:
    features = step.features or Features.of(examples, Extractor(step.graph))
    old = step.knowledge or Knowledge.empty(np.zeros(features.plain.shape[1]))
    knowledge, estimates, reasons = gate.assess(old, features, update)
    card = msgspec.structs.replace(card, labels=examples.labels)
    version = Version(card, step.graph, parts | step.parts | knowledge.parts(card.recipe))
    skipped = [label for label in examples.lesson.labels if label not in examples.labels]
    notes = step.notes + [f"'{label}' was left out: it has less than half a window of data." for label in skipped]
    progress(1.0)
    report = Report(
        accepted=not reasons, method=method, reasons=reasons, notes=notes, estimates=estimates, windows=len(examples)
    )
    return Outcome(version, report)
