"""Reads arrays and their labels by the rules for a table in a file: the same names, units and missing values."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from harstream.datasets import frames
from harstream.datasets.recordings import Recording
from harstream.errors import HarstreamError
from harstream.pipeline.channels import listed
from harstream.protocol.requests import Attachment, Span
from harstream_adapters import DecodeStats, Samples, SourceSettings
from harstream_adapters.formats.table.plan import ColumnPlan
from harstream_adapters.settings import Positive
from harstream_models import UNKNOWN
from harstream_models.model import Arrays
from harstream_models.recipe import Recipe

FIRST_ROWS = 16  # They tell the unit of a time column whose name states none.
SHAPES = "give a list of arrays [time, channel], or one array [n, time, channel]"

LabelType = Literal["str", "int", "float", "bool"]


class ArrayLayout(msgspec.Struct, frozen=True, kw_only=True):
    """How a model's arrays and labels were given. It is stored with the model, so a loaded one takes the same."""

    channels: tuple[str, ...] | None = None
    units: dict[str, str] = {}
    rate: Positive | None = None
    label_type: LabelType = "str"

    def to_part(self) -> Arrays:
        return {"json": np.frombuffer(msgspec.json.encode(self), np.uint8)}

    @classmethod
    def from_part(cls, part: Arrays) -> "ArrayLayout":
        try:
            return msgspec.json.decode(part["json"].tobytes(), type=cls)
        except (KeyError, msgspec.DecodeError) as error:
            raise _refusal(f"the model's array layout cannot be read: {error}") from None


class ArrayReader:
    """Turns arrays [time, channel] into samples. A row with a missing value is dropped, which leaves a gap."""

    def __init__(self, layout: ArrayLayout, recipe: Recipe) -> None:
        self.channels, self.stats = layout.channels, DecodeStats()
        self._rate, self._recipe, self._units = layout.rate, recipe, layout.units
        self._plans: dict[tuple[str, ...], ColumnPlan] = {}

    @property
    def signal_channels(self) -> tuple[str, ...]:
        """The channels as a model sees them. Empty until an array has been read."""
        return next((plan.channels for plan in self._plans.values()), ())

    def read(self, signal: Any) -> list[Samples]:
        """A whole recording."""
        names, table = self._table(signal)
        if not (samples := self._samples(names, table, 0)) and len(table):
            raise _refusal(f"no row can be used: {self.stats.first_fault}")
        return samples

    def stream(self, chunks: Iterable[Any]) -> Iterator[Samples]:
        """Consecutive parts of one recording. A part may be a single row."""
        rows = 0
        parts: Iterable[Any] = [chunks] if hasattr(chunks, "columns") else chunks
        for chunk in parts:
            if np.ndim(chunk) == 1:
                chunk = chunk.to_frame().T if hasattr(chunk, "to_frame") else np.atleast_2d(chunk)
            names, table = self._table(chunk)
            yield from self._samples(names, table, rows)
            rows += len(table)

    def _table(self, signal: Any) -> tuple[tuple[str, ...], NDArray[np.float64]]:
        """The columns' names, and their values."""
        if frames.has_headings(signal):
            self.channels = self.channels or frames.usable_headings(signal)
            columns = frames.pick(signal, self.channels, has_rate=bool(self._rate))
            return tuple(columns), np.transpose(list(columns.values()))
        table = frames.real_numbers(signal, "the values are not a table of real numbers")
        if table.ndim != 2:
            raise _refusal(f"the shape {list(table.shape)} is not [time, channel]; {SHAPES}")
        self.channels = self.channels or self._default_channels(table.shape[1])
        if len(table) and table.shape[1] != len(self.channels):
            fix = "transpose it to [time, channel]" if len(table) == len(self.channels) else "name each in `channels`"
            raise _refusal(f"the shape {list(table.shape)} does not fit the channels {listed(self.channels)}; {fix}")
        return self.channels, table

    def _default_channels(self, count: int) -> tuple[str, ...]:
        sensor = self._recipe.sensor
        if sensor.needs_triads or sensor.radio:
            example = '"rx0_tx0_tone1 (dB)", ...' if sensor.radio else '"acc_x (g)", "acc_y (g)", "acc_z (g)"'
            raise _refusal(f"the features depend on what each column is; name the {count}, as in channels=[{example}]")
        return tuple(f"column_{number + 1}" for number in range(count))

    def _plan(self, names: tuple[str, ...], table: NDArray[np.float64]) -> ColumnPlan:
        if names not in self._plans:
            first_rows = table[:FIRST_ROWS].tolist()
            self._plans[names] = ColumnPlan(names, first_rows, (), SourceSettings(units=self._units), self.stats)
        return self._plans[names]

    def _samples(self, names: tuple[str, ...], table: NDArray[np.float64], first_row: int) -> list[Samples]:
        if not len(table):
            return []
        plan = self._plan(names, table)
        if not plan.channels:
            raise _refusal(f"none of the columns {listed(names)} is a signal")
        if self._rate and len(plan.used) == len(plan.channels):  # The table has no clock of its own.
            table = np.column_stack([table, np.arange(first_row, first_row + len(table)) / self._rate])
            plan = self._plan((*names, frames.SECONDS), table)
        found = [Samples(rows.channels, rows.values, rows.clock) for rows in plan.rows(table[:, plan.used])]
        if any(run.time is not None and (np.diff(run.time) < 0).any() for run in found):
            raise _refusal("the time column runs backwards; sort the rows, or split the array there")
        return found


