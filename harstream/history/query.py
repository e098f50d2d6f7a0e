"""Answers a `history` request from the file: with entries, or with totals."""

import time
from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

import msgspec

from harstream import limits, names
from harstream.errors import HarstreamError
from harstream.history import times
from harstream.history.database import CUT_OFF, OFF, Database
from harstream.history.rows import Series, milliseconds
from harstream.protocol import requests
from harstream.protocol.history import LABELLED, Entry, HistoryPage, Total

# A series' entries do not overlap, so only the last one before a moment can reach past it.
_FIRST = "coalesce((SELECT max(start) FROM entries WHERE series = :series AND start < :since), :since)"
_TOTAL = f"""
SELECT total(max(0, min(coalesce(end, :alive), :until) - max(start, :since))), total(start >= :since)
FROM entries WHERE series = :series AND start >= {_FIRST} AND start < :until"""
_COLUMNS = "SELECT start, id, series, end, details FROM entries"
_UNDER_WAY = f"""{_COLUMNS}
WHERE series = :series AND start >= {_FIRST} AND start < :since AND coalesce(end, :alive) > :since"""

Stored = tuple[int, int, int, int | None, str | None]  # As `_COLUMNS`.


class _Details(msgspec.Struct, gc=False):
    reason: str | None = None
    confidence: float | None = None
    count: int | None = None
    version: int | None = None


class _Absence(NamedTuple):
    """The time since a daemon that is not running last wrote. Its next start stores this."""

    start: int
    reason: str


_DETAILS, _NO_DETAILS = msgspec.json.Decoder(_Details), _Details()


def answer(
    history: Database, request: requests.History, serving: Collection[str] | None = None, alive: int | None = None
) -> HistoryPage:
    """A running daemon names the streams that it is `serving`, and says up to when its record is whole."""
    with history.transaction("DEFERRED"):
        return _Query(history, request, serving, alive).page()


