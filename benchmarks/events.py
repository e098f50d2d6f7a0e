"""How often events fire when they should not: `python -m benchmarks.events DATA`. See `benchmarks/data.py`.

Models of WEDA's falls and movements meet DSADS's plain life, models of WiAR's gestures meet those that they were not
taught, and runs of simulated swipes are counted.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import argparse
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from benchmarks import event_tasks as tasks
from benchmarks.ablation_tasks import IMU, Sides
from benchmarks.event_tasks import scored, taught
from benchmarks.tables import print_heading, print_row


def plain_life(sides: Sides) -> None:
    lessons = {
        "Seven people's falls": (["fall"], [tasks.weda_everything(sides, range(1, 8))]),
        "One person's eight falls": (["fall"], [tasks.weda_lesson(sides, one, ["fall"], 1) for one in tasks.TEACHERS]),
        "Three movements, three takes of each": (
            tasks.MOVEMENTS,
            [tasks.weda_lesson(sides, one, tasks.MOVEMENTS, 3) for one in tasks.TEACHERS],
        ),
    }
    days = [tasks.dsads_arms(sides, vigorous=vigorous) for vigorous in (False, True)]
    print_heading("taught from WEDA", "false an hour: plain life", "vigorous sports")
    for title, (events, own) in lessons.items():
        models, cells = [taught(IMU, lesson, events) for lesson in own], []
        for day in days:
            scores = scored((model, day) for model in models)
            false, hours = {label: one.false for label, one in scores.items()}, scores[events[0]].hours
            cells.append(f"{sum(false.values()) / hours:.2f}, from {false} in {hours:.1f} hours")
        print_row(title, *cells)


def gestures(sides: Sides) -> None:
    counts = defaultdict(Counter)
    for model, known, untaught in tasks.wiar_models(sides):
        for pause_s in (0, 10):
            for name, takes in (("taught", known), ("untaught", untaught)):
                stream = tasks.wiar_stream(model.predictor.metadata.channels, takes, pause_s)
                counts[pause_s][name] += len(takes)
                for one in scored([(model, [stream])]).values():
                    counts[pause_s].update(
                        {"found": (one.found or 0) * one.shown, f"false {name}": one.false + one.repeats}
                    )
    print_heading("pauses longer by, s", "found, %", "other events for each", "events for each untaught gesture")
    for pause_s, own in counts.items():
        false = (f"{own[f'false {name}'] / own[name]:.3f} of {own[name]}" for name in ("taught", "untaught"))
        print_row(pause_s, f"{100 * own['found'] / own['taught']:.1f}", *false)


def runs(sides: Sides) -> None:
    rng = np.random.default_rng(sides.pick(1, 0))
    print_heading("a swipe's seconds", "ten with no pause count, for each of five models")
    for seconds in (0.35, 0.5, 0.8, 1.2, 2):
        models = (taught(IMU, [tasks.swipes(1, seconds, rng) for _ in range(3)], ["swipe"]) for _ in range(5))
        heard = (model.predictor.events(tasks.swipes(10, seconds, rng).content) for model in models)
        print_row(seconds, [sum(event.kind == "once" for event in events) for events in heard])


def main() -> None:
    parts = {part.__name__: part for part in (plain_life, gestures, runs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    parser.add_argument("--validation", action="store_true", help="use no test person or take, to choose settings")
    arguments = parser.parse_args()
    for name in arguments.only:
        parts[name](Sides(arguments.data, arguments.validation))
    print(f"\nThat took {time.process_time() / 60:.1f} minutes of one core.")


if __name__ == "__main__":
    main()
