"""Commands that classify recordings, and score a model or a method on them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter
from msgspec import to_builtins

from harstream import limits, parallel
from harstream.cli.datasets import LABELLING, Labelling
from harstream.cli.display import as_json, complain, progress_bar, say_json
from harstream.cli.jobs import current
from harstream.cli.options import SENSOR, Json, ModelDir, Sensor
from harstream.cli.scores import say_folds, say_scores
from harstream.errors import HarstreamError
from harstream.names import printable

if TYPE_CHECKING:
    from harstream.datasets.layouts import DataSet
    from harstream.datasets.prediction import Predictor
    from harstream.datasets.recordings import Recording
    from harstream.evaluation.scores import Scores
    from harstream.folds import LeaveOneOut


@Parameter(name="*", group=Group("Leave one out", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Folds:
    leave_one_out: bool = False
    """For each person or room, train on the others and score that one. Needs domains and --recipe."""
    recipe: str | None = None
    """imu, imu-gesture, csi, csi-gesture, table, or the path of your own."""
    method: tuple[str, ...] = ()
    """A method of `train`. Repeat it to compare several."""
    event: tuple[str, ...] = ()
    """A label that happens once, such as a fall. It may be repeated."""
    window: float | None = None
    """Seconds in a window, instead of the recipe's."""
    hop: float | None = None
    """Seconds between windows, instead of the recipe's."""
    seed: int | None = None
    """For everything random in training."""
    unlabelled: Path | None = None
    """A folder of recordings with no labels, which every fold learns from."""


FOLDS = Folds()
BYTES_A_PROCESS = 2 * limits.MEGABYTE  # Less is done before a process would have paid for its start.
MEMORY_A_FOLD = 2000 * limits.MEGABYTE  # Twice what the largest lessons take.


def predict(
    *paths: Path,
    model: ModelDir,
    windows: bool = False,
    events: bool = False,
    sensor: Sensor = SENSOR,
    json: Json = False,
) -> int:
    """Classify recordings.

    Args:
        paths: Recordings, folders of them, or patterns.
        windows: Give every window, instead of one verdict for each recording.
        events: Give each message that a stream would publish on `event/`, timed from the first sample.
    """
    from harstream.datasets.folders import recordings_in

    if windows and events:
        raise HarstreamError("bad_request", "give --windows or --events, not both")
    predictor, files, refused = _predictor(model, sensor), recordings_in(paths), 0
    if not files:
        raise HarstreamError("bad_input", "there is no recording to classify; name a file, or a folder that holds some")
    lines_of = partial(_lines, predictor, windows=windows, events=events, json=json)
    with progress_bar() as advance:
        for number, lines in enumerate(parallel.in_order(lines_of, files, list[str], _processes(files))):
            advance("predict", number / len(files))
            try:
                for line in lines:
                    print(line, flush=True)
            except HarstreamError as error:  # One bad file does not cost the verdicts on the others.
                complain(f"error: {error.message}")
                refused += 1
    return 2 if refused else 0


def evaluate(
    data: Path,
    /,
    *,
    model: Annotated[Path | None, Parameter(help="The model's folder. Needed unless --leave-one-out.")] = None,
    labelling: Labelling = LABELLING,
    plot: Path | None = None,
    folds: Folds = FOLDS,
    sensor: Sensor = SENSOR,
    json: Json = False,
) -> None:
    """Score a model on labelled recordings, or score methods by leaving out each person or room in turn.

    Args:
        data: Laid out as for `train`.
        plot: Draw the confusion matrix, or each fold's accuracy, and the events' curves into this PNG, SVG or PDF file.
    """
    from harstream.cli import pictures

    pictures.check(plot)
    source = labelling.at(data)
    if folds.leave_one_out:
        if model or not source.has_domains or not folds.recipe:
            fix = "give --domains and --recipe, and no --model; --domain-column or {domain} can stand for --domains"
            raise HarstreamError("bad_request", f"--leave-one-out trains its own models: {fix}")
        found = _leave_one_out(source, folds, folds.recipe, sensor)
        say_json(found) if json else say_folds(found)
        if plot:
            pictures.folds(found, plot)
    elif model and folds == FOLDS:
        scores = _score(source, model, sensor)
        say_json(scores) if json else say_scores(scores, str(model))
        if plot:
            pictures.scores(scores, plot)
    elif model and folds.event:
        raise HarstreamError("bad_request", "a model knows which of its labels are events; leave --event out")
    else:
        raise HarstreamError(
            "bad_request",
            "give --model to score a model, or --leave-one-out with --recipe to train and score each fold",
        )


