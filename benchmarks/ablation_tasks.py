"""The ablation's protocols. Each has a validation side, to choose settings on, that holds no test person or take."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from benchmarks import data
from harstream.datasets.lessons import read_lesson
from harstream.datasets.recordings import Recording
from harstream.protocol.requests import Attachment
from harstream_adapters import SourceSettings
from harstream_models.recipe import Recipe, load_recipe
from harstream_models.training.dataset import Lesson, Take

IMU, CSI = load_recipe("imu"), load_recipe("csi")
NEXMON, WIAR = load_recipe("csi-gesture", window_s=4), load_recipe("csi-gesture", window_s=9)
CLIP_PACKETS = 600  # Of an ESP32's take.

T = TypeVar("T")


class Problem(NamedTuple):
    recipe: Recipe
    lessons: list[Lesson]  # They are taught one after another.
    clips: list[Take]  # Each gets one verdict.


class Sides(NamedTuple):
    """The data folder, and which side of each protocol is wanted."""

    folder: Path
    validation: bool = False

    def pick(self, test: T, validation: T) -> T:
        return validation if self.validation else test


def hapt_open(sides: Sides) -> Iterator[Problem]:
    """A person's first recording teaches two of three movements and two of three postures. Later ones hold all six."""
    for number, person in enumerate(hapt_people(sides)):
        untaught = number % 3, 3 + number // 3 % 3
        yield _one_person(sides.folder, "hapt", person, set(range(6)) - set(untaught), range(6))


def usc_had_open(sides: Sides) -> Iterator[Problem]:
    """A person's first trials teach every second activity."""
    for person in sides.pick(range(11, 15), range(1, 11)):
        for first in (0, 1):
            yield _one_person(sides.folder, "usc_had", person, range(first, 12, 2), range(12))


def weda_open(sides: Sides) -> Iterator[Problem]:
    """Stairs and stumbles are left out, because their recordings are largely plain walking. So are falls."""
    names = data.about(sides.folder, "weda")["classes"]
    taught = [names.index(name) for name in ("walking", "jogging", "clap")]
    tested = [label for label, name in enumerate(names) if name not in ("fall", "stairs", "stumble")]
    for person in sides.pick(range(8, 15), range(1, 8)):
        yield _one_person(sides.folder, "weda", person, taught, tested)


def turned(sides: Sides) -> Iterator[Problem]:
    """All six of HAPT's activities are taught, and each later clip of a movement is rotated at random."""
    rng = np.random.default_rng(0)

    def rotated(clip: Take) -> Take:
        rotation = np.linalg.qr(rng.normal(size=(3, 3)))[0] * rng.choice([-1, 1], 3)
        rotation *= np.linalg.det(rotation)
        return Take(clip.label, np.float32(clip.signal @ np.kron(np.eye(2), rotation)), clip.recording)

    for person in hapt_people(sides):
        problem = _one_person(sides.folder, "hapt", person, range(6), range(3))
        yield problem._replace(clips=list(map(rotated, problem.clips)))


def hapt_tasks(sides: Sides) -> Iterator[Problem]:
    """4 + 2 + 2 + 2 + 2 activities of many people, tested on single windows of others."""
    others = [person for person in range(1, 31) if person not in data.HAPT_TEST_PEOPLE]
    people, size = sides.pick((others, data.HAPT_TEST_PEOPLE), (others[:-7], others[-7:])), IMU.window_samples
    taught, tested = ([one for person in side for one in _worn(sides.folder, "hapt", person)] for side in people)
    lesson = Lesson(data.channels_of(sides.folder, "hapt"), [one for one in taught if len(one.signal) >= size])
    yield Problem(IMU, _in_tasks(lesson, list(map(str, range(12))), range(4, 13, 2)), _clips(tested, size))


def esp32_open(sides: Sides) -> Iterator[Problem]:
    for taught, tested in _same_day(sides):
        for untaught in (("JJ", "LA"), ("RL", "SO")):
            lesson, clips = _esp32(sides.folder, taught, tested)
            yield Problem(CSI, [_of_labels(lesson, set(lesson.labels) - set(untaught))], clips)


def esp32_same_day(sides: Sides) -> Iterator[Problem]:
    return _esp32_in_tasks(sides.folder, _same_day(sides))


def esp32_another_day(sides: Sides) -> Iterator[Problem]:
    return _esp32_in_tasks(sides.folder, sides.pick([((1, 2, 3), (4, 5, 6))], [((4, 5), (1, 2))]))


def nexmon_own(sides: Sides) -> Iterator[Problem]:
    for person in data.NEXMON_PEOPLE:
        channels, takes = _nexmon(sides, person)
        lesson = Lesson(channels, [take for take in takes if take.recording <= 5])
        yield Problem(NEXMON, [lesson], [take for take in takes if take.recording > sides.pick(10, 5)])


def nexmon_new_person(sides: Sides) -> Iterator[Problem]:
    for person in data.NEXMON_PEOPLE:
        channels, takes = _nexmon(sides, person)
        others = [take for other in data.NEXMON_PEOPLE if other != person for take in _nexmon(sides, other)[1]]
        yield Problem(NEXMON, [Lesson(channels, others)], [one for one in takes if one.recording > sides.pick(10, 0)])


