"""The head turns features into verdicts. It follows in closed form from class statistics, so it never forgets."""

from typing import NamedTuple, Protocol

from harstream_models.model import Floats


class Verdict(NamedTuple):
    """On one window."""

    best: int
    shares: list[float]  # The labels' probabilities, if the window shows one of them.
    novelty: float  # Above 1, the answer is `unknown`.


class Head(Protocol):
    """All that serving asks of a head."""

    @property
    def moves(self) -> Floats:
        """For each label, 1 if it is a movement and 0 if it is a posture."""

    def assess(self, features: Floats) -> list[Verdict]:
        """A verdict for each row of features."""

    def assess_means(self, means: Floats) -> list[Verdict]:
        """A verdict for each row that is the mean of many windows' features."""

    def probabilities(self, verdict: Verdict) -> list[float]:
        """Of each label, counting the chance that this was never taught."""
