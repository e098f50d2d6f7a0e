"""Finds a model's channels among a source's."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from harstream.errors import HarstreamError

NAMED_IN_FULL = 12
ABSENT = -1


@lru_cache(maxsize=64)
def pick(
    offered: tuple[str, ...], wanted: tuple[str, ...], *, exactly: bool, absent: tuple[str, ...] = ()
) -> NDArray[np.intp] | None:
    """The columns that hold the wanted channels, or None if the two are already the same.

    Those of a fused stream's `absent` sources are ABSENT.
    """
    if offered == wanted:
        return None
    place = {name.casefold(): column for column, name in enumerate(offered)}
    prefixes = tuple(f"{source}_" for source in absent)
    place = {name.casefold(): ABSENT for name in wanted if name.casefold().startswith(prefixes)} | place
    missing = [name for name in wanted if name.casefold() not in place]
    if missing or (exactly and len(place) != len({name.casefold() for name in wanted})):
        message = f"the model has the channels {listed(wanted)}, but the data has {listed(offered)}"
        if missing and len(wanted) > NAMED_IN_FULL:
            message += f"; it lacks {listed(missing)}"
        if any(name.partition(" (")[0].casefold() in place for name in missing):
            message += "; the data states no units: give them with `units` (--units acc=g,gyro=deg/s)"
        if any(name.startswith("column_") for name in (*missing, *offered)):
            message += "; one of them had no header: name the values on a line with `columns`"
        raise HarstreamError("bad_input", message)
    return np.array([place[name.casefold()] for name in wanted])


def listed(channels: Sequence[str]) -> str:
    if len(channels) <= NAMED_IN_FULL:
        return f"[{', '.join(channels)}]"
    return f"[{', '.join(channels[:3])}, ..., {', '.join(channels[-2:])}] ({len(channels)} in all)"
