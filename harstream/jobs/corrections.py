"""Turns a request to correct a stream into a job's recording, and knows a repeated request."""

from typing import NamedTuple

import numpy as np

from harstream import names
from harstream.errors import HarstreamError
from harstream.jobs.job import Job, label_key
from harstream.protocol import requests
from harstream.streams.recent import Excerpt, RecentSignal
from harstream.streams.stream import Stream
from harstream_adapters import Samples
from harstream_adapters.formats.hsr import Encoder
from harstream_models import UNKNOWN
from harstream_models.model import NO_LABEL_YET


class Corrected(NamedTuple):
    """What a job corrects: a stream's signal from `start` to `end`, in sensor seconds."""

    job: Job
    recent: RecentSignal  # A stream that is started anew has another, with another clock.
    start: float
    end: float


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
        if label == UNKNOWN and not model.all_labels:
            raise HarstreamError("bad_input", NO_LABEL_YET)
        excerpt = recent.excerpt(request)
        first, end = excerpt.pieces[0], excerpt.pieces[-1].end
        start = first.end - len(first.values) / model.recipe.rate_hz
        if (last := self._last.get(stream.name)) and _repeats(last, stream, label, start, end):
            return last.job, False
        is_new = label not in (UNKNOWN, *model.all_labels)
        event = request.event or (is_new and excerpt.subject == "event")
        about = requests.Attachment(label=label, event=event, name="the corrected signal")
        rotations = {place: turn.tolist() for place, turn in excerpt.pieces[-1].rotations.items()}
        correction = requests.Correction(
            recordings=(about,), subject=excerpt.subject, rotations=rotations, force=request.force
        )
        job = Job(correction, stream.slot, [_recording(excerpt, recent)], set())
        unit, what = model.recipe.sensor.unit, "" if excerpt.subject == "span" else f" of the {excerpt.subject}"
        job.notes.append(f"It is about {end - start:.0f} {unit}{what}, until {recent.now - end:.0f} {unit} ago.")
        self._last[stream.name] = Corrected(job, recent, start, end)
        return job, True


def _repeats(last: Corrected, stream: Stream, label: str, start: float, end: float) -> bool:
    job, overlap = last.job, min(end, last.end) - max(start, last.start)
    in_force = job.open or job.version == stream.slot.current.number
    return last.recent is stream.recent and in_force and label_key(label) in job.labels and 2 * overlap > end - start


def _recording(excerpt: Excerpt, recent: RecentSignal) -> bytes:
    """The rows of a fused stream that lack a source are left out."""
    encoder, channels, rate_hz = Encoder(), recent.channels, recent.recipe.rate_hz
    return b"".join(
        encoder.encode(Samples(channels, values, end + np.arange(-len(values), 0) / rate_hz))
        for values, end, *_ in excerpt.pieces
        if not np.isnan(values).any()
    )
