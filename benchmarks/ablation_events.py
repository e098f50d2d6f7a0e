"""What each part of the event detector buys, and what a second model under `imu-gesture` gives instead."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from unittest.mock import patch

import numpy as np

from benchmarks import data
from benchmarks import event_tasks as tasks
from benchmarks.ablation_tasks import IMU, Sides, hapt_people
from benchmarks.tables import print_heading, print_row
from harstream.datasets.recordings import Recording
from harstream.evaluation.events import matched
from harstream.pipeline.resampler import Block
from harstream.pipeline.spotter import Occurrence, occurrences, scans
from harstream_models.events import learning
from harstream_models.events.detector import Detector, Detectors
from harstream_models.events.lessons import stored
from harstream_models.events.movement import describe
from harstream_models.events.sensors import EventSensor, Worn
from harstream_models.events.statistics import Aspect, Key, Statistics
from harstream_models.recipe import load_recipe

GESTURE = load_recipe("imu-gesture")


@dataclass(eq=False)
class Problem:
    lesson: Sequence[Recording]
    events: Sequence[str]
    met: Sequence[Recording]


@cache
def learned(problem: Problem) -> tuple[list[EventSensor], Statistics]:
    return stored(tasks.taught(IMU, problem.lesson, problem.events).bundle_.version())


def taught_anew(problem: Problem) -> Iterator[list[Occurrence]]:
    """For the variants that change the statistics. The others share one lesson."""
    return by_detectors(problem, learned.__wrapped__)


def by_detectors(problem: Problem, learn: Callable = learned) -> Iterator[list[Occurrence]]:
    """Each recording is scanned as one block, which is many times quicker than a stream's half seconds."""
    sensors, statistics = learn(problem)
    shown = [label for label in problem.events if Key(label, Aspect.DURATION) in statistics]
    detectors = Detectors(sensors, {label: Detector.of(sensors, statistics, label) for label in shown})
    for one in problem.met:
        values = one.content.samples[0].values
        yield occurrences(scans(detectors, [Block(values, len(values), False)]), {})


def by_second_model(problem: Problem) -> Iterator[list[Occurrence]]:
    """A start counts as the event if its window holds any of the event's span."""
    predictor = tasks.taught(GESTURE, problem.lesson, ()).predictor
    for one in problem.met:
        found = []
        for event in predictor.events(one.content):
            if event.kind == "start":
                ends = (span.end for span in one.about.spans if span.label == event.label)
                happened = next((end for end in ends if 0 < event.time - end < GESTURE.window_s), event.time)
                found.append(Occurrence(event.label, event.time, 1, 1, happened))
        yield found


def scoring_with(**changes: float):
    scoring = Worn.scoring
    return patch.object(Worn, "scoring", lambda *given, **named: scoring(*given, **named)._replace(**changes))


def unaugmented(sensor, signal, at, width, _rng=None):
    return describe(sensor, signal, at, width)


VARIANTS = {
    "In full": (nullcontext(), by_detectors),
    "No margin against other labels": (scoring_with(margin_weight=0), by_detectors),
    "No penalty for a weak movement": (scoring_with(weakness_weight=0), by_detectors),
    "No penalty for tilting less": (scoring_with(tilt_weight=0), by_detectors),
    "Distance by strength alone, not direction": (scoring_with(second_share=1e-6), by_detectors),
    "No augmented copies": (patch.object(learning, "describe", unaugmented), taught_anew),
    "No copies that peak in other phases": (patch.object(learning, "PHASES", 0), taught_anew),
    "One time scale, of 1 s": (patch.object(Worn, "scales_s", (1.0,)), taught_anew),
    "Peaks only, with no templates for runs": (patch.object(learning, "RETURNS", 1e-9), taught_anew),
    "A second model under `imu-gesture`": (nullcontext(), by_second_model),
}


def figures(problems: Sequence[Problem], spot: Callable[[Problem], Iterator[list[Occurrence]]]) -> str:
    shown = found = false = seconds = 0
    for problem in problems:
        for one, fired in zip(problem.met, spot(problem), strict=True):
            length_s = one.content.samples[0].time[-1]
            seconds += length_s
            shown += sum(span.label in problem.events for span in one.about.spans)
            for label in problem.events:
                counts = matched([own for own in fired if own.label == label], one.about.spans, length_s)
                found, false = found + counts.found, false + counts.false + counts.repeats
    return f"{100 * found / shown:.1f}, {3600 * false / seconds:.1f}, {200 * found / (shown + found + false):.1f}"


def take_events_apart(sides: Sides) -> None:
    met, rng = tasks.weda_others(sides), np.random.default_rng(0)
    falls = [Problem(tasks.weda_lesson(sides, person, ["fall"], 1), ["fall"], met) for person in tasks.TEACHERS]
    changes = data.about(sides.folder, "hapt")["classes"][6:]
    sittings = (list(tasks.worn(sides, "hapt", person).values()) for person in hapt_people(sides)[::2])
    postures = [Problem([first], changes, later) for first, *later in sittings]
    runs = [
        Problem([tasks.swipes(1, seconds, rng) for _ in range(3)], ["swipe"], [tasks.swipes(10, seconds, rng)])
        for seconds in (0.5, 0.8, 1.2)
    ]
    print_heading(
        "found %, false an hour, F1", "one person's eight falls", "changes of posture, shown once", "ten swipes count"
    )
    for name, (change, spot) in VARIANTS.items():
        with change:
            counts = ", ".join(str(len(fired)) for run in runs for fired in spot(run))
            print_row(name, figures(falls, spot), figures(postures, spot), counts)
