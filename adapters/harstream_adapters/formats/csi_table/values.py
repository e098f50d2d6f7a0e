"""Which of a record's arrays is the CSI, what its numbers mean, and which subcarriers they are."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harstream_adapters.formats.csi import esp32_buffer
from harstream_adapters.formats.csi.esp32 import DEVICE
from harstream_adapters.formats.csi.subcarriers import nearest_bins, occupied
from harstream_adapters.formats.csi_table import FEWEST_VALUES, Kind
from harstream_adapters.formats.csi_table.records import BARE, MAX_VALUES, Array, Record
from harstream_common.axes import words_of

AMBIGUOUS = (
    "its numbers do not show whether they are amplitudes or I/Q; say which with --format csi_amplitude or "
    "--format csi_iq, or read it as a plain table with --format text"
)
USUAL_SIZES = (30, 52, 53, 56, 57, 60, 64, 90, 114, 117, 128, 180, 192, 242, 245, 256, 270, 484)  # In subcarriers.

_UNSOUND = "a value of the CSI is missing, infinite or absurdly large"
_MAGNITUDES = (1e-12, 1e12)  # The powers of these still fit in float32.
_INTEL_TONES, _MOST_TONES = 30, 64
_CSI = re.compile(r"csi|carrier|(?:^|_)(?:subc?|sc|tones?|iq|hex|amp|amps|amplitudes?)(?:_|$)")
_GENERAL = re.compile(r"|column|data|values?|raw|raw_data|buf|buffer|payload|hex|mag|magnitudes?|h")
_RADIO = re.compile(r"(?:^|_)(?:rssi|mac)(?:_|$)")
_OTHER_MEASURE = re.compile(
    r"phase|angle|feature|embed|(?:^|_)(?:ph|pha|var|variance|std|index|indices|freq\w*)(?:_|$)|tone_d_?b$"
)
_AMPLITUDE = re.compile(r"(?:^|_)(?:amp|mag|abs)")
_DECIBELS = re.compile(r"(?:^|_)d_?bm?$")
_IQ = re.compile(r"(?:^|_)(?:iq|hex)(?:_|$)")
_REAL, _IMAGINARY = re.compile(r"(?:^|_)(?:re|real|i)(?:_|$)"), re.compile(r"(?:^|_)(?:im|imag|imaginary|q)(?:_|$)")
MAC = re.compile(r"[\da-fA-F]{2}(?:[:-][\da-fA-F]{2}){5}")


def is_usual(count: int) -> bool:
    """Whether a radio gives this many amplitudes, or values of I and Q."""
    return count in USUAL_SIZES or count / 2 in USUAL_SIZES


def csi_arrays(record: Record, *, any_name: bool) -> tuple[str, ...]:
    """The name of the array that holds CSI, or those of its real and imaginary parts. Empty if none does."""
    words = {name: text for name in record.arrays if not _OTHER_MEASURE.search(text := words_of(name))}
    if found := [name for name in words if np.iscomplexobj(record.arrays[name])]:
        return (found[0],)
    real, imaginary = ([name for name, text in words.items() if part.search(text)] for part in (_REAL, _IMAGINARY))
    if real and imaginary and real[0] != imaginary[0]:
        return real[0], imaginary[0]
    found = [name for name, text in words.items() if _CSI.search(text)]
    if not found:
        radio = _tells_of_a_radio(record)
        for name, text in words.items():
            usual = is_usual(len(record.arrays[name]))
            alone = usual and re.fullmatch(r"column_\d+", name)  # It fills one cell, so it is no row of a plain table.
            if any_name or alone or (radio and (usual or _GENERAL.fullmatch(re.sub(r"_?\d+", "", text)))):
                found.append(name)
    return tuple(found[:1])


def _tells_of_a_radio(record: Record) -> bool:
    return any(
        _RADIO.search(words_of(name)) or (isinstance(cell, str) and MAC.fullmatch(cell))
        for name, cell in record.cells.items()
    )


class Reading(NamedTuple):
    names: tuple[str, ...]
    form: Literal["complex", "parts", "pairs", "halves", "amplitude", "decibels"]
    unsigned: bool = False  # Signed bytes were printed as 0 to 255.
    phases: Literal["after", "between"] | None = None  # Where they stand among the amplitudes.

    def csi(self, records: Sequence[Record]) -> list[NDArray[np.complex64] | str]:
        """Each record's CSI, or the cause if its numbers are not of this form. Those alike are converted at once."""
        alike: defaultdict[object, list[int]] = defaultdict(list)
        for index, record in enumerate(records):
            first, last = record.arrays[self.names[0]], record.arrays[self.names[-1]]
            alike[len(first), len(last), first.dtype.kind, last.dtype.kind].append(index)
        found: list[NDArray[np.complex64] | str] = [_UNSOUND] * len(records)
        for indices in alike.values():
            tables = [np.array([records[index].arrays[name] for index in indices]) for name in self.names]
            for index, csi in zip(indices, self._converted(tables[0], tables[-1]), strict=True):
                found[index] = csi
        return found

    def _converted(self, values: Array, other: Array) -> list[NDArray[np.complex64] | str]:
        count, size = values.shape
        if not FEWEST_VALUES <= size <= MAX_VALUES or (self.form in ("pairs", "halves") and size % 2):
            return [f"{size} values cannot be a packet's CSI"] * count
        if other.shape != values.shape:
            return [_UNSOUND] * count
        if self.phases:
            values = values[:, : size // 2] if self.phases == "after" else values[:, ::2]
        with np.errstate(all="ignore"):  # Unsound packets are converted too, and then left out.
            if self.form == "decibels":
                values = 10 ** (np.minimum(values.real, 200) / 20)
            sound = _are_sound(values) & _are_sound(other) if self.form == "parts" else _are_sound(values)
            if self.unsigned:
                values = (values.real + 128) % 256 - 128
            if self.form == "parts":
                values = values + 1j * other
            elif self.form == "pairs":  # Only the power is used, so it does not matter which part comes first.
                values = values[:, 1::2] + 1j * values[:, ::2]
            elif self.form == "halves":
                values = values[:, : size // 2] + 1j * values[:, size // 2 :]
            csi = np.where(np.abs(values) < _MAGNITUDES[0], 0, values).astype(np.complex64)
        return [row if is_sound else _UNSOUND for row, is_sound in zip(csi, sound.tolist(), strict=True)]


def _are_sound(values: Array) -> NDArray[np.bool_]:
    sound: NDArray[np.bool_] = np.abs(np.ascontiguousarray(values).view(np.float64)).max(axis=1) <= _MAGNITUDES[1]
    return sound


def reading_of(records: Sequence[Record], names: tuple[str, ...], kind: Kind | None) -> Reading | None:
    """None where only the user can tell. The records' arrays are finite, and equally long."""
    table = np.array([record.arrays[names[0]] for record in records])
    if len(names) == 2 or np.iscomplexobj(table):
        return Reading(names, "parts" if len(names) == 2 else "complex")
    words, even = words_of(names[0]), table.shape[1] % 2 == 0
    if even and kind != "iq" and (table % 1).any():
        half = table.shape[1] // 2
        if _are_polar(table[:, :half], table[:, half:]):
            return Reading(names, "amplitude", phases="after")
        if _are_polar(table[:, ::2], table[:, 1::2]):
            return Reading(names, "amplitude", phases="between")
    filled = table[table != 0] if table.any() else table
    negative, whole = float(np.mean(filled < 0)), not (table % 1).any()
    # Small numbers of both signs, printed as bytes, leave the middle of the range empty.
    split = 0.2 < np.mean(filled > 160) < 0.8 and np.mean(np.abs(filled - 128) < 32) < 0.02
    unsigned = bool(whole and not negative and table.max() < 256 and split)
    if not kind:
        if _DECIBELS.search(words) or (_AMPLITUDE.search(words) and negative < 0.02):
            kind = "amplitude"
        elif even and (_IQ.search(words) or unsigned or (0.2 < negative < 0.8 and (whole or table.max() > 2 * np.pi))):
            kind = None if _AMPLITUDE.search(words) else "iq"
        elif not negative:
            kind = "amplitude"
    if kind == "amplitude":
        return Reading(names, "decibels" if negative or _DECIBELS.search(words) else "amplitude")
    if kind is None:
        return None
    if not even:
        return Reading(names, "pairs")  # It refuses each packet, with the cause.
    # Neighbouring subcarriers have nearly the same amplitude, which they lose if the parts are paired wrongly.
    return min(
        Reading(names, "pairs", unsigned), Reading(names, "halves", unsigned), key=lambda r: _roughness(r, records)
    )


def _are_polar(amplitudes: Array, phases: Array) -> bool:
    return bool(amplitudes.min() >= 0 > phases.min() and np.abs(phases).max() < 3.2)


def _roughness(reading: Reading, records: Sequence[Record]) -> float:
    sizes = np.abs([csi for csi in reading.csi(records) if not isinstance(csi, str)]).astype(np.float64)
    steps = np.abs(np.diff(sizes)).sum()
    return float(steps if reading.form == "pairs" else 2 * steps)  # Pairs are far more usual.


def trimmed(record: Record, before: int, after: int) -> Record:
    """The record, with the numbers at the ends of a row of bare numbers as cells."""
    values = record.arrays[BARE]
    ends = [*range(min(before, len(values))), *range(-min(after, len(values)), 0)]
    edge = {f"number_{at + 1 if at >= 0 else at}": float(values[at].real) for at in ends}
    return Record(record.cells | edge, {BARE: values[before : len(values) - after]})


class Band(NamedTuple):
    antennas: int
    subcarriers: tuple[int, ...]
    bins: NDArray[np.intp] | None
    bandwidth_mhz: int = 20


def band_of(csi: NDArray[np.complex64]) -> Band:
    """From packets [packet, bin] of one size. A size that radios use gives an ESP32's channels, so models fit both."""
    size = csi.shape[1]
    if size in (64, 128, 192, 256, 53, 57, 117, 245):
        # Guard bins are empty on some radios and hold huge junk on others. Either way they are unlike the rest.
        profile = np.abs(csi).mean(axis=0, dtype=np.float64)
        oddness = np.abs(np.log((profile + 1e-20) / (np.median(profile) + 1e-20))).clip(max=2)
        best = max(esp32_buffer.layouts(size), key=lambda one: oddness[one.guards].mean() if one.guards else 0)
        return Band(1, DEVICE.subcarriers, best.bins, best.bandwidth_mhz)
    return _band_without_guards(size)


@lru_cache(maxsize=64)
def _band_without_guards(size: int) -> Band:
    if known := occupied(size, 80):
        return Band(1, DEVICE.subcarriers, nearest_bins(DEVICE.subcarriers, known[0]))
    if size % _INTEL_TONES == 0 and size <= 9 * _INTEL_TONES:
        return Band(size // _INTEL_TONES, tuple(range(_INTEL_TONES)), None)
    bins = np.unique(np.linspace(0, size - 1, _MOST_TONES).round().astype(np.intp))
    return Band(1, tuple(bins.tolist()), bins)
