"""A model's scores, and how those of its activities are counted: by window, and by episode."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, median

from msgspec import Struct

from harstream.datasets.prediction import WindowVerdict
from harstream.evaluation.events import EventScores, spans_of
from harstream.protocol.requests import Attachment, Span
from harstream_models import UNKNOWN
from harstream_models.model import ModelMetadata

CONFIDENCE_EDGES = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)


class Episodes(Struct):
    """What a subscriber to the starts of activities would meet."""

    episodes: int
    missed: int
    median_delay_s: float | None
    false_events: int  # Started while only other labels were going on, or a second time in one episode.
    false_events_per_hour: float  # Of labelled time.
    unlabelled_events: int  # Started where the labels file says nothing, or at an event, so they cannot be judged.


class Unscored(Struct):
    """A label's recordings and episodes that no window was found for."""

    count: int
    of: int  # If `count` equals this, the label is missing from the other figures.
    fix: str


class Band(Struct):
    """The windows whose confidence lies from `low` up to `high`."""

    low: float
    high: float
    windows: int
    confidence: float  # Their mean.
    right: float  # The share whose `top` is right. It never is for a label that the model lacks.


class Scores(Struct, kw_only=True):
    """Shares are from 0 to 1, and count windows. For a label that the model lacks, `unknown` is the right answer."""

    recordings: int
    windows: int
    accuracy: float | None  # None if no window was scored, as when there are only events.
    top_accuracy: float | None  # Of the best known label, as if the model never said `unknown`.
    unknown_rate: float
    untaught: list[str]  # Labels of the recordings that the model lacks.
    taught_refused: float | None  # Of the windows of the model's labels, those answered `unknown`.
    untaught_refused: dict[str, float]  # The same for each other label, and for recordings of `unknown`.
    calibration: list[Band]
    calibration_error: float  # How far a band's confidence lies from its share right, averaged over the windows.
    unscored: dict[str, Unscored]
    f1: dict[str, float]
    confusion: dict[str, dict[str, int]]  # True label, then answer.
    events: Episodes | None = None
    once: dict[str, EventScores] = {}  # By event label.
    domains: dict[str, "Scores"] = {}


class Scorer:
    def __init__(self, metadata: ModelMetadata) -> None:
        self._metadata, self._labels, self._window_s = metadata, metadata.labels, metadata.recipe.window_s
        self._recordings = self._false = self._unlabelled = 0
        self._labelled_s = 0.0
        self._delays: list[float | None] = []
        self._pairs: Counter[tuple[str, str]] = Counter()
        self._top_right: Counter[bool] = Counter()
        self._confidences = defaultdict[int, list[tuple[float, bool]]](list)  # By band, and whether `top` was right.
        self._given, self._windowless = Counter[str](), Counter[str]()
        self._enough_s = metadata.recipe.window_s + metadata.recipe.hop_s

    def add(self, about: Attachment, verdicts: Sequence[WindowVerdict]) -> None:
        self._recordings += 1
        if self._metadata.events and not self._labels:
            return
        spans = spans_of(about, self._metadata)
        lasting, brief = [one for one in spans if not one.event], [one for one in spans if one.event]
        if not about.spans:
            for whole in lasting:
                self._count(whole.label, verdicts)
            return
        # A window that holds some of an event has no right answer among the activities.
        mixed = {one.end_s for span in brief for one in _ending(verdicts, span.start, span.end + self._window_s)}
        for span in lasting:
            # Windows that lie inside the episode or, if it is shorter than a window, hold all of it.
            earliest, latest = sorted((span.start + self._window_s, span.end))
            self._count(span.label, [one for one in _ending(verdicts, earliest, latest) if one.end_s not in mixed])
            self._labelled_s += span.end - span.start
            if span.label in self._labels:
                shown = _ending(verdicts, span.start, span.end + self._window_s)
                self._delays.append(next((v.end_s - span.start for v in shown if v.label == span.label), None))
        self._judge_starts(spans, verdicts)

    def scores(self) -> Scores:
        pairs, total = self._pairs, self._pairs.total()
        shown = list(dict.fromkeys(truth for truth, _ in pairs))
        expected, said, right = Counter[str](), Counter[str](), Counter[str]()
        for (truth, answer), count in pairs.items():
            proper = truth if truth in self._labels else UNKNOWN
            expected[proper] += count
            said[answer] += count
            if answer == proper:
                right[proper] += count
        answers, bands = (*self._labels, UNKNOWN), self._bands()
        taught = total - expected[UNKNOWN]
        fix = f"give it {self._enough_s:g} s or more of unbroken signal, or train a recipe with a shorter `window_s`"
        return Scores(
            recordings=self._recordings,
            windows=total,
            accuracy=right.total() / total if total else None,
            top_accuracy=fmean(self._top_right.elements()) if self._top_right else None,
            unknown_rate=said[UNKNOWN] / max(1, total),
            untaught=[label for label in shown if label not in answers],
            taught_refused=(said[UNKNOWN] - right[UNKNOWN]) / taught if taught else None,
            untaught_refused={
                label: pairs[label, UNKNOWN] / sum(pairs[label, answer] for answer in answers)
                for label in shown
                if label not in self._labels
            },
            calibration=bands,
            calibration_error=sum(band.windows * abs(band.confidence - band.right) for band in bands) / max(1, total),
            unscored={label: Unscored(count, self._given[label], fix) for label, count in self._windowless.items()},
            f1={label: 2 * right[label] / (expected[label] + said[label]) for label in answers if expected[label]},
            confusion={
                truth: {answer: pairs[truth, answer] for answer in answers}
                for truth in dict.fromkeys((*self._labels, *shown))
                if truth in shown
            },
            events=self._episodes() if self._labelled_s else None,
        )

    def _count(self, truth: str, verdicts: Sequence[WindowVerdict]) -> None:
        self._given[truth] += 1
        if not verdicts:
            self._windowless[truth] += 1
        self._pairs.update((truth, verdict.top if verdict.known and verdict.top else UNKNOWN) for verdict in verdicts)
        if truth in self._labels:
            self._top_right.update(verdict.top == truth for verdict in verdicts)
        for verdict in verdicts:
            band = bisect_right(CONFIDENCE_EDGES[1:-1], verdict.confidence)
            self._confidences[band].append((verdict.confidence, verdict.top == truth))

    def _bands(self) -> list[Band]:
        bands = []
        for band, windows in sorted(self._confidences.items()):
            confidence, right = map(fmean, zip(*windows, strict=True))
            bands.append(Band(CONFIDENCE_EDGES[band], CONFIDENCE_EDGES[band + 1], len(windows), confidence, right))
        return bands

    def _judge_starts(self, spans: list[Span], verdicts: Sequence[WindowVerdict]) -> None:
        announced = set[Span]()
        for (before, _), (label, at) in pairwise([(UNKNOWN, 0.0), *((v.label, v.end_s) for v in verdicts)]):
            if label not in (before, UNKNOWN):
                # A label trails what caused it by up to a window, and by the smoother's wait.
                recent = [span for span in spans if span.start <= at and at - 2 * self._window_s <= span.end]
                if fresh := [span for span in recent if span.label == label and span not in announced]:
                    announced.add(fresh[-1])
                elif any(at <= span.end for span in recent) and not any(span.event for span in recent):
                    self._false += 1
                else:
                    self._unlabelled += 1

    def _episodes(self) -> Episodes:
        delays = [delay for delay in self._delays if delay is not None]
        return Episodes(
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
