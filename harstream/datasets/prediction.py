"""Runs a stored model over recordings."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from msgspec import Struct

from harstream.datasets.recordings import Content, Recording, for_channels, naming, samples_of
from harstream.pipeline.inference import LoadedModel, load_classifier
from harstream.pipeline.pipeline import answers, messages
from harstream.pipeline.resampler import walk
from harstream.pipeline.spotter import HELD_S, Scan, held, occurrences, scans
from harstream.pipeline.windows import windows
from harstream.protocol.messages import Activity, Event
from harstream.protocol.requests import Attachment
from harstream.store.bundle import Bundle
from harstream_adapters import Samples, SourceSettings
from harstream_models import UNKNOWN
from harstream_models.model import Floats

CLIP_S = 30  # A recording of a known activity is judged as its events if it holds one for every so many seconds.


class FileVerdict(Struct, omit_defaults=True):
    file: str
    label: str
    top: str | None
    confidence: float
    reason: str | None = None


class WindowVerdict(Struct):
    file: str
    start_s: float
    end_s: float
    moving: bool
    label: str  # Smoothed, as on a stream.
    known: bool
    novelty: float  # At most 1 for a known window.
    top: str | None
    confidence: float
    probabilities: dict[str, float]


class Predictor:
    def __init__(self, bundle: Bundle, settings: SourceSettings) -> None:
        self.metadata = bundle.manifest.metadata
        self._settings = for_channels(self.metadata.channels, settings)
        self._classifier = load_classifier(bundle, patient=True)
        self._model = LoadedModel.of(0, self._classifier)

    def file(self, name: str, content: Content) -> FileVerdict:
        return self.files([Recording(Attachment(name=name), content)])[0]

    def files(self, recordings: Sequence[Recording]) -> list[FileVerdict]:
        """One verdict on each whole recording."""
        stuck = set[str]()
        judged = self._classifier.judge([self._working(one, stuck) for one in recordings])
        return [self._verdict(one, *found, stuck) for one, found in zip(recordings, judged, strict=True)]

    def probabilities(self, recordings: Sequence[Recording]) -> Floats:
        """For each recording: each activity's probability, then each event's. The highest is what `files` gives."""
        verdicts = self._classifier.summarise([self._working(one, set()) for one in recordings])
        table = np.zeros((len(recordings), len(labels := self.metadata.all_labels)))
        for shares, recording, verdict in zip(table, recordings, verdicts, strict=True):
            if event := self._event(recording, bool(verdict and verdict.novelty <= 1)):
                shares[labels.index(event[0])] = event[1]
            elif verdict:
                shares[: len(self.metadata.labels)] = self._classifier.probabilities(verdict)
        return table

    def scans(self, content: Content, *, hold_ends: bool = False) -> Iterator[Scan]:
        """The scored candidates for the model's events, from which `occurrences` selects under any knobs."""
        if detectors := self._model.detectors:
            recipe = self.metadata.recipe
            steps = walk(samples_of(content, self._settings), recipe, self.metadata.channels)
            yield from scans(detectors, held(steps, recipe.rate_hz) if hold_ends else steps)

    def windows(
        self, name: str, content: Content, on_scan: Callable[[Scan], None] = lambda _: None
    ) -> Iterator[WindowVerdict]:
        for answer, activity in answers(self._model, samples_of(content, self._settings), on_scan):
            end, known = answer.window.end, answer.novelty <= 1 and not answer.window.stuck
            times = round(max(0.0, end - self.metadata.recipe.window_s), 3), round(end, 3)
            best = activity.top, activity.confidence
            yield WindowVerdict(
                name, *times, answer.moving, activity.label, known, answer.novelty, *best, activity.probabilities
            )

    def events(self, content: Content) -> Iterator[Event]:
        return (one for one in self.messages("", samples_of(content, self._settings)) if isinstance(one, Event))

    def messages(self, stream: str, samples: Iterable[Samples]) -> Iterator[Activity | Event]:
        return messages(self._model, samples, stream)

    def _verdict(
        self, recording: Recording, top: str | None, known: bool, confidence: float, stuck: set[str]
    ) -> FileVerdict:
        name = recording.about.name
        if event := self._event(recording, known):
            return FileVerdict(name, event[0], *event)
        if top is not None:
            return FileVerdict(name, top if known else UNKNOWN, top, confidence)
        if self.metadata.events and not self.metadata.labels:
            return FileVerdict(name, UNKNOWN, None, 0.0)
        if not self.metadata.labels:
            reason = "the model has no labels"
        elif name in stuck:
            reason = "the sensor is stuck"
        else:
            reason = f"no unbroken stretch fills half of the {self.metadata.recipe.window_s:g} s window"
        return FileVerdict(name, UNKNOWN, None, 0.0, reason)

    def _event(self, recording: Recording, is_activity: bool) -> tuple[str, float] | None:
        """The surest event of a recording, and its confidence, unless the recording is mostly a known activity."""
        with naming(recording.about.name):
            scanned = list(self.scans(recording.content, hold_ends=True))
        found = occurrences(scanned, self.metadata.knobs) if scanned else []
        if not found or (is_activity and scanned[-1].now - 2 * HELD_S > CLIP_S * len(found)):
            return None
        surest = max(found, key=lambda one: one.confidence)
        return surest.label, surest.confidence

    def _working(self, recording: Recording, stuck: set[str]) -> Iterator[Floats]:
        """The windows in which the sensor works. If there are others, `stuck` gets the recording's name."""
        recipe, channels = self.metadata.recipe, self.metadata.channels
        with naming(recording.about.name):
            for window in windows(samples_of(recording.content, self._settings), recipe, channels):
                if window.stuck:
                    stuck.add(recording.about.name)
                else:
                    yield window.values
