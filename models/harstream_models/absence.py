"""Answers from the remaining sources while one of a fused stream's is absent.

The head is Gaussian, so leaving out the features that depend on an absent channel gives exactly the head that the
others would have taught. Where none is left, as in a network that mixes all its input, the answer is `unknown`.
"""

import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from harstream_models.classifier import Classifier
from harstream_models.head import Head
from harstream_models.knowledge import Knowledge
from harstream_models.version import Arrays, Card, Floats

KEPT_HEADS = 32
ENDLESS_DOUBT = 1e9  # A feature of endless variance tells nothing, which is the same as leaving it out.
UNFAMILIAR = 2.0


class ForgivingClassifier(Classifier):
    """Takes windows in which a channel is NaN, and zeroes that channel in place so that it shows no motion.

    A head takes a moment to work out. Unless `patient`, the answer is `unknown` meanwhile, and nothing waits.
    """

    def __init__(
        self, card: Card, graph: bytes, head: Arrays, parts: Callable[[], dict[str, Arrays]], *, patient: bool
    ) -> None:
        super().__init__(card, graph, head)
        self._parts, self._patient = parts, patient
        self._heads: dict[bytes, Future[Head | None]] = {}
        self._solver = ThreadPoolExecutor(1, "absence")

    def _assess(self, windows: Floats) -> tuple[Floats, Floats]:
        if not self.card.labels or not len(windows) or not math.isnan(windows.min()):
            return super()._assess(windows)
        absent = np.isnan(windows.min(axis=1))
        np.copyto(windows, 0, where=absent[:, None])
        features = self._extract(windows)
        scores = np.zeros((len(windows), len(self.card.labels)), np.float32)
        novelty = np.full(len(windows), UNFAMILIAR, np.float32)
        for channels in np.unique(absent, axis=0):
            if head := self._head_without(channels):
                rows = (absent == channels).all(axis=1)
                scores[rows] = head.scores(features[rows])
                novelty[rows] = head.novelty(features[rows], scores[rows])
        return scores, novelty

    def _head_without(self, channels: NDArray[np.bool_]) -> Head | None:
        if not channels.any():
            return self._head
        if (key := channels.tobytes()) not in self._heads:
            if len(self._heads) >= KEPT_HEADS:
                self._heads.pop(next(iter(self._heads))).cancel()
            self._heads[key] = self._solver.submit(self._solve, channels)
        return self._heads[key].result() if self._patient or self._heads[key].done() else None

    def _solve(self, channels: NDArray[np.bool_]) -> Head | None:
        if (spoilt := self._depending_on(channels)).all():
            return None
        knowledge = Knowledge.from_parts(self._parts())
        doubt = np.where(spoilt, np.float32(ENDLESS_DOUBT), knowledge.doubt)
        return replace(knowledge, doubt=doubt).head(self.card.recipe)

    def _depending_on(self, channels: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Found by trial, so that it holds for any network: which features change when only these channels do."""
        noise = np.random.default_rng(0).standard_normal((4, self.card.recipe.window_samples, len(channels)))
        probes = (noise * np.array([0.1, 1, 3, 10])[:, None, None]).astype(np.float32)
        spoilt: NDArray[np.bool_] = (self._extract(probes) != self._extract(probes * ~channels)).any(axis=0)
        return spoilt
