"""The class-incremental problems of the ablation: labels arrive a few at a time, and the test covers them all."""

import tarfile
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.events import TEST_PEOPLE
from harstream.datasets.lessons import read_lesson
from harstream.datasets.recordings import Recording
from harstream.protocol.requests import Attachment
from harstream_adapters import SourceSettings
from harstream_common.schema import GRAVITY
from harstream_models.recipe import Recipe, load_recipe
from harstream_models.training.dataset import Lesson, Take
from harstream_models.windows import cut

TAUGHT_TAKES = 24  # Of WiAR's 30 for each activity.


class Problem(NamedTuple):
    recipe: Recipe
    lessons: list[Lesson]
    windows: np.ndarray  # To test on.
    truth: np.ndarray


def wiar(data: Path, height: int) -> Problem:
    """ConSense's short split, 8 + 2 + 2 + 2 + 2 activities. A test take is judged by its middle window."""
    recipe, taught, tested = load_recipe("csi-gesture", window_s=9, rate_hz=30), [], []
    with tarfile.open(data / "wiar" / f"height{height}.tar.xz") as archive:
        recordings = [
            Recording(Attachment(name=one.name, label="a"), archive.extractfile(one).read()) for one in archive
        ]
    everything, _ = read_lesson(recordings, recipe, SourceSettings(), lambda _: None)
    for take in everything.takes:
        name = Path(recordings[take.recording].about.name).stem
        activity, number = map(int, name.removeprefix("csi_a").split("_"))
        if number <= TAUGHT_TAKES:
            taught.append((activity - 1, take.signal))
        else:
            windows = cut(take.signal, recipe)
            tested.append((activity - 1, windows[len(windows) // 2]))
    return _problem(recipe, everything.channels, taught, tested, ends=range(8, 17, 2))


def hapt(data: Path) -> Problem:
    """4 + 2 + 2 + 2 + 2 activities of 21 people, tested on windows of nine others that do not overlap."""
    recipe, taught, tested = load_recipe("imu"), [], []
    channels = (*(f"acc_{axis} (m/s^2)" for axis in "xyz"), *(f"gyro_{axis} (rad/s)" for axis in "xyz"))
    size = recipe.window_samples
    for person in range(1, 31):
        arrays = dict(np.load(data / "hapt" / f"subject{person:02}.npz"))
        signal, label = arrays["signal"] * np.repeat(np.float32([GRAVITY, 1]), 3), arrays["label"]
        for start, end in pairwise([0, *np.flatnonzero(np.diff(label) | np.diff(arrays["recording"])) + 1, len(label)]):
            if label[start] < 0 or end - start < size:
                continue
            if person in TEST_PEOPLE:
                tested += [(label[start], signal[at : at + size]) for at in range(start, end - size + 1, size)]
            else:
                taught.append((label[start], np.ascontiguousarray(signal[start:end])))
    return _problem(recipe, channels, taught, tested, ends=range(4, 13, 2))


def _problem(recipe: Recipe, channels: tuple[str, ...], taught: list, tested: list, ends: range) -> Problem:
    lessons = [
        Lesson(channels, [Take(str(label), signal, at) for at, (label, signal) in enumerate(taught) if label in task])
        for task in (range(*edges) for edges in pairwise([0, *ends]))
    ]
    truth, windows = zip(*tested, strict=True)
    return Problem(recipe, lessons, np.stack(windows), np.array(truth).astype(str))
