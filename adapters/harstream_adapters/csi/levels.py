"""Removes each packet's gain, and carries on for antennas that a packet lacks."""

import numpy as np
from numpy.typing import NDArray

from .packets import Device

FLOOR = 1e-3  # 30 dB under the packet's mean: a deep fade is mostly rounding noise, and a zero must stay finite.
SILENT = 1e-30  # An antenna with less power than this gave nothing.


class Leveller:
    """Turns power into dB against the packet's mean.

    A missing antenna keeps its last values (0 dB before it has any), and the others keep the share of the power that
    they had in the last complete packet. So an antenna that comes and goes does not look like movement.
    """

    def __init__(self, device: Device) -> None:
        self._shape = (-1, device.antennas, len(device.tones))
        self._totals = np.ones(device.antennas, np.float32)  # Of the last complete packet.
        self._last = np.ones(self._shape[1:], np.float32)

    def decibels(self, power: NDArray[np.float32]) -> NDArray[np.float32]:
        """[packet, antenna * tone] to the same. No packet is wholly silent."""
        by_antenna = power.reshape(self._shape)
        totals = np.add.reduce(by_antenna, axis=2)
        mean = np.add.reduce(totals, axis=1, keepdims=True) / power.shape[1]
        if np.minimum.reduce(totals, axis=None) > SILENT:
            relative = power / mean
            self._totals = totals[-1]
        else:
            relative = self._bridge(by_antenna, totals, mean).reshape(power.shape)
        self._last = relative[-1]
        levels: NDArray[np.float32] = np.maximum(relative, FLOOR)
        return np.multiply(np.log10(levels, out=levels), 10, out=levels)

    def _bridge(
        self, power: NDArray[np.float32], totals: NDArray[np.float32], mean: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        present = totals > SILENT
        complete = np.logical_and.reduce(present, axis=1)
        known = np.vstack([self._totals, totals])[_latest(complete)]
        self._totals = known[-1]
        share = np.where(complete, 1, np.maximum((known * present).sum(axis=1) / known.sum(axis=1), FLOOR))
        relative = np.concatenate([self._last.reshape(self._shape), power / (mean / share[:, None])[:, None]])
        held: NDArray[np.float32] = relative[_latest(present), np.arange(power.shape[1])]
        return held


def _latest(present: NDArray[np.bool_]) -> NDArray[np.intp]:
    """For each packet, the last one so far where `present` holds, counted from 1; 0 if there is none."""
    return np.maximum.accumulate((present.T * np.arange(1, len(present) + 1)).T)
