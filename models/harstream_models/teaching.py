"""A lesson in, a model and a report out; and the changes that need no lesson. Nothing here writes to disk."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np

from harstream_common.schema import schema_of
from harstream_common.validation import in_words
from harstream_models import NO_LABEL_YET, UNKNOWN, ModelError, methods
from harstream_models.classifier import GraphRunner
from harstream_models.drift import room_after
from harstream_models.events import lessons as events
from harstream_models.head.statistics import ClassStatistics
from harstream_models.methods import Step
from harstream_models.model import Arrays, Model, ModelMetadata, check_label, position_of
from harstream_models.plugins import CLOSED_FORM, METHODS, has_torch
from harstream_models.recipe import WINDOWS_TO_ADAPT, WINDOWS_TO_LEARN, Recipe
from harstream_models.report import Outcome, Progress, Report, stage
from harstream_models.settings import UNTURNED, Knobs
from harstream_models.training import gate
from harstream_models.training.bearings import bearings_after
from harstream_models.training.dataset import Examples, Lesson, Take, choose
from harstream_models.training.feature_set import FeatureSet
from harstream_models.training.ordinary_life import with_ordinary_life, without_ordinary_life
from harstream_models.training.pseudo_labels import Unlabelled, runs, with_pseudo_labels
from harstream_models.windows import padded

WIDEST_RANGE = 1e15  # Of one channel. Squares of much more overflow.
ROOM_WINDOWS = 32  # Of each label, for its profiles.
ADAPT = "adapt"  # Stands for the method in an adaptation's report.
ONLY_FOR_EVENTS = "This ordinary life counts only against events. Show it again once the model knows an activity."


def _quiet(_: float) -> None:
    pass


def train(
    lesson: Lesson,
    recipe: Recipe,
    *,
    method: str | None = None,
    pretrained: Model | None = None,
    progress: Progress = _quiet,
) -> Outcome:
    """A first version, from nothing or from the result of Cosmo's unlabelled stage.

    The lesson's unlabelled recordings teach the head through pseudo-labels, whatever the method.
    """
    method = "cosmo" if pretrained else method
    method, notes = (method, []) if method else methods.default_to_train(recipe, unlabelled=bool(lesson.unlabelled))
    chosen: Any = methods.load(method, "train")
    recipe.check_plugins()
    metadata = ModelMetadata(recipe=recipe, channels=lesson.channels, labels=(), method=method)
    lesson, life = _apart(lesson, metadata)
    if not (examples := _examples(lesson, metadata)):
        return _without_activities(_blank(metadata, lesson) if lesson.events else None, lesson, life, method)
    step = _run(method, partial(chosen.finish, pretrained) if pretrained else chosen.train, examples, progress)
    if lesson.unlabelled and not step.pseudo_labelled:
        step = _pseudo_labelled(step, examples)
    if recipe.features is msgspec.UNSET and (shortfall := recipe.sensor.shortfall(schema_of(lesson.channels))):
        notes.append(shortfall)
    step = replace(step, notes=step.notes + notes)
    return _completed(_conclude(metadata, {}, examples, step, method, progress), lesson, life)


def learn(
    base: Model, lesson: Lesson, *, method: str | None = None, force: bool = False, progress: Progress = _quiet
) -> Outcome:
    """Adds the lesson's labels to `base`, or improves those that it knows.

    Without `force`, a lesson whose signal is at fault is rejected before any encoder is trained.
    """
    method, notes = (method, []) if method else methods.default_to_learn(base.metadata)
    chosen = methods.load(method, "learn")
    lesson, life = _apart(lesson, base.metadata)
    if not (examples := _examples(lesson, base.metadata)):
        return _without_activities(base, lesson, life, CLOSED_FORM if life or lesson.events else method)
    faulty = not force and gate.faults(examples, WINDOWS_TO_LEARN)
    step = _run(
        method, partial((methods.load(CLOSED_FORM, "learn") if faulty else chosen).learn, base), examples, progress
    )
    if step.statistics is None:
        raise ModelError(f"the method '{method}' does not work: its step holds no statistics of the earlier lessons")
    step = replace(step, notes=step.notes + notes)
    return _completed(_conclude(base.metadata, base.arrays, examples, step, method, progress), lesson, life)


def adapt(base: Model, lesson: Lesson, *, force: bool = False, progress: Progress = _quiet) -> Outcome:
    """Fits known labels to a new person or placement, in closed form. An event gains the demonstrations."""
    lesson, life = _apart(lesson, base.metadata)
    for label in (*lesson.labels, *lesson.events):
        position_of(label, base.metadata)
    if not (examples := _examples(lesson, base.metadata)):
        return _without_activities(base, lesson, life, ADAPT)
    step = Step(base.graph, ClassStatistics.from_parts(base.arrays))
    return _completed(_conclude(base.metadata, base.arrays, examples, step, ADAPT, progress), lesson, life)


def forget(model: Model, label: str) -> Model:
    """`unknown` stands for all the counter-examples."""
    if label == UNKNOWN:
        return events.without(model, without_ordinary_life(model), label)
    gone, metadata, arrays = position_of(label, model.metadata), _relabelled(model.metadata, label, None), model.arrays
    if label in model.metadata.labels:
        kept = np.delete(np.arange(len(model.metadata.labels)), gone)
        purged = {name: _without(part, gone) for name, part in arrays.items() if "label" in part}
        arrays = arrays | purged | ClassStatistics.from_parts(arrays).for_labels(kept).parts(metadata.recipe)
    return events.without(model, Model(metadata, model.graph, arrays), label)


def rename(model: Model, old: str, new: str) -> Model:
    check_label(new)
    if new in model.metadata.all_labels:
        raise ModelError(f"the model already knows '{new}'; choose another name, or `forget` it first")
    position_of(old, model.metadata)
    return replace(model, metadata=_relabelled(model.metadata, old, new))


def tune(model: Model, label: str, **turned: float | None) -> Model:
    """Sets some of a label's `Knobs`. One that is None stays as it is."""
    position_of(label, model.metadata)
    given = {name: value for name, value in turned.items() if value is not None}
    try:
        own = msgspec.convert(msgspec.to_builtins(model.metadata.knobs.get(label, UNTURNED)) | given, Knobs)
    except msgspec.ValidationError as error:
        raise ModelError(f"a knob of '{label}' is out of range: {in_words(error)}") from None
    knobs = {name: one for name, one in (model.metadata.knobs | {label: own}).items() if one != UNTURNED}
    return replace(model, metadata=msgspec.structs.replace(model.metadata, knobs=knobs))


