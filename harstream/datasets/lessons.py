"""Reads labelled recordings into a lesson, in memory that stops growing once there is more than a model can use."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from harstream import limits, names
from harstream.datasets.recordings import Recording, naming, read_noting_senders
from harstream.datasets.reservoir import Reservoir
from harstream.errors import HarstreamError
from harstream.pipeline.resampler import Block, Start, walk
from harstream.protocol.requests import Attachment, Span
from harstream_adapters import SourceSettings, read_samples
from harstream_models import UNKNOWN
from harstream_models.model import ModelMetadata
from harstream_models.recipe import Recipe
from harstream_models.report import Progress
from harstream_models.training.dataset import Lesson, Take

ROOM_BYTES = 96 * limits.MEGABYTE  # For the labelled signals, and as much again for the unlabelled.
PIECE_WINDOWS = 8
FOR_EVER_S = 1e12

Origin = tuple[str, int, str]  # A signal's label, recording and domain.


def read_lesson(
    recordings: Sequence[Recording],
    model: ModelMetadata | Recipe,
    settings: SourceSettings,
    progress: Progress,
    unlabelled: Sequence[Path] = (),
    on_sender: Callable[[str], None] = lambda _sender: None,
) -> tuple[Lesson, list[str]]:
    """The lesson, and notes on what was left out. A new model takes the channels of the first recording.

    `on_sender` hears of the CSI senders of each recording that is taught from.
    """
    recipe, channels, labels = (
        (model.recipe, model.channels, [*model.labels]) if isinstance(model, ModelMetadata) else (model, (), [])
    )
    # What is labelled `unknown` is there for `evaluate`.
    everything = [one for one in recordings if _labels(one.about) != {UNKNOWN}]
    unknowns = len(recordings) - len(everything)
    everything += [Recording(Attachment(name=names.printable(str(path))), path) for path in unlabelled]
    taught, spare = (
        Reservoir[Origin](ROOM_BYTES, PIECE_WINDOWS * recipe.window_samples, recipe.seed) for _ in range(2)
    )
    skipped, overrun, shown = list[str](), list[str](), dict[str, str]()
    senders = [list(one.about.senders) for one in everything]

    def begin(reservoir: Reservoir[Origin], number: int, domain: str, span: Span) -> int:
        label = shown.get(span.label, "")
        return reservoir.begin((label, domain), (label, number, domain))

    for number, (about, content, domain) in enumerate(everything):
        for given in (about.label, *(span.label for span in about.spans)):
            if given is not None and given != UNKNOWN and given not in shown:
                labels.append(shown.setdefault(given, names.label(given, labels)))
                if len(set(labels)) > limits.LABELS:
                    raise HarstreamError("limit", f"a model holds at most {limits.LABELS} labels")
        reservoir = taught if about.spans or about.label is not None else spare
        spans = [span for span in about.spans if span.label != UNKNOWN] or [Span(0, FOR_EVER_S, about.label or "")]
        cutter = Cutter(spans, recipe.rate_hz, reservoir, partial(begin, reservoir, number, domain))
        with naming(about.name):
            whole = (run.channels for run in read_samples(content, settings) if not run.absent)
            channels = channels or next(whole, ())
            samples = read_noting_senders(content, settings, senders[number].append)
            cutter.cut(walk(samples, recipe, channels) if channels else ())
        skipped += [about.name] * (2 * cutter.longest < recipe.window_samples)
        overrun += [about.name] * bool(about.spans and cutter.ahead)
        progress((number + 1) / len(everything))
    least = recipe.window_samples / 2
    takes = [Take(label, rows, at, domain) for (label, at, domain), rows in taught.empty() if len(rows) >= least]
    for number in sorted({take.recording for take in takes}):
        for sender in senders[number]:
            on_sender(sender)
    lesson, notes = Lesson(channels, takes, [signal for _, signal in spare.empty() if len(signal) >= least]), []
    if skipped:
        notes.append(
            f"skipped {len(skipped)} of {len(everything)} recordings, "
            f"shorter than half a window or broken into such parts: {_some(skipped)}"
        )
    if unknowns:
        notes.append(f"left out {unknowns} recordings of `{UNKNOWN}`, which is whatever was not taught")
    if overrun:
        notes.append(f"some labels start after their recording ends; times count from its start: {_some(overrun)}")
    for reservoir, kind in ((taught, "labelled"), (spare, "unlabelled")):
        if reservoir.kept_share < 1:
            notes.append(f"learned from {reservoir.kept_share:.0%} of the {kind} data, drawn from all over it")
    missing = [label for label in dict.fromkeys(shown.values()) if label not in lesson.labels]
    return lesson, notes + [f"{label} was not taught: none of its recordings is long enough" for label in missing]


class Cutter:
    """Shelves the part of one recording that lies in each span, as the recording passes."""

    def __init__(
        self, spans: Iterable[Span], rate_hz: float, reservoir: Reservoir[Origin], begin: Callable[[Span], int]
    ) -> None:
        self.ahead = deque(sorted(set(spans), key=lambda span: (span.start, span.end, span.label)))
        self.longest = 0  # Rows of the longest unbroken part.
        self._rate_hz, self._reservoir, self._begin = rate_hz, reservoir, begin
        self._current: list[Span] = []
        self._open: dict[Span, tuple[int, int]] = {}  # The signal's number on the reservoir, and its rows so far.

    def cut(self, steps: Iterable[Start | Block]) -> None:
        zero = 0.0
        for step in steps:
            if isinstance(step, Start):
                zero = step.elapsed
            elif not np.isnan(step.values[0]).any():  # As where a source of a fused stream is absent.
                self._take(step, zero)
                continue
            self._close(list(self._open))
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
            self.longest = max(self.longest, length)


def _labels(about: Attachment) -> set[str | None]:
    return {span.label for span in about.spans} or {about.label}


def _some(recordings: list[str]) -> str:
    return ", ".join(recordings[:3]) + ", ..." * (len(recordings) > 3)
