"""Finds a model's channels among a source's."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from harstream.errors import HarstreamError

NAMED_IN_FULL = 12


@lru_cache(maxsize=64)
def pick(offered: tuple[str, ...], wanted: tuple[str, ...], *, exactly: bool) -> NDArray[np.intp] | None:
    """The columns that hold the wanted channels, or None if the two are already the same."""
    if offered == wanted:
        return None
    place = {name.casefold(): column for column, name in enumerate(offered)}
    missing = [name for name in wanted if name.casefold() not in place]
    if missing or (exactly and len(offered) != len(wanted)):
        message = f"the model has the channels {listed(wanted)}, but the data has {listed(offered)}"
        if missing and len(wanted) > NAMED_IN_FULL:
            message += f"; it lacks {listed(missing)}"
        if any(name.partition(" (")[0].casefold() in place for name in missing):
            message += "; the data states no units: give them with `units` (--units acc=g,gyro=deg/s)"
        raise HarstreamError("bad_input", message)
    return np.array([place[name.casefold()] for name in wanted])


def listed(channels: Sequence[str]) -> str:
    if len(channels) <= NAMED_IN_FULL:
        return f"[{', '.join(channels)}]"
    return f"[{', '.join(channels[:3])}, ..., {', '.join(channels[-2:])}] ({len(channels)} in all)"
