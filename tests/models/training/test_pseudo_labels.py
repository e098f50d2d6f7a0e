from dataclasses import replace

import numpy as np
import pytest

from harness import KNOWN, write_recordings
from harstream_models import methods, teaching
from harstream_models.training.dataset import Lesson, Take
from models.movements import with_table
from models.rig import CHANNELS, accuracy, cli, lesson, quick_recipe, signal, verdicts


def walk(pace, force, seconds, seed):
    rows = signal("walking", seconds * pace, seed)
    rows = rows[(np.arange(int(50 * seconds) - 1) * pace).astype(int)]
    return (rows.mean(0) + force * (rows - rows.mean(0))).astype(np.float32)


@pytest.mark.parametrize("method", methods.COMMANDS["train"])
def test_every_method_learns_from_unlabelled_data_what_the_labels_do_not_show(method, tmp_path):
    """Labels show two paces at one force each, and force alone tells them apart. Then the forces spread."""
    paces, forces = {"slow": 1.0, "brisk": 1.25}, np.geomspace(0.7, 1.5, 12)
    few = [Take("slow", walk(1.0, 0.9, 4, 0), 0, "anna"), Take("brisk", walk(1.25, 1.1, 4, 1), 1, "ben")]
    spare = [walk(pace, force, 22, 2 + n) for n, force in enumerate(forces) for pace in paces.values()]
    exam = [Take(name, walk(pace, force, 10, 50), 0) for force in forces for name, pace in paces.items()]
    recipes = (with_table(quick_recipe(tmp_path), "cosmo", guessing_rounds=rounds) for rounds in (0, 4))
    without, helped = (
        accuracy(teaching.train(Lesson(CHANNELS, few, spare), recipe, method=method).model, exam) for recipe in recipes
    )
    assert helped > without + 0.1, (without, helped)


@pytest.mark.parametrize("method", ["closed-form", "cosmo"])
def test_activities_that_only_the_unlabelled_data_shows_stay_unknown(method, tmp_path):
    shown = replace(lesson(KNOWN, 10), unlabelled=[signal(name, 40, 7) for name in (*KNOWN, "waving", "stirring")])
    outcome = teaching.train(shown, quick_recipe(tmp_path), method=method)
    assert "90 of 150 unlabelled windows were model-labelled and learned from." in outcome.report.notes
    assert verdicts(outcome.model, signal("walking", 10, 9)).known.all()
    assert not verdicts(outcome.model, signal("waving", 10, 9)).known.any()


def test_the_command_line_gives_unlabelled_recordings_to_the_method_asked_for(tmp_path):
    data, spare = write_recordings(tmp_path / "data", KNOWN, 10), write_recordings(tmp_path / "spare", KNOWN, seed=1)
    [job] = cli(
        "train", data, "--recipe=imu", "--method=closed-form", "--unlabelled", spare, "--model", tmp_path / "model"
    )
    assert job["report"]["method"] == "closed-form" and "model-labelled" in job["report"]["notes"][0]
