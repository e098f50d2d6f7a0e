"""Which stored bins hold a device's tones, whatever the bandwidth."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

LEGACY = (*range(-26, 0), *range(1, 27))  # Every OFDM frame has these.


def band(first: int, last: int) -> list[int]:
    """The tones from `first` to `last` on both sides of the centre, rising."""
    return [*range(-last, 1 - first), *range(first, last + 1)]


def nearest_bins(tones: Sequence[int], stored: Sequence[int], without: Sequence[int] = ()) -> NDArray[np.intp]:
    """The bins at the places that `tones` have in a 20 MHz band, in a band that may be wider or more finely divided.

    `stored` gives each bin's tone number. Tones in `without`, on either side, hold nothing and are never chosen.
    """
    numbers = np.array(stored, np.int64)
    stretch = 2 ** max(0, (int(np.abs(numbers).max(initial=1)) - 1).bit_length() - 5)
    distance = np.abs(stretch * np.array(tones)[:, None] - numbers) + 10_000 * np.isin(np.abs(numbers), without)
    bins: NDArray[np.intp] = distance.argmin(axis=1)
    return bins
