"""Folders and archives that hold one recording as one file for each sensor."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Literal

from harstream_adapters.charsets import to_text
from harstream_adapters.fusion.folder import MANIFEST
from harstream_adapters.imu.names import sensor_named

_STRAY = re.compile(
    r"(?i)[.~].*|__macosx|__pycache__|thumbs\.db|desktop\.ini|icon\r|(?:read_?me|licen[cs]e|notes?|sources)(?:\..*)?"
    r"|.*(?:~|\.(?:md|rst|pdf|docx?|png|jpe?g|gif|svg|mp4|mov|m4a|py|ipynb|bak|tmp|labels\.csv))"
)
# What phones and loggers export beside the motion sensors.
_COMPANION = re.compile(
    r"(?i)meta|annotation|orientation|quaternion|euler|location|gps|barometer|pressure|light|proximity|temperature"
    r"|humidity|microphone|battery|pedometer|compass"
)
_ORDER = ("acc", "linacc", "gravity", "gyro", "mag")


def is_stray(path: PurePath) -> bool:
    """Whether this is something that lies among recordings without being one, such as .DS_Store or a README."""
    return bool(_STRAY.fullmatch(path.name))


def is_recording_folder(path: Path) -> bool:
    """Whether this is one recording, such as a phone's export or a fused stream's, and not a folder of recordings."""
    names = [entry.name for entry in path.iterdir() if not is_stray(entry)] if path.is_dir() else []
    return MANIFEST in names or is_export(names)


def is_export(names: list[str]) -> bool:
    sensors = [_kind(name) for name in names if _kind(name)]
    others = [name.casefold() for name in names if not _kind(name)]
    if not sensors or len(set(sensors)) < len(sensors):
        return False
    return "metadata.csv" in others or "meta" in others or (len(names) > 1 and all(map(_COMPANION.search, others)))


def motion_files(names: Iterable[str]) -> list[str]:
    """The files to merge. Where two measure the same, the one to prefer comes first."""
    ranked = [(kind[1], name) for name in names if (kind := _kind(name))]
    return [name for *_, name in sorted(ranked)]


def rank(sensor: str | None) -> int:
    """Where a sensor's channels go in the merged recording."""
    return _ORDER.index(sensor) if sensor in _ORDER else len(_ORDER)


def _kind(name: str) -> tuple[str, bool, bool] | None:
    stem = name.casefold().removesuffix(".csv")
    if not re.search(r"\.(?:csv|tsv|txt)(?:\.(?:gz|bz2|xz))?$", name.casefold()):
        return None
    if stem.startswith(("watch", "headphone")):  # Other devices, on clocks of their own.
        return None
    return (sensor, "uncalibrated" in stem, "total" in stem) if (sensor := sensor_named(stem)) else None


def platform_in(metadata: bytes) -> Literal["ios", "android"] | None:
    """Whose conventions an export follows, by Sensor Logger's Metadata.csv."""
    lines = to_text(metadata).casefold().splitlines()
    separator = max(",;\t", key=lines[0].count) if lines else ","
    try:
        about = next(csv.DictReader(lines, delimiter=separator), {})
    except csv.Error:
        return None
    if about.get("platform") == "android" or about.get("standardisation") == "true":
        return "android"
    return "ios" if about.get("platform") == "ios" else None
