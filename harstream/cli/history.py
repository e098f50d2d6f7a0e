"""The command that tells what happened."""

import io
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from datetime import datetime, timedelta
from pathlib import Path

from harstream.cli.box import BOX, Box
from harstream.cli.display import agrees, complain, say, say_json, say_table
from harstream.cli.options import Json
from harstream.client import whole_history
from harstream.errors import HarstreamError
from harstream.locations import HISTORY
from harstream.protocol import requests
from harstream.protocol.history import Entry, HistoryPage, Subject, Total

Ask = Callable[[requests.History], HistoryPage]
SUBJECT = Subject.__struct_fields__
MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# Text that a spreadsheet would convert: it starts with no letter, or is a truth value, or a date such as "march 1".
CONVERTED = rf"(?is)[\W\d].*|true|false|({MONTHS})[a-z]*[ ./-]?\d[\d ,./-]*"
# Where cells are parted by semicolons, a formula could also start within a label.
INNER_FORMULA = r'(?<=;)(?=[\s"]*[=+@-])'


def history(
    *,
    stream: str | None = None,
    label: str | None = None,
    since: str | None = None,
    until: str | None = None,
    summary: bool = False,
    json: Json = False,
    csv: bool = False,
    clear: bool = False,
    yes: bool = False,
    box: Box = BOX,
) -> int:
    """Show what happened: episodes, events, occupancy, and changes of health and of models. The daemon may be stopped.

    Args:
        stream: Only this stream.
        label: Only this label's episodes and events.
        since: Such as 12h, 7d, yesterday, 22:00, 2027-01-31 or 2027-01-31T22:00. Otherwise all that is kept.
        until: The same forms. Otherwise now.
        summary: Totals for each local day.
        csv: Print CSV for a spreadsheet.
        clear: Delete the whole history.
        yes: Do not ask before clearing. Only a terminal is ever asked.
    """
    request = requests.History(stream=stream, label=label, since=since, until=until, summary=summary)
    if json and csv:
        raise HarstreamError("bad_request", "give --json or --csv, not both")
    if clear:
        if request != requests.History():
            raise HarstreamError(
                "bad_request", "--clear deletes all of it, and takes no filter; `forget` purges a label"
            )
        return _clear(box, yes=yes, json=json)
    with ExitStack() as stack:
        client = box.running()
        page = whole_history(stack.enter_context(client).ask_history if client else _from_file(box, stack), request)
    if page.warning:
        complain(f"warning: {page.warning}")
    if json:
        say_json(page)
    elif csv:
        _say_csv(_total_cells(page.totals) if summary else _entry_cells(page.entries))
    elif not (page.entries or page.totals):
        say("nothing is recorded for that")
    elif summary:
        rows = [(one.day, *_subject(one), _length(one.seconds), one.count) for one in page.totals]
        say_table(("day", "where", "kind", "what", "time", "began"), rows)
    else:
        say_table(("start", "where", "kind", "what", "lasted", ""), map(_row, page.entries))
    return 0


def _clear(box: Box, *, yes: bool, json: bool) -> int:
    if sys.stdin.isatty() and sys.stderr.isatty() and not yes and not agrees("Delete the whole history?"):
        complain("cancelled: nothing changed")
        return 1
    if client := box.running():
        with client:
            client.clear_history()
    else:
        from harstream.history.database import delete, explaining

        with explaining(path := _file(box, needed=not box.file().exists())):
            delete(path)
    say_json({"ok": True}) if json else say("the history is cleared")
    return 0


def _file(box: Box, *, needed: bool = True) -> Path:
    if box.config and not box.config.exists():
        raise HarstreamError("bad_input", f"there is no configuration {box.config}")
    if not (path := box.places().state_dir / HISTORY).exists() and needed:
        raise HarstreamError("not_found", f"no daemon was found, and there is no {path}; give --config or --control")
    return path


def _from_file(box: Box, stack: ExitStack) -> Ask:
    from harstream.history.database import Database, explaining
    from harstream.history.query import answer

    stack.enter_context(explaining(path := _file(box)))
    database = stack.enter_context(closing(Database(path)))
    return lambda request: answer(database, request)


def _subject(one: Subject) -> tuple[str | None, ...]:
    return one.stream or one.model, one.kind, one.label or one.state


def _row(one: Entry) -> tuple[str | None, ...]:
    remarks = (
        "still going on" if one.ongoing else None,
        one.reason,
        None if one.confidence is None else f"{one.confidence:.0%}",
        None if one.version is None else f"version {one.version}",
    )
    lasted = "" if one.kind in ("event", "model") else _length(one.end - one.start)
    return (
        f"{datetime.fromtimestamp(one.start):%Y-%m-%d %H:%M:%S}",
        *_subject(one),
        lasted,
        "; ".join(filter(None, remarks)),
    )


def _length(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def _entry_cells(entries: Sequence[Entry]) -> Iterator[Sequence[object]]:
    details = "ongoing", "reason", "confidence", "count", "version"
    yield "start", "end", "utc_offset_h", "seconds", *SUBJECT, *details
    for one in entries:
        start, end = (datetime.fromtimestamp(at).astimezone() for at in (one.start, one.end))
        offset_h = (start.utcoffset() or timedelta()) / timedelta(hours=1)
        times = f"{start:%Y-%m-%d %H:%M:%S}", f"{end:%Y-%m-%d %H:%M:%S}", offset_h, round(one.end - one.start, 3)
        yield *times, *(_cell(getattr(one, field)) for field in (*SUBJECT, *details))


def _total_cells(totals: Sequence[Total]) -> Iterator[Sequence[object]]:
    yield "day", *SUBJECT, "seconds", "count"
    for one in totals:
        yield one.day, *(_cell(getattr(one, field)) for field in SUBJECT), one.seconds, one.count


def _cell(value: object) -> object:
    """An apostrophe keeps a spreadsheet from taking users' text for a formula, a number, a date or a truth value."""
    if not isinstance(value, str):
        return value
    return ("'" if re.fullmatch(CONVERTED, value) else "") + re.sub(INNER_FORMULA, "'", value)


def _say_csv(rows: Iterator[Sequence[object]]) -> None:
    import csv

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8-sig")  # Without the mark, Excel does not read it as UTF-8.
    csv.writer(sys.stdout).writerows(rows)
