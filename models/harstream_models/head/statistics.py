"""All that a model keeps of its lessons, and the head that follows from it in closed form."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from harstream_models.head import novelty, trelm
from harstream_models.head.counter_examples import CounterExamples
from harstream_models.head.lda import LDA, discriminant, gaps_at
from harstream_models.head.moments import Moments, take_rows
from harstream_models.head.open_set import OpenSetHead
from harstream_models.head.traits import FeatureTraits
from harstream_models.model import Arrays, Floats, Indices, Mask
from harstream_models.recipe import Recipe

ENDLESS_DOUBT = 1e9  # A feature of endless variance tells nothing, which is the same as leaving it out.
ADAPTED_SHARE = 0.7  # How far the centre of what is familiar moves to an adaptation's windows.
# A cluster of counter-examples whose centre has less novelty than this is a label that ordinary life contained.
TAUGHT_BELOW = 0.6
EARLIER_LESSONS = 4.0  # When a label is taught again, what came before counts for at most this many times as much.


@dataclass(frozen=True, eq=False)
class ClassStatistics:
    """An adaptation is kept beside what was taught, so that a lesson of other labels does not erase it."""

    taught: Moments
    doubt: Floats  # [D]: variance added to each feature, as a multiple of its own.
    recall: Floats  # [K]: the estimated share of each label's windows that the head gets right.
    traits: FeatureTraits
    counter: CounterExamples
    adapted: Moments | None = None

    @classmethod
    def empty(cls, doubt: Floats, traits: FeatureTraits | None = None) -> Self:
        """`traits` are those of the first features. Without them, every feature that is not doubted counts alike."""
        size = len(doubt)
        nothing = Moments.of(np.zeros((0, size), np.float32), np.zeros(0, np.intp), 0)
        traits = traits or FeatureTraits.of(int(np.sum(doubt == doubt.min())))
        return cls(
            nothing, doubt.astype(np.float32), np.zeros(0, np.float32), traits.resized(size), CounterExamples.none(size)
        )

    @classmethod
    def from_parts(cls, parts: dict[str, Arrays]) -> Self:
        adapted = Moments(**parts["adapted"]) if "adapted" in parts else None
        traits, counter = FeatureTraits(**parts["traits"]), CounterExamples.stored(parts["counter"])
        return cls(Moments(**parts["taught"]), **parts["trust"], traits=traits, counter=counter, adapted=adapted)

    def parts(self, recipe: Recipe, lda: LDA | None = None) -> dict[str, Arrays]:
        parts = {
            "head": self.head(recipe, lda).arrays(),
            "taught": vars(self.taught),
            "trust": {"doubt": self.doubt, "recall": self.recall},
            "traits": vars(self.traits),
            "counter": vars(self.counter),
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

    def moved(self, drift: Floats, counter_drift: Floats | None = None) -> Self:
        """After a change of the encoder moved each label's mean features by `drift` [K, D].

        Without a drift of their own, clusters of counter-examples go with their nearest labels.
        """
        if counter_drift is None and len(drift):
            counter_drift = drift[self.counter.nearest(self.taught.means, self.spread)]
        means = self.counter.means if counter_drift is None else self.counter.means + counter_drift
        taught, adapted = self.taught.moved(drift), self.adapted and self.adapted.moved(drift)
        return replace(self, taught=taught, adapted=adapted, counter=replace(self.counter, means=means))

    @property
    def spread(self) -> Floats:
        """[D]: the unit in which each feature's differences count."""
        spread: Floats = np.sqrt(self.taught.pooled_variances() * (1 + self.doubt))
        return spread

    def with_lesson(self, shown: Moments) -> Self:
        """The lesson is newer than any adaptation of its labels, so it also takes that one's place."""
        most = np.where(shown.counts > 0, EARLIER_LESSONS * shown.counts, self.taught.counts)
        learned = replace(self, taught=self.taught.capped(most) + shown)._overruled_by(shown)
        if self.adapted and (renewed := shown.counts * (self.adapted.counts > 0)).any():
            return learned.with_adaptation(shown.capped(renewed))
        return learned

    def with_adaptation(self, shown: Moments) -> Self:
        """An adaptation says how a label is now. A share of an earlier one would keep a mistake in the model."""
        kept = self.adapted and self.adapted.capped(self.adapted.counts * (shown.counts == 0))
        return replace(self, adapted=kept + shown if kept else shown)._overruled_by(shown)

    def extended(self, encode: Callable[[Floats], Floats], doubt: float, rng: "np.random.Generator") -> Self:
        """After an encoder was added, whose outputs follow the features that there were."""
        taught, adapted = self.taught.extended(encode, rng), self.adapted and self.adapted.extended(encode, rng)
        size = len(taught.covariance)
        doubts = np.concatenate([self.doubt, np.full(size - len(self.doubt), doubt, np.float32)])
        counter, traits = self.counter.mapped(encode, size), self.traits.resized(size)
        return replace(self, taught=taught, adapted=adapted, doubt=doubts, traits=traits, counter=counter)

    def head(self, recipe: Recipe, lda: LDA | None = None) -> OpenSetHead:
        """`lda` is a discriminant to keep, in place of the one that these statistics give."""
        taught, traits, usable = self.taught, self.traits, self.doubt < ENDLESS_DOUBT
        # Each discriminant reads some of the features: all that can be used, and those that survive a turn.
        readings = [usable, usable & (traits.invariant > 0)] if (traits.turning * usable).any() else [usable]
        lda = lda or self._lda(recipe, usable)
        further = [self._lda(recipe, kept) for kept in readings[1:]]
        # A few seconds give an adapted mean only roughly, so what is familiar also reaches back to the taught mean.
        shift = ADAPTED_SHARE * (self._latest_means() - taught.means)
        means, none = taught.means + shift, np.zeros((len(usable) + 1, 0), np.float32)
        head = OpenSetHead(
            **vars(lda),
            **novelty.metric(taught, means, shift**2, traits, usable, recipe)._asdict(),
            means=means,
            gravity=traits.gravity * usable,
            invariant=np.hstack([none, *(np.vstack([one.weights, one.bias]) for one in further)]),
            rivals=none,
        )
        if not (len(means) and len(self.counter.counts)):
            return head
        untaught = [verdict.novelty > TAUGHT_BELOW for verdict in head.assess_means(self.counter.means)]
        counting = (self.counter.corrected > 0) | untaught
        rivals = np.vstack([self._latest_means(), self.counter.means[counting]])
        return replace(head, rivals=np.hstack([np.vstack(self._discriminant(rivals, recipe, one)) for one in readings]))

    def _overruled_by(self, shown: Moments) -> Self:
        """A lesson is newer than the corrections near its labels, so those count only as ordinary life does."""
        if not self.counter.corrected.any():
            return self
        near = shown.counts[self.counter.nearest(self._latest_means(), self.spread)] > 0
        return replace(self, counter=replace(self.counter, corrected=self.counter.corrected * ~near))

    def _latest_means(self) -> Floats:
        if not self.adapted:
            return self.taught.means
        return np.where(self.adapted.counts[:, None] > 0, self.adapted.means, self.taught.means)

    def _lda(self, recipe: Recipe, kept: Mask) -> LDA:
        """The discriminant that the `kept` features alone would give."""
        means, latest = self.taught.means, self._latest_means()
        weights, bias = self._discriminant(means, recipe, kept)
        if self.adapted and self.adapted.counts.any():
            # A label that was not adapted is fitted to the scores that it has, so that it keeps working.
            wanted, within = means @ weights + bias, self.adapted.covariance[kept][:, kept]
            metric = self._shrunk(recipe, kept)
            weights[kept], bias = trelm.fitted(weights[kept], wanted, latest[:, kept], within, metric, recipe.adapt)
        return LDA(weights, bias, gaps_at(latest, weights, bias))

    def _discriminant(self, means: Floats, recipe: Recipe, kept: Mask) -> tuple[Floats, Floats]:
        weights = np.zeros(means.shape[::-1], np.float32)
        weights[kept], bias = discriminant(means[:, kept], self._shrunk(recipe, kept), recipe.head.temperature)
        return weights, bias

    def _shrunk(self, recipe: Recipe, kept: Mask) -> Floats:
        covariance: Floats = (1 - recipe.head.shrinkage) * self.taught.covariance[kept][:, kept]
        np.fill_diagonal(covariance, self.spread[kept] ** 2)
        return covariance
