"""Runs a model over labelled recordings, once each, and scores its activities and its events."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from msgspec import structs

from harstream import parallel
from harstream.datasets.prediction import Predictor, WindowVerdict
from harstream.datasets.recordings import Recording, naming
from harstream.evaluation.events import Judged, Scanned, judge, pooled, spans_of
from harstream.evaluation.scores import Scorer, Scores
from harstream.pipeline.spotter import HELD_S
from harstream_models.report import Progress

Result = tuple[list[WindowVerdict], dict[str, Judged]]  # Of one recording.


def evaluate(
    predictor: Predictor,
    recordings: Sequence[Recording],
    progress: Progress = lambda _share: None,
    on_events: Callable[[dict[str, Judged]], None] = lambda _judged: None,
    processes: int = 1,
) -> Scores:
    """The scores of all recordings together, and those of each domain that they name."""
    metadata = predictor.metadata
    scorers, events = (
        defaultdict[str, Scorer](lambda: Scorer(metadata)),
        defaultdict[str, list[dict[str, Judged]]](list),
    )
    results = parallel.in_order(partial(_run, predictor), recordings, Result, processes)
    for number, (recording, (verdicts, judged)) in enumerate(zip(recordings, results, strict=True), 1):
        progress(number / len(recordings))
        on_events(judged)
        for domain in {"", recording.domain}:
            scorers[domain].add(recording.about, verdicts)
            events[domain].append(judged)

    def scores(domain: str) -> Scores:
        return structs.replace(scorers[domain].scores(), once=pooled(events[domain]))

    return structs.replace(scores(""), domains={domain: scores(domain) for domain in scorers if domain})


def _run(predictor: Predictor, recording: Recording) -> Result:
    """A clip of an event may be cut close to the movement, so its ends are held, as when `predict` judges it."""
    about, content, _ = recording
    with naming(about.name):
        if about.label and spans_of(about, predictor.metadata)[0].event:
            verdicts, scanned = [], Scanned(predictor.scans(content, hold_ends=True))
            scanned.seconds = max(0, scanned.seconds - 2 * HELD_S)
        else:
            scanned = Scanned()
            verdicts = list(predictor.windows(about.name, content, scanned.add))
    return verdicts, judge(predictor.metadata, about, scanned)
