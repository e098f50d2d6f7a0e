"""Postures and movements on HAPT's continuous recordings, from a phone that is turned at random.

Each person's first recording teaches a model, and the rest is the stream. The recordings hold their postures first
and their walking last, so they are spliced. The turns are simulated, and so is the handling.

    python -m benchmarks.turned DATA [test]

The settings were chosen on the 21 people that it scores by default. `test` scores the other nine.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks import data
from harstream import Recognizer
from harstream.pipeline.inference import LoadedModel, load_classifier
from harstream.pipeline.pipeline import answers
from harstream_adapters import Samples

RATE_HZ, WINDOW = 50, 128
LABELS = ("walking", "upstairs", "downstairs", "sitting", "standing", "lying")
MOVEMENTS, POSTURES, UPRIGHT = LABELS[:3], LABELS[3:], LABELS[3:5]
HANDLING_S = 0.7

Part = tuple[np.ndarray, np.ndarray]  # Samples, and the label of each. Those that are not scored have none.


def streams(segments: list[data.Segment], turn: Rotation) -> Iterator[tuple[str, bool, list[Part]]]:
    """The name of each case, whether the orientation is followed, and its parts."""
    signal = np.concatenate([one.signal for one in segments])
    truth = np.concatenate([[LABELS[one.label] if 0 <= one.label < 6 else ""] * len(one.signal) for one in segments])
    first, walk = np.flatnonzero(truth != "")[0], np.flatnonzero(truth == "walking")[0]
    postures, moving = slice(first, walk), slice(walk, np.flatnonzero(np.isin(truth, MOVEMENTS))[-1])
    short_walk, standing = slice(walk, walk + 10 * RATE_HZ), slice(first, first + 10 * RATE_HZ)

    def part(rows: slice, by: Rotation | None = None, *, scored: bool = True) -> Part:
        samples = by.apply(signal[rows].reshape(-1, 3)).reshape(-1, 6) if by else signal[rows]
        return samples, truth[rows] if scored else np.full(len(samples), "")

    for followed in (False, True):
        yield "Not turned", followed, [part(moving), part(postures)]
        yield "Turned from the start", followed, [part(moving, turn), part(postures, turn)]
        before = [part(postures, scored=False), part(short_walk, scored=False)]
        yield "Turned midway, then 10 s of walking", followed, [*before, part(short_walk, turn), part(postures, turn)]
        before = [part(short_walk, scored=False), part(standing, scored=False), handling(signal[standing.stop], turn)]
        yield "Put back while standing, and no walking", followed, [*before, part(postures, turn)]
    yield "Turned from the start, and no walking", True, [part(postures, turn)]


def handling(sample: np.ndarray, turn: Rotation) -> Part:
    """The phone is turned in one smooth movement."""
    time = np.linspace(0, 1, round(HANDLING_S * RATE_HZ))[:, None]
    gravity = Rotation.from_rotvec(turn.as_rotvec() * (1 - np.cos(np.pi * time)) / 2).apply(sample[:3])
    rates = -turn.as_rotvec() * np.sin(np.pi * time) * np.pi / 2 / HANDLING_S
    return np.hstack([gravity, rates]), np.full(len(time), "")


def labels_of(recognizer: Recognizer, signal: np.ndarray, *, followed: bool) -> np.ndarray:
    classifier = load_classifier(recognizer.bundle_)
    if not followed:
        classifier.bearings = None
    time, values = np.arange(len(signal)) / RATE_HZ, signal.astype(np.float32)
    samples = Samples(channels=classifier.metadata.channels, values=values, time=time)
    return np.array([activity.label for _, activity in answers(LoadedModel.of(1, classifier), [samples])])


def main(folder: Path, people: list[int]) -> None:
    found = defaultdict(list)
    for person in people:
        segments = data.segments(folder, "hapt", person)
        first = min(one.recording for one in segments)
        shown = [one for one in segments if one.recording == first and 0 <= one.label < 6]
        recognizer = Recognizer("imu", data.channels_of(folder, "hapt"), RATE_HZ, method="closed-form")
        recognizer.fit([one.signal for one in shown], [LABELS[one.label] for one in shown])
        later = [one for one in segments if one.recording != first]
        for name, followed, parts in streams(later, Rotation.random(random_state=person)):
            signal, truth = map(np.concatenate, zip(*parts, strict=True))
            said = labels_of(recognizer, signal, followed=followed)
            starts = np.arange(len(said)) * recognizer.predictor.metadata.recipe.hop_samples
            whole = truth[starts] == truth[starts + WINDOW - 1]
            found[name, followed] += zip(truth[starts][whole], said[whole], strict=True)
    print("| stream | orientation followed | movements: right, `unknown`, wrong | postures | lying, when upright |")
    print("|---|---|---|---|---|")
    for (name, followed), pairs in found.items():
        truth, said = np.array(pairs).T
        outcomes = np.array([said == truth, said == "unknown", (said != truth) & (said != "unknown")])
        cells = [
            ", ".join(f"{100 * share:.1f}" for share in outcomes[:, rows].mean(1)) if rows.any() else ""
            for rows in (np.isin(truth, MOVEMENTS), np.isin(truth, POSTURES))
        ]
        lying = 100 * np.mean(said[np.isin(truth, UPRIGHT)] == "lying")
        print(f"| {name} | {'Yes' if followed else 'No'} | {' | '.join(cells)} | {lying:.1f} |")


if __name__ == "__main__":
    testing = sys.argv[2:] == ["test"]
    main(Path(sys.argv[1]), [person for person in range(1, 31) if (person in data.HAPT_TEST_PEOPLE) == testing])
