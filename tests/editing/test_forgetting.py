"""After `forget`, no file holds the label and no kept version answers it."""

import shutil

import numpy as np
import pytest

from harness import KNOWN, harstream, write_recordings
from harstream import HarstreamError
from harstream.editing.forgetting import plan
from harstream.pipeline.inference import load_classifier
from harstream.protocol.requests import Adapt, Forget, Import, Rename, Rollback
from harstream.store.archive import to_archive
from harstream.store.bundle import GRAPH, MANIFEST
from harstream.store.folder import ModelFolder
from store.folders import change, contents, flip, lesson

SECRET = "Großmutter stürzt"


@pytest.fixture(scope="module")
def with_secret(trained, tmp_path_factory):
    folder = shutil.copytree(trained, tmp_path_factory.mktemp("secret") / "model")
    change(folder, *lesson(SECRET))
    change(folder, *lesson(SECRET, kind=Adapt))
    return folder


@pytest.fixture
def folder(with_secret, tmp_path):
    """Version 1 does not know the secret; 2 was taught it, and 3 adapted to it."""
    return shutil.copytree(with_secret, tmp_path / "model")


def labels_of(folder):
    return {number: manifest.metadata.labels for number, manifest in ModelFolder(folder).manifests().items()}


def traces(folder, label):
    """The label's name, and its own row of every array that has one for each label, as bytes."""
    version = ModelFolder(folder).required().bundle.version()
    place, count = version.metadata.labels.index(label), len(version.metadata.labels)
    arrays = [array for name, part in version.arrays.items() if name != "traits" for array in part.values()]
    rows = [array[place] for array in arrays if array.ndim == 2 and len(array) == count < array.shape[1]]
    memory = version.arrays.get("memory", {})
    rows += [row for array in memory.values() if array.ndim > 1 for row in array[memory["label"] == place]]
    found = [label.encode(), *(row.tobytes() for row in rows if len(np.unique(row)) > 4)]
    assert len(found) > 2
    assert all(holders(folder, [trace]) for trace in found)
    return found


def holders(folder, traces):
    return [name for name, content in contents(folder).items() if any(trace in content for trace in traces)]


def test_its_name_and_statistics_leave_every_file_and_every_version_stays(folder):
    secret, untouched = traces(folder, SECRET), contents(ModelFolder(folder).place(1))
    change(folder, Forget(label=SECRET.upper()), keep=3)
    assert not holders(folder, secret)
    assert labels_of(folder) == dict.fromkeys((1, 2, 3, 4), tuple(sorted(KNOWN)))
    assert contents(ModelFolder(folder).place(1)) == untouched
    for number in (1, 2, 3, 4):
        assert answers(change(folder, Rollback(version=number)).bundle) == len(KNOWN)


def answers(bundle):
    """How many labels a version gives a probability for."""
    metadata = bundle.manifest.metadata
    window = np.random.default_rng(0).standard_normal(
        (1, metadata.recipe.window_samples, len(metadata.channels)), np.float32
    )
    return np.isfinite(load_classifier(bundle).classify(window).probabilities).sum()


def test_a_label_of_a_version_that_was_rolled_back_survives(folder):
    change(folder, *lesson("stirring", "stirring"))
    change(folder, Rollback(version=2))
    change(folder, Forget(label=SECRET))
    assert change(folder, Rollback(version=4)).bundle.manifest.metadata.labels == (*sorted(KNOWN), "stirring")


def test_a_version_that_is_left_with_no_label_is_kept_and_answers_nothing(folder):
    for label in KNOWN[1:]:
        change(folder, Forget(label=label))
    assert plan(ModelFolder(folder), 5, KNOWN[0]).emptied == (1,)
    change(folder, Forget(label=KNOWN[0]))
    assert answers(change(folder, Rollback(version=1)).bundle) == 0


