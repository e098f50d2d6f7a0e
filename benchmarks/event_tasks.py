"""Lessons and streams for the benchmarks of events. The validation side holds no test person or take."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks import data
from benchmarks.ablation_tasks import CSI, IMU, Sides, decoded
from harstream import Recognizer
from harstream.datasets.lessons import with_events
from harstream.datasets.recordings import Decoded, Recording
from harstream.evaluation.events import EventScores, Scanned, judge, pooled
from harstream.protocol.requests import Attachment, Span
from harstream_adapters import Samples
from harstream_models import UNKNOWN
from harstream_models.plugins import CLOSED_FORM
from harstream_models.recipe import Recipe
from harstream_models.training.dataset import Take

LASTING, MOVEMENTS = ("walking", "jogging", "stairs"), ("hit_table", "jump", "collapse_into_chair")
TEACHERS = (1, 2, 3)  # Of WEDA. Each teaches a model alone.
VIGOROUS = ("treadmill_running_8kmh", "jumping", "basketball")
SHORTEST_S = 10  # A shorter run of DSADS gives a detector too little signal to fire on, and would only add hours.
FADE_S, STILL_S = 0.5, 1.7  # WiAR's takes are cross-faded, and begin with this much stillness.
AXES = tuple(f"{name}_{axis} ({unit})" for name, unit in (("acc", "m/s^2"), ("gyro", "rad/s")) for axis in "xyz")


def taught(recipe: Recipe, lesson: Sequence[Recording], events: Collection[str]) -> Recognizer:
    """Events are learned alike under every method, so the quickest is used."""
    recognizer = Recognizer(recipe)
    recognizer.teach("train", with_events(lesson, events), method=CLOSED_FORM)
    return recognizer


def scored(runs: Iterable[tuple[Recognizer, Sequence[Recording]]]) -> dict[str, EventScores]:
    """What `evaluate` gives for each model's events on its recordings, all together. No window is classified."""
    return pooled(
        judge(recognizer.predictor.metadata, one.about, Scanned(recognizer.predictor.scans(one.content)))
        for recognizer, recordings in runs
        for one in recordings
    )


def recording(about: Attachment, channels: tuple[str, ...], values: np.ndarray, rate_hz: float) -> Recording:
    return Recording(about, Decoded([Samples(channels, np.float32(values), np.arange(len(values)) / rate_hz)]))


@cache
def worn(sides: Sides, name: str, person: int) -> dict[int, Recording]:
    """A person's whole recordings with their spans, by number."""
    about, found = data.about(sides.folder, name), {}
    for number, group in groupby(data.segments(sides.folder, name, person), lambda segment: segment.recording):
        segments = list(group)
        edges = (np.cumsum([0, *(len(one.signal) for one in segments)]) / about["rate_hz"]).tolist()
        parts = zip(edges, edges[1:], segments, strict=False)
        spans = tuple(Span(start, end, about["classes"][one.label]) for start, end, one in parts if one.label >= 0)
        found[number] = recording(
            Attachment(spans=spans), AXES, np.vstack([one.signal for one in segments]), about["rate_hz"]
        )
    return found