def prepare(metadata: ModelMetadata | None, method: str | None) -> None:
    """The slow imports and warm-up, for while the user is still demonstrating. No metadata means a first version."""
    if metadata:
        chosen = methods.load(method or methods.default_to_learn(metadata)[0], "learn")
    else:
        chosen = methods.load(
            methods.for_first_lesson(method) or ("supervised" if has_torch() else CLOSED_FORM), "train"
        )
    if warm_up := getattr(chosen, "warm_up", None):
        with METHODS.blaming(method or (metadata.method if metadata else CLOSED_FORM)):
            warm_up(metadata)


def _run(method: str, function: Callable[[Examples, Progress], Step], examples: Examples, progress: Progress) -> Step:
    with METHODS.blaming(method):
        if type(step := function(examples, stage(progress, 0, 0.9))) is not Step:
            raise TypeError(f"it gives {type(step).__name__} where a Step is due")
    return step


def _pseudo_labelled(step: Step, examples: Examples) -> Step:
    extract = GraphRunner(step.graph)
    labelled = step.features or FeatureSet.of(examples, extract)
    empty = step.statistics or ClassStatistics.empty(np.zeros(labelled.plain.shape[1]))
    unlabelled = Unlabelled.of(*runs(examples.lesson, examples.recipe, len(empty.doubt)), extract, _quiet)
    features, note = with_pseudo_labels(labelled, unlabelled, empty)
    return replace(step, features=features, notes=[*step.notes, note])


def _examples(lesson: Lesson, metadata: ModelMetadata) -> Examples:
    if lesson.channels != metadata.channels:
        raise ModelError(
            f"the lesson has {', '.join(lesson.channels)}, but the model has {', '.join(metadata.channels)}"
        )
    signals = [(take.label, take.signal) for take in lesson.takes]
    for label, signal in signals + [(scene.marks[0].label, scene.values) for scene in lesson.scenes]:
        if label != UNKNOWN:
            check_label(label)
        # The range of all channels together is far quicker to find, and nearly always settles it.
        if len(signal) and not (np.ptp(signal) < WIDEST_RANGE or np.ptp(signal, axis=0).max() < WIDEST_RANGE):
            raise ModelError(f"a recording of '{label}' holds values that are not finite, or far beyond a sensor's")
    return choose(lesson, metadata.recipe, metadata.labels)


def _apart(lesson: Lesson, metadata: ModelMetadata) -> tuple[Lesson, Examples]:
    """The lesson without its takes of ordinary life, and the examples of those."""
    life = Lesson(lesson.channels, [take for take in lesson.takes if take.label == UNKNOWN])
    rest = replace(lesson, takes=[take for take in lesson.takes if take.label != UNKNOWN])
    return rest, _examples(life, msgspec.structs.replace(metadata, labels=()))


def _relabelled(metadata: ModelMetadata, old: str, new: str | None) -> ModelMetadata:
    """With one label under a new name, or gone."""
    names = {label: name for label in metadata.all_labels if (name := new if label == old else label)}
    return msgspec.structs.replace(
        metadata,
        labels=tuple(names[label] for label in metadata.labels if label in names),
        events=tuple(names[label] for label in metadata.events if label in names),
        knobs={names[label]: knobs for label, knobs in metadata.knobs.items() if label in names},
    )


