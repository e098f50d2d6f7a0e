"""Commands that make a new model from recordings."""

import math
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harstream import limits
from harstream.cli.datasets import LABELLING, TAG_COLUMNS, Labelling, TagColumns
from harstream.cli.display import progress_bar, say, say_json
from harstream.cli.jobs import conclude, on_folder
from harstream.cli.options import (
    LAYOUT,
    Events,
    Json,
    Layout,
    ModelDir,
)
from harstream.errors import HarstreamError, storing

if TYPE_CHECKING:
    from harstream_adapters import SourceSettings
    from harstream_models.model import Model


def train(
    data: Path,
    /,
    *,
    model: ModelDir,
    recipe: str | None = None,
    events: Events = (),
    window: float | None = None,
    hop: float | None = None,
    rate: float | None = None,
    source_rate: float | None = None,
    seed: int | None = None,
    method: str | None = None,
    labelling: Labelling = LABELLING,
    unlabelled: Path | None = None,
    pretrained: Path | None = None,
    layout: Layout = LAYOUT,
    json: Json = False,
) -> int:
    """Train a model's first version from recordings.

    Args:
        data: `DATA/<label>/<recording>`, a pattern like '{label}_*/sub_{domain}.csv', or tables with --label-column.
        recipe: imu, imu-gesture, csi, csi-gesture, table, or the path of your own. Needed unless --pretrained.
        window: Seconds in a window, instead of the recipe's.
        hop: Seconds between windows, instead of the recipe's.
        rate: The model's samples a second, instead of the recipe's.
        source_rate: Samples a second of recordings that have no clock. Otherwise --rate.
        seed: For everything random in training.
        method: supervised (the default), closed-form (the default without torch), affar, cosmo or replay-ewc.
        unlabelled: A folder of recordings with no labels. Any method learns from them, and cosmo is the default.
        pretrained: A file that `pretrain` wrote, instead of --unlabelled.
    """
    from harstream.datasets.lessons import with_events
    from harstream.datasets.recordings import for_channels
    from harstream_models import methods
    from harstream_models.recipe import load_recipe

    source = labelling.at(data)
    name = _training_method(
        method, domains=source.has_domains, unlabelled=bool(unlabelled), pretrained=bool(pretrained)
    )
    start = _read_pretrained(pretrained) if pretrained else None
    if recipe:
        chosen = load_recipe(recipe, window_s=window, hop_s=hop, rate_hz=rate, seed=seed)
    elif start and {window, hop, rate, seed} == {None}:
        chosen = start.metadata.recipe
    else:
        raise HarstreamError("bad_request", "give --recipe: imu, imu-gesture, csi, csi-gesture, table, or a TOML file")
    # A wrong method or plug-in setting is refused before the long read.
    methods.load(name or methods.default_to_train(chosen, unlabelled=bool(unlabelled))[0], "train")
    chosen.check_plugins()
    settings = for_channels(start.metadata.channels if start else (), _settings(layout, source_rate, rate))
    spare = source.unlabelled(unlabelled, settings) if unlabelled else []
    recordings = with_events(source.labelled(settings, clocked=chosen.sensor.clocked, besides=unlabelled), events)
    job = on_folder("train", model, lambda editor: editor.train(recordings, name, spare, start), settings, chosen)
    if job.report and not job.version:
        raise HarstreamError("bad_input", "; ".join(job.report.reasons + job.report.notes))
    return conclude(job, json=json)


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
    tags: TagColumns = TAG_COLUMNS,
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
    from harstream.datasets.lessons import read_lesson
    from harstream.store import disk
    from harstream.store.archive import to_archive
    from harstream.store.bundle import Manifest, pack
    from harstream_models import methods
    from harstream_models.recipe import load_recipe

    chosen = load_recipe(recipe, window_s=window, hop_s=hop, rate_hz=rate, seed=seed)
    if out.exists() or not out.parent.is_dir():
        raise HarstreamError("bad_input", f"{out} {'exists' if out.exists() else 'is in no folder'}; name a new file")
    settings = _settings(layout, source_rate, rate)
    recordings = tags.at(unlabelled).unlabelled(unlabelled, settings)
    cosmo: Any = methods.load("cosmo", "train")  # Loaded by name, because this package must not import torch.
    device = cosmo.accelerator() if gpu else "cpu"
    with progress_bar() as advance:
        lesson, notes = read_lesson(recordings, chosen, settings, partial(advance, "read"))
        result = cosmo.pretrain(lesson, chosen, partial(advance, "pretrain"), device)
    result.arrays["head"] = {}  # Every archive has one.
    content = to_archive(pack(result, Manifest(metadata=result.metadata, change="pretrain", created=time.time())))
    with storing(f"cannot write {out}"):
        disk.replace(out, content)
    if gpu and device == "cpu":
        notes.append("torch finds no GPU, so the CPU did the work")
    if json:
        say_json({"file": str(out), "bytes": len(content), "device": device, "notes": notes})
        return
    for note in notes:
        say(f"note: {note}")
    say(f"wrote {out} ({len(content) >> 10} KB); finish it with `harstream train DATA --pretrained FILE --model DIR`")


def _settings(layout: Layout, source_rate: float | None, rate: float | None) -> "SourceSettings":
    if source_rate is not None and not 0 < source_rate < math.inf:
        raise HarstreamError("bad_request", "--source-rate must be above 0")
    return layout.settings(rate=source_rate or rate)


def _training_method(method: str | None, *, domains: bool, unlabelled: bool, pretrained: bool) -> str | None:
    method = method or ("cosmo" if pretrained else None)
    if method == "affar" and not domains:
        raise HarstreamError("bad_request", "affar needs --domains, --domain-column, or {domain} in a pattern")
    if method == "cosmo" and unlabelled == pretrained:
        raise HarstreamError("bad_request", "cosmo needs either --unlabelled DIR or --pretrained FILE")
    if method != "cosmo" and pretrained:
        raise HarstreamError("bad_request", f"only cosmo finishes a pretrained file, and {method} does not")
    return method


def _read_pretrained(file: Path) -> "Model":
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
