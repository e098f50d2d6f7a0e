"""The recipe's tables for the methods that must be asked for by name."""

from typing import Annotated

from msgspec import Meta

from harstream_models.section import NotNegative, Positive, Section, Steps


class Replay(Section, frozen=True, kw_only=True):
    """Replay + EWC. The first two settings also train a network that has no attention."""

    first_steps: Steps = 200
    first_learning_rate: Positive = 0.001
    steps: Steps = 100
    learning_rate: Positive = 0.001
    replay_weight: NotNegative = 1.0  # Alpha.
    ewc_weight: NotNegative = 100.0  # Lambda.
    fisher_windows: Annotated[int, Meta(ge=1, le=100_000)] = 128
    kept_share: Annotated[float, Meta(gt=0, le=1)] = 0.5  # Of each label's windows, while there is room.
    memory_windows: Annotated[int, Meta(ge=1, le=100_000)] = 2000  # Of all labels together.


class Affar(Section, frozen=True, kw_only=True):
    pass


class Cosmo(Section, frozen=True, kw_only=True):
    pass
