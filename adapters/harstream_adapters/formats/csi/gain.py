"""Removes the radios' own changes of gain from CSI power and RSSI, so that what is left comes from the room."""

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.formats.csi.packets import Device

# Arrays, because numpy spends as long on converting a Python number as on a live batch's arithmetic.
_FLOOR = np.array(1e-3, np.float32)  # A deeper fade is mostly rounding noise, and a zero must stay finite.
_TEN = np.array(10, np.float32)


class GainNormaliser:
    """Turns power into dB against the packet's mean, or against each antenna's where they have their own gains.

    A missing antenna keeps its last values (0 dB before it has any), and the others keep the share of the power that
    they had in the last complete packet. So an antenna that comes and goes does not look like movement.
    """

    def __init__(self, device: Device) -> None:
        self._shape = (-1, device.antennas, len(device.subcarriers))
        self._separate_gains = device.separate_gains
        self._width = np.array(device.antennas * len(device.subcarriers), np.float32)
        self._last = self._last_complete = np.ones(self._shape[1:], np.float32).ravel()

    def decibels(self, power: NDArray[np.float32], *, complete: bool) -> NDArray[np.float32]:
        """[packet, antenna * subcarrier] to the same. No packet is silent; `complete` promises that no antenna is."""
        if self._separate_gains:
            by_antenna = power.reshape(self._shape)
            totals = np.add.reduce(by_antenna, axis=2, keepdims=True)
            totals[totals == 0] = 1
            power = np.divide(by_antenna, totals).reshape(power.shape)
        relative = power * np.divide(self._width, np.add.reduce(power, axis=1, keepdims=True))
        if complete:
            self._last_complete = relative[-1]
        else:
            relative = self._bridge(relative.reshape(self._shape)).reshape(power.shape)
        self._last = relative[-1]
        levels: NDArray[np.float32] = np.maximum(relative, _FLOOR)
        np.log10(levels, levels)
        levels *= _TEN
        return levels

    def _bridge(self, relative: NDArray[np.float32]) -> NDArray[np.float32]:
        rows = np.concatenate([self._last_complete.reshape(self._shape), relative])
        totals = np.add.reduce(rows, axis=2)
        present = totals[1:] > 0
        complete = np.logical_and.reduce(present, axis=1)
        reference = _latest(complete)
        self._last_complete = rows[reference[-1]].flatten()
        known = totals[reference]
        share = np.where(complete, 1, np.maximum((known * present).sum(axis=1) / known.sum(axis=1), _FLOOR))
        rows[0] = self._last.reshape(self._shape[1:])
        rows[1:] *= share[:, None, None]
        held: NDArray[np.float32] = rows[_latest(present), np.arange(rows.shape[1])]
        return held


def _latest(present: NDArray[np.bool_]) -> NDArray[np.intp]:
    """For each packet, the last one so far where `present` holds, counted from 1; 0 if there is none."""
    return np.maximum.accumulate((present.T * np.arange(1, len(present) + 1)).T)


class RssiFilter:
    """Senders transmit legacy frames some dB louder than the others, and single packets dip by as much.

    The difference in loudness is the mean step wherever one kind of frame follows the other.
    """

    def __init__(self) -> None:
        self._previous: tuple[float, int] | None = None  # The last packet's RSSI, and whether it was legacy.
        self._steps_db = self._turns = 0.0
        self._last_two: NDArray[np.float32] | None = None

    def filter(self, rssi: NDArray[np.float32], legacy: NDArray[np.int64] | None) -> NDArray[np.float32]:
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
