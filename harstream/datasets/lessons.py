"""Reads labelled recordings into a lesson, in memory that stops growing once there is more than a model can use."""

import math
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from typing import cast

import numpy as np
from msgspec import structs

from harstream import limits, names
from harstream.datasets.recordings import (
    Decoded,
    OnSender,
    Recording,
    channels_of,
    for_channels,
    naming,
    resampled,
    with_columns_decided,
)
from harstream.datasets.reservoir import Reservoir
from harstream.datasets.scenes import SceneCutter
from harstream.errors import HarstreamError
from harstream.pipeline.resampler import Block, Start
from harstream.protocol.requests import Attachment, Span
from harstream_adapters import SourceSettings
from harstream_models import UNKNOWN
from harstream_models.model import Floats, ModelMetadata
from harstream_models.orientation import rotated
from harstream_models.recipe import MIN_WINDOW_SAMPLES, Recipe
from harstream_models.report import Progress
from harstream_models.training.dataset import Lesson, Take

ROOM_BYTES = 96 * limits.MEGABYTE  # For the labelled signals, and as much again for the unlabelled.
PIECE_WINDOWS = 8
BLOCKS_AT_ONCE = 64
FOR_EVER_S = 1e12

Origin = tuple[str, int, str]  # A signal's label, recording and domain.


def read_lesson(
    recordings: Sequence[Recording],
    model: ModelMetadata | Recipe,
    settings: SourceSettings,
    progress: Progress,
    on_sender: OnSender = lambda _sender: None,
) -> tuple[Lesson, list[str]]:
    """The lesson, and notes on what was left out. A new model takes the channels of the first recording.

    A recording with no label is unlabelled data. `on_sender` gets the CSI senders of those that are taught from.
    """
    recipe, channels, known = (
        (model.recipe, model.channels, model.all_labels) if isinstance(model, ModelMetadata) else (model, (), ())
    )
    contents = [one.content for one in recordings]
    notes = list(dict.fromkeys(note for one in contents if isinstance(one, Decoded) for note in one.notes))
    settings = for_channels(channels, settings) if channels else with_columns_decided(contents, settings, notes.append)
    spelling = _spellings(recordings, known)
    events = _events(recordings, spelling, model)
    scenes = SceneCutter(events, recipe, ROOM_BYTES)
    taught, spare = (
        Reservoir[Origin](ROOM_BYTES, PIECE_WINDOWS * recipe.window_samples, recipe.seed) for _ in range(2)
    )
    skipped, overrun, longest, eventful = list[str](), list[str](), Counter[str](), set[int]()
    senders = [list(one.about.senders) for one in recordings]

    def begin(reservoir: Reservoir[Origin], number: int, domain: str, span: Span) -> int:
        return reservoir.begin((span.label, domain), (span.label, number, domain))

    for number, (about, content, domain) in enumerate(recordings):
        reservoir = taught if _labels(about) else spare
        spans = [structs.replace(span, label=spelling.get(span.label, "")) for span in _spans(about)]
        lasting = [span for span in spans if span.label not in events]
        cutter = Cutter(lasting, recipe.rate_hz, reservoir, partial(begin, reservoir, number, domain))
        with naming(about.name):
            if channels := channels or channels_of(content, settings):
                steps = _turned(resampled(content, settings, recipe, channels, senders[number].append), about, channels)
                cutter.cut(scenes.passing(steps, spans) if events and _labels(about) else steps)
        longest |= cutter.longest
        if lasting != spans:
            eventful.add(number)
        elif 2 * max(cutter.longest.values(), default=0) < recipe.window_samples:
            skipped.append(about.name)
        if about.spans and cutter.ahead:
            overrun.append(about.name)
        progress((number + 1) / len(recordings))
    least = recipe.window_samples / 2
    takes = [Take(label, rows, at, domain) for (label, at, domain), rows in taught.drain() if len(rows) >= least]
    for number in sorted({take.recording for take in takes} | eventful):
        for sender in senders[number]:
            on_sender(sender)
    marked = {mark.label for scene in scenes.scenes for mark in scene.marks}
    unlabelled = [signal for _, signal in spare.drain() if len(signal) >= least]
    lesson = Lesson(channels, takes, unlabelled, tuple(one for one in events if one in marked), scenes.scenes)
    if skipped:
        notes.append(
            f"skipped {len(skipped)} of {len(recordings)} recordings, "
            f"shorter than half a window or broken into such parts: {_some(skipped)}"
        )
    if overrun:
        notes.append(f"some labels start after their recording ends; times count from its start: {_some(overrun)}")
    for reservoir, kind in ((taught, "labelled"), (spare, "unlabelled")):
        if reservoir.kept_share < 1:
            notes.append(f"learned from {reservoir.kept_share:.0%} of the {kind} data, drawn from all over it")
    given = Counter(spelling[label] for one in recordings for label in _labels(one.about))
    for label, count in given.items():
        if label in events and label not in lesson.events:
            notes.append(f"{label} was not taught: none of its {count} recordings or spans holds any signal")
        elif label not in (*lesson.labels, *events):
            notes.append(_too_short(label, count, longest[label], recipe, new_model=isinstance(model, Recipe)))
    return lesson, notes


