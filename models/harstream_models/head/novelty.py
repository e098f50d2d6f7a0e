"""How far a window may lie from each label: a weighted distance, worked out from the label's variances."""

from typing import NamedTuple

import numpy as np

from harstream_models.head.moments import Moments
from harstream_models.head.traits import MOVEMENT, POSTURE, FeatureTraits
from harstream_models.model import Floats, Mask
from harstream_models.recipe import Recipe

MOVES_ABOVE = np.log(0.04)  # A label whose acceleration spreads by more than 0.04 g is a movement.
# One lesson gives a label's variance only roughly. So it gets shares of the pooled and of the typical variance on
# top, and the power then draws it towards the typical one.
POOLED_SHARE, TYPICAL_SHARE, POWER = 0.1, 0.25, 0.6
TAKES, SHARE_OF_MANY = (1, 5, 20), (0, 0.5, 1)  # How a label's edge goes from that of one take to that of many.
# The typical variances may not suit a sensor. A label whose own variances come to more novelty than this, which is
# about 1 without the recipe's `caution`, gets a wider edge.
MOST_USUAL = 2.0
# An untaught movement often lies between two taught ones. Another sitting of a taught one may go this share of the way
# towards even odds with its nearest neighbour, and the edge makes room for that.
MOVEMENT_BLENDING, USUAL_WAY = 1.1, 0.47
STRAY_WAY = 0.17  # The part of that way which only single windows need.
# Angles between directions of gravity are squared chords: 0.03 is 10 degrees, and 2 is a right angle.
NO_OTHER = 0.2  # The angle that is assumed where there is no other label to measure to.
LEAST_APART, LEAST_LEAN = 0.1, 0.03
LOOKALIKES = 0.025  # The odds that stillness at a posture's angle is something else, times its angle to other labels.


class Metric(NamedTuple):
    precisions: Floats  # [K, 3, D]: weights of squared differences, for a window's shape, its gravity and its turn.
    moves: Floats  # [K]: 1 for a movement, and 0 for a posture.
    ceilings: Floats  # [K]: the most confidence that each label can get.
    usual: Floats  # [K]: the mean novelty of each label's own windows.
    blending: Floats  # [1]: by how much a movement's log novelty grows on the way to even odds with another label.


def metric(
    taught: Moments, means: Floats, slack: Floats, traits: FeatureTraits, usable: Mask, recipe: Recipe
) -> Metric:
    """`means` is where the labels are now, and `slack` [K, D] is how unsure that is, as a variance."""
    moves = np.ones(len(means), bool)
    if traits.motion.any():
        moves = taught.means[:, traits.motion > 0].max(1) > MOVES_ABOVE
    if not (traits.weights * usable).any(1).all():
        traits = FeatureTraits.of(len(usable))
    kind, pooled, gravity = np.where(moves, MOVEMENT, POSTURE), taught.pooled_variances(), traits.gravity * usable
    typical = np.where(traits.spreads > 0, traits.spreads**2, pooled)[kind]
    variances = typical * ((taught.variances + POOLED_SHARE * pooled) / typical + TYPICAL_SHARE) ** POWER
    takes = TAKES if recipe.gesture else recipe.sensor.lasting_takes or TAKES
    many = np.interp(taught.takes, takes, SHARE_OF_MANY)[:, None]
    edges = traits.edges[kind, 0] ** (1 - many) * traits.edges[kind, 1] ** many
    weights = traits.weights[kind] * usable
    precisions = weights / np.maximum(weights.sum(1, keepdims=True), 1e-9) / (variances + slack) / edges

    # A posture far from every other label, such as lying, may vary more, and little else can be mistaken for it.
    apart, lean = np.ones((2, len(means)))
    if gravity.any():
        ups = means[:, gravity > 0]
        angles = 3 * np.square(ups[:, None] - ups).mean(2)
        apart = np.where(moves, 1, LEAST_APART + _least(angles, ~np.eye(len(ups), dtype=bool)))
        lean = np.where(moves, 1, LEAST_LEAN + _least(angles, moves))
    precisions /= np.cbrt(apart)[:, None]
    usual = np.vecdot(precisions, taught.variances) / np.cbrt(lean)
    scale = np.minimum(1, MOST_USUAL / (usual + 1e-9)) / recipe.leniency
    precisions *= scale[:, None]
    blending = recipe.sensor.gesture_blending if recipe.gesture else 0
    if traits.motion.any() and moves.sum() > 1:
        # Labels of many takes know their own spread, and their next wearer may well move a little like another label.
        blending = MOVEMENT_BLENDING * (1 - many[moves].mean())
        precisions[moves] /= np.exp(USUAL_WAY * blending)

    turning = traits.turning * usable
    turn = 2 * turning / max(1, turning.sum()) / (taught.variances + pooled + slack)
    terms = np.stack([precisions * (1 - gravity), precisions * gravity, turn], 1).astype(np.float32)
    ceilings = np.where(moves, 1, apart / (apart + LOOKALIKES))
    return Metric(terms, moves.astype(np.float32), ceilings, usual * scale, np.full(1, blending))


def _least(angles: Floats, among: Mask) -> Floats:
    least: Floats = angles.min(1, where=among, initial=np.inf)
    return np.where(np.isinf(least), NO_OTHER, least)
