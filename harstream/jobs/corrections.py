"""Turns a request to correct a stream into a job's recording, and knows a repeated request."""

from typing import NamedTuple

import numpy as np

from harstream import names
from harstream.errors import HarstreamError
from harstream.jobs.job import Job
from harstream.protocol import requests
from harstream.streams.recent import Excerpt, RecentSignal
from harstream.streams.stream import Stream
from harstream_adapters import Samples
from harstream_adapters.formats.hsr import Encoder
from harstream_models import UNKNOWN


class Corrected(NamedTuple):
    """What a job corrects: a stream's signal from `start` to `end`, in sensor seconds."""

    job: Job
    recent: RecentSignal  # A stream that is started anew has another, with another clock.
    subject: requests.Subject
    start: float
    end: float

    def is_same_moment(self, other: "Corrected") -> bool:
        """An episode or a span may have moved on between two taps. Two events may share most of their signal."""
        if (self.recent, self.subject) != (other.recent, other.subject):
            return False
        if self.subject == "event":
            return self.end == other.end
        overlap = min(self.end, other.end) - max(self.start, other.start)
        if self.subject == "span" and 2 * overlap <= other.end - other.start:  # The user has narrowed it down.
            return False
        return 2 * overlap > self.end - self.start


class Corrector:
    def __init__(self) -> None:
        self._last: dict[str, Corrected] = {}  # By stream.

    def job(self, request: requests.Correct, stream: Stream) -> tuple[Job, bool]:
        """The job, and whether it is new. A second tap gets the first one's job, unless that failed or was undone."""
        if sum(map(bool, (request.seconds, request.at, request.since))) > 1:
            raise HarstreamError("bad_request", "give only one of `seconds`, `at` and `since`")
        if (request.ago and not request.seconds) or (request.until and not request.since):
            raise HarstreamError("bad_request", "`ago` needs `seconds`, and `until` needs `since`")
        model, recent = stream.slot.current, stream.recent
        label = names.answer(request.label, model.all_labels)
        names.check_lesson([label], model.all_labels)
        excerpt = recent.excerpt(request)
        start, end = recent.start_of(excerpt.pieces[0]), excerpt.pieces[-1].end
        is_new = label not in (UNKNOWN, *model.all_labels)
        event = request.event or (is_new and excerpt.subject == "event")
        rotations = {place: turn.tolist() for place, turn in excerpt.pieces[-1].rotations.items()}
        about = requests.Attachment(label=label, event=event, name="the corrected signal", rotations=rotations)
        correction = requests.Correction(recordings=(about,), subject=excerpt.subject, force=request.force)
        job = Job(correction, stream.slot, [_recording(excerpt, recent)], set())
        wanted, last = Corrected(job, recent, excerpt.subject, start, end), self._last.get(stream.name)
        if last and _repeats(wanted, last):
            return last.job, False
        unit, what = model.recipe.sensor.unit, "" if excerpt.subject == "span" else f" of the {excerpt.subject}"
        job.notes.append(f"It is about {end - start:.0f} {unit}{what}, until {recent.now - end:.0f} {unit} ago.")
        self._last[stream.name] = wanted
        return job, True


def _repeats(wanted: Corrected, last: Corrected) -> bool:
    in_force = last.job.open or last.job.version == last.job.slot.current.number
    return in_force and wanted.job.labels == last.job.labels and wanted.is_same_moment(last)


def _recording(excerpt: Excerpt, recent: RecentSignal) -> bytes:
    """The rows of a fused stream that lack a source are left out."""
    encoder, channels, rate_hz = Encoder(), recent.channels, recent.recipe.rate_hz
    if not (whole := [piece for piece in excerpt.pieces if not np.isnan(piece.values).any()]):
        raise HarstreamError("bad_input", "a source was absent all that time, and a correction needs every source")
    return b"".join(
        encoder.encode(Samples(channels, values, end + np.arange(-len(values), 0) / rate_hz))
        for values, end, *_ in whole
    )
