"""Scores a model's events at every sensitivity, from one scan of each recording."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from msgspec import Struct, structs

from harstream import names
from harstream.pipeline.spotter import Occurrence, Scan, occurrences
from harstream.protocol.requests import Attachment, Span
from harstream_models.events.learning import REPEATED_S
from harstream_models.model import ModelMetadata
from harstream_models.settings import UNTURNED

SENSITIVITIES = (1, *range(10, 100, 10), 99)
SLACK_S = 1  # A movement may lie this far outside its span, because nobody marks a span exactly.


class Point(Struct, kw_only=True):
    """One event label at one sensitivity. Shares are from 0 to 1, and None if the data does not show the event."""

    sensitivity: int
    found: float | None
    false: int  # Fired outside the label's spans and clips, or again in one.
    false_an_hour: float
    f1: float | None
    median_delay_s: float | None  # From a span's end to the message. A clip does not say when its event ends.
    unlabelled: int  # Those of the false ones that lie where the labels file says nothing.
    repeats: int  # Fired again in a span or clip that is long enough to hold several. They are not judged.


class EventScores(Point, kw_only=True):
    """The point at the label's own sensitivity, with the others in `curve`."""

    shown: int  # Its spans and clips.
    hours: float  # Of all the signal.
    curve: list[Point]


class Scanned:
    """Collects one recording's scans. It keeps only those that can decide something, which makes a sweep cheap."""

    def __init__(self, scans: Iterable[Scan] = ()) -> None:
        self.scans: list[Scan] = []
        self.seconds, self._now, self._due = 0.0, 0.0, -math.inf
        for scan in scans:
            self.add(scan)

    def add(self, scan: Scan) -> None:
        self._due = max([self._due, *(one.due for one in scan.candidates)])
        if scan.first or scan.candidates or self._now <= self._due + 1:
            self.scans.append(scan)
        self.seconds += scan.seconds
        self._now = scan.now


@dataclass
class Counts:
    found: int = 0
    false: int = 0
    unlabelled: int = 0
    repeats: int = 0
    delays: list[float] = field(default_factory=list)


class Judged(NamedTuple):
    """One event label on one recording."""

    shown: int
    seconds: float
    sensitivity: int  # The model's own.
    counts: dict[int, Counts]  # By sensitivity.


def spans_of(about: Attachment, metadata: ModelMetadata) -> list[Span]:
    """A recording's spans as the model spells them, with its events marked. A clip is one endless span."""
    given = [Span(0, math.inf, about.label)] if about.label else about.spans
    labels = (names.answer(span.label, metadata.all_labels) for span in given)
    spans = (
        Span(one.start, one.end, label, label in metadata.events) for one, label in zip(given, labels, strict=True)
    )
    return sorted(dict.fromkeys(spans), key=lambda span: span.start)


def judge(metadata: ModelMetadata, about: Attachment, scanned: Scanned) -> dict[str, Judged]:
    """While one label's sensitivity is swept, all other knobs stay as the model has them."""
    spans, judged = spans_of(about, metadata), {}
    for label in metadata.events:
        own, counts = metadata.knobs.get(label, UNTURNED), {}
        for sensitivity in sorted({*SENSITIVITIES, own.sensitivity}):
            knobs = metadata.knobs | {label: structs.replace(own, sensitivity=sensitivity)}
            fired = [one for one in occurrences(scanned.scans, knobs) if one.label == label]
            counts[sensitivity] = matched(fired, spans, scanned.seconds)
        judged[label] = Judged(sum(span.label == label for span in spans), scanned.seconds, own.sensitivity, counts)
    return judged


def pooled(recordings: Iterable[dict[str, Judged]]) -> dict[str, EventScores]:
    """The scores of these recordings together. Their models must have the same knobs."""
    by_label = defaultdict[str, list[Judged]](list)
    for judged in recordings:
        for label, one in judged.items():
            by_label[label].append(one)
    return {label: _scores(own) for label, own in by_label.items() if any(one.seconds for one in own)}


def matched(fired: Sequence[Occurrence], spans: Sequence[Span], seconds: float) -> Counts:
    """Judges one label's occurrences in a recording of so many seconds."""
    counts, found = Counts(), set[Span]()
    for one in fired:
        near = [span for span in spans if span.start - SLACK_S <= one.happened <= span.end + SLACK_S]
        own = [span for span in near if span.label == one.label]
        if waiting := [span for span in own if span not in found]:
            # The span that it lies in, or else the nearest.
            found.add(span := min(waiting, key=lambda span: max(span.start - one.happened, one.happened - span.end)))
            if span.end < math.inf:
                counts.delays.append(one.time - span.end)
        elif any(min(span.end - span.start, seconds) >= REPEATED_S for span in own):
            counts.repeats += 1
        else:
            counts.false += 1
            counts.unlabelled += not near
    counts.found = len(found)
    return counts


def _scores(judged: Sequence[Judged]) -> EventScores:
    shown, hours = sum(one.shown for one in judged), sum(one.seconds for one in judged) / 3600

    def point(sensitivity: int) -> Point:
        counts = [one.counts[sensitivity] for one in judged]
        found, false = sum(one.found for one in counts), sum(one.false for one in counts)
        delays = [delay for one in counts for delay in one.delays]
        return Point(
            sensitivity=sensitivity,
            found=found / shown if shown else None,
            false=false,
            false_an_hour=round(false / hours, 2),
            f1=2 * found / (shown + found + false) if shown else None,
            median_delay_s=round(median(delays), 2) if delays else None,
            unlabelled=sum(one.unlabelled for one in counts),
            repeats=sum(one.repeats for one in counts),
        )

    curve = {sensitivity: point(sensitivity) for sensitivity in judged[0].counts}
    return EventScores(
        **structs.asdict(curve[judged[0].sensitivity]), shown=shown, hours=hours, curve=[*curve.values()]
    )
