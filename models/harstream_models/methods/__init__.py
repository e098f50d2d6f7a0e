"""Learning methods. Each is one file here and one row in `teaching.METHODS`.

A method changes the graph from windows to features, and has one or both of

    train(examples: Examples, progress: Progress) -> Step
    learn(base: Version, examples: Examples, progress: Progress) -> Step

and optionally `warm_up(card)`. The head, the gate and the report are the same for all, and follow in `teaching`.
"""

from dataclasses import dataclass, field

from harstream_models.examples import Features
from harstream_models.knowledge import Knowledge
from harstream_models.version import Arrays


@dataclass(frozen=True, eq=False)
class Step:
    graph: bytes
    knowledge: Knowledge | None = None  # Of earlier lessons only, in the new graph's features.
    parts: dict[str, Arrays] = field(default_factory=dict)  # What the method keeps. Parts not named carry over.
    features: Features | None = None  # Of the lesson under the new graph, if the method has them already.
    notes: list[str] = field(default_factory=list)
