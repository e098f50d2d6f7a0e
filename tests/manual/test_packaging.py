"""The wheel, installed away from the checkout."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from harness import Daemon, recording

ROOT = Path(__file__).parents[2]


def run(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "hatchling", "build", "--target=wheel", "--directory", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_recipes_the_page_the_unit_and_the_types(wheel):
    assert set(zipfile.ZipFile(wheel).namelist()) >= {
        "harstream_models/recipes/csi.toml",
        "harstream/outputs/web/page/index.html",
        "harstream/systemd/harstream.service",
        *(f"harstream{part}/py.typed" for part in ("", "_adapters", "_models", "_common")),
    }


@pytest.mark.on_demand
def test_every_base_dependency_has_a_wheel_for_aarch64(wheel, tmp_path):
    platforms = [f"--platform=manylinux{age}_aarch64" for age in ("2014", "_2_26", "_2_27", "_2_28", "_2_34")]
    run(sys.executable, "-m", "pip", "download", "--only-binary=:all:", *platforms, "--dest", tmp_path, wheel)
    assert list(tmp_path.glob("onnxruntime*aarch64.whl"))


@pytest.mark.on_demand
def test_without_torch_it_serves_and_learns_and_with_torch_from_git_it_runs_the_demo(
    wheel, tmp_path, model, sensor, monkeypatch
):
    run(sys.executable, "-m", "venv", tmp_path / "box")
    pip, harstream = tmp_path / "box/bin/pip", tmp_path / "box/bin/harstream"
    run(pip, "install", wheel)
    assert "none missing" in run(harstream, "demo", cwd=tmp_path).stdout
    monkeypatch.setattr("harness.EXECUTABLE", str(harstream))
    with Daemon(tmp_path, {"wrist": sensor.stream(model)}) as daemon:
        assert daemon.teach(sensor, "waving").report.method == "closed-form"
        assert daemon.client.wait(daemon.client.adapt(recordings=[("walking", recording("walking"))])).version == 3
        assert daemon.windows(sensor, "waving", 10)[-1]["label"] == "waving"
    run(pip, "uninstall", "--yes", "harstream")
    run(pip, "install", f"harstream[learn] @ git+file://localhost{ROOT}")
    assert "none missing" in run(harstream, "demo", cwd=tmp_path).stdout
