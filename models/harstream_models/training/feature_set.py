"""The features of a lesson's examples and of their augmented views, and the moments that they teach the head."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from operator import add
from typing import Self

import numpy as np

from harstream_models import ModelError
from harstream_models.head.moments import Moments
from harstream_models.model import Floats, Indices, Mask
from harstream_models.training.dataset import Examples

FEWEST_VIEWS = 200  # A label with fewer windows has each of them augmented several times.
MANY_TAKES = 12
ROWS_AT_ONCE = 2048
LARGEST_FEATURE = 1e12  # Squares of more would overflow the statistics.


@dataclass(frozen=True, eq=False)
class FeatureSet:
    examples: Examples
    plain: Floats  # Of each example as it was recorded.
    views: Floats  # Of augmented copies of the examples.
    source: Indices  # The example behind each view.

    @classmethod
    def of(cls, examples: Examples, extract: Callable[[Floats], Floats]) -> Self:
        repeats = -(-FEWEST_VIEWS // np.bincount(examples.label)[examples.label])
        source = np.repeat(np.arange(len(examples)), repeats)
        rng = np.random.default_rng(examples.recipe.seed)
        plain, views = (
            np.concatenate([extract(windows) for windows in batches])
            for batches in (examples.batches(), examples[source].batches(rng))
        )
        if len(wild := source[~(np.abs(views).max(1) < LARGEST_FEATURE)]):
            name = examples.labels[examples.label[wild[0]]]
            raise ModelError(f"'{name}' holds values far beyond a sensor's range; check its recordings and their units")
        return cls(examples, plain, views, source)

    def mapped(self, change: Callable[[Floats], Floats]) -> Self:
        return replace(self, plain=change(self.plain), views=change(self.views))

    @property
    def view_labels(self) -> Indices:
        return self.examples.label[self.source]

    def moments(self, rows: Mask | None = None) -> Moments:
        """Of these examples and their views, widened because a few takes understate how much sittings differ."""
        rows = np.ones(len(self.examples), bool) if rows is None else rows
        examples, recipe, size = self.examples[rows], self.examples.recipe, len(self.examples.labels)
        takes = np.bincount(examples.label[np.unique(examples.take, return_index=True)[1]], minlength=size)
        # The extra variance comes from the plain windows. The views' would count the augmentation a second time.
        extra = np.zeros((size, self.plain.shape[1]), np.float32)
        for label in examples.shown:
            extra[label] = recipe.head.caution * self.plain[rows & (self.examples.label == label)].var(0)
        # Many takes show by themselves how days differ, so such a label's plain windows count beside its views.
        broad = (takes >= MANY_TAKES) & (np.bincount(examples.label, minlength=size) >= FEWEST_VIEWS)
        plain, viewed = rows & broad[self.examples.label], rows[self.source]
        besides = _pieces(self.plain, self.examples.label, plain, size) if plain.any() else ()
        views = reduce(add, chain(_pieces(self.views, self.view_labels, viewed, size), besides))
        widened = views.widened(extra / np.maximum(takes, 1, dtype=np.float32)[:, None])
        if recipe.gesture:  # Each repetition within a take counts as one.
            takes = np.maximum(takes, [examples.seconds(label) / recipe.window_s for label in range(size)])
        elif recipe.sensor.lasting_takes:  # A gap in the signal is no second sitting, and must not narrow the edge.
            recording = np.array([take.recording for take in examples.lesson.takes])[examples.take]
            takes = np.array([len(np.unique(recording[examples.label == label])) for label in range(size)])
        return replace(widened, takes=takes.astype(np.float32))


def _pieces(features: Floats, labels: Indices, rows: Mask, size: int) -> Iterator[Moments]:
    """Moments that add up to those of these rows. Pieces stay in the cache, and need no copy of all the features."""
    for some in np.array_split(np.flatnonzero(rows), rows.sum() // ROWS_AT_ONCE + 1):
        yield Moments.of(features[some], labels[some], size)
