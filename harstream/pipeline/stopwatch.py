"""Cuts a capture off after a given length of sensor time."""

from dataclasses import replace

from harstream_adapters import Samples


class Stopwatch:
    def __init__(self, seconds: float, *, rows: bool = False) -> None:
        """With `rows`, or where the samples have no clock, each row counts as a second."""
        self._seconds, self._rows = seconds, rows
        self._elapsed = 0.0
        self._last: float | None = None

    @property
    def progress(self) -> float:
        return min(1.0, self._elapsed / self._seconds)

    def trim(self, samples: Samples) -> Samples:
        """The samples up to the one with which the time runs out, so that chunking does not move the end."""
        left, time = self._seconds - self._elapsed, samples.time
        if time is None or self._rows:
            count = max(1, round(left))
            self._elapsed += len(samples.values)
        else:
            since = float(time[0]) if self._last is None or samples.restart else self._last
            count = int(time.searchsorted(since + left)) + 1
            self._last = float(time[-1])
            self._elapsed += self._last - since
        return replace(samples, values=samples.values[:count], time=None if time is None else time[:count])
