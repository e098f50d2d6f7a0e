"""Finds the windows of a take that show its activity: not the pauses, and not getting into position."""

import numpy as np
from numpy.typing import NDArray

from harstream_models.recipe import Recipe
from harstream_models.version import Floats


def stuck(windows: Floats) -> NDArray[np.bool_]:
    """A working sensor has noise, however still it lies."""
    return np.asarray((np.ptp(windows, axis=1) <= 1e-6 * np.abs(windows[:, 0])).all(1))


def on_topic(energies: Floats, recipe: Recipe) -> NDArray[np.bool_]:
    """From each window's motion energies [windows, signals], where 1 is the edge of stillness."""
    level = energies.max(1)
    # On its way there, a moving body shows how much the channel depends on its place, which the head must ignore.
    whole = recipe.kind == "csi" and not recipe.gesture and np.median(level) > 1
    keep = np.ones(len(level), bool) if whole else _in_position(energies)
    if recipe.gesture:  # Most of the take may be pauses. A limb's force varies more than its trace in the channel.
        active, least, share = np.quantile(level[keep], 0.9), 1.5, 0.6 if recipe.kind == "csi" else 0.25
    else:
        active, least, share = np.quantile(level[keep], 0.6), 4, 0.1
    return keep & (level >= share * active) if active > least else keep


def _in_position(energies: Floats) -> NDArray[np.bool_]:
    """From the first window that moves like most of the take, to the last."""
    profile = np.log(energies + 0.5)
    distance = np.abs(profile - np.median(profile, axis=0)).mean(1)
    usual = distance <= max(3 * np.median(distance), 1.0)
    between: NDArray[np.bool_] = np.logical_or.accumulate(usual) & np.logical_or.accumulate(usual[::-1])[::-1]
    return between
