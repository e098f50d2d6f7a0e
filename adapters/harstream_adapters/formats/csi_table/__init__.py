"""CSI that a script has written as a table or as JSON lines.

records (a line's fields, then a packet's) -> plan (clock, node, sender) -> values (complex CSI) -> decoder

This is the format `csi_table`. `amplitude` and `iq` are the same, for numbers that do not show which they are.
Every text is shown to it, so it imports the rest only for one that may hold CSI.
"""

import re
from functools import lru_cache
from typing import Literal

from harstream_adapters import formats
from harstream_adapters.formats.imu.names import parse_name
from harstream_adapters.formats.table.lines import MAX_LINE_BYTES
from harstream_adapters.settings import SourceSettings

Kind = Literal["amplitude", "iq"]
FEWEST_VALUES = 24  # No radio reports fewer subcarriers.

_DETECTION_LINES, _DETECTION_BYTES = 64, 2 * MAX_LINE_BYTES
_DIGITS = b"0123456789"


def recognises(head: bytes) -> bool:
    if _is_motion_header(head[: head.find(b"\n", 0, MAX_LINE_BYTES) + 1]):
        return False
    lines = head[:_DETECTION_BYTES].replace(b"\r", b"\n").split(b"\n", _DETECTION_LINES)[:-1]
    if not _may_hold_csi(lines):
        return False
    from harstream_adapters.formats.csi_table.decoder import holds_csi

    return holds_csi(lines)


def Decoder(settings: SourceSettings, kind: Kind | None = None) -> formats.Decoder:
    from harstream_adapters.formats.csi_table.decoder import TableDecoder

    return TableDecoder(settings, kind)


@lru_cache(maxsize=16)  # A folder of recordings repeats one header.
def _is_motion_header(line: bytes) -> bool:
    """Whether every name is that of an axis, a clock or a label, which leaves no column for CSI."""
    names = [name.strip().strip('"') for name in re.split(r"[,;\t]", line.decode("utf-8-sig", "replace"))]
    return all(parse_name(name).role != "other" for name in names) and any(parse_name(name).axis for name in names)


def _may_hold_csi(lines: list[bytes]) -> bool:
    names = b"".join(lines[: _DETECTION_LINES // 4]).lower()
    if any(word in names for word in (b"csi", b"sub", b"sc", b"tone", b"carrier", b"{")):
        return True
    return any(len(line) - len(line.translate(None, _DIGITS)) >= 2 * FEWEST_VALUES for line in lines)
