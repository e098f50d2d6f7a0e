"""Bytes from sensors to timed samples.

    transports/ or files/ -> Reader (formats/ decode, clock repairs the time) -> Samples

`source` serves one stream from its settings, through `fusion/` if it has several sensors. `diagnostics/` judges one.
"""

from harstream_adapters.files.arrays import Recording, read
from harstream_adapters.files.containers import is_recording_folder, is_stray
from harstream_adapters.files.recording import read_samples
from harstream_adapters.reader import Reader
from harstream_adapters.samples import DecodeStats, Rows, Samples, SensorError
from harstream_adapters.settings import SourceSettings
from harstream_adapters.source import Source, check_source, open_source
from harstream_adapters.transports.connection import Connection
from harstream_adapters.transports.pool import ConnectionPool, check_sharing, conflict

__all__ = [
    "Connection",
    "ConnectionPool",
    "DecodeStats",
    "Reader",
    "Recording",
    "Rows",
    "Samples",
    "SensorError",
    "Source",
    "SourceSettings",
    "check_sharing",
    "check_source",
    "conflict",
    "is_recording_folder",
    "is_stray",
    "open_source",
    "read",
    "read_samples",
]
