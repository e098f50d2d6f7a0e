"""Cuts a byte stream into length-prefixed records, finds the next one after damage, and reads their fields in bulk."""

import re
import struct
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.samples import DecodeStats

Shape = TypeVar("Shape", bound=Hashable)
_Fields = tuple[Any, ...]

_BULK_BYTES = 4096  # In less than this, records are quicker to follow one by one.
_LONGEST_TURN = 16  # Nexmon sends a record for each of four antennas and four streams.
_ROUNDS = 3  # Fewer rounds of a turn may be chance.
_MAX_TURNS = 256
_HALF = np.array(16, np.uint32)


@dataclass(slots=True, eq=False)
class _Turn(Generic[Shape]):
    """Kinds of record that come round in one order, such as one for each antenna. Mostly there is just one kind."""

    match: Callable[[bytes, int], re.Match[bytes] | None]  # As many whole rounds as follow each other.
    period: int
    places: list[tuple[int, Shape | None]]  # Each record's offset in a round.


class Grammar(Generic[Shape]):
    """How one format's records are told apart.

    `fields` is a struct format that picks from a header whatever settles the record's size and shape, and pads over
    what varies. `measure` takes those fields and returns (size, shape), or None if they cannot be a header. The shape
    of a record to skip is None. `landmark` is a pattern found `landmark_at` bytes into every record that holds CSI.
    A stream may open with `preamble` bytes that are not damage. Nor is a record of unknown length that begins with the
    pattern `foreign`.
    """

    def __init__(
        self,
        fields: str,
        measure: Callable[..., tuple[int, Shape | None] | None],
        landmark: bytes,
        landmark_at: int,
        preamble: int = 0,
        foreign: bytes = b"(?!)",
    ) -> None:
        self.header, self.preamble = struct.Struct(fields), preamble
        self.is_foreign = re.compile(foreign, re.DOTALL).match
        self.measure = lru_cache(maxsize=4096)(lambda fields: measure(*fields))
        self._landmark, self._landmark_at = re.compile(landmark, re.DOTALL), landmark_at
        self._is_field = self.header.pack(*self.header.unpack(b"\1" * self.header.size))
        self.turn_of = lru_cache(_MAX_TURNS)(self._turn_of)

    def find(self, buffer: bytes, start: int, stop: int) -> int | None:
        """The first header of a record with CSI that lies wholly between `start` and `stop`."""
        while match := self._landmark.search(buffer, start + self._landmark_at, stop):
            start = match.start() - self._landmark_at
            if start + self.header.size > stop:
                break
            if (record := self.measure(self.header.unpack_from(buffer, start))) and record[1] is not None:
                return start
            start += 1
        return None

    def _turn_of(self, *kinds: _Fields) -> "_Turn[Shape]":
        pattern, period, places = b"", 0, []
        for fields in kinds:
            at, (size, shape) = 0, self.measure(fields) or (0, None)
            for field in re.finditer(rb"[^\0]+", self._is_field):
                pattern += b".{%d}+" % (field.start() - at) if field.start() else b""
                pattern += re.escape(self.header.pack(*fields)[field.start() : field.end()])
                at = field.end()
            pattern += b".{%d}+" % (size - at) if size >= self.header.size else b"(?!)"
            places.append((period, shape))
            period += size
        return _Turn(re.compile(b"(?:%s){%d,}+" % (pattern, _ROUNDS), re.DOTALL).match, period, places)

    def recognises(self, head: bytes) -> bool:
        """Whether `head` starts with a header, or has two records in a row after a cut one."""
        start = self.find(head, 0, len(head))
        while start is not None and start > self.preamble:
            size, _ = self.measure(self.header.unpack_from(head, start)) or (0, None)
            following = head[start + size : start + size + self.header.size]
            if start + size == len(head) or (
                len(following) == self.header.size and self.measure(self.header.unpack(following))
            ):
                return True
            start = self.find(head, start + 1, len(head))
        return start is not None


@dataclass(slots=True)
class Records(Generic[Shape]):
    """Whole records of one shape."""

    shape: Shape
    buffer: bytes
    starts: NDArray[np.int64]
    order: NDArray[np.int64]  # Offsets in the stream.

    def only(self, which: slice | NDArray[np.bool_]) -> "Records[Shape]":
        return Records(self.shape, self.buffer, self.starts[which], self.order[which])

    def bytes_at(self, offset: int, count: int) -> NDArray[np.uint8]:
        """A copy of `count` bytes from each record: [record, byte]."""
        shape = (len(self.buffer) - offset - count + 1, count)
        return np.ndarray(shape, np.uint8, self.buffer, offset, (1, 1))[self.starts]


