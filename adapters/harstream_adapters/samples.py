"""What flows out of an adapter, and the contract that every format fulfils."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

MAX_NOTES = 32


class SensorError(ValueError):
    """Input that cannot be used. The message names the cause and what to do about it."""


@dataclass(slots=True)
class Rows:
    """A run of steady signal from a decoder, still on the sensor's own clock."""

    channels: tuple[str, ...]
    values: NDArray[np.float32]  # [row, channel], all finite
    clock: NDArray[np.float64] | None  # Seconds as the sensor counts them: it may wrap, freeze or step back.
    clock_period: float | None = None  # Seconds after which the clock wraps.
    restart: bool = False  # The signal before these rows does not continue into them.


@dataclass(slots=True)
class Samples:
    """An unbroken run of steady signal on a usable clock."""

    channels: tuple[str, ...]
    values: NDArray[np.float32]  # [sample, channel], all finite, never empty
    time: NDArray[np.float64] | None  # Sensor seconds, never falling until a restart. None if nothing tells the rate.
    arrival: float | None = None  # Unix seconds at which the last sample arrived, where known.
    restart: bool = False  # The clock was reset, or the sender or radio channel changed, just before these samples.
    absent: tuple[str, ...] = ()  # A fused stream's silent sources, whose channels are left out.


@dataclass(slots=True)
class Tally:
    """What a decoder has seen so far."""

    packets: int = 0  # Valid ones, before any filter.
    dropped: Counter[str] = field(default_factory=Counter)  # By reason: "damaged", "other_sender", ...
    senders: Counter[str] = field(default_factory=Counter)
    following: str | None = None  # A CSI sender's MAC address or, where packets name none, the `device`.
    device: str | None = None  # The address that the samples come from, on a port that several may send to.
    stated_rate_hz: float | None = None  # What a header says, for data with no clock.
    columns: tuple[str, ...] = ()  # Of a table of text, as the setting would name them.
    notes: list[str] = field(default_factory=list)  # What the user should know, such as a unit that is not stated.
    first_fault: str | None = None  # The place and cause of the first damage, where the format can tell.

    @property
    def damaged(self) -> int:
        return self.dropped["damaged"] + self.dropped["not_finite"] + self.dropped["absurd"]

    def note(self, text: str) -> None:
        if text not in self.notes and len(self.notes) < MAX_NOTES:
            self.notes.append(text)

    def absorb(self, other: "Tally") -> None:
        self.packets += other.packets
        self.dropped.update(other.dropped)
        self.first_fault = self.first_fault or other.first_fault
        for text in other.notes:
            self.note(text)


class Decoder(Protocol):
    """Bytes in, rows out. How the bytes are chunked never changes the rows.

    A format that stores finished `Samples` returns those.
    """

    tally: Tally

    def feed(self, data: bytes, *, boundary: bool = False) -> Sequence[Rows | Samples]:
        """Decode what is complete. `boundary` says that `data` ends a datagram, so no record continues past it."""
        ...

    def finish(self) -> Sequence[Rows | Samples]:
        """The input has ended: give up whatever was held back."""
        ...
