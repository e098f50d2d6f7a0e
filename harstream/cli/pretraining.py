"""Cosmo's unlabelled stage as a command of its own, and the file that carries its result to `train`."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harstream import limits
from harstream.cli.display import progress_bar, say, say_json
from harstream.cli.options import LAYOUT, Json, Layout
from harstream.errors import HarstreamError, storing

if TYPE_CHECKING:
    from harstream_models.model import Model


def pretrain(
    unlabelled: Path,
    /,
    *,
    recipe: str,
    out: Path,
    window: float | None = None,
    hop: float | None = None,
    rate: float | None = None,
    source_rate: float | None = None,
    seed: int | None = None,
    gpu: bool = False,
    layout: Layout = LAYOUT,
    json: Json = False,
) -> None:
    """Learn from recordings with no labels, on any machine. `train --pretrained` then finishes the model.

    Args:
        unlabelled: A folder of recordings with two or more modalities.
        recipe: imu, imu-gesture, csi, csi-gesture, table, or the path of your own.
        out: A new file for the result.
        window: Seconds in a window, instead of the recipe's.
        hop: Seconds between windows, instead of the recipe's.
        rate: The model's samples a second, instead of the recipe's.
        source_rate: Samples a second of recordings that have no clock. Otherwise --rate.
        seed: For everything random in training.
        gpu: Train on a GPU, if torch finds one.
    """
    from harstream.datasets.folders import unlabelled_in
    from harstream.datasets.lessons import read_lesson
    from harstream.store import disk
    from harstream.store.archive import to_archive
    from harstream.store.bundle import Manifest, pack
    from harstream_models import methods
    from harstream_models.recipe import load_recipe

    chosen = load_recipe(recipe, window_s=window, hop_s=hop, rate_hz=rate, seed=seed)
    if out.exists() or not out.parent.is_dir():
        raise HarstreamError("bad_input", f"{out} {'exists' if out.exists() else 'is in no folder'}; name a new file")
    recordings = unlabelled_in(unlabelled)
    cosmo: Any = methods.load("cosmo", "train")  # Loaded by name, because this package must not import torch.
    device, settings = cosmo.accelerator() if gpu else "cpu", layout.settings(rate=source_rate or rate)
    with progress_bar() as advance:
        lesson, notes = read_lesson([], chosen, settings, partial(advance, "read"), recordings)
        result = cosmo.pretrain(lesson, chosen, partial(advance, "pretrain"), device)
    result.arrays["head"] = {}  # Every archive has one.
    content = to_archive(pack(result, Manifest(metadata=result.metadata, change="pretrain", created=time.time())))
    with storing(f"cannot write {out}"):
        disk.replace(out, content)
    notes += ["torch finds no GPU, so the CPU did the work"] * (gpu and device == "cpu")
    if json:
        say_json({"file": str(out), "bytes": len(content), "device": device, "notes": notes})
        return
    for note in notes:
        say(f"note: {note}")
    say(f"wrote {out} ({len(content) >> 10} KB); finish it with `harstream train DATA --pretrained FILE --model DIR`")


def read_pretrained(file: Path) -> "Model":
    from harstream.store.archive import from_archive
    from harstream.store.bundle import DamagedError
    from harstream_models.model import PRETRAINED, without_plugins

    if not file.is_file() or file.stat().st_size > limits.PAYLOAD_BYTES:
        raise HarstreamError("bad_input", f"{file} is not a file that `pretrain` wrote")
    try:
        version = from_archive(file.read_bytes()).version()
    except DamagedError as error:
        raise HarstreamError("bad_input", f"{file}: {error}") from None
    if version.metadata.method != PRETRAINED or version.metadata.labels:
        raise HarstreamError("bad_input", f"{file} is a finished model, not a result of `pretrain`; `import` takes it")
    return replace(version, metadata=without_plugins(version.metadata))
