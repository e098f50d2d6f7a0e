"""Every decoded value equals csiread's, on the real captures that it can read."""

import importlib.util
import json
import subprocess
import sys

import numpy as np
import pytest

from harstream_adapters import formats
from harstream_adapters.formats.csi.packets import stack
from harstream_adapters.settings import SourceSettings

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("csiread"), reason="csiread is not installed")

# In a process of its own, because csiread crashes on some files.
READ = """
import json, sys, csiread, numpy
found = {}
for path, (kind, arguments) in json.loads(sys.argv[1]).items():
    reader = getattr(csiread, kind)(path, *arguments, if_report=False)
    reader.read()
    found[path] = reader.raw["CSI"]["CSI"] if kind == "Picoscenes" else reader.csi
numpy.savez(sys.argv[2], **found)
"""
CAPTURES = {
    "intel5300/changing_ntx.dat": ("Intel", [3, 3]),
    "intel5300/ap_3x2.dat": ("Intel", [3, 2]),
    "intel5300/monitor_0xc1.dat": ("Intel", [3, 1]),
    "atheros/le_3x2.dat": ("Atheros", [3, 2]),
    "nexmon/43455c0_20mhz_old.pcap": ("Nexmon", ["43455c0", 20]),
    "nexmon/4339_80mhz_3streams.pcap": ("Nexmon", ["4339", 80]),
    "nexmon/4358_80mhz_2x2.pcap": ("Nexmon", ["4358", 80]),
    "nexmon/4366c0_80mhz.pcap": ("Nexmon", ["4366c0", 80]),
    "esp32/tool_no_header.csv": ("ESP32", []),
    "picoscenes/qca9300.csi": ("Picoscenes", [{"CSI": [56, 3, 1]}]),
    "picoscenes/iwl5300_a.csi": ("Picoscenes", [{"CSI": [30, 2, 2]}]),
    "picoscenes/usrp_n210.csi": ("Picoscenes", [{"CSI": [56, 1, 1]}]),
}


@pytest.fixture(scope="module")
def theirs(shared_data, tmp_path_factory):
    out = tmp_path_factory.mktemp("csiread") / "csi.npz"
    subprocess.run([sys.executable, "-c", READ, json.dumps(CAPTURES), out], cwd=shared_data / "captures", check=True)
    return dict(np.load(out))


@pytest.mark.parametrize("name", CAPTURES)
def test_values_equal_csireads(name, shared_data, theirs):
    path = shared_data / "captures" / name
    decoder = formats.new_decoder(name.partition("/")[0], SourceSettings())
    ours = np.nan_to_num(stack(decoder.packets(path.read_bytes(), boundary=True)).csi)
    if name.startswith("atheros"):  # csiread takes the streams as the fastest axis; the tool's own reader does not.
        ours = ours.swapaxes(2, 3)
    assert np.array_equal(ours, theirs[name].astype(np.complex64).reshape(ours.shape))
