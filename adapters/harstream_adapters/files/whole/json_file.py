"""JSON documents: Edge Impulse's samples, Movesense's batches, a list of records as SensorLog writes, or arrays."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from harstream_adapters.files.containers import Content, motion_files, platform_of
from harstream_adapters.files.whole import ABOVE_JSON, MAX_DEPTH, too_deep
from harstream_adapters.files.whole.arrays import content_of, named_arrays
from harstream_adapters.files.whole.tables import as_table
from harstream_adapters.formats.imu.names import sensor_named
from harstream_adapters.samples import SensorError
from harstream_adapters.settings import Positive, SourceSettings
from harstream_common.charsets import to_text

KIND = "json"
MAX_VALUES = 10_000_000  # Each takes about 100 bytes as a Python object.

_CUT_CHARACTERS = 64 * 1024  # A fault this near the end is where the writer stopped.
_BETWEEN_DOCUMENTS = re.compile(rf"[\s,]*{ABOVE_JSON}")
_MOVESENSE = {"ArrayAcc": "acc_{} (m/s^2)", "ArrayGyro": "gyro_{} (deg/s)", "ArrayMagn": "mag_{} (uT)"}
# The app's CSV states these units in its header, and its JSON leaves them out.
_SENSORLOG = {
    "accelerometerAcceleration": "G",
    "gyroRotation": "rad/s",
    "magnetometer": "uT",
    "motionRotationRate": "rad/s",
    "motionUserAcceleration": "G",
    "motionGravity": "G",
    "motionMagneticField": "uT",
}
_SENSORLOG_CLOCKS = [f"{sensor}Timestamp_sinceReboot" for sensor in ("accelerometer", "motion", "gyro", "magnetometer")]

Record = dict[str, Any]


class _Axis(msgspec.Struct):
    name: str
    units: str = ""


class _EdgeImpulse(msgspec.Struct):
    interval_ms: Positive
    sensors: list[_Axis]
    values: list[Any]  # One sensor's need not be in lists.


class _Vector(msgspec.Struct):
    x: float | None  # JavaScript writes NaN as null.
    y: float | None
    z: float | None


def read(name: str, data: bytes, settings: SourceSettings) -> list[Content]:
    if sum(map(data.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise SensorError(f"a JSON document holds at most {MAX_VALUES} values; write one object a line, or CSV")
    try:
        document, notes = _parse(text := to_text(data).lstrip("\ufeff"))
        found = _contents(name, document, settings, batched=any(f'"{key}"' in text for key in _MOVESENSE))
    except SensorError:
        raise
    except RecursionError:
        raise too_deep() from None
    except (ValueError, OverflowError) as error:
        raise SensorError(f"this JSON document cannot be read: {str(error)[:200]}") from None
    return [content._replace(notes=content.notes + notes) for content in found]


def _parse(text: str) -> tuple[Any, tuple[str, ...]]:
    """Documents that follow each other make a list. Python's parser is used because it takes the NaN that it writes."""
    documents, start, at, decoder = [], 0, 0, json.JSONDecoder()
    notes: tuple[str, ...] = ()
    try:
        while (between := _BETWEEN_DOCUMENTS.match(text, at)) and (start := between.end()) < len(text):
            document, at = decoder.raw_decode(text, start)
            documents.append(document)
    except json.JSONDecodeError as error:
        if len(text) - error.pos > _CUT_CHARACTERS:
            raise
        try:
            documents = documents or [json.loads(text[start : text.rfind("}", 0, error.pos) + 1] + "]")]
        except ValueError:
            raise error from None
        notes = (f"The document is cut or damaged in line {error.lineno}, and is read up to there.",)
    return documents[0] if len(documents) == 1 else documents, notes


def _contents(name: str, document: Any, settings: SourceSettings, *, batched: bool) -> list[Content]:
    payload = document.get("payload", document) if isinstance(document, dict) else None
    if isinstance(payload, dict) and {"interval_ms", "values"} <= payload.keys():
        return [_edge_impulse(name, msgspec.convert(payload, _EdgeImpulse, strict=False))]
    lists: dict[str, list[Record]] = {}
    batches = list(_search(document, "", lists, 0, batched))
    if batches:
        return _movesense(batches, settings)
    lists = {path: one for path, one in lists.items() if _is_wanted(path, settings)}
    arrays = {} if "" in lists else dict(named_arrays(document))
    longest = max(map(len, lists.values()), default=0)
    if not lists or any(array.ndim and len(array) > longest for array in arrays.values()):
        return [content_of(name, KIND, arrays, settings)]
    if len(lists) > 1 and (sensors := {path: one for path, one in lists.items() if sensor_named(path)}):
        return [_records(f"{path}.csv", one) for path, one in sensors.items()]
    if len(long := [path for path, one in lists.items() if 10 * len(one) > longest]) > 1:
        raise SensorError(
            f"it has several lists: {', '.join(long)[:200]}; choose with `arrays`, as in --arrays {long[0]}"
        )
    records = lists[long[0]]
    if any(clock in records[0] for clock in _SENSORLOG_CLOCKS):
        return [_sensorlog(name, records)]
    return _by_sensor(records) or [_records(name, records)]


