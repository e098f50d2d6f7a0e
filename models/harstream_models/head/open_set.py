"""The head as it is served: the best label, how unlike it a window is, and how likely the answer is to be right."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from harstream_models.head.lda import LDA
from harstream_models.head.novelty import LEAST_LEAN, NO_OTHER
from harstream_models.model import Arrays, Floats, Indices

MOST_NOVELTY = 1e4
TURNED = 2.0  # A sensor has turned if the features that show it lie this far from the label's, as a mean square.
MOST_GRAVITY = 0.2  # A movement is the same any way round, so the direction of gravity adds at most this novelty.
STEEPNESS = 6  # How quickly confidence falls with novelty.
RIVAL_MARGIN = 3.0  # By how much a cluster of counter-examples must outscore a label.
ROWS = 256


class Verdict(NamedTuple):
    """On one window."""

    best: int
    shares: list[float]  # The labels' probabilities, if the window shows one of them.
    novelty: float  # Above 1, the answer is `unknown`.
    turned: bool = False  # Whether it shows a known movement from a sensor that has been turned.


@dataclass(frozen=True, eq=False)
class Head(LDA):
    """Its fields are the arrays of a model's part "head". `novelty.Metric` explains the first four."""

    precisions: Floats
    moves: Floats
    ceilings: Floats
    usual: Floats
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
        scores, count, size = features @ weights + bias, len(features), len(self.bias)
        own = scores[:, : size + self.invariant.shape[1]].reshape(count, -1, size)
        best = own.argmax(2)
        away = features[:, None] - self.means.take(best, 0)
        distances = np.vecdot(self.precisions.take(best, 0), (away * away)[:, :, None])
        ups = features.take(self._gravity, 1)
        verdicts = list(map(self._verdict, own.tolist(), best.tolist(), distances.tolist(), ups.tolist()))
        if self.rivals.shape[1]:
            rivals = scores[:, -self.rivals.shape[1] :].reshape(count, own.shape[1], -1)
            return list(map(self._contested, verdicts, rivals.tolist()))
        return verdicts

    def novelty(self, features: Floats) -> Floats:
        """Of any number of windows."""
        parts = (self.assess(features[at : at + ROWS]) for at in range(0, len(features), ROWS))
        return np.array([verdict.novelty for part in parts for verdict in part])

    def probabilities(self, verdict: Verdict) -> list[float]:
        """They count the chance that this was never taught: at least a half for an `unknown` window.

        A window between two labels is often neither, so that chance also grows as the best label's share falls.
        """
        best, shares, novelty, _ = verdict
        taught = self.ceilings.item(best) * math.sqrt(shares[best]) / (1 + novelty**STEEPNESS)
        return [share * taught for share in shares]

    def _verdict(
        self, scores: list[list[float]], best: list[int], distances: list[list[float]], up: list[float]
    ) -> Verdict:
        """From each discriminant's scores, its best label, and the window's distances from that label."""
        answering, turned, novelty = 0, False, self._novelty(best[0], distances[0], up)
        if len(best) > 1 and (novelty > 1 or distances[0][2] > TURNED):
            # Only a movement can be known any way round. A turned posture looks like another one.
            other = self._novelty(best[1], distances[1], up) if self.moves.item(best[1]) else math.inf
            if other <= 1 and distances[1][2] > TURNED:
                answering, turned, novelty = 1, True, other
        own, label = scores[answering], best[answering]
        odds = [math.exp(min(score - own[label], 0)) for score in own]
        total = sum(odds)
        return Verdict(label, [one / total for one in odds], novelty, turned)

    def _contested(self, verdict: Verdict, rivals: list[list[float]]) -> Verdict:
        """The novelty at which the confidence is the label's probability against the best cluster, if that is more."""
        scores = rivals[verdict.turned]
        odds = max(scores[len(self.bias) :], default=-math.inf) - scores[verdict.best] - RIVAL_MARGIN
        novelty = math.exp(min(odds / STEEPNESS, 1))
        return verdict._replace(novelty=novelty) if novelty > verdict.novelty else verdict

    def _novelty(self, label: int, distances: list[float], up: list[float]) -> float:
        shape, gravity, _ = distances
        novelty = shape + gravity
        if self.moves.item(label):
            if self.invariant.shape[1]:
                novelty = shape + min(gravity, MOST_GRAVITY)
        elif up:
            # Stillness at the angle of a movement, such as standing, must match closely. Lying need not.
            lean = min((math.dist(up, other) ** 2 * 3 / len(up) for other in self._upright), default=NO_OTHER)
            novelty /= math.cbrt(LEAST_LEAN + lean)
        return novelty if 0 <= novelty < MOST_NOVELTY else MOST_NOVELTY

    @cached_property
    def _discriminants(self) -> tuple[Floats, Floats]:
        whole = np.hstack([np.vstack([self.weights, self.bias]), self.invariant, self.rivals])
        return whole[:-1], whole[-1]

    @cached_property
    def _gravity(self) -> Indices:
        return np.flatnonzero(self.gravity)

    @cached_property
    def _upright(self) -> list[list[float]]:
        return list(self.means[self.moves > 0][:, self._gravity].tolist())
