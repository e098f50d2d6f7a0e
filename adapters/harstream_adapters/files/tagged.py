"""Reads a table whose columns say who each row is of, and what was done."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.clock import Clock
from harstream_adapters.files.containers import is_stray, motion_files, sensor_rank
from harstream_adapters.files.recording import RecordingReader
from harstream_adapters.formats.imu.merge import MAX_GAP_S
from harstream_adapters.reader import Reader
from harstream_adapters.samples import Rows, Samples, SensorError, interpolate
from harstream_adapters.settings import SourceSettings

MAX_PEOPLE = 1000  # In one file.
_LONGEST_CELL = 400  # No label is longer, and normalising takes quadratic time.


class Stretch(NamedTuple):
    """One person's rows, for as long as their clock runs on."""

    person: str
    samples: Samples
    labels: NDArray[np.object_]  # Each row's cell. A missing one is empty.


def stretches(
    recording: Path | tuple[Path, ...], settings: SourceSettings, label_column: str | None, person_column: str | None
) -> list[Stretch]:
    """Of files side by side, the first sensor's gives the labels and the instants."""
    if isinstance(recording, Path) and recording.is_dir():
        names = motion_files(entry.name for entry in sorted(recording.iterdir()) if not is_stray(entry))
        recording = tuple(recording / name for name in names)
        if not names:
            raise SensorError("a fused recording has no columns; label it by its folder, or with a labels file")
    paths = recording if isinstance(recording, tuple) else (recording,)
    files = [found for path in paths if (found := _read(path, settings, label_column, person_column))]
    if len(files) < 2:
        return files[0] if files else []
    files.sort(key=lambda found: sensor_rank(found[0].samples.channels[0]))
    if len({tuple(one.person for one in found) for found in files}) > 1:
        raise SensorError("the sensors' files differ in their people or in where their clocks start again; give one")
    return [merged for parts in zip(*files, strict=True) for merged in _merged(*parts)]


def _read(path: Path, settings: SourceSettings, label_column: str | None, person_column: str | None) -> list[Stretch]:
    tags = tuple(filter(None, (label_column, person_column)))
    reader = RecordingReader(path, settings, partial(_ReaderByPerson if person_column else Reader, tags=tags))
    people = defaultdict[int, list[list[Samples]]](list)
    for run in reader.samples():
        own = people[int(run.values[0, -1]) if person_column else 0]
        if not own or run.restart or (run.time is None) != (own[-1][-1].time is None):
            own.append([])
        own[-1].append(run)
    if reader.blank:
        return []
    reader.check()
    texts, found = np.array(_spelled_alike(reader.stats.tag_cells), object), []
    while people:
        code = next(iter(people))
        for runs in people.pop(code):
            values = np.concatenate([run.values for run in runs])
            time = None if runs[0].time is None else np.concatenate([run.time for run in runs if run.time is not None])
            samples = Samples(runs[0].channels[: -len(tags)], values[:, : -len(tags)], time)
            labels = texts[values[:, -len(tags)].astype(np.intp)] if label_column else np.full(len(values), "", object)
            found.append(Stretch(texts[code] if person_column else "", samples, labels))
    # Among rows with a clock, those whose clock stands still cannot be placed.
    return [one for one in found if one.samples.time is not None] or found


def _spelled_alike(cells: list[str]) -> list[str]:
    """Cells that differ only in case or in their letters' encoding take the first one's spelling."""
    first: dict[str, str] = {}
    return [first.setdefault(unicodedata.normalize("NFKC", cell[:_LONGEST_CELL]).casefold(), cell) for cell in cells]


def _merged(first: Stretch, *others: Stretch) -> Iterator[Stretch]:
    channels, columns, at = first.samples.channels, [first.samples.values], first.samples.time
    covered = np.ones(len(first.labels), bool)
    for _, other, _ in others:
        if at is None or other.time is None:
            raise SensorError("the sensors' files have no clock to merge by; set `rate`")
        if set(channels).isdisjoint(other.channels):
            values, known = interpolate(other.time, other.values, at, MAX_GAP_S)
            channels, columns, covered = channels + other.channels, [*columns, values], covered & known
    if at is not None and covered.any():
        yield Stretch(first.person, Samples(channels, np.hstack(columns)[covered], at[covered]), first.labels[covered])


class _ReaderByPerson(Reader):
    """Each person has a clock of their own, so their rows may come in any order among the others'."""

    def __init__(self, settings: SourceSettings, tags: tuple[str, ...]) -> None:
        super().__init__(settings, tags=tags)
        self._clocks: dict[float, Clock] = {}

    def finish(self) -> list[Samples]:
        return super().finish() + [run for clock in self._clocks.values() for run in clock.finish()]

    def _time(self, run: Rows | Samples, arrival: float | None) -> list[Samples]:
        if not isinstance(run, Rows):
            return super()._time(run, arrival)
        samples = []
        for person in dict.fromkeys(run.values[:, -1].tolist()):
            if person not in self._clocks:
                if len(self._clocks) == MAX_PEOPLE:
                    raise SensorError(f"the column of people holds over {MAX_PEOPLE} values; is it the right one?")
                self._clocks[person] = Clock(self._settings.rate, self.stats)
            own = run.values[:, -1] == person
            rows = replace(run, values=run.values[own], clock=None if run.clock is None else run.clock[own])
            samples += self._clocks[person].time(rows, arrival)
        return samples
