"""Real dumps decode to the values that other readers agree on."""

import importlib
import json
from collections import Counter

import numpy as np
import pytest

from harstream_adapters.diagnostics.surveyor import Surveyor
from harstream_adapters.formats.csi.packets import stack
from harstream_adapters.settings import SourceSettings

FORMATS = ("intel5300", "atheros", "nexmon", "esp32", "feitcsi", "picoscenes")


def module(name):
    return importlib.import_module(f"harstream_adapters.formats.csi.{name}")


@pytest.fixture(params=FORMATS)
def captures(request, shared_data):
    """One tool's module, and its captures as (name, content, what is expected)."""
    folder = shared_data / "captures"
    expected = json.loads((folder / "expected.json").read_text())
    names = [name for name in expected if name.startswith(request.param) and expected[name]["packets"]]
    assert names
    return module(request.param), [(name, (folder / name).read_bytes(), expected[name]) for name in names]


def test_packets_have_the_expected_shapes_times_and_values(captures):
    tool, files = captures
    for name, content, expected in files:
        groups = tool.Decoder(SourceSettings()).packets(content, boundary=True)
        arrays = stack(groups)
        shapes = {(*map(int, shape.split("x")), 1, 1)[:3]: count for shape, count in expected["shapes"].items()}
        assert Counter(map(tuple, arrays.shape.tolist())) == shapes, name
        if expected["t_last"]:
            ticks = arrays.clock[[0, -1]] / groups[0].mode.device.tick_s
            assert ticks == pytest.approx([expected["t_first"], expected["t_last"]], rel=1e-15, abs=0.5), name
        if "mean_raw_amplitude" in expected:
            (surveyor := Surveyor()).add_packets(groups)
            amplitude = surveyor.report(SourceSettings()).mean_raw_amplitude
            assert amplitude == pytest.approx(expected["mean_raw_amplitude"], rel=1e-4), name
        for value in expected.get("values", []):
            found = arrays.csi[value["packet"]][(*value["index"], 0, 0)[:3]]
            assert found == pytest.approx(complex(value["re"], value["im"])), name


def test_only_the_right_format_claims_a_capture(captures):
    tool, files = captures
    for name, content, _ in files:
        assert [module(other) for other in FORMATS if module(other).recognises(content[:65536])] == [tool], name


def test_most_of_the_followed_senders_packets_become_a_signal_without_junk_subcarriers(captures):
    tool, files = captures
    for name, content, _ in files:
        decoder = tool.Decoder(SourceSettings())
        runs = decoder.feed(content) + decoder.finish()
        [channels] = {rows.channels for rows in runs}
        values = np.concatenate([rows.values for rows in runs])
        subcarriers = np.median(values[:, [channel.endswith("(dB)") for channel in channels]], axis=0)
        assert np.isfinite(values).all(), name
        assert subcarriers.max() < 10, name
        assert np.mean(subcarriers < -29) < 0.02, name
        assert len(values) >= decoder.stats.senders.get(decoder.stats.following, decoder.stats.packets) / 2, name


def test_lines_that_the_vendors_tool_rejected_give_no_packet(shared_data):
    decoder = module("esp32").Decoder(SourceSettings())
    content = (shared_data / "captures/esp32/espcsi_rejected_lines.txt").read_bytes()
    assert decoder.packets(content, boundary=True) == []
    assert decoder.stats.dropped["damaged"] >= 46
