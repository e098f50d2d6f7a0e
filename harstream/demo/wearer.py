"""A simulated person who wears an IMU on the wrist. For the demo and for tests: it says nothing about real accuracy."""

import io
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

RATE_HZ = 50
COLUMNS = ("time (s)", *(f"acc_{axis} (g)" for axis in "xyz"), *(f"gyro_{axis} (rad/s)" for axis in "xyz"))
HEADER = ",".join(COLUMNS).encode() + b"\n"


class Movement(NamedTuple):
    gravity: tuple[float, float, float]
    tempo_hz: float
    swing: tuple[float, float, float, float, float, float]  # For each channel.


MOVEMENTS = {
    "resting": Movement((0.1, 0.2, 0.97), 0.3, (0.004, 0.004, 0.004, 0.01, 0.01, 0.01)),
    "walking": Movement((0.95, 0.2, 0.2), 1.8, (0.25, 0.12, 0.08, 0.3, 0.4, 1.2)),
    "running": Movement((0.3, 0.9, 0.3), 2.8, (0.9, 1.1, 0.4, 1.0, 0.9, 2.5)),
    "waving": Movement((-0.9, 0.1, 0.4), 2.2, (0.1, 0.7, 0.15, 0.5, 0.4, 3.5)),
    "stirring": Movement((0.4, -0.5, 0.75), 1.2, (0.3, 0.3, 0.03, 1.2, 1.2, 0.2)),
    "sawing": Movement((-0.5, 0.6, -0.6), 0.8, (0.1, 0.1, 0.7, 2.0, 0.2, 0.3)),
    "brushing": Movement((-0.3, -0.85, -0.4), 3.6, (0.6, 0.1, 0.1, 0.3, 1.5, 0.3)),
}
# Events. Each is one swing from rest and back, in these channels.
GESTURES = {"flick": (0.5, 1.2, 0.4, 6.0, 1.5, 1.0)}
GESTURE_S = 0.6


class Wearer:
    """Each call goes on where the last one ended, on the sensor's own clock."""

    def __init__(self, seed: int = 0) -> None:
        self._random = np.random.default_rng(seed)
        self._rows, self._phase = 0, 0.0

    def signal(self, activity: str, seconds: float) -> NDArray[np.float64]:
        """Rows of `COLUMNS`. A gesture is made once, at the start, and the rest of the time is rest."""
        if activity in GESTURES:
            rows, (pace, size) = self.signal("resting", seconds), self._random.uniform(0.9, 1.1, 2)
            turn = 2 * np.pi * np.minimum((rows[:, :1] - rows[0, 0]) * pace / GESTURE_S, 1)
            rows[:, 1:] += size * np.sin(turn) * GESTURES[activity]
            return rows
        gravity, tempo_hz, swing = MOVEMENTS[activity]
        count = round(seconds * RATE_HZ)
        time = (self._rows + np.arange(count)) / RATE_HZ
        # Nobody keeps one pace or one force.
        phase = self._phase + np.cumsum(2 * np.pi * tempo_hz / RATE_HZ * (1 + 0.06 * np.sin(0.9 * time)))
        force = (1 + 0.15 * np.sin(0.55 * time))[:, None] * swing
        angle = phase[:, None] + np.arange(6)
        values = force * (np.sin(angle) + 0.35 * np.sin(2 * angle + 1)) + (*gravity, 0, 0, 0)
        values += self._random.normal(size=values.shape) * (0.004 + 0.1 * np.array(swing))
        self._rows, self._phase = self._rows + count, phase[-1]
        return np.column_stack([time, values])

    def lines(self, activity: str, seconds: float) -> bytes:
        text = io.BytesIO()
        np.savetxt(text, self.signal(activity, seconds), "%.4f", ",")
        return text.getvalue()
