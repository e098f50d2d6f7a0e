"""Commands that run a stored model over recordings."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from harstream.cli.display import complain, percent, progress_bar, say, say_json, say_table
from harstream.cli.jobs import current
from harstream.cli.options import SENSOR, Domains, Json, ModelDir, Sensor
from harstream.errors import HarstreamError
from harstream.names import printable

if TYPE_CHECKING:
    from harstream.datasets.prediction import Predictor
    from harstream.evaluation import Scores


def predict(*paths: Path, model: ModelDir, windows: bool = False, sensor: Sensor = SENSOR, json: Json = False) -> int:
    """Classify recordings.

    Args:
        paths: Recordings, or folders of them.
        windows: Give every window, instead of one verdict for each recording.
    """
    from harstream.datasets.folders import recordings_in
    from harstream.datasets.recordings import naming

    predictor, files, refused = _predictor(model, sensor), list(recordings_in(paths)), 0
    if not files:
        raise HarstreamError("bad_input", "there is no recording to classify; name a file, or a folder that holds some")
    with progress_bar() as advance:
        for number, path in enumerate(files):
            advance("predict", number / len(files))
            try:
                with naming(str(path)):
                    _say_verdicts(predictor, path, windows=windows, json=json)
            except HarstreamError as error:  # One bad file does not cost the verdicts on the others.
                complain(f"error: {error.message}")
                refused += 1
    return 2 if refused else 0


def evaluate(
    data: Path,
    /,
    *,
    model: ModelDir,
    domains: Domains = False,
    plot: Path | None = None,
    sensor: Sensor = SENSOR,
    json: Json = False,
) -> None:
    """Score a model on labelled recordings.

    Args:
        data: Laid out as `DATA/<label>/<recording>`, or continuous recordings with their labels files.
        plot: Draw the confusion matrix into this PNG, SVG or PDF file.
    """
    from harstream.cli import pictures
    from harstream.datasets.folders import empty_labels, labelled
    from harstream.datasets.recordings import naming
    from harstream.evaluation import Scorer, Unscored

    pictures.check(plot)
    predictor, recordings = _predictor(model, sensor), labelled(data, domains=domains)
    overall, by_domain = Scorer(predictor.metadata), defaultdict[str, Scorer](lambda: Scorer(predictor.metadata))
    with progress_bar() as advance:
        for number, (about, content, domain) in enumerate(recordings):
            advance("evaluate", number / len(recordings))
            with naming(about.name):
                verdicts = list(predictor.windows(about.name, content))
            for scorer in (overall, by_domain[domain]) if domains else (overall,):
                scorer.add(about, verdicts)
    scores = overall.scores()
    if not scores.windows:
        labels = ", ".join(scores.unscored)
        raise HarstreamError("bad_input", f"no labelled stretch in {data} fills half a window; too short are: {labels}")
    for label in empty_labels(data, recordings, domains=domains):
        scores.unscored[label] = Unscored(0, 0, "put recordings into its folder")
    scores.domains = {domain: scorer.scores() for domain, scorer in by_domain.items()}
    say_json(scores) if json else _say_scores(scores)
    if plot:
        pictures.confusion(scores, plot)


def _predictor(model: Path, sensor: Sensor) -> "Predictor":
    from harstream.datasets.prediction import Predictor
    from harstream.store.folder import ModelFolder

    return Predictor(current(ModelFolder(model)).bundle, sensor.settings())


def _say_verdicts(predictor: "Predictor", path: Path, *, windows: bool, json: bool) -> None:
    name, told = printable(str(path)), False
    for window in predictor.windows(name, path) if windows else ():
        told = True
        line = f"{name}  {window.end_s:8.2f} s  {window.label}  (top: {window.top}, {window.confidence:.0%})"
        say_json(window) if json else say(line)
    if not told:
        verdict = predictor.file(name, path)
        detail = verdict.reason or f"top: {verdict.top}, {verdict.confidence:.0%}"
        say_json(verdict) if json else say(f"{name}  {verdict.label}  ({detail})")


def _say_scores(scores: "Scores") -> None:
    say(f"{scores.windows} windows of {scores.recordings} recordings")
    say(f"accuracy {percent(scores.accuracy)}; unknown {percent(scores.unknown_rate)}")
    if scores.top_accuracy is not None:
        say(f"accuracy of the best known label {percent(scores.top_accuracy)}")
    for label, left in scores.unscored.items():
        extent = "not scored" if left.count == left.of else "only partly scored"
        cause = f"{left.count} of its {left.of} recordings or episodes hold no window" if left.of else "it has no data"
        say(f"note: {label} is {extent}: {cause}; {left.fix}")
    if scores.untaught:
        say(f"note: the model does not know {', '.join(scores.untaught)}, so `unknown` counts as right for that")
    say()
    *labels, unknown = next(iter(scores.confusion.values()))
    numbers = {label: str(number) for number, label in enumerate(labels, 1)}
    rows = [
        (numbers.get(truth), truth, percent(scores.f1.get(truth)), *(count or "." for count in answers.values()))
        for truth, answers in scores.confusion.items()
    ]
    say_table(("", "true label", "F1", *numbers.values(), unknown), rows)
    if events := scores.events:
        say()
        say(f"episodes missed: {events.missed} of {events.episodes}")
        say(f"median delay: {'-' if events.median_delay_s is None else events.median_delay_s} s")
        say(f"false events: {events.false_events} ({events.false_events_per_hour} an hour)")
        say(f"events in unlabelled time: {events.unlabelled_events}")
    if scores.domains:
        say()
        by_domain = [
            (name, s.windows, percent(s.accuracy), percent(s.unknown_rate)) for name, s in scores.domains.items()
        ]
        say_table(("domain", "windows", "accuracy", "unknown"), by_domain)
