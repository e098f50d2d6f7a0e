"""What an open page is sent: a line of JSON at each tick. Serving only appends to queues of a fixed length."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncGenerator, Sequence
from functools import lru_cache
from itertools import count
from typing import Literal

import msgspec
import numpy as np

from harstream.outputs import Host
from harstream.protocol.messages import Activity, Event, Message, Status
from harstream_adapters import Samples
from harstream_common.schema import schema_of

TICK_S = 0.25
STATUS_EVERY = 4  # In ticks. The status doubles as a heartbeat.
MESSAGES_KEPT = 64  # Of each kind.
ROWS_PER_S = 50
MOST_ROWS, MOST_RUNS = 100, 256  # In one reading. The newest are kept.
MOST_PANELS, MOST_SUBCARRIERS, MOST_TRACES = 3, 48, 6
SENSORS = {"acc": "acceleration", "linacc": "acceleration without gravity", "gyro": "rotation", "mag": "magnetic field"}


class Panel(msgspec.Struct, frozen=True):
    """Each panel takes the next `len(names)` values of a row."""

    kind: Literal["heat", "traces"]
    title: str
    names: tuple[str, ...]
    typical: float | None = None  # The size of an everyday movement, so that noise is not blown up to look like one.


class Signal(msgspec.Struct):
    panels: tuple[Panel, ...]
    time: list[float]
    rows: list[list[float]]


class Update(msgspec.Struct, omit_defaults=True):
    status: Status | None = None
    activities: tuple[Activity, ...] = ()
    events: tuple[Event, ...] = ()  # Only those of the kind `once`.
    signal: Signal | None = None


class Feeds:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._pages: dict[object, tuple[str | None, deque[Activity], deque[Event]]] = {}

    def publish(self, message: Message) -> None:
        for stream, activities, events in self._pages.values():
            if type(message) is Activity and message.stream == stream:
                activities.append(message)
            elif type(message) is Event and message.kind == "once" and message.stream == stream:
                events.append(message)

    async def follow(self, stream: str | None) -> AsyncGenerator[bytes, None]:
        """The status of all streams, and the activities, events and signal of one."""
        page, preview = object(), SignalPreview()
        activities, events = deque[Activity](maxlen=MESSAGES_KEPT), deque[Event](maxlen=MESSAGES_KEPT)
        self._pages[page] = stream, activities, events
        try:
            with self._host.tap(stream or "", preview.add):
                for tick in count():
                    status = None if tick % STATUS_EVERY and not events else self._host.status()
                    update = Update(status, tuple(activities), tuple(events), preview.read())
                    activities.clear()
                    events.clear()
                    if update != Update():
                        yield msgspec.json.encode(update) + b"\n"
                    await asyncio.sleep(TICK_S)
        finally:
            del self._pages[page]


class SignalPreview:
    """A stream's signal, thinned to what a page can draw."""

    def __init__(self) -> None:
        self._runs: deque[Samples] = deque(maxlen=MOST_RUNS)
        self._last_slot = -1.0

    def add(self, samples: Samples) -> None:
        self._runs.append(samples)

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
    schema = schema_of(channels)
    if subcarriers := schema.subcarriers:
        shown = subcarriers[:: math.ceil(len(subcarriers) / MOST_SUBCARRIERS)]
        found.append((Panel("heat", "each tone's amplitude", ("",) * len(shown)), shown))
    for triad in schema.triads:
        unit = triad.unit_suffix.replace("^2", "²")
        title = f"{triad.place.replace('_', ' ')} {SENSORS[triad.sensor]}{unit}".strip()
        found.append((Panel("traces", title, ("x", "y", "z"), triad.typical), triad.columns))
    if others := sorted(schema.others + schema.rssi)[:MOST_TRACES]:
        names = tuple(channels[column] for column in others)
        found.append((Panel("traces", "channels" if len(names) > 1 else names[0], names), others))
    del found[MOST_PANELS:]
    return tuple(panel for panel, _ in found), [column for _, columns in found for column in columns]
