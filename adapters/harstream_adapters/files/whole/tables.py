"""Turns columns into a table for a decoder of text."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from harstream_adapters.files.containers import Numbers
from harstream_adapters.formats.table.judgement import ENOUGH_ROWS
from harstream_adapters.formats.table.layout import MAX_COLUMNS
from harstream_adapters.samples import SensorError

_CHUNK_VALUES = 32_768
_SYNTAX = re.compile(r'[\0-\x1f\ud800-\udfff",;|\\\[\]]')


def as_table(names: Sequence[str], blocks: Sequence[NDArray[Any]]) -> Iterator[bytes | Numbers]:
    """The blocks [row, column] lie side by side. With no names, there is no header.

    A decoder needs only the first rows as text, to judge the columns by.
    """
    if (width := sum(block.shape[1] for block in blocks)) > MAX_COLUMNS:
        raise SensorError(f"a table has at most {MAX_COLUMNS} columns, and this has {width}")
    if names:
        yield ",".join(map(_plain, names)).encode() + b"\n"
    count, step, kinds = len(blocks[0]), _CHUNK_VALUES // width, {block.dtype.kind for block in blocks}
    for start, end in pairwise([0, *range(min(ENOUGH_ROWS + 1, step), count, step), count]):
        parts = [block[start:end] for block in blocks]
        if kinds & set("UO"):
            yield _text(parts)
        else:
            with np.errstate(invalid="ignore", over="ignore"):  # The decoder counts such values.
                values = np.hstack(parts, dtype=complex if "c" in kinds else float)
            yield Numbers(values, partial(_text, parts))


def _text(blocks: Sequence[NDArray[Any]]) -> bytes:
    return b"\n".join(map(b",".join, zip(*map(_rows, blocks), strict=True))) + b"\n"


def _rows(block: NDArray[Any]) -> list[bytes]:
    """A JSON encoder writes numbers ten times as fast as Python does, and loses no digit."""
    if block.dtype.kind == "c":
        return [",".join(f"({z.real:.8g}{z.imag:+.8g}j)" for z in row).encode() for row in block.tolist()]
    if block.dtype.kind in "UO":
        cells = list(map(str, block.ravel().tolist()))
        cells, width = list(map(_plain, cells)) if _SYNTAX.search("".join(cells)) else cells, block.shape[1]
        return [",".join(cells[at : at + width]).encode() for at in range(0, len(cells), width)]
    with np.errstate(invalid="ignore", over="ignore"):
        numbers = block.astype(np.float64 if block.dtype.kind == "f" else np.int64)
    return msgspec.json.encode(numbers.tolist())[2:-2].replace(b"null", b"NaN").split(b"],[")


def _plain(text: str) -> str:
    return _SYNTAX.sub(" ", text.replace("[", "(").replace("]", ")")).strip()
