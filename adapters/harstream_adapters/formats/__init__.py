"""The formats, built in and plugged in: what each must offer, and which of them some bytes are in."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, Protocol

import numpy as np

from harstream_adapters.samples import DecodeStats, Rows, Samples, SensorError
from harstream_adapters.settings import SourceSettings, own_settings
from harstream_common.plugins import Registry


class Decoder(Protocol):
    """Bytes in, rows out, with no I/O. Every stream, file and sender gets a decoder of its own.

    How the bytes are chunked must not change the rows, and memory must stay bounded on endless garbage. Add each valid
    packet to `stats.packets`. Count damage in `stats.dropped["damaged"]` and go on with the next record. Raise
    SensorError only for input that can never be read.

    A decoder may also have a property `context`: the bytes that another decoder must be fed to carry on from here,
    such as a header and the unfinished record. A stream that joins a port in use is given those first.
    """

    stats: DecodeStats

    def feed(self, data: bytes, *, boundary: bool = False) -> Sequence[Rows | Samples]:
        """Decode what is complete. `boundary` says that `data` ends a datagram, so no record continues past it."""
        ...

    def finish(self) -> Sequence[Rows | Samples]:
        """The input has ended: give up whatever was held back."""
        ...


class Format(Protocol):
    """A format is a module, or any object, with these two members. Another package offers one by an entry point:

        [project.entry-points."harstream.formats"]
        acme = "acme_sensor.format"

    Users then write `format = "acme"`, or leave it to detection. Two more members are optional:

    - `TEXTUAL = True` says that a record is a line. UTF-16 is then converted for the decoder, and datagrams that are
      decoded together get line ends between them.
    - `Settings` is a msgspec.Struct for the stream's table `format_settings`, in which any other key is an error.
      `Decoder` then takes it as a second argument. A detected format gets its defaults.
    """

    def recognises(self, head: bytes) -> bool:
        """Whether the first bytes, which may begin and end inside a record, are surely in this format.

        Plug-ins are asked after the built-in formats, but before `text`, which takes any table of numbers.
        """
        ...

    @property
    def Decoder(self) -> Callable[..., Decoder]:
        """Makes a decoder from the stream's SourceSettings. It raises SensorError for settings that cannot work."""
        ...


# Detection goes down the table, so formats with a magic number come before those known only by their shape.
FORMATS = {
    "harstream": "hsr",
    "picoscenes": "csi.picoscenes",
    "nexmon": "csi.nexmon",
    "intel5300": "csi.intel5300",
    "atheros": "csi.atheros",
    "feitcsi": "csi.feitcsi",
    "witmotion": "imu.witmotion",
    "witmotion_wifi": "imu.witmotion_wifi",
    "ruview": "csi.ruview",
    "espectre": "csi.espectre",
    "esp32": "csi.esp32",
    "sensor_logger": "imu.sensor_logger",
    "csi_table": "csi_table",
    "csi_amplitude": "csi_table.amplitude",
    "csi_iq": "csi_table.iq",
    "text": "table.text",
}
# These are listed here, so that detection imports only what it tries.
_TEXTUAL = ("esp32", "sensor_logger", "csi_table", "csi_amplitude", "csi_iq", "text")
_MODULES = {name: f"{__name__}.{module}" for name, module in FORMATS.items()}
_REGISTRY = Registry("format", "harstream.formats", _MODULES, SensorError, callables=("recognises", "Decoder"))


@cache
def plugin_names() -> tuple[str, ...]:
    return tuple(_REGISTRY.installed())


def listed() -> str:
    """Every format's name, for a message."""
    return ", ".join(sorted([*FORMATS, *plugin_names()]))


@cache
def load(name: str) -> Format:
    if name not in FORMATS and name not in plugin_names():
        raise SensorError(f"`format` is {name!r}, which is not one of {listed()}")
    found: Format = _REGISTRY.load(name)
    return found


def is_textual(name: str) -> bool:
    return name in _TEXTUAL if name in FORMATS else bool(getattr(load(name), "TEXTUAL", False))


def new_decoder(name: str, settings: SourceSettings) -> Decoder:
    found = load(name)
    with _REGISTRY.blaming(name):
        own = own_settings(found, name, "format_settings", settings.format_settings)
        decoder = found.Decoder(settings) if own is None else found.Decoder(settings, own)
        return decoder if name in FORMATS else _PluginDecoder(name, decoder)


def detect(stats: DecodeStats, *, text: bytes | None = None, binary: bytes | None = None) -> str | None:
    """The first format that recognises the input. Textual formats are shown `text`, and the others `binary`."""
    for name in _detection_order(textual=text is not None):
        try:
            data = text if is_textual(name) else binary
            with _REGISTRY.blaming(name):
                if data is not None and load(name).recognises(data):
                    return name
        except SensorError as error:  # A broken plug-in must not keep the other formats from working.
            stats.note(f"Left out of detection: {error}.")
    return None


def _detection_order(*, textual: bool) -> Iterator[str]:
    """Entry points are scanned only once the built-in formats with a signature have all said no."""
    yield from (name for name in FORMATS if is_textual(name) == textual and name != "text")
    yield from plugin_names()
    yield "text"
    yield from (name for name in FORMATS if is_textual(name) != textual and name != "text")


class _PluginDecoder:
    """Checks what a plug-in returns and names it in any failure, since later stages trust their input."""

    def __init__(self, name: str, decoder: Decoder) -> None:
        if not isinstance(decoder.stats, DecodeStats):
            raise TypeError("its decoder's `stats` is not a DecodeStats")
        self._name, self._decoder, self.stats = name, decoder, decoder.stats

    @property
    def context(self) -> bytes:
        with _REGISTRY.blaming(self._name):
            return bytes(getattr(self._decoder, "context", b""))

    def feed(self, data: bytes, *, boundary: bool = False) -> list[Rows]:
        with _REGISTRY.blaming(self._name):
            return [self._checked(rows) for rows in self._decoder.feed(data, boundary=boundary)]

    def finish(self) -> list[Rows]:
        with _REGISTRY.blaming(self._name):
            return [self._checked(rows) for rows in self._decoder.finish()]

    def _checked(self, rows: Any) -> Rows:
        channels, values = tuple(rows.channels), np.asarray(rows.values, np.float32)
        clock = None if rows.clock is None else np.asarray(rows.clock, np.float64)
        if not len(values):
            return Rows(channels, values, None, restart=rows.restart)
        if values.shape[1:] != (len(channels),) or (clock is not None and clock.shape != values.shape[:1]):
            raise ValueError(f"Rows of {len(channels)} channels need values [row, channel] and a clock [row]")
        finite = np.isfinite(values).all(axis=1)
        if clock is not None:
            finite &= np.isfinite(clock)
            clock = clock[finite]
        if not finite.all():
            self.stats.dropped["not_finite"] += int(np.count_nonzero(~finite))
        return Rows(channels, values[finite], clock, rows.clock_period, rows.restart)