class _Starts(Generic[Shape]):
    """Where records begin. The latest one of a shape is always the last of its `singles`."""

    __slots__ = ("runs", "singles")

    def __init__(self) -> None:
        self.singles: defaultdict[Shape | None, list[int]] = defaultdict(list)
        self.runs: dict[Shape | None, list[NDArray[np.int64]]] = {}

    def add_rounds(self, turn: _Turn[Shape], start: int, stop: int) -> None:
        for offset, shape in turn.places:
            self.runs.setdefault(shape, []).append(np.arange(start + offset, stop, turn.period))

    def of(self, shape: Shape) -> NDArray[np.int64]:
        singles = np.array(self.singles[shape], np.int64)
        runs = self.runs and self.runs.get(shape)
        return np.sort(np.concatenate([*runs, singles]), kind="stable") if runs else singles


class Framer(Generic[Shape]):
    """Holds back only a record that is incomplete or in doubt. Each stretch of damage is counted once."""

    def __init__(self, grammar: Grammar[Shape], stats: DecodeStats) -> None:
        self._grammar, self._stats = grammar, stats
        self._held = b""
        self._resume = 0  # Where in `_held` the next record is due.
        self._offset = 0  # Of `_held` in the stream.
        self._lost = False
        self._turns: dict[_Fields, _Turn[Shape]] = {}  # By their first record.
        self._trail: list[_Fields] = []

    def split(self, data: bytes, boundary: bool) -> list[Records[Shape]]:
        buffer, offset, grammar = self._held + data, self._offset, self._grammar
        end, lookback = len(buffer), grammar.header.size - 1
        found: _Starts[Shape] = _Starts()
        position = self._resume
        while True:
            if self._lost:
                if (start := grammar.find(buffer, position, end)) is None:
                    position = max(position, end - lookback)
                    break
                position, self._lost = start, False
            position, last, broken = self._walk(buffer, position, found)
            if boundary and position == end:
                break
            if broken and offset + position < grammar.preamble:
                position = grammar.preamble - offset
                continue
            # A sound header after it vouches for a record. Without one, a header inside it shows that it was cut.
            undecided = position + lookback >= end
            if last and (broken or undecided) and (inside := grammar.find(buffer, last[-1] + 1, position)) is not None:
                position, resume = last.pop(), inside
            else:
                # After a bad header, the true one may have begun in the last record's final bytes.
                resume = max(0, position - lookback) if broken else position + 1
            if not (broken or boundary):
                break
            if not grammar.is_foreign(buffer, position):
                fault = f"byte {offset + position}: a damaged or cut record"
                self._stats.dropped["damaged"] += 1
                self._stats.first_fault = self._stats.first_fault or fault
            position, self._lost = resume, True
        keep = end if boundary else max(0, position - (0 if self._lost else lookback))
        self._held, self._offset = buffer[keep:], offset + keep
        self._resume, self._lost = (0, False) if boundary else (position - keep, self._lost)
        return [
            Records(shape, buffer, starts, starts + offset)
            for shape in found.singles
            if shape is not None and len(starts := found.of(shape))
        ]

    def _walk(self, buffer: bytes, position: int, found: _Starts[Shape]) -> tuple[int, list[int] | None, bool]:
        """Follow the lengths. Returns where they end, the list with the last record, and whether a header is bad."""
        grammar, end, last = self._grammar, len(buffer), None
        unpack, measure, limit = grammar.header.unpack_from, grammar.measure, end - grammar.header.size
        singles, bulk_end = found.singles, end - _BULK_BYTES
        while position <= limit:
            record = measure(fields := unpack(buffer, position))
            if record is None:
                return position, last, True
            size, shape = record
            if position + size > end:
                break
            if position < bulk_end:
                if (turn := self._turns.get(fields)) and (run := turn.match(buffer, position)):
                    found.add_rounds(turn, position, position := run.end() - turn.period)  # All but the last.
                else:
                    self._trail.append(fields)
                    if len(self._trail) == _ROUNDS * _LONGEST_TURN:
                        self._learn_turn()
            last = singles[shape]
            last.append(position)
            position += size
        return position, last, False

    def _learn_turn(self) -> None:
        """If the records that were last followed one by one came round in an order, expect that order again."""
        for length in range(1, _LONGEST_TURN + 1):
            if (kinds := self._trail[-length:]) * _ROUNDS == self._trail[-length * _ROUNDS :]:
                if len(self._turns) == _MAX_TURNS:
                    self._turns.clear()
                self._turns[kinds[0]] = self._grammar.turn_of(*kinds)
                break
        self._trail.clear()


def swapped(pairs: NDArray[np.int16]) -> NDArray[np.int16]:
    """The pairs along the last axis, each turned round, for tools that store the imaginary part first."""
    words = pairs.view(np.uint32)
    return (words << _HALF | words >> _HALF).view(np.int16)


def column(table: NDArray[np.uint8], offset: int, dtype: str) -> NDArray[Any]:
    """The number at `offset` in each row of bytes. It is a copy, so that the table can be freed."""
    return np.ndarray(len(table), dtype, table, offset, table.strides[:1]).copy()


def macs(table: NDArray[np.uint8], offset: int) -> NDArray[np.int64]:
    """The MAC address at `offset`, which is at least 2, in each row of bytes."""
    addresses: NDArray[np.int64] = column(table, offset - 2, ">i8") & 0xFFFF_FFFF_FFFF
    return addresses
