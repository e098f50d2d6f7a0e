"""What the lines above a table's rows say about its rate."""

import re
from collections.abc import Sequence

from harstream_adapters.formats.table import cells

EPOCH_S = (1e9, 4e9)  # The years 2001 to 2096.

_NUMBER = r"(\d{1,6}(?:[.,]\d+)?)"
_NO_OTHER_UNIT = r"(?![\d.]|\s*[^\W\d])"
_RATE = re.compile(
    rf"(?i)(?:(?:update|output|data)[ _]?(?:rate|frequency)|^\W*(?:rate|freq(?:uency)?)|\bodr|\bat)"
    rf"\W{{1,6}}{_NUMBER}\W{{0,2}}hz"
    rf"|(?:sampl(?:e|ing)[ _]?(?:rate|freq(?:uency)?)|^\W*(?:fs|srate|sfreq|rate(?=\W{{0,2}}_?hz)))(?:\W{{0,2}}_?hz)?"
    rf"(?:\W{{1,6}}| is | of ){_NUMBER}(?:\W{{0,2}}(?:hz|sps|samples)|{_NO_OTHER_UNIT})"
)
_PERIOD = re.compile(rf"(?i)sampl(?:e|ing)[ _]?(?:period|interval)\W{{1,6}}{_NUMBER} ?(m?s)\b")


def stated_rate_hz(preamble: Sequence[str]) -> float | None:
    """None unless all the lines that state a rate agree."""
    rates = {cells.number(match[1] or match[2]) for line in preamble if (match := _RATE.search(line))}
    for match in filter(None, map(_PERIOD.search, preamble)):
        period = cells.number(match[1])
        rates.add(period and (1 if match[2] == "s" else 1000) / period)
    return (rates.pop() or None) if len(rates) == 1 else None


def rate_in_rows(first: Sequence[str], second: Sequence[str]) -> float | None:
    """Some loggers, such as Empatica's, give each column its start time in one row and its rate in the next."""
    if len(set(first)) != 1 or len(set(second)) != 1:
        return None
    start, rate = cells.number(first[0]), cells.number(second[0])
    return rate if start and rate and EPOCH_S[0] <= start <= EPOCH_S[1] and 0 < rate <= 1e4 else None
