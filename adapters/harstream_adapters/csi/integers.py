"""Parses many lists of small integers at once, several times as fast as numpy's text readers."""

import re
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Arrays, because numpy takes long to convert a Python number.
_COMMA, _SPACE, _GAP, _OTHER, _NIBBLE = (np.array(byte, np.uint8) for byte in (*b", ", 0, 14, 16))
_BYTE = np.array(256, np.uint16)
_UNKNOWN = np.iinfo(np.int16).min
_NUMBER = re.compile(rb"-?\d{1,5}")


def parse_lists(texts: list[bytes]) -> tuple[NDArray[np.int16], NDArray[np.intp], list[int]]:
    """The numbers in all `texts`, where each text's begin, and how many it has: -1 if anything else is in it.

    Spaces and commas separate. Numbers are 16-bit.
    """
    symbols = _symbols(b" ".join([b"  ", *texts, b""]))
    gaps = symbols[3:] == _GAP
    ends = (gaps[1:] > gaps[:-1]).nonzero()[0]
    # The four characters that end a number, at four bits each, index a table of values.
    twos = symbols[:-1] * _NIBBLE + symbols[1:]
    fours = twos.astype(np.uint16)
    values = _table().take((fours[:-2] * _BYTE + fours[2:]).take(ends))
    if len(values) and np.minimum.reduce(values) < -99:
        longest = (values < -99).nonzero()[0]  # These fill all four, so the gap before them is still to be checked.
        values[longest[symbols[ends[longest] - 1] != _GAP]] = _UNKNOWN
    edges = ends.searchsorted([0, *accumulate([len(text) + 1 for text in texts])])
    starts, counts = edges[:-1], (edges[1:] - edges[:-1]).tolist()
    if len(values) and np.minimum.reduce(values) == _UNKNOWN:
        for index in np.unique(edges.searchsorted(np.flatnonzero(values == _UNKNOWN), "right") - 1).tolist():
            words = texts[index].replace(b",", b" ").split(b" ")
            numbers = [int(word) for word in words if _NUMBER.fullmatch(word)]
            if len(numbers) == counts[index] and min(numbers) >= -(2**15) and max(numbers) < 2**15:
                values[starts[index] : starts[index] + len(numbers)] = numbers
            else:
                counts[index] = -1
    return values, starts, counts


def _symbols(text: bytes) -> NDArray[np.uint8]:
    """Four bits for each character. In ASCII, the comma, the minus sign and the digits lie close together."""
    characters = np.frombuffer(text, np.uint8)
    symbols: NDArray[np.uint8] = (characters - _COMMA) * (characters != _SPACE).view(np.uint8)
    return np.minimum(symbols, np.full_like(symbols, _OTHER), out=symbols)


@cache
def _table() -> NDArray[np.int16]:
    """The numbers of up to three digits, by their last four characters. Longer ones are rare, and are left unknown."""
    table = np.full((16, 16, 16, 16), _UNKNOWN, np.int16)
    spellings = _symbols(b"".join(b"%4d" % value for value in range(-999, 1000))).reshape(-1, 4)
    for value, spelling in enumerate(spellings.tolist(), -999):
        ending: tuple[Any, ...] = (..., *spelling[-1 - len(str(value)) :])
        table[ending] = value
    return table.ravel()
