"""A whole recording as arrays, for use from Python."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from harstream_adapters.files import Stored
from harstream_adapters.reader import Reader
from harstream_adapters.samples import SensorError, Tally
from harstream_adapters.settings import SourceSettings

if TYPE_CHECKING:
    from harstream_adapters.csi import CsiArrays, CsiPackets


@dataclass(frozen=True)
class Recording:
    format: str
    channels: tuple[str, ...]
    values: NDArray[np.float32]  # [sample, channel]: the steady signal that models see.
    time: NDArray[np.float64] | None  # Sensor seconds. None if nothing tells the rate.
    restarts: NDArray[np.intp]  # The samples that do not continue the one before. Time may fall only there.
    raw: "CsiArrays | None"  # For CSI, every valid packet as the tool stored it: `raw.csi` is complex.
    tally: Tally


def read(path: str | os.PathLike[str], **settings: Any) -> Recording:
    """Read a recording in any format. The keywords are a stream's settings, such as `rate`, `units` or `mac`."""
    try:
        chosen = msgspec.convert(settings, SourceSettings)
    except msgspec.ValidationError as error:
        raise SensorError(f"wrong setting: {error}") from None
    packets: list[CsiPackets] = []
    stored = Stored(Path(path), chosen, partial(Reader, on_packets=packets.extend))
    runs = list(stored.samples())
    stored.check(need_samples=not packets)
    channels = runs[0].channels if runs else ()
    if other := next((run.channels for run in runs if run.channels != channels), None):
        raise SensorError(f"{path}: the channels change part-way, from {channels} to {other}; use read_samples")
    times = [run.time for run in runs if run.time is not None]
    starts = np.cumsum([0, *(len(run.values) for run in runs)], dtype=np.intp)
    return Recording(
        format=stored.format or "",
        channels=channels,
        values=np.concatenate([run.values for run in runs]) if runs else np.empty((0, 0), np.float32),
        time=np.concatenate(times) if runs and len(times) == len(runs) else None,
        restarts=starts[[index for index, run in enumerate(runs) if run.restart and index]],
        raw=_stack(packets) if packets else None,
        tally=stored.tally,
    )


def _stack(packets: "list[CsiPackets]") -> "CsiArrays":
    from harstream_adapters.csi import stack

    return stack(packets)
