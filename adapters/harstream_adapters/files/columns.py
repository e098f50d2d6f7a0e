"""Decides once, for all the recordings of a data set, which columns are signal."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from harstream_adapters.files.recording import RecordingReader
from harstream_adapters.formats.table.judgement import LEFT_OUT
from harstream_adapters.reader import Reader
from harstream_adapters.samples import SensorError
from harstream_adapters.settings import SourceSettings

VOTERS = 15  # This many recordings, taken evenly from all, decide.


def decided(
    recordings: Iterable[Path | bytes],
    settings: SourceSettings,
    reader: Callable[[SourceSettings], Reader] = Reader,
    on_note: Callable[[str], None] | None = None,
) -> SourceSettings:
    """The settings, with `signal` naming the channels that most of the recordings give, if those are tables.

    One file's values can mislead: a signal may happen to rise like a clock, and a label to change like a signal.
    `on_note` is told of the columns that their values left out, or left in doubt.
    """
    every = list(recordings)
    if settings.signal or settings.taught or len(every) < (1 if on_note else 2):
        return settings
    votes: list[tuple[str, ...]] = []
    notes: dict[tuple[str, ...], list[str]] = {}
    for recording in every[:: -(-len(every) // VOTERS)]:
        stored = RecordingReader(recording, settings, reader)
        with suppress(SensorError):  # Whoever reads the recording reports what is wrong with it.
            first = next(stored.samples(), None)
            if first and stored.decoded_as != "text":
                return settings
            if first:
                votes.append(tuple(name for name in first.channels if not name.startswith("tag ")))
                doubt, left_out = stored.stats.doubt, [one for one in stored.stats.notes if one.startswith(LEFT_OUT)]
                own = [*left_out, doubt] if doubt else left_out
                notes[votes[-1]] = min(own, notes.get(votes[-1], own), key=len)  # One clear file settles a doubt.
    counts = Counter(name for channels in votes for name in channels)
    signal = tuple(name for name, count in counts.items() if 2 * count > len(votes))
    commonest = next(iter(Counter(votes).most_common(1)), ((), 0))[0]
    ordered = (*(name for name in commonest if name in signal), *(name for name in signal if name not in commonest))
    if on_note:
        for note in notes.get(ordered, notes.get(commonest, [])):
            on_note(note)
    return replace(settings, signal=ordered or commonest or None) if len(every) > 1 else settings
