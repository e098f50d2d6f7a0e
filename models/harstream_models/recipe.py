"""The settings from which a model starts: a built-in TOML file, or the user's own."""

import math
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from harstream_models.errors import ModelError
from harstream_models.method_settings import Affar, Cosmo, Replay
from harstream_models.section import NotNegative, Positive, Section, Share, Steps

FOLDER = Path(__file__).parent / "recipes"
BUILT_IN = ("imu", "imu-gesture", "csi", "csi-gesture", "table")
MIN_WINDOW_SAMPLES, MAX_WINDOW_SAMPLES = 8, 4096


class Smoothing(Section, frozen=True, kw_only=True):
    """How window verdicts become a steady label."""

    sureness: Annotated[float, Meta(ge=0.5, lt=1)] = 0.5  # A probability above this is evidence for its label.
    hold_s: NotNegative = 1.0  # The evidence that changes the label.
    linger_s: NotNegative = 6.0  # The same, for a label that has been seen at rest.


class Variation(Section, frozen=True, kw_only=True):
    """How teaching windows are varied, to stand in for the days that a lesson cannot show."""

    rotation_deg: Annotated[float, Meta(ge=0, le=180)] = 0.0  # Standard deviation about each of a sensor's axes.
    turned: Share = 0.0  # The share of windows in which a sensor faces any way at all, turned about gravity.
    gain: Share = 0.0  # Standard deviation of the logarithm of the movement's size.
    shift: Share = 0.0  # Standard deviation of a window's position, as a share of its length.


class Head(Section, frozen=True, kw_only=True):
    shrinkage: Annotated[float, Meta(ge=0.001, le=1)] = 0.2  # How far the covariance is pulled to its diagonal.
    temperature: Positive = 4.0  # Divides the scores, which are overconfident away from the lesson.
    tolerance: Positive = 4.0  # A window this many times as far from a label as its own windows is `unknown`.
    caution: NotNegative = 0.0  # A label with n takes gets caution / n of its variances on top.


class Adapt(Section, frozen=True, kw_only=True):
    """TrELM's two constants."""

    mu: Positive = 100.0  # How closely the head keeps to what was taught.
    c: Positive = 50.0  # How closely it fits the windows shown.


class ConSense(Section, frozen=True, kw_only=True):
    first_steps: Steps = 200
    steps: Steps = 40
    learning_rate: Positive = 0.003
    weight_decay: NotNegative = 0.01
    prefixes: bool = True
    masks: bool = True
    stable_within: NotNegative = 0.05  # The paper's epsilon.
    steadiness: NotNegative = 0.2  # Weight of the loss that keeps the outputs of old labels where they were.
    doubt: NotNegative = 8.0  # Extra variance of the network's features, which look too tidy on their own lesson.


class Recipe(Section, frozen=True, kw_only=True):
    """A `table` recipe has a rate of 1, so its seconds count rows."""

    name: str
    kind: Literal["imu", "csi", "table"]
    window_s: Positive
    hop_s: Positive
    rate_hz: Positive
    max_gap_s: Positive = 1.0
    seed: Annotated[int, Meta(ge=0, le=2**32 - 1)] = 0
    gesture: bool = False  # One movement with a start and an end, as opposed to an activity that goes on.
    network: str = "attention"
    smoothing: Smoothing = Smoothing()
    variation: Variation = Variation()
    head: Head = Head()
    adapt: Adapt = Adapt()
    consense: ConSense = ConSense()
    replay: Replay = Replay()
    affar: Affar = Affar()
    cosmo: Cosmo = Cosmo()

    def __post_init__(self) -> None:
        if not MIN_WINDOW_SAMPLES <= self.window_samples <= MAX_WINDOW_SAMPLES:
            raise ValueError(
                f"window_s x rate_hz gives {self.window_samples} samples; "
                f"a window holds {MIN_WINDOW_SAMPLES} to {MAX_WINDOW_SAMPLES}"
            )

    @property
    def unit(self) -> str:
        return "rows" if self.kind == "table" else "s"

    @property
    def window_samples(self) -> int:
        return round(self.window_s * self.rate_hz)

    @property
    def hop_samples(self) -> int:
        return max(1, math.floor(self.hop_s * self.rate_hz + 0.5))


def load_recipe(name_or_path: str, **overrides: object) -> Recipe:
    """A built-in recipe or a TOML file. Overrides that are None are ignored.

    A file may say `extends = "imu"` and list only what differs from that built-in recipe.
    """
    settings = _read(name_or_path) | {key: value for key, value in overrides.items() if value is not None}
    try:
        return msgspec.convert(settings, Recipe)
    except msgspec.ValidationError as error:
        raise ModelError(f"recipe {name_or_path}: {error}") from None


def _read(name_or_path: str) -> dict[str, Any]:
    path = FOLDER / f"{name_or_path}.toml" if name_or_path in BUILT_IN else Path(name_or_path)
    try:
        settings: dict[str, Any] = {"name": path.stem} | tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ModelError(
            f"recipe {name_or_path}: {error.strerror}; name a TOML file or one of {', '.join(BUILT_IN)}"
        ) from None
    except ValueError as error:
        raise ModelError(f"recipe {name_or_path} is not UTF-8 TOML: {error}") from None
    if (parent := settings.pop("extends", None)) is None:
        return settings
    if parent not in BUILT_IN:
        raise ModelError(f"recipe {name_or_path}: `extends` must be one of {', '.join(BUILT_IN)}")
    merged = _read(parent)
    for key, value in settings.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if both_tables else value
    return merged
