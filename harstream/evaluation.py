"""Scores a model's windows against their labels, and its events against the episodes of continuous recordings."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, median

from msgspec import Struct

from harstream import names
from harstream.datasets.prediction import WindowVerdict
from harstream.protocol.requests import Attachment, Span
from harstream_models import UNKNOWN
from harstream_models.model import ModelMetadata


class Events(Struct):
    episodes: int
    missed: int
    median_delay_s: float | None
    false_events: int  # Started while only other labels were going on, or a second time in one episode.
    false_events_per_hour: float  # Of labelled time.
    unlabelled_events: int  # Started where the labels file says nothing, so they cannot be judged.


class Unscored(Struct):
    """A label's recordings and episodes that no window was found for."""

    count: int
    of: int  # If that is all of them, the label is in no other figure of windows.
    fix: str


class Scores(Struct, kw_only=True):
    """Shares are from 0 to 1, and count windows. For a label that the model lacks, `unknown` is the right answer."""

    recordings: int
    windows: int
    accuracy: float
    top_accuracy: float | None  # Of the best known label, as if the model never said `unknown`.
    unknown_rate: float
    untaught: list[str]  # Labels of the recordings that the model lacks.
    unscored: dict[str, Unscored]
    f1: dict[str, float]
    confusion: dict[str, dict[str, int]]  # True label, then answer.
    events: Events | None = None
    domains: dict[str, "Scores"] = {}


class Scorer:
    def __init__(self, metadata: ModelMetadata) -> None:
        self._labels, self._window_s = metadata.labels, metadata.recipe.window_s
        self._recordings = self._false = self._unlabelled = 0
        self._labelled_s = 0.0
        self._delays: list[float | None] = []
        self._pairs: Counter[tuple[str, str]] = Counter()
        self._top_right: Counter[bool] = Counter()
        self._given, self._windowless = Counter[str](), Counter[str]()
        self._enough_s = metadata.recipe.window_s + metadata.recipe.hop_s

    def add(self, about: Attachment, verdicts: Sequence[WindowVerdict]) -> None:
        self._recordings += 1
        spans = [Span(span.start, span.end, names.answer(span.label, self._labels)) for span in about.spans]
        if about.label:
            self._count(names.answer(about.label, self._labels), verdicts)
        for span in spans:
            # Windows that lie inside the episode or, if it is shorter than a window, hold all of it.
            earliest, latest = sorted((span.start + self._window_s, span.end))
            self._count(span.label, _ending(verdicts, earliest, latest))
            self._labelled_s += span.end - span.start
            if span.label in self._labels:
                shown = _ending(verdicts, span.start, span.end + self._window_s)
                self._delays.append(next((v.end_s - span.start for v in shown if v.label == span.label), None))
        if spans:
            self._judge_starts(spans, verdicts)

    def scores(self) -> Scores:
        pairs, total = self._pairs, self._pairs.total()
        shown = list(dict.fromkeys(truth for truth, _ in pairs))
        expected, said, right = Counter[str](), Counter[str](), Counter[str]()
        for (truth, answer), count in pairs.items():
            proper = truth if truth in self._labels else UNKNOWN
            expected[proper] += count
            said[answer] += count
            right[proper] += count * (answer == proper)
        answers = (*self._labels, UNKNOWN)
        fix = f"give it {self._enough_s:g} s or more of unbroken signal, or train a recipe with a shorter `window_s`"
        return Scores(
            recordings=self._recordings,
            windows=total,
            accuracy=right.total() / max(1, total),
            top_accuracy=fmean(self._top_right.elements()) if self._top_right else None,
            unknown_rate=said[UNKNOWN] / max(1, total),
            untaught=[label for label in shown if label not in answers],
            unscored={label: Unscored(count, self._given[label], fix) for label, count in self._windowless.items()},
            f1={label: 2 * right[label] / (expected[label] + said[label]) for label in answers if expected[label]},
            confusion={
                truth: {answer: pairs[truth, answer] for answer in answers}
                for truth in dict.fromkeys((*self._labels, *shown))
                if truth in shown
            },
            events=self._events() if self._labelled_s else None,
        )

    def _count(self, truth: str, verdicts: Sequence[WindowVerdict]) -> None:
        self._given[truth] += 1
        if not verdicts:
            self._windowless[truth] += 1
        self._pairs.update((truth, verdict.top if verdict.known and verdict.top else UNKNOWN) for verdict in verdicts)
        if truth in self._labels:
            self._top_right.update(verdict.top == truth for verdict in verdicts)

    def _judge_starts(self, spans: list[Span], verdicts: Sequence[WindowVerdict]) -> None:
        announced = set[Span]()
        for (before, _), (label, at) in pairwise([(UNKNOWN, 0.0), *((v.label, v.end_s) for v in verdicts)]):
            if label not in (before, UNKNOWN):
                # A label trails what caused it by up to a window, and by the smoother's wait.
                recent = [span for span in spans if span.start <= at and at - 2 * self._window_s <= span.end]
                if fresh := [span for span in recent if span.label == label and span not in announced]:
                    announced.add(fresh[-1])
                else:
                    labelled = any(at <= span.end for span in recent)
                    self._false += labelled
                    self._unlabelled += not labelled

    def _events(self) -> Events:
        delays = [delay for delay in self._delays if delay is not None]
        return Events(
            episodes=len(self._delays),
            missed=len(self._delays) - len(delays),
            median_delay_s=round(median(delays), 2) if delays else None,
            false_events=self._false,
            false_events_per_hour=round(3600 * self._false / self._labelled_s, 2),
            unlabelled_events=self._unlabelled,
        )


def _ending(verdicts: Sequence[WindowVerdict], earliest: float, latest: float) -> Sequence[WindowVerdict]:
    def end(verdict: WindowVerdict) -> float:
        return verdict.end_s

    return verdicts[bisect_left(verdicts, earliest, key=end) : bisect_right(verdicts, latest, key=end)]
