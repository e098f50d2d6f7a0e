"""How often untaught activities are `unknown`, without and with counter-examples.

A person teaches some activities with one take each. Clips of later takes, of all activities, are then judged.

    python -m benchmarks.unknown DATA

These are the people that the settings were chosen on.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from pathlib import Path

import numpy as np

from benchmarks import data
from harstream import Recognizer

CLIP_S = 5.12
# WEDA's stairs and stumbles are largely plain walking, and a fall is no lasting activity.
LEFT_OUT = ("fall", "stairs", "stumble")
CASES = ("No counter-examples", "The other untaught activities", "All untaught activities", "Those and the taught ones")


def sittings(folder: Path) -> Iterator[tuple[str, int, list[str], list[str]]]:
    """A data set, a person, the activities that are tested, and those of them that are taught."""
    labels = data.about(folder, "hapt")["classes"][:6]
    for number, person in enumerate(one for one in range(1, 31) if one not in data.HAPT_TEST_PEOPLE):
        untaught = labels[number % 3], labels[3 + number // 3 % 3]
        yield "hapt", person, labels, [label for label in labels if label not in untaught]
    labels = data.about(folder, "usc_had")["classes"]
    for person in range(1, 11):
        yield "usc_had", person, labels, labels[person % 2 :: 2]
    labels = [label for label in data.about(folder, "weda")["classes"] if label not in LEFT_OUT]
    for person in range(1, 8):
        yield "weda", person, labels, ["walking", "jogging", "clap"]


def refusals(folder: Path, name: str, person: int, tested: list[str], taught: list[str]) -> Iterator[tuple]:
    """For each case and clip: whether its activity was taught, and whether it is `unknown`."""
    about, first, later = data.about(folder, name), defaultdict(list), defaultdict(list)
    recordings, size = {}, round(CLIP_S * about["rate_hz"])
    for recording, number, signal in data.segments(folder, name, person):
        if number >= 0 and (label := about["classes"][number]) in tested:
            (first if recordings.setdefault(label, recording) == recording else later)[label].append(signal)
    # Each activity's first later stretch may become ordinary life, so it is never tested.
    clips = {
        label: [signal[at : at + size] for signal in signals[1:] for at in range(0, len(signal) - size + 1, size)]
        for label, signals in later.items()
    }
    plain = Recognizer("imu", data.channels_of(folder, name), about["rate_hz"], method="closed-form")
    plain.fit([signal for label in taught for signal in first[label]], [one for one in taught for _ in first[one]])
    untaught = [label for label in first if label not in taught]

    def judged(case: str, life: list[np.ndarray], labels: list[str]) -> Iterator[tuple]:
        recognizer = copy(plain).partial_fit(life, ["unknown"] * len(life), force=True) if life else plain
        for label in labels:
            answers = recognizer.predict(clips.get(label, []))
            yield from ((case, label in taught, answer == "unknown") for answer in answers)

    everything = [signal for label in untaught for signal in first[label]]
    yield from judged(CASES[0], [], tested)
    for number, label in enumerate(untaught):
        others = [signal for other in untaught if other != label for signal in first[other]]
        yield from judged(CASES[1], others, [label, *taught[number :: len(untaught)]])
    yield from judged(CASES[2], everything, tested)
    yield from judged(CASES[3], everything + [later[label][0] for label in taught if later[label]], tested)


def main(folder: Path) -> None:
    found = defaultdict(list)
    for name, *sitting in sittings(folder):
        for case, taught, refused in refusals(folder, name, *sitting):
            found[case, name, taught].append(refused)
    print("| counter-examples; untaught and taught clips `unknown`, % | HAPT | USC-HAD | WEDA |\n|---|---|---|---|")
    for case in CASES:
        cells = (
            ", ".join(f"{100 * np.mean(found[case, name, taught]):.1f}" for taught in (False, True))
            for name in ("hapt", "usc_had", "weda")
        )
        print(f"| {case} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
