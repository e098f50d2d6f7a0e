"""Finds the recording among named arrays, as NumPy, MATLAB and JSON files hold them."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.files.containers import Content
from harstream_adapters.files.whole import MAX_DEPTH, too_deep
from harstream_adapters.files.whole.tables import as_text
from harstream_adapters.formats.imu.names import parse_name, sensor_named
from harstream_adapters.formats.table.layout import MAX_COLUMNS
from harstream_adapters.samples import SensorError
from harstream_adapters.settings import SourceSettings

Arrays = dict[str, NDArray[Any]]

_MIN_ROWS = 16  # A smaller array beside the signal describes it, as a calibration does.
_TURNED_RATIO = 4  # An array that is this many times as wide as long is [channel, time].
_PAUSE_S = 60.0  # Put between the windows of an array, so that no model bridges them.
_RATE = re.compile(r"(?i)fs|sr|hz|s?rate(?:_hz)?|sampl(?:e|ing)_?(?:rate|freq|frequency)(?:_?hz)?")
_HEADINGS = re.compile(r"(?i)(?:col|column|channel|feature)s?(?:_?names)?|names|headers?")
_CSI = re.compile(r"(?i)csi|(?<![a-z])amp")


def named_arrays(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, NDArray[Any]]]:
    """Every array and single value, by its path with dots. A list of structs gives an array for each field."""
    if depth > MAX_DEPTH:
        raise too_deep()
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = {field: value[field] for field in value.dtype.names}
    elif isinstance(value, np.ndarray) and value.dtype.kind == "O":
        value = value.tolist()
    if isinstance(value, list) and value and all(isinstance(one, dict) for one in value):
        value = {key: [one.get(key) for one in value] for key in list(value[0])[:MAX_COLUMNS] if key in value[-1]}
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from named_arrays(inner, f"{path}.{key}" if path else str(key), depth + 1)
    elif (array := _as_array(value)) is not None and array.size:
        yield path, array.squeeze()


def _as_array(value: Any) -> NDArray[Any] | None:
    """None if it is ragged, or holds neither numbers nor text."""
    try:
        if not isinstance(value, np.ndarray):
            value = np.array(value, object)  # As text, one long string would set the size of every cell.
            kinds = set(map(type, value.ravel()))
            if any(issubclass(kind, str) for kind in kinds):
                return np.asarray(value, "U128")
            is_complex = any(issubclass(kind, complex | np.complexfloating) for kind in kinds)
            return np.asarray(value.astype(complex if is_complex else float))
        if value.dtype.kind in "SM":
            return value.astype(str)
        return value if value.dtype.kind in "biufcU" and value.itemsize else None
    except (ValueError, TypeError, OverflowError, RuntimeError):
        return None


def content_of(name: str, kind: str, found: Arrays, settings: SourceSettings) -> Content:
    """Arrays of one length lie side by side. The largest sets that length."""
    arrays = _chosen(found, settings.arrays)
    main = max((key for key in arrays if arrays[key].dtype.kind != "U"), key=lambda key: arrays[key].size, default=None)
    if main is None:
        raise SensorError(f"it holds no array of numbers with rows of one length{_listed(found)}")
    rate = settings.rate or next((_rate(one) for key, one in found.items() if _RATE.fullmatch(_last(key))), None)
    shape, notes = arrays[main].shape, []
    rows = shape[axis := _time_axis(main, arrays, settings)]
    if axis:
        notes.append(f"The array {list(shape)} is read with time along its axis of {rows}.")
    # The main array's axis comes first, in case two have that length.
    blocks = {
        key: np.moveaxis(one, axis if one.shape == shape else one.shape.index(rows), 0)
        for key, one in arrays.items()
        if rows in one.shape and not _HEADINGS.fullmatch(_last(key))
    }
    others = {key: one for key, one in arrays.items() if key not in blocks and one.dtype.kind != "U"}
    if any(one.ndim > 1 and max(one.shape) >= _MIN_ROWS for one in others.values()):
        raise SensorError(f"its arrays differ in length{_listed(arrays)}; choose with `arrays`, as in --arrays {main}")
    if others:
        notes.append(f"Not used as signal: {', '.join(others)[:200]}.")
    is_csi = arrays[main].dtype.kind == "c" or _CSI.search(main) or settings.format not in (None, "text")
    if len(shape) > 2 and not is_csi:
        blocks = _windows_in_a_row(blocks, main, rate)
        notes.append(f"The array {list(shape)} is read as {rows} windows, each apart from the next.")
    blocks = {key: block.reshape(len(block), -1) for key, block in blocks.items()}
    if sum(block.shape[1] for block in blocks.values()) > MAX_COLUMNS:
        raise SensorError(f"a table has at most {MAX_COLUMNS} columns{_listed(arrays)}")
    names = _column_names(blocks, main, found)
    return Content(name, as_text(names, list(blocks.values())), kind, rate=rate, notes=tuple(notes))


def _chosen(found: Arrays, wanted: tuple[str, ...]) -> Arrays:
    """`wanted` may name a struct, for all that it holds."""
    arrays = {key: array for key, array in found.items() if array.ndim}
    chosen: Arrays = {}
    for name in wanted:
        if not (fitting := {key: one for key, one in arrays.items() if f".{name}." in f".{key}."}):
            raise SensorError(f"`arrays` names {name!r}, which it does not hold{_listed(arrays)}")
        chosen |= fitting
    return chosen or arrays


def _time_axis(main: str, arrays: Arrays, settings: SourceSettings) -> int:
    """A vector beside the array tells, then the number of `columns`, and last the array's proportions."""
    shape = arrays[main].shape
    vectors = [len(one) for one in arrays.values() if one.ndim == 1 and len(one) in shape and len(one) >= _MIN_ROWS]
    if vectors:
        return shape.index(max(vectors))
    if len(shape) == 2 and len(settings.columns or ()) in shape:
        return int(len(settings.columns or ()) != shape[1])
    return len(shape) - 1 if shape[-1] >= _TURNED_RATIO * max(shape[:-1], default=0) else 0


