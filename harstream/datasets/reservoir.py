"""Holds a lesson's signals in bounded memory. Past the bound it keeps a random sample of pieces, even over groups."""

import heapq
import random
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

import numpy as np

from harstream_models.model import Floats

FEWEST_PIECES = 4  # Each group keeps this many, even past the bound.

Tag = TypeVar("Tag")


class Reservoir(Generic[Tag]):
    def __init__(self, room_bytes: int, piece_rows: int, seed: int) -> None:
        self._room, self._piece_rows, self._random = room_bytes, piece_rows, random.Random(seed)
        self._tags: list[Tag] = []
        self._open: dict[int, tuple[Hashable, int, list[Floats]]] = {}  # By signal: group, first row, blocks.
        # For each group, a heap of pieces: a random key, the signal's number, the first row, and the rows.
        self._pieces = defaultdict[Hashable, list[tuple[float, int, int, Floats]]](list)
        self._bytes = defaultdict[Hashable, int](int)
        self._offered = self._kept = 0

    @property
    def kept_share(self) -> float:
        return self._kept / self._offered if self._offered else 1.0

    def begin(self, group: Hashable, tag: Tag) -> int:
        """Starts an unbroken signal, and gives its number."""
        self._tags.append(tag)
        self._open[len(self._tags) - 1] = group, 0, []
        return len(self._tags) - 1

    def extend(self, signal: int, rows: Floats) -> None:
        for start in range(0, len(rows), self._piece_rows):
            blocks = self._open[signal][2]
            blocks.append(rows[start : start + self._piece_rows])
            if sum(map(len, blocks)) >= self._piece_rows:
                self._store(signal)

    def end(self, signal: int) -> None:
        self._store(signal)
        del self._open[signal]

    def drain(self) -> Iterator[tuple[Tag, Floats]]:
        """Gives up the signals, in the order in which they began. One that lost pieces comes in parts."""
        pieces = sorted((piece[1:] for heap in self._pieces.values() for piece in heap), key=lambda p: p[:2])[::-1]
        self._pieces.clear()
        while pieces:
            signal, first, rows = pieces.pop()
            run, following = [rows], first + len(rows)
            while pieces and pieces[-1][:2] == (signal, following):
                run.append(pieces.pop()[2])
                following += len(run[-1])
            yield self._tags[signal], np.concatenate(run)

    def _store(self, signal: int) -> None:
        group, first, blocks = self._open[signal]
        if not blocks:
            return
        piece = np.concatenate(blocks)
        self._open[signal] = group, first + len(piece), []
        heapq.heappush(self._pieces[group], (self._random.random(), signal, first, piece))
        self._bytes[group] += piece.nbytes
        self._offered, self._kept = self._offered + piece.nbytes, self._kept + piece.nbytes
        while self._kept > self._room:
            if not (large := [group for group, heap in self._pieces.items() if len(heap) > FEWEST_PIECES]):
                break
            largest = max(large, key=self._bytes.__getitem__)
            freed = heapq.heappop(self._pieces[largest])[3].nbytes
            self._bytes[largest] -= freed
            self._kept -= freed
