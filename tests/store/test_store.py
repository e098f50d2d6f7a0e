"""A model folder under damage, rivals and long use."""

import errno
import os
import shutil
import stat
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import msgspec
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from harstream import HarstreamError
from harstream.store import disk
from harstream.store.archive import from_archive, to_archive
from harstream.store.bundle import GRAPH, MANIFEST, MEMORY, SERVING, seal
from harstream.store.folder import ModelFolder
from harstream.store.writer import ModelWriter, Purge, writing
from store.folders import contents, flip, leftovers, shrunk, with_files


@pytest.fixture(scope="module")
def bundle(trained):
    return shrunk(ModelFolder(trained).required().bundle)


@pytest.fixture
def folder(tmp_path, bundle, monkeypatch):
    """Versions 1 to 3."""
    monkeypatch.setattr(os, "fsync", lambda _: None)
    commit(tmp_path / "model", bundle, times=3)
    return ModelFolder(tmp_path / "model")


def commit(path, bundle, times=1, keep=None):
    with closing(ModelWriter(path, keep)) as writer:
        return [writer.commit(bundle) for _ in range(times)][-1]


HARM = {
    "flipped": flip,
    "cut": lambda path: os.truncate(path, path.stat().st_size // 2),
    "emptied": lambda path: os.truncate(path, 0),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "deleted": Path.unlink,
}


@pytest.mark.parametrize("harm", HARM)
@pytest.mark.parametrize("name", [MANIFEST, *SERVING])
def test_a_damaged_current_version_gives_way_loudly_and_is_never_overwritten(folder, bundle, name, harm):
    HARM[harm](folder.place(3, name))
    wreck, stored = contents(folder.place(3)), folder.required()
    assert stored.number == 2
    assert all(words in stored.warning for words in ("version 3", name, "using version 2"))
    assert commit(folder.path, bundle, times=4, keep=2) == 7
    assert contents(folder.place(3)) == wreck
    assert [(row.version, row.damaged) for row in folder.summaries(7)] == [(3, True), (6, False), (7, False)]


@pytest.mark.parametrize(("file", "stride"), [("index.json", 1), ("versions/000003/manifest.json", 10)])
def test_no_flipped_bit_in_the_index_or_a_manifest_goes_unnoticed(folder, file, stride):
    for at in range(0, len((folder.path / file).read_bytes().rstrip()), stride):
        flip(folder.path / file, at)
        assert folder.required().warning, at
        flip(folder.path / file, at)


def test_a_file_that_the_medium_cannot_read_is_damage_but_a_lack_of_descriptors_is_not(folder):
    def reading(code, real=Path.read_bytes):
        def read_bytes(path):
            if path == folder.place(3, GRAPH):
                raise OSError(code, os.strerror(code))
            return real(path)

        return mock.patch.object(Path, "read_bytes", read_bytes)

    with reading(errno.EIO):
        assert "Input/output error; using version 2" in folder.required().warning
    with reading(errno.EMFILE), pytest.raises(OSError, match="Too many open files"):
        folder.required()


def test_replay_memory_may_be_deleted_but_not_damaged(folder):
    flip(folder.place(3, MEMORY))
    assert folder.required().number == 2
    shutil.rmtree(folder.path / "memory")
    assert (folder.required().number, folder.required().warning) == (3, None)


@pytest.mark.parametrize("harm", HARM)
def test_a_lost_index_is_rebuilt_loudly_and_costs_no_version(folder, bundle, harm):
    HARM[harm](folder.path / "index.json")
    assert "index.json is missing or damaged; using version 3" in folder.required().warning
    commit(folder.path, bundle)
    assert (folder.index().versions, folder.required().warning) == ((1, 2, 3, 4), None)


def test_with_no_sound_version_the_folder_is_refused_and_not_taken_for_empty(folder):
    for number in (1, 2, 3):
        flip(folder.place(number, GRAPH))
    with pytest.raises(HarstreamError, match="no other version is sound"):
        folder.current()


@pytest.mark.parametrize("file", ["index.json", "versions/000001/manifest.json", "versions/000003/manifest.json"])
def test_a_newer_format_is_refused_untouched(folder, file):
    (folder.path / file).write_bytes(b'{"format": 99, "laid out": "in some new way"}')
    (folder.path / "versions/.000004.draft").write_bytes(b"what this format would sweep away")
    before = contents(folder.path)
    with pytest.raises(HarstreamError, match=r"format 99, .* upgrade"):
        ModelWriter(folder.path)
    assert contents(folder.path) == before


def test_a_setting_from_a_later_release_is_not_taken_for_damage(folder, bundle):
    manifest = msgspec.to_builtins(bundle.manifest)
    manifest["card"]["recipe"]["novelty"] = 1
    folder.place(3, MANIFEST).write_bytes(seal(manifest))
    for opening in (folder.current, lambda: ModelWriter(folder.path)):
        with pytest.raises(HarstreamError, match=r"intact, .*`novelty`.* upgrade"):
            opening()


def test_a_second_writer_is_refused_by_any_path_while_readers_go_on(folder, tmp_path):
    (tmp_path / "link").symlink_to(folder.path)
    with closing(ModelWriter(folder.path)):
        for path in (folder.path, tmp_path / "link"):
            with pytest.raises(HarstreamError, match="in use"):
                ModelWriter(path)
        assert folder.required().number == 3
    ModelWriter(folder.path).close()


def test_a_reader_whose_version_is_pruned_under_it_takes_the_new_one(folder, bundle):
    load = folder.load

    def overtaken(number):
        if number == 3:
            commit(folder.path, bundle, times=2, keep=2)
        return load(number)

    folder.load = overtaken
    assert (folder.required().number, folder.required().warning) == (5, None)


def test_a_reader_whose_version_is_rewritten_under_it_sees_no_damage(folder, bundle):
    new, real = with_files(bundle, dict.fromkeys(bundle.files, b"rewritten")), Path.read_bytes
    waiting = [Purge({2: new})]

    def read_bytes(path):
        if path == folder.place(2, GRAPH) and waiting:
            with closing(ModelWriter(folder.path)) as writer:
                writer.commit(bundle, waiting.pop())
        return real(path)

    with mock.patch.object(Path, "read_bytes", read_bytes):
        assert folder.load(2) == new


@pytest.mark.parametrize("serving", [False, True])
def test_a_backup_copied_over_the_folder_costs_no_newer_version(folder, bundle, tmp_path, serving):
    backup = shutil.copytree(folder.path, tmp_path / "backup")
    commit(folder.path, bundle, times=2)
    with ExitStack() as stack:
        writer = serving and stack.enter_context(closing(ModelWriter(folder.path)))
        shutil.copytree(backup, folder.path, dirs_exist_ok=True)
        writer = writer or stack.enter_context(closing(ModelWriter(folder.path)))
        assert writer.required().number == 3
        assert "older than the versions 4, 5" in writer.required().warning
        assert [(row.version, row.damaged) for row in writer.summaries(5)] == [(n, False) for n in range(1, 6)]
        assert writer.commit(bundle) == 6
    assert (folder.stored_index().versions, folder.required().warning) == ((1, 2, 3, 4, 5, 6), None)


def test_a_version_that_a_crash_left_unpruned_is_not_taken_for_a_newer_one(folder, bundle, tmp_path):
    pruned = shutil.copytree(folder.place(1), tmp_path / "pruned")
    commit(folder.path, bundle, keep=2)
    shutil.copytree(pruned, folder.place(1))
    assert (folder.index().versions, folder.required().warning) == ((3, 4), None)
    ModelWriter(folder.path).close()
    assert not folder.place(1).exists()


@pytest.mark.parametrize("there", [".", "new/model"])
def test_a_first_version_that_cannot_be_stored_leaves_nothing_behind(tmp_path, bundle, there):
    def write(path, *more, real=disk.write):
        if path.name == GRAPH:
            raise OSError(errno.ENOSPC, "No space left on device")
        real(path, *more)

    with mock.patch.object(disk, "write", write), pytest.raises(HarstreamError), writing(tmp_path / there) as writer:
        writer.commit(bundle)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("names", [["take1.csv"], ["index.json"], ["versions/1/notes.txt", "memory/2024"]])
def test_a_folder_of_other_files_is_not_made_a_model(tmp_path, names):
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text('{"mine": true}')
    before = contents(tmp_path)
    with pytest.raises(HarstreamError, match="holds other files"):
        ModelWriter(tmp_path)
    assert contents(tmp_path) == before


def test_a_command_on_the_folder_prunes_no_more_than_the_daemon_would(folder, bundle):
    commit(folder.path, bundle, times=12, keep=16)
    commit(folder.path, bundle, times=2)
    assert folder.index().versions == tuple(range(2, 18))


def test_nothing_is_world_readable_whatever_the_umask(tmp_path, bundle):
    (tmp_path / ".export.draft").symlink_to(tmp_path / "elsewhere")
    before = os.umask(0)
    try:
        commit(tmp_path / "state/model", bundle)
        disk.replace(tmp_path / "export", b"a model")
    finally:
        os.umask(before)
    assert {stat.S_IMODE(path.lstat().st_mode) for path in tmp_path.rglob("*")} == {0o640, 0o750}
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_what_root_writes_belongs_to_the_service(tmp_path, bundle):
    os.chown(tmp_path, 990, 991)
    commit(tmp_path / "model", bundle)
    assert {(path.stat().st_uid, path.stat().st_gid) for path in tmp_path.rglob("*")} == {(990, 991)}


def test_an_export_leaves_the_memory_out_unless_asked_and_needs_no_clock(bundle):
    with mock.patch("time.time", return_value=0):
        assert set(from_archive(to_archive(bundle)).files) == set(SERVING)
        assert from_archive(to_archive(bundle, memory=True)).files == bundle.files


def test_any_run_of_changes_and_damage_agrees_with_a_plain_account(bundle, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)

    class Life(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.scratch = TemporaryDirectory()
            self.writer = ModelWriter(Path(self.scratch.name), keep=3)
            self.sound, self.wrecks, self.current, self.last = {}, {}, 0, 0

        def teardown(self):
            self.writer.close()
            self.scratch.cleanup()

        @rule(graph=st.binary(min_size=1), purging=st.booleans(), data=st.data())
        def commit(self, graph, purging, data):
            known = [*self.sound, *self.wrecks]
            purge = data.draw(st.sets(st.sampled_from(known))) if purging and known else ()
            new = with_files(bundle, bundle.files | {GRAPH: graph})
            rewritten = {n: new for n in self.sound if purging and n not in purge and data.draw(st.booleans())}
            number = self.writer.commit(new, Purge(rewritten, tuple(purge)) if purging else None)
            assert number > self.last
            others = sorted((n for n in self.sound if n not in purge and n != self.current), reverse=True)
            kept = [n for n in (self.current, *others) if n in self.sound and n not in purge][: None if purging else 2]
            self.sound = {n: rewritten.get(n, self.sound[n]) for n in kept} | {number: new}
            self.wrecks = {n: wreck for n, wreck in self.wrecks.items() if n not in purge}
            self.current = self.last = number

        @precondition(lambda self: self.sound)
        @rule(data=st.data())
        def roll_back(self, data):
            self.current = self.writer.point_at(data.draw(st.sampled_from(sorted(self.sound))))

        @precondition(lambda self: len(self.sound) > 1 and self.current in self.sound)
        @rule(name=st.sampled_from([MANIFEST, *SERVING]), harm=st.sampled_from(list(HARM)))
        def damage(self, name, harm):
            HARM[harm](self.writer.place(self.current, name))
            self.wrecks[self.current] = contents(self.writer.place(self.current))
            del self.sound[self.current]

        @rule()
        def restart(self):
            self.writer.close()
            self.writer = ModelWriter(self.writer.path, keep=3)

        @invariant()
        def agrees(self):
            assert set(self.writer.manifests()) == {*self.sound, *self.wrecks}
            assert {number: self.writer.load(number) for number in self.sound} == self.sound
            assert {number: contents(self.writer.place(number)) for number in self.wrecks} == self.wrecks
            assert not leftovers(self.writer)
            if stored := self.writer.current():
                damaged = self.current in self.wrecks
                assert (stored.number, bool(stored.warning)) == (max(self.sound) if damaged else self.current, damaged)

    run_state_machine_as_test(Life, settings=settings(max_examples=20, stateful_step_count=25))


def test_a_writer_locks_a_folder_that_has_replaced_its_own_before_changing_it(folder, bundle, tmp_path):
    with closing(ModelWriter(folder.path)) as writer:
        shutil.copytree(folder.path.rename(tmp_path / "old"), folder.path)
        with closing(ModelWriter(folder.path)), pytest.raises(HarstreamError, match="in use"):
            writer.commit(bundle)
        assert writer.commit(bundle) == 4
        with pytest.raises(HarstreamError, match="in use"):
            ModelWriter(folder.path)


def test_an_older_manifest_that_cannot_be_opened_does_not_stop_the_current_version(folder):
    (manifest := folder.place(1, MANIFEST)).unlink()
    manifest.symlink_to(manifest)
    assert folder.required().number == 3