def _score(source: "DataSet", model: Path, sensor: Sensor) -> "Scores":
    from harstream.evaluation.recordings import evaluate
    from harstream.evaluation.scores import Unscored

    predictor = _predictor(model, sensor)
    recordings = source.for_model(predictor.metadata, sensor.settings())
    with progress_bar() as advance:
        scores = evaluate(predictor, recordings, partial(advance, "evaluate"), processes=_processes(recordings))
    if not (scores.windows or scores.once):
        data, labels = source.path, ", ".join(scores.unscored) or "all"
        raise HarstreamError("bad_input", f"no labelled stretch in {data} fills half a window; too short are: {labels}")
    for label in source.empty_labels(recordings):
        scores.unscored[label] = Unscored(0, 0, "put recordings into its folder")
    return scores


def _leave_one_out(source: "DataSet", folds: Folds, recipe: str, sensor: Sensor) -> "LeaveOneOut":
    from harstream.datasets.lessons import with_events
    from harstream.folds import leave_one_out
    from harstream_models import methods
    from harstream_models.plugins import ATTENTION, NO_ENCODER
    from harstream_models.recipe import load_recipe

    chosen = load_recipe(recipe, window_s=folds.window, hop_s=folds.hop, seed=folds.seed)
    # Any other encoder may use all the cores by itself.
    if side_by_side := chosen.network in (ATTENTION, NO_ENCODER):
        os.environ.setdefault("OMP_NUM_THREADS", "1")
    spare = source.unlabelled(folds.unlabelled, sensor.settings()) if folds.unlabelled else []
    names = folds.method or (methods.default_to_train(chosen, unlabelled=bool(spare))[0],)
    if "cosmo" in names and not spare:
        raise HarstreamError("bad_request", "cosmo needs --unlabelled DIR")
    for name in names:  # A wrong method is refused before any fold is trained.
        methods.load(methods.for_first_lesson(name) or name, "train")
    recordings = source.labelled(sensor.settings(), clocked=chosen.sensor.clocked, besides=folds.unlabelled)
    recordings = with_events(recordings, folds.event)
    room = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // MEMORY_A_FOLD
    processes = min(_processes(recordings), room) if side_by_side else 1
    with progress_bar() as advance:
        progress = partial(advance, "train and score")
        return leave_one_out(recordings, chosen, names, sensor.settings(), progress, spare, processes)


def _predictor(model: Path, sensor: Sensor) -> "Predictor":
    from harstream.datasets.prediction import Predictor
    from harstream.store.folder import ModelFolder

    return Predictor(current(ModelFolder(model)).bundle, sensor.settings())


def _processes(recordings: Sequence["Recording"]) -> int:
    from harstream.datasets.recordings import size_of

    return min(parallel.cores(), sum(size_of(one.content) for one in recordings) // BYTES_A_PROCESS)


def _lines(predictor: "Predictor", recording: "Recording", *, windows: bool, events: bool, json: bool) -> Iterator[str]:
    """What `predict` prints for one recording."""
    from harstream.datasets.recordings import naming

    with naming(recording.about.name):
        for value, text in _events(predictor, recording) if events else _verdicts(predictor, recording, windows):
            yield as_json(value) if json else printable(f"{recording.about.name}  {text}")


def _verdicts(predictor: "Predictor", recording: "Recording", windows: bool) -> Iterator[tuple[object, str]]:
    name, window = recording.about.name, None
    for window in predictor.windows(name, recording.content) if windows else ():
        yield window, f"{window.end_s:8.2f} s  {window.label}  (top: {window.top}, {window.confidence:.0%})"
    if not window:
        verdict = predictor.file(name, recording.content)
        detail = verdict.reason or (f"top: {verdict.top}, {verdict.confidence:.0%}" if verdict.top else "no event")
        yield verdict, f"{verdict.label}  ({detail})"


def _events(predictor: "Predictor", recording: "Recording") -> Iterator[tuple[object, str]]:
    for event in predictor.events(recording.content):
        fields = {key: value for key, value in to_builtins(event).items() if key != "stream"}
        value = {"file": recording.about.name, **fields, "time": round(event.time, 3)}
        yield value, f"{event.time:8.2f} s  {event.summary}"
