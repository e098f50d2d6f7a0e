"""Bytes from sensors to timed samples.

transport -> Reader (detect the format, decode, steady the clock) -> Samples
"""

from harstream_adapters.arrays import Recording, read
from harstream_adapters.exports import is_recording_folder, is_stray
from harstream_adapters.files import read_samples
from harstream_adapters.opening import check_source, open_source
from harstream_adapters.reader import Reader
from harstream_adapters.samples import Samples, SensorError, Tally
from harstream_adapters.settings import SourceSettings
from harstream_adapters.source import Source

__all__ = [
    "Reader",
    "Recording",
    "Samples",
    "SensorError",
    "Source",
    "SourceSettings",
    "Tally",
    "check_source",
    "is_recording_folder",
    "is_stray",
    "open_source",
    "read",
    "read_samples",
]
