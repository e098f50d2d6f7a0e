"""A lesson in, a version and a report out. Nothing here writes to disk."""

from functools import partial

import msgspec
import numpy as np

from harstream_models import gate, methods
from harstream_models.editing import position_of
from harstream_models.errors import ModelError
from harstream_models.examples import Examples, Features, choose
from harstream_models.knowledge import Knowledge
from harstream_models.lesson import Lesson
from harstream_models.methods import METHODS, Step
from harstream_models.recipe import Recipe
from harstream_models.report import Outcome, Progress, Report
from harstream_models.runtime import Extractor
from harstream_models.version import Arrays, Card, Version, check_label

__all__ = ["METHODS", "adapt", "learn", "prepare", "train"]

WIDEST_RANGE = 1e15  # Of one channel. Squares of much more overflow.


def _quiet(_: float) -> None:
    pass


def train(
    lesson: Lesson,
    recipe: Recipe,
    *,
    method: str = "supervised",
    pretrained: Version | None = None,
    progress: Progress = _quiet,
) -> Outcome:
    """A first version, from nothing or from the result of the method's unlabelled stage."""
    module = methods.load(method, "finish" if pretrained else "train", recipe)
    card = Card(recipe=recipe, channels=lesson.channels, labels=(), method=method)
    if not (examples := _examples(lesson, card)):
        return _nothing_usable(recipe, method)
    start = partial(module.finish, pretrained) if pretrained else module.train
    step = start(examples, lambda share: progress(0.9 * share))
    return _conclude(card, {}, examples, step, method, progress)


def learn(
    base: Version, lesson: Lesson, *, method: str | None = None, force: bool = False, progress: Progress = _quiet
) -> Outcome:
    """Adds the lesson's labels to `base`, or improves those that it knows. Without `force`, a lesson whose signal
    is at fault is rejected before any training."""
    method, notes = (method, []) if method else methods.default_for(base.card)
    module = methods.load(method, "learn")
    if not (examples := _examples(lesson, base.card)):
        return _nothing_usable(base.card.recipe, method)
    if not force and gate.faults(examples, gate.WINDOWS_TO_LEARN):
        module = methods.load("closed-form", "learn")
    step = module.learn(base, examples, lambda share: progress(0.9 * share))
    step.notes.extend(notes)
    return _conclude(base.card, base.arrays, examples, step, method, progress)


def adapt(base: Version, lesson: Lesson, *, force: bool = False, progress: Progress = _quiet) -> Outcome:
    """Fits known labels to a new person or placement, in closed form."""
    for label in lesson.labels:
        position_of(label, base.card)
    if not (examples := _examples(lesson, base.card)):
        return _nothing_usable(base.card.recipe, "adapt")
    step = methods.load("closed-form", "learn").learn(base, examples, progress)
    return _conclude(base.card, base.arrays, examples, step, "adapt", progress)


def prepare(card: Card | None, method: str | None) -> None:
    """The slow imports and warm-up, for while the user is still demonstrating. No card means a first version."""
    command = "learn" if card else "train"
    module = methods.load(method or (methods.default_for(card)[0] if card else "supervised"), command)
    if warm_up := getattr(module, "warm_up", None):
        warm_up(card)


def _examples(lesson: Lesson, card: Card) -> Examples:
    if lesson.channels != card.channels:
        raise ModelError(f"the lesson has {', '.join(lesson.channels)}, but the model has {', '.join(card.channels)}")
    for take in lesson.takes:
        check_label(take.label)
        if len(take.signal) and not np.ptp(take.signal, axis=0).max() < WIDEST_RANGE:
            raise ModelError(
                f"a recording of '{take.label}' holds values that are not finite, or far beyond a sensor's"
            )
    return choose(lesson, card.recipe, card.labels)


def _nothing_usable(recipe: Recipe, method: str) -> Outcome:
    least = f"{recipe.window_s / 2:g} {recipe.unit}"
    reason = f"the lesson has no unbroken {least} of data; check that the sensor is sending, then teach it again"
    return Outcome(None, Report(accepted=False, method=method, reasons=[reason]))


def _conclude(
    card: Card,
    parts: dict[str, Arrays],
    examples: Examples,
    step: Step,
    method: str,
    progress: Progress,
) -> Outcome:
    extract = Extractor(step.graph)
    features = step.features or Features.of(examples, extract)
    old = step.knowledge or Knowledge.empty(np.zeros(features.plain.shape[1]))
    adapting = method == "adapt"
    judged = gate.assess(old, features, Knowledge.with_adaptation if adapting else Knowledge.with_lesson, extract)
    faults = gate.faults(examples, gate.WINDOWS_TO_ADAPT if adapting else gate.WINDOWS_TO_LEARN)
    reasons = faults or judged.reasons or step.reasons
    card = msgspec.structs.replace(card, labels=examples.labels)
    version = Version(card, step.graph, parts | step.parts | judged.knowledge.parts(card.recipe))
    skipped = [label for label in examples.lesson.labels if label not in examples.labels]
    notes = step.notes + [f"'{label}' was left out: it has less than half a window of data." for label in skipped]
    progress(1.0)
    report = Report(
        accepted=not reasons,
        method=method,
        reasons=reasons,
        notes=notes if reasons else notes + judged.notes,
        estimates=judged.estimates,
        windows=len(examples),
        figures=step.figures,
    )
    return Outcome(version, report)
