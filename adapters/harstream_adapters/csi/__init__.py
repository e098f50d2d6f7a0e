"""WiFi channel state information: one module for each tool's format, and what they share.

bytes -> framing -> a format's decoder -> CsiPackets -> steady (senders, antennas, gain) -> Rows
"""

from harstream_adapters.csi.decoder import CsiDecoder
from harstream_adapters.csi.packets import CsiArrays, CsiPackets, mean_raw_amplitude, stack
from harstream_adapters.csi.senders import parse_mac

__all__ = ["CsiArrays", "CsiDecoder", "CsiPackets", "mean_raw_amplitude", "parse_mac", "stack"]
