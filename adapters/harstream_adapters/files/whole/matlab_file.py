"""MATLAB's .mat files of versions 5 to 7, through SciPy.

SciPy's compiled reader trusts a file: it unpacks without bound, and crashes on a wrong type or a missing element. So it
is given only the variables whose elements have been checked here.
"""

import io
import math
import struct
import warnings
import zlib
from collections.abc import Iterator

from harstream_adapters.files import whole
from harstream_adapters.files.containers import Content
from harstream_adapters.files.whole.arrays import content_of, named_arrays
from harstream_adapters.samples import SensorError
from harstream_adapters.settings import SourceSettings

MAX_ARRAYS = 1_000_000  # Each cell and each field of a struct is one.

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_PLAIN_TYPES = frozenset((1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18))
_CELL, _STRUCT, _CHAR, _NUMERIC = 1, 2, 4, range(6, 16)
_COMPLEX = 0x800


class _ObjectError(Exception):
    """A variable holds a table, a string, a date or a sparse matrix, which SciPy gives no numbers for."""


def read(name: str, data: bytes, settings: SourceSettings) -> Content:
    if data[124:128] in (b"\0\2IM", b"\2\0MI"):
        raise SensorError("this is MATLAB's version 7.3; `load` it in MATLAB or Octave, and `save -v7 NEW.mat`")
    try:
        from scipy.io import loadmat
    except ImportError:
        raise SensorError("reading a MATLAB file needs SciPy; install harstream's `matlab` extra") from None
    checker = _Checker("<" if data[126:128] == b"IM" else ">")
    try:
        checked = io.BytesIO(b"".join([data[:_HEADER_BYTES], *checker.variables(memoryview(data)[_HEADER_BYTES:])]))
        with warnings.catch_warnings(action="ignore"):
            variables = loadmat(checked, simplify_cells=True)
    except SensorError:
        raise
    except Exception as error:  # SciPy has no error of its own for most damage.
        raise SensorError(f"this MATLAB file is damaged or cut: {str(error)[:200]}") from None
    arrays = dict(named_arrays({key: value for key, value in variables.items() if not key.startswith("__")}))
    if checker.objects and not any(array.ndim for array in arrays.values()):
        raise SensorError("it holds a MATLAB table or object; use `writetable` for CSV, or save its `table2array`")
    content = content_of(name, "matlab", arrays, settings)
    if checker.objects:
        return content._replace(notes=(*content.notes, "Variables that hold a MATLAB table or object are left out."))
    return content


class _Checker:
    def __init__(self, byte_order: str) -> None:
        self.objects = 0
        self._order, self._room, self._arrays = byte_order, whole.MAX_BYTES, 0

    def variables(self, data: memoryview) -> Iterator[bytes | memoryview]:
        """Each variable that can be read, uncompressed."""
        for kind, body in self._elements(data):
            if kind == _COMPRESSED:
                unpacked = zlib.decompressobj().decompress(body, self._room + 1)
                if len(unpacked) > self._room:
                    raise whole.too_large()
                self._room -= len(unpacked)
                [(kind, body)] = self._elements(memoryview(unpacked))
            try:
                self._check(kind, body, 0)
            except _ObjectError:
                self.objects += 1
                continue
            if body and self._name(body):  # The variable with no name holds the objects' inner workings.
                yield from (struct.pack(f"{self._order}II", kind, len(body)), body)

    def _name(self, body: memoryview) -> memoryview:
        return list(self._elements(body))[2][1]

    def _elements(self, data: memoryview) -> Iterator[tuple[int, memoryview]]:
        at = 0
        while at < len(data):
            kind, size = struct.unpack_from(f"{self._order}II", data, at)
            if kind >> 16:  # Up to four bytes share their tag's eight.
                kind, size, start, end = kind & 0xFFFF, kind >> 16, at + 4, at + 8
            else:
                start, end = at + 8, at + 8 + size + (0 if kind == _COMPRESSED else -size % 8)
            if start + size > min(end, len(data)):
                raise ValueError("an element runs past the end")
            self._arrays += 1
            if self._arrays > 6 * MAX_ARRAYS:
                raise SensorError(f"it holds over {MAX_ARRAYS} cells and fields; save the signal as one matrix")
            yield kind, data[start : start + size]
            at = end

    def _check(self, kind: int, body: memoryview, depth: int) -> None:
        if depth > whole.MAX_DEPTH:
            raise whole.too_deep()
        if kind != _MATRIX:
            raise ValueError("an array is missing")
        if not body:
            return
        (_, flags), (_, sizes), _, *rest = self._elements(body)
        form, _ = struct.unpack(f"{self._order}II", flags)
        if form & 0xFF not in (_CELL, _STRUCT, _CHAR, *_NUMERIC):
            raise _ObjectError
        shape = struct.unpack(f"{self._order}{len(sizes) // 4}i", sizes[:128])
        if len(shape) < 2 or min(shape) < 0 or math.prod(max(size, 1) for size in shape) > len(body):
            raise ValueError("an array is larger than its data")
        if form & 0xFF in (_CELL, _STRUCT):
            expected = math.prod(shape)
            if form & 0xFF == _STRUCT:
                (_, length), (_, names), *rest = rest
                expected *= len(names) // struct.unpack(f"{self._order}I", length)[0]
            for inner in rest:
                self._check(*inner, depth + 1)
        else:
            expected = 2 if form & _COMPLEX and form & 0xFF != _CHAR else 1
            if any(kind not in _PLAIN_TYPES for kind, _ in rest):
                raise ValueError("an array's values have no known type")
        if len(rest) != expected:
            raise ValueError("an array lacks a part")
