"""Finds the recording among named arrays, as NumPy, MATLAB and JSON files hold them."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.files.containers import Content
from harstream_adapters.files.whole import MAX_BYTES, MAX_DEPTH, too_deep
from harstream_adapters.files.whole.tables import as_table
from harstream_adapters.formats.imu.names import parse_name, sensor_named
from harstream_adapters.formats.table.layout import MAX_COLUMNS
from harstream_adapters.samples import SensorError
from harstream_adapters.settings import SourceSettings

Arrays = dict[str, NDArray[Any]]

_MIN_ROWS = 16  # A smaller array beside the signal describes it, as a calibration does.
_LONGEST_TEXT = 128
_TURNED_RATIO = 4  # An array that is this many times as wide as long is [channel, time].
_PAUSE_S = 60.0  # Put between the windows of an array, so that no model bridges them.
_RATE = re.compile(r"(?i)fs|sr|hz|s?rate(?:_hz)?|sampl(?:e|ing)_?(?:rate|freq|frequency)(?:_?hz)?")
_HEADINGS = re.compile(r"(?i)(?:col|column|channel|feature)s?(?:_?names)?|names|headers?")
_CSI, _AMPLITUDE, _PHASE = map(re.compile, ("(?i)csi", "(?i)amp|mag|abs", "(?i)pha|angle"))
_LABELS = re.compile(r"(?i)y(?:_(?:train|test|val))?|labels?|targets?")  # Beside a matrix, as in scikit-learn.
_INTEL_TONES = 30


def named_arrays(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, NDArray[Any]]]:
    """Every array and single value, by its path with dots. A list of structs gives an array for each field."""
    if depth > MAX_DEPTH:
        raise too_deep()
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = {field: value[field] for field in value.dtype.names}
    elif isinstance(value, np.ndarray) and value.dtype.kind == "O":
        value = value.tolist()
    if isinstance(value, list) and value and all(isinstance(one, dict) for one in value):
        value = {key: [one.get(key) for one in value] for key in min(value, key=len)}
    elif isinstance(value, list) and len({one.shape for one in value if getattr(one, "ndim", 0) > 1}) > 1:
        value = dict(enumerate(value, 1))  # Cells that each hold a take.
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
            is_complex = any(issubclass(kind, complex | np.complexfloating) for kind in kinds)
            with suppress(ValueError):
                return np.asarray(value, complex if is_complex else float)
            length = min(max(len(str(cell)) for cell in value.ravel()), _LONGEST_TEXT)
            is_text = all(issubclass(kind, str | None) for kind in kinds) and 4 * length * value.size <= MAX_BYTES
            return np.asarray(value, f"U{length}") if is_text else None
        if value.dtype.kind in "SM":
            return value.astype(str)
        return value if value.dtype.kind in "biufcU" and value.itemsize else None
    except (ValueError, TypeError, OverflowError, RuntimeError):
        return None


def content_of(name: str, kind: str, found: Arrays, settings: SourceSettings) -> Content:
    """Arrays of one length lie side by side. The largest sets that length."""
    arrays = _chosen(found, settings.arrays)
    numeric = [key for key in arrays if arrays[key].dtype.kind != "U"]
    if not numeric:
        raise SensorError(f"it holds no array of numbers with rows of one length{_listed(found)}")
    main = max(numeric, key=lambda key: (arrays[key].size, not _PHASE.search(key)))
    rate = settings.rate or next((_rate(one) for key, one in found.items() if _RATE.fullmatch(_last(key))), None)
    shape = arrays[main].shape
    is_csi = len(shape) > 1 and bool(
        arrays[main].dtype.kind == "c" or _CSI.search(main) or (settings.format or "").startswith("csi_")
    )
    axis = _time_axis(main, arrays, settings, is_csi=is_csi)
    notes = [f"The array {list(shape)} is read with time along its axis of {shape[axis]}."] if axis else []
    blocks = _side_by_side(arrays, main, axis)
    if is_csi:
        blocks = {key: block for key, block in blocks.items() if block.ndim == 1} | {main: _csi(blocks[main], notes)}
    twins = [key for key in blocks if len(shape) > 1 and arrays[key].shape == shape and not sensor_named(key)]
    if len(twins) > 1 and not settings.arrays:
        fix = f"choose one with `arrays` (--arrays {twins[0]}), or name all that were measured together"
        raise SensorError(f"its arrays may be several recordings{_listed(arrays)}; {fix}")
    if others := [key for key in numeric if key not in blocks]:
        notes.append(f"Not used as signal: {', '.join(others)[:200]}.")
    if len(shape) > 2 and not is_csi:
        blocks = _windows_in_a_row(blocks, main, rate, settings)
        notes.append(f"The array {list(shape)} is read as {shape[axis]} windows, each apart from the next.")
    blocks = {key: block.reshape(len(block), -1) for key, block in blocks.items()}
    if sum(block.shape[1] for block in blocks.values()) > MAX_COLUMNS:
        raise SensorError(f"a table has at most {MAX_COLUMNS} columns{_listed(arrays)}")
    width = blocks[main].shape[1]
    # `columns` may name those of the largest array alone.
    given = settings.columns if len(settings.columns or ()) == width else None
    headings = given or (_csi_headings(main, blocks[main]) if is_csi else _headings(found, width))
    names = _column_names(blocks, main, headings)
    columns = tuple(names) if given else None
    text = as_table([] if given else names, list(blocks.values()))
    return Content(name, text, kind, columns=columns, rate=rate, notes=tuple(notes))


def _side_by_side(arrays: Arrays, main: str, axis: int) -> Arrays:
    """Those as long as the main one, with time along their first axis."""
    shape = arrays[main].shape
    blocks = {
        key: np.moveaxis(one, axis if one.shape == shape else one.shape.index(shape[axis]), 0)
        for key, one in arrays.items()
        if key == main or (shape[axis] in one.shape and not _HEADINGS.fullmatch(_last(key)))
    }
    if any(one.ndim > 1 and max(one.shape) >= _MIN_ROWS for key, one in arrays.items() if key not in blocks):
        raise SensorError(f"its arrays differ in length{_listed(arrays)}; choose with `arrays`, as in --arrays {main}")
    return blocks


def _csi(block: NDArray[Any], notes: list[str]) -> NDArray[Any]:
    """[packet, antenna, subcarrier]. The longest of a packet's axes holds the subcarriers."""
    block = np.moveaxis(block, 1 + int(np.argmax(block.shape[1:])), -1)
    block = block.reshape(len(block), -1, block.shape[-1])
    if block.shape[1] > 1 and block.shape[2] != _INTEL_TONES:  # A table's row would pass for one wider band.
        notes.append(f"Of its {block.shape[1]} antennas and streams, the first is used.")
        return block[:, :1]
    return block


