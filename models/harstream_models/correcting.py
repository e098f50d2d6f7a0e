"""A correction in, a model and a report out. It is in closed form and leaves the graph alone, so it takes a moment.

A correction is short and contradicts the model by its nature. So the gate's rules on length and resemblance do not
apply to it, while those on a stuck sensor and on harm do.
"""

from dataclasses import replace

from msgspec import structs

from harstream_models import UNKNOWN, teaching
from harstream_models.classifier import GraphRunner
from harstream_models.events import corrections as false_events
from harstream_models.events import lessons as events
from harstream_models.events.scenes import Mark, Scene
from harstream_models.events.spotting import Candidate
from harstream_models.head.statistics import ClassStatistics
from harstream_models.model import Model
from harstream_models.plugins import CLOSED_FORM
from harstream_models.recipe import Recipe
from harstream_models.report import Outcome, Report
from harstream_models.training import corrections, gate
from harstream_models.training.dataset import Lesson, choose
from harstream_models.training.feature_set import FeatureSet

LATEST_S = 2  # An event's signal ends at most this long after the event is certain.
STILL_FIRES = "Such events are rarer now, but this one would still fire. If it recurs, `tune` a lower sensitivity."
ALREADY = "the model does not make that mistake on this signal, so there is nothing to correct"


def correct(base: Model, lesson: Lesson, subject: str) -> Outcome:
    """The lesson has one label. The `subject` is an "episode", the "event" at its end, or a "span" with both."""
    labels = (*lesson.events, *lesson.labels)
    if not labels:
        return _too_short(base.metadata.recipe)
    # An event may have fired under an earlier version, and only nearly do so now. It is evidence all the same.
    label, found = labels[0], _fired(base, lesson, subject, nearly=subject == "event")
    if lesson.events:
        return _with_demonstration(base, lesson, found if subject == "event" else [])
    outcome = _outcome(base)
    if subject != "event" and (base.metadata.labels or label != UNKNOWN):
        outcome = _with_activity(base, Lesson(lesson.channels, lesson.takes), label)
    if found and outcome.model:
        if label == UNKNOWN and outcome.report.reasons:  # The seconds around a false event hold a true activity.
            outcome = _outcome(base)
        assert outcome.model
        model, report = false_events.with_mistakes(outcome.model, found, label), outcome.report
        if _fired(model, lesson, subject):
            report = structs.replace(report, notes=[*report.notes, STILL_FIRES])
        outcome = _judged(Outcome(model, report), base)
    if outcome.model is base:
        return _outcome(None, [ALREADY])
    if outcome.model and label == UNKNOWN:
        metadata = structs.replace(outcome.model.metadata, counter_examples=True)
        outcome = replace(outcome, model=replace(outcome.model, metadata=metadata))
    return outcome


def begin(recipe: Recipe, lesson: Lesson) -> Outcome:
    """The first version of a model that has not been taught yet."""
    if not (lesson.events or lesson.labels):
        return _too_short(recipe)
    outcome = teaching.train(lesson, recipe, method=CLOSED_FORM)
    if lesson.events:
        return outcome
    if faults := gate.faults(choose(lesson, recipe), 0):
        return _outcome(None, [fault.reason for fault in faults])
    return _outcome(outcome.model, notes=[_new(lesson.labels[0])])


def _too_short(recipe: Recipe) -> Outcome:
    least = f"{recipe.window_s / 2:g} {recipe.sensor.unit}"
    return _outcome(None, [f"that time holds no unbroken {least} of signal; correct a longer one"])


def _outcome(model: Model | None, reasons: list[str] | None = None, notes: list[str] | None = None) -> Outcome:
    return Outcome(model, Report(accepted=not reasons, method=CLOSED_FORM, reasons=reasons or [], notes=notes or []))


def _fired(base: Model, lesson: Lesson, subject: str, *, nearly: bool = False) -> list[tuple[Scene, Candidate]]:
    """The events that the correction is about."""
    if subject == "episode" or not base.metadata.events:
        return []
    found = [(scene, one) for scene in lesson.scenes for one in false_events.fired(base, scene, nearly=nearly)]
    if subject == "span" or not found:
        return found
    last = lesson.scenes[-1]
    end = len(last.values) / base.metadata.recipe.rate_hz
    return [(scene, one) for scene, one in found if scene is last and end - LATEST_S < one.due < end + 0.1][-1:]


def _with_demonstration(base: Model, lesson: Lesson, found: list[tuple[Scene, Candidate]]) -> Outcome:
    """The movement that fired, or else the strongest, is a demonstration of the lesson's event."""
    scenes, rate_hz = lesson.scenes, base.metadata.recipe.rate_hz
    for scene, one in found:
        start, end = (round((one.time + side * max(1, one.duration_s)) * rate_hz) for side in (-1, 1))
        scenes = [Scene(scene.values, [Mark(max(0, start), min(end, len(scene.values)), lesson.events[0])])]
    outcome = events.with_scenes(_outcome(base), scenes, lesson.events)
    return _judged(outcome, base)


def _judged(outcome: Outcome, base: Model) -> Outcome:
    """With the harm to events among its reasons."""
    if not (outcome.model and base.metadata.events):
        return outcome
    losses = false_events.losses(base, outcome.model)
    reasons = [_harm(label) for label, share in losses.items() if share > gate.MOST_HARM]
    report = outcome.report
    accepted = report.accepted and not reasons
    return Outcome(outcome.model, structs.replace(report, accepted=accepted, reasons=report.reasons + reasons))


def _with_activity(base: Model, lesson: Lesson, label: str) -> Outcome:
    metadata, recipe, old = base.metadata, base.metadata.recipe, ClassStatistics.from_parts(base.arrays)
    examples = choose(lesson, recipe, () if label == UNKNOWN else metadata.labels)
    if faults := gate.faults(examples, 0):
        return _outcome(None, [fault.reason for fault in faults])
    if label not in (UNKNOWN, *metadata.labels):
        model = teaching.learn(base, lesson, method=CLOSED_FORM).model
        assert model
        head = ClassStatistics.from_parts(model.arrays).head(recipe)
        harmed = corrections.HarmCheck(old, recipe).harmed(head, taken=head.means[-1])
        return _outcome(model, [] if harmed is None else [_harm(metadata.labels[harmed])], [_new(label)])
    features = FeatureSet.of(examples, extract := GraphRunner(base.graph))
    if label == UNKNOWN:
        amendment = corrections.as_nothing(old, features)
    else:
        amendment = corrections.as_label(old, features, metadata.labels.index(label))
    if amendment is None:
        return _outcome(base)
    new, right, harmed = amendment
    model = Model(metadata, base.graph, base.arrays | new.parts(recipe))
    if label != UNKNOWN and gate.at_rest(examples, old, extract, metadata.labels.index(label)):
        return _outcome(model, [f"nothing moved in that time, unlike when '{label}' was taught; check the time"])
    if harmed is not None:
        return _outcome(model, [_harm(metadata.labels[harmed])])
    return _outcome(model, notes=[f"{right:.0%} of that signal is now answered as '{label}'."])


def _new(label: str) -> str:
    return f"'{label}' is new, and one moment teaches little of it; correct it again, or `learn` it."


def _harm(label: str) -> str:
    cure = "if it is right, show both in one lesson"
    return f"this correction would cost '{label}' too much; check its label and its time; {cure}"