def _windows_in_a_row(blocks: Arrays, main: str, rate: float | None) -> Arrays:
    """[window, time, channel] or [window, channel, time] as rows. What is stated for a window holds for its rows."""
    shape = blocks[main].shape
    if len(shape) > 3 or not rate:
        fix = "for [window, time, channel], set `rate` (--rate); for CSI amplitudes, --format csi_amplitude"
        raise SensorError(f"the array {list(shape)} is not [time, channel]; {fix}")
    count, length = shape[0], max(shape[1:])
    time = np.arange(count)[:, None] * (length / rate + _PAUSE_S) + np.arange(length) / rate
    rows = {"time (s)": time.ravel()}
    for key, block in blocks.items():
        if length in block.shape[1:]:
            rows[key] = np.moveaxis(block, 1 + block.shape[1:].index(length), 1).reshape(count * length, -1)
        elif block.ndim == 1 and block.nbytes * length <= 4 * blocks[main].nbytes:
            rows[key] = block.repeat(length)
    return rows


def _column_names(blocks: Arrays, main: str, found: Arrays) -> list[str]:
    """Empty for one array that nothing names, which is then read as a table with no header."""
    uses = Counter(map(_last, blocks))
    # A field's name stands alone, unless it is an axis or another struct has it too.
    needs_struct = {last for last, count in uses.items() if count > 1 or (last in ("x", "y", "z") and "z" in uses)}
    paths = ["_".join(key.split(".")[-2:]) if _last(key) in needs_struct else _last(key) for key in blocks]
    width = blocks[main].shape[1]
    headings = [one for key, one in found.items() if _HEADINGS.fullmatch(_last(key)) and one.shape == (width,)]
    names: list[str] = []
    for path, (key, block) in zip(paths, blocks.items(), strict=True):
        count = block.shape[1]
        if key == main and headings and headings[0].dtype.kind == "U":
            names += headings[0].tolist()
        elif count == 1:  # Beside a matrix, y is what scikit-learn calls the labels.
            names.append("label" if width > 1 and re.fullmatch(r"(?i)y(?:_(?:train|test|val))?", path) else path)
        elif count == 3 and sensor_named(path) and parse_name(f"{path}_x").role == "axis":
            names += [f"{path}_{axis}" for axis in "xyz"]
        elif key == main and not _CSI.search(path):
            names += [f"column_{number}" for number in range(len(names) + 1, len(names) + count + 1)]
        else:
            names += [f"{path}_{number}" for number in range(count)]
    return [] if names[0] in ("", "column_1") and len(blocks) == 1 else names


def _rate(stated: NDArray[Any]) -> float | None:
    return float(stated) if not stated.ndim and stated.dtype.kind in "iuf" and 1e-3 < float(stated) <= 1e6 else None


def _last(path: str) -> str:
    return path.rpartition(".")[2]


def _listed(arrays: Arrays) -> str:
    shapes = [f"{key[:40]} {list(array.shape)}".strip() for key, array in arrays.items() if array.ndim]
    return f": it has {', '.join(shapes[:12])}" if shapes else ""
