"""A simulated stream in every format, for the conformance suite and as seeds for fuzzing."""

import json
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adapters import firmware
from adapters.formats.csi import simulated as csi
from adapters.formats.csi import tables
from harstream_adapters.formats.hsr import Encoder
from harstream_adapters.samples import Samples
from harstream_adapters.settings import SourceSettings

COUNT = 60
STEP_US = 10_000


@dataclass
class Stream:
    format: str
    encode: Callable[[int], bytes]  # The bytes of one sample, by its number.
    header: bytes = b""
    detected: bool = True

    @cached_property
    def records(self):
        return [self.encode(number) for number in range(COUNT)]

    @property
    def settings(self):
        return SourceSettings(format=None if self.detected else self.format)

    @property
    def content(self):
        return self.header + b"".join(self.records)


def _intel(n):
    rx, tx = (2 if n % 7 == 5 else 3), 1 + n // 4 % 3
    return csi.intel5300(csi.channel(30, rx, tx, seed=n), n * STEP_US, antennas=np.roll([0, 1, 2], n).tolist())


def _intel_monitor(n):
    return csi.intel5300_frame() + csi.intel5300(csi.channel(30, 3, seed=n), n * STEP_US)


def _atheros(n, order):
    record = csi.atheros(csi.channel(56, 2, 1 + n % 2, seed=n), n * STEP_US, order=order, frame_size=40 + n // 9)
    return record + csi.atheros(None, order=order) if n % 11 == 3 else record


def _nexmon(n, tones=64, **options):
    return csi.nexmon(csi.channel(tones, seed=n), **options)


def _pcap(n):
    foreign = csi.pcap_record(b"not CSI") if n % 13 == 4 else b""
    return foreign + csi.pcap_record(_nexmon(n), n * STEP_US, trailer=bytes(4) if n % 17 == 9 else b"")


def _esp32(n, tool, *sizes):
    line = csi.esp32(csi.channel(sizes[n // 3 % len(sizes)], seed=n), n * STEP_US, tool=tool)
    return b"\x1b[0;32mI (310) wifi: connected\x1b[0m\r\n" + line if n % 20 == 7 else line


def _ruview(n):
    record = firmware.ruview(firmware.band(n), n, centred=n % 5 == 2, fields=1 + n // 3 % 3)
    return record + firmware.RUVIEW_VITALS if n % 13 == 9 else record


def _picoscenes(n, tones, rx, **options):
    frame = csi.wifi_frame(size=30 + n % 4)
    return csi.picoscenes(csi.channel(tones, rx, 1 + n // 8 % 2, seed=n), n * STEP_US, frame=frame, **options)


def _motion(n):
    return np.random.default_rng(n).normal([0, 0, 9.8, 0, 0, 0], 3).round(3).tolist()


def _row(n, separator=",", end="\n"):
    return (separator.join(map(str, [n / 100, *_motion(n)])) + end).encode()


_NAMES = [f"{sensor}_{axis} ({unit})" for sensor, unit in (("acc", "m/s^2"), ("gyro", "rad/s")) for axis in "xyz"]
_HEADER = ",".join(["time (s)", *_NAMES]).encode()


def _named(n):
    return dict(zip(("ax", "ay", "az", "gx", "gy", "gz"), _motion(n), strict=True))


def _witmotion_serial(n):
    counts = [int(1000 * value) for value in _motion(n)]
    frames = [struct.pack("<BB4h", 0x55, kind, *counts[at : at + 3], 0) for kind, at in ((0x51, 0), (0x52, 3))]
    return b"".join(frame + bytes([sum(frame) % 256]) for frame in frames)


def _witmotion_bluetooth(n):
    return struct.pack("<BB9h", 0x55, 0x61, *(int(1000 * value) for value in _motion(n)), 0, 0, 0)


def _sensor_logger(n):
    values = dict(zip("xyz", _motion(n), strict=False))
    reading = {"name": "gyroscope", "time": 1_700_000_000 * 10**9 + n * STEP_US * 1000, "values": values}
    return json.dumps({"messageId": n, "sessionId": "s", "deviceId": "d", "payload": [reading]}).encode() + b"\n"


def _iq(n):
    return tables.pairs(csi.channel(30, seed=n, limit=9).ravel())


def _line(*cells):
    return f"{tables.joined(cells)}\n".encode()


def _recording(n):
    encoder = Encoder()
    samples = Samples(tuple(_NAMES), np.array([_motion(n)], np.float32), np.array([n / 100]))
    with_channels = encoder.encode(samples)
    return encoder.encode(samples) if n else with_channels


STREAMS = {
    "intel5300": Stream("intel5300", _intel),
    "intel5300-monitor": Stream("intel5300", _intel_monitor),
    "atheros-little": Stream("atheros", lambda n: _atheros(n, "<")),
    "atheros-big": Stream("atheros", lambda n: _atheros(n, ">"), b"\xff"),
    "nexmon-datagrams": Stream("nexmon", lambda n: _nexmon(n, 128, chip=0x6A, core=n % 2)),
    "nexmon-pcap": Stream("nexmon", _pcap, csi.pcap_header()),
    "nexmon-pcapng": Stream("nexmon", lambda n: csi.pcapng_record(_nexmon(n), n * STEP_US), csi.pcapng_header()),
    "esp32-csi-tool": Stream("esp32", lambda n: _esp32(n, "csi-tool", 64, 192), b"type,role,mac,len,CSI_DATA\n"),
    "esp32-c6": Stream("esp32", lambda n: _esp32(n, "c6", 117, 128)),
    "esp32-base64": Stream("esp32", lambda n: _esp32(n, "radar-base64", 52)),
    "feitcsi": Stream("feitcsi", lambda n: csi.feitcsi(csi.channel(56, 2, 1 + n // 9 % 2, seed=n), n * STEP_US)),
    "picoscenes-5300": Stream("picoscenes", lambda n: _picoscenes(n, 30, 3, device=0x5300, versions=(1, 1, 2))),
    "picoscenes-9300": Stream("picoscenes", lambda n: _picoscenes(n, 56, 2, device=0x9300)),
    "picoscenes-ax200": Stream("picoscenes", lambda n: _picoscenes(n, 56, 2, device=0x2000, versions=(2, 5, 4))),
    "picoscenes-radio": Stream("picoscenes", lambda n: _picoscenes(n, 56, 1, device=0x1234, matrix="<c8")),
    "csi_table": Stream(
        "csi_table", lambda n: _line(n / 100, *_iq(n)), _line("t (s)", *(f"csi{n}" for n in range(60)))
    ),
    "csi_iq": Stream("csi_iq", lambda n: _line(*_iq(n)), detected=False),
    "csi_amplitude": Stream("csi_amplitude", lambda n: _line(*map(abs, _iq(n)[:56])), detected=False),
    "text-csv": Stream("text", _row, _HEADER + b"\n"),
    "text-crlf-tabs": Stream("text", lambda n: _row(n, "\t", "\r\n"), _HEADER.replace(b",", b"\t") + b"\r\n"),
    "text-pairs": Stream("text", lambda n: " ".join(f"{k}:{v}" for k, v in _named(n).items()).encode() + b"\n"),
    "text-json": Stream("text", lambda n: json.dumps(_named(n)).encode() + b"\n"),
    "witmotion-serial": Stream("witmotion", _witmotion_serial),
    "witmotion-bluetooth": Stream("witmotion", _witmotion_bluetooth),
    "witmotion_wifi": Stream("witmotion_wifi", lambda n: firmware.witmotion_wifi(np.array(_motion(n)) / 9, n / 100)),
    "ruview": Stream("ruview", _ruview),
    "espectre": Stream("espectre", lambda n: firmware.espectre(firmware.band(n), n)),
    "espectre-no-flags": Stream("espectre", lambda n: firmware.espectre(firmware.band(n), n, chip=6, flags=b"")),
    "sensor_logger": Stream("sensor_logger", _sensor_logger),
    "harstream": Stream("harstream", _recording),
}


def decode(decoder, chunks):
    """What a Decoder or Reader makes of `chunks`: a tuple for each row, of its channels, values, time and restart."""
    runs = [run for chunk in chunks for run in decoder.feed(chunk)] + decoder.finish()
    rows = []
    for run in runs:
        times = run.time if isinstance(run, Samples) else run.clock
        assert run.values.dtype == np.float32
        assert run.values.shape[1] == len(run.channels)
        assert np.isfinite(run.values).all()
        for index, values in enumerate(run.values.tolist()):
            rows.append((run.channels, values, None if times is None else times[index], run.restart and not index))
    return rows


def cut(content, sizes):
    """Chunks of the given sizes, over and over."""
    chunks, start = [], 0
    while start < len(content):
        size = sizes[len(chunks) % len(sizes)]
        chunks.append(content[start : start + size])
        start += size
    return chunks
