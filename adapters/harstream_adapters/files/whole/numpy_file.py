"""NumPy's .npy and .npz files. An array of Python objects is a pickle, and is never loaded."""

import io
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.files.containers import CHUNK_BYTES, Content
from harstream_adapters.files.whole.arrays import Arrays, content_of, named_arrays
from harstream_adapters.formats.csi import esp32_buffer
from harstream_adapters.samples import SensorError
from harstream_adapters.settings import SourceSettings

KIND = "numpy"
_BINS, _CENTRED_CHIP, _TELLING_PACKETS = 64, 6, 101


def read(name: str, members: dict[str, bytes], settings: SourceSettings) -> Content:
    loaded = {key: _load(data) for key, data in members.items()}
    pickled = [key for key, array in loaded.items() if array is None]
    arrays = dict(named_arrays({key: array for key, array in loaded.items() if array is not None}))
    if pickled and not any(array.ndim > 1 or array.size > 16 for array in arrays.values()):
        raise SensorError("it holds a pickle, which could run any code and is never loaded; save arrays of numbers")
    content = _espectre(name, arrays) or content_of(name, KIND, arrays, settings)
    if pickled:
        return content._replace(notes=(*content.notes, f"Not loaded, being pickles: {', '.join(pickled)[:200]}."))
    return content


def _load(data: bytes) -> NDArray[Any] | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            array: NDArray[Any] = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except Exception as error:  # The header is a Python literal, and each stage of its parser has its own errors.
        if "allow_pickle" in str(error):
            return None
        raise SensorError(f"this NumPy array is damaged or cut: {str(error)[:200]}") from None
    return array


def _espectre(name: str, arrays: Arrays) -> Content | None:
    """A capture becomes the datagrams that it was made from, so that it gives the same channels as the live board."""
    csi, duration_ms = arrays.get("csi_data"), arrays.get("duration_ms")
    if csi is None or "chip" not in arrays or csi.shape[1:] != (2 * _BINS,) or csi.dtype.kind != "i":
        return None
    # Captures of one chip come in both orders of subcarriers, so the empty guard bins tell, and not its name.
    values = csi.astype(np.uint8, order="C")
    centred = np.median(esp32_buffer.likeliest(esp32_buffer.unpack(values[:_TELLING_PACKETS]))) == 1
    header = np.array([*b"SC", _CENTRED_CHIP if centred else 1, 1, 0, _BINS, 0], np.uint8)
    frames = np.hstack([np.tile(header, (len(csi), 1)), values])
    timed = duration_ms is not None and not duration_ms.ndim and duration_ms.dtype.kind in "iuf"
    rate = 1000 * len(csi) / float(duration_ms) if timed and duration_ms and 1 <= duration_ms < 1e10 else None
    data = frames.tobytes()
    pieces = (data[at : at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES))
    return Content(name, pieces, KIND, format="espectre", rate=rate)
