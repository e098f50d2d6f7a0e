"""Runs a model's event detectors over the resampled signal: on a stream, and on recordings."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from harstream.pipeline.resampler import Block, Start
from harstream_models.events.detector import Detectors
from harstream_models.events.spotting import Candidate, Scanner, Selector, Turn
from harstream_models.settings import Knobs

HELD_S = 6  # The longest that an event's description and its wait reach to either side.


class Scan(NamedTuple):
    """The candidates that one block completes, and the sensor time at which it ends."""

    candidates: list[Candidate]
    now: float
    first: bool  # Whether the block begins a stretch.
    seconds: float  # Of the block.


class Occurrence(NamedTuple):
    label: str
    time: float  # The sensor time at which it is certain.
    confidence: float
    count: int  # type: ignore[assignment]  # Of this label, since the stream started.
    happened: float  # The sensor time of the movement itself.


class StretchScanner:
    """Gives each stretch a scanner of its own, so that nothing fires across a gap."""

    def __init__(self, detectors: Detectors, earlier: "StretchScanner | None" = None) -> None:
        """It goes on with the stretch of `earlier`, which scanned for another version."""
        self._detectors, self._rate_hz = detectors, detectors.sensors[0].rate_hz
        self._scanner: Scanner = Scanner(detectors, earlier._scanner if earlier else None)

    def scan(self, block: Block, start: float, turn: Turn | None = None) -> Scan:
        """`start` is the sensor time at which the block's stretch began."""
        first, now = block.total == len(block.values), start + block.total / self._rate_hz
        if first:
            self._scanner = Scanner(self._detectors)
        return Scan(self._scanner.push(block.values, now, turn), now, first, len(block.values) / self._rate_hz)

    def is_fading(self, rows: int) -> bool:
        return self._scanner.is_fading(rows)


class Tally:
    """Selects the occurrences among the scans of one stream, and counts them."""

    def __init__(self, knobs: Mapping[str, Knobs]) -> None:
        self._selector, self.counts = Selector(knobs), Counter[str]()

    def follow(self, events: Collection[str], knobs: Mapping[str, Knobs]) -> None:
        """Go on under another version of the model. A label that it lacks loses its count."""
        self._selector.follow(events, knobs)
        self.counts = Counter({label: self.counts[label] for label in events})

    def push(self, scan: Scan) -> Iterator[Occurrence]:
        if scan.first:
            self._selector.interrupt(scan.now)
        for match in self._selector.push(scan.candidates, scan.now):
            self.counts[match.label] += 1
            yield Occurrence(match.label, scan.now, match.confidence, self.counts[match.label], match.time)


def scans(detectors: Detectors, steps: Iterable[Start | Block]) -> Iterator[Scan]:
    scanner, start = StretchScanner(detectors), 0.0
    for step in steps:
        if isinstance(step, Start):
            start = step.elapsed
        else:
            yield scanner.scan(step, start)


def occurrences(found: Iterable[Scan], knobs: Mapping[str, Knobs]) -> list[Occurrence]:
    """What a stream would publish under these knobs. The same scans serve any others."""
    tally = Tally(knobs)
    return [one for scan in found for one in tally.push(scan)]


def held(steps: Iterable[Start | Block], rate_hz: float) -> Iterator[Start | Block]:
    """A recording with its first and last rows held for a while, so that an event at either end is found too."""
    rows, extra, last = round(HELD_S * rate_hz), 0, None
    for step in steps:
        if isinstance(step, Start):
            extra = 0
            yield step
            continue
        if last is None:
            extra = rows
            yield Block(np.repeat(step.values[:1], rows, 0), rows, False)
        yield (last := step._replace(total=step.total + extra))
    if last:
        yield Block(np.repeat(last.values[-1:], rows, 0), last.total + rows, False)
