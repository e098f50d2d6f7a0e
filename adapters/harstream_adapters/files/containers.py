"""Compressed files, zip archives, and exports that hold one recording as a file for each sensor.

Bytes are unpacked a chunk at a time, so that no compressed file can exhaust memory.
"""

import csv
import io
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.formats.imu.names import sensor_named
from harstream_adapters.fusion.fuser import MANIFEST
from harstream_adapters.samples import SensorError
from harstream_common.charsets import to_text

CHUNK_BYTES = 256 * 1024
MAX_EXPANSION = 200  # Of compressed data, once it is past `_FREE_BYTES`.
_FREE_BYTES = 64 << 20
_MAX_ZIP_ENTRIES = 1000
_XZ_MEMORY = 128 << 20  # The strongest preset needs 65 MB.
_COMPRESSED = re.compile(rb"(?P<gz>\x1f\x8b\x08)|(?P<bz2>BZh\d(?:1AY&SY|\x17rE8P))|(?P<xz>\xfd7zXZ\0)")

_STRAY = re.compile(
    r"(?i)[.~].*|__macosx|__pycache__|thumbs\.db|desktop\.ini|icon\r|(?:read_?me|licen[cs]e|notes?|sources)(?:\..*)?"
    r"|.*(?:~|\.(?:md|rst|pdf|docx?|png|jpe?g|gif|svg|mp4|mov|m4a|py|ipynb|bak|tmp|labels|labels\.csv))"
)
# What phones and loggers export beside the motion sensors.
_COMPANION = re.compile(
    r"(?i)meta|annotation|orientation|quaternion|euler|location|gps|barometer|pressure|light|proximity|temperature"
    r"|humidity|microphone|battery|pedometer|compass"
)
_SHORT_COMPANIONS = ("ori", "orient", "quat", "baro", "temp", "hr")
_WORD = re.compile(r"(?i)(?:linear|total|user|angular|magnetic)[ _-]?[^\W\d_]+|[^\W\d_]+")
_names_sensor = lru_cache(maxsize=1024)(sensor_named)  # A data set's paths repeat a few words.
_ORDER = ("acc", "linacc", "gravity", "gyro", "mag")


class Part(NamedTuple):
    """One file of a recording."""

    name: str
    open: Callable[[], IO[bytes]]
    stored_bytes: int = 0  # In an archive.


class Numbers(NamedTuple):
    """Rows of a table, which a decoder that knows its columns may take as they are."""

    values: NDArray[np.inexact]
    text: Callable[[], bytes]


class Content(NamedTuple):
    """What there is to decode, with the settings that its file states."""

    name: str
    chunks: Iterator[bytes | Numbers]
    container: str | None = None  # The kind of file that it was taken from, such as "matlab".
    format: str | None = None
    columns: tuple[str, ...] | None = None
    rate: float | None = None
    platform: Literal["ios", "android"] | None = None
    notes: tuple[str, ...] = ()


def open_file(path: Path) -> io.BufferedReader:
    return path.open("rb")


@contextmanager
def zip_parts(file: IO[bytes]) -> Iterator[list[Part]]:
    """The top-level entries, looking through a folder that wraps them all."""
    import zipfile

    try:
        with zipfile.ZipFile(file) as archive:
            if "[Content_Types].xml" in archive.namelist():
                raise SensorError("this is an Excel workbook; save it as CSV")
            if len(archive.infolist()) > _MAX_ZIP_ENTRIES:
                raise SensorError("unpack this archive")
            entries = [(PurePosixPath(e.filename).parts, e) for e in archive.infolist() if e.filename[-1:] != "/"]
            entries = [(path, e) for path, e in entries if not any(is_stray(PurePosixPath(p)) for p in path)]
            # Python unpacks the other methods without a bound on memory.
            if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for _, entry in entries):
                raise SensorError("this archive is not packed with the usual deflate method; unpack it")
            depth = len(os.path.commonprefix([path[:-1] for path, _ in entries]))  # noqa: RUF071  Of path parts.
            yield [Part(path[depth], partial(archive.open, e), e.compress_size) for path, e in entries if path]
    except SensorError:
        raise
    except (zipfile.BadZipFile, RuntimeError, ValueError, OverflowError) as error:
        raise SensorError(f"this zip archive cannot be opened: {error}") from error


def chunks(part: Part, size: int | None = None) -> Iterator[bytes]:
    """Compression is known by its first bytes, whatever the name. A cut file is read up to the cut."""
    with part.open() as file:
        stored = unpacked = 0

        def read() -> bytes:
            nonlocal stored
            try:
                data = file.read(size or CHUNK_BYTES)
            except (zlib.error, EOFError) as error:
                raise SensorError(f"the archive is damaged: {error}") from error
            stored += len(data)
            return data

        first = read()
        codec = _COMPRESSED.match(first)
        for chunk in _unpack(str(codec.lastgroup), first, read) if codec else chain([first], iter(read, b"")):
            unpacked += len(chunk)
            if unpacked > max(_FREE_BYTES, MAX_EXPANSION * (part.stored_bytes or stored)):
                raise SensorError(f"it expands over {MAX_EXPANSION} times, unlike a recording; unpack it if it is one")
            yield chunk


