"""Learning methods. Each is one file here and one row in METHODS.

A method changes the graph from windows to features, and has some of

    train(examples: Examples, progress: Progress) -> Step
    finish(pretrained: Version, examples: Examples, progress: Progress) -> Step
    learn(base: Version, examples: Examples, progress: Progress) -> Step

and optionally `warm_up(card)`. The head, the gate and the report are the same for all, and follow in `teaching`.

A part that has an array "label" holds rows that belong to the labels at those positions, and `forget` removes them.
"""

import importlib
import importlib.util
from dataclasses import dataclass, field
from types import ModuleType
from typing import NamedTuple

from harstream_models.errors import ModelError
from harstream_models.examples import Features
from harstream_models.knowledge import Knowledge
from harstream_models.networks import network_row
from harstream_models.recipe import Recipe
from harstream_models.version import Arrays, Card

GET_TORCH = 'install it from the checkout with `pip install ".[learn]"`'


class Method(NamedTuple):
    module: str
    commands: tuple[str, ...]
    needs_torch: bool = True


METHODS = {
    "supervised": Method("consense", ("train",)),
    "consense": Method("consense", ("learn",)),
    "closed-form": Method("closed_form", ("learn",), needs_torch=False),
    "replay-ewc": Method("replay", ("train", "learn")),
    "affar": Method("affar", ("train",)),
    "cosmo": Method("cosmo", ("train", "finish")),
}


@dataclass(frozen=True, eq=False)
class Step:
    graph: bytes
    knowledge: Knowledge | None = None  # Of earlier lessons only, in the new graph's features.
    parts: dict[str, Arrays] = field(default_factory=dict)  # What the method keeps. Parts not named carry over.
    features: Features | None = None  # Of the lesson under the new graph, if the method has them already.
    notes: list[str] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)  # Shares from 0 to 1 that the method measured.
    reasons: list[str] = field(default_factory=list)  # To reject the lesson, if the gate finds none.


def load(method: str, command: str, recipe: Recipe | None = None) -> ModuleType:
    offered = [name for name, row in METHODS.items() if command in row.commands]
    if method not in offered:
        raise ModelError(f"`{command}` has no method '{method}'; choose from {', '.join(offered)}")
    if METHODS[method].needs_torch and not importlib.util.find_spec("torch"):
        raise ModelError(f"the method '{method}' needs torch; {GET_TORCH}")
    plain = method == "supervised" and recipe and not network_row(recipe).has_attention
    return importlib.import_module(f"harstream_models.methods.{'backbone' if plain else METHODS[method].module}")


def default_for(card: Card) -> tuple[str, list[str]]:
    """The method with which a model learns unless told otherwise, and notes for the report."""
    if card.method in METHODS and "learn" in METHODS[card.method].commands:
        return card.method, []
    if card.method != "supervised" or not network_row(card.recipe).has_attention:
        return "closed-form", ["The network has no attention to extend, so only the closed-form head learned."]
    if not importlib.util.find_spec("torch"):
        return "closed-form", [f"Only the closed-form head learned, because torch is missing; {GET_TORCH}."]
    return "consense", []
