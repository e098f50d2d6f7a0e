"""The settings from which a model starts: a built-in TOML file, or the user's own."""

import math
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Meta, UnsetType

from harstream_common.validation import in_words
from harstream_models import ModelError
from harstream_models.plugins import ATTENTION, load_owner, owner_of
from harstream_models.sensors import SENSORS, Sensor
from harstream_models.settings import (
    Adapt,
    Affar,
    Augmentation,
    ConSense,
    Cosmo,
    HeadSettings,
    Positive,
    Replay,
    Section,
    Smoothing,
)

FOLDER = Path(__file__).parent / "recipes"
BUILT_IN = ("imu", "imu-gesture", "csi", "csi-gesture", "table")
MIN_WINDOW_SAMPLES, MAX_WINDOW_SAMPLES = 8, 4096
WINDOWS_TO_LEARN, WINDOWS_TO_ADAPT = 3, 1  # The least signal of a label, in windows laid end to end.
REVISION = 2  # Of the built-in features. A stored recipe that states none has the first.


T = TypeVar("T", bound=msgspec.Struct)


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
    features: str | UnsetType = UNSET  # A feature extractor to use in place of the sensor's.
    revision: Annotated[int, Meta(ge=1, le=REVISION)] = 1
    network: str = ATTENTION  # The encoder.
    smoothing: Smoothing = Smoothing()
    variation: Augmentation = Augmentation()
    head: HeadSettings = HeadSettings()
    adapt: Adapt = Adapt()
    consense: ConSense = ConSense()
    replay: Replay = Replay()
    affar: Affar = Affar()
    cosmo: Cosmo = Cosmo()
    # The tables of plug-ins, as plain data: decoding a stored recipe must import nothing.
    plugins: dict[str, dict[str, Any]] | UnsetType = UNSET

    def __post_init__(self) -> None:
        if not MIN_WINDOW_SAMPLES <= self.window_samples <= MAX_WINDOW_SAMPLES:
            raise ValueError(
                f"window_s x rate_hz gives {self.window_samples} samples; "
                f"a window holds {MIN_WINDOW_SAMPLES} to {MAX_WINDOW_SAMPLES}"
            )

    def __hash__(self) -> int:
        """Leaves out the plug-ins' tables, which cannot be hashed."""
        return hash((self.name, self.kind, self.window_s, self.rate_hz))

    def table(self, name: str, settings: type[T]) -> T:
        """A plug-in's settings, checked against its own struct."""
        table = {} if self.plugins is UNSET else self.plugins.get(name, {})
        try:
            if unknown := table.keys() - {field.encode_name for field in msgspec.structs.fields(settings)}:
                raise msgspec.ValidationError(f"unknown field `{min(unknown)}`")
            return msgspec.convert(table, settings)
        except msgspec.ValidationError as error:
            raise ModelError(f"recipe {self.name}: [{name}]: {in_words(error)}") from None

    def check_plugins(self) -> None:
        """Imports each plug-in that has a table, to check its keys. So this is for training, never for serving."""
        for name in () if self.plugins is UNSET else self.plugins:
            if not (settings := getattr(load_owner(name, self.network), "Settings", None)):
                raise ModelError(f"recipe {self.name}: '{name}' has no `Settings`, so it takes no table [{name}]")
            self.table(name, settings)

    @property
    def sensor(self) -> Sensor:
        return SENSORS[self.kind]

    @property
    def leniency(self) -> float:
        """How many times as far from a label as is standard a window may lie, and still be known."""
        lasting, gesture = self.sensor.tolerances
        return self.head.tolerance / (gesture if self.gesture else lasting)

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
    given = {key: value for key, value in overrides.items() if value is not None}
    settings = {"revision": REVISION} | _read(name_or_path) | given
    extra = [key for key in settings if key not in Recipe.__struct_fields__ and isinstance(settings[key], dict)]
    if owned := [key for key in extra if owner_of(key, str(settings.get("network")))]:
        settings["plugins"] = {key: settings.pop(key) for key in owned}
    try:
        return msgspec.convert(settings, Recipe)
    except msgspec.ValidationError as error:
        raise ModelError(f"recipe {name_or_path}: {in_words(error)}") from None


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
