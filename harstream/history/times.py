"""Times as people type them, and local days, which have 23 or 25 hours when the clocks change."""

import math
import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from harstream.errors import HarstreamError

UNITS_S = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
DAYS_BACK = {"today": 0, "yesterday": 1}
LATEST = 32_503_680_000  # The year 3000.
FORMS = "12h, 30m, 7d, today, yesterday, 22:00, 2027-01-31, 2027-01-31T22:00 or Unix seconds"


class Period(NamedTuple):
    day: date
    start: float
    end: float


def zone_named(name: str | None) -> tzinfo | None:
    """None stands for this machine's own."""
    try:
        return ZoneInfo(name) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise HarstreamError("bad_request", f"there is no time zone {name!r}; one is Europe/Paris") from None


def moment(given: float | str, now: float, zone: tzinfo | None, before: float = math.inf) -> float:
    """In Unix seconds. A time of day is the latest one that has passed, and that is not after `before`."""
    try:
        found = _parsed(given.strip(), now, zone, min(now, before)) if isinstance(given, str) else given
    except (ValueError, OverflowError):
        found = math.nan
    if not found <= LATEST:
        raise HarstreamError("bad_request", f"{given!r} is not a time; write one as {FORMS}")
    return max(0.0, found)


def periods(since: float, until: float, zone: tzinfo | None, minutes: int | None = None) -> Iterator[Period]:
    """The local days that the time touches, or their slices of so many minutes, counted from midnight."""
    day = datetime.fromtimestamp(since, zone).date()
    while (start := _midnight(day, zone)) < until:
        midnight = _midnight(day + timedelta(1), zone)
        while start < min(midnight, until):
            end = min(midnight, start + 60 * minutes) if minutes else midnight
            if end > since:
                yield Period(day, start, end)
            start = end
        day += timedelta(1)


def _midnight(day: date, zone: tzinfo | None) -> float:
    return datetime.combine(day, time(), zone).timestamp()


def _parsed(text: str, now: float, zone: tzinfo | None, before: float) -> float:
    today, word = datetime.fromtimestamp(now, zone).date(), text.lower()
    if word == "now":
        return now
    if word in DAYS_BACK:
        return _midnight(today - timedelta(DAYS_BACK[word]), zone)
    if (ago := re.fullmatch(r"(\d+\.?\d*) ?([a-z]+)( ago)?", word)) and ago[2] in UNITS_S:
        return now - float(ago[1]) * UNITS_S[ago[2]]
    if re.fullmatch(r"\d{9,}(\.\d*)?", text):  # A small number more likely lacks its unit.
        return float(text)
    if re.fullmatch(r"\d\d?(:\d\d){1,2}", text):
        clock = time.fromisoformat(text if text[2] == ":" else f"0{text}")
        at = datetime.combine(datetime.fromtimestamp(before, zone), clock, zone)
        return (at if at.timestamp() <= before else at - timedelta(1)).timestamp()
    at = datetime.fromisoformat(text)
    return at.replace(tzinfo=at.tzinfo or zone).timestamp()