def _is_wanted(path: str, settings: SourceSettings) -> bool:
    return not settings.arrays or any(f".{name}." in f".{path}." for name in settings.arrays)


def _search(value: Any, path: str, lists: dict[str, list[Record]], depth: int, batched: bool) -> Iterator[Record]:
    """Gives Movesense's batches, which each of its tools wraps in its own way, and notes the outer lists of records."""
    if depth > MAX_DEPTH:
        raise too_deep()
    if isinstance(value, dict) and not _MOVESENSE.keys().isdisjoint(value):
        yield value
    elif isinstance(value, dict):
        for key, inner in value.items():
            if isinstance(inner, dict | list):
                yield from _search(inner, f"{path}.{key}" if path else key, lists, depth + 1, batched)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        if records := [one for one in value if isinstance(one, dict) and one]:
            lists[path] = records
        for record in records if batched else records[:1]:  # Looking into every record takes longer than parsing it.
            yield from _search(record, path, {}, depth + 1, batched)


def _edge_impulse(name: str, payload: _EdgeImpulse) -> Content:
    names = [axis.name if axis.units in ("", "N/A") else f"{axis.name} ({axis.units})" for axis in payload.sensors]
    try:
        values = np.array(payload.values, float)
    except (TypeError, ValueError) as error:
        raise SensorError(f"its `values` are not equally long rows of numbers: {str(error)[:200]}") from None
    if not values.size or values.size != len(values) * len(names):
        raise SensorError(f"its `values` are not rows of one value for each of its {len(names)} `sensors`")
    time = payload.interval_ms / 1000 * np.arange(len(values))[:, None]
    return Content(name, as_table(["time (s)", *names], [time, values.reshape(len(values), -1)]), KIND)


def _movesense(batches: list[Record], settings: SourceSettings) -> list[Content]:
    """A batch's `Timestamp` is that of its first sample, in milliseconds. Each sensor may have a rate of its own."""
    contents = []
    for key, heading in _MOVESENSE.items():
        if not (own := [batch for batch in batches if batch.get(key)]):
            continue
        vectors = msgspec.convert([batch[key] for batch in own], list[list[_Vector]], strict=False)
        stamps = [batch.get("Timestamp", batch.get("Timestamp_ms")) for batch in own]
        starts = np.array(msgspec.convert(stamps, list[float], strict=False)).clip(0, 1e18) / 1000
        counts = np.array([len(batch) for batch in vectors])
        steps = np.diff(starts) / counts[:-1]
        if not (steps > 0).any() and not settings.rate:
            raise SensorError("its batches' time stamps do not tell the rate; set `rate` (--rate)")
        usual = np.median(steps[steps > 0]) if (steps > 0).any() else 1 / (settings.rate or 1)
        steps = np.append(np.where(np.abs(steps - usual) < usual / 4, steps, usual), usual)  # A lost batch is a gap.
        places = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
        time = starts.repeat(counts) + places * steps.repeat(counts)
        values = np.array([(one.x, one.y, one.z) for batch in vectors for one in batch], float)
        text = as_table(["time (s)", *map(heading.format, "xyz")], [time[:, None], values])
        contents.append(Content(key, text, KIND))
    if not contents:
        raise SensorError("its batches hold no samples")
    return contents


def _sensorlog(name: str, records: list[Record]) -> Content:
    """Its position, battery and the like are no signal. The rest get the names that they have in the app's CSV."""
    last = records[-1]  # A sensor may be missing from the first records.
    keys = {"time (s)": next(clock for clock in _SENSORLOG_CLOCKS if clock in records[0])}
    for prefix, unit in _SENSORLOG.items():
        keys |= {f"{prefix}{axis}({unit})": prefix + axis for axis in "XYZ" if prefix + axis in last}
    keys |= {key: key for key in ("label", "activity") if key in last}
    cells = np.array([[record.get(key, "") for record in records] for key in keys.values()], object).T
    if cells.ndim != 2:
        raise SensorError("its records hold lists where SensorLog writes single values")
    return Content(name, as_table(list(keys), [cells]), KIND)


def _by_sensor(records: list[Record]) -> list[Content]:
    """Where the sensors take turns and each record names its own, as in Sensor Logger's export, each gets a table."""
    for key in ("sensor", "name", "type"):
        if not any(key in record for record in records):
            continue
        groups = defaultdict[str, list[Record]](list)
        for record in records:
            groups[str(record.get(key))].append(record)
        if 1 < len(groups) <= 64 and any(map(sensor_named, groups)):
            about = groups.pop("Metadata", [{}])[0]
            platform = platform_of({field: str(value).casefold() for field, value in about.items()})
            files = {f"{sensor}.csv": own for sensor, own in groups.items()}
            return [_records(file, files[file])._replace(platform=platform) for file in motion_files(files)]
    return []


def _records(name: str, records: list[Record]) -> Content:
    """As one object a line, which the format `text` reads."""
    encode = msgspec.json.Encoder().encode_lines
    return Content(name, iter([encode(records[at : at + 1000]) for at in range(0, len(records), 1000)]), KIND)
