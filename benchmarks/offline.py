"""Training, scoring and predicting from files and arrays, by wall time, through the commands and `Recognizer`."""

import os
import shutil
import subprocess
import time
import warnings
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

import numpy as np

from benchmarks import data, rig
from benchmarks.rig import Row
from benchmarks.room import Room
from benchmarks.transfer import SETS
from harstream import Recognizer

TRANSITIONS = ("stand_to_sit", "sit_to_stand")
TINY = ("walking", "sitting", "laying")


def rows(room: Room) -> Iterator[Row]:
    work = room.work / "offline"
    (site := work / "site").mkdir(parents=True)
    (site / "sitecustomize.py").write_text("import sys\nsys.modules['torch'] = None\n")
    lean = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, (str(site), os.environ.get("PYTHONPATH"))))}

    def row(what: str, *arguments: object, target: str = "") -> Row:
        return Row(f"{what}, without torch", f"{_seconds(*arguments, env=lean):.2f} s", target=target)

    hapt, tiny = _sittings(room.data, work / "hapt"), _stretches(room.data, "hapt", [1], work / "tiny", TINY)
    plain, full, small, eventful = (("--model", work / name) for name in ("plain", "full", "small", "eventful"))
    yield row("`train` on all of HAPT", "train", hapt, "--recipe=imu", *plain)
    yield row("`evaluate` on all of HAPT", "evaluate", hapt, *plain)
    yield Row("`train` on all of HAPT, with torch", f"{_seconds('train', hapt, '--recipe=imu', *full):.2f} s")
    yield Row("`evaluate` on all of HAPT, with that model", f"{_seconds('evaluate', hapt, *full):.2f} s")
    one = _stretches(room.data, "hapt", [1], work / "one", ["walking_upstairs"])
    yield row("`train` on three labels of one person", "train", tiny, "--recipe=imu", *small)
    yield row("`learn --model` of one label", "learn", "--from", one, "--force", *small, target="1 s")
    yield row("`predict` on one file", "predict", next(tiny.glob("*/*")), *small)
    events = [f"--event={label}" for label in TRANSITIONS]
    yield row("`train` on all of HAPT with two events", "train", hapt, "--recipe=imu", *events, *eventful)
    yield row("`predict --events` on all of HAPT", "predict", hapt, "--events", *eventful)
    wiar, gestures = data.lay_out(work / "wiar", takes := data.wiar(room.data)), ("--model", work / "gestures")
    yield row(f"`train` on {len(takes)} WiAR takes", "train", wiar, "--recipe=csi-gesture", *gestures)
    yield row("`predict` on them", "predict", wiar, *gestures)

    for name in ("dsads", "usc_had"):
        (window_s, (tested, *taught)), rate_hz = SETS[name], min(50, data.about(room.data, name)["rate_hz"])
        people, options = work / name, ("--domains", "--recipe=imu", f"--window={window_s}")
        for number, group in enumerate(taught):
            _stretches(room.data, name, group, people / str(number))
        exam = _stretches(room.data, name, tested, work / "exam", clip_s=window_s)
        model, clips = ("--model", work / f"affar-{name}"), len(list(exam.glob("*/*")))
        training = _seconds("train", people, *options, f"--rate={rate_hz}", "--method=affar", *model)
        cost = f"{training:.2f} s and {_seconds('predict', exam, *model):.2f} s"
        yield Row(f"One fold of AFFAR on {name}: `train` on two groups of people, and `predict` on {clips} clips", cost)
        _stretches(room.data, name, tested, people / "last")
        yield row("`evaluate --leave-one-out` on the three groups", "evaluate", people, "--leave-one-out", *options)
        for folder in (people, exam):
            shutil.rmtree(folder)
        yield from _recognizer(room.data, name, window_s, [person for group in taught for person in group])


def _seconds(*arguments: object, env: dict[str, str] | None = None) -> float:
    began = time.perf_counter()
    subprocess.run([rig.HARSTREAM, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL, env=env)
    return time.perf_counter() - began


def _recognizer(folder: Path, name: str, window_s: float, people: list[int]) -> Iterator[Row]:
    """In closed form, on a tenth of the clips and on all, so that a cost that grows too fast shows."""
    rate_hz = data.about(folder, name)["rate_hz"]
    found = [one for person in people for one in data.segments(folder, name, person) if one.label >= 0]
    pairs = [(clip, one.label) for one in found for clip in _clips(one.signal, round(window_s * rate_hz))]
    for clips, labels in (map(np.array, zip(*some, strict=True)) for some in (pairs[::10], pairs)):
        model = Recognizer("imu", data.channels_of(folder, name), rate_hz, window=window_s, method="closed-form")
        last, marks = labels == labels.max(), [time.perf_counter()]
        with warnings.catch_warnings(action="ignore"):  # The gate finds some of these activities alike.
            model.fit(clips[~last], labels[~last])
            marks.append(time.perf_counter())
            model.partial_fit(clips[last], labels[last], force=True)
            marks.append(time.perf_counter())
        model.predict(clips)
        costs = ", ".join(f"{seconds:.2f} s" for seconds in np.diff([*marks, time.perf_counter()]))
        yield Row(f"`Recognizer` on {len(clips)} clips of {name}: `fit`, `partial_fit` of one label, `predict`", costs)


def _clips(signal: np.ndarray, size: int) -> list[np.ndarray]:
    return [signal[start : start + size] for start in range(0, len(signal) - size + 1, size)]


def _table(folder: Path, name: str, signal: np.ndarray) -> bytes:
    times = np.arange(len(signal)) / data.about(folder, name)["rate_hz"]
    return data.as_csv(["time (s)", *data.channels_of(folder, name)], np.column_stack([times, signal]))


def _stretches(
    folder: Path, name: str, people: Iterable[int], out: Path, labels: Iterable[str] = (), clip_s: float = 0
) -> Path:
    """A file for each labelled stretch, or for each clip of it. No `labels` means all."""
    about, takes = data.about(folder, name), data.Takes()
    for _, label, signal in (one for person in people for one in data.segments(folder, name, person)):
        if label >= 0 and about["classes"][label] in (labels or about["classes"]):
            for part in _clips(signal, round(clip_s * about["rate_hz"])) if clip_s else [signal]:
                takes[about["classes"][label], len(takes)] = _table(folder, name, part)
    return data.lay_out(out, takes)


def _sittings(folder: Path, out: Path) -> Path:
    """Each of HAPT's recordings whole, beside a labels file."""
    names, rate_hz = map(data.about(folder, "hapt").get, ("classes", "rate_hz"))
    out.mkdir()
    for person in range(1, 31):
        for number, run in groupby(data.segments(folder, "hapt", person), lambda one: one.recording):
            _, labels, signals = zip(*run, strict=True)
            edges = np.cumsum([0, *map(len, signals)]) / rate_hz
            spans = [f"{edges[at]},{edges[at + 1]},{names[label]}" for at, label in enumerate(labels) if label >= 0]
            (out / f"{number}.csv").write_bytes(_table(folder, "hapt", np.concatenate(signals)))
            (out / f"{number}.labels.csv").write_text("\n".join(["start,end,label", *spans]))
    return out
