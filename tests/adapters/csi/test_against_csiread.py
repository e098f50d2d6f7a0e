"""Every decoded value equals csiread's, on the real captures that it can read."""

import importlib.util
import json
import subprocess
import sys

import numpy as np
import pytest

from harstream_adapters import formats
from harstream_adapters.csi import stack
from harstream_adapters.settings import SourceSettings

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("csiread"), reason="csiread is not installed")

# In a process of its own, because csiread crashes on some files.
READ = """
import json, sys, csiread, numpy
path, kind, arguments, out = json.loads(sys.argv[1])
reader = getattr(csiread, kind)(path, *arguments, if_report=False)
reader.read()
numpy.save(out, reader.raw["CSI"]["CSI"] if kind == "Picoscenes" else reader.csi)
"""
CAPTURES = {
    "intel5300/changing_ntx.dat": ("Intel", [3, 3]),
    "intel5300/ap_3x2.dat": ("Intel", [3, 2]),
    "intel5300/monitor_0xc1.dat": ("Intel", [3, 1]),
    "atheros/le_3x2.dat": ("Atheros", [3, 2]),
    "atheros/le_1x1_channel_hop.dat": ("Atheros", [1, 1]),
    "nexmon/43455c0_20mhz_old.pcap": ("Nexmon", ["43455c0", 20]),
    "nexmon/4339_80mhz_3streams.pcap": ("Nexmon", ["4339", 80]),
    "nexmon/4358_80mhz_2x2.pcap": ("Nexmon", ["4358", 80]),
    "nexmon/4366c0_80mhz.pcap": ("Nexmon", ["4366c0", 80]),
    "esp32/tool_no_header.csv": ("ESP32", []),
    "picoscenes/qca9300.csi": ("Picoscenes", [{"CSI": [56, 3, 1]}]),
    "picoscenes/iwl5300_a.csi": ("Picoscenes", [{"CSI": [30, 2, 2]}]),
    "picoscenes/usrp_n210.csi": ("Picoscenes", [{"CSI": [56, 1, 1]}]),
}


@pytest.mark.parametrize("name", CAPTURES)
def test_values_equal_csireads(name, shared_data, tmp_path):
    path, out = shared_data / "captures" / name, tmp_path / "csi.npy"
    subprocess.run([sys.executable, "-c", READ, json.dumps([str(path), *CAPTURES[name], str(out)])], check=True)
    decoder = formats.load(name.partition("/")[0]).Decoder(SourceSettings())
    ours = np.nan_to_num(stack(decoder.packets(path.read_bytes(), boundary=True)).csi)
    assert np.array_equal(ours, np.load(out).astype(np.complex64).reshape(ours.shape))
