"""The head as it is served: the best label, how unlike it a window is, and how likely the answer is to be right."""

import math
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from harstream_models.head import Verdict
from harstream_models.head.lda import LDA
from harstream_models.head.novelty import LEAST_LEAN, NO_OTHER
from harstream_models.model import Arrays, Floats, Indices

MOST_NOVELTY = 1e4
TURNED = 2.0  # A sensor has turned if the features that show it lie this far from the label's, as a mean square.
MOST_GRAVITY = 0.2  # A movement is the same any way round, so the direction of gravity adds at most this novelty.
STEEPNESS = 6  # How quickly confidence falls with novelty.
RIVAL_MARGIN = 3.0  # By how much a cluster of counter-examples must outscore a label.


@dataclass(frozen=True, eq=False)
class OpenSetHead(LDA):
    """Its fields are the arrays of a model's part "head". `novelty.Metric` explains the first four."""

    precisions: Floats
    moves: Floats
    ceilings: Floats
    usual: Floats
    means: Floats  # [K, D]
    gravity: Floats  # [D]: 1 for the features that hold the direction of gravity.
    blending: Floats  # [1]: by how much the logarithm of novelty grows on the whole way to another label.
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

    def probabilities(self, verdict: Verdict) -> list[float]:
        """They count the chance that this was never taught: at least a half for an `unknown` window.

        A window between two labels is often neither, so that chance also grows as the best label's share falls.
        """
        best, shares, novelty = verdict
        taught = self.ceilings.item(best) * math.sqrt(shares[best]) / (1 + novelty**STEEPNESS)
        return [share * taught for share in shares]

    def _verdict(self, features: Floats, scores: list[float]) -> Verdict:
        """`scores` are those of the discriminant, of the invariant one, and of the rivals."""
        size = len(self.bias)
        own, turned, rivals = scores[:size], False, scores[size + self.invariant.shape[1] :]
        best = own.index(max(own))
        novelty, turn = self._distances(features, best)
        if self.invariant.shape[1]:
            second = scores[size : 2 * size]
            other = second.index(max(second))
            # Only a movement can be known any way round. A turned posture looks like another one.
            if (novelty > 1 or turn > TURNED) and self.moves.item(other):
                its_novelty, its_turn = (novelty, turn) if other == best else self._distances(features, other)
                if turned := its_novelty <= 1 and its_turn > TURNED:
                    own, best, novelty = second, other, its_novelty
            rivals = rivals[len(rivals) // 2 :] if turned else rivals[: len(rivals) // 2]
        if blending := self.blending.item():
            leads = zip(own, self._gaps[best], strict=True)
            novelty *= math.exp(blending * max(1 - (own[best] - score) / gap if gap else 0 for score, gap in leads))
        if len(rivals) > size:
            # At this novelty, the confidence is the label's probability against the best cluster.
            lead = max(rivals[size:]) - rivals[best] - RIVAL_MARGIN
            novelty = max(novelty, math.exp(min(lead / STEEPNESS, 1)))
        odds = [math.exp(score - own[best]) for score in own]
        total = sum(odds)
        return Verdict(best, [one / total for one in odds], novelty)

    def _distances(self, features: Floats, label: int) -> tuple[float, float]:
        """The window's novelty as this label, and how far the features that show a turn lie from the label's."""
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
    def _gaps(self) -> list[list[float]]:
        return list(self.gaps.tolist())

    @cached_property
    def _gravity(self) -> Indices:
        return np.flatnonzero(self.gravity)

    @cached_property
    def _upright(self) -> list[list[float]]:
        return list(self.means[self.moves > 0][:, self._gravity].tolist())
