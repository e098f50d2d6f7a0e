"""The history follows a model folder's versions and labels."""

import shutil
from contextlib import suppress
from itertools import count

from harstream.history.models import leave_link
from harstream.store.folder import ModelFolder
from history.rig import command, from_file
from store.folders import change, leftovers, lesson
from store.simulated_disk import Killed, SimulatedDisk


def test_it_follows_a_model_that_is_changed_with_no_daemon(make_box, model, tmp_path):
    (state := tmp_path / "state").mkdir()
    box = make_box(state, model=model)
    for _ in range(300):
        box.episode("walking", 2)
        box.episode("resting", 1)
    box.stop()

    def seconds():
        return {one.label: one.seconds for one in from_file(box.path, summary=True).totals if one.label}

    command("rename", "walking", "散步", "--model", model)
    assert seconds() == {"散步": 600, "resting": 300}
    command("rollback", "--model", model)
    assert seconds() == {"walking": 600, "resting": 300}
    command("forget", "walking", "--model", shutil.copytree(model, tmp_path / "copy/wrist"))
    assert "walking" in seconds()
    for copy in ("history.sqlite.damaged", ".history.sqlite.restoring"):
        shutil.copy(box.path, state / copy)
    command("forget", "walking", "--model", model)
    assert (seconds(), box.traces("walking"), box.traces("散步")) == ({"resting": 300}, [], [])
    changes = [(one.state, one.version) for one in from_file(box.path, until=4e9).entries if one.kind == "model"]
    assert sorted(changes) == [("forget", 3), ("rename", 2), ("rollback", 1), ("train", 1)]


def test_after_a_kill_at_any_step_of_the_link_a_forget_still_finds_the_history(make_box, model, tmp_path):
    for step in count(1):
        (state := tmp_path / f"state {step}").mkdir()
        folder = shutil.copytree(model, tmp_path / f"models {step}/wrist")
        with SimulatedDisk(folder).attached() as simulated, suppress(Killed):
            simulated.fail(step, Killed(), for_good=True)
            leave_link(state / "history.sqlite", folder)
        assert leftovers(ModelFolder(folder)) == []
        box = make_box(state, model=folder)
        box.episode("walking", 2)
        box.stop()
        assert box.traces("walking")
        command("forget", "walking", "--model", folder)
        assert box.traces("walking") == []
        if simulated.steps < step:
            break
    assert step > 3


def test_two_labels_that_have_had_one_name_keep_their_own_pasts(make_box, model):
    def seconds():
        return {one.label: one.seconds for one in from_file(box.path, summary=True).totals if one.label}

    change(model, *lesson("waving"))
    box = make_box(model=model)
    box.episode("waving", 5)
    box.episode("walking", 100)
    box.stop()
    command("rollback", "--model", model)
    command("rename", "walking", "waving", "--model", model)
    assert seconds() == {"waving": 100, "waving (earlier)": 5}
    command("rollback", 2, "--model", model)
    assert seconds() == {"walking": 100, "waving": 5}
