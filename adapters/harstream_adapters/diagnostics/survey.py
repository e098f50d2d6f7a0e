"""A source's figures, and what they mean for the user: a verdict, notes, and a block for the configuration."""

import re
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from harstream_adapters.formats.imu.names import parse_name
from harstream_adapters.fusion.fuser import Alignment
from harstream_adapters.settings import SourceSettings
from harstream_common.schema import GRAVITY, schema_of
from harstream_common.stuck import is_stuck

MIN_RATE_HZ = {"imu": 10, "csi": 20}  # Below these, movements of a few hertz are lost.
MAX_DAMAGED_SHARE = 0.05
MAX_GAP_SHARE = 0.1
MIN_TAKE_S = 1.0  # Between pauses, a file needs this much signal on average for its parts to be takes.
MIN_CSI_PAUSE_S = 10.0  # A radio falls silent for some seconds by itself, which is a fault.
NAMES = {"csi": "room", "imu": "wearable", "table": "table"}  # For a stream of each kind.
_GRAVITY_IN = {"g": 1.0, "m/s^2": GRAVITY, "mg": 1000.0} | {f"g/{2**n}": 2.0**n for n in (6, *range(11, 15))}
_MOVING_SHARE, _TURNING_RAD_S = 0.2, 0.5  # Acceleration that varies by this share of its size is movement.
_ROWS_FOR_GRAVITY = 64  # Fewer may all lie in one jump.
_FASTER = {"imu": "raise the sensor's output rate", "csi": "make the sender transmit more often, such as by ping"}


class Excerpt(msgspec.Struct):
    """Rows taken evenly from the whole signal."""

    time: NDArray[np.float64]  # Seconds from the start, or row numbers if there is no clock.
    values: NDArray[np.float64]
    timed: bool


class Survey(msgspec.Struct, kw_only=True):
    source: str
    format: str | None
    baud: int | None
    packets: int  # Valid ones, before any filter.
    samples: int  # Those that passed every filter.
    seconds: float | None
    rate_hz: float | None  # The mean, gaps included.
    mean_raw_amplitude: float | None
    jitter_ms: float | None  # The standard deviation of the steps that are not gaps.
    columns: tuple[str, ...]  # Of a table of text.
    channels: list[str]
    senders: dict[str, int]
    following: str | None
    gaps: int
    gap_seconds: float
    longest_gap_s: float
    restarts: int
    takes: int = 1  # The parts of a file that pauses or a new start of its clock separate.
    damaged: int
    dropped: dict[str, int]
    notes: list[str]
    first_fault: str | None = None
    good: bool = False
    verdict: str = ""
    config: str = ""
    excerpt: Excerpt | None = None
    sources: "dict[str, Survey]" = {}  # Of a fused stream.
    alignment: Alignment | None = None  # Of one of its sources.

    @property
    def unnamed(self) -> bool:
        return any(name.startswith("column_") for name in self.columns)


def kind_of(channels: Sequence[str]) -> str:
    if schema_of(tuple(channels)).receivers:
        return "csi"
    unnamed = len(channels) in (3, 6, 9) and all(name.startswith("column_") for name in channels)
    return "imu" if unnamed or any(parse_name(name).role == "axis" for name in channels) else "table"


def dead_channels(
    channels: Sequence[str], lowest: NDArray[np.float32], highest: NDArray[np.float32]
) -> tuple[list[str], list[str]]:
    """The faults and the notes on channels that never changed.

    A sensor at rest may round its noise away, so an axis is surely dead only if others show movement.
    """
    if is_stuck(np.stack([lowest, highest]), tuple(channels)):
        if kind_of(channels) == "csi" and (highest > lowest).any():
            fix = "restart the receiver, or update its firmware"
            return [f"its CSI is frozen: every packet has the same values; {fix}"], []
        return ["its values never change; check the wiring"], []
    spans = dict(zip(channels, (highest - lowest).tolist(), strict=True))
    columns = {name: parse_name(name) for name in channels}
    axes = [name for name in channels if columns[name].role == "axis" or name.startswith("column_")]
    if kind_of(channels) != "imu" or not (dead := ", ".join(name for name in axes if not spans[name])):
        return [], []
    acc = np.array([columns[name].sensor == "acc" for name in channels])
    gravity = np.abs([lowest[acc], highest[acc]]).max(initial=0)
    shaken = (highest - lowest)[acc].max(initial=0) > _MOVING_SHARE * gravity
    turned = any(columns[name].unit == "rad/s" and spans[name] > _TURNING_RAD_S for name in axes)
    if shaken or turned:
        return [f"it is dead in {dead}, which never changed while the sensor moved; check the wiring and firmware"], []
    return [], [f"No change in {dead}: dead, or rounded away at rest. To tell, inspect the sensor while it moves."]


