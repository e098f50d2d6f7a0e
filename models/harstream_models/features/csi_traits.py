"""Which of CSI's features count for novelty. It is apart from `csi` so that a stored model needs no graph builder."""

import numpy as np

from harstream_models.head.traits import FeatureTraits, Group, Rule

LAGS, BANDS = 14, 18  # Of each of the three signals of an activity that goes on.
EDGES = {False: (3.1, 2.0), True: (3.4, 1.75)}  # By whether the labels are gestures.


def csi_traits(size: int, *, gesture: bool, edges: tuple[float, float] | None = None) -> FeatureTraits:
    """All of a gesture's features count. An activity's covariances do not: they follow where the person stands."""
    groups = [Group(np.ones(size, bool))]
    if not gesture:
        block = np.concatenate([np.tile([0, 1, 2], LAGS), np.repeat([3, 4, 5], BANDS), np.full(size, -1)])[:size]
        # The whitened signal's lags and the speed's spectrum are mostly noise.
        groups = [Group(block == number, weight) for number, weight in enumerate((1, 0.25, 1, 1, 1, 0.25))]
    return FeatureTraits.of(size, Rule(groups, edges or EDGES[gesture]), invariant=np.ones(size, bool))