def test_only_the_damaged_versions_that_may_hold_it_are_deleted(folder):
    secret = traces(folder, SECRET)
    for number in (1, 2):
        flip(ModelFolder(folder).place(number, GRAPH))
    told = plan(ModelFolder(folder), 3, SECRET)
    assert (list(told.edits), told.deleted) == ([3], (2,))
    change(folder, Forget(label=SECRET))
    assert (list(labels_of(folder)), holders(folder, secret)) == ([1, 3, 4], [])


def test_a_backup_that_brings_it_back_says_so_and_it_can_be_forgotten_again(folder, tmp_path):
    secret, backup = traces(folder, SECRET), shutil.copytree(folder, tmp_path / "backup")
    change(folder, Forget(label=SECRET))
    shutil.copytree(backup, folder, dirs_exist_ok=True)
    assert all(map(ModelFolder(folder).is_sound, (1, 2, 3, 4)))
    assert "the label that version 4 forgot" in ModelFolder(folder).required().warning
    change(folder, Forget(label=SECRET))
    assert (list(labels_of(folder)), holders(folder, secret)) == ([1, 2, 3, 4, 5], [])


def test_it_is_found_under_its_earlier_names(folder):
    secret = traces(folder, SECRET)
    change(folder, Rename(label=SECRET, to="second name"))
    change(folder, Rename(label="second name", to="third name"))
    change(folder, Forget(label="third name"))
    assert not holders(folder, [*secret, b"second name", b"third name"])


def test_it_is_found_when_the_version_that_renamed_it_is_gone(folder):
    secret = traces(folder, SECRET)
    change(folder, Rename(label=SECRET, to="second name"))
    change(folder, *lesson("stirring", "stirring"))
    shutil.rmtree(ModelFolder(folder).place(4))
    assert holders(folder, secret[:1])
    change(folder, Forget(label="second name"))
    assert not holders(folder, secret)


def test_it_is_found_in_an_export_that_came_back_under_its_old_name(folder):
    secret, export = traces(folder, SECRET), to_archive(ModelFolder(folder).required().bundle)
    change(folder, Rename(label=SECRET, to="second name"))
    change(folder, Import(), export)
    change(folder, Forget(label=SECRET))
    assert not holders(folder, [*secret, b"second name"])


def test_it_is_found_when_only_versions_other_than_the_current_know_it(folder):
    secret = traces(folder, SECRET)
    change(folder, Rollback(version=1))
    change(folder, Forget(label=SECRET))
    assert not holders(folder, secret)


def test_a_damaged_version_that_might_hold_it_goes_too(folder):
    secret = traces(folder, SECRET)
    flip(ModelFolder(folder).place(3, MANIFEST), 0)
    change(folder, Rename(label="walking", to="strolling"))
    assert ModelFolder(folder).index().damaged == (3,)
    change(folder, Forget(label=SECRET))
    assert not holders(folder, secret)


def test_an_earlier_name_is_refused_with_the_present_one(folder):
    change(folder, Rename(label=SECRET, to="second name"))
    before = contents(folder)
    with pytest.raises(HarstreamError, match="'second name'; forget it by that name"):
        change(folder, Forget(label=SECRET))
    assert contents(folder) == before


def test_a_new_label_with_an_old_name_does_not_take_the_renamed_one_with_it(folder):
    change(folder, Rename(label=SECRET, to="second name"))
    change(folder, *lesson(SECRET, "stirring"))
    change(folder, Forget(label=SECRET))
    assert not holders(folder, [SECRET.encode()])
    assert ["second name" in labels for labels in labels_of(folder).values()] == [False] + [True] * 5


def test_its_replay_windows_leave_every_file(tmp_path):
    data, folder = write_recordings(tmp_path / "data", ["walking", "waving"], seconds=8), tmp_path / "model"
    harstream("train", data, "--recipe=imu", "--method=replay-ewc", "--model", folder)
    secret, rest = traces(folder, "waving"), traces(folder, "walking")
    assert "memory/000001" in holders(folder, secret)
    change(folder, Import(), to_archive(ModelFolder(folder).required().bundle, memory=True))
    change(folder, Forget(label="waving"))
    assert not holders(folder, secret)
    assert {"memory/000001", "memory/000002", "memory/000003"} <= set(holders(folder, rest))
