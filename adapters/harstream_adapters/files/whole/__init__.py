"""Files that must be read whole: NumPy's, MATLAB's, and JSON documents.

Each is written out again in a format that is decoded as a stream, nearly always as a table. So one set of rules
finds the clock, the units and the signal in every table. A reader is imported only when its kind of file comes.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import chain

from harstream_adapters import formats
from harstream_adapters.files.containers import Content, Part, chunks
from harstream_adapters.samples import SensorError
from harstream_adapters.settings import SourceSettings

MAX_BYTES = 256 << 20  # Of a file once it is unpacked.
MAX_DEPTH = 16  # Of objects, lists, structs and cells in each other.
ABOVE_JSON = r"\s*+(?:(?://|#|```).*+\s*+)*+"  # Comments, or the fence of a Markdown block.

_JSON = re.compile(rb'(?:\xef\xbb\xbf)?%b(\[\s*[{\[]|\{\s*")' % ABOVE_JSON.encode())
_NEXT_OBJECT = re.compile(rb"[\r\n]\{")
_MOVESENSE = re.compile(rb'"Array(?:Acc|Gyro|Magn)"')


def contents(part: Part, settings: SourceSettings, chunk_bytes: int | None = None) -> list[Content]:
    """What there is to decode in a file. A document may hold a table for each sensor."""
    head = next(rest := chunks(part, chunk_bytes), b"")
    data = chain([head], rest)
    if settings.format in formats.FORMATS or not settings.format:  # A plug-in gets the bytes as they are.
        if head.startswith(b"\x93NUMPY"):
            from harstream_adapters.files.whole import numpy_file

            return [numpy_file.read(part.name, {"": joined(data)}, settings)]
        if head.startswith(b"MATLAB "):
            from harstream_adapters.files.whole import matlab_file

            return [matlab_file.read(part.name, joined(data), settings)]
        if _is_json_document(head):
            from harstream_adapters.files.whole import json_file

            return json_file.read(part.name, joined(data), settings)
    return [Content(part.name, data)]


def npz_content(name: str, members: Sequence[Part], settings: SourceSettings) -> Content:
    from harstream_adapters.files.whole import numpy_file

    arrays: dict[str, bytes] = {}
    for member in members:
        room = MAX_BYTES - sum(map(len, arrays.values()))
        arrays[member.name.removesuffix(".npy")] = joined(chunks(member), room)
    return numpy_file.read(name, arrays, settings)


def joined(data: Iterable[bytes], room: int | None = None) -> bytes:
    pieces, left = [], MAX_BYTES if room is None else room
    for piece in data:
        pieces.append(piece)
        if (left := left - len(piece)) < 0:
            raise too_large()
    return b"".join(pieces)


def too_large() -> SensorError:
    return SensorError(f"a file of this kind holds at most {MAX_BYTES >> 20} MB unpacked; split it, or save it as CSV")


def too_deep() -> SensorError:
    return SensorError(f"its values are nested over {MAX_DEPTH} deep, unlike a recording's")


def _is_json_document(head: bytes) -> bool:
    """As opposed to an object on each line, which is a stream. Only Movesense's lines need the lines after them."""
    if b"\0" in head[:4]:
        head = head[:8192].decode("utf-16", "ignore").encode()
    if not (opening := _JSON.match(head)):
        return False
    if b"[" in opening[1] or _MOVESENSE.search(head):
        return True
    return not _NEXT_OBJECT.search(head, opening.end()) and not formats.load("sensor_logger").recognises(head)
