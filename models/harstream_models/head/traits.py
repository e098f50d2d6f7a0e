"""What a feature extractor says about its features. A model stores it, so serving never needs the extractor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from harstream_models.model import Floats, Mask

MOVEMENT, POSTURE = 0, 1  # The two kinds of label, which are strange in different ways.


class Group(NamedTuple):
    """Features that count for novelty together."""

    members: Mask
    weight: float = 1.0  # Of the whole group, beside the others.
    spread: float = 0.0  # A typical standard deviation within a label. With 0, the model's own labels tell it.


class Rule(NamedTuple):
    """How novelty is measured for one kind of label."""

    groups: Sequence[Group]
    # The distance at which a window is `unknown`, for a label of one take and for one of many. Its own windows lie
    # at about 0.8. One take understates how much sittings differ.
    edges: tuple[float, float] = (2.5, 1.5)


@dataclass(frozen=True, eq=False)
class FeatureTraits:
    """Its fields are the arrays of a model's part "traits". The last axis of each counts the D features."""

    weights: Floats  # [kinds, D]: each feature's share in novelty.
    spreads: Floats  # [kinds, D]
    edges: Floats  # [kinds, 2, D]. They are per feature, because a fused stream's sources have their own.
    # The rest are 1 for the features that they name, and else 0.
    invariant: Floats  # They stay the same when a worn sensor turns.
    turning: Floats  # They show that it has turned.
    gravity: Floats  # The means of the accelerometers' axes, in g.
    motion: Floats  # The logarithms of how far acceleration spreads, in g. They tell a movement from a posture.

    @classmethod
    def of(cls, size: int, movement: Rule | None = None, posture: Rule | None = None, **masks: Mask) -> Self:
        """With no rule, every feature counts alike. With no `motion`, every label counts as a movement."""
        movement = movement or Rule([Group(np.ones(size, bool))])
        weights, spreads = np.zeros((2, 2, size), np.float32)
        edges = np.zeros((2, 2, size), np.float32)
        for kind, rule in enumerate((movement, posture or movement)):
            groups = [group for group in rule.groups if group.members.any()]
            for members, weight, spread in groups:
                weights[kind, members] = weight / members.sum() / sum(group.weight for group in groups)
                spreads[kind, members] = spread
            edges[kind] = np.array(rule.edges)[:, None]
        flags = dict.fromkeys(("invariant", "turning", "gravity", "motion"), np.zeros(size, bool)) | masks
        return cls(weights, spreads, edges, **{name: mask.astype(np.float32) for name, mask in flags.items()})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(**{name: np.concatenate([vars(part)[name] for part in parts], -1) for name in vars(parts[0])})

    def resized(self, size: int) -> Self:
        """Of the first `size` features. Any past the end, such as an encoder's outputs, count for nothing."""
        added = max(0, size - len(self.gravity))
        return self.joined([self, self.of(added, Rule([]))]).first(size)

    def first(self, size: int) -> Self:
        return type(self)(**{name: array[..., :size] for name, array in vars(self).items()})
