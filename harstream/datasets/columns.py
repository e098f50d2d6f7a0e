"""Divides a recording by its label column and its person column."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from harstream import limits, names
from harstream.datasets.recordings import Decoded, Recording
from harstream.errors import HarstreamError
from harstream.protocol.requests import Span
from harstream_adapters import Samples
from harstream_adapters.files.tagged import Stretch

_ROWS_AT_ONCE = 4096  # The resampler is made for runs of about a file's chunk.


def divided(whole: Recording, stretch: Stretch, label_of: Callable[[str], str], clocked: bool) -> Iterator[Recording]:
    """Each run of a label becomes a span. Spans count seconds, so without a clock it becomes a recording."""
    time, cells = stretch.samples.time, stretch.labels
    if len(kinds := set(cells.tolist())) > limits.LABELS:
        raise HarstreamError("limit", f"the label column holds {len(kinds)} different values; is it the right one?")
    edges = [0, *(np.flatnonzero(cells[1:] != cells[:-1]) + 1).tolist(), len(cells)]
    runs = [(start, end, label_of(cells[start] or whole.about.label or "")) for start, end in pairwise(edges)]
    runs = [run for run in runs if run[2]]
    domain = names.printable(stretch.person) or whole.domain
    about = replace(whole.about, name=f"{whole.about.name} ({domain})" if stretch.person else whole.about.name)
    if not clocked or time is None or len(edges) == 2:
        for start, end, label in runs:
            yield Recording(replace(about, label=label, spans=()), decoded(stretch.samples, start, end), domain)
    elif runs:
        step = float(np.median(np.diff(time)))
        seconds = time - time[0]
        # A span ends where the next row is due, unless that comes sooner.
        ends = np.minimum(seconds + step, np.append(seconds[1:], np.inf))
        spans = tuple(Span(seconds.item(start), ends.item(end - 1), label) for start, end, label in runs)
        yield Recording(replace(about, label=None, spans=spans), decoded(stretch.samples, 0, len(cells)), domain)


def decoded(samples: Samples, start: int, end: int) -> Decoded:
    parts = [slice(at, min(at + _ROWS_AT_ONCE, end)) for at in range(start, end, _ROWS_AT_ONCE)]
    time = samples.time
    return Decoded(
        [Samples(samples.channels, samples.values[part], None if time is None else time[part]) for part in parts]
    )
