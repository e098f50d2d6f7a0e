"""The class-incremental problems of the ablation: labels arrive a few at a time, and the test covers them all."""

from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import data
from harstream.datasets.lessons import read_lesson
from harstream.datasets.recordings import Recording
from harstream.protocol.requests import Attachment
from harstream_adapters import SourceSettings
from harstream_models.recipe import Recipe, load_recipe
from harstream_models.training.dataset import Lesson, Take
from harstream_models.windows import cut

TAUGHT_TAKES = 24  # Of WiAR's 30 for each activity.


class Problem(NamedTuple):
    recipe: Recipe
    lessons: list[Lesson]
    windows: np.ndarray  # To test on.
    truth: np.ndarray


def wiar(folder: Path, height: int) -> Problem:
    """ConSense's short split, 8 + 2 + 2 + 2 + 2 activities. A test take is judged by its middle window."""
    recipe, taught, tested = load_recipe("csi-gesture", window_s=9, rate_hz=30), [], []
    takes = data.wiar(folder, last_take=30, height=height)
    recordings = [Recording(Attachment(label=label), content) for (label, _), content in takes.items()]
    everything, _ = read_lesson(recordings, recipe, SourceSettings(), lambda _: None)
    for take in everything.takes:
        activity, number = int(take.label[1:]), list(takes)[take.recording][1]
        if number <= TAUGHT_TAKES:
            taught.append((activity - 1, take.signal))
        else:
            windows = cut(take.signal, recipe)
            tested.append((activity - 1, windows[len(windows) // 2]))
    return _problem(recipe, everything.channels, taught, tested, ends=range(8, 17, 2))


def hapt(folder: Path) -> Problem:
    """4 + 2 + 2 + 2 + 2 activities of 21 people, tested on windows of nine others that do not overlap."""
    recipe, taught, tested = load_recipe("imu"), [], []
    size = recipe.window_samples
    for person in range(1, 31):
        for _, label, signal in data.segments(folder, "hapt", person):
            if label >= 0 and person in data.HAPT_TEST_PEOPLE:
                tested += [(label, signal[at : at + size]) for at in range(0, len(signal) - size + 1, size)]
            elif label >= 0 and len(signal) >= size:
                taught.append((label, signal))
    return _problem(recipe, data.channels_of(folder, "hapt"), taught, tested, ends=range(4, 13, 2))


def _problem(recipe: Recipe, channels: tuple[str, ...], taught: list, tested: list, ends: range) -> Problem:
    lessons = [
        Lesson(channels, [Take(str(label), signal, at) for at, (label, signal) in enumerate(taught) if label in task])
        for task in (range(*edges) for edges in pairwise([0, *ends]))
    ]
    truth, windows = zip(*tested, strict=True)
    return Problem(recipe, lessons, np.stack(windows), np.array(truth).astype(str))
