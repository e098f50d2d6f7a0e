"""Simulated datagrams of ready-made firmware. The encoders are plain, and share nothing with the decoders."""

import struct

import numpy as np

from adapters.formats.csi.simulated import channel

RUVIEW_VITALS = struct.pack("<I28x", 0xC5110002)


def band(seed=0, last=26):
    """CSI on the subcarriers from -last to last."""
    return channel(2 * last + 1, seed=seed).ravel()


def _buffer(csi, centred, size=64):
    bins = np.zeros(size, complex)
    bins[np.arange(len(csi)) - len(csi) // 2] = csi
    bins[0] = 0
    bins = np.roll(bins, size // 2 if centred else 0)
    return np.column_stack([bins.imag, bins.real]).round().astype(np.int8).tobytes()


def espectre(csi, sequence=0, *, chip=3, flags=b"\1"):
    return struct.pack("<HB", 0x4353, chip) + flags + struct.pack("<BH", sequence % 256, 64) + _buffer(csi, chip >= 5)


def ruview(csi, sequence=0, *, node=1, centred=False, size=64, fields=1, rssi=-50):
    values = _buffer(csi, centred, size) + b"\x15\xeb" * 64 * (fields - 1)
    return struct.pack("<IBBHIIbb2x", 0xC5110001, node, 1, len(values) // 2, 2437, sequence, rssi, -92) + values


def witmotion_wifi(motion, seconds, node="WT5500001234"):
    """`motion` is in g and degrees a second, and `seconds` counts from midnight."""
    whole, ms = divmod(round(1000 * seconds), 1000)
    clock = struct.pack("<6BH", 27, 1, 4, whole // 3600 % 24, whole // 60 % 60, whole % 60, ms)
    counts = np.round(np.array(motion) * 32768 / np.repeat([16, 2000], 3)).astype("<i2")
    return node.encode() + clock + counts.tobytes() + bytes(20) + b"\r\n"