def _csi_headings(path: str, block: NDArray[Any]) -> list[str]:
    stem = "csi_amplitude" if _AMPLITUDE.search(path) and block.dtype.kind != "c" else "csi"
    return [f"{stem}_{number}" for number in range(block.shape[1])]


def _headings(found: Arrays, width: int) -> list[str]:
    lists = (one for key, one in found.items() if _HEADINGS.fullmatch(_last(key)) and one.dtype.kind == "U")
    return next((one.tolist() for one in lists if one.shape == (width,)), [])


def _chosen(found: Arrays, wanted: tuple[str, ...]) -> Arrays:
    """`wanted` may name a struct, for all that it holds."""
    arrays = {key: array for key, array in found.items() if array.ndim}
    chosen: Arrays = {}
    for name in wanted:
        if not (fitting := {key: one for key, one in arrays.items() if f".{name}." in f".{key}."}):
            raise SensorError(f"`arrays` names {name!r}, which it does not hold{_listed(arrays)}")
        chosen |= fitting
    return chosen or arrays


def _time_axis(main: str, arrays: Arrays, settings: SourceSettings, *, is_csi: bool) -> int:
    """A vector beside the array tells, then the number of `columns`, and last the array's proportions."""
    shape = arrays[main].shape
    vectors = [len(one) for one in arrays.values() if one.ndim == 1 and len(one) in shape and len(one) >= _MIN_ROWS]
    if vectors:
        return shape.index(max(vectors))
    if len(shape) == 2 and len(settings.columns or ()) in shape:
        return int(len(settings.columns or ()) != shape[1])
    if is_csi and len(shape) > 2 and shape[0] < _MIN_ROWS:  # The antennas come first.
        return int(np.argmax(shape))
    return len(shape) - 1 if shape[-1] >= _TURNED_RATIO * max(shape[:-1], default=0) else 0


def _windows_in_a_row(blocks: Arrays, main: str, rate: float | None, settings: SourceSettings) -> Arrays:
    """[window, time, channel] or [window, channel, time] as rows. What is stated for a window holds for its rows."""
    shape = blocks[main].shape
    if len(shape) > 3 or not rate or not (len(blocks) > 1 or settings.columns or sensor_named(main)):
        fix = "for [window, time, channel], give --rate and --columns; for CSI amplitudes, --format csi_amplitude"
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


def _column_names(blocks: Arrays, main: str, headings: Sequence[str]) -> list[str]:
    """Empty for one array that nothing names, which is then read as a table with no header."""
    uses = Counter(map(_last, blocks))
    # A field's name stands alone, unless it is an axis or another struct has it too.
    needs_struct = {last for last, count in uses.items() if count > 1 or (last in ("x", "y", "z") and "z" in uses)}
    paths = ["_".join(key.split(".")[-2:]) if _last(key) in needs_struct else _last(key) for key in blocks]
    width = blocks[main].shape[1]
    names: list[str] = []
    for path, (key, block) in zip(paths, blocks.items(), strict=True):
        count = block.shape[1]
        if key == main and headings:
            names += headings
        elif width > 1 and key != main and _LABELS.fullmatch(path):
            names += ["-"] * count if count > 1 else ["label" if path[0] in "yY" else path]
        elif count == 1:
            names.append(path)
        elif count == 3 and _is_sensor(path):
            names += [f"{path}_{axis}" for axis in "xyz"]
        elif count == 4 and _is_sensor(path) and block.dtype.kind != "U" and (block[1:, 0] > block[:-1, 0]).all():
            names += ["-" if "time" in names else "time", *(f"{path}_{axis}" for axis in "xyz")]
        elif key == main:
            names += [f"column_{number}" for number in range(len(names) + 1, len(names) + count + 1)]
        else:
            names += [f"{path}_{number}" for number in range(count)]
    return [] if names[0] in ("", "column_1") and len(blocks) == 1 and not headings else names


def _is_sensor(name: str) -> bool:
    return bool(sensor_named(name)) and parse_name(f"{name}_x").role == "axis"


def _rate(stated: NDArray[Any]) -> float | None:
    return float(stated) if not stated.ndim and stated.dtype.kind in "iuf" and 1e-3 < float(stated) <= 1e6 else None


def _last(path: str) -> str:
    return path.rpartition(".")[2]


def _listed(arrays: Arrays) -> str:
    shapes = [f"{key[:40]} {list(array.shape)}".strip() for key, array in arrays.items() if array.ndim]
    return f": it has {', '.join(shapes[:12])}" if shapes else ""
