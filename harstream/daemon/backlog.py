"""Tells which of a live stream's windows have waited too long to be worth an answer."""

import math
import time

STALE_AFTER_S = 1.0
CATCH_UP_S = 0.5  # What piled up during a stall is read well within this.


class Backlog:
    """Only datagrams bear the time at which they arrived. Other bytes are dated when they are read, so what piled up
    while the loop was away is worked out from how long it was away."""

    def __init__(self) -> None:
        self._attended = math.inf
        self._stale_s = self._until = 0.0

    def attend(self, now: float) -> None:
        """The loop is turning. It says so at least twice a second."""
        if (away_s := now - self._attended) > STALE_AFTER_S:
            self._stale_s, self._until = away_s - STALE_AFTER_S, now + CATCH_UP_S
        self._attended = now

    def too_old(self, arrival: float, hop_s: float) -> bool:
        """Ask once for each window."""
        self._stale_s -= hop_s
        return (self._stale_s > 0 and self._attended < self._until) or time.time() - arrival > STALE_AFTER_S
