"""WitMotion's binary frames: 11 bytes for each quantity on a serial line, or 20 bytes for a sample over Bluetooth."""

import math
import re
import struct

import numpy as np

from harstream_adapters.samples import DecodeStats, Rows
from harstream_adapters.settings import SourceSettings
from harstream_common.schema import GRAVITY

# The angles are left out: they wrap, and they tell which way the wearer faces, not what the wearer does.
CHANNELS = (*(f"acc_{axis} (m/s^2)" for axis in "xyz"), *(f"gyro_{axis} (rad/s)" for axis in "xyz"))
SCALE = np.repeat([16 * GRAVITY, math.radians(2000)], 3) / 32768

_ACCELERATION, _TURNING, _SAMPLE, _REGISTERS = 0x51, 0x52, 0x61, 0x71
_SERIAL_BYTES, _BLUETOOTH_BYTES = 11, 20
_START = re.compile(rb"\x55[\x50-\x5a\x5f\x61\x71]")
_BLUETOOTH_STARTS = (b"\x55\x61", b"\x55\x71")
_THREE, _SIX = struct.Struct("<3h").unpack_from, struct.Struct("<6h").unpack_from
_THREE_FRAMES = re.compile(rb"(?s)(?=((?:\x55[\x50-\x5a].{9}){3})|(?:\x55\x61.{18}){3})")


def recognises(head: bytes) -> bool:
    for match in _THREE_FRAMES.finditer(head):
        if match[1] is None or all(_adds_up(match[1], at) for at in (0, _SERIAL_BYTES, 2 * _SERIAL_BYTES)):
            return not head[match.start() : match.start() + 3 * _BLUETOOTH_BYTES].isascii() or b"\0" in head
    return False


def _adds_up(data: bytes, at: int) -> bool:
    return sum(data[at : at + _SERIAL_BYTES - 1]) & 0xFF == data[at + _SERIAL_BYTES - 1]


class Decoder:
    def __init__(self, settings: SourceSettings) -> None:
        self.stats = DecodeStats()
        self._rest = b""
        self._in_step = True
        self._acceleration: tuple[int, ...] | None = None  # Waits for the gyroscope's frame.

    def feed(self, data: bytes, *, boundary: bool = False) -> list[Rows]:
        # A Bluetooth notification need not end with a frame, so a boundary is only evidence of one.
        data, at, rows = self._rest + data, 0, []
        while match := _START.search(data, at):
            if match.start() > at:
                self._lose_step()
            at, kind = match.start(), data[match.start() + 1]
            bluetooth = kind in (_SAMPLE, _REGISTERS)
            end = at + (_BLUETOOTH_BYTES if bluetooth else _SERIAL_BYTES)
            # With no checksum, only the start of the next frame shows that one found in noise is real.
            needs_next = bluetooth and not self._in_step and not (boundary and end == len(data))
            if (end + 2 if needs_next else end) > len(data):
                break
            if not (data.startswith(_BLUETOOTH_STARTS, end) if needs_next else bluetooth or _adds_up(data, at)):
                self._lose_step()
                at += 1
                continue
            if kind == _SAMPLE:
                rows.append(_SIX(data, at + 2))
            elif kind == _ACCELERATION:
                if self._acceleration:
                    self.stats.dropped["incomplete"] += 1
                    self.stats.first_fault = "acceleration comes without angular velocity; turn both outputs on"
                self._acceleration = _THREE(data, at + 2)
            elif kind == _TURNING and self._acceleration:
                rows.append(self._acceleration + _THREE(data, at + 2))
                self._acceleration = None
            at, self._in_step = end, True
        else:
            if at < (last := len(data.removesuffix(b"\x55"))):
                self._lose_step()
                at = last
        self._rest = data[at:]
        self.stats.packets += len(rows)
        return [Rows(CHANNELS, (np.array(rows) * SCALE).astype(np.float32), None)] if rows else []

    def finish(self) -> list[Rows]:
        return self.feed(b"", boundary=True)

    def _lose_step(self) -> None:
        if self._in_step:
            self.stats.dropped["damaged"] += 1
        self._in_step, self._acceleration = False, None