def as_signals(signals: Any) -> list[Any]:
    if isinstance(signals, str | bytes | Mapping) or not isinstance(signals, Iterable):
        raise _refusal(f"the signals are a {type(signals).__name__}; {SHAPES}")
    if len(shape := getattr(signals, "shape", ())) == 2:
        raise _refusal(f"the signals are one table {list(shape)}; {SHAPES}, with one label for each")
    return list(signals)


def label_names(labels: Any, count: int) -> tuple[list[str], LabelType]:
    """Each label as the text that a model stores, and the type in which to give it back."""
    values = np.asarray(labels, object)
    if values.shape not in ((count,), (count, 1)):
        given = f"the shape {list(values.shape)}" if values.ndim else repr(labels)
        raise _refusal(f"{count} signals need a list of {count} labels, not {given}")
    plain = [value.item() if isinstance(value, np.generic) else value for value in values.flat]
    named = list(map(_label_name, plain))
    kinds: dict[LabelType, Any] = {"bool": bool, "int": int, "float": Real}
    fitting = (name for name, kind in kinds.items() if all(isinstance(one, kind) or one == UNKNOWN for one in plain))
    return named, next(fitting, "str")


def with_truths(recordings: Sequence[Recording], labels: Any) -> list[Recording]:
    """The recordings, each with its label or its list of spans (start, end, label)."""
    if isinstance(labels, str) or not isinstance(labels, Collection) or not 0 < len(recordings) == len(labels):
        raise _refusal(f"give one signal or more, and a list with a label or spans for each of the {len(recordings)}")

    def span(given: Any) -> Span:
        with suppress(TypeError, ValueError):
            start, end, label = given
            if 0 <= float(start) < float(end):
                return Span(float(start), float(end), label_names([label], 1)[0][0])
        raise _refusal(f"a span is (start, end, label), in seconds from the first sample, not {given!r}")

    def about(name: str, given: Any) -> Attachment:
        if isinstance(given, str) or not isinstance(given, Iterable):
            return Attachment(name=name, label=label_names([given], 1)[0][0])
        return Attachment(name=name, spans=tuple(map(span, given)))

    return [one._replace(about=about(one.about.name, given)) for one, given in zip(recordings, labels, strict=True)]


def label_values(names: Sequence[str], label_type: LabelType) -> NDArray[Any]:
    """The inverse of `label_names`. If any label is not of that type, as after a lesson by name, all stay text."""
    with suppress(ValueError, KeyError, OverflowError):
        values = np.array([{"True": True, "False": False}[name] for name in names] if label_type == "bool" else names)
        if [_label_name(value) for value in values.astype(label_type).tolist()] == list(names):
            return values.astype(label_type)
    return np.array(names, str)


def _label_name(label: object) -> str:
    if label is None or (label == label) is not True:  # NaN is unequal to itself, and pandas' NA does not say.
        raise _refusal("a label is missing; give signals that have none as `unlabelled`")
    if isinstance(label, float) and label.is_integer():  # 1.0 and 1 are one label.
        return str(int(label))
    return label.decode() if isinstance(label, bytes) else str(label)


def _refusal(message: str) -> HarstreamError:
    return HarstreamError("bad_input", message)
