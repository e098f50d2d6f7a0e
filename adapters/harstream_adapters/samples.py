"""What flows out of an adapter: rows from a decoder, samples on a usable clock, and the counts of what was seen."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

MAX_NOTES = 32


class SensorError(ValueError):
    """Input that cannot be used. The message names the cause and what to do about it."""


@dataclass(slots=True)
class Rows:
    """A run of signal from a decoder, still on the sensor's own clock. Channels are named as in `acc_x (m/s^2)`."""

    channels: tuple[str, ...]
    values: NDArray[np.float32]  # [row, channel], all finite
    clock: NDArray[np.float64] | None  # Seconds as the sensor counts them: it may wrap, freeze or step back.
    clock_period: float | None = None  # Seconds after which the clock wraps.
    restart: bool = False  # The signal before these rows does not continue into them.


@dataclass(slots=True)
class Samples:
    """An unbroken run of signal on a usable clock."""

    channels: tuple[str, ...]
    values: NDArray[np.float32]  # [sample, channel], all finite, never empty
    time: NDArray[np.float64] | None  # Sensor seconds, never falling until a restart. None if nothing tells the rate.
    arrival: float | None = None  # Unix seconds at which the last sample arrived, where known.
    restart: bool = False  # The clock was reset, or the sender or radio channel changed, just before these samples.
    absent: tuple[str, ...] = ()  # A fused stream's silent sources, whose channels are left out.


@dataclass(slots=True)
class DecodeStats:
    """What a decoder has seen so far."""

    packets: int = 0  # Valid ones, before any filter.
    dropped: Counter[str] = field(default_factory=Counter)  # By reason: "damaged", "other_sender", ...
    senders: Counter[str] = field(default_factory=Counter)
    following: str | None = None  # A CSI sender's MAC address or, where packets name none, the `device`.
    node: str | None = None  # The ID of the followed device, where its packets state one. It is `following` too.
    device: str | None = None  # The address that the samples come from, on a port that several may send to.
    stated_rate_hz: float | None = None  # What a header says, for data with no clock.
    batch_s: float = 0.0  # For a sensor that sends in batches, the usual time between two.
    columns: tuple[str, ...] = ()  # Of a table of text, as the setting would name them.
    tag_cells: list[str] = field(default_factory=list)  # The texts that the values of a Reader's `tags` stand for.
    notes: list[str] = field(default_factory=list)  # What the user should know, such as a unit that is not stated.
    doubt: str | None = None  # What only the user can settle about the columns, with the settings that do.
    first_fault: str | None = None  # The place and cause of the first damage, where the format can tell.

    @property
    def damaged(self) -> int:
        return self.dropped["damaged"] + self.dropped["not_finite"] + self.dropped["absurd"]

    def note(self, text: str) -> None:
        if text not in self.notes and len(self.notes) < MAX_NOTES:
            self.notes.append(text)

    def absorb(self, other: "DecodeStats") -> None:
        self.packets += other.packets
        self.dropped.update(other.dropped)
        self.first_fault = self.first_fault or other.first_fault
        for text in other.notes:
            self.note(text)


def interpolate(
    time: NDArray[np.float64], values: NDArray[np.float32], at: NDArray[np.float64], max_gap_s: float
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """The values at the instants `at`, and which instants are on a sample or between two at most `max_gap_s` apart."""
    found = time.searchsorted(at)
    after, before = np.minimum(found, len(time) - 1), np.maximum(found - 1, 0)
    span, ahead, later = time[after] - time[before], time[after] - at, values[after]
    weight = (ahead / np.maximum(span, 1e-9)).astype(np.float32)  # Past either end, it weighs a difference of zero.
    known = (ahead == 0) | ((after > before) & (span <= max_gap_s))
    return later + weight[:, None] * (values[before] - later), known