def verdict_on(survey: Survey, *, found: Sequence[str], problem: str | None, stored: bool) -> tuple[bool, str]:
    """`found` are the faults of its values. A `stored` source is a file, which has no cable to blame."""
    if not survey.samples:
        cause = problem or ("every packet was dropped" if survey.packets else "nothing arrived")
        return False, f"No usable data: {cause}."
    kind, faults = kind_of(survey.channels), [*found]
    if problem:
        faults.append(problem)
    if kind != "table" and survey.rate_hz is None:
        faults.append("nothing tells its rate; set `rate` to its samples a second")
    elif (rate_hz := _rate_between_gaps(survey)) is not None and rate_hz < MIN_RATE_HZ.get(kind, 0):
        faults.append(f"{rate_hz:.3g} Hz is below the {MIN_RATE_HZ[kind]} Hz that is needed; {_FASTER[kind]}")
    # A capture begins and ends inside a record.
    if survey.damaged > 2 and (share := survey.damaged / (survey.damaged + survey.packets)) > MAX_DAMAGED_SHARE:
        fix = (
            (survey.first_fault or "the file is cut or corrupt")
            if stored
            else "check the cable, or raise the baud rate on both ends"
        )
        faults.append(f"{share:.0%} of its packets are damaged; {fix}")
    late = survey.dropped.get("out_of_order", 0) + survey.dropped.get("wild_time", 0)
    if late > max(2, MAX_GAP_SHARE * survey.packets):
        fix = "sort its rows, or name the right clock with `columns`"
        faults.append(f"{late / survey.packets:.0%} of its samples do not follow their clock; {fix}")
    if survey.takes == 1 and survey.seconds and (share := survey.gap_seconds / survey.seconds) > MAX_GAP_SHARE:
        faults.append(f"it is silent for {share:.0%} of the time, once for {survey.longest_gap_s:.1f} s")
    if survey.takes == 1 and survey.restarts > max(2, (survey.seconds or 0) / 10):
        faults.append(f"its clock, sender or radio channel changed {survey.restarts} times, which empties the window")
    if faults:
        return False, f"Data comes, but it is not good enough yet: {'. Also, '.join(faults)}."
    rate = f" at {_rate_between_gaps(survey):.4g} Hz" if survey.rate_hz else ""
    takes = f", in {survey.takes} takes" if survey.takes > 1 else ""
    return True, f"Good enough: {len(survey.channels)} channels{rate}{takes}."


def takes_in(survey: Survey) -> int:
    """How many takes a file holds. Parts that are too short for takes come from a source that keeps failing."""
    parts = survey.gaps + survey.restarts + 1
    if kind_of(survey.channels) == "csi" and (survey.restarts or survey.gap_seconds < MIN_CSI_PAUSE_S * survey.gaps):
        return 1
    return parts if survey.seconds and survey.seconds - survey.gap_seconds >= MIN_TAKE_S * parts else 1


def _rate_between_gaps(survey: Survey) -> float | None:
    if not (survey.rate_hz and survey.seconds and survey.takes > 1):
        return survey.rate_hz
    return (survey.rate_hz * survey.seconds - survey.gaps) / (survey.seconds - survey.gap_seconds)


def verdict_on_sources(survey: Survey) -> tuple[bool, str]:
    """A fused stream is as good as its worst source."""
    for name, source in survey.sources.items():
        assert source.alignment
        if not source.good:
            return False, f"Source {name}: {source.verdict}"
        if source.alignment.complaint:
            return False, f"Source {name} {source.alignment.complaint}."
        if survey.seconds and (share := source.alignment.absent_s / survey.seconds) > MAX_GAP_SHARE:
            return False, f"Source {name} is absent for {share:.0%} of the time."
    return survey.good, survey.verdict


