import numpy as np
import pytest

from adapters.imu.dialects import DIALECTS, GYRO, MOVEMENT, written
from harstream_adapters import read


@pytest.mark.parametrize("name", DIALECTS)
def test_each_dialect_gives_our_names_units_and_times(name, tmp_path):
    head, row, channels, clocked, settings = DIALECTS[name]
    (path := tmp_path / "take.txt").write_text(written(head, row), encoding="utf-8")
    recording = read(path, **settings)
    assert recording.channels == channels
    expected = np.roll(MOVEMENT, 3, axis=1) if channels[:3] == GYRO else MOVEMENT[:, : len(channels)]
    assert recording.values == pytest.approx(expected, abs=1e-4)
    assert (recording.time is not None) == clocked
    assert not clocked or np.diff(recording.time) == pytest.approx(0.02, abs=1e-5)
    assert not recording.tally.damaged
