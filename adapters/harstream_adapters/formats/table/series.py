"""What a column's first values look like: a clock, a counter, a label, a position or a total."""

import math
import statistics
from collections.abc import Sequence
from itertools import pairwise

from harstream_adapters.formats.table import cells
from harstream_adapters.formats.table.banner import EPOCH_S
from harstream_adapters.formats.table.cells import Cell
from harstream_adapters.formats.table.clocks import MAX_STAMP

_LARGE_STAMP = 1e5  # Values this large that only rise are a clock, however uneven their steps.

Values = Sequence[Cell]


def numbers_in(values: Values) -> list[float]:
    return [cell for cell in values if not isinstance(cell, str) and abs(cell) <= MAX_STAMP]


def is_sparse(values: Values) -> bool:
    """A column that only begins late is not."""
    absent = [cells.is_missing(cell) if isinstance(cell, str) else math.isnan(cell) for cell in values]
    since_first = absent[absent.index(False) :]
    return 3 * sum(since_first) > len(since_first)


def is_bookkeeping(values: Sequence[float]) -> bool:
    """Whether the values are those of a clock, a counter or a label."""
    return is_steady(values) or rises(values, named_so=False)


def is_steady(values: Sequence[float]) -> bool:
    """Whole numbers that seldom change."""
    changes = sum(a != b for a, b in pairwise(values))
    return all(value >= -1 and value % 1 == 0 for value in values) and changes <= len(values) // 16


def rises(values: Sequence[float], *, named_so: bool) -> bool:
    """As a clock or a counter does, which may repeat a value, skip some and wrap."""
    steps = [b - a for a, b in pairwise(values)]
    ups, falls = [step for step in steps if step > 0], sum(step < 0 for step in steps)
    if min(values) < 0 or not ups or 16 * len(ups) < len(steps):
        return False
    if 4 * steps.count(1) > 3 * len(steps):
        return True
    if falls > len(steps) // 32:
        return False
    if named_so or min(values) > _LARGE_STAMP:
        return True
    usual = _usual_step(values)
    return 2 * len(ups) >= len(steps) and 4 * sum(0.6 <= step / usual <= 1.6 for step in ups) >= 3 * len(ups)


def only_counts(values: Sequence[float]) -> bool:
    return _usual_step(values) == 1 and values[0] < EPOCH_S[0]


def _usual_step(values: Sequence[float]) -> float:
    return statistics.median_low([b - a for a, b in pairwise(values) if b > a] or [0])


def keeps_pace(values: Sequence[float], clock: Sequence[float]) -> bool:
    """Whether the values count the same time as the clock, in any unit."""
    span = clock[-1] - clock[0]
    return any(math.isclose(values[-1] - values[0], span * 1000.0**power, rel_tol=0.05) for power in range(-3, 4))


def is_position(*pair: list[float]) -> bool:
    """Degrees of latitude and longitude have many digits, barely change, and are repeated between fixes."""
    return all(
        1 < abs(values[0]) <= 180
        and round(values[0], 4) != values[0]
        and max(values) - min(values) < 0.01
        and 4 * len(set(values)) <= len(values) + 3
        for values in pair
    )


def is_total(numbers: list[list[float]], column: int, triple: Sequence[int]) -> bool:
    sizes = list(map(math.hypot, *(numbers[at] for at in triple)))
    errors = [abs(total - size) for total, size in zip(numbers[column], sizes, strict=True)]
    # An axis that carries gravity is close to the total too, so the total must be far closer than any axis is.
    nearest = min(sum(abs(size - abs(v)) for v, size in zip(numbers[at], sizes, strict=True)) for at in triple)
    return max(errors) <= 0.02 * max(sizes) and 2 * sum(errors) < nearest
