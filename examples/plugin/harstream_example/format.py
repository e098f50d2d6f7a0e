"""A format: 12-byte records of a marker, milliseconds, and an accelerometer's three raw counts."""

import re
import struct

import msgspec
import numpy as np

from harstream_adapters import DecodeStats, Rows

MARKER, RECORD = b"\xc0\xde", struct.Struct("<2xI3h")
CHANNELS = ("acc_x (m/s^2)", "acc_y (m/s^2)", "acc_z (m/s^2)")


class Settings(msgspec.Struct):
    counts_per_g: float = 4096


def recognises(head):
    return re.search(b"(%s.{10}){4}" % MARKER, head, re.DOTALL) is not None


class Decoder:
    def __init__(self, source_settings, settings):
        self.stats, self._scale, self._waiting = DecodeStats(), 9.80665 / settings.counts_per_g, b""
        self._in_step = True

    def feed(self, data, *, boundary=False):
        data, at, records = self._waiting + data, 0, []
        while at + RECORD.size <= len(data):
            if data.startswith(MARKER, at):
                records.append(RECORD.unpack_from(data, at))
                at, self._in_step = at + RECORD.size, True
            else:
                if self._in_step:
                    self.stats.dropped["damaged"] += 1
                at, self._in_step = at + 1, False
        self._waiting = b"" if boundary else data[at:]
        self.stats.packets += len(records)
        table = np.reshape(records, (-1, 4))
        return [Rows(CHANNELS, np.float32(table[:, 1:] * self._scale), table[:, 0] / 1000)] if records else []

    def finish(self):
        return []
