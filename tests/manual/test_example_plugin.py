"""The package in examples/plugin, installed by pip and used as the manual says. The wearer is simulated."""

import json
import os
import re
import socket
import struct
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest

from harness import KNOWN, PATIENCE_S, Daemon, eventually, harstream, write_recordings
from harstream.demo.wearer import Wearer
from models.rig import stored

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/how-it-works/extending.md").read_text()
RECIPE, CONFIG = re.findall(r"^```toml\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
QUICK = "[replay]\nfirst_steps = 5\n"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check", "--quiet"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "--target", folder, ROOT / "examples/plugin"], check=True
    )
    with (folder / "harstream_example/__init__.py").open("a") as file:  # Any process that imports it leaves a mark.
        file.write("import os, pathlib\npathlib.Path(os.environ['IMPORT_MARK']).touch()\n")
    return folder


@pytest.fixture(autouse=True)
def mark(site, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, (str(site), os.environ.get("PYTHONPATH")))))
    monkeypatch.setenv("IMPORT_MARK", str(tmp_path / "imported"))
    return tmp_path / "imported"


def counts(wearer, activity, seconds, per_g):
    rows = (wearer.signal(activity, seconds)[:, :4] * [1000, per_g, per_g, per_g]).round().astype(int)
    return b"".join(b"\xc0\xde" + struct.pack("<I3h", *row) for row in rows)


def test_a_daemon_reads_learns_and_publishes_through_plug_ins(tmp_path, tmp_path_factory):
    for seed, label in enumerate(KNOWN):
        (tmp_path / "data" / label).mkdir(parents=True)
        (tmp_path / "data" / label / "take.bin").write_bytes(counts(Wearer(seed), label, 30, 4096))
    (tmp_path / "mine.toml").write_text('extends = "imu"\nfeatures = "moments"\n[minimum]\nseconds = 25')
    harstream("train", "data", "--recipe=mine.toml", "--method=minimum", "--model=state/wrist", cwd=tmp_path)
    assert len(stored(tmp_path / "state/wrist").arrays["head"]["weights"]) == 6

    config, wearer = tomllib.loads(CONFIG), Wearer(9)
    journal, address = tmp_path / "events.jsonl", tmp_path_factory.mktemp("s") / "s"
    config["outputs"]["journal"]["path"] = journal
    config["streams"]["wrist"] |= {"source": f"unix:{address}", "model": tmp_path / "state/wrist"}
    with socket.create_server(str(address), family=socket.AF_UNIX) as server, Daemon(tmp_path, **config) as daemon:
        server.settimeout(PATIENCE_S)
        with server.accept()[0] as device:
            assert device.recv(100) == b"start\n"

            def show(activity):
                device.sendall(counts(wearer, activity, 0.5, 2048))
                time.sleep(0.005)

            eventually(lambda: b"walking" in journal.read_bytes(), while_doing=lambda: show("walking"))
            for seconds, state in ((15, "rejected"), (30, "done")):
                lesson = [("waving", counts(Wearer(5), "waving", seconds, 4096))]
                job = daemon.client.wait(daemon.client.learn(recordings=lesson))
                assert (job.state, job.report.method) == (state, "minimum")
                assert job.report.reasons == ([] if state == "done" else ["show waving for at least 25 s"])
            eventually(lambda: b"waving" in journal.read_bytes(), while_doing=lambda: show("waving"))
    events = [json.loads(line) for line in journal.read_text().splitlines()]
    assert [event["label"] for event in events if event["kind"] == "start"] == ["walking", "waving"]


@pytest.mark.parametrize(("network", "table"), [("mlp", "mlp"), ("harstream_example.encoder:Mlp", "Mlp")])
def test_an_encoder_trains_and_its_imported_model_never_imports_it(network, table, tmp_path, mark, sensor):
    recipe = RECIPE.replace('"mlp"', f'"{network}"').replace("[mlp]", f"[{table}]")
    (tmp_path / "mine.toml").write_text(recipe + QUICK)
    harstream("train", write_recordings(tmp_path / "data", KNOWN), "--recipe=mine.toml", "--model=model", cwd=tmp_path)
    assert len(stored(tmp_path / "model").arrays["head"]["weights"]) == 12 + 16
    mark.unlink()  # This fails unless training left the mark.

    harstream("export", tmp_path / "model.zip", "--model", tmp_path / "model")
    with Daemon(tmp_path, {"wrist": sensor.stream("wrist", format="text")}) as daemon:
        daemon.cli("import", tmp_path / "model.zip")
        assert daemon.teach(sensor, "waving").state == "done"
        assert daemon.windows(sensor, "waving", 10)[-1]["top"] == "waving"
    assert not mark.exists()
