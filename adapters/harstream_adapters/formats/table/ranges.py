"""Runs of numbered channels, written short as in `sub_0..sub_63`."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

_NUMBER = r"(0|[1-9]\d{0,3})"
_NUMBERED = re.compile(rf"(|.*\D){_NUMBER}")
_RANGE = re.compile(rf"(|.*?\D){_NUMBER}\.\.\1{_NUMBER}")


def expanded(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        if match := _RANGE.fullmatch(name):
            yield from (f"{match[1]}{number}" for number in range(int(match[2]), int(match[3]) + 1))
        else:
            yield name


def abridged(names: Iterable[str]) -> Iterator[str]:
    def run_of(pair: tuple[int, str]) -> object:
        match = _NUMBERED.fullmatch(pair[1])
        return (match[1], int(match[2]) - pair[0]) if match else pair

    for _, pairs in groupby(enumerate(names), run_of):
        run = [name for _, name in pairs]
        yield from [f"{run[0]}..{run[-1]}"] if len(run) > 2 else run
