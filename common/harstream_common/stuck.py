"""What a stuck sensor is: one whose values change by no more than rounding. A working sensor always has noise."""

import numpy as np
from numpy.typing import NDArray

from harstream_common.schema import Columns, schema_of

ROUNDING = 1e-6  # As a share of the value.
ROUNDING_DB = 1e-3  # What removing a packet's gain leaves in a subcarrier's power.


def watched(channels: tuple[str, ...], *, radio: bool = True) -> Columns:
    """The columns that tell. A radio's RSSI can go on changing while its CSI is frozen."""
    subcarriers = schema_of(channels).subcarriers
    return subcarriers if radio and subcarriers else tuple(range(len(channels)))


def is_stuck(values: NDArray[np.float32], channels: tuple[str, ...], *, radio: bool = True) -> NDArray[np.bool_]:
    """Whether no watched column changes, for each stretch in `values` [..., sample, channel]."""
    tolerance = ROUNDING * np.abs(values[..., 0, :])
    tolerance[..., list(schema_of(channels).subcarriers)] = ROUNDING_DB
    columns = watched(channels, radio=radio)

    def within(change: NDArray[np.float32]) -> NDArray[np.bool_]:
        return np.asarray((change <= tolerance).take(columns, -1).all(-1))

    # The two ends nearly always differ, which spares the search for the extremes.
    ends_agree = within(np.abs(values[..., -1, :] - values[..., 0, :]))
    return within(np.ptp(values, axis=-2)) if ends_agree.any() else ends_agree
