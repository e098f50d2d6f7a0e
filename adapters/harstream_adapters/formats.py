"""The table of formats, and which of them some bytes are in."""

from functools import cache
from importlib import import_module
from typing import NamedTuple, Protocol, cast

from harstream_adapters.samples import Decoder, SensorError
from harstream_adapters.settings import SourceSettings


class Format(NamedTuple):
    module: str
    textual: bool = False  # A record is a line.
    csi: bool = False


# Detection goes down the table, so formats with a magic number come before those known only by their shape.
FORMATS = {
    "harstream": Format("recording"),
    "picoscenes": Format("csi.picoscenes", csi=True),
    "nexmon": Format("csi.nexmon", csi=True),
    "intel5300": Format("csi.intel5300", csi=True),
    "atheros": Format("csi.atheros", csi=True),
    "feitcsi": Format("csi.feitcsi", csi=True),
    "witmotion": Format("imu.witmotion"),
    "esp32": Format("csi.esp32", textual=True, csi=True),
    "sensor_logger": Format("imu.sensor_logger", textual=True),
    "text": Format("imu.text", textual=True),
}


class FormatModule(Protocol):
    def recognises(self, head: bytes) -> bool: ...

    def Decoder(self, settings: SourceSettings) -> Decoder: ...


@cache
def load(name: str) -> FormatModule:
    if name not in FORMATS:
        raise SensorError(f"`format` is {name!r}, which is not one of {', '.join(sorted(FORMATS))}")
    return cast(FormatModule, import_module(f"harstream_adapters.{FORMATS[name].module}"))


def detect(head: bytes, *, textual: bool) -> str | None:
    """The first of the text formats, or of the binary ones, that recognises `head`."""
    return next((name for name, row in FORMATS.items() if row.textual == textual and load(name).recognises(head)), None)