def _blank(metadata: ModelMetadata, lesson: Lesson) -> Model:
    """A model with no activity yet. The scenes calibrate the features that its activities will have."""
    recipe = metadata.recipe
    takes = [Take(UNKNOWN, padded(scene.values, recipe.window_samples), 0) for scene in lesson.scenes]
    step = methods.load(CLOSED_FORM, "train").train(choose(Lesson(lesson.channels, takes), recipe), _quiet)
    assert step.statistics
    return Model(msgspec.structs.replace(metadata, method=CLOSED_FORM), step.graph, step.statistics.parts(recipe))


def _without_activities(base: Model | None, lesson: Lesson, life: Examples, method: str) -> Outcome:
    """The outcome of a lesson that holds only events, only ordinary life, or nothing."""
    if not (life or lesson.events):
        return _nothing_usable(life.recipe, method)
    if not (base and (base.metadata.all_labels or lesson.events)):
        return Outcome(None, Report(accepted=False, method=method, reasons=[NO_LABEL_YET], windows=len(life)))
    reasons = [] if lesson.events else [fault.reason for fault in gate.faults(life, WINDOWS_TO_ADAPT)]
    return _completed(Outcome(base, Report(accepted=not reasons, method=method, reasons=reasons)), lesson, life)


def _completed(outcome: Outcome, lesson: Lesson, life: Examples) -> Outcome:
    """Once the activities have been learned: ordinary life, and then the events."""
    return events.with_scenes(_with_life(outcome, life), lesson.scenes, lesson.events)


def _with_life(outcome: Outcome, life: Examples) -> Outcome:
    if not (life and outcome.model):
        return outcome
    model, notes = outcome.model, [ONLY_FOR_EVENTS]
    if model.metadata.labels:
        model, notes = with_ordinary_life(model, life)
    report = outcome.report
    notes = report.notes + notes if report.accepted else report.notes
    return Outcome(model, msgspec.structs.replace(report, notes=notes, windows=report.windows + len(life)))


def _nothing_usable(recipe: Recipe, method: str) -> Outcome:
    least = f"{recipe.window_s / 2:g} {recipe.sensor.unit}"
    reason = f"the lesson has no unbroken {least} of data; check that the sensor is sending, then teach it again"
    return Outcome(None, Report(accepted=False, method=method, reasons=[reason]))


def _conclude(
    metadata: ModelMetadata,
    parts: dict[str, Arrays],
    examples: Examples,
    step: Step,
    method: str,
    progress: Progress,
) -> Outcome:
    extract = GraphRunner(step.graph)
    features = step.features or FeatureSet.of(examples, extract)
    old = step.statistics or ClassStatistics.empty(np.zeros(features.plain.shape[1]))
    judged = gate.assess(old, parts.get("forecast"), features, extract, step.reasons, adapting=method == ADAPT)
    known, metadata = metadata.labels, msgspec.structs.replace(metadata, labels=examples.labels)
    if old.traits.turning.any():
        parts = parts | {"bearings": bearings_after(parts.get("bearings"), examples, adapting=method == ADAPT)}
    model = Model(metadata, step.graph, parts | step.parts | judged.parts | _room(parts, examples, method))
    skipped = [label for label in examples.lesson.labels if label not in examples.labels]
    notes = step.notes + [f"'{label}' was left out: it has less than half a window of data." for label in skipped]
    added = [label for label in examples.labels if label not in known]
    takes = {label: [take.signal for take in examples.lesson.takes if take.label == label] for label in added}
    notes += events.mistaken_for_activities(metadata, takes)
    progress(1.0)
    report = Report(
        accepted=not judged.reasons,
        method=method,
        reasons=judged.reasons,
        notes=notes + judged.notes,
        estimates=judged.estimates,
        windows=len(examples),
        figures=step.figures,
        second_take=judged.second_take,
    )
    return Outcome(model, report)


def _room(parts: dict[str, Arrays], examples: Examples, method: str) -> dict[str, Arrays]:
    """The part by which drift is told, for lasting activities under CSI."""
    if examples.recipe.gesture or not examples.recipe.sensor.radio:
        return {}
    by_label = ((label, examples[examples.label == label]) for label in examples.shown.tolist())
    shown = ((label, own.sample(ROOM_WINDOWS), len(np.unique(own.take))) for label, own in by_label)
    return {"room": room_after(parts.get("room"), shown, examples.lesson.channels, adapting=method == ADAPT)}


def _without(part: Arrays, gone: int) -> Arrays:
    """A part whose rows belong to labels, such as the replay memory, less one label's rows."""
    rest = {name: array[part["label"] != gone] for name, array in part.items()}
    return rest | {"label": rest["label"] - (rest["label"] > gone)}
