"""Every command that writes, with a fault at each of its file operations in turn."""

import os
import random
import shutil
from contextlib import closing, contextmanager, suppress
from itertools import count

import pytest
from msgspec.structs import replace

from harstream import HarstreamError, keys
from harstream.editing.result import Result
from harstream.protocol import requests
from harstream.store import disk
from harstream.store.archive import to_archive
from harstream.store.folder import ModelFolder
from harstream.store.writer import ModelWriter, Purge
from store.folders import change, contents, leftovers, lesson, shrunk
from store.simulated_disk import Killed, SimulatedDisk, full, restore

COMMANDS = ("train", "learn", "adapt", "rename", "rollback", "import", "forget")
KEEP = 3  # So that most of them also prune.
FORGOTTEN = "stirring"

pytestmark = pytest.mark.no_cover  # Tracing doubles the time of these sweeps.


@pytest.fixture(scope="module")
def history(trained, tmp_path_factory):
    """What each command really asks of the store, in the order of `COMMANDS`."""
    folder = shutil.copytree(trained, tmp_path_factory.mktemp("history") / "model")
    results = [Result(bundle=ModelFolder(folder).required().bundle)]
    for request in (
        lesson(FORGOTTEN, FORGOTTEN),
        lesson("walking", "walking", requests.Adapt),
        [requests.Rename(label="running", to="jogging")],
        [requests.Rollback()],
    ):
        results.append(change(folder, *request, keep=KEEP))
    results.append(change(folder, requests.Import(), to_archive(results[3].bundle)))
    results.append(change(folder, requests.Forget(label=FORGOTTEN)))
    purge = results[-1].purge
    assert len(purge.rewritten) > 1
    results[-1] = replace(results[-1], purge=Purge({n: shrunk(one) for n, one in purge.rewritten.items()}))
    return [replace(result, bundle=shrunk(result.bundle)) for result in results]


class Scene:
    """A folder just before one command, and the two states in which it may be found afterwards."""

    def __init__(self, earlier, result, scratch):
        self.result, self._scratch, self._copies = result, scratch, count()
        self._start = scratch / "start"
        self._start.mkdir()
        for one in earlier:
            self.store(self._start, one)
        self.old = self.state(self.copy())
        finished = self.copy()
        self.store(finished, result)
        self.new = self.state(finished)
        assert self.old != self.new

    def copy(self):
        return shutil.copytree(self._start, self.spare())

    def spare(self):
        return self._scratch / str(next(self._copies))

    @staticmethod
    def store(root, result, on_current=lambda _: None):
        with closing(ModelWriter(root / "state/model", KEEP)) as writer:
            result.store(writer, on_current)

    @staticmethod
    def state(root):
        """As a reader finds it. A writer must then find the same, and leave nothing lying around."""
        reader = ModelFolder(root / "state/model")
        found = reader.current(), {number: reader.load(number) for number in reader.index().versions}
        with closing(ModelWriter(reader.path)) as writer:
            assert (writer.current(), leftovers(writer)) == (found[0], [])
        return found

    def check_new(self, root):
        assert self.state(root) == self.new
        if self.result.purge:
            assert not [name for name, content in contents(root).items() if FORGOTTEN.encode() in content]

    def faults(self, error, *, for_good):
        """A fresh copy for each step of the command, on a disk that fails there."""
        with SimulatedDisk(root := self.copy()).attached() as counted:
            self.store(root, self.result)
        assert counted.steps > 5
        for step in range(1, counted.steps + 1):
            yield self._failing(step, error, for_good)

    @contextmanager
    def _failing(self, step, error, for_good):
        with SimulatedDisk(self.copy()).attached() as simulated:
            simulated.fail(step, error, for_good=for_good)
            yield simulated


