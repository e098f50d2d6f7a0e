"""Teaching on a box that has no torch."""

import os
import subprocess
import sys

import pytest

from harness import KNOWN, Daemon, harstream, json_from, write_recordings
from models.rig import cli, stored, tops


@pytest.fixture
def without_torch(tmp_path, monkeypatch):
    """Every process that the test starts finds no torch."""
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text("import sys\nsys.modules['torch'] = None\n")
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)


def test_without_torch_a_model_is_trained_and_extended_and_later_gains_an_encoder(without_torch, tmp_path):
    data, spare = write_recordings(tmp_path / "data", KNOWN), write_recordings(tmp_path / "spare", KNOWN, seed=1)
    model = tmp_path / "model"
    assert (
        ".[learn]" in harstream("train", data, "--recipe=imu", "--method=supervised", "--model", model, status=2).stderr
    )
    [job] = json_from("train", data, "--recipe=imu", "--unlabelled", spare, "--model", model)
    assert job["report"]["method"] == "closed-form"
    assert "model-labelled" in job["report"]["notes"][0] and "torch is not installed" in job["report"]["notes"][1]
    json_from("learn", "--from", write_recordings(tmp_path / "second", ["waving"]), "--model", model)
    assert "network" not in stored(model).arrays

    cli(
        "learn", "--from", write_recordings(tmp_path / "third", ["stirring"]), "--model", model
    )  # This process has torch.
    labels = (*KNOWN, "waving", "stirring")
    assert "network" in stored(model).arrays
    assert tops(model, write_recordings(tmp_path / "exam", labels, 6, seed=2)) == {label: {label} for label in labels}


def test_without_torch_a_daemon_is_taught_from_nothing(without_torch, tmp_path, sensor):
    with Daemon(tmp_path, {"wrist": sensor.stream(tmp_path / "wrist") | {"recipe": "imu"}}) as daemon:
        for label in ("resting", "walking"):
            job = daemon.teach(sensor, label)
            assert (job.state, job.report.method) == ("done", "closed-form")
        assert daemon.windows(sensor, "resting", 6)[-1]["top"] == "resting"


def test_serving_and_later_closed_form_lessons_import_no_heavy_library():
    code = """
import sys
from harstream_models import classifier, teaching
teaching.prepare(teaching.ModelMetadata(recipe=None, channels=(), labels=(), method=""), "closed-form")
print({"torch", "onnx", "scipy", "importlib.metadata"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
