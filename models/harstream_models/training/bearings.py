"""Keeps each label's bearings, by which a stream tells how its sensors have been turned."""

import numpy as np

from harstream_models.head.moments import take_rows
from harstream_models.model import Arrays
from harstream_models.orientation import VECTORS, bearings, places_of
from harstream_models.training.dataset import Examples

WINDOWS = 48  # Of each label.
NEW_SHARE = 0.5  # Of a lesson of a known label. An adaptation counts alone.


def bearings_after(old: Arrays | None, examples: Examples, *, adapting: bool) -> Arrays:
    """A model's part "bearings" after this lesson."""
    places, labels = places_of(examples.lesson.channels).values(), np.arange(len(examples.labels))
    vectors = take_rows(old["vectors"] if old else np.zeros((0, len(places), VECTORS, 3), np.float32), labels)
    for label in examples.shown:
        windows = examples[examples.label == label].sample(WINDOWS)
        shown = np.mean([[bearings(one, sensors, examples.recipe) for sensors in places] for one in windows], axis=0)
        share = NEW_SHARE if vectors[label].any() and not adapting else 1
        vectors[label] += share * (shown - vectors[label])
    return {"label": labels, "vectors": vectors}