def _unpack(codec: str, data: bytes, read: Callable[[], bytes]) -> Iterator[bytes]:
    import bz2
    import lzma

    unpackers: dict[str, Callable[[], Any]] = {
        "gz": partial(zlib.decompressobj, 16 + zlib.MAX_WBITS),
        "bz2": bz2.BZ2Decompressor,
        "xz": partial(lzma.LZMADecompressor, memlimit=_XZ_MEMORY),
    }
    while data:  # Streams may follow one another.
        unpacker = unpackers[codec]()
        while not unpacker.eof:
            try:
                chunk = unpacker.decompress(data, CHUNK_BYTES)
            except (zlib.error, lzma.LZMAError, OSError) as error:
                raise SensorError(f"the compressed data cannot be unpacked: {error}") from error
            data = getattr(unpacker, "unconsumed_tail", b"")  # zlib hands back what the others keep.
            if chunk:
                yield chunk
            elif not unpacker.eof and not data and not (data := read()):
                return
        data = (unpacker.unused_data or read()).lstrip(b"\0")


def is_stray(path: PurePath) -> bool:
    """Whether this is something that lies among recordings without being one, such as .DS_Store or a README."""
    return bool(_STRAY.fullmatch(path.name))


def is_recording_folder(path: Path) -> bool:
    """Whether this is one recording, such as a phone's export or a fused stream's, and not a folder of recordings."""
    names = [entry.name for entry in path.iterdir() if not is_stray(entry)] if path.is_dir() else []
    return MANIFEST in names or is_export(names)


def is_export(names: list[str]) -> bool:
    sensors = [_sensor_file(name) for name in names if _sensor_file(name)]
    others = [name.casefold() for name in names if not _sensor_file(name)]
    if not sensors or len(set(sensors)) < len(sensors):
        return False
    return "metadata.csv" in others or "meta" in others or (len(names) > 1 and all(map(_COMPANION.search, others)))


def side_by_side(paths: Iterable[Path]) -> list[tuple[Path, ...]]:
    """Groups the files whose paths differ only in a motion sensor's name, as walk_acc_1.txt and walk_gyro_1.txt do.

    A group's other sensors, such as walk_ori_1.txt, are left out. Any other path is a group of its own.
    """
    groups: dict[str, list[Path]] = {}
    for path in paths:
        folder = _WORD.sub(lambda word: "" if _names_sensor(word[0]) else word[0], str(path.parent))
        key = str(path) if path.is_dir() else f"{folder}/{_WORD.sub(_unless_sensor, path.name)}"
        groups.setdefault(key, []).append(path)
    found: list[tuple[Path, ...]] = []
    for group in groups.values():
        motion = {kind: path for path in group if len(group) > 1 and (kind := _sensor_file(path.name))}
        if motion and len(motion) == sum(bool(_sensor_file(path.name)) for path in group):
            found.append(tuple(motion[kind] for kind in sorted(motion, key=lambda kind: kind[1:])))
        else:
            found += ((path,) for path in group)
    return found


def _unless_sensor(word: re.Match[str]) -> str:
    is_sensor = _names_sensor(word[0]) or _COMPANION.fullmatch(word[0]) or word[0].casefold() in _SHORT_COMPANIONS
    return "\0" if is_sensor else word[0]


def motion_files(names: Iterable[str]) -> list[str]:
    """The files to merge. Where two measure the same, the one to prefer comes first."""
    ranked = [(kind[1], name) for name in names if (kind := _sensor_file(name))]
    return [name for *_, name in sorted(ranked)]


def sensor_rank(channel: str) -> int:
    """Where this channel's sensor goes in the merged recording."""
    sensor = sensor_named(channel)
    return _ORDER.index(sensor) if sensor in _ORDER else len(_ORDER)


def _sensor_file(name: str) -> tuple[str, bool, bool] | None:
    """The motion sensor that a file is named after, and whether the name says "uncalibrated" and "total"."""
    stem = name.casefold().removesuffix(".csv")
    if not re.search(r"\.(?:csv|tsv|txt|dat|npy)(?:\.(?:gz|bz2|xz))?$", name.casefold()):
        return None
    if stem.startswith(("watch", "headphone")):  # Other devices, on clocks of their own.
        return None
    return (sensor, "uncalibrated" in stem, "total" in stem) if (sensor := sensor_named(stem)) else None


def platform_in(metadata: bytes) -> Literal["ios", "android"] | None:
    """Whose conventions an export follows, by Sensor Logger's Metadata.csv."""
    lines = to_text(metadata).casefold().splitlines()
    separator = max(",;\t", key=lines[0].count) if lines else ","
    try:
        return platform_of(next(csv.DictReader(lines, delimiter=separator), {}))
    except csv.Error:
        return None


def platform_of(about: dict[str, str]) -> Literal["ios", "android"] | None:
    if about.get("platform") == "android" or about.get("standardisation") == "true":
        return "android"
    return "ios" if about.get("platform") == "ios" else None
