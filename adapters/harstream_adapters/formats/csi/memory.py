"""Memory for the CSI of large files, whose page faults would otherwise take longer than their decoding."""

from functools import cache
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

_Number = TypeVar("_Number", bound=np.number)

_HUGE_PAGE = 2**21
_LARGE = 2**22  # From this size on, numpy asks Linux for huge pages.
_MOST_SPARE = 2**26


@cache
def keep_freed(size: int) -> None:
    """Stop glibc from handing each chunk's scratch arrays back to the kernel.

    Once it has freed a mapped block, it keeps up to twice that block's size (mallopt(3), M_MMAP_THRESHOLD).
    """
    bytes(size)


class Arena:
    """Lays arrays side by side on huge pages. Room that is never written costs nothing."""

    def __init__(self) -> None:
        self._room, self._used = np.empty(0, np.uint8), 0

    def empty_like(self, model: NDArray[_Number]) -> NDArray[_Number]:
        """Its axes lie in memory in the model's order."""
        model = np.empty_like(model)
        if (size := model.nbytes) > len(self._room):
            self._room = _on_whole_pages(size + min(8 * self._used, _MOST_SPARE))
        array: NDArray[_Number] = np.ndarray(model.shape, model.dtype, self._room, 0, model.strides)
        self._room, self._used = self._room[size:], self._used + size
        return array

    def copy(self, array: NDArray[_Number]) -> NDArray[_Number]:
        copy = self.empty_like(array)
        copy[...] = array
        return copy


def _on_whole_pages(size: int) -> NDArray[np.uint8]:
    if size < _LARGE:
        return np.empty(size, np.uint8)
    room = np.empty(size + 2 * _HUGE_PAGE, np.uint8)
    return room[-room.ctypes.data % _HUGE_PAGE :]
