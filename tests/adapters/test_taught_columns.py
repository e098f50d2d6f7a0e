"""A model keeps its columns when a later simulated file or stream begins with a sensor at rest."""

import json

from harness import Daemon, eventually
from harstream.cli.program import app
from harstream.demo.wearer import HEADER, Wearer
from harstream.store.folder import ModelFolder


def recording(activity, *, gripping, seed=0):
    """With a grip sensor, which reads 0 at first unless the wearer is `gripping`, and a label column."""
    rows = Wearer(seed).lines(activity, 12).decode().splitlines()
    cells = (f"{row},{7 * n % 5 if gripping or n > 100 else 0},{activity}\n" for n, row in enumerate(rows))
    return f"{HEADER.decode().strip()},grip,kind\n{''.join(cells)}".encode()


def write(folder, activities, *, gripping):
    for seed, activity in enumerate(activities):
        (folder / activity).mkdir(parents=True)
        (folder / activity / "take.csv").write_bytes(recording(activity, gripping=gripping, seed=seed))
    return folder


def run(capsys, *arguments):
    capsys.readouterr()
    assert not app([*map(str, arguments), "--json"], exit_on_error=False)
    return json.loads(capsys.readouterr().out.splitlines()[-1])


def test_train_names_a_column_that_it_leaves_out_in_doubt(tmp_path, capsys):
    data = write(tmp_path / "data", ("resting", "walking"), gripping=False)
    for name, options in (("folders", ()), ("column", ("--label-column", "kind"))):
        job = run(capsys, "train", data, "--recipe=imu", "--method=closed-form", "--model", tmp_path / name, *options)
        assert any(note.startswith("grip may be a sensor") and "--signal" in note for note in job["report"]["notes"])


def test_files_and_a_stream_that_begin_at_rest_give_the_model_its_channels(tmp_path, capsys, sensor):
    model, first = tmp_path / "wrist", write(tmp_path / "first", ("resting", "walking"), gripping=True)
    later = write(tmp_path / "later", ("walking",), gripping=False)
    run(capsys, "train", first, "--recipe=imu", "--method=closed-form", "--model", model)
    assert ModelFolder(model).required().bundle.manifest.metadata.channels[-1] == "grip"
    assert run(capsys, "predict", "--model", model, later)["top"] == "walking"
    assert run(capsys, "adapt", "--from", later, "--label-column=kind", "--force", "--model", model)["version"] == 2
    with Daemon(tmp_path, {"wrist": {"source": f"udp:127.0.0.1:{sensor.port}", "model": model}}) as daemon:
        sensor.send((later / "walking" / "take.csv").read_bytes())
        assert eventually(lambda: daemon.heard("activity/wrist/"))[0]["top"] == "walking"
        options = "--method=closed-form", "--force", "--control", daemon.endpoints["control"]
        assert run(capsys, "learn", "--from", later, *options)["state"] == "done"
