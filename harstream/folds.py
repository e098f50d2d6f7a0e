"""Scores a method by leaving out each person or room in turn."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from statistics import fmean

from msgspec import Struct

from harstream import parallel
from harstream.api import Recognizer
from harstream.datasets.recordings import Decoded, Recording, naming, samples_of, with_columns_decided
from harstream.errors import HarstreamError
from harstream.evaluation.events import EventScores, Judged, pooled
from harstream.evaluation.recordings import evaluate
from harstream.evaluation.scores import Scores
from harstream_adapters import SourceSettings
from harstream_models import methods
from harstream_models.recipe import Recipe
from harstream_models.report import Progress, stage

Fold = tuple[Scores, list[dict[str, Judged]]]  # With the events of each recording that was left out.


class MethodScores(Struct, kw_only=True):
    """One method's folds. Each fold counts equally in a mean, however many windows it has."""

    accuracy: float | None  # None, like the next three, if there are only events.
    top_accuracy: float | None
    worst: str | None  # The domain of the fold with the lowest accuracy.
    worst_accuracy: float | None
    once: dict[str, EventScores]  # Of all folds together.
    folds: dict[str, Scores]  # By the domain that was left out.


class LeaveOneOut(Struct, kw_only=True):
    recipe: str
    methods: dict[str, MethodScores]
    notes: list[str]


def leave_one_out(
    recordings: Sequence[Recording],
    recipe: Recipe,
    method_names: Sequence[str],
    settings: SourceSettings,
    progress: Progress,
    unlabelled: Sequence[Recording] = (),
    processes: int = 1,
) -> LeaveOneOut:
    """For each domain and method, trains on the other domains and scores that one. The data is held in memory."""
    domains = list(dict.fromkeys(one.domain for one in recordings))
    if len(domains) < 2:
        raise HarstreamError("bad_input", f"leaving one out needs two or more people or rooms, not only {domains[0]}")
    settings = with_columns_decided((one.content for one in recordings), settings)
    recordings, unlabelled = ([_decoded(one, settings) for one in part] for part in (recordings, unlabelled))
    folds: dict[str, dict[str, Scores]] = {name: {} for name in method_names}
    runs, notes, judged = list(product(domains, folds)), list[str](), defaultdict[str, list[dict[str, Judged]]](list)

    def fold(number: int) -> Fold:
        (domain, name), events = runs[number], list[dict[str, Judged]]()
        taught, recognizer = [one for one in recordings if one.domain != domain], Recognizer(recipe)
        # Another process cannot draw this one's progress.
        advance = stage(progress, number / len(runs), (number + 1) / len(runs)) if processes < 2 else lambda _: None
        method = methods.for_first_lesson(name) or name
        if not recognizer.teach("train", taught, method=method, unlabelled=unlabelled, progress=advance):
            cause = "; ".join(recognizer.omissions_ or recognizer.report_.reasons)
            raise HarstreamError("bad_input", f"nothing can be trained without {domain}: {cause}")
        left_out = [one._replace(domain="") for one in recordings if one.domain == domain]
        return evaluate(recognizer.predictor, left_out, on_events=events.append), events

    for number, (scores, events) in enumerate(parallel.in_order(fold, range(len(runs)), Fold, processes)):
        progress((number + 1) / len(runs))
        domain, name = runs[number]
        judged[name] += events
        if not (scores.windows or scores.once):
            notes.append(f"{domain} is not scored: none of its recordings fills half a window")
            continue
        folds[name][domain] = scores
        if scores.untaught:
            notes.append(f"no other domain taught {', '.join(scores.untaught)}, so `unknown` is right for {domain}'s")
        if scores.unscored:
            notes.append(f"{domain} has recordings or episodes too short to score, of {', '.join(scores.unscored)}")
    if not all(folds.values()):
        raise HarstreamError("bad_input", "no labelled stretch holds a window; try a shorter --window")
    summaries = {name: _summary(own, pooled(judged[name])) for name, own in folds.items()}
    return LeaveOneOut(recipe=recipe.name, methods=summaries, notes=list(dict.fromkeys(notes)))


def _decoded(recording: Recording, settings: SourceSettings) -> Recording:
    with naming(recording.about.name):
        return recording._replace(content=Decoded(list(samples_of(recording.content, settings))))


def _summary(folds: dict[str, Scores], once: dict[str, EventScores]) -> MethodScores:
    shares = {domain: one.accuracy for domain, one in folds.items() if one.accuracy is not None}
    worst = min(shares, key=shares.__getitem__, default=None)
    tops = [one.top_accuracy for one in folds.values() if one.top_accuracy is not None]
    return MethodScores(
        accuracy=fmean(shares.values()) if shares else None,
        top_accuracy=fmean(tops) if tops else None,
        worst=worst,
        worst_accuracy=min(shares.values(), default=None),
        once=once,
        folds=folds,
    )
