"""The head turns features into verdicts. It follows in closed form from class statistics, so it never forgets."""

from typing import Protocol

from harstream_models.model import Floats


class Head(Protocol):
    def scores(self, features: Floats) -> Floats:
        """[windows, labels]: log odds against the best label, whose own score is therefore 0."""

    def novelty(self, features: Floats, scores: Floats) -> Floats:
        """[windows]: how unlike its best label each window is. Above 1, the answer is `unknown`."""