def unit_faults(channels: Sequence[str], values: NDArray[np.float64]) -> tuple[list[str], list[str]]:
    """The faults and the notes on an accelerometer. Gravity is always there, so its size checks the unit."""
    triads = schema_of(tuple(channels)).triads
    for linear in (one for one in triads if (one.sensor, one.unit) == ("linacc", "m/s^2")):
        if len(values) >= _ROWS_FOR_GRAVITY and np.linalg.norm(values[:, linear.columns].mean(axis=0)) > GRAVITY / 2:
            return ["its `linacc` shows gravity; read it as `acc` with `columns`"], []
    triad = next((triad for triad in triads if triad.sensor == "acc"), None)
    if not triad or not len(values):
        return [], []
    size = float(np.median(np.linalg.norm(values[:, triad.columns], axis=1)))
    steady = float(np.linalg.norm(values[:, triad.columns].mean(axis=0)))
    unit = next((unit for unit, gravity in _GRAVITY_IN.items() if 0.8 < size / gravity < 1.3), None)
    if triad.unit == "m/s^2":
        lacks_gravity = size < 0.8 * GRAVITY and steady < GRAVITY / 4
    else:
        lacks_gravity = size < 0.8 * GRAVITY and steady < min(0.5, size / 3)
    if lacks_gravity and size and len(values) >= _ROWS_FOR_GRAVITY:
        fix = "if gravity was taken out, read it as `linacc` with `columns` or `signal`; otherwise check its unit"
        return [f"its acceleration is about {size:.3g}{triad.unit_suffix}, which shows no gravity; {fix}"], []
    if not triad.unit:
        return [], [f'Acceleration is about {size:.3g}, which fits `units.acc = "{unit}"`.'] if unit else []
    if triad.unit == "m/s^2" and not 0.5 < size / GRAVITY < 4:
        return [], [
            f"Acceleration is about {size:.3g} m/s^2, though gravity alone is 9.8. Check its unit and its name."
        ]
    return [], []


def config_for(
    survey: Survey,
    settings: SourceSettings,
    name: str | None = None,
    recipe: str | None = None,
    *,
    with_secrets: bool = False,
) -> str:
    """A block to paste into the configuration."""
    kind = kind_of(survey.channels)
    name = name or NAMES[kind]
    title = f"streams.{_key(name)}"
    model = [f"model = {_toml(name)}", f"recipe = {_toml(recipe or kind)}"]
    lines = [f"[{title}]", *_keys(survey, settings, with_secrets), *model, ""]
    for source, own in settings.sources.items() if survey.sources else ():
        lines += [f"[{title}.sources.{_key(source)}]", *_keys(survey.sources[source], own, with_secrets), ""]
    return "\n".join(lines)


def _keys(survey: Survey, settings: SourceSettings, with_secrets: bool) -> list[str]:
    defaults = msgspec.structs.asdict(SourceSettings(sources=settings.sources))
    keys = {key: value for key, default in defaults.items() if (value := getattr(settings, key)) != default}
    if survey.unnamed:  # Or a header that the board prints as it restarts would change the channels.
        keys["columns"] = survey.columns
    if survey.following in survey.senders:  # What is taught holds for one sender's place.
        keys["mac" if ":" in survey.following else "node"] = survey.following
    if "token" in keys and not with_secrets:  # Reports get pasted into bug trackers.
        keys["token"] = "YOUR-TOKEN"
    if "transport_settings" in keys and not with_secrets:  # Any of them may be a password.
        keys["transport_settings"] = dict.fromkeys(settings.transport_settings, "YOUR-VALUE")
    lines = [f"{key} = {_toml(value)}" for key, value in keys.items()]
    if survey.samples and survey.rate_hz is None and kind_of(survey.channels) != "table":
        lines.append("# rate = 100  # Needed: the sensor's samples a second.")
    if survey.unnamed:
        lines.append('# Before teaching, name the columns, as in "time (ms)" and "acc_x (g)". "-" skips one.')
    return lines


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_toml(inner)}" for key, inner in value.items()) + " }"
    if isinstance(value, str):  # A file's name need not be valid Unicode.
        value = value.encode(errors="replace").decode()
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode().replace("\x7f", "\\u007f")
