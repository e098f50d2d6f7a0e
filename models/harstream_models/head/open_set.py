"""The head as it is served: the best label, how unlike it a window is, and how likely the answer is to be right."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from harstream_models.head import Verdict
from harstream_models.head.lda import LDA, gaps_at
from harstream_models.head.novelty import LEAST_LEAN, NO_OTHER, STRAY_WAY
from harstream_models.model import Arrays, Floats, Indices

MOST_NOVELTY = 1e4
TURNED = 2.0  # A sensor has turned if the features that show it lie this far from the label's, as a mean square.
MOST_GRAVITY = 0.15  # A movement is the same any way round, so the direction of gravity adds at most this novelty.
NEARLY_KNOWN = 2.0  # As a novelty.
STEEPNESS = 6  # How quickly confidence falls with novelty.
RIVAL_MARGIN = 3.0  # By how much a cluster of counter-examples must outscore a label.


class Look(NamedTuple):
    """What one discriminant makes of a window."""

    number: int  # 0 for the discriminant of all features, and 1 for the invariant one.
    scores: list[float]
    best: int
    distance: float  # From the best label, whose edge is at 1.
    turn: float
    novelty: float  # The distance, grown by how far the window lies towards another label.


@dataclass(frozen=True, eq=False)
class OpenSetHead(LDA):
    """Its fields are the arrays of a model's part "head". `novelty.Metric` explains the first five."""

    precisions: Floats
    moves: Floats
    ceilings: Floats
    usual: Floats
    blending: Floats
    means: Floats  # [K, D]
    gravity: Floats  # [D]: 1 for the features that hold the direction of gravity.
    # The next two hold weights [D, columns] over a last row of biases, and may have no columns.
    invariant: Floats  # A second discriminant, on the features that stay the same when the sensor turns.
    rivals: Floats  # For each discriminant, one of the labels followed by the clusters of counter-examples.

    def arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def assess(self, features: Floats) -> list[Verdict]:
        """Arrays do the work that grows with the features. The rest is quicker in plain numbers, for few windows."""
        weights, bias = self._discriminants
        return [self._verdict(features[at], scores) for at, scores in enumerate((features @ weights + bias).tolist())]

    def novelty(self, features: Floats) -> Floats:
        return np.array([verdict.novelty for verdict in self.assess(features)])

    def assess_means(self, means: Floats) -> list[Verdict]:
        """For the mean features of many windows. A movement's edge has room for stray windows, which a mean lacks."""
        verdicts = self.assess(means)
        return [one._replace(novelty=one.novelty * math.exp(STRAY_WAY * self._blending[one.best])) for one in verdicts]

    def probabilities(self, verdict: Verdict) -> list[float]:
        """They count the chance that this was never taught: at least a half for an `unknown` window.

        A window between two labels is often neither, so that chance also grows as the best label's share falls.
        """
        best, shares, novelty = verdict
        taught = self.ceilings.item(best) * math.sqrt(shares[best]) / (1 + novelty**STEEPNESS)
        return [share * taught for share in shares]

    def _verdict(self, features: Floats, scores: list[float]) -> Verdict:
        """`scores` are those of the discriminant, of the invariant one, and of the rivals."""
        size, looks = len(self.bias), len(self._inverse_gaps)
        look = self._look(features, scores[:size])
        if looks > 1 and look.turn > TURNED:
            look = self._turned(features, scores[size : 2 * size], look)
        novelty, top = look.novelty, look.scores[look.best]
        if rivals := scores[looks * size :]:
            novelty = max(novelty, self._rivalry(rivals, look))
        odds = [math.exp(score - top) for score in look.scores]
        total = sum(odds)
        return Verdict(look.best, [one / total for one in odds], novelty)

    def _look(self, features: Floats, scores: list[float], first: Look | None = None) -> Look:
        """A second look is given the `first`, whose distances it can often use."""
        best, number = scores.index(top := max(scores)), 1 if first else 0
        distance, turn = (
            (first.distance, first.turn) if first and first.best == best else self._distances(features, best)
        )
        novelty = distance
        if blending := self._blending[best]:
            # Each lead is a share of the lead at the label's mean. With none left, the odds are even.
            leads = [(top - scores[other]) * inverse for other, inverse in self._inverse_gaps[number][best]]
            novelty *= math.exp(blending * (1 - min([1, *leads])))
        return Look(number, scores, best, distance, turn, novelty)

    def _turned(self, features: Floats, scores: list[float], first: Look) -> Look:
        """The invariant discriminant's look if the window is its best label with the sensor turned, else the first."""
        if not self.moves.item(scores.index(max(scores))):  # A turned posture looks like another one.
            return first
        second = self._look(features, scores, first)
        # A window that both looks refuse still votes on a recording's label, so it goes to the one that nearly fits.
        fits = second.novelty <= min(max(first.novelty, 1), NEARLY_KNOWN)
        return second if fits and second.turn > TURNED else first

    def _rivalry(self, rivals: list[float], look: Look) -> float:
        """The novelty at which the confidence is the label's probability against the best counter-examples."""
        width = len(rivals) // len(self._inverse_gaps)
        scores = rivals[look.number * width :][:width]
        lead = max(scores[len(self.bias) :], default=-math.inf) - scores[look.best] - RIVAL_MARGIN
        return math.exp(min(lead / STEEPNESS, 1))

    def _distances(self, features: Floats, label: int) -> tuple[float, float]:
        """The window's distance from this label, and how far the features that show a turn lie from the label's."""
        away = features - self.means[label]
        shape, gravity, turn = self.precisions[label].dot(away * away).tolist()
        novelty = shape + gravity
        if self.moves.item(label):
            if self.invariant.shape[1]:
                novelty = shape + min(gravity, MOST_GRAVITY)
        elif up := features[self._gravity].tolist():
            # Stillness at the angle of a movement, such as standing, must match closely. Lying need not.
            lean = min([math.dist(up, other) ** 2 * 3 / len(up) for other in self._upright], default=NO_OTHER)
            novelty /= math.cbrt(LEAST_LEAN + lean)
        return novelty if 0 <= novelty < MOST_NOVELTY else MOST_NOVELTY, turn

    @cached_property
    def _discriminants(self) -> tuple[Floats, Floats]:
        whole = np.hstack([np.vstack([self.weights, self.bias]), self.invariant, self.rivals])
        return whole[:-1], whole[-1]

    @cached_property
    def _inverse_gaps(self) -> list[list[list[tuple[int, float]]]]:
        """For each discriminant and label: the other labels, each with one over the gap to it."""
        gaps = [self.gaps]
        if self.invariant.shape[1]:
            gaps.append(gaps_at(self.means, self.invariant[:-1], self.invariant[-1]))
        return [[[(other, 1 / gap) for other, gap in enumerate(row) if gap] for row in one.tolist()] for one in gaps]

    @cached_property
    def _blending(self) -> list[float]:
        return list((self.blending * self.moves).tolist())

    @cached_property
    def _gravity(self) -> Indices:
        return np.flatnonzero(self.gravity)

    @cached_property
    def _upright(self) -> list[list[float]]:
        return list(self.means[self.moves > 0][:, self._gravity].tolist())
