"""Reads the labels file of a continuous recording: start, end, label."""

import csv
import re
from pathlib import Path

from harstream import limits, names
from harstream.errors import HarstreamError
from harstream.requests import Span
from harstream_adapters.charsets import to_text

COLUMNS = ("start", "end", "label")
SEPARATORS = "\t;|, "
_SECONDS = re.compile(r"\+?(?:(?:(\d+):)?(\d+):)?((?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d{1,2})?)\s*s?", re.IGNORECASE)


def read_spans(path: Path) -> tuple[Span, ...]:
    if path.stat().st_size > limits.REQUEST_BYTES:
        raise HarstreamError("limit", f"{path}: a labels file holds at most {limits.REQUEST_BYTES >> 20} MB")
    lines = to_text(path.read_bytes()).splitlines()
    # The separator is the one under which most lines read as a span.
    spans, faults = max((_parse(lines, separator) for separator in SEPARATORS), key=lambda parsed: len(parsed[0]))
    if faults or not spans:
        raise HarstreamError("bad_input", f"{path}: {faults[0] if faults else 'no line reads as start, end, label'}")
    return tuple(sorted(spans, key=lambda span: span.start))


def _parse(lines: list[str], separator: str) -> tuple[list[Span], list[str]]:
    spans, faults, order = list[Span](), list[str](), None
    for number, line in enumerate(lines, 1):
        row = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
        cells = [cell.strip() for cell in row]
        if not any(cells) or line.startswith("#"):
            continue
        headings = [re.split(r"[\W_]", cell.casefold())[0] for cell in cells]
        if set(COLUMNS) <= set(headings):
            order, faults = [headings.index(column) for column in COLUMNS], faults if spans else []
            continue
        try:
            spans.append(_span([cells[column] for column in order] if order else [cell for cell in cells if cell]))
        except (ValueError, IndexError, HarstreamError) as error:
            if spans or order or _SECONDS.fullmatch(cells[0]):  # Anything else above the first span is a title.
                cause = error if isinstance(error, HarstreamError) else "expected start, end (in seconds) and label"
                faults.append(f"line {number}, {line[:80]!r}: {cause}")
    return spans, faults


def _span(cells: list[str]) -> Span:
    start, end, label = cells
    span = Span(_seconds(start), _seconds(end), names.answer(label))
    if span.end <= span.start:
        raise HarstreamError("bad_input", "the end is not after the start")
    return span


def _seconds(cell: str) -> float:
    if not (match := _SECONDS.fullmatch(cell)):
        raise ValueError(cell)
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    return 3600 * hours + 60 * minutes + seconds
