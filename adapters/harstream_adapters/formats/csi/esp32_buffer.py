"""The CSI buffer of the ESP32's driver, as firmware forwards it: signed bytes, imaginary part first."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.formats.csi.esp32 import DEVICE
from harstream_adapters.formats.csi.packets import Parts, as_complex
from harstream_adapters.formats.csi.subcarriers import nearest_bins

_LAST_OCCUPIED = {64: 28, 128: 58, 256: 122}  # By the size of the FFT.
_WITHOUT_GUARDS = (53, 57, 117, 245)  # Sizes at which a C5 or C6 leaves the guard bins out.
_JUNK_BINS = 2  # The buffer's first word need not be CSI.


class Layout(NamedTuple):
    bandwidth_mhz: int
    bins: NDArray[np.intp]  # Where the subcarriers of an ESP32's channels are stored.
    guards: list[int]  # The bins that are empty.


def unpack(values: NDArray[np.uint8]) -> Parts:
    """From [packet, byte]."""
    return values.view(">u2").astype("<u2").view(np.int8).reshape(len(values), -1, 1, 1, 2)


def layout(size: int, *, centred: bool) -> Layout:
    """Of the first `size` bins: from the lowest subcarrier if `centred`, and otherwise from subcarrier 0."""
    numbers = np.arange(size) - size // 2
    stored = (numbers if centred else np.fft.ifftshift(numbers)).tolist()
    guards = [at for at in range(_JUNK_BINS, size) if abs(stored[at]) > _LAST_OCCUPIED.get(size, size)]
    return Layout(40 if size in (117, 128) else 20, nearest_bins(DEVICE.subcarriers, stored), guards)


@lru_cache(maxsize=64)
def layouts(bins: int) -> tuple[Layout, ...]:
    """Those that a buffer of this size can have. Classic chips begin with a training field of 64, and append others."""
    if bins in _WITHOUT_GUARDS:
        return (layout(bins, centred=True),)
    sizes = [size for size in _LAST_OCCUPIED if size == bins or size == 64 < bins]
    return tuple(layout(size, centred=centred) for size in sizes for centred in (False, True))


def likeliest(parts: Parts) -> NDArray[np.intp]:
    """For each packet, the index in `layouts` of the one whose guard bins are the emptiest."""
    found: NDArray[np.intp] = (np.abs(as_complex(parts[:, :, 0, 0])) @ _guard_weights(parts.shape[1])).argmin(axis=1)
    return found


@lru_cache(maxsize=64)
def _guard_weights(bins: int) -> NDArray[np.float32]:
    weights = np.zeros((bins, max(1, len(layouts(bins)))), np.float32)
    for index, one in enumerate(layouts(bins)):
        weights[one.guards, index] = 1 / max(1, len(one.guards))
    return weights
