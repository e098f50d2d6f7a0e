"""Which stored bins hold a device's subcarriers, whatever the bandwidth."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

LEGACY = (*range(-26, 0), *range(1, 27))  # Every OFDM frame has these.
# Without the pilots, which some chips measure badly or not at all.
DATA = tuple(subcarrier for subcarrier in LEGACY if abs(subcarrier) not in (7, 21))


def band(first: int, last: int) -> list[int]:
    """The subcarriers from `first` to `last` on both sides of the centre, rising."""
    return [*range(-last, 1 - first), *range(first, last + 1)]


def nearest_bins(subcarriers: Sequence[int], stored: Sequence[int], without: Sequence[int] = ()) -> NDArray[np.intp]:
    """The bins nearest to a 20 MHz band's `subcarriers`, in a band that may be wider or more finely divided.

    `stored` gives each bin's subcarrier number. Those in `without`, on either side, are empty and never chosen.
    """
    numbers = np.array(stored, np.int64)
    stretch = 2 ** max(0, (int(np.abs(numbers).max(initial=1)) - 1).bit_length() - 5)
    distance = np.abs(stretch * np.array(subcarriers)[:, None] - numbers) + 10_000 * np.isin(np.abs(numbers), without)
    bins: NDArray[np.intp] = distance.argmin(axis=1)
    return bins


def occupied(count: int, bandwidth_mhz: int) -> tuple[list[int], list[int]] | None:
    """The subcarrier numbers and the pilots of a frame that stores `count` subcarriers, with no guards."""
    pilots_vht80, pilots_he80 = [11, 39, 75, 103], [24, 92, 158, 226, 266, 334, 400, 468]
    match count:
        case 52 | 56:
            return band(1, count // 2), [7, 21]
        case 114:
            return band(2, 58), [11, 25, 53]
        case 242:
            return band(2, 122), pilots_vht80 if bandwidth_mhz == 80 else [22, 48, 90, 116]
        case 484 if bandwidth_mhz == 40:
            return band(3, 244), [10, 36, 78, 104, 144, 170, 212, 238]
        case 996:
            return band(3, 500), pilots_he80
        case 484 | 498:
            half, pilots, centre = band(2, 122), pilots_vht80, 128
        case 1992 | 2020:
            half, pilots, centre = band(3, 500), pilots_he80, 512
        case _:
            return None
    # 160 MHz is two 80 MHz halves. Some Intel firmware leaves junk between them, which is numbered like a pilot here.
    junk = [0] * (count - 2 * len(half))
    subcarriers = [*(subcarrier - centre for subcarrier in half), *junk, *(subcarrier + centre for subcarrier in half)]
    return subcarriers, [0, *(centre + side * pilot for side in (-1, 1) for pilot in pilots)]
