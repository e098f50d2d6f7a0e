import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

# Before numpy and torch load: tests run side by side, and thread pools would only fight.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
pytest.register_assert_rewrite("harness")

from harness import KNOWN, Daemon, Sensor, harstream, write_recordings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public recordings are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def trained(tmp_path_factory, worker_id):
    """A model folder that knows the simulated wearer's `KNOWN` activities. Trained once a run: do not change it."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder if worker_id == "master" else folder.parent
    with FileLock(folder / "trained.lock"):
        if not (folder / "trained").exists():
            harstream("train", write_recordings(folder / "known", KNOWN), "--recipe=imu", "--model", folder / "trained")
    return folder / "trained"


@pytest.fixture
def model(trained, tmp_path):
    """The test's own copy, in a folder named `wrist`."""
    return Path(shutil.copytree(trained, tmp_path / "wrist"))


@pytest.fixture
def sensor():
    return Sensor()


@pytest.fixture
def daemon(tmp_path, model, sensor):
    """A running daemon with one stream, `wrist`."""
    with Daemon(tmp_path, {"wrist": sensor.stream(model)}) as running:
        yield running
