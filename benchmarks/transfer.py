"""What AFFAR, Cosmo and replay gain: `python -m benchmarks.transfer DATA affar|days|cosmo|replay`."""

import argparse
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from benchmarks.ablation_tasks import Sides, hapt_tasks
from benchmarks.data import about, channels_of, esp32, segments
from harstream.datasets.lessons import read_lesson
from harstream.datasets.recordings import Recording
from harstream.protocol.requests import Attachment
from harstream_adapters import SourceSettings
from harstream_models import teaching
from harstream_models.classifier import Classifier
from harstream_models.model import Model
from harstream_models.recipe import Recipe, load_recipe
from harstream_models.report import Outcome
from harstream_models.settings import Affar, Cosmo, Replay
from harstream_models.training.dataset import Lesson, Take
from harstream_models.windows import cut

# The window's seconds, and groups of people who are left out in turn. No other people are read.
SETS = {
    "usc_had": (2, [(1, 2, 3), (4, 5, 6), (7, 8, 9, 10)]),
    "hapt": (2.56, [(1, 3, 5, 6, 7, 8, 11), (14, 15, 16, 17, 19, 21, 22), (23, 25, 26, 27, 28, 29, 30)]),
    "dsads": (4, [(1, 2), (3, 4), (5, 6)]),
}
ALIGNMENTS = {
    "no alignment": Affar(alignment_weight=0),
    **{name: Affar(alignment=name) for name in ("mmd", "coral", "adversarial")},
}
Split = tuple[Recipe, Lesson, list[Take]]  # To train with, to train on, and to test on.