class _Query:
    def __init__(
        self, history: Database, request: requests.History, serving: Collection[str] | None, alive: int | None
    ) -> None:
        self._history, self._request = history, request
        self._zone, now = times.zone_named(request.zone), time.time()
        until = now + 0.001 if request.until is None else times.moment(request.until, now, self._zone)
        since = 0 if request.since is None else times.moment(request.since, now, self._zone, until)
        if request.until is not None and since >= until:
            raise HarstreamError("bad_request", "`since` must be earlier than `until`")
        self._now, self._since, self._until = milliseconds(now), milliseconds(since), milliseconds(until)
        last = history.last_write() or (self._now, "")
        self._alive, self._whole = alive or last[0], alive is not None
        self._absence = None if serving is not None or request.label is not None else _Absence(*last)
        self._series = self._chosen(serving or ())

    def page(self) -> HistoryPage:
        first = self._history.one("SELECT min(start) FROM entries") or self._alive
        if self._request.since is None:
            self._since = min(first, self._until - 1)
        page = HistoryPage(since=self._since / 1000, until=self._until / 1000)
        if self._request.summary:
            page.totals = self._totals(max(self._since, first), min(self._until, self._now + 1))
        else:
            page.entries, page.earlier = self._entries()
        return page

    def _chosen(self, serving: Collection[str]) -> dict[int, Series]:
        stream, label = self._request.stream, self._request.label
        found = {id: Series(*row) for id, *row in self._history.run("SELECT * FROM series")}
        if stream is not None:
            if stream not in (known := {*serving, *(one.stream for one in found.values() if one.stream)}):
                raise HarstreamError(
                    "not_found", f"there is no stream {stream!r}; choose from: {', '.join(sorted(known))}"
                )
            models = {None, *(one.model for one in found.values() if one.stream == stream)}
            found = {id: one for id, one in found.items() if one.stream in (stream, None) and one.model in models}
        if label is not None:
            label = names.answer(label).casefold()
            found = {id: one for id, one in found.items() if one.kind in LABELLED and one.what.casefold() == label}
        return found

    def _entries(self) -> tuple[list[Entry], tuple[int, int] | None]:
        """The newest that overlap the time. They keep their own start and end."""
        before, limit = self._request.before or (self._until, -1), self._request.limit
        index = "by_start" if self._request.label is None else "by_series"  # A rare label would need a whole scan.
        rows: list[Stored] = self._history.run(
            f"{_COLUMNS} INDEXED BY {index} WHERE start BETWEEN ? AND ? AND (start, id) < (?, ?) "
            f"AND series IN ({','.join(map(str, self._series))}) ORDER BY start DESC, id DESC LIMIT ?",
            (self._since, before[0], *before, limit + 1),
        ).fetchall()
        for series in self._series if len(rows) <= limit else ():
            found = self._history.run(_UNDER_WAY, {"series": series, "since": self._since, "alive": self._alive})
            rows += (row for row in found if row[:2] < before)
        rows.sort()
        subjects = {id: _subject(one) for id, one in self._series.items()}
        entries = [self._entry(row, subjects[row[2]]) for row in rows[-limit:]]
        if (off := self._absence) and not self._request.before and off.start < self._until and self._since < self._now:
            end = max(off.start, self._now) / 1000
            entries.append(Entry(**_subject(OFF), start=off.start / 1000, end=end, ongoing=True, reason=off.reason))
        return entries, rows[-limit][:2] if len(rows) > limit else None

    def _entry(self, row: Stored, subject: dict[str, Any]) -> Entry:
        start, _, _, end, text = row
        details = _DETAILS.decode(text) if text else _NO_DETAILS
        cut_off = end is None and not self._whole and subject["kind"] == "episode"
        return Entry(
            **subject,
            start=start / 1000,
            end=(max(start, self._alive) if end is None else end) / 1000,
            ongoing=end is None and self._whole,
            reason=CUT_OFF if cut_off else details.reason,
            confidence=details.confidence,
            count=details.count,
            version=details.version,
        )

    def _totals(self, since: int, until: int) -> list[Total]:
        summed = {id: one for id, one in self._series.items() if one.kind != "model"}
        totals = []
        for day, start, end in self._periods(since, until, limits.HISTORY_TOTALS // max(50, len(summed))):
            sums = self._sums(summed, max(since, milliseconds(start)), min(until, milliseconds(end)))
            totals += [
                Total(**_subject(one), day=str(day), start=start, end=end, seconds=lasted / 1000, count=int(count))
                for one, (lasted, count) in sorted(
                    sums.items(), key=lambda item: (item[0].stream or "", item[0].kind, item[0].what)
                )
                if lasted or count
            ]
        return totals

    def _periods(self, since: int, until: int, most: int) -> list[times.Period]:
        """Days with no record are passed over, since a wrong clock leaves decades of them."""
        periods: list[times.Period] = []
        while since < until:
            midnight = next(times.periods((until - 1) / 1000, until / 1000, self._zone)).start
            periods[:0] = times.periods(max(since / 1000, midnight), until / 1000, self._zone, self._request.minutes)
            if len(periods) > most:
                raise HarstreamError("limit", "that is too many totals; name a stream, a shorter time, or more minutes")
            until = milliseconds(midnight)
            if not (self._absence and self._absence.start < until):
                until = min(until, (self._history.reach(until, absences=True) or since) + 1)
        return periods

    def _sums(self, summed: dict[int, Series], since: int, until: int) -> dict[Series, tuple[float, float]]:
        """Milliseconds and beginnings. After a rename, two series may have one name."""
        sums = defaultdict[Series, tuple[float, float]](lambda: (0, 0))
        values = {"since": since, "until": until, "alive": self._alive}
        parts = [(one, self._history.run(_TOTAL, values | {"series": id}).fetchone()) for id, one in summed.items()]
        if (off := self._absence) and off.start < until:
            parts.append((OFF, (until - max(since, off.start), off.start >= since)))
        for one, (lasted, count) in parts:
            sums[one] = sums[one][0] + lasted, sums[one][1] + count
        return sums


def _subject(series: Series) -> dict[str, Any]:
    what = "label" if series.kind in LABELLED else "state"
    return {"kind": series.kind, "stream": series.stream, "model": series.model, what: series.what}
