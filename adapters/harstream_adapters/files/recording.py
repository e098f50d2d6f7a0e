"""Reads whatever holds a recording: bytes, a file, a compressed file, a zip archive or a folder."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from harstream_adapters import formats
from harstream_adapters.files import whole
from harstream_adapters.files.containers import (
    Content,
    Numbers,
    Part,
    chunks,
    is_export,
    is_stray,
    motion_files,
    open_file,
    platform_in,
    sensor_rank,
    zip_parts,
)
from harstream_adapters.formats.hsr import SUFFIX
from harstream_adapters.formats.imu.merge import Merger
from harstream_adapters.fusion.fuser import (
    FUSED,
    MANIFEST,
    REPLAY_STRIDE_S,
    Fuser,
    SourceObserver,
    combined_stats,
    read_manifest,
    replay,
)
from harstream_adapters.reader import Reader
from harstream_adapters.samples import DecodeStats, Samples, SensorError
from harstream_adapters.settings import SourceSettings
from harstream_common.charsets import to_text

MAX_UNDECODABLE_BYTES = 16 << 20  # Reading stops after this much with no packet.
_NOT_RECORDINGS = {
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save or export it as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it, or use gzip, bzip2 or xz",
    b"7z\xbc\xaf": "a 7z archive; unpack it",
    b"Rar!": "a RAR archive; unpack it",
    b"MD\xfc\x03": "an Axivity recording; export it as CSV, with OmGui or cwa-convert",
    b"\x89HDF": "an HDF5 file; save its arrays with `numpy.savez`, or as CSV",
    b"PAR1": "a Parquet table; save it as CSV",
    b"#ROSBAG": "a ROS bag; `rostopic echo -b BAG -p TOPIC` writes it as CSV",
    b"\x89MCAP": "an MCAP log; export the topic as CSV",
    b"\xa3\x69protected": "Edge Impulse's CBOR; export the sample as JSON or CSV",
    b"version https://git-lfs": "a Git LFS pointer; fetch the file with `git lfs pull`",
}

Stored = Path | tuple[Path, ...] | bytes  # Several paths are one recording's sensors, side by side.


def read_samples(recording: Stored, settings: SourceSettings | None = None) -> Iterator[Samples]:
    """The recording's samples, in flat memory. Raises SensorError if all or most of what it holds is unreadable."""
    reader = RecordingReader(recording, settings or SourceSettings())
    yield from reader.samples()
    if not reader.blank:
        reader.check()


def _refuse_other_files(start: bytes) -> None:
    """Before any decoding, because some of their bytes could pass for packets."""
    for magic, what in _NOT_RECORDINGS.items():
        if start.startswith(magic):
            raise SensorError(f"this is {what}")


def _unless_taken(numbers: Numbers, reader: Reader) -> bytes:
    take = getattr(reader._decoder, "take_numbers", None)
    return b"" if take and take(numbers.values) else numbers.text()


class _SensorFile(NamedTuple):
    name: str
    first: Samples
    rest: Iterator[Samples]


