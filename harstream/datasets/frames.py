"""Takes a data frame's columns by name, as numbers. pandas is never imported."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harstream.errors import HarstreamError
from harstream.pipeline.channels import listed
from harstream_adapters.formats.imu.names import parse_name
from harstream_adapters.formats.table import cells

SECONDS = "time (s)"

Column = NDArray[np.float64]


def has_headings(signal: Any) -> bool:
    """A frame whose columns are only numbered counts as an array."""
    return hasattr(signal, "columns") and all(isinstance(heading, str) for heading in signal.columns)


def real_numbers(values: Any, refusal: str) -> NDArray[np.float64]:
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex; give CSI as amplitudes in dB, as `harstream_adapters.read` does")
        if isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(np.float64), np.nan)
        return np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise HarstreamError("bad_input", f"{refusal}: {error}") from None


def usable_headings(frame: Any) -> tuple[str, ...]:
    """All but those of dates and of text, such as a device's name. A file's reader passes over the same."""
    usable = tuple(name for name, column in _columns(frame).items() if _holds_numbers(name, column))
    if not usable:
        raise HarstreamError("bad_input", f"none of the columns {listed(list(frame.columns))} holds numbers")
    return usable


def pick(frame: Any, channels: Sequence[str], *, has_rate: bool) -> dict[str, Column]:
    """The channels and the frame's clock, each under a name that states its unit as far as that is known."""
    columns, picked, missing = _columns(frame), dict[str, Column](), list[str]()
    for channel in channels:
        if heading := _heading_for(channel, list(columns)):
            if parse_name(channel).role != "time" or _holds_numbers(heading, columns[heading]):
                name = channel if heading == _bare(channel) else heading
                picked[name] = real_numbers(columns[heading], f"the column {heading!r} is not all real numbers")
        elif parse_name(channel).role not in ("time", "bookkeeping"):
            missing.append(_bare(channel))
    if missing:
        fix = "rename them, or give an array"
        raise HarstreamError("bad_input", f"the columns {listed(list(columns))} lack {listed(missing)}; {fix}")
    if not any(parse_name(name).role == "time" for name in picked):
        # A clock that nobody asked for gives way to `rate` if it is too coarse to tell the rows apart.
        clocks = _clocks(frame, columns).items()
        picked |= {name: time for name, time in clocks if not has_rate or (np.diff(time) > 0).all()}
    return picked


def _columns(frame: Any) -> dict[str, Any]:
    columns = {heading.strip(): frame[heading] for heading in frame.columns}
    if len(columns) < len(frame.columns):
        raise HarstreamError("bad_input", f"the columns {listed(list(frame.columns))} repeat a name; rename one")
    return columns


def _heading_for(channel: str, headings: list[str]) -> str | None:
    """A heading need not repeat the channel's unit. It may state another, which is converted."""
    if channel in headings:
        return channel
    alike = (heading for heading in headings if _bare(heading) == _bare(channel))
    return next(alike, None) if channel != _bare(channel) else None


def _bare(name: str) -> str:
    return name.partition(" (")[0]


def _holds_numbers(name: str, column: Any) -> bool:
    """One number is enough, so that a damaged column is refused, and not left out."""
    values = np.asarray(column)
    if values.dtype.kind in "biufc" or parse_name(name).role == "axis":
        return True
    return values.dtype.kind not in "mM" and any(map(_is_number, values))


def _is_number(cell: Any) -> bool:
    try:
        return not np.isnan(float(cell))
    except (TypeError, ValueError):
        return False


def _clocks(frame: Any, columns: dict[str, Any]) -> dict[str, Column]:
    """The columns, or the index, that may hold the time. Dates and durations come as seconds."""
    candidates = dict(columns)
    if hasattr(frame, "index"):
        candidates.setdefault(str(frame.index.name), frame.index)
    clocks = {}
    for name, column in candidates.items():
        kind = getattr(column.dtype, "kind", "")
        if kind in ("m", "M"):
            stamps = np.asarray(column, f"{kind}8[ns]")
            clocks[SECONDS] = (stamps - np.zeros(1, stamps.dtype)) / np.timedelta64(1, "s")
        elif parse_name(name).role == "time" and _holds_numbers(name, column):
            clocks[name] = real_numbers(column, f"the column {name!r} is not all real numbers")
        elif parse_name(name).role == "time":
            clocks[SECONDS] = np.array([cells.seconds(str(cell)) for cell in column])
    return clocks
