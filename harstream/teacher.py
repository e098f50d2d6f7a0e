"""Recordings in, the files of a new version out. It is the one way in which a model learns, or is tuned."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from msgspec import structs

from harstream import names
from harstream.datasets.lessons import read_lesson
from harstream.datasets.recordings import Recording, csi_senders
from harstream.protocol.requests import Correction
from harstream.store.bundle import Bundle, new_version
from harstream_adapters import SourceSettings
from harstream_models import correcting, methods, naming, teaching
from harstream_models.model import Arrays, Model
from harstream_models.recipe import Recipe
from harstream_models.recurring import Cluster
from harstream_models.report import Progress, Report, stage

READING_SHARE = 0.2  # Of a lesson's progress.

Command = Literal["train", "learn", "adapt", "correct"]


class Taught(NamedTuple):
    bundle: Bundle | None  # None if nothing changed. The report says why.
    report: Report
    omissions: list[str]  # The notes in the report that tell of data left out.


def teach(
    command: Command,
    base: Bundle | Recipe,
    recordings: Sequence[Recording],
    settings: SourceSettings,
    *,
    method: str | None = None,
    force: bool = False,
    unlabelled: Sequence[Recording] = (),
    pretrained: Model | None = None,
    parts: dict[str, Arrays] | None = None,
    correction: Correction | None = None,
    progress: Progress = lambda _share: None,
) -> Taught:
    """A recipe as `base` starts a new model. `parts` are stored with the model."""
    model = base.version() if isinstance(base, Bundle) else None
    recipe = base.manifest.metadata.recipe if isinstance(base, Bundle) else base
    start, senders = model or pretrained, list(model.metadata.senders if model else ())
    reading, training = stage(progress, 0, READING_SHARE), stage(progress, READING_SHARE, 1)
    lesson, notes = read_lesson(
        [*recordings, *unlabelled], start.metadata if start else recipe, settings, reading, senders.append
    )
    if correction:  # The reader's advice is about files and window lengths, neither of which a correction chooses.
        notes = []
    if model is None and correction:
        outcome = correcting.begin(recipe, lesson)
    elif model is None:
        method = methods.for_first_lesson(method) if command == "learn" else method
        outcome = teaching.train(lesson, recipe, method=method, pretrained=pretrained, progress=training)
    elif correction:
        outcome = correcting.correct(model, lesson, correction.subject)
    elif command == "learn":
        outcome = teaching.learn(model, lesson, method=method, force=force, progress=training)
    else:
        outcome = teaching.adapt(model, lesson, force=force, progress=training)
    report = structs.replace(outcome.report, notes=notes + outcome.report.notes)
    if outcome.model is None or not (report.accepted or force or command == "train"):
        return Taught(None, report, notes)
    metadata = structs.replace(outcome.model.metadata, senders=csi_senders(*senders))
    model = replace(outcome.model, metadata=metadata, arrays=outcome.model.arrays | (parts or {}))
    bundle = new_version(model, command, base.manifest.lineage if isinstance(base, Bundle) else {})
    shown = {one.label for one in report.estimates if one.taught} | {one.label for one in report.events}
    shown |= {*lesson.labels} if correction else set()
    return Taught(_with_taught(bundle, shown), report, notes)


def named(base: Bundle, cluster: Cluster, label: str, *, force: bool = False) -> Taught:
    """Teaches a suggestion. The label `unknown` dismisses it."""
    label = names.answer(label, base.manifest.metadata.all_labels)
    outcome = naming.name(base.version(), cluster, label)
    if not (outcome.model and (outcome.report.accepted or force)):
        return Taught(None, outcome.report, [])
    bundle = new_version(outcome.model, "suggestion", base.manifest.lineage)
    return Taught(_with_taught(bundle, [label]), outcome.report, [])


def tuned(base: Bundle, label: str, sensitivity: int | None, cooldown_s: float | None, least_s: float | None) -> Bundle:
    """With those of a label's knobs set that are not None."""
    label = names.known_label(label, base.manifest.metadata.all_labels)
    model = teaching.tune(base.version(), label, sensitivity=sensitivity, cooldown_s=cooldown_s, least_s=least_s)
    return new_version(model, "knobs", base.manifest.lineage)


def _with_taught(bundle: Bundle, labels: Collection[str]) -> Bundle:
    taught = tuple(origin for label, origin in bundle.manifest.lineage.items() if label in labels)
    return Bundle(structs.replace(bundle.manifest, taught=taught), bundle.files)
