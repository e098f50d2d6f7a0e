"""All that a model keeps of its lessons, and the head that follows from it in closed form."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from harstream_models.head import trelm
from harstream_models.head.lda import LDA
from harstream_models.head.moments import Moments, take_rows
from harstream_models.model import Arrays, Floats, Indices
from harstream_models.recipe import Recipe

OWN_SHARE = 0.5  # The weight of a label's own variances in its novelty. The pooled ones get the rest.
ADAPTED_SHARE = 0.7  # How far the centre of what is familiar moves to an adaptation's windows.
EARLIER_LESSONS = 4.0  # When a label is taught again, what came before counts for at most this many times as much.


@dataclass(frozen=True, eq=False)
class ClassStatistics:
    """An adaptation is kept beside what was taught, so that a lesson of other labels does not erase it."""

    taught: Moments
    doubt: Floats  # [D]: variance added to each feature, as a multiple of its own.
    recall: Floats  # [K]: the estimated share of each label's windows that the head gets right.
    adapted: Moments | None = None

    @classmethod
    def empty(cls, doubt: Floats) -> Self:
        nothing = Moments.of(np.zeros((0, len(doubt)), np.float32), np.zeros(0, np.intp), 0)
        return cls(nothing, doubt.astype(np.float32), np.zeros(0, np.float32))

    @classmethod
    def from_parts(cls, parts: dict[str, Arrays]) -> Self:
        adapted = Moments(**parts["adapted"]) if "adapted" in parts else None
        return cls(Moments(**parts["taught"]), **parts["trust"], adapted=adapted)

    def parts(self, recipe: Recipe) -> dict[str, Arrays]:
        parts = {
            "head": vars(self.head(recipe)),
            "taught": vars(self.taught),
            "trust": {"doubt": self.doubt, "recall": self.recall},
        } | ({"adapted": vars(self.adapted)} if self.adapted else {})
        return {
            part: {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}
            for part, arrays in parts.items()
        }

    def for_labels(self, positions: Indices) -> Self:
        """Drops labels, or makes room for new ones at positions past the end."""
        adapted = self.adapted and self.adapted.for_labels(positions)
        recall = take_rows(self.recall, positions)
        return replace(self, taught=self.taught.for_labels(positions), recall=recall, adapted=adapted)

    def moved(self, drift: Floats) -> Self:
        """After a change of the encoder moved each label's mean features by `drift` [K, D]."""
        return replace(self, taught=self.taught.moved(drift), adapted=self.adapted and self.adapted.moved(drift))

    def with_lesson(self, shown: Moments) -> Self:
        """The lesson is newer than any adaptation of its labels, so it also takes that one's place."""
        most = np.where(shown.counts > 0, EARLIER_LESSONS * shown.counts, self.taught.counts)
        learned = replace(self, taught=self.taught.capped(most) + shown)
        if self.adapted and (renewed := shown.counts * (self.adapted.counts > 0)).any():
            return learned.with_adaptation(shown.capped(renewed))
        return learned

    def with_adaptation(self, shown: Moments) -> Self:
        """An adaptation says how a label is now. A share of an earlier one would keep a mistake in the model."""
        if self.adapted:
            shown = self.adapted.capped(self.adapted.counts * (shown.counts == 0)) + shown
        return replace(self, adapted=shown)

    def extended(self, encode: Callable[[Floats], Floats], doubt: float, rng: "np.random.Generator") -> Self:
        """After an encoder was added, whose outputs follow the features that there were."""
        taught, adapted = self.taught.extended(encode, rng), self.adapted and self.adapted.extended(encode, rng)
        added = np.full(len(taught.covariance) - len(self.doubt), doubt, np.float32)
        return replace(self, taught=taught, adapted=adapted, doubt=np.concatenate([self.doubt, added]))

    def head(self, recipe: Recipe) -> LDA:
        settings, taught, pooled = recipe.head, self.taught, self.taught.pooled_variances()
        means = taught.means
        centre = means.sum(0) / max(1, len(means))
        covariance = (1 - settings.shrinkage) * taught.covariance
        np.fill_diagonal(covariance, pooled * (1 + self.doubt))
        weights: Floats = np.linalg.solve(covariance, (means - centre).T) / settings.temperature
        bias = -np.vecdot(means + centre, weights.T) / 2
        typical = means @ weights + bias  # [K, K]: the scores at each label's mean.
        if self.adapted and self.adapted.counts.any():
            # A label that was not adapted is fitted to the scores that it has, so that it keeps working.
            theirs = np.where(self.adapted.counts[:, None] > 0, self.adapted.means, means)
            weights, bias = trelm.fitted(weights, typical, theirs, self.adapted.covariance, covariance, recipe.adapt)
            means, typical = means + ADAPTED_SHARE * (theirs - means), theirs @ weights + bias
        variances = (OWN_SHARE * taught.variances + (1 - OWN_SHARE) * pooled) * (1 + self.doubt)
        usual = np.maximum((taught.variances / variances).sum(1, keepdims=True), 0.1 * len(pooled))
        return LDA(
            weights=weights,
            bias=bias,
            means=means,
            # A few seconds give an adapted mean only roughly, so its reach also covers the taught mean.
            reach=1 / np.sqrt((variances + (means - taught.means) ** 2) * usual * settings.tolerance),
            gaps=np.maximum(typical.diagonal()[:, None] - typical, 0),
        )
