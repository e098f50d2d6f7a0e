"""Parses lines that hold nothing but numbers, many at once."""

import struct

import msgspec
import numpy as np
from numpy.typing import NDArray

_BLOCK_BYTES = 32 * 1024  # Larger blocks fall out of the cache, and could hide a line past the limit.

_parse_json = msgspec.json.Decoder(list[float]).decode


class NumberParser:
    """A JSON parser reads numbers three times as fast as numpy does, but not all spellings."""

    def __init__(self, width: int, separator: bytes, decimal_mark: bytes = b".") -> None:
        self._width, self._skeleton = width, separator * (width - 1) + b"\n"
        self._in_numbers = b"0123456789+-eE ".replace(separator, b"") + decimal_mark
        self._to_json = None if separator == b"," else bytes.maketrans(decimal_mark + separator + b"\n", b".,,")

    def parse(self, lines: bytes) -> NDArray[np.float64] | None:
        """[row, column], or None if any line needs a closer look."""
        skeleton = lines.translate(None, self._in_numbers)
        if skeleton != self._skeleton * (count := len(skeleton) // self._width):
            return None
        listed = lines.translate(self._to_json) if self._to_json else lines.replace(b"\n", b",")
        try:
            packed = struct.Struct(f"{count * self._width}d").pack(*_parse_json(b"[%b]" % listed[:-1]))
        except (ValueError, struct.error):
            return None
        return np.ndarray((count, self._width), np.float64, packed)


def block_end(lines: bytes, start: int) -> int:
    """Of the whole lines from `start` that are parsed at once."""
    return lines.rfind(b"\n", start, start + _BLOCK_BYTES) + 1 or lines.find(b"\n", start) + 1
