"""Which CSI senders a lesson's signal came from."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from harstream.protocol.requests import MAC
from harstream_adapters import Samples, SourceSettings
from harstream_adapters.files.recording import RecordingReader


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
