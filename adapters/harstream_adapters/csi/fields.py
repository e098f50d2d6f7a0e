"""Reads one field from many records at once. A table has a row of bytes for each record."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_HALF = np.array(16, np.uint32)


def complex_pairs(pairs: NDArray[np.int16], *, imaginary_first: bool = False) -> NDArray[np.complex64]:
    """Complex numbers from the pairs along the last axis."""
    if imaginary_first:
        words = pairs.view(np.uint32)
        pairs = (words << _HALF | words >> _HALF).view(np.int16)
    return pairs.astype(np.float32).view(np.complex64)


def column(table: NDArray[np.uint8], offset: int, dtype: str) -> NDArray[Any]:
    """The number at `offset` in each row of bytes. It is a copy, so that the table can be freed."""
    return np.ndarray(len(table), dtype, table, offset, table.strides[:1]).copy()


def macs(table: NDArray[np.uint8], offset: int) -> NDArray[np.int64]:
    """The MAC address at `offset`, which is at least 2, in each row of bytes."""
    addresses: NDArray[np.int64] = column(table, offset - 2, ">i8") & 0xFFFF_FFFF_FFFF
    return addresses
