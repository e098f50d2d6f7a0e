"""The short form of `make bench ONLY=soak`."""

from benchmarks.soak import soak


def test_nothing_grows_across_clock_wraps_and_swaps(tmp_path_factory):
    warm, end, sensor_s, windows = soak(tmp_path_factory.mktemp("soak"), hours=3, swaps=4, probes=50)
    assert sensor_s > 2 * 2**32 / 1e6
    assert windows >= 2 * sensor_s - 8
    assert end.resident_mb < 1.1 * warm.resident_mb
    assert (end.descriptors, end.threads, end.files) == (warm.descriptors, warm.threads, warm.files)
    assert end.disk_kb < 1.02 * warm.disk_kb
