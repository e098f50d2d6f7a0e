"""Reads a data set into arrays, as `Recognizer` and scikit-learn take them."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from harstream.datasets.frames import SECONDS
from harstream.datasets.layouts import DataSet
from harstream.datasets.recordings import Recording, channels_of, naming, samples_of, with_columns_decided
from harstream.errors import HarstreamError
from harstream.estimator import as_input_errors
from harstream.pipeline.channels import pick
from harstream.protocol.requests import Span
from harstream_adapters import Samples, SourceSettings

Table = NDArray[np.float64]


@dataclass(frozen=True)
class Signals:
    channels: tuple[str, ...]  # The last is the time, if the data has a clock or a rate.
    signals: list[Table]  # [time, channel], one for each run of one label by one person.
    labels: list[str]
    domains: list[str] | None


def read_dataset(
    data: str | os.PathLike[str],
    *,
    domains: bool = False,
    label_column: str | int | None = None,
    domain_column: str | int | None = None,
    skip_label: Any = (),
    unknown_label: Any = (),
    **settings: Any,
) -> Signals:
    """Reads what `harstream train` reads, with its options. Further keywords are a stream's settings, as `rate` is."""
    with as_input_errors():
        chosen = msgspec.convert(settings, SourceSettings)
        source = DataSet(
            path=Path(data),
            domains=domains,
            label_column=None if label_column is None else str(label_column),
            domain_column=None if domain_column is None else str(domain_column),
            skip_label=np.ravel(skip_label).astype(str).tolist(),
            unknown_label=np.ravel(unknown_label).astype(str).tolist(),
        )
        recordings = source.labelled(chosen, clocked=False)
        chosen, channels = with_columns_decided((one.content for one in recordings), chosen), tuple[str, ...]()
        found: list[tuple[Table, str, str]] = []
        for one in recordings:
            with naming(one.about.name):
                channels = channels or channels_of(one.content, chosen)
                found += _signals(one, _unbroken(samples_of(one.content, chosen), channels), len(channels))
        if len(widths := {table.shape[1] for table, *_ in found}) != 1:
            cause = "only some recordings have a clock; give the others' `rate`" if widths else "there is no signal"
            raise HarstreamError("bad_input", f"{data}: {cause}")
    signals, labels, groups = map(list, zip(*found, strict=True))
    names = channels if widths == {len(channels)} else (*channels, SECONDS)
    return Signals(names, signals, labels, groups if source.has_domains else None)


def _unbroken(runs: Iterable[Samples], channels: tuple[str, ...]) -> Iterator[Table]:
    """The rows from each start of the clock to the next, with the time as a last column."""
    tables: list[Table] = []
    for run in runs:
        if run.restart and tables:
            yield np.concatenate(tables)
            tables = []
        if not run.absent:
            selection = pick(run.channels, channels, exactly=False)
            values = selection.of(run.values) if selection else run.values
            tables.append(np.column_stack([values] if run.time is None else [values, run.time]).astype(np.float64))
    if tables:
        yield np.concatenate(tables)


def _signals(recording: Recording, tables: Iterable[Table], width: int) -> Iterator[tuple[Table, str, str]]:
    """A labels file counts from the first sample, with no time for a restart. Without a clock it counts rows."""
    elapsed = 0.0
    for table in tables:
        time = elapsed + (table[:, -1] - table[0, -1] if table.shape[1] > width else np.arange(len(table)))
        elapsed = time[-1] + (time[-1] - time[-2] if len(time) > 1 else 0)
        for span in recording.about.spans or [Span(0, np.inf, recording.about.label or "")]:
            if len(rows := table[slice(*time.searchsorted([span.start, span.end]))]):
                yield rows, span.label, recording.domain
