"""Learning methods: what one is, and which one a lesson gets.

A method composes features and an optional encoder into a graph. The head, the gate and the report are the same for
all, and follow in `teaching`. Only a method's own module imports torch.
"""

import inspect
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import msgspec

from harstream_models import ModelError
from harstream_models.extras import how_to_install
from harstream_models.head.statistics import ClassStatistics
from harstream_models.model import Arrays, Model, ModelMetadata
from harstream_models.plugins import ATTENTION, CLOSED_FORM, METHODS, NO_ENCODER, has_torch
from harstream_models.recipe import Recipe
from harstream_models.report import Progress

if TYPE_CHECKING:  # The daemon only checks names here, and should not wait for these.
    from harstream_models.training.dataset import Examples
    from harstream_models.training.feature_set import FeatureSet

COMMANDS = {
    "train": ("supervised", CLOSED_FORM, "replay-ewc", "affar", "cosmo"),
    "learn": ("consense", CLOSED_FORM, "replay-ewc"),
}
PARAMETERS = {"train": ("examples", "progress"), "learn": ("base", "examples", "progress")}


@dataclass(frozen=True, eq=False)
class Step:
    """What a method made of a lesson."""

    graph: bytes
    statistics: ClassStatistics | None = None  # Of earlier lessons only, in the new graph's features.
    parts: dict[str, Arrays] = field(default_factory=dict)  # What the method keeps. Parts not named carry over.
    features: "FeatureSet | None" = None  # The lesson's, under the new graph, if the method has them already.
    notes: list[str] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)  # Shares from 0 to 1 that the method measured.
    reasons: list[str] = field(default_factory=list)  # To reject the lesson, if the gate finds none.
    pseudo_labelled: bool = False  # Whether `features` already holds the unlabelled windows.


class Method(Protocol):
    """A module, or any other object, with one or both of these.

    It may also have `warm_up(metadata)`, for slow imports while the user is still demonstrating.
    """

    def train(self, examples: "Examples", progress: Progress) -> Step:
        """The graph of a first version."""

    def learn(self, base: Model, examples: "Examples", progress: Progress) -> Step:
        """The graph after a later lesson, and the statistics of `base` carried over to it."""


def check(name: str, command: str) -> None:
    """Refuses a method that cannot run here. It imports nothing, so the daemon may ask."""
    if name not in COMMANDS[command] and name not in (installed := METHODS.installed()):
        raise ModelError(
            f"`{command}` has no method '{name}'; choose from {', '.join([*COMMANDS[command], *installed])}"
        )
    if name in METHODS.built_in and name != CLOSED_FORM and not has_torch():
        raise ModelError(f"the method '{name}' needs torch; {how_to_install('learn')}")


def load(name: str, command: str) -> Method:
    check(name, command)
    method: Method = METHODS.load(name)
    if not hasattr(method, command):
        raise ModelError(f"the method '{name}' has no `{command}`; choose from {', '.join(COMMANDS[command])}")
    with METHODS.blaming(name):
        inspect.signature(getattr(method, command)).bind(*PARAMETERS[command])
    return method


def default_to_train(recipe: Recipe, *, unlabelled: bool = False) -> tuple[str, list[str]]:
    """The method of a first version unless told otherwise, and notes for the report."""
    if recipe.network == NO_ENCODER:
        return CLOSED_FORM, []
    if recipe.network != ATTENTION:
        return "supervised", []
    if not has_torch():
        return CLOSED_FORM, ["Learned in closed form, because torch is not installed."]
    return "cosmo" if unlabelled and recipe.features is msgspec.UNSET else "supervised", []


def for_first_lesson(name: str | None) -> str | None:
    """The method that starts a model whose first lesson asks to be learned by this one. None means the default."""
    if name == "consense":
        return "supervised"
    return name if name and _offers(name, "train") else None


def default_to_learn(metadata: ModelMetadata) -> tuple[str, list[str]]:
    """The method of a later lesson unless told otherwise, and notes for the report."""
    if metadata.method in ("supervised", CLOSED_FORM) and metadata.recipe.network == ATTENTION:
        if has_torch():
            return "consense", []
        return CLOSED_FORM, ["Learned in closed form, because torch is not installed."]
    if metadata.method not in METHODS.built_in and metadata.method not in METHODS.installed():
        return CLOSED_FORM, [f"The method '{metadata.method}' is not installed, so only the closed-form head learned."]
    if _offers(metadata.method, "learn"):
        return metadata.method, []
    return CLOSED_FORM, ["The model has no attention to extend, so only the closed-form head learned."]


def require_default_network(recipe: Recipe, method: str) -> None:
    if recipe.network not in (ATTENTION, NO_ENCODER):
        raise ModelError(f'{method} has a network of its own; remove `network = "{recipe.network}"` from the recipe')


def _offers(name: str, command: str) -> bool:
    return name in COMMANDS[command] if name in METHODS.built_in else hasattr(METHODS.load(name), command)
