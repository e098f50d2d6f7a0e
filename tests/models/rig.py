"""Simulated data, quick recipes, and the command line run in this process, which imports torch only once."""

import io
import json
import sys
import warnings
from contextlib import redirect_stderr, redirect_stdout
from unittest.mock import patch

import numpy as np

from harstream.cli import main
from harstream.demo.wearer import Wearer
from harstream.store.folder import ModelFolder
from harstream_models.classifier import Classifier
from harstream_models.recipe import load_recipe
from harstream_models.training.dataset import Lesson, Take
from harstream_models.windows import cut

CHANNELS = (*(f"acc_{axis} (m/s^2)" for axis in "xyz"), *(f"gyro_{axis} (rad/s)" for axis in "xyz"))
QUICK = """
[consense]
first_steps = 5
[replay]
first_steps = 16
steps = 12
fisher_windows = 4
[affar]
steps = 20
[cosmo]
unlabelled_steps = 15
steps = 16
"""


def cli(*arguments, status=0):
    """The objects that the command prints with --json or, if it is to fail, what it complains of."""
    out, errors = io.StringIO(), io.StringIO()
    with patch.object(sys, "argv", ["harstream", *map(str, arguments), "--json"]), redirect_stdout(out):
        try:
            with redirect_stderr(errors), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Cyclopts application invoked without tokens")
                main()
        except SystemExit as stop:
            assert (stop.code or 0) == status, errors.getvalue() + out.getvalue()
    return errors.getvalue() if status in (1, 2) else [json.loads(line) for line in out.getvalue().splitlines()]


def recipe_file(folder, extends="imu", network="attention", more=""):
    path = folder / f"quick-{network}.toml"
    path.write_text(f'extends = "{extends}"\nnetwork = "{network}"\n{QUICK}{more}', encoding="utf-8")
    return path


def quick_recipe(folder, **options):
    return load_recipe(str(recipe_file(folder, **options)))


def stored(model):
    return ModelFolder(model).required().bundle.version()


def tops(model, data):
    """For each label's folder, the best labels of its recordings."""
    found = {}
    for verdict in cli("predict", "--model", model, data):
        found.setdefault(verdict["file"].split("/")[-2], set()).add(verdict["top"])
    return found


def signal(activity, seconds, seed=0):
    return (Wearer(seed).signal(activity, seconds)[:, 1:] * np.repeat([9.80665, 1], 3)).astype(np.float32)


def lesson(activities, seconds=20, seed=0):
    takes = [Take(name, signal(name, seconds, 10 * seed + number), number) for number, name in enumerate(activities)]
    return Lesson(CHANNELS, takes)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


TONES = tuple(f"rx0_tx0_tone{tone} (dB)" for tone in range(12))


def verdicts(version, rows):
    return Classifier(version.metadata, version.graph, version.arrays["head"]).classify(
        cut(rows, version.metadata.recipe)
    )


def accuracy(version, exam):
    hits = [verdicts(version, t.signal).probabilities.argmax(1) == version.metadata.labels.index(t.label) for t in exam]
    return np.concatenate(hits).mean()


def simulated_csi(activity, seconds, seed):
    """Tones that swing with the wearer."""
    moves = signal(activity, seconds, seed)[:, 3:]
    noise = np.random.default_rng(seed).normal(0, 0.05, (len(moves), len(TONES)))
    return (moves @ np.random.default_rng(0).normal(0, 0.5, (3, len(TONES))) + noise).astype(np.float32)
