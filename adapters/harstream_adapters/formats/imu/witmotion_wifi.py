"""The 54-byte frames of WitMotion's WiFi sensor: its ID, the date and time, and then the measurements."""

import re

import numpy as np

from harstream_adapters.formats.csi.framing import Framer, Grammar
from harstream_adapters.formats.imu.witmotion import CHANNELS, SCALE
from harstream_adapters.formats.nodes import NodeFilter
from harstream_adapters.samples import DecodeStats, Rows
from harstream_adapters.settings import SourceSettings

PORT = 1399

_FRAME_BYTES, _HOUR_AT, _DAY_S = 54, 15, 86_400
_ID = rb"WT[0-9A-Z]{10}"
_DATE_AND_TIME = rb".[\0-\x0c][\0-\x1f][\0-\x17][\0-\x3b]{2}.[\0-\3]"
# The date is left out, because a sensor whose clock was never set need not have a valid one.
_FIELDS = np.dtype([("hms", "u1", 3), ("ms", "<u2"), ("motion", "<i2", len(CHANNELS))])
_SECONDS = np.array([3600.0, 60.0, 1.0])


def _measure(node: bytes) -> tuple[int, str] | None:
    return (_FRAME_BYTES, node.decode()) if re.fullmatch(_ID, node) else None


_GRAMMAR = Grammar("<12s", _measure, _ID, landmark_at=0)


def recognises(head: bytes) -> bool:
    """The ID alone is not enough, because WitMotion's programs also write it in their text exports."""
    return re.search(_ID + _DATE_AND_TIME, head, re.DOTALL) is not None


class Decoder:
    def __init__(self, settings: SourceSettings) -> None:
        self.stats = DecodeStats()
        self._split, self._nodes = Framer(_GRAMMAR, self.stats).split, NodeFilter(settings.node, self.stats)

    def feed(self, data: bytes, *, boundary: bool = False) -> list[Rows]:
        runs = []
        for records in sorted(self._split(data, boundary), key=lambda records: records.order.item(0)):
            self.stats.packets += (count := len(records.order))
            if self._nodes.keeps(records.shape, count):
                frames = records.bytes_at(_HOUR_AT, _FIELDS.itemsize).view(_FIELDS)[:, 0]
                clock = frames["hms"] @ _SECONDS + frames["ms"] / 1000
                runs.append(Rows(CHANNELS, (frames["motion"] * SCALE).astype(np.float32), clock, _DAY_S))
            else:
                self.stats.dropped["other_sender"] += count
        return runs

    def finish(self) -> list[Rows]:
        return self.feed(b"", boundary=True)
