"""Which channels form one modality."""

import re
from fnmatch import fnmatchcase

from harstream_models.channels import triads
from harstream_models.errors import ModelError
from harstream_models.recipe import Recipe

MOST_MODALITIES = 64

_TONE = re.compile(r"(?:(?P<receiver>.+)_)?rx\d+_tx\d+_tone-?\d+ \(dB\)")


def modalities(recipe: Recipe, channels: tuple[str, ...]) -> dict[str, list[int]]:
    """The columns of each, by name. There are at least two."""
    found = _grouped(recipe, channels) if recipe.cosmo.modalities else _natural(channels)
    if not 2 <= len(found) <= MOST_MODALITIES:
        raise ModelError(
            f"cosmo fuses 2 to {MOST_MODALITIES} modalities, and this data has {len(found)}"
            f"{f' ({next(iter(found))})' if len(found) == 1 else ''}; "
            "add a sensor, group the channels under [[cosmo.modalities]] in a recipe, or train without cosmo"
        )
    return found


def is_csi(channel: str) -> bool:
    return bool(_TONE.fullmatch(channel))


def are_alike(channels: tuple[str, ...]) -> bool:
    """Whether all measure the same thing, as several receivers or several accelerometers do."""
    sensors = triads(channels)
    one_kind = 3 * len(sensors) == len(channels) and len({triad.sensor for triad in sensors}) == 1
    return one_kind or all(map(is_csi, channels))


def _natural(channels: tuple[str, ...]) -> dict[str, list[int]]:
    """Each place and sensor, each CSI receiver, and whatever is left."""
    names = {column: f"{one.place}_{one.sensor}".lstrip("_") for one in triads(channels) for column in one.columns}
    found: dict[str, list[int]] = {}
    for column, channel in enumerate(channels):
        if tone := _TONE.fullmatch(channel):
            found.setdefault(f"{tone['receiver'] or ''}_csi".lstrip("_"), []).append(column)
        elif not channel.endswith("rssi (dBm)"):
            found.setdefault(names.get(column, "other columns"), []).append(column)
    return found


def _grouped(recipe: Recipe, channels: tuple[str, ...]) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for modality in recipe.cosmo.modalities:
        for pattern in modality.channels:
            if not (
                columns := [at for at, name in enumerate(channels) if name == pattern or fnmatchcase(name, pattern)]
            ):
                raise ModelError(
                    f"recipe {recipe.name}: no channel matches '{pattern}'; the data has {', '.join(channels[:6])}"
                    + ", ..." * (len(channels) > 6)
                )
            found[modality.name] = sorted({*found.get(modality.name, ()), *columns})
    return found
