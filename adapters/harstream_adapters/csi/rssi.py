"""Takes out of the received power what the radios do, so that what is left is the room's doing."""

import numpy as np
from numpy.typing import NDArray


class RssiFilter:
    """Senders transmit legacy frames some dB louder than the others, and single packets dip by as much.

    The difference in loudness is the mean step wherever one kind of frame follows the other.
    """

    def __init__(self) -> None:
        self._previous: tuple[float, int] | None = None  # The last packet's RSSI, and whether it was legacy.
        self._steps_db = self._turns = 0.0
        self._last_two: NDArray[np.float32] | None = None

    def steady(self, rssi: NDArray[np.float32], legacy: NDArray[np.int64] | None) -> NDArray[np.float32]:
        if legacy is not None:
            rssi = self._equally_loud(rssi, legacy)
        run = np.concatenate((rssi[[0, 0]] if self._last_two is None else self._last_two, rssi))
        self._last_two, first, second = run[-2:], run[:-2], run[1:-1]
        median: NDArray[np.float32] = np.maximum(np.minimum(first, second), np.minimum(np.maximum(first, second), rssi))
        return median

    def _equally_loud(self, rssi: NDArray[np.float32], legacy: NDArray[np.int64]) -> NDArray[np.float32]:
        level, kind = self._previous or (rssi.item(0), legacy.item(0))
        self._previous = rssi.item(-1), legacy.item(-1)
        if not kind and not np.count_nonzero(legacy):
            return rssi
        turns = np.diff(legacy, prepend=kind)
        steps_db = self._steps_db + np.cumsum(turns * np.diff(rssi, prepend=level))
        counts = self._turns + np.cumsum(np.abs(turns))
        self._steps_db, self._turns = steps_db.item(-1), counts.item(-1)
        levelled: NDArray[np.float32] = (rssi - legacy * steps_db / np.maximum(counts, 1)).astype(np.float32)
        return levelled
