import msgspec
import numpy as np
import pytest

from adapters.formats.table.dialects import DIALECTS, GYRO, MOVEMENT, written
from adapters.simulated_streams import decode
from harstream_adapters import Reader, SourceSettings, read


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


@pytest.mark.parametrize("name", DIALECTS)
def test_line_by_line_gives_the_same_samples(name):
    head, row, _, _, settings = DIALECTS[name]
    content, settings = written(head, row).encode(), msgspec.convert(settings, SourceSettings)
    assert decode(Reader(settings), content.splitlines(keepends=True)) == decode(Reader(settings), [content])


def test_names_in_another_order_keep_their_values():
    lines = b"ax:1 ay:2 az:3\n" * 3 + b"az:3 ax:1 ay:2\nax:   1 ay:2.0 az:3e0\n"
    assert [values for _, values, *_ in decode(Reader(SourceSettings()), [lines])] == [[1, 2, 3]] * 5