@pytest.fixture(params=COMMANDS)
def scene(request, history, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # The simulated disk keeps its own account.
    place = COMMANDS.index(request.param)
    return Scene(history[:place], history[place], tmp_path)


def power_cuts(simulated, chance):
    """Nothing unsynced survives; names do but bytes do not; everything does, as after a kill; and mixtures."""
    fates = [(bool, bool), (lambda: True, bool), (lambda: True, lambda: True)]
    fates += [(lambda: chance.random() < 0.5,) * 2] * 3
    return {simulated.after_power_cut(*fate) for fate in fates}


def test_a_power_cut_at_any_step_leaves_the_old_version_or_the_new(scene):
    chance, during = random.Random(0), set()
    with SimulatedDisk(scene.copy()).attached() as simulated:
        simulated.before_step = lambda: during.update(power_cuts(simulated, chance))
        scene.store(simulated.root, scene.result)
        after = power_cuts(simulated, chance)
    states = [scene.state(restore(tree, scene.spare())) for tree in during]
    assert all(state in (scene.old, scene.new) for state in states)
    assert scene.old in states
    assert scene.new in states
    for tree in after:
        root = restore(tree, scene.spare())
        if scene.result.purge:  # Gone already, with no help from the next start.
            assert not any(FORGOTTEN.encode() in content for content in contents(root).values())
        scene.check_new(root)


def test_a_change_that_fails_at_any_step_says_why_and_is_undone(scene):
    failures = 0
    for fault in scene.faults(full(), for_good=False):
        swapped, error = [], None
        with fault as simulated:
            try:
                scene.store(simulated.root, scene.result, swapped.append)
            except HarstreamError as raised:
                error = raised
            durable = simulated.after_power_cut(bool, bool)
        if error:
            failures += 1
            assert (error.code, "No space left on device" in error.message) == ("storage", True)
        assert bool(error and "is forgotten, but" not in error.message) != bool(swapped)
        for root in (simulated.root, restore(durable, scene.spare())):
            assert scene.state(root) == (scene.new if swapped else scene.old)
    assert failures > 3


def test_a_disk_that_dies_at_any_step_never_gives_a_false_done(scene):
    for fault in scene.faults(full(), for_good=True):
        done = False
        with fault as simulated:
            with suppress(HarstreamError):
                scene.store(simulated.root, scene.result)
                done = True
            durable = simulated.after_power_cut(bool, bool)
        if done and scene.result.purge:
            assert not any(FORGOTTEN.encode() in content for content in contents(simulated.root).values())
        assert scene.state(restore(durable, scene.spare())) in ([scene.new] if done else [scene.old, scene.new])


def test_after_a_kill_at_any_step_the_next_change_survives_a_power_cut(scene, history):
    """The killed writer leaves folders that exist and were never synced."""
    for fault in scene.faults(Killed(), for_good=True):
        with fault as simulated:
            with pytest.raises(Killed):
                scene.store(simulated.root, scene.result)
            simulated.before_step = lambda: None
            assert scene.state(simulated.root) in (scene.old, scene.new)
            scene.store(simulated.root, history[0])
            durable = simulated.after_power_cut(bool, bool)
        stored, _ = scene.state(restore(durable, scene.spare()))
        assert (stored.bundle, stored.warning) == (history[0].bundle, None)


@pytest.mark.on_demand
def test_a_kill_at_any_step_and_then_a_power_cut_at_any_step_of_the_next_change(scene, history):
    chance, during = random.Random(0), set()
    for fault in scene.faults(Killed(), for_good=True):
        with fault as simulated:
            with pytest.raises(Killed):
                scene.store(simulated.root, scene.result)
            simulated.before_step = lambda simulated=simulated: during.update(power_cuts(simulated, chance))
            scene.store(simulated.root, history[0])
    possible = [stored and stored.bundle for stored, _ in (scene.old, scene.new)] + [history[0].bundle]
    for tree in during:
        stored, _ = scene.state(root := restore(tree, scene.spare()))
        assert (stored and stored.bundle) in possible
        assert not (stored and stored.warning)
        shutil.rmtree(root)
    print(len(during), "states")


@pytest.mark.parametrize("scene", ["forget"], indirect=True)
def test_an_index_that_is_lost_after_a_killed_forget_brings_no_label_back(scene):
    forgotten = 0
    for fault in scene.faults(Killed(), for_good=True):
        with fault as simulated, pytest.raises(Killed):
            scene.store(simulated.root, scene.result)
        folder = ModelFolder(simulated.root / "state/model")
        if folder.required().number == scene.new[0].number:
            forgotten += 1
            for index in simulated.root.rglob("index.json"):
                index.unlink()
            assert scene.state(simulated.root)[1] == scene.new[1]
    assert forgotten > 3


def test_a_power_cut_during_an_export_leaves_the_old_file_or_the_new(tmp_path):
    (tmp_path / "model.zip").write_bytes(b"old")
    chance, during = random.Random(0), set()
    with SimulatedDisk(tmp_path).attached() as simulated:
        simulated.before_step = lambda: during.update(power_cuts(simulated, chance))
        disk.replace(tmp_path / "model.zip", b"the new one")
        assert {dict(tree)["model.zip"] for tree in power_cuts(simulated, chance)} == {b"the new one"}
    assert {dict(tree)["model.zip"] for tree in during} == {b"old", b"the new one"}


def test_after_a_power_cut_during_keys_the_command_can_be_repeated_or_has_worked(tmp_path):
    chance, during = random.Random(0), set()
    with SimulatedDisk(restore((), tmp_path / "live")).attached() as simulated:
        simulated.before_step = lambda: during.update(power_cuts(simulated, chance))
        keys.create(simulated.root / "keys", "laptop")
        assert len(power_cuts(simulated, chance)) == 1
    for number, tree in enumerate(during):
        folder = restore(tree, tmp_path / str(number)) / "keys"
        with suppress(HarstreamError):
            keys.create(folder, "laptop")
        assert keys.server_secret(folder)
        assert keys.AllowedClients(folder).callback("", keys.read(folder / "laptop.client.key").public.encode())
