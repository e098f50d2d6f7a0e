import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from harness import toml
from harstream.errors import HarstreamError
from harstream.store.bundle import pack
from harstream.store.folder import ModelFolder
from harstream.store.writer import writing
from history.rig import command
from store.folders import contents
from store.simulated_disk import full

FIXTURES = Path(__file__).parents[1] / "fixtures"
SECRET = "a-sensors-own-token"


def config_text(**more):
    streams = {"wrist": {"source": "http:127.0.0.1:1", "token": SECRET}}
    return toml({"state_dir": "state", "endpoints": {"control": "ipc://none"}, "streams": streams} | more)


@pytest.fixture
def box(tmp_path):
    """Its configuration. Its backup is b.zip, beside its folder."""
    shutil.copytree(FIXTURES / "model2-recording1/model", tmp_path / "box/state/wrist")
    shutil.copy(FIXTURES / "history1/history.sqlite", tmp_path / "box/state")
    (tmp_path / "box/state/web-token").write_text("the-pages-token")
    (config := tmp_path / "box/harstream.toml").write_text(config_text())
    command("backup", tmp_path / "b.zip", "--config", config)
    return config


def altered(file, changes):
    with zipfile.ZipFile(file) as old:
        members = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        for name, content in (members | changes(members)).items():
            new.writestr(name, content)
    return file


def listing(**changes):
    def change(members):
        listed = json.loads(members["backup.json"])
        listed["format"] = changes.pop("format", 1)
        listed["models"][0] |= changes
        return {"backup.json": json.dumps(listed)}

    return change


def test_a_new_box_becomes_the_old_one(box, tmp_path, capsys):
    backup, new = tmp_path / "b.zip", tmp_path / "new"
    assert backup.stat().st_mode & 0o777 == 0o600
    assert b"the-pages-token" not in backup.read_bytes()
    altered(backup, lambda _: {"../escape": b"", str(tmp_path / "escape"): b""})
    command("restore", backup, "--config", new / "harstream.toml", "--trust")
    assert (new / "harstream.toml").read_text() == box.read_text()
    before, after = (ModelFolder(folder / "state/wrist") for folder in (box.parent, new))
    assert (after.index(), [after.load(n) for n in (1, 2, 3)]) == (before.index(), [before.load(n) for n in (1, 2, 3)])
    assert not [path for path in new.rglob("*") if path.stat().st_mode & 0o027 or "restoring" in path.name]
    assert not list(tmp_path.rglob("escape"))
    command("history", "--config", new / "harstream.toml")
    assert "散步" in capsys.readouterr().out


def test_restoring_twice_keeps_what_was_replaced(box, tmp_path):
    command("rename", "resting", "sitting", "--model", box.parent / "state/wrist")
    box.write_text(config_text(history={"keep_days": 3}))
    for _ in range(2):
        command("restore", tmp_path / "b.zip", "--config", box)
    assert [ModelFolder(path).index().current for path in sorted(box.parent.glob("state/wrist*"))] == [3, 4, 3]
    assert ["keep_days" in path.read_text() for path in sorted(box.parent.glob("harstream.toml*"))] == [False, True]


def test_a_restore_that_fails_at_any_move_changes_nothing(box, tmp_path, monkeypatch):
    box.write_text(config_text(history={"keep_days": 3}))
    before, rename = contents(box.parent), Path.rename
    for failing in range(7):
        calls = iter(range(100))

        def flaky(source, target, failing=failing, calls=calls):
            if next(calls) == failing:
                raise full()
            return rename(source, target)

        monkeypatch.setattr(Path, "rename", flaky)
        with pytest.raises(HarstreamError, match="changed nothing"):
            command("restore", tmp_path / "b.zip", "--config", box)
        assert contents(box.parent) == before


def cut_version(members):
    return {"models/0/2.zip": members["models/0/2.zip"][:-5000]}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (listing(name="../wrist"), "holds a /"),
        (listing(name=".."), "not valid"),
        (listing(name="web-token"), "no model"),
        (listing(versions=[3, 9]), "missing"),
        (listing(format=2), "upgrade"),
        (cut_version, "not a sound"),
        (lambda _: {"history.sqlite": b"SQLite format 3\0" * 500}, "history is damaged"),
        (lambda _: {"harstream.toml": b"#" * 2**21}, "at most"),
        (lambda _: {"harstream.toml": config_text(state_dir="../elsewhere")}, "keeps data in"),
        (lambda _: {"harstream.toml": config_text(streams={"wrist": {"model": "../../x"}})}, "keeps data in"),
    ],
)
def test_a_backup_from_elsewhere_is_refused_and_changes_nothing(box, tmp_path, changes, cause):
    backup = altered(tmp_path / "b.zip", changes)
    before = contents(tmp_path)
    with pytest.raises(HarstreamError, match=cause):
        command("restore", backup, "--config", box, "--trust")
    assert contents(tmp_path) == before


def test_a_model_from_elsewhere_is_tried_as_an_import_is(box, tmp_path):
    folder = ModelFolder(box.parent / "state/wrist")
    bundle = folder.load(3)
    shutil.rmtree(folder.path)
    with writing(folder.path) as writer:
        writer.commit(pack(replace(bundle.stored(), graph=b"no graph"), bundle.manifest))
    command("backup", tmp_path / "b.zip", "--config", box)
    with pytest.raises(HarstreamError, match="refused"):
        command("restore", tmp_path / "b.zip", "--config", tmp_path / "new/harstream.toml")
    assert not contents(tmp_path / "new")


def test_a_backup_of_a_damaged_box_saves_the_rest_and_spares_the_sound_backup(box, tmp_path, capsys):
    (box.parent / "state/wrist/versions/000001/graph.onnx").write_bytes(b"worn")
    (box.parent / "state/history.sqlite").write_bytes(b"worn" * 100)
    with pytest.raises(HarstreamError, match="is kept"):
        command("backup", tmp_path / "b.zip", "--config", box)
    capsys.readouterr()
    command("backup", tmp_path / "c.zip", "--config", box, "--json")
    saved = json.loads(capsys.readouterr().out)
    assert (saved["models"], len(saved["left_out"])) == (["wrist"], 2)


def test_a_folder_in_use_and_another_file_are_left_alone(box, tmp_path):
    with writing(box.parent / "state/wrist"), pytest.raises(HarstreamError, match="in use"):
        command("restore", tmp_path / "b.zip", "--config", box)
    with pytest.raises(HarstreamError, match="not an earlier backup"):
        command("backup", box, "--config", box)


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("backup*.zip")), ids=lambda path: path.name)
def test_a_stored_backup_restores(fixture, tmp_path):
    command("restore", fixture, "--config", tmp_path / "harstream.toml", "--trust")
    assert ModelFolder(tmp_path / "state/wrist").required().number
