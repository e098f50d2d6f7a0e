"""A stream's signal, thinned to what a page can draw."""

from collections import deque
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import msgspec
import numpy as np

from harstream.daemon.stream import Stream
from harstream_adapters import Samples
from harstream_common.schema import schema_of

ROWS_PER_S = 50
MOST_ROWS, MOST_RUNS = 100, 256  # In one reading. The newest are kept.
MOST_PANELS, MOST_TONES, MOST_TRACES = 3, 48, 6
SENSORS = {"acc": "acceleration", "linacc": "acceleration without gravity", "gyro": "rotation", "mag": "magnetic field"}


class Panel(msgspec.Struct, frozen=True):
    """Each takes the next `len(names)` values of a row."""

    kind: Literal["heat", "traces"]
    title: str
    names: tuple[str, ...]
    typical: float | None = None  # The size of an everyday movement, so that noise is not blown up to look like one.


class Signal(msgspec.Struct):
    panels: tuple[Panel, ...]
    time: list[float]
    rows: list[list[float]]


class SignalPreview:
    def __init__(self) -> None:
        self._stream: Stream | None = None
        self._runs: deque[Samples] = deque(maxlen=MOST_RUNS)
        self._last_slot = -1.0

    def attach(self, stream: Stream | None) -> None:
        if stream is not self._stream:
            if old := self._stream:
                old.unlisten(self._runs.append)
            if stream:
                stream.listen(self._runs.append)
            self._stream = stream

    def close(self) -> None:
        self.attach(None)

    def read(self) -> Signal | None:
        """What has arrived since the last reading."""
        runs: list[Samples] = []
        rows = 0
        while self._runs and rows < 10 * MOST_ROWS and not (runs and runs[-1].restart):
            run = self._runs.pop()
            if runs and (run.channels != runs[0].channels or (run.time is None) != (runs[0].time is None)):
                break
            runs.append(run)
            rows += len(run.values)
        self._runs.clear()
        return self._thinned(runs[::-1]) if runs else None

    def _thinned(self, runs: list[Samples]) -> Signal:
        panels, columns = _layout(runs[0].channels)
        values = np.concatenate([run.values for run in runs])
        if clocks := [run.time for run in runs if run.time is not None]:
            slots = np.rint(np.concatenate(clocks) * ROWS_PER_S)
        else:
            slots = self._last_slot + 1 + np.arange(len(values))
        kept = np.flatnonzero(slots != np.concatenate([[self._last_slot], slots[:-1]]))[-MOST_ROWS:]
        self._last_slot = slots[-1]
        shown = values[kept[:, None], columns].astype(float).round(1 if panels[0].kind == "heat" else 4)
        return Signal(panels, (slots[kept] / ROWS_PER_S).tolist(), shown.tolist())


@lru_cache(maxsize=16)
def _layout(channels: tuple[str, ...]) -> tuple[tuple[Panel, ...], list[int]]:
    found: list[tuple[Panel, Sequence[int]]] = []
    rest = set(range(len(channels)))
    schema = schema_of(channels)
    if tones := schema.subcarriers:
        shown = tones[:: -(-len(tones) // MOST_TONES)]
        found.append((Panel("heat", "each tone's amplitude", ("",) * len(shown)), shown))
        rest -= set(tones)
    for triad in schema.triads:
        unit = "".join(channels[triad.columns[0]].partition(" (")[1:]).replace("^2", "²")
        title = f"{triad.place.replace('_', ' ')} {SENSORS.get(triad.sensor, triad.sensor)}{unit}".strip()
        found.append((Panel("traces", title, ("x", "y", "z"), triad.typical), triad.columns))
        rest -= set(triad.columns)
    if others := sorted(rest)[:MOST_TRACES]:
        names = tuple(channels[column] for column in others)
        found.append((Panel("traces", "channels" if names[1:] else names[0], names), others))
    del found[MOST_PANELS:]
    return tuple(panel for panel, _ in found), [column for _, columns in found for column in columns]
