"""Scores a model's windows and events on labelled recordings, and a method by leaving out each domain in turn."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise, product
from statistics import fmean, median

from msgspec import Struct

from harstream import names
from harstream.api import Recognizer
from harstream.datasets.prediction import Predictor, WindowVerdict
from harstream.datasets.recordings import Decoded, Recording, naming, samples_of, with_columns_decided
from harstream.errors import HarstreamError
from harstream.protocol.requests import Attachment, Span
from harstream_adapters import SourceSettings
from harstream_models import UNKNOWN, methods
from harstream_models.model import ModelMetadata
from harstream_models.recipe import Recipe
from harstream_models.report import Progress, stage

CONFIDENCE_EDGES = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)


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
    accuracy: float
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
    events: Events | None = None
    domains: dict[str, "Scores"] = {}


class MethodScores(Struct, kw_only=True):
    """One method's folds. Each fold counts equally in a mean, however many windows it has."""

    accuracy: float
    top_accuracy: float | None
    worst: str  # The domain of the fold with the lowest accuracy.
    worst_accuracy: float
    folds: dict[str, Scores]  # By the domain that was left out.


class LeaveOneOut(Struct, kw_only=True):
    recipe: str
    methods: dict[str, MethodScores]
    notes: list[str]


class Scorer:
    def __init__(self, metadata: ModelMetadata) -> None:
        self._labels, self._window_s = metadata.labels, metadata.recipe.window_s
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
            if answer == proper:
                right[proper] += count
        answers, bands = (*self._labels, UNKNOWN), self._bands()
        taught = total - expected[UNKNOWN]
        fix = f"give it {self._enough_s:g} s or more of unbroken signal, or train a recipe with a shorter `window_s`"
        return Scores(
            recordings=self._recordings,
            windows=total,
            accuracy=right.total() / max(1, total),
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
            events=self._events() if self._labelled_s else None,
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
                elif any(at <= span.end for span in recent):
                    self._false += 1
                else:
                    self._unlabelled += 1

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


def evaluate(predictor: Predictor, recordings: Sequence[Recording], progress: Progress) -> Scores:
    """The scores of all recordings together, and those of each domain that they name."""
    overall, by_domain = Scorer(predictor.metadata), defaultdict[str, Scorer](lambda: Scorer(predictor.metadata))
    for number, (about, content, domain) in enumerate(recordings):
        progress(number / len(recordings))
        with naming(about.name):
            verdicts = list(predictor.windows(about.name, content))
        overall.add(about, verdicts)
        if domain:
            by_domain[domain].add(about, verdicts)
    scores = overall.scores()
    scores.domains = {domain: scorer.scores() for domain, scorer in by_domain.items()}
    return scores


def leave_one_out(
    recordings: Sequence[Recording],
    recipe: Recipe,
    method_names: Sequence[str],
    settings: SourceSettings,
    progress: Progress,
    unlabelled: Sequence[Recording] = (),
) -> LeaveOneOut:
    """For each domain and method, trains on the other domains and scores that one. The data is held in memory."""
    domains = list(dict.fromkeys(one.domain for one in recordings))
    if len(domains) < 2:
        raise HarstreamError("bad_input", f"leaving one out needs two or more people or rooms, not only {domains[0]}")
    settings = with_columns_decided((one.content for one in recordings), settings)
    recordings, unlabelled = ([_decoded(one, settings) for one in part] for part in (recordings, unlabelled))
    folds: dict[str, dict[str, Scores]] = {name: {} for name in method_names}
    runs, notes = list(product(domains, folds)), list[str]()
    for number, (domain, name) in enumerate(runs):
        taught = [one for one in recordings if one.domain != domain]
        recognizer, advance = Recognizer(recipe), stage(progress, number / len(runs), (number + 1) / len(runs))
        method = methods.for_first_lesson(name) or name
        if not recognizer.teach("train", taught, method=method, unlabelled=unlabelled, progress=advance):
            cause = "; ".join(recognizer.omissions_ or recognizer.report_.reasons)
            raise HarstreamError("bad_input", f"nothing can be trained without {domain}: {cause}")
        left_out = [one._replace(domain="") for one in recordings if one.domain == domain]
        scores = evaluate(recognizer.predictor, left_out, lambda _share: None)
        if not scores.windows:
            notes.append(f"{domain} is not scored: none of its recordings fills half a window")
            continue
        folds[name][domain] = scores
        if scores.untaught:
            notes.append(f"no other domain taught {', '.join(scores.untaught)}, so `unknown` is right for {domain}'s")
        if scores.unscored:
            notes.append(f"{domain} has recordings or episodes too short to score, of {', '.join(scores.unscored)}")
    if not all(folds.values()):
        raise HarstreamError("bad_input", "no labelled stretch holds a window; try a shorter --window")
    summaries = {name: _summary(own) for name, own in folds.items()}
    return LeaveOneOut(recipe=recipe.name, methods=summaries, notes=list(dict.fromkeys(notes)))


def _decoded(recording: Recording, settings: SourceSettings) -> Recording:
    with naming(recording.about.name):
        return recording._replace(content=Decoded(list(samples_of(recording.content, settings))))


def _summary(folds: dict[str, Scores]) -> MethodScores:
    worst = min(folds, key=lambda domain: folds[domain].accuracy)
    tops = [one.top_accuracy for one in folds.values() if one.top_accuracy is not None]
    return MethodScores(
        accuracy=fmean(one.accuracy for one in folds.values()),
        top_accuracy=fmean(tops) if tops else None,
        worst=worst,
        worst_accuracy=folds[worst].accuracy,
        folds=folds,
    )


def _ending(verdicts: Sequence[WindowVerdict], earliest: float, latest: float) -> Sequence[WindowVerdict]:
    def end(verdict: WindowVerdict) -> float:
        return verdict.end_s

    return verdicts[bisect_left(verdicts, earliest, key=end) : bisect_right(verdicts, latest, key=end)]
