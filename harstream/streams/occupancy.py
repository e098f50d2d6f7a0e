"""Whether somebody is there: something has moved within the hold time."""

import math


class OccupancyTimer:
    """Only stillness that the sensor has seen counts towards the hold time, so an outage never empties a room."""

    def __init__(self, hold_s: float) -> None:
        self.hold_s = hold_s
        self._moved, self._still_s = False, 0.0
        self._sensing = False
        self._lost_at = math.inf

    @property
    def occupied(self) -> bool | None:
        """None while the sensor says nothing, and until it has seen a movement or a whole hold time of stillness."""
        if self._sensing and self._still_s >= self.hold_s:
            return False
        return True if self._sensing and self._moved else None

    def observe(self, moving: bool, seconds: float) -> None:
        self._sensing, self._lost_at = True, math.inf
        self._moved |= moving
        self._still_s = 0.0 if moving else self._still_s + seconds

    def lose_signal(self, now: float) -> None:
        """Call this for as long as the outage lasts. After one hold time, what was seen before it says nothing."""
        self._sensing, self._lost_at = False, min(self._lost_at, now)
        if now - self._lost_at >= self.hold_s:
            self._moved, self._still_s = False, 0.0
