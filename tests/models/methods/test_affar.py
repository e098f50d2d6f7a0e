"""AFFAR, judged by its encoder's outputs. The fixed features alone already tell these simulated labels apart."""

from functools import cache

import numpy as np
import pytest

from harness import KNOWN, write_recordings
from harstream_models import teaching
from harstream_models.encoders.branches import OUTPUTS
from harstream_models.recipe import load_recipe
from harstream_models.training.dataset import Lesson, Take
from models.movements import learned, separation, turned, with_table
from models.rig import CHANNELS, cli, signal

WORN = {"anna": (0, 0, 0), "ben": (0, 50, 0), "cleo": (0, 0, -50)}  # How each wears the sensor, in degrees.


@cache
def trained_with(**settings):
    takes = [
        Take(name, turned(signal(name, 10, seed), degrees), seed, person)
        for seed, (person, degrees) in enumerate(WORN.items())
        for name in KNOWN
    ]
    return teaching.train(
        Lesson(CHANNELS, takes), with_table(load_recipe("imu"), "affar", **{"steps": 80} | settings), method="affar"
    )


def outputs(outcome):
    """[person, label, window, output], for recordings that were not trained on."""
    return np.array(
        [
            [learned(outcome.model, turned(signal(name, 10, 9), degrees), OUTPUTS) for name in KNOWN]
            for degrees in WORN.values()
        ]
    )


def test_training_separates_the_labels_whoever_wears_the_sensor():
    def apart(outcome):
        return separation([np.concatenate(own) for own in outputs(outcome).swapaxes(0, 1)])

    assert apart(trained_with()) > 10 * apart(trained_with(steps=0))


@pytest.mark.parametrize(("alignment", "weight"), [("mmd", 0.5), ("coral", 50), ("adversarial", 0.5)])
def test_each_alignment_brings_peoples_outputs_together(alignment, weight):
    def between_people(outcome):
        """As a share of the variance between labels."""
        means = outputs(outcome).mean(2)
        return means.var(0).sum() / means.var(1).sum()

    aligned = trained_with(alignment=alignment, alignment_weight=weight)
    assert f"Trained 3 branches, aligned by {alignment}." in aligned.report.notes
    assert between_people(aligned) < 0.7 * between_people(trained_with(alignment_weight=0))


def test_evaluate_reports_each_domain(trained, tmp_path):
    write_recordings(tmp_path / "anna", KNOWN, seconds=6, seed=7)
    write_recordings(tmp_path / "ben", ["running"], seconds=6, seed=8)
    (tmp_path / "ben/running").rename(tmp_path / "ben/walking")
    [scores] = cli("evaluate", tmp_path, "--model", trained, "--domains")
    assert {name: own["top_accuracy"] for name, own in scores["domains"].items()} == {"anna": 1, "ben": 0}
