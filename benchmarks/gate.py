"""Whether the gate's estimates and the drift alarm hold: `python -m benchmarks.gate DATA`. See `benchmarks/data.py`.

Every model is taught in closed form, by the built-in recipe. No test person of the worn sensors takes part.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import argparse
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import cycle, islice, pairwise
from pathlib import Path

import numpy as np

from benchmarks import data
from harstream.datasets.lessons import read_lesson
from harstream.datasets.recordings import Recording
from harstream.protocol.requests import Attachment
from harstream_adapters import SourceSettings
from harstream_models import teaching
from harstream_models.classifier import Classifier
from harstream_models.drift import DriftMonitor
from harstream_models.model import Model
from harstream_models.recipe import Recipe, load_recipe
from harstream_models.report import Outcome
from harstream_models.training.dataset import Lesson, Take
from harstream_models.windows import cut

CSI, IMU = load_recipe("csi"), load_recipe("imu")
CHOSEN_ON, HELD_BACK = "takes 1, 2, 4, 5", "takes 3, 6"
PAIRS = {CHOSEN_ON: [(1, 2), (2, 1), (4, 5), (5, 4)], HELD_BACK: [(1, 3), (2, 3), (4, 6), (5, 6)]}
WORN = {  # People, and labels.
    "hapt": ([person for person in range(1, 31) if person not in data.HAPT_TEST_PEOPLE], range(6)),
    "usc_had": (range(1, 11), range(10)),
    "weda": (range(1, 8), (0, 1, 5, 7, 8, 9, 10)),
}
DSADS_TAUGHT = [(0, 1, 8, 4, 11, 15), (0, 8, 11), (1, 2, 5, 9, 16)]
MINUTE, MINUTES = 120, 20  # Windows in a minute, and the length of a stream.


def esp32(folder: Path) -> dict[int, Lesson]:
    """Each take of all seven activities."""
    takes, lessons = data.esp32(folder), {}
    for number in range(1, 7):
        own = [Recording(Attachment(label=label), dump) for (label, take), dump in takes.items() if take == number]
        lessons[number] = read_lesson(own, CSI, SourceSettings(), lambda _: None)[0]
    return lessons


def sittings(folder: Path, name: str, person: int) -> list[Lesson]:
    """The person's first, second and third recording of each label, 30 s of a stretch at most."""
    step, by_label = round(data.about(folder, name)["rate_hz"] / IMU.rate_hz), defaultdict(lambda: defaultdict(list))
    for recording, label, signal in data.segments(folder, name, person):
        if label in WORN[name][1] and len(signal) > 3 * IMU.rate_hz * step:
            resampled = signal[: len(signal) // step * step].reshape(-1, step, signal.shape[1]).mean(1)
            by_label[label][recording].append(Take(str(label), resampled[:1500], recording))
    repeated = [list(own.values()) for own in by_label.values() if len(own) > 1]
    rounds = islice(zip(*repeated, strict=False), 3)
    return [Lesson(data.channels_of(folder, name), [take for own in one for take in own]) for one in rounds]


def only(lesson: Lesson, *labels: str, named: str = "") -> Lesson:
    takes = [replace(take, label=named or take.label) for take in lesson.takes if take.label in labels]
    return replace(lesson, takes=takes)


def taught(lesson: Lesson, base: Model | Recipe) -> Outcome:
    if isinstance(base, Recipe):
        return teaching.train(lesson, base, method="closed-form")
    return teaching.learn(base, lesson, method="closed-form")


def answers(model: Model, lesson: Lesson) -> dict[str, list[tuple]]:
    """For each label of the lesson, what the drift monitor is told of each window."""
    classifier = Classifier(model.metadata, model.graph, model.arrays["head"], model.arrays.get("room"))
    rows = defaultdict(list)
    for take in lesson.takes:
        verdicts = classifier.classify(windows := cut(take.signal, model.metadata.recipe))
        changes = classifier.room.changes(windows).tolist() if classifier.room else [None] * len(windows)
        columns = verdicts.probabilities.tolist(), verdicts.novelty.tolist(), verdicts.moving.tolist(), changes
        rows[take.label] += zip(*columns, strict=True)
    return rows


def accuracies(model: Model, rows: dict[str, list[tuple]], *, known: bool = False) -> dict[str, float]:
    return {
        label: np.mean([np.argmax(shares) == at and (novelty <= 1 or not known) for shares, novelty, *_ in rows[label]])
        for at, label in enumerate(model.metadata.labels)
        if rows.get(label)
    }


def print_estimates(title: str, series: Iterable[list[Lesson]], recipe: Recipe) -> None:
    """Each lesson's estimates, against the next lesson's windows."""
    found = defaultdict(list)
    for lessons in series:
        base = recipe
        for count, (lesson, following) in enumerate(pairwise(lessons), 1):
            outcome = taught(lesson, base)
            base, scores = outcome.model, accuracies(outcome.model, answers(outcome.model, following))
            rated = (one for one in outcome.report.estimates if not one.rejected and one.label in scores)
            found[count] += [(one.low, one.high, one.after, scores[one.label]) for one in rated]
    for count, rows in found.items():
        low, high, expected, measured = np.array(rows).T
        shares = (low <= measured) & (measured <= high), high - low, expected, measured
        print(f"| {title} | {count} | {len(rows)} |", " | ".join(f"{100 * one.mean():.0f}" for one in shares), "|")


def print_new_names(title: str, takes: dict[int, Lesson]) -> None:
    known = new = together = total = 0
    for first, second in PAIRS[title]:
        model = taught(takes[first], CSI).model
        for label in model.metadata.labels:
            lesson, without = only(takes[second], label, named="new"), teaching.forget(model, label)
            report = taught(lesson, without).report
            known, new, total = known + taught(lesson, model).report.accepted, new + report.accepted, total + 1
            if other := re.search("looks like '(.+?)'", " ".join(report.reasons)):
                both = replace(lesson, takes=lesson.takes + only(takes[second], other[1]).takes)
                together += taught(both, without).report.accepted
    print(f"| {title} | {known} of {total} | {new} of {total} | {new + together} of {total} |")


def raises_alarm(model: Model, rows: dict[str, list[tuple]], minutes: Iterable[str]) -> bool:
    """Over a stream that shows these labels in turn, a minute each, again and again."""
    monitor, windows = DriftMonitor(), {label: cycle(own) for label, own in rows.items()}
    for label in islice(cycle(minutes), MINUTES):
        for row in islice(windows[label], MINUTE):
            monitor.observe(model.metadata.recipe, *row)
        if monitor.alarm:
            return True
    return False


def stream(model: Model, lesson: Lesson) -> tuple[bool, float]:
    """Whether the taught activities raise the alarm, and the share of their windows that get the right label."""
    rows = answers(model, only(lesson, *model.metadata.labels))
    return raises_alarm(model, rows, rows), np.mean(list(accuracies(model, rows, known=True).values()))


def csi_streams(takes: dict[int, Lesson]) -> Iterator[tuple[str, bool, float]]:
    for first in (1, 2, 4, 5):
        model = taught(takes[first], CSI).model
        unprofiled = replace(model, arrays={name: part for name, part in model.arrays.items() if name != "room"})
        for second in takes.keys() - {first}:
            days = 1 + (first > 3), 1 + (second > 3)
            case = "the same day" if days[0] == days[1] else "day {} to day {}".format(*days)
            yield f"ESP32, {case}", *stream(model, takes[second])
            yield f"ESP32, without profiles, {case}", *stream(unprofiled, takes[second])
            for label in model.metadata.labels if days[0] == days[1] else ():
                without = teaching.forget(model, label)
                rows = answers(without, only(takes[second], label))
                yield "ESP32, one untaught activity", raises_alarm(without, rows, rows), np.nan


def worn_streams(folder: Path) -> Iterator[tuple[str, bool, float]]:
    """One of DSADS's five sensors is taught 40 s of each activity. It or another then shows the last 50 s."""
    recipe, channels = (
        load_recipe("imu", rate_hz=25),
        tuple(name.removeprefix("torso_") for name in data.channels_of(folder, "dsads")[:6]),
    )
    for person in range(1, 5):
        parts = defaultdict(list)
        for _, label, signal in data.segments(folder, "dsads", person):
            parts[str(label)].append(signal)

        def lesson(place: int, rows: slice, parts: dict = parts) -> Lesson:
            signals = {label: np.concatenate(own)[rows, 9 * place : 9 * place + 6] for label, own in parts.items()}
            return Lesson(channels, [Take(label, signal, 0) for label, signal in signals.items()])

        for place in range(5):
            labels = list(map(str, DSADS_TAUGHT[(person + place) % 3]))
            model, later = taught(only(lesson(place, np.s_[:1000]), *labels), recipe).model, np.s_[1250:]
            for other in range(5):
                alarm, right = stream(model, lesson(other, later))
                moved = "another place, which halves accuracy" if right < 0.5 else "another place, which costs less"
                yield f"DSADS, {'the same place' if other == place else moved}", alarm, right
            rows = answers(model, lesson(place, later))
            untaught = [label for label in rows if label not in labels]
            for label in untaught:
                yield "DSADS, one untaught activity", raises_alarm(model, rows, [label]), np.nan
            mixed = [
                label for three in zip(cycle(labels), untaught[::2], untaught[1::2], strict=False) for label in three
            ]
            yield "DSADS, two minutes in three of many untaught ones", raises_alarm(model, rows, mixed), np.nan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    takes = esp32(folder := parser.parse_args().data)
    print("| data | lessons | labels | within the range, % | mean width | mean estimate, % | mean measured, % |")
    print("|---" * 7 + "|")
    for title, pairs in PAIRS.items():
        print_estimates(f"ESP32, {title}", ([takes[first], takes[second]] for first, second in pairs), CSI)
    orders = (1, 2, 3), (2, 1, 3), (4, 5, 6), (5, 4, 6)
    print_estimates("ESP32, a day's takes in turn", ([takes[number] for number in order] for order in orders), CSI)
    for name, (people, _) in WORN.items():
        print_estimates(name, (sittings(folder, name, person) for person in people), IMU)
    print("\n| ESP32 | known activity accepted | new activity accepted | new, or on showing both |\n|---|---|---|---|")
    for title in PAIRS:
        print_new_names(title, takes)
    print("\n| stream | alarms | right, % |\n|---|---|---|")
    cases = defaultdict(list)
    for case, *result in (*csi_streams(takes), *worn_streams(folder)):
        cases[case].append(result)
    for case, results in sorted(cases.items()):
        alarms, right = np.array(results).T
        print(f"| {case} | {alarms.sum():.0f} of {len(alarms)} |", f"{100 * right.mean():.0f} |".replace("nan ", ""))


if __name__ == "__main__":
    main()
