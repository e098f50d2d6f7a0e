"""Reads the labels file of a continuous recording: start, end, label."""

import csv
import re
from pathlib import Path

from harstream import limits, names
from harstream.errors import HarstreamError
from harstream.protocol.requests import Span
from harstream_common.charsets import to_text

COLUMNS = ("start", "end", "label")
SEPARATORS = "\t;|, "
_SECONDS = re.compile(r"\+?(?:(?:(\d+):)?(\d+):)?((?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d{1,2})?)\s*s?", re.IGNORECASE)
# What a spreadsheet saves for a failed formula. In any language most end in ! or ?, or are shaped like #N/A.
_FAILED_FORMULA = re.compile(
    r"#[¡¿]?[^\W\d_a-z][^\sa-z]*[!?]|#\w/\w|Err:\d+"
    r"|#(?:NV|YOK|HIÁNYZIK|NEDOSTUPNÝ|NENÍ_K_DISPOZICI|GETTING_DATA)"
)
_NO_TIME = re.compile(r"#{3,}|#[^\W\d_a-z]+")  # A column that is too narrow, or an error that is not listed above.


def read_spans(path: Path) -> tuple[Span, ...]:
    if path.stat().st_size > limits.REQUEST_BYTES:
        raise HarstreamError("limit", f"{path}: a labels file holds at most {limits.REQUEST_BYTES >> 20} MB")
    lines = to_text(path.read_bytes()).splitlines()
    # The separator is the one under which most lines read as a span or, if none does, as a faulty one.
    readings = [_parse(lines, separator) for separator in SEPARATORS]
    spans, faults = max(readings, key=lambda parsed: (len(parsed[0]), 0 if parsed[0] else len(parsed[1])))
    if faults or not spans:
        raise HarstreamError("bad_input", f"{path}: {faults[0] if faults else 'no line reads as start, end, label'}")
    return tuple(sorted(spans, key=lambda span: span.start))


def _parse(lines: list[str], separator: str) -> tuple[list[Span], list[str]]:
    spans, faults, order = list[Span](), list[str](), None
    for number, line in enumerate(lines, 1):
        row = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
        cells = [cell.strip() for cell in row]
        if not any(cells) or (line.startswith("#") and not _is_failed_row(cells)):
            continue
        headings = [re.split(r"[\W_]", cell.casefold())[0] for cell in cells]
        if set(COLUMNS) <= set(headings):
            order, faults = [headings.index(column) for column in COLUMNS], faults if spans else []
            continue
        try:
            spans.append(_span([cells[column] for column in order] if order else [cell for cell in cells if cell]))
        except (ValueError, IndexError, HarstreamError) as error:
            # Anything else above the first span is a title.
            if spans or order or _SECONDS.fullmatch(cells[0]) or _is_failed_row(cells):
                cause = error if isinstance(error, HarstreamError) else "expected start, end (in seconds) and label"
                faults.append(f"line {number}, {line[:80]!r}: {cause}")
    return spans, faults


def _is_failed_row(cells: list[str]) -> bool:
    """Whether the row starts with a spreadsheet's error, as opposed to a comment or a title."""
    first, *others = filter(None, cells)
    like_a_span = len(others) == 2 and (_SECONDS.fullmatch(others[0]) or others[0] == first != others[1])
    return bool(_FAILED_FORMULA.fullmatch(first) or (_NO_TIME.fullmatch(first) and like_a_span))


def _span(cells: list[str]) -> Span:
    if failed := next(filter(_FAILED_FORMULA.fullmatch, cells), None):
        raise HarstreamError("bad_input", f"{failed} is a spreadsheet's error; mend that cell, and save the file again")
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
