"""Reads arrays and their labels by the rules for a table in a file: the same names, units and missing values."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from harstream.errors import HarstreamError
from harstream.pipeline.channels import listed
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
        self._plan: ColumnPlan | None = None

    @property
    def signal_channels(self) -> tuple[str, ...]:
        """The channels as a model sees them. Empty until an array has been read."""
        return self._plan.channels if self._plan else ()

    def read(self, signal: Any) -> list[Samples]:
        """A whole recording."""
        table = self._table(signal)
        if not (samples := self._samples(table, 0)) and len(table):
            raise _refusal(f"no row can be used: {self.stats.first_fault}")
        return samples

    def stream(self, chunks: Iterable[Any]) -> Iterator[Samples]:
        """Consecutive parts of one recording."""
        rows = 0
        for chunk in chunks:
            table = self._table(np.atleast_2d(chunk) if np.ndim(chunk) == 1 else chunk)
            yield from self._samples(table, rows)
            rows += len(table)

    def _table(self, signal: Any) -> NDArray[np.float64]:
        if (headings := getattr(signal, "columns", None)) is not None:
            signal = self._by_name(signal, list(headings))
        try:
            if np.iscomplexobj(signal):
                raise TypeError("they are complex; give CSI as amplitudes in dB, as `harstream_adapters.read` does")
            table = np.asarray(signal, np.float64)
        except (TypeError, ValueError) as error:
            raise _refusal(f"the values are not a table of real numbers: {error}") from None
        if table.ndim != 2:
            raise _refusal(f"the shape {list(table.shape)} is not [time, channel]; {SHAPES}")
        self.channels = self.channels or self._default_channels(table.shape[1])
        if len(table) and table.shape[1] != len(self.channels):
            fix = "transpose it to [time, channel]" if len(table) == len(self.channels) else "name each in `channels`"
            raise _refusal(f"the shape {list(table.shape)} does not fit the channels {listed(self.channels)}; {fix}")
        return table

    def _by_name(self, frame: Any, headings: list[Any]) -> Any:
        """A data frame's columns, in the order of `channels`. A heading need not repeat the channel's unit."""
        if not all(isinstance(heading, str) for heading in headings):
            return frame
        self.channels = self.channels or tuple(headings)
        wanted = [name if name in headings else name.partition(" (")[0] for name in self.channels]
        if missing := [name for name in wanted if name not in headings]:
            raise _refusal(f"the columns {listed(headings)} lack {listed(missing)}; rename them, or give an array")
        return frame[wanted]

    def _default_channels(self, count: int) -> tuple[str, ...]:
        sensor = self._recipe.sensor
        if sensor.needs_triads or sensor.radio:
            example = '"rx0_tx0_tone1 (dB)", ...' if sensor.radio else '"acc_x (g)", "acc_y (g)", "acc_z (g)"'
            raise _refusal(f"the features depend on what each column is; name the {count}, as in channels=[{example}]")
        return tuple(f"column_{number + 1}" for number in range(count))

    def _samples(self, table: NDArray[np.float64], first_row: int) -> list[Samples]:
        if not len(table):
            return []
        names = list(self.channels or ())
        if self._rate:  # This clock comes last, so that a time column of the array's own is preferred.
            table = np.column_stack([table, np.arange(first_row, first_row + len(table)) / self._rate])
            names.append("time (s)")
        if self._plan is None:
            first_rows = table[:FIRST_ROWS].tolist()
            self._plan = ColumnPlan(names, first_rows, (), SourceSettings(units=self._units), self.stats)
        if not self._plan.channels:
            raise _refusal(f"none of the columns {listed(self.channels or ())} is a signal")
        found = [Samples(rows.channels, rows.values, rows.clock) for rows in self._plan.rows(table[:, self._plan.used])]
        if any(run.time is not None and (np.diff(run.time) < 0).any() for run in found):
            raise _refusal("the time column runs backwards; sort the rows, or split the array there")
        return found


def as_signals(signals: Any) -> list[Any]:
    if isinstance(signals, str | bytes) or not isinstance(signals, Iterable):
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
    kinds: dict[LabelType, Any] = {"bool": bool, "int": int, "float": Real}
    fitting = (name for name, kind in kinds.items() if all(isinstance(one, kind) or one == UNKNOWN for one in plain))
    return list(map(_label_name, plain)), next(fitting, "str")


def label_values(names: Sequence[str], label_type: LabelType) -> NDArray[Any]:
    """The inverse of `label_names`. If any label is not of that type, as after a lesson by name, all stay text."""
    with suppress(ValueError, KeyError, OverflowError):
        values = np.array([{"True": True, "False": False}[name] for name in names] if label_type == "bool" else names)
        if [_label_name(value) for value in values.astype(label_type).tolist()] == list(names):
            return values.astype(label_type)
    return np.array(names, str)


def _label_name(label: object) -> str:
    if label is None or label != label:
        raise _refusal("a label is missing; give signals that have none as `unlabelled`")
    if isinstance(label, float) and label.is_integer():  # 1.0 and 1 are one label.
        return str(int(label))
    return label.decode() if isinstance(label, bytes) else str(label)


def _refusal(message: str) -> HarstreamError:
    return HarstreamError("bad_input", message)