def with_events(recordings: Sequence[Recording], events: Collection[str]) -> list[Recording]:
    """The recordings, with these of their labels marked as events."""
    shown = dict.fromkeys(names.answer(label) for one in recordings for label in _labels(one.about))
    wanted = {names.label(label).casefold(): label for label in events}
    if missing := [label for key, label in wanted.items() if key not in map(str.casefold, shown)]:
        raise HarstreamError(
            "bad_input", f"the event {missing[0]!r} is not among the data's labels: {', '.join(shown)}"
        )

    def is_event(label: str | None) -> bool:
        return label is not None and names.answer(label).casefold() in wanted

    def marked(about: Attachment) -> Attachment:
        spans = tuple(structs.replace(span, event=is_event(span.label)) for span in about.spans)
        return structs.replace(about, spans=spans, event=is_event(about.label))

    return [one._replace(about=marked(one.about)) for one in recordings]


class Cutter:
    """Puts the part of a recording that lies in each span into the reservoir, a few blocks at a time."""

    def __init__(
        self, spans: Iterable[Span], rate_hz: float, reservoir: Reservoir[Origin], begin: Callable[[Span], int]
    ) -> None:
        self.ahead = deque(sorted(set(spans), key=lambda span: (span.start, span.end, span.label)))
        self.longest = Counter[str]()  # For each label, the rows of its longest unbroken part.
        self._rate_hz, self._reservoir, self._begin = rate_hz, reservoir, begin
        self._current: list[Span] = []
        self._open: dict[Span, tuple[int, int]] = {}  # The signal's number in the reservoir, and its rows so far.

    def cut(self, steps: Iterable[Start | Block]) -> None:
        zero = 0.0
        for present, run in groupby(steps, _is_signal):
            if present:
                blocks = cast(Iterator[Block], run)
                while some := list(islice(blocks, BLOCKS_AT_ONCE)):
                    self._take(some[-1]._replace(values=np.concatenate([one.values for one in some])), zero)
            else:
                zero = [zero, *(step.elapsed for step in run if isinstance(step, Start))][-1]
            self._close(list(self._open))

    def _take(self, block: Block, zero: float) -> None:
        def row(seconds: float) -> int:
            return max(0, round((min(seconds, FOR_EVER_S) - zero) * self._rate_hz) - block.total + size)

        size = len(block.values)
        while self.ahead and row(self.ahead[0].start) < size:
            self._current.append(self.ahead.popleft())
        ends = {span: row(span.end) for span in self._current}
        for span, end in ends.items():
            if len(rows := block.values[row(span.start) : end]):
                signal, length = self._open.get(span) or (self._begin(span), 0)
                self._open[span] = signal, length + len(rows)
                self._reservoir.extend(signal, rows)
        self._current = [span for span, end in ends.items() if end > size]
        self._close([span for span in self._open if ends[span] <= size])

    def _close(self, spans: list[Span]) -> None:
        for span in spans:
            signal, length = self._open.pop(span)
            self._reservoir.end(signal)
            self.longest |= {span.label: length}


def _is_signal(step: Start | Block) -> bool:
    """NaN means that a source of a fused stream is absent."""
    return isinstance(step, Block) and not math.isnan(sum(step.values[0].tolist()))


def _turned(steps: Iterable[Start | Block], about: Attachment, channels: tuple[str, ...]) -> Iterator[Start | Block]:
    rotations: dict[str, Floats] = {place: np.array(rows, np.float32) for place, rows in about.rotations.items()}
    for step in steps:
        if rotations and isinstance(step, Block):
            yield step._replace(values=rotated(step.values, channels, rotations))
        else:
            yield step


def _spans(about: Attachment) -> Sequence[Span]:
    return about.spans or [Span(0, FOR_EVER_S, about.label or "", about.event)]


def _events(recordings: Sequence[Recording], spelling: dict[str, str], model: ModelMetadata | Recipe) -> list[str]:
    """The model's events, and the labels that the recordings mark as events."""
    activities, known = (model.labels, model.events) if isinstance(model, ModelMetadata) else ((), ())
    marked = [spelling[span.label] for one in recordings for span in _spans(one.about) if span.event and span.label]
    return names.events(marked, activities, known)


def _labels(about: Attachment) -> list[str]:
    """The label of each of a recording's spans, or its one label. Empty for an unlabelled recording."""
    return [span.label for span in about.spans] or ([] if about.label is None else [about.label])


def _spellings(recordings: Sequence[Recording], known: tuple[str, ...]) -> dict[str, str]:
    """Each label as it was given, and as the model spells it."""
    spelling: dict[str, str] = {}
    for given in dict.fromkeys(label for one in recordings for label in _labels(one.about)):
        spelling[given] = names.answer(given, (*known, *spelling.values()))
        if len({*known, *spelling.values()} - {UNKNOWN}) > limits.LABELS:
            raise HarstreamError("limit", f"a model holds at most {limits.LABELS} labels")
    return spelling


def _too_short(label: str, count: int, rows: int, recipe: Recipe, *, new_model: bool) -> str:
    unit, longest = recipe.sensor.unit, rows / recipe.rate_hz
    fix = "record it for longer, or train" if new_model else "record it for longer, or train a new model"
    shorter = f" (train --window {longest:.2g})" if rows >= MIN_WINDOW_SAMPLES else ""
    fix += f" with a shorter window{shorter}"
    if recipe.sensor.physical and not recipe.gesture:
        fix += f"; for a single movement, give --event, or use the recipe {recipe.kind}-gesture"
    return (
        f"{label} was not taught: the longest of its {count} recordings or episodes holds {longest:.3g} {unit} of "
        f"unbroken signal, and {recipe.window_s / 2:g} {unit} are needed, which is half a window; {fix}"
    )


def _some(recordings: list[str]) -> str:
    return ", ".join(recordings if len(recordings) <= 3 else [*recordings[:3], "..."])
