"""Teaches a cluster of unknown movement, of which only statistics were kept. It is in closed form.

The cluster has come back and was unknown, so the gate's rules on length and resemblance are met. That on harm applies.
"""

from dataclasses import replace

import numpy as np
from msgspec import structs

from harstream_models import UNKNOWN, ModelError
from harstream_models.classifier import GraphRunner
from harstream_models.head.counter_examples import CounterExamples
from harstream_models.head.moments import Moments, take_rows
from harstream_models.head.open_set import OpenSetHead
from harstream_models.head.statistics import ClassStatistics
from harstream_models.model import Arrays, Floats, Model, check_label
from harstream_models.plugins import CLOSED_FORM
from harstream_models.recipe import Recipe
from harstream_models.recurring import Cluster, FeatureSpace, Summary
from harstream_models.report import Estimate, Outcome, Report
from harstream_models.training.corrections import HarmCheck
from harstream_models.training.dataset import MOST_WINDOWS
from harstream_models.training.estimates import Forecast, simulated_recalls

# No window is left to augment, so the known movements' variances, which were augmented, are added this many times.
WIDENING = 2
# Near a known movement, only the windows least like it were noticed. So the mean goes this share of the way there,
# and less from beyond this distance.
TOWARDS_KNOWN, NEAR = 0.3, 4.0
TAKES = 5  # Nobody chose how to show the movement, so it gets a wider edge than that of one lesson.


def name(base: Model, cluster: Cluster, label: str) -> Outcome:
    """`label` may be new, a known activity, or `unknown`, which makes the cluster a counter-example."""
    metadata, recipe, old = base.metadata, base.metadata.recipe, ClassStatistics.from_parts(base.arrays)
    space, head = FeatureSpace(metadata, old, GraphRunner(base.graph)), old.head(recipe)
    if not (metadata.labels and (own := space.adopted(cluster))):
        raise ModelError("the model has been replaced since that movement was seen; wait until it is suggested again")
    if label in metadata.events:
        raise ModelError(f"'{label}' is an event, and a suggestion is a movement that goes on; choose another name")
    distances = [space.distance(mean, own.summary.mean) for mean in head.means]
    nearest = int(np.argmin(distances))
    summary = _completed(own.summary, old, nearest, recipe)
    parts, estimates = base.arrays, list[Estimate]()
    if label == UNKNOWN:
        new, metadata = _with_counter_example(old, head, summary), structs.replace(metadata, counter_examples=True)
    else:
        check_label(label)
        metadata = structs.replace(metadata, labels=tuple(dict.fromkeys([*metadata.labels, label])))
        everyone, position = np.arange(len(metadata.labels)), metadata.labels.index(label)
        share = TOWARDS_KNOWN * head.moves[nearest] * NEAR / max(NEAR, distances[nearest])
        summary = replace(summary, mean=summary.mean + share * (head.means[nearest] - summary.mean))
        shown = _moments(summary, len(own.times), old, head, recipe)
        new = old.for_labels(everyone).with_lesson(shown.for_labels((everyone != position).astype(np.intp)))
        if label not in base.metadata.labels:
            new, parts, estimate = _with_new_label(base, old, new, label)
            estimates.append(estimate)
    reasons = []
    moved = base.metadata.labels.index(label) if label in base.metadata.labels else None
    if (harmed := HarmCheck(old, recipe).harmed(new.head(recipe), moved=moved)) is not None:
        cure = "leave it unanswered" if label == UNKNOWN else "give it another name, or show both in one lesson"
        reasons.append(f"too much of '{metadata.labels[harmed]}' would no longer be recognised; {cure}")
    note = f"It was learned from the {len(own.times)} times that it happened, with no demonstration."
    if label == UNKNOWN:
        note = f"It counts as ordinary life, and is not suggested again; `forget {UNKNOWN}` undoes that."
    report = Report(accepted=not reasons, method=CLOSED_FORM, reasons=reasons, windows=summary.windows)
    report = report if reasons else structs.replace(report, notes=[note], estimates=estimates)
    return Outcome(Model(metadata, base.graph, parts | new.parts(recipe)), report)


def _completed(summary: Summary, old: ClassStatistics, nearest: int, recipe: Recipe) -> Summary:
    """The outputs of an encoder that has changed are those that the other features predict at the nearest label.

    They then count neither for that label nor against it.
    """
    size, means = len(summary.mean), old.taught.means[nearest]
    if size == len(means):
        return summary
    covariance = (1 - recipe.head.shrinkage) * old.taught.covariance
    np.fill_diagonal(covariance, old.spread**2)
    away = covariance[size:, :size] @ np.linalg.solve(covariance[:size, :size], summary.mean - means[:size])
    variance = np.concatenate([summary.variance, old.taught.variances[nearest, size:]])
    return Summary(summary.windows, np.concatenate([summary.mean, means[size:] + away]), variance)


def _moments(summary: Summary, times: int, old: ClassStatistics, head: OpenSetHead, recipe: Recipe) -> Moments:
    """Of the cluster as one label. It takes the correlations of the known ones."""
    moves, taught = head.moves > 0, old.taught
    known = taught.variances[moves].mean(0) if moves.any() else 0
    variance = summary.variance * (1 + recipe.head.caution / times) + WIDENING * known
    scale = np.sqrt(variance / np.maximum(taught.covariance.diagonal(), 1e-20))
    covariance = taught.covariance * scale * scale[:, None]
    np.fill_diagonal(covariance, variance)
    return Moments(_row(MOST_WINDOWS), _row(summary.mean), _row(variance), covariance.astype(np.float32), _row(TAKES))


def _with_counter_example(old: ClassStatistics, head: OpenSetHead, summary: Summary) -> ClassStatistics:
    shown = CounterExamples(_row(summary.windows), _row(summary.mean), corrected=_row(0))
    return replace(old, counter=old.counter.joined(shown, old.spread, head.novelty))


def _with_new_label(
    base: Model, old: ClassStatistics, new: ClassStatistics, label: str
) -> tuple[ClassStatistics, dict[str, Arrays], Estimate]:
    """Gives it a row in each part that has one for every label. With no bearings, it tells of no turned sensor."""
    recipe, parts, everyone = base.metadata.recipe, dict(base.arrays), np.arange(len(new.recall))
    before, after = old.head(recipe), new.head(recipe)
    found = simulated_recalls(old, before, after, recipe)
    new = replace(new, recall=found.after)
    was = Forecast.stored(parts["forecast"]) if "forecast" in parts else Forecast.untested(old, before, recipe)
    forecast = was.updated(new, after, recipe, everyone[-1:], found, adapting=False)
    parts["forecast"] = forecast.part()
    if bearings := parts.get("bearings"):
        parts["bearings"] = {"label": everyone, "vectors": take_rows(bearings["vectors"], everyone)}
    low, high = forecast.range(len(old.recall), 1, recipe)
    expected = round(float(forecast.expected[-1]), 3)
    return new, parts, Estimate(label=label, taught=True, before=None, after=expected, low=low, high=high)


def _row(values: float | Floats) -> Floats:
    return np.array([values], np.float32)
