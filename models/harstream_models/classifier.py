"""A model, ready to answer: its graph gives the features, and its head the verdicts."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import accumulate, groupby, islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import onnxruntime

from harstream_models import ModelError
from harstream_models.drift import Room
from harstream_models.events.detector import Detectors
from harstream_models.features.motion import motion_of
from harstream_models.head import Head, Verdict
from harstream_models.head.open_set import OpenSetHead
from harstream_models.head.statistics import ENDLESS_DOUBT, TAUGHT_BELOW, ClassStatistics
from harstream_models.model import INPUT, OUTPUT, Arrays, Floats, Mask, ModelMetadata
from harstream_models.recurring import FeatureSpace

BATCH_VALUES = 2**16  # Larger batches fall out of the cache, and the runtime never returns their memory.
MOST_WINDOWS = 64
# These optimisation passes take a quarter of the time to load, and gain nothing on such small graphs.
IDLE_PASSES = ["ConstantSharing", "CommonSubexpressionElimination", "ReshapeFusion"]
KEPT_HEADS = 32
UNFAMILIAR = 2.0  # The novelty of a window that cannot be judged.
# A recording also holds its start, its end and its pauses, so its novelty is this quantile of its windows'.
FAMILIAR_SHARE = 0.25


def batch_size(values: int) -> int:
    """How many windows of so many values are best run together."""
    return min(MOST_WINDOWS, max(1, BATCH_VALUES // values))


class GraphRunner:
    """Windows [count, samples, channels] to features [count, size], on one thread: an idle pool would spin."""

    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        try:
            self._session = onnxruntime.InferenceSession(
                graph, options, ["CPUExecutionProvider"], enable_fallback=0, disabled_optimizers=IDLE_PASSES
            )
        except Exception as error:  # The runtime's errors share no narrower base.
            raise ModelError(f"the model's graph cannot be loaded: {error}") from None
        _, samples, channels = self._session.get_inputs()[0].shape
        self.batch = batch_size(samples * channels)

    def __call__(self, windows: Floats) -> Floats:
        if len(windows) > self.batch:
            return np.concatenate([self(windows[at : at + self.batch]) for at in range(0, len(windows), self.batch)])
        try:
            features: Floats = self._session.run([OUTPUT], {INPUT: np.ascontiguousarray(windows, np.float32)})[0]
        except Exception as error:
            raise ModelError(f"the model's graph failed: {error}") from None
        return features


class Verdicts(NamedTuple):
    probabilities: Floats  # [windows, labels]. They fall short of 1 by the chance that this was never taught.
    known: Mask  # False means that the answer is `unknown`.
    motion: Floats  # 1 is the edge of stillness.
    novelty: Floats  # At most 1 for familiar windows.
    features: Floats | None = None  # A row is NaN if a source was absent from its window.

    @property
    def moving(self) -> Mask:
        return self.motion > 1


class Classifier:
    def __init__(self, metadata: ModelMetadata, graph: bytes, head: Arrays, room: Arrays | None = None) -> None:
        self.metadata = metadata
        self.bearings: Floats | None = (
            None  # [labels, places, vectors, 3]. With them, a stream follows a turned sensor.
        )
        self.detectors: Detectors | None = None  # Of the events, if the model has any.
        self.space: FeatureSpace | None = None  # With it, a stream notices unknown movements that come back.
        self._extract = GraphRunner(graph)
        self._motion = motion_of(metadata.recipe, metadata.channels)
        try:
            self._head: Head = OpenSetHead(**head)
        except TypeError:
            raise ModelError("the model's head is damaged: it does not hold the arrays that a head needs") from None
        self.room: Room | None = None
        if room and Room.is_known(room, len(metadata.labels)):
            self.room = Room(room["profile"], metadata.channels, self._head.distances(metadata.recipe).min())

    @property
    def moves(self) -> list[bool]:
        """Whether each label is a movement, as opposed to a posture."""
        return list((self._head.moves > 0).tolist())

    def classify(self, windows: Floats) -> Verdicts:
        features = None
        if self.metadata.labels and len(windows):
            verdicts, features = self._assess(windows)
            probabilities = np.array([self._head.probabilities(verdict) for verdict in verdicts])
            novelty = np.array([verdict.novelty for verdict in verdicts])
        else:
            probabilities, novelty = np.zeros((len(windows), len(self.metadata.labels))), np.full(len(windows), np.inf)
        return Verdicts(probabilities, novelty <= 1, self._motion.level(windows), novelty, features)

    def knows(self, mean: Floats) -> bool:
        """Whether some windows' mean features are those of a label. A mean is less novel than its windows are."""
        return self._head.assess_means(mean[None])[0].novelty <= TAUGHT_BELOW

    def feature_space(self, statistics: ClassStatistics) -> FeatureSpace:
        return FeatureSpace(self.metadata, statistics, self._extract)

    def judge(self, recordings: Sequence[Iterable[Floats]]) -> list[tuple[str | None, bool, float]]:
        """One verdict over all of each recording's windows: the best label, whether it is known, and the confidence."""
        labels = self.metadata.labels
        return [
            (labels[one.best], one.novelty <= 1, self.probabilities(one)[one.best]) if one else (None, False, 0.0)
            for one in self.summarise(recordings)
        ]

    def summarise(self, recordings: Sequence[Iterable[Floats]]) -> list[Verdict | None]:
        """All of each recording's windows as one, or None if there is no window or no label."""
        summaries: list[Verdict | None] = [None] * len(recordings)
        for number, rows in groupby(self._weighed(recordings) if self.metadata.labels else (), itemgetter(0)):
            votes, novelties = np.zeros(len(self.metadata.labels)), list[tuple[float, float]]()
            for _, verdict, weight in rows:
                votes += np.multiply(weight, verdict.shares)
                novelties.append((verdict.novelty, weight))
            ordered, weights = zip(*sorted(novelties), strict=True)
            reached = list(accumulate(weights))
            novelty = ordered[bisect_left(reached, FAMILIAR_SHARE * reached[-1])]
            summaries[number] = Verdict(int(votes.argmax()), (votes / votes.sum()).tolist(), novelty)
        return summaries

    def probabilities(self, verdict: Verdict) -> list[float]:
        return self._head.probabilities(verdict)

    def _weighed(self, recordings: Iterable[Iterable[Floats]]) -> Iterator[tuple[int, Verdict, float]]:
        """For each window: its recording's number, its verdict and its weight. Short recordings share a batch."""
        windows = ((number, window.copy()) for number, own in enumerate(recordings) for window in own)
        while batch := list(islice(windows, self._extract.batch)):
            numbers, values = [number for number, _ in batch], np.array([window for _, window in batch], np.float32)
            verdicts, _ = self._assess(values)
            # A gesture's recording is judged by the gesture, not by the pauses around it.
            weights = self._motion.level(values) + 1e-6 if self.metadata.recipe.gesture else np.ones(len(values))
            yield from zip(numbers, verdicts, weights.tolist(), strict=True)

    def _assess(self, windows: Floats) -> tuple[list[Verdict], Floats]:
        features = self._extract(windows)
        return self._head.assess(features), features