def weda_lesson(sides: Sides, person: int, events: Collection[str], trials: int) -> list[Recording]:
    """So many trials of each event, and the first of three activities. WEDA has eight kinds of fall."""
    last = dict.fromkeys(LASTING, 1) | dict.fromkeys(events, trials)
    found = worn(sides, "weda", person).items()
    return [one for number, one in found if number // 100 <= last.get(one.about.spans[0].label, 0)]


def weda_everything(sides: Sides, people: Iterable[int]) -> list[Recording]:
    """Falls and three activities, with all other movements as ordinary life."""
    found = (one for person in people for one in worn(sides, "weda", person).values())
    life = Attachment(label=UNKNOWN)
    return [one if one.about.spans[0].label in (*LASTING, "fall") else one._replace(about=life) for one in found]


def weda_others(sides: Sides) -> list[Recording]:
    """The recordings of people who are not among the teachers."""
    return [one for person in sides.pick(range(8, 15), range(4, 8)) for one in worn(sides, "weda", person).values()]


def dsads_arms(sides: Sides, *, vigorous: bool) -> list[Recording]:
    about, channels, found = data.about(sides.folder, "dsads"), data.channels_of(sides.folder, "dsads"), []
    for person in sides.pick((7, 8), range(1, 7)):
        for _, label, signal in data.segments(sides.folder, "dsads", person):
            name, rate_hz = about["classes"][label], about["rate_hz"]
            if label >= 0 and (name in VIGOROUS) == vigorous and len(signal) >= SHORTEST_S * rate_hz:
                for arm in ("left", "right"):
                    columns = [channels.index(f"{arm}_arm_{axis}") for axis in AXES]
                    found.append(recording(Attachment(name=name, label=UNKNOWN), AXES, signal[:, columns], rate_hz))
    return found


def wiar_models(sides: Sides) -> Iterator[tuple[Recognizer, list[Take], list[Take]]]:
    """For two heights and two sets of six gestures: a model of takes 7-16, and later takes of those and of the rest."""
    later = sides.pick(range(25, 31), range(19, 25))
    for height in (60, 90):
        dumps = data.wiar(sides.folder, last_take=later[-1], height=height)
        channels, takes = decoded([one for one in dumps.items() if one[0][1] in (*range(7, 17), *later)], CSI)
        for first in (1, 2):
            events = [f"a{number}" for number in range(first, 13, 2)]
            shown = [take for take in takes if take.label in events and take.recording not in later]
            lesson = [recording(Attachment(label=take.label), channels, take.signal, CSI.rate_hz) for take in shown]
            met = [take for take in takes if take.recording in later]
            yield (
                taught(CSI, lesson, events),
                *([one for one in met if (one.label in events) == own] for own in (True, False)),
            )


def wiar_stream(channels: tuple[str, ...], takes: Sequence[Take], pause_s: float) -> Recording:
    """A simulated stream: real takes in random order, with each one's still start mirrored to lengthen the pause."""
    fade, still, pause = (round(seconds * CSI.rate_hz) for seconds in (FADE_S, STILL_S, pause_s))
    ramp, rows, spans = np.linspace(0, 1, fade)[:, None], takes[0].signal[:fade], []
    for at in np.random.default_rng(0).permutation(len(takes)):
        label, signal = takes[at].label, takes[at].signal
        part = np.vstack([np.pad(signal[:still], ((pause, 0), (0, 0)), "reflect"), signal[still:]])
        rows = np.vstack([rows[:-fade], (1 - ramp) * rows[-fade:] + ramp * part[:fade], part[fade:]])
        spans.append(Span((len(rows) - len(signal)) / CSI.rate_hz, len(rows) / CSI.rate_hz, label))
    rows = np.vstack([rows, np.pad(rows[-fade:], ((0, 3 * still), (0, 0)), "reflect")[fade:]])
    return recording(Attachment(spans=tuple(spans)), channels, rows, CSI.rate_hz)


def swipes(times: int, seconds: float, rng: np.random.Generator) -> Recording:
    """Simulated: a hand goes out sideways and back as its wrist rolls, each time at a slightly other pace and reach."""
    rate_hz = IMU.rate_hz
    phases = (np.linspace(0, 1, round(rate_hz * seconds * rng.lognormal(0, 0.08)), False) for _ in range(times))
    out = np.pad(
        np.concatenate([rng.lognormal(0, 0.1) * np.sin(np.pi * one) ** 2 for one in phases]), round(5 * rate_hz)
    )
    speed, turn = np.gradient(out)[:, None] * rate_hz, np.array([0.5, 0, 0.6])
    force = np.gradient(speed, axis=0) * rate_hz * [0, 0.3 * min(1, seconds), 0] + [0, 0, 9.81]
    acc = Rotation.from_rotvec(-out[:, None] * turn).apply(force)
    values = np.hstack([acc, speed * turn]) + rng.normal(0, np.repeat([0.08, 0.02], 3), (len(out), 6))
    return recording(Attachment(label="swipe"), AXES, values, rate_hz)