class RecordingReader:
    """A recording, and what reading it has shown so far."""

    def __init__(
        self,
        recording: Stored,
        settings: SourceSettings,
        reader: Callable[[SourceSettings], Reader] = Reader,
        on_source_samples: SourceObserver | None = None,
        chunk_bytes: int | None = None,
    ) -> None:
        self.fuser: Fuser | None = None  # Set for a fused stream's folder.
        self.sources: dict[str, Reader] = {}  # The reader of each file in that folder.
        self._on_source_samples, self._chunk_bytes = on_source_samples, chunk_bytes
        self._recording, self._settings, self._new_reader = recording, settings, reader
        self.settings = settings  # With what the file states, once it is read.
        paths = recording if isinstance(recording, tuple) else () if isinstance(recording, bytes) else (recording,)
        self._name = " + ".join(map(str, paths))
        self._container: str | None = None
        self._is_npz = False
        self._notes: tuple[str, ...] = ()
        self._readers: list[Reader] = []
        self._start = b""
        self._left_out: list[str] = []
        self._count = 0

    @property
    def format(self) -> str | None:
        return FUSED if self.fuser else self._container or self.decoded_as

    @property
    def decoded_as(self) -> str | None:
        """The format of what was taken from a file that is read whole, and otherwise the file's own."""
        return self._readers[0].format if self._readers else None

    @property
    def stats(self) -> DecodeStats:
        if self.fuser:
            return combined_stats({name: reader.stats for name, reader in self.sources.items()})
        if len(self._readers) == 1:
            stats = self._readers[0].stats
        else:
            stats = DecodeStats()
            for reader in self._readers:
                stats.absorb(reader.stats)
        for note in self._notes:
            stats.note(note)
        if self._left_out:
            stats.note(f"Not used as signal: {', '.join(self._left_out)}.")
        return stats

    def samples(self) -> Iterator[Samples]:
        try:
            with self._parts() as parts:
                for run in self._samples_of(parts):
                    self._count += len(run.values)
                    yield run
        except OSError as error:
            raise self._error(f"cannot be read: {error.strerror or error}") from error
        except SensorError as error:
            raise self._error(str(error)) from None

    @property
    def blank(self) -> bool:
        """After reading: it is empty or only a header, as from a logger that was started and stopped."""
        stats, start = self.stats, self._start.strip()
        one_line = self.format == "text" and len(start.splitlines()) == 1
        return not (stats.packets or stats.first_fault or self.sources) and (not start or one_line)

    def check(self, *, need_samples: bool = True) -> None:
        """After reading: refuse a recording that gave nothing, or mostly damage."""
        stats = self.stats
        if not stats.packets:
            raise self._error(self._why_nothing(stats))
        if need_samples and not self._count:
            reasons = ", ".join(f"{count} {why.replace('_', ' ')}" for why, count in stats.dropped.items() if count)
            senders = f"; its senders are {', '.join(list(stats.senders)[:8])}" if stats.senders else ""
            apart = "its sensors' times do not overlap" if len(self._readers) > 1 else "none gives a signal"
            raise self._error(f"no packet can be used: {stats.first_fault or reasons or apart}{senders}")
        if need_samples and self.decoded_as == "text" and stats.damaged > max(self._count, 10):
            raise self._error(f"{stats.damaged} rows cannot be used and only {self._count} can; {stats.first_fault}")

    def _error(self, cause: str) -> SensorError:
        return SensorError(f"{self._name}: {cause}" if self._name else cause)

    def _why_nothing(self, stats: DecodeStats) -> str:
        if not self._start.strip():
            return "the recording is empty"
        if self._start.startswith((b"\x80\x02", b"\x80\x03", b"\x80\x04\x95", b"\x80\x05\x95")):
            return "this is a pickle, which could run any code and is never loaded; use `numpy.savez`, or CSV"
        if self._start[257:262] == b"ustar":
            return "this is a tar archive; unpack it"
        if stats.first_fault:
            return stats.first_fault
        if self.decoded_as == "text":
            return "no rows of numbers were found"
        if self.format:
            return f"no valid {self.format} packet was found"
        return f"this is in none of the formats that can be read ({formats.listed()})"

    @contextmanager
    def _parts(self) -> Iterator[list[Part]]:
        recording = self._recording
        if isinstance(recording, tuple):
            yield [Part(path.name, partial(open_file, path)) for path in recording]
            return
        if isinstance(recording, Path) and recording.is_dir():
            yield self._choose([Part(path.name, partial(open_file, path)) for path in sorted(recording.iterdir())])
            return
        with io.BufferedReader(io.BytesIO(recording)) if isinstance(recording, bytes) else open_file(recording) as file:
            if file.peek(4).startswith(b"PK\3\4"):
                with zip_parts(file) as parts:
                    is_npz = parts and all(part.name.endswith(".npy") for part in parts)
                    self._is_npz = bool(is_npz) and not self._name.casefold().endswith(".zip")
                    yield parts if self._is_npz else self._choose(parts)
                return
            name = recording.name if isinstance(recording, Path) else self._settings.source
            if name.casefold().endswith(".labels.csv"):
                raise SensorError("this is a labels file; name the recording that it belongs to")
            if isinstance(recording, Path) and b"seconds_elapsed" in file.peek(4)[:200].replace(b"\0", b"").lower():
                with suppress(OSError):
                    self._read_metadata(Part("", partial(open_file, recording.with_name("Metadata.csv"))))
            yield [Part(name, lambda: file)]

    def _choose(self, parts: list[Part]) -> list[Part]:
        if any(part.name == MANIFEST for part in parts):
            return parts
        by_name = {part.name: part for part in parts if not is_stray(PurePosixPath(part.name))}
        files = [name for name in by_name if name.casefold() not in ("meta", "metadata.csv")]
        for name, part in by_name.items():
            if name.casefold() == "metadata.csv":
                self._read_metadata(part)
        if len(files) == 1:
            return [by_name[files[0]]]
        if not is_export(list(by_name)):
            held = f"{len(files)} files that are not one for each motion sensor" if files else "no files"
            raise SensorError(f"this is not one recording: it holds {held}")
        chosen = motion_files(files)
        self._left_out = [name for name in files if name not in chosen]
        return [by_name[name] for name in chosen]

    def _read_metadata(self, part: Part) -> None:
        platform = platform_in(next(chunks(part), b"")[:4096])
        self._settings = replace(self._settings, platform=self._settings.platform or platform)

    def _samples_of(self, parts: list[Part]) -> Iterator[Samples]:
        by_name = {part.name: part for part in parts}
        if MANIFEST not in by_name:
            if self._is_npz:
                found = [whole.npz_content(self._name, parts, self._settings)]
            else:
                found = [one for part in parts for one in whole.contents(part, self._settings, self._chunk_bytes)]
            return self._merge(found) if len(found) != 1 else self._read(found[0].chunks, self._reader_for(found[0]))
        manifest, sources = read_manifest(to_text(next(chunks(by_name[MANIFEST]), b""))), {}
        for name in manifest.sources:
            if not (part := by_name.get(name + SUFFIX)):
                raise SensorError(f"{MANIFEST} lists the source {name}, but there is no {name}{SUFFIX}")
            self.sources[name] = self._new_reader(SourceSettings(format="harstream"))
            sources[name] = self._read(chunks(part), self.sources[name])
        self._readers += self.sources.values()
        self.fuser = Fuser(sources, manifest.rate, REPLAY_STRIDE_S, self._on_source_samples)
        return replay(self.fuser, sources)

    def _reader_for(self, content: Content) -> Reader:
        given = self._settings
        settings = replace(
            given,
            source=content.name,
            format=content.format or given.format,
            columns=content.columns or given.columns,
            rate=given.rate or content.rate,
            platform=given.platform or content.platform,
        )
        self._container, self._notes = content.container, self._notes + content.notes
        self.settings = settings
        self._readers.append(self._new_reader(settings))
        return self._readers[-1]

    def _read(self, data: Iterator[bytes | Numbers], reader: Reader) -> Iterator[Samples]:
        undecodable = 0
        for piece in data:
            packets = reader.stats.packets
            chunk = _unless_taken(piece, reader) if isinstance(piece, Numbers) else piece
            if not self._start:
                self._start = chunk[:512]
                _refuse_other_files(b"" if self._settings.format else chunk)
            yield from reader.feed(chunk)
            undecodable = undecodable + len(chunk) if reader.stats.packets == packets else 0
            if undecodable > MAX_UNDECODABLE_BYTES:
                cause = reader.stats.first_fault or "it is damaged, or in no format that can be read"
                raise SensorError(f"{MAX_UNDECODABLE_BYTES >> 20} MB in a row hold no packet: {cause}")
        yield from reader.finish()

    def _merge(self, parts: list[Content]) -> Iterator[Samples]:
        sensors: list[_SensorFile] = []
        for part in parts:
            first = next(rest := self._read(part.chunks, self._reader_for(part)), None)
            if first is None and (fault := self._readers[-1].stats.first_fault):
                raise SensorError(f"{part.name}: {fault}")
            if first is None or any(set(first.channels) & set(other.first.channels) for other in sensors):
                self._left_out.append(part.name)
                self._readers.pop()
            else:
                sensors.append(_SensorFile(part.name, first, rest))
        sensors.sort(key=lambda sensor: sensor_rank(sensor.first.channels[0]))
        pending = {index: sensor.first for index, sensor in enumerate(sensors)}
        merger = Merger([run.channels for run in pending.values()])
        while pending:
            for index, run in pending.items():
                if run.time is None or run.restart:
                    cause = "has no clock to merge by; set `rate`" if run.time is None else "starts again part-way"
                    raise SensorError(f"{sensors[index].name} {cause}")
                merger.add(index, run.time, run.values)
            yield from merger.take()
            behind = min(range(len(sensors)), key=merger.latest)
            pending = {behind: following} if (following := next(sensors[behind].rest, None)) else {}
