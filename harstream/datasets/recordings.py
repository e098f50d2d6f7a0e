"""A recording with its labels, and how it is read: from a file, from bytes, or from memory."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from harstream.errors import HarstreamError
from harstream.pipeline.resampler import Block, Start, walk
from harstream.protocol.requests import MAC, Attachment
from harstream_adapters import Samples, SensorError, SourceSettings
from harstream_adapters.files.recording import RecordingReader
from harstream_models.recipe import Recipe

OnSender = Callable[[str], None]


@dataclass(frozen=True, eq=False)
class Decoded:
    """A recording in memory. It keeps its resampled form, for those who teach from it more than once."""

    samples: list[Samples]
    resampled: dict[tuple[Recipe, tuple[str, ...]], list[Start | Block]] = field(default_factory=dict)


Content = Path | bytes | Decoded


class Recording(NamedTuple):
    about: Attachment
    content: Content
    domain: str = ""


def samples_of(content: Content, settings: SourceSettings, on_sender: OnSender = lambda _: None) -> Iterator[Samples]:
    """A file is read in flat memory. `on_sender` is called with each CSI sender that the samples come from."""
    if isinstance(content, Decoded):
        yield from content.samples
        return
    reader, last = RecordingReader(content, settings), None
    for run in reader.samples():
        if (followed := reader.stats.following) != last:
            for sender in csi_senders(last := followed):
                on_sender(sender)
        yield run
    if not reader.blank:
        reader.check()


def resampled(
    content: Content, settings: SourceSettings, recipe: Recipe, channels: tuple[str, ...], on_sender: OnSender
) -> Iterable[Start | Block]:
    if not isinstance(content, Decoded):
        return walk(samples_of(content, settings, on_sender), recipe, channels)
    if (recipe, channels) not in content.resampled:
        content.resampled[recipe, channels] = list(walk(content.samples, recipe, channels))
    return content.resampled[recipe, channels]


def channels_of(content: Content, settings: SourceSettings) -> tuple[str, ...]:
    """Empty if there is no sample, or none at which all of a fused stream's sources are present."""
    return next((run.channels for run in samples_of(content, settings) if not run.absent), ())


def csi_senders(*followed: str | None) -> tuple[str, ...]:
    """Only MAC addresses, each once. A network address says nothing about where a sender stands."""
    return tuple(dict.fromkeys(one for one in followed if one and re.search(MAC, one)))


@contextmanager
def naming(recording: str) -> Iterator[None]:
    """Puts the recording's name in front of an error that is raised inside."""
    try:
        yield
    except (HarstreamError, SensorError) as error:
        message = str(error) if recording in str(error) else f"{recording}: {error}"
        raise HarstreamError("bad_input", message) from None
