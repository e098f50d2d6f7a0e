"""What a correction does to the statistics of the activities, and what that costs each label."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harstream_models.head.counter_examples import CounterExamples
from harstream_models.head.moments import Moments
from harstream_models.head.open_set import OpenSetHead
from harstream_models.head.statistics import TAUGHT_BELOW, ClassStatistics
from harstream_models.model import Floats, Indices
from harstream_models.recipe import Recipe
from harstream_models.training.feature_set import FeatureSet
from harstream_models.training.gate import CLOSE, MOST_HARM

NONE = -1  # The answer `unknown`.
SHARES = (0.1, 0.2, 0.35, 0.5)  # Of a label's statistics, that one correction may make up.
MENDED, HELPED, SLIGHT = 0.9, 0.5, 0.1  # Shares of the corrected windows.
CROWDED = 0.6  # Of the distance that two labels had.
CENTRE = 0.2  # As a novelty. The mean of another sitting of a label seldom has more, and that of a mistake seldom less.
NEARLY_PASSING = 2.0  # As a novelty. A movement that comes this near may pass for the label the next time.
CLUSTERS, DRAWN_IN = 2, 0.7  # A cluster keeps this share of its distance from the label.
DRAWS = 100  # For each label.


class Amendment(NamedTuple):
    statistics: ClassStatistics
    right: float  # The share of the corrected windows that are now answered as they should be.
    harmed: int | None  # The label that it would cost too much.


def answers(head: OpenSetHead, features: Floats) -> Indices:
    return np.array([one.best if one.novelty <= 1 else NONE for one in head.assess(features)], np.intp)


class HarmCheck:
    """Tests a head on synthetic windows of each label, because no real ones are kept."""

    def __init__(self, statistics: ClassStatistics, recipe: Recipe) -> None:
        means, head = statistics.taught.means[:, None], statistics.head(recipe)
        noise = statistics.taught.draw(DRAWS, np.random.default_rng(recipe.seed)) - means
        # The variances were widened for caution, so many draws would lie beyond their label's edge.
        drawn = head.means[:, None] + noise * np.sqrt(np.minimum(1, TAUGHT_BELOW / (head.usual + 1e-9)))[:, None, None]
        self._recipe, self._head = recipe, head
        self._right = [own[answers(head, own) == label] for label, own in enumerate(drawn)]

    def harmed(self, head: OpenSetHead, *, moved: int | None = None, taken: Floats | None = None) -> int | None:
        """The label that would lose too many windows under this head.

        Draws stay within the sittings that were taught. A label also loses its next sitting if the `moved` label has
        come too near it, or if the place that is `taken` for something else is where its sittings have their centres.
        """
        if taken is not None and self._right and (verdict := self._head.assess_means(taken[None])[0]).novelty < CENTRE:
            return verdict.best
        if moved is not None:
            apart = head.distances(self._recipe)[moved]
            crowded = (apart < CLOSE) & (apart < CROWDED * self._head.distances(self._recipe)[moved])
            if crowded.any():
                return int(np.where(crowded, apart, np.inf).argmin())
        lost = [np.sum(answers(head, own) != label) / DRAWS for label, own in enumerate(self._right)]
        return int(np.argmax(lost)) if max(lost, default=0) > MOST_HARM else None


def as_label(old: ClassStatistics, features: FeatureSet, label: int) -> Amendment:
    """Gives the windows the least weight that sets them right, and never so much that a label is harmed."""
    recipe = features.examples.recipe
    check, harmless = HarmCheck(old, recipe), list[Amendment]()
    for statistics in _weighted(old, features, label):
        head = statistics.head(recipe)
        amendment = Amendment(statistics, _right(head, features, label), check.harmed(head, moved=label))
        if amendment.harmed is not None:
            if not harmless or harmless[-1].right < HELPED:
                return amendment
            break
        harmless.append(amendment)
        if amendment.right >= MENDED:
            break
    best = max(one.right for one in harmless)
    return next(one for one in harmless if one.right >= min(MENDED, best - SLIGHT))


def as_nothing(old: ClassStatistics, features: FeatureSet) -> Amendment | None:
    """The windows that pass for a label become counter-examples, however like it they are. None if there are none.

    Clusters of all the windows would lie where the model is right already. These are even drawn towards their labels,
    because the next mistake of the kind may lie nearer.
    """
    recipe, bare = features.examples.recipe, replace(old, counter=CounterExamples.none(len(old.doubt)))
    head, check = bare.head(recipe), HarmCheck(bare, recipe)
    if not (passing := head.novelty(features.plain) <= NEARLY_PASSING).any():
        return None
    viewed = passing[features.source]
    source = (np.cumsum(passing) - 1)[features.source[viewed]]
    shown = CounterExamples.of(features.plain[passing], features.views[viewed], source, old.spread, CLUSTERS)
    own = head.means[head.scores(shown.means).argmax(1)]
    drawn = CounterExamples(shown.counts, own + np.float32(DRAWN_IN) * (shown.means - own), np.ones_like(shown.counts))
    harmed = [
        check.harmed(replace(bare, counter=drawn[one]).head(recipe), taken=mean)
        for mean, one in zip(shown.means, np.eye(len(own), dtype=bool), strict=True)
    ]
    harmless = np.array([label is None for label in harmed])

    def amended(kept: CounterExamples, harmed: int | None) -> Amendment:
        new = replace(old, counter=old.counter.joined(kept, old.spread, head.novelty))
        return Amendment(new, _right(new.head(recipe), features, NONE), harmed)

    if harmless.any() and ((amendment := amended(drawn[harmless], None)).right >= MENDED or harmless.all()):
        return amendment
    return amended(drawn, harmed[harmless.argmin()])


def _weighted(old: ClassStatistics, features: FeatureSet, label: int) -> Iterator[ClassStatistics]:
    """With ever more weight on the windows, and without the counter-examples that they contradict."""
    shown, counter = features.moments(), old.counter
    if len(counter.counts):
        rivals = np.vstack([old.taught.means[label], counter.means]) / old.spread
        nearest = np.square(features.plain[:, None] / old.spread - rivals).sum(2).argmin(1)
        counter = counter[np.bincount(nearest, minlength=len(rivals))[1:] <= (1 - MENDED) * len(nearest)]
    for share in SHARES:
        adapted = old.adapted and _blended(old.adapted, shown, share)
        yield replace(old, taught=_blended(old.taught, shown, share), adapted=adapted, counter=counter)


def _blended(old: Moments, shown: Moments, share: float) -> Moments:
    """The label keeps its count, so that many corrections do not let it outweigh the others."""
    if not (given := (share * old.counts * (shown.counts > 0)).astype(np.float32)).any():
        return old
    return old.capped(old.counts - given) + replace(shown, counts=given)


def _right(head: OpenSetHead, features: FeatureSet, label: int) -> float:
    return float(np.mean(answers(head, features.plain) == label))
