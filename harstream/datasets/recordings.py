"""A recording with its labels, and how it is read: from a file, from bytes, or from memory."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from harstream.errors import HarstreamError
from harstream.pipeline.resampler import Block, Start, walk
from harstream.protocol.requests import MAC, Attachment
from harstream_adapters import Samples, SensorError, SourceSettings
from harstream_adapters.files.columns import decided
from harstream_adapters.files.recording import RecordingReader, Stored
from harstream_common.schema import schema_of
from harstream_models.recipe import Recipe

OnSender = Callable[[str], None]


@dataclass(frozen=True, eq=False)
class Decoded:
    """A recording in memory. It keeps its resampled form, for those who teach from it more than once."""

    samples: list[Samples]
    notes: list[str] = field(default_factory=list)  # On how its table's columns were read.
    resampled: dict[tuple[Recipe, tuple[str, ...]], list[Start | Block]] = field(default_factory=dict)


Content = Stored | Decoded


class Recording(NamedTuple):
    about: Attachment
    content: Content
    domain: str = ""


def with_columns_decided(
    contents: Iterable[Content], settings: SourceSettings, on_note: Callable[[str], None] | None = None
) -> SourceSettings:
    """Settings under which all of a data set's tables give the same channels, whatever one file's values suggest."""
    return decided((one for one in contents if not isinstance(one, Decoded | tuple)), settings, on_note=on_note)


def for_channels(channels: tuple[str, ...], settings: SourceSettings) -> SourceSettings:
    """Settings under which a table gives a model the columns that it was taught.

    Motion and CSI keep their other channels too, from which some of the model's may have to be derived.
    """
    schema, settings = schema_of(channels), settings.for_model(channels)
    is_table = settings.taught and not (schema.triads or schema.receivers)
    return replace(settings, signal=channels) if is_table else settings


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


def size_of(content: Content) -> int:
    """In bytes, roughly. Whoever reads a recording reports that it is missing."""
    if isinstance(content, Decoded):
        return sum(run.values.nbytes for run in content.samples)
    if isinstance(content, tuple):
        return sum(map(size_of, content))
    if isinstance(content, bytes):
        return len(content)
    with suppress(OSError):
        return sum(file.stat().st_size for file in (content.iterdir() if content.is_dir() else [content]))
    return 0


@lru_cache(maxsize=4096)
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
