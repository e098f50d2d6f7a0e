"""What users feel on HAPT's continuous recordings: episodes found, their delay, and false starts.

The smoother's settings are compared on people held out of the training set. Only the recipe's own are then scored on
the data set's nine test people.
"""

from collections.abc import Iterator
from itertools import groupby, product
from pathlib import Path

import msgspec
import numpy as np

from benchmarks import data, rig
from benchmarks.rig import Row
from benchmarks.room import Room
from harstream.datasets.folders import labelled
from harstream.datasets.prediction import Predictor
from harstream.evaluation.scores import Episodes, Scorer
from harstream.pipeline.events import Smoother
from harstream.store.folder import ModelFolder
from harstream_adapters import SourceSettings
from harstream_models.settings import Smoothing

OTHERS = [person for person in range(1, 31) if person not in data.HAPT_TEST_PEOPLE]
BASIC = ("walking", "upstairs", "downstairs", "sitting", "standing", "lying")
STILL, RATE_HZ, FOLDS = BASIC[3:], 50, 3
CANDIDATES = [
    Smoothing(sureness=sureness, hold_s=hold_s, linger_s=linger_s)
    for sureness, hold_s, linger_s in product((0.5, 0.6, 0.7), (0.5, 1, 1.5), (1, 4, 6, 8))
]


def rows(room: Room) -> Iterator[Row]:
    folds = [_train_and_run(room, f"fold{fold}", OTHERS[fold::FOLDS]) for fold in range(FOLDS)]
    for smoothing in CANDIDATES:
        yield _row(f"Held out: {smoothing}", folds, smoothing)
    test = _train_and_run(room, "test", data.HAPT_TEST_PEOPLE)
    yield _row("The nine test people", [test], test[0].recipe.smoothing)


def _train_and_run(room: Room, name: str, people: list[int]) -> tuple:
    folder, model = room.work / name, room.work / name / "model"
    taught = _write(room.data, folder / "taught", [person for person in OTHERS if person not in people])
    rig.harstream("train", taught, "--recipe=imu", "--model", model)
    predictor = Predictor(ModelFolder(model).required().bundle, SourceSettings())
    shown = labelled(_write(room.data, folder / "shown", people))
    return predictor.metadata, [(one.about, list(predictor.windows("", one.content))) for one in shown]


def _write(source: Path, folder: Path, people: list[int]) -> Path:
    folder.mkdir(parents=True)
    for person in people:
        for number, group in groupby(data.segments(source, "hapt", person), lambda segment: segment.recording):
            segments = list(group)
            signal = np.concatenate([segment.signal for segment in segments])
            rows = np.column_stack([np.arange(len(signal)) / RATE_HZ, signal])
            (folder / f"{number}.csv").write_bytes(data.as_csv(["time (s)", *data.channels_of(source, "hapt")], rows))
            lines, start = ["start,end,label"], 0
            for _, label, part in segments:
                if 0 <= label < len(BASIC):
                    lines.append(f"{start / RATE_HZ},{(start + len(part)) / RATE_HZ},{BASIC[label]}")
                start += len(part)
            (folder / f"{number}.csv.labels.csv").write_text("\n".join(lines))
    return folder


def _row(what: str, runs: list[tuple], smoothing: Smoothing) -> Row:
    whole, still = _events(runs, smoothing, BASIC), _events(runs, smoothing, STILL)
    found = f"{1 - whole.missed / whole.episodes:.1%} of {whole.episodes} found, median delay {whole.median_delay_s} s"
    false = f"false starts: {whole.false_events_per_hour} an hour; {still.false_events} while still"
    return Row(what, found, false, target="95%, 3 s, 0")


def _events(runs: list[tuple], smoothing: Smoothing, judged: tuple[str, ...]) -> Episodes:
    scorer = Scorer(runs[0][0])
    for metadata, recordings in runs:
        for about, verdicts in recordings:
            smoother = Smoother(msgspec.structs.replace(metadata.recipe, smoothing=smoothing))
            labels = [smoother.update(v.probabilities, v.top, v.novelty, v.moving) for v in verdicts]
            smoothed = [msgspec.structs.replace(v, label=label) for v, label in zip(verdicts, labels, strict=True)]
            spans = tuple(span for span in about.spans if span.label in judged)
            scorer.add(msgspec.structs.replace(about, spans=spans), smoothed)
    return scorer.scores().events
