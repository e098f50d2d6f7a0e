"""The terminal. Results go to standard output, and progress, warnings and questions to standard error."""

import select
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import msgspec

from harstream.names import printable
from harstream_models.report import Estimate, Report

Advance = Callable[[str, float], None]


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def complain(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def agrees(question: str, patience_s: float | None = None) -> bool:
    """No answer within `patience_s` is a no."""
    print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    if patience_s and not select.select([sys.stdin], [], [], patience_s)[0]:
        complain("")
        return False
    return sys.stdin.readline().strip().casefold() in ("y", "yes")


def enter_pressed() -> bool:
    """Only a terminal is read: a script's own input is not ours to take."""
    return sys.stdin.isatty() and bool(select.select([sys.stdin], [], [], 0)[0]) and bool(sys.stdin.readline())


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def say_json(value: object) -> None:
    print(as_json(value), flush=True)


def say_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.cells import cell_len, set_cell_size

    cells = [[printable("-" if cell is None else str(cell)) for cell in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(set_cell_size, row, widths)).rstrip())


def percent(share: float | None) -> str | None:
    return None if share is None else f"{100 * share:.1f}%"


def say_report(report: Report) -> None:
    if report.estimates:
        headings = "label", "shown", "tested", "estimate before", "after", "likely range", "confused with"
        say_table(headings, map(_row, report.estimates))
        if any(one.measured is not None for one in report.estimates):
            say("tested: what the model got right of this lesson, before it learned from it")
    for event in report.events:
        say(f"{event.label}: {event.summary}")
    for name, share in report.figures.items():
        say(f"{name}: {percent(share)}")
    for note in report.notes:
        say(f"note: {note}")
    for reason in report.reasons:
        say(f"gate: {reason}")


def _row(one: Estimate) -> tuple[str | None, ...]:
    """Whole percentages, because the estimates are no finer."""
    tested, before, after = (
        None if share is None else f"{share:.0%}" for share in (one.measured, one.before, one.after)
    )
    likely = None if one.low is None or one.high is None else f"{100 * one.low:.0f}-{one.high:.0%}"
    shown, confused = "yes" if one.taught else "", one.confused_with or ""
    return (
        one.label,
        shown,
        tested,
        None if one.taught else before,
        "rejected" if one.rejected else after,
        likely,
        confused,
    )


@contextmanager
def progress_bar() -> Iterator[Advance]:
    """A bar on a terminal. Elsewhere, nothing."""
    if not sys.stderr.isatty():
        yield lambda _what, _share: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task("", total=1)
        yield lambda what, share: bar.update(task, description=printable(what), completed=share)
