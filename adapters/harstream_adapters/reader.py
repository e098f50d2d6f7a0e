"""The one path from bytes to samples: detect the format, decode, repair the clock."""

import codecs
from collections.abc import Callable
from typing import NamedTuple

from harstream_adapters import formats
from harstream_adapters.clock import Clock
from harstream_adapters.formats import Decoder
from harstream_adapters.formats.csi.packets import CsiPackets
from harstream_adapters.samples import DecodeStats, Rows, Samples, SensorError
from harstream_adapters.settings import SourceSettings
from harstream_common.charsets import charset_of
from harstream_common.schema import schema_of

HEAD_BYTES = 128 * 1024  # A format must show itself within this much.
_EAGER_BYTES = 4096  # Past this, detection is retried ever more rarely, so that noise costs little.
_CHARSET_BYTES = 2048


class _Chunk(NamedTuple):
    data: bytes
    arrival: float | None
    boundary: bool


class Reader:
    """Keeps the first bytes until they show their format, so that no row is lost to detection.

    `on_packets` sees the raw packets of a CSI format. `tags` names columns of a table, such as a label, that are
    wanted beside the signal: they are the last channels, and their values index `stats.tag_cells`.
    """

    def __init__(
        self,
        settings: SourceSettings,
        on_packets: Callable[[list[CsiPackets]], None] | None = None,
        tags: tuple[str, ...] = (),
    ) -> None:
        self.format: str | None = None
        self.stats = DecodeStats()
        self.clock = Clock(settings.rate, self.stats)
        self._on_packets, self._tags = on_packets, tags
        self._settings = settings
        self._named = settings.format or ("text" if settings.columns else None)
        self._head: list[_Chunk] = []
        self._head_bytes = self._tried_bytes = 0
        self._decoder: Decoder | None = None
        self._arrival: float | None = None
        self._wide_text: codecs.IncrementalDecoder | None = None
        if self._named:
            formats.load(self._named)
        if settings.format_settings and not settings.format:
            raise SensorError("`format_settings` needs `format`, to say whose settings they are")

    @property
    def context(self) -> bytes:
        """What another reader must `skip` to carry on from here, such as a header and the unfinished line."""
        if not self._decoder:
            return self._head_as_lines()
        return b"" if self._wide_text else getattr(self._decoder, "context", b"")

    def feed(self, data: bytes, *, arrival: float | None = None, boundary: bool = False) -> list[Samples]:
        """Decode what is complete. `boundary` says that `data` ends a datagram."""
        if self._decoder:
            if self._wide_text:
                data = self._wide_text.decode(data).encode()
            return self._decode(self._decoder, data, arrival, boundary)
        if data or (boundary and self._head):
            self._head.append(_Chunk(data, arrival, boundary))
            self._head_bytes += len(data)
        if self._head_bytes <= _EAGER_BYTES or self._head_bytes >= min(1.25 * self._tried_bytes, HEAD_BYTES):
            return self._detect(ended=False)
        return []

    def finish(self) -> list[Samples]:
        """The input has ended: give up whatever was held back."""
        samples = [] if self._decoder else self._detect(ended=True)
        if self._decoder:
            for run in self._decoder.finish():
                samples += self._time(run, self._arrival)
            samples += self.clock.finish()
        return samples

    def interrupt(self) -> list[Samples]:
        """Bytes were lost. The record in progress is spoilt, and the next samples do not continue the last."""
        if not self._decoder:
            return self.feed(b"\0", boundary=True)
        return self._decode(self._decoder, b"\0", None, True) + self.clock.finish()

    def skip(self, data: bytes) -> None:
        """Learn from old bytes, such as their header, but neither count nor give their rows."""
        self.feed(data)
        self.clock.finish()
        self.stats.packets, self.stats.first_fault = 0, None
        self.stats.dropped.clear()

    def _decode(self, decoder: Decoder, data: bytes, arrival: float | None, boundary: bool) -> list[Samples]:
        self._arrival = arrival
        samples: list[Samples] = []
        for run in decoder.feed(data, boundary=boundary):
            samples += self._time(run, arrival)
        return samples

    def _time(self, run: Rows | Samples, arrival: float | None) -> list[Samples]:
        if isinstance(run, Rows):
            return self.clock.time(run, arrival)
        if run.time is None and self._settings.rate:
            return self.clock.time(Rows(run.channels, run.values, None, restart=run.restart), run.arrival)
        return [run]

    def _detect(self, *, ended: bool) -> list[Samples]:
        while self._head and not (name := self._recognise(ended)):
            if self._head_bytes < HEAD_BYTES:
                self._tried_bytes = self._head_bytes
                return []
            self._discard(HEAD_BYTES // 2)
        if not self._head or not name:
            return []
        name = name if self._named else self._as_asked(name)
        self.format, self._decoder = name, formats.new_decoder(name, self._settings)
        if hasattr(self._decoder, "on_packets"):
            self._decoder.on_packets = self._on_packets
        if self._tags:
            if not hasattr(self._decoder, "carry"):
                raise SensorError(f"there is no column {self._tags[0]!r}, because the format {name} has no columns")
            self._decoder.carry(self._tags)
        self._decoder.stats.absorb(self.stats)
        self.stats = self._decoder.stats
        self.clock = Clock(self._settings.rate, self.stats)
        chunks, self._head = self._head, []
        return [run for data, arrival, end in chunks for run in self.feed(data, arrival=arrival, boundary=end)]

    def _as_asked(self, detected: str) -> str:
        """Only a table has columns that can be tags, and only a plain one gives its columns as they are."""
        if detected == "esp32" and self._tags:
            return "csi_table"
        signal = self._settings.signal
        return "text" if detected == "csi_table" and signal and not schema_of(signal).receivers else detected

    def _recognise(self, ended: bool) -> str | None:
        if self._named and not formats.is_textual(self._named):
            return self._named
        head = b"".join(chunk.data for chunk in self._head)[:HEAD_BYTES]
        lines = self._head_as_lines()[:HEAD_BYTES] + (b"\n" if ended else b"")
        has_nul = b"\0" in head[:_CHARSET_BYTES]  # Only binary formats, wide characters and noise have one.
        if self._named and not ended and len(head) <= _EAGER_BYTES:
            has_lines = lines.count(b"\n") > 2 if has_nul else b"\n" in lines or b"\r" in lines
            if not has_lines:  # There is too little to tell the charset by.
                return None
        if has_nul:
            return self._recognise_binary(head) or self._recognise_wide(head, ended) or self._recognise_text(lines)
        name = self._named or formats.detect(self.stats, text=lines, binary=head)
        return name or ("text" if ended else None)  # The text decoder takes the last rows, or says what is wrong.

    def _recognise_binary(self, head: bytes) -> str | None:
        if self._named:
            return None
        name, latest = formats.detect(self.stats, binary=head), self._head[-1]
        if not name and latest.boundary and len(self._head) > 1:  # A stray datagram must not hide the ones after it.
            return formats.detect(self.stats, binary=latest.data)
        return name

    def _recognise_wide(self, head: bytes, ended: bool) -> str | None:
        """The format of text in UTF-16 or UTF-32, which is converted to UTF-8 from then on."""
        charset = charset_of(head[: min(len(head) // 4 * 4, _CHARSET_BYTES)])  # The library rejects a cut character.
        if not charset.startswith(("utf_16", "utf_32")):
            return None
        text = head.decode(charset, "ignore").encode() + (b"\n" if ended else b"")
        if text.count(b"\n") < 2:  # Noise can pass for wide characters, but it has no lines.
            return None
        if name := self._recognise_text(text) or ("text" if ended else None):
            self._wide_text = codecs.getincrementaldecoder(charset)("replace")
        return name

    def _recognise_text(self, text: bytes) -> str | None:
        return self._named or formats.detect(self.stats, text=text)

    def _head_as_lines(self) -> bytes:
        return b"".join(chunk.data + b"\n" if chunk.boundary else chunk.data for chunk in self._head)

    def _discard(self, count: int) -> None:
        self.stats.dropped["unrecognised"] += 1
        self._head_bytes = self._tried_bytes = self._head_bytes - count
        for index, chunk in enumerate(self._head):
            if count < len(chunk.data):
                self._head[: index + 1] = [chunk._replace(data=chunk.data[count:])]
                return
            count -= len(chunk.data)
