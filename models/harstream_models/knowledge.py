"""All that a model keeps of its lessons, and the head that follows from it in closed form."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from harstream_models import trelm
from harstream_models.head import Head
from harstream_models.recipe import Recipe
from harstream_models.statistics import Indices, Statistics, take_rows
from harstream_models.version import Arrays, Floats

FLOOR = 0.01  # No feature is trusted to vary less than this share of the typical variance.
OWN_SHARE = 0.5  # A label's own variances against the pooled ones, in its reach.
ADAPTED_SHARE = 0.7  # How far the centre of what is familiar moves to an adaptation's windows.
EARLIER_LESSONS = 4.0  # When a label is taught again, what came before counts for at most this many times as much.


@dataclass(frozen=True, eq=False)
class Knowledge:
    """An adaptation is kept beside what was taught, so that a lesson of other labels does not erase it."""

    taught: Statistics
    doubt: Floats  # [D]: variance added to each feature, as a multiple of its own.
    recall: Floats  # [K]: the estimated share of each label's windows that the head gets right.
    adapted: Statistics | None = None

    @classmethod
    def empty(cls, doubt: Floats) -> Self:
        nothing = Statistics.of(np.zeros((0, len(doubt)), np.float32), np.zeros(0, np.intp), 0)
        return cls(nothing, doubt.astype(np.float32), np.zeros(0, np.float32))

    @classmethod
    def from_parts(cls, parts: dict[str, Arrays]) -> Self:
        adapted = Statistics(**parts["adapted"]) if "adapted" in parts else None
        return cls(Statistics(**parts["taught"]), **parts["trust"], adapted=adapted)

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
        """After the network changed, and with it each label's mean features by `drift` [K, D]."""
        return replace(self, taught=self.taught.moved(drift), adapted=self.adapted and self.adapted.moved(drift))

    def with_lesson(self, shown: Statistics) -> Self:
        """The lesson is newer than any adaptation of its labels, so it also takes that one's place."""
        most = np.where(shown.counts > 0, EARLIER_LESSONS * shown.counts, self.taught.counts)
        learned = replace(self, taught=self.taught.capped(most) + shown)
        if self.adapted and (renewed := shown.counts * (self.adapted.counts > 0)).any():
            return learned.with_adaptation(shown.capped(renewed))
        return learned

    def with_adaptation(self, shown: Statistics) -> Self:
        """An adaptation says how a label is now. A share of an earlier one would keep a mistake in the model."""
        if self.adapted:
            shown = self.adapted.capped(self.adapted.counts * (shown.counts == 0)) + shown
        return replace(self, adapted=shown)

    def draw(self, count: int, rng: "np.random.Generator") -> Floats:
        """Made-up features [K, count, D] with each label's mean and variances, and the pooled correlations."""
        taught = self.taught
        spread = np.sqrt(self.pooled_variances())
        correlation = taught.covariance / np.outer(spread, spread) + 0.02 * np.eye(len(spread), dtype=np.float32)
        noise = rng.standard_normal((count, len(spread)), np.float32) @ np.linalg.cholesky(correlation).T
        return taught.means[:, None] + np.sqrt(taught.variances)[:, None] * noise

    def head(self, recipe: Recipe) -> Head:
        settings, taught, pooled = recipe.head, self.taught, self.pooled_variances()
        means = taught.means
        centre = means.sum(0) / max(1, len(means))
        covariance = (1 - settings.shrinkage) * taught.covariance
        np.fill_diagonal(covariance, pooled * (1 + self.doubt))
        weights: Floats = np.linalg.solve(covariance, (means - centre).T) / settings.temperature
        bias = -np.vecdot(means + centre, weights.T) / 2
        typical = means @ weights + bias  # [K, K]: the scores at each label's mean.
        if self.adapted and self.adapted.counts.any():
            # A label that was not shown asks for the scores that it has, and so holds its ground.
            theirs = np.where(self.adapted.counts[:, None] > 0, self.adapted.means, means)
            weights, bias = trelm.fitted(weights, typical, theirs, self.adapted.covariance, covariance, recipe.adapt)
            means, typical = means + ADAPTED_SHARE * (theirs - means), theirs @ weights + bias
        variances = (OWN_SHARE * taught.variances + (1 - OWN_SHARE) * pooled) * (1 + self.doubt)
        usual = np.maximum((taught.variances / variances).sum(1, keepdims=True), 0.1 * len(pooled))
        return Head(
            weights=weights,
            bias=bias,
            means=means,
            # A few seconds place an adapted label only roughly, so it reaches back to where it was taught.
            reach=1 / np.sqrt((variances + (means - taught.means) ** 2) * usual * settings.tolerance),
            gaps=np.maximum(typical.diagonal()[:, None] - typical, 0),
        )

    def pooled_variances(self) -> Floats:
        variances = self.taught.covariance.diagonal()
        floored: Floats = variances + FLOOR * np.median(variances) + np.float32(1e-6)
        return floored
