"""A recording with its labels, and how it is read."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from harstream.errors import HarstreamError
from harstream.protocol.requests import MAC, Attachment
from harstream_adapters import Samples, SensorError, SourceSettings
from harstream_adapters.files.recording import RecordingReader


class Recording(NamedTuple):
    about: Attachment
    content: Path | bytes
    domain: str = ""


@contextmanager
def naming(recording: str) -> Iterator[None]:
    """Errors inside say which recording they are about."""
    try:
        yield
    except (HarstreamError, SensorError) as error:
        message = str(error) if recording in str(error) else f"{recording}: {error}"
        raise HarstreamError("bad_input", message) from None


def csi_senders(*followed: str | None) -> tuple[str, ...]:
    """Only MAC addresses, each once. A network address says nothing about where a sender stands."""
    return tuple(dict.fromkeys(one for one in followed if one and re.search(MAC, one)))


def read_noting_senders(
    recording: Path | bytes, settings: SourceSettings, note: Callable[[str], None]
) -> Iterator[Samples]:
    """The recording's samples. `note` hears of each CSI sender that they come from."""
    stored, last = RecordingReader(recording, settings), None
    for run in stored.samples():
        if (followed := stored.stats.following) != last:
            for sender in csi_senders(last := followed):
                note(sender)
        yield run
    if not stored.blank:
        stored.check()
