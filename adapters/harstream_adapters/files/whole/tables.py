"""Writes columns out as a table of text."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from harstream_adapters.formats.table.layout import MAX_COLUMNS
from harstream_adapters.samples import SensorError

_CHUNK_VALUES = 32_768
_SYNTAX = re.compile(r'[\0-\x1f\ud800-\udfff",;|\\\[\]]')


def as_text(names: Sequence[str], blocks: Sequence[NDArray[Any]]) -> Iterator[bytes]:
    """The blocks [row, column] lie side by side. With no names, there is no header."""
    if (width := sum(block.shape[1] for block in blocks)) > MAX_COLUMNS:
        raise SensorError(f"a table has at most {MAX_COLUMNS} columns, and this has {width}")
    if names:
        yield ",".join(map(_plain, names)).encode() + b"\n"
    step = _CHUNK_VALUES // width
    for start in range(0, len(blocks[0]), step):
        parts = [_rows(block[start : start + step]) for block in blocks]
        yield b"\n".join(map(b",".join, zip(*parts, strict=True))) + b"\n"


def _rows(block: NDArray[Any]) -> list[bytes]:
    """A JSON encoder writes numbers ten times as fast as Python does, and loses no digit."""
    if block.dtype.kind == "c":
        return [",".join(f"({z.real:.8g}{z.imag:+.8g}j)" for z in row).encode() for row in block.tolist()]
    if block.dtype.kind in "UO":
        return [",".join(map(_plain, map(str, row))).encode() for row in block.tolist()]
    with np.errstate(invalid="ignore", over="ignore"):  # The reader of the text counts such values.
        numbers = block.astype(np.float64 if block.dtype.kind == "f" else np.int64)
    return msgspec.json.encode(numbers.tolist())[2:-2].replace(b"null", b"NaN").split(b"],[")


def _plain(text: str) -> str:
    return _SYNTAX.sub(" ", text.replace("[", "(").replace("]", ")")).strip()