def wiar_tasks(sides: Sides) -> Iterator[Problem]:
    """ConSense's short split, 8 + 2 + 2 + 2 + 2 gestures, at two heights of the antennas."""
    last_taught, last = sides.pick((24, 30), (18, 24))
    for height in (60, 90):
        channels, takes = decoded(data.wiar(sides.folder, last_take=last, height=height).items(), WIAR)
        lesson = Lesson(channels, [take for take in takes if take.recording <= last_taught])
        lessons = _in_tasks(lesson, [f"a{number}" for number in range(1, 17)], range(8, 17, 2))
        yield Problem(WIAR, lessons, [take for take in takes if take.recording > last_taught])


Protocol = Callable[[Sides], Iterator[Problem]]
# In these, `unknown` is an answer: the right one for what was not taught, and a wrong one for what was.
OPEN: dict[str, Protocol] = {
    "HAPT, open": hapt_open,
    "USC-HAD, open": usc_had_open,
    "WEDA, open": weda_open,
    "ESP32, open": esp32_open,
    "HAPT, turned": turned,
}
# In these, the best label counts.
CLOSED: dict[str, Protocol] = {
    "Nexmon, own": nexmon_own,
    "Nexmon, new person": nexmon_new_person,
    "ESP32, same day": esp32_same_day,
    "ESP32, another day": esp32_another_day,
    "WiAR, in tasks": wiar_tasks,
    "HAPT, in tasks": hapt_tasks,
}


def hapt_people(sides: Sides) -> list[int]:
    return [person for person in range(1, 31) if (person in data.HAPT_TEST_PEOPLE) != sides.validation]


def _worn(folder: Path, name: str, person: int) -> list[Take]:
    """A person's labelled stretches, at the recipe's rate."""
    step = round(data.about(folder, name)["rate_hz"] / IMU.rate_hz)
    return [
        Take(str(label), signal[: len(signal) // step * step].reshape(-1, step, signal.shape[1]).mean(1), recording)
        for recording, label, signal in data.segments(folder, name, person)
        if label >= 0
    ]


def _one_person(folder: Path, name: str, person: int, taught: Container[int], tested: Container[int]) -> Problem:
    """Each activity's first recording teaches it. The later ones are cut into clips of two windows' length."""
    takes = _worn(folder, name, person)
    first = {one.label: min(other.recording for other in takes if other.label == one.label) for one in takes}
    shown = [one for one in takes if one.recording == first[one.label] and int(one.label) in taught]
    later = [one for one in takes if one.recording > first[one.label] and int(one.label) in tested]
    return Problem(IMU, [Lesson(data.channels_of(folder, name), shown)], _clips(later, 2 * IMU.window_samples))


def _clips(takes: Iterable[Take], size: int) -> list[Take]:
    return [
        Take(take.label, take.signal[at : at + size], take.recording)
        for take in takes
        for at in range(0, len(take.signal) - size + 1, size)
    ]


def _same_day(sides: Sides) -> list[tuple[Sequence[int], Sequence[int]]]:
    """Takes to teach and to test. Validation has only two takes of each day, so it teaches from one."""
    return sides.pick([((1, 2), (3,)), ((4, 5), (6,))], [((1,), (2,)), ((2,), (1,)), ((4,), (5,)), ((5,), (4,))])


def _esp32_in_tasks(folder: Path, splits: Iterable[tuple[Sequence[int], Sequence[int]]]) -> Iterator[Problem]:
    """Three activities, and then the other four one at a time."""
    for taught, tested in splits:
        lesson, clips = _esp32(folder, taught, tested)
        yield Problem(CSI, _in_tasks(lesson, sorted(lesson.labels), range(3, 8)), clips)


def _esp32(folder: Path, taught: Sequence[int], tested: Sequence[int]) -> tuple[Lesson, list[Take]]:
    takes = [take for number in taught for take in _esp32_take(folder, number)[1]]
    clips = [clip for number in tested for clip in _esp32_take(folder, number)[2]]
    return Lesson(_esp32_take(folder, taught[0])[0], takes), clips


@cache
def _esp32_take(folder: Path, number: int) -> tuple[tuple[str, ...], list[Take], list[Take]]:
    """The channels, and each activity's take of this number: whole, and in clips."""
    logs, parts = data.esp32(folder, f"*-{number}").items(), []
    for key, content in logs:
        lines = content.splitlines(keepends=True)[1:]
        parts += [(key, b"".join(lines[at:end])) for at, end in pairwise(range(0, len(lines) + 1, CLIP_PACKETS))]
    return *decoded(logs, CSI), decoded(parts, CSI)[1]


@cache
def _nexmon(sides: Sides, person: int) -> tuple[tuple[str, ...], list[Take]]:
    return decoded(data.nexmon(sides.folder, person, last_take=sides.pick(20, 10)).items(), NEXMON)


def decoded(dumps: Iterable[tuple[tuple[str, int], bytes]], recipe: Recipe) -> tuple[tuple[str, ...], list[Take]]:
    """The channels, and takes whose `recording` is their number in the data set."""
    keys, contents = zip(*dumps, strict=True)
    recordings = [Recording(Attachment(label=key[0]), content) for key, content in zip(keys, contents, strict=True)]
    lesson, _ = read_lesson(recordings, recipe, SourceSettings(), lambda _: None)
    return lesson.channels, [Take(take.label, take.signal, keys[take.recording][1]) for take in lesson.takes]


def _in_tasks(lesson: Lesson, labels: Sequence[str], ends: Iterable[int]) -> list[Lesson]:
    return [_of_labels(lesson, labels[start:end]) for start, end in pairwise([0, *ends])]


def _of_labels(lesson: Lesson, labels: Container[str]) -> Lesson:
    return Lesson(lesson.channels, [take for take in lesson.takes if take.label in labels])
