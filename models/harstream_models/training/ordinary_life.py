"""Learns from the takes of a lesson that are labelled `unknown`. They become counter-examples, and never a label."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from harstream_models import UNKNOWN
from harstream_models.classifier import GraphRunner
from harstream_models.head.counter_examples import CounterExamples
from harstream_models.head.statistics import TAUGHT_BELOW, ClassStatistics
from harstream_models.model import Model
from harstream_models.training.dataset import Examples
from harstream_models.training.feature_set import FeatureSet

WINDOWS_A_CLUSTER = 2  # Laid end to end.
NOTEWORTHY = 0.2


def with_ordinary_life(model: Model, examples: Examples) -> tuple[Model, list[str]]:
    """The model with these examples among its counter-examples, and notes for the report."""
    statistics, recipe = ClassStatistics.from_parts(model.arrays), examples.recipe
    features, seconds = FeatureSet.of(examples, GraphRunner(model.graph)), examples.seconds(0)
    most = max(1, int(seconds / recipe.window_s / WINDOWS_A_CLUSTER))
    shown = CounterExamples.of(features.plain, features.views, features.source, statistics.spread, most)
    head = replace(statistics, counter=CounterExamples.none(len(statistics.doubt))).head(recipe)
    best, novelty = np.array([(verdict.best, verdict.novelty) for verdict in head.assess_means(shown.means)]).T
    taught = novelty <= TAUGHT_BELOW
    kept = seconds * shown.counts[~taught].sum() / shown.counts.sum()
    notes = [f"Learned {kept:.0f} {recipe.sensor.unit} of ordinary life; `forget {UNKNOWN}` removes all of it."]
    for number, label in enumerate(model.metadata.labels):
        if (share := shown.counts[taught & (best == number)].sum() / shown.counts.sum()) >= NOTEWORTHY:
            notes.append(f"{share:.0%} of it looks just like '{label}', and was left out.")
    return _with(model, statistics, statistics.counter.joined(shown[~taught], statistics.spread, head.novelty)), notes


def without_ordinary_life(model: Model) -> Model:
    statistics = ClassStatistics.from_parts(model.arrays)
    return _with(model, statistics, CounterExamples.none(len(statistics.doubt)))


def _with(model: Model, statistics: ClassStatistics, counter: CounterExamples) -> Model:
    metadata = structs.replace(model.metadata, counter_examples=len(counter.counts) > 0)
    return Model(metadata, model.graph, model.arrays | replace(statistics, counter=counter).parts(metadata.recipe))