def people(data: Path, name: str) -> list[Split]:
    """Each take's domain is its person."""
    (window_s, groups), rate_hz, channels = SETS[name], about(data, name)["rate_hz"], channels_of(data, name)
    thin = max(1, rate_hz // 50)
    recipe, takes = load_recipe("imu", window_s=window_s, rate_hz=rate_hz / thin), []
    for person in (person for group in groups for person in group):
        for _, label, signal in segments(data, name, person):
            rows = signal[: len(signal) - len(signal) % thin].reshape(-1, thin, len(channels)).mean(1)
            if label >= 0 and len(rows) >= recipe.window_samples:
                takes.append(Take(str(label), rows, len(takes), str(person)))
    left_out = [[take for take in takes if int(take.domain) in group] for group in groups]
    return [(recipe, Lesson(channels, [take for take in takes if take not in out]), out) for out in left_out]


def clips(takes: Sequence[Take], recipe: Recipe) -> list[Take]:
    apart = structs.replace(recipe, hop_s=recipe.window_s)
    return [replace(take, signal=window) for take in takes for window in cut(take.signal, apart)]


def accuracy(version: Model, windows: np.ndarray, truth: Sequence[str]) -> float:
    answers = (
        Classifier(version.metadata, version.graph, version.arrays["head"]).classify(windows).probabilities.argmax(1)
    )
    return 100 * float(np.mean(np.array(version.metadata.labels)[answers] == truth))


def row(title: str, splits: Sequence[Split], train: Callable[[Recipe, Lesson], Outcome]) -> None:
    scores, started = [], time.process_time()
    for recipe, lesson, tested in splits:
        outcome, exam = train(recipe, lesson), clips(tested, recipe)
        scores.append(accuracy(outcome.model, np.stack([one.signal for one in exam]), [one.label for one in exam]))
    seconds = (time.process_time() - started) / len(splits)
    weights = list(outcome.report.figures.values())[:2] or ""
    print(f"{title:44} {np.mean(scores):5.1f}%  {np.round(scores, 1)}  {seconds:.0f} CPU-s {weights}", flush=True)


def method(name: str, **sections: object) -> Callable[[Recipe, Lesson], Outcome]:
    return lambda recipe, lesson: teaching.train(lesson, structs.replace(recipe, **sections), method=name)


def labels_alone(recipe: Recipe, lesson: Lesson) -> Outcome:
    return teaching.train(replace(lesson, unlabelled=[]), recipe, method="supervised")


def affar(data: Path) -> None:
    for name in SETS:
        row(f"{name}, supervised", splits := people(data, name), method("supervised"))
        for title, settings in ALIGNMENTS.items():
            row(f"{name}, affar, {title}", splits, method("affar", affar=settings))


def days(data: Path) -> None:
    """ESP32 takes 1-3 are of one day and 4-6 of another. Each take's number is its domain."""
    recipe = load_recipe("csi")
    logs = [Recording(Attachment(label=label), log, str(take)) for (label, take), log in esp32(data).items()]
    lesson = read_lesson(logs, recipe, SourceSettings(), lambda _: None)[0]

    def split(tested: str, domain: Callable[[str], str]) -> Split:
        taught = [replace(take, domain=domain(take.domain)) for take in lesson.takes if take.domain not in tested]
        return recipe, replace(lesson, takes=taught), [take for take in lesson.takes if take.domain in tested]

    another = [split(tested, str) for tested in ("456", "123")]
    both = [split(tested, lambda take: str(take > "3")) for tested in ("14", "25", "36")]
    for title, splits in {"another day, a domain a take": another, "both days, a domain a day": both}.items():
        for name in ("supervised", "affar"):
            row(f"{title}, {name}", splits, method(name))


def cosmo(data: Path) -> None:
    """Ten labelled windows of each label. All of the training people's recordings are there unlabelled."""
    for name in SETS:
        rng, splits = np.random.default_rng(0), []
        for recipe, lesson, tested in people(data, name):
            pool = clips(lesson.takes, recipe)
            pool = [pool[at] for at in rng.permutation(len(pool))]
            few = [clip for label in lesson.labels for clip in [one for one in pool if one.label == label][:10]]
            splits.append((recipe, Lesson(lesson.channels, few, [take.signal for take in lesson.takes]), tested))
        row(f"{name}, labels alone", splits, labels_alone)
        row(f"{name}, closed form with pseudo-labels", splits, method("closed-form"))
        row(f"{name}, cosmo without pseudo-labels", splits, method("cosmo", cosmo=Cosmo(guessing_rounds=0)))
        row(f"{name}, cosmo", splits, method("cosmo"))
        sensor = "torso_gyro" if name == "dsads" else "gyro"
        row(f"{name}, cosmo, {sensor} is noise", [_noisy(one, sensor, rng) for one in splits], method("cosmo"))
        row(f"{name}, labels alone, no {sensor}", [_without(one, sensor) for one in splits], labels_alone)
        for way, train in {"labels alone": labels_alone, "cosmo": method("cosmo")}.items():
            row(f"{name}, {way}, a third untaught", list(map(_partly_taught, splits)), train)


def _partly_taught(split: Split) -> Split:
    """Every third activity is only in the unlabelled recordings."""
    recipe, lesson, tested = split
    taught, tested = ([take for take in takes if int(take.label) % 3 != 1] for takes in (lesson.takes, tested))
    return recipe, replace(lesson, takes=taught), tested


def _without(split: Split, sensor: str) -> Split:
    recipe, lesson, tested = split
    kept = [column for column, name in enumerate(lesson.channels) if not name.startswith(sensor)]
    taught, tested = ([replace(t, signal=t.signal[:, kept]) for t in takes] for takes in (lesson.takes, tested))
    return recipe, Lesson(tuple(lesson.channels[column] for column in kept), taught), tested


def _noisy(split: Split, sensor: str, rng: np.random.Generator) -> Split:
    recipe, lesson, tested = split
    spoilt = np.array([name.startswith(sensor) for name in lesson.channels])

    def noisy(signal: np.ndarray) -> np.ndarray:
        return np.where(spoilt, rng.standard_normal(signal.shape, np.float32), signal)

    taught, tested = ([replace(take, signal=noisy(take.signal)) for take in takes] for takes in (lesson.takes, tested))
    return recipe, Lesson(lesson.channels, taught, list(map(noisy, lesson.unlabelled))), tested


def replay(data: Path, networks: Sequence[str] = ("attention", "resnet1d-slim")) -> None:
    """HAPT in five tasks, tested on its nine test people. Joint training gets as many steps as all the tasks."""
    [(recipe, (first, *later), tested)] = hapt_tasks(Sides(data))
    windows, truth = np.stack([clip.signal for clip in tested]), [clip.label for clip in tested]
    everything = Lesson(first.channels, [take for lesson in (first, *later) for take in lesson.takes])
    longer = Replay(first_steps=recipe.replay.first_steps + len(later) * recipe.replay.steps)
    for network in networks:
        own = structs.replace(recipe, network=network)
        joint = teaching.train(everything, structs.replace(own, replay=longer)).model
        print(f"{network}, joint: {accuracy(joint, windows, truth):.1f}%", flush=True)
        for start in ("replay-ewc", "supervised"):
            outcome, started = teaching.train(first, own, method=start), time.process_time()
            for lesson in later:
                outcome = teaching.learn(outcome.model, lesson, force=True)
            score, seconds = accuracy(outcome.model, windows, truth), (time.process_time() - started) / len(later)
            print(f"{network}, {outcome.report.method}: {score:.1f}%, {seconds:.0f} CPU-s a lesson", flush=True)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (affar, days, cosmo, replay)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("table", choices=tables)
    arguments = parser.parse_args()
    tables[arguments.table](arguments.data)