class MarginalisingClassifier(Classifier):
    """Answers from the remaining sources while one of a fused stream's is absent, which makes its channels NaN.

    The head is Gaussian, so leaving out the features that depend on those channels gives exactly the head that the
    others would have taught. Where none is left, as with an encoder that mixes all its input, the answer is `unknown`.
    Absent channels are zeroed in place, so that they show no motion.

    Such a head takes a moment to work out. Unless `patient`, the answer is `unknown` meanwhile, and nothing waits.
    """

    def __init__(
        self,
        metadata: ModelMetadata,
        graph: bytes,
        head: Arrays,
        parts: Callable[[], dict[str, Arrays]],
        room: Arrays | None = None,
        *,
        patient: bool,
    ) -> None:
        super().__init__(metadata, graph, head, room)
        self._parts, self._patient = parts, patient
        self._heads: dict[bytes, Future[Head | None]] = {}
        self._solver = ThreadPoolExecutor(1, "absence")

    def _assess(self, windows: Floats) -> tuple[list[Verdict], Floats]:
        if not math.isnan(windows.min()):
            return super()._assess(windows)
        absent = np.isnan(windows.min(axis=1))
        np.copyto(windows, 0, where=absent[:, None])
        features, size = self._extract(windows), len(self.metadata.labels)
        verdicts = [Verdict(0, [1 / size] * size, UNFAMILIAR)] * len(windows)
        for channels in np.unique(absent, axis=0):
            if head := self._head_without(channels):
                rows = np.flatnonzero((absent == channels).all(axis=1))
                for row, verdict in zip(rows, head.assess(features[rows]), strict=True):
                    verdicts[row] = verdict
        features[absent.any(axis=1)] = np.nan
        return verdicts, features

    def _head_without(self, channels: Mask) -> Head | None:
        if not channels.any():
            return self._head
        if (key := channels.tobytes()) not in self._heads:
            if len(self._heads) >= KEPT_HEADS:
                self._heads.pop(next(iter(self._heads))).cancel()
            self._heads[key] = self._solver.submit(self._solve, channels)
        return self._heads[key].result() if self._patient or self._heads[key].done() else None

    def _solve(self, channels: Mask) -> Head | None:
        if (spoilt := self._depending_on(channels)).all():
            return None
        statistics = ClassStatistics.from_parts(self._parts())
        doubt = np.where(spoilt, np.float32(ENDLESS_DOUBT), statistics.doubt)
        return replace(statistics, doubt=doubt).head(self.metadata.recipe)

    def _depending_on(self, channels: Mask) -> Mask:
        """Which features change when only these channels do. It is found by trial, so that it holds for any graph."""
        noise = np.random.default_rng(0).standard_normal((4, self.metadata.recipe.window_samples, len(channels)))
        probes = (noise * np.array([0.1, 1, 3, 10])[:, None, None]).astype(np.float32)
        spoilt: Mask = (self._extract(probes) != self._extract(probes * ~channels)).any(axis=0)
        return spoilt
