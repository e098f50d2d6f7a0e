"""What the benchmarks run on. The data folder holds public recordings, which are not part of the project.

docs/results.md says whose they are and where to get them, and prepare.py converts each download to this layout.

wiar/height90.tar.xz  Intel 5300 dumps csi_a<activity>_<take>.dat, and height60.tar.xz likewise
esp32/JJ-1.csv.bz2    ESP32-CSI-Tool logs <activity>-<take>.csv.bz2. Takes 1-3 are one day, and 4-6 the other
nexmon/person1.npz    Amplitudes [packets, 52] named <movement>-<take>: every second packet, scaled to 7 bits
captures/             The samples of CSI that decoding.py names

Each set of worn sensors has a dataset.json with `classes`, `rate_hz`, and `channels` of a `name` and a `unit`. Each
person has a subjectNN.npz with `signal` [rows, channels], and for each row its `label` (an index of `classes`, or -1)
and the number of its `recording`. That number is:

hapt/                 The experiment's
usc_had/              5 * label + the trial, from 0
dsads/                100 * label + the run's first segment, from 0. Segments are joined unless the magnetometers jump
weda/                 100 * trial + the movement, with the falls as 21-28 and all in the class `fall`
"""

import bz2
import io
import json
import tarfile
from collections.abc import Container, Iterable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

HAPT_TEST_PEOPLE = (2, 4, 9, 10, 12, 13, 18, 20, 24)
NEXMON_PEOPLE = (1, 2, 3)
UNITS = {"g": ("m/s^2", 9.80665), "deg/s": ("rad/s", np.pi / 180)}
WIAR_RECORD = 215  # Bytes.
Takes = dict[tuple[str, int], bytes]  # By label and number.


class Segment(NamedTuple):
    """A run of one person's recording that has one label. The label is -1 where there is none."""

    recording: int
    label: int
    signal: np.ndarray


def wiar(data: Path, activities: Container[int] = range(1, 17), last_take: int = 24, height: int = 90) -> Takes:
    takes = {}
    with tarfile.open(data / "wiar" / f"height{height}.tar.xz") as archive:
        for member in archive:
            activity, take = map(int, Path(member.name).stem.removeprefix("csi_a").split("_"))
            if activity in activities and take <= last_take:
                takes[f"a{activity}", take] = archive.extractfile(member).read()
    return dict(sorted(takes.items()))


def esp32(data: Path, pattern: str = "*") -> Takes:
    paths = sorted((data / "esp32").glob(f"{pattern}.csv.bz2"))
    return {(path.name[:2], int(path.name[3])): bz2.decompress(path.read_bytes()) for path in paths}


def nexmon(data: Path, person: int, last_take: int) -> Takes:
    """Only amplitudes were published, so they are written as an ESP32's lines at 100 Hz, with a constant RSSI."""
    line = "CSI_DATA,AP,02:00:00:00:00:01,-50,11,0,0,0,0,0,0,0,0,0,-96,0,6,1,{},0,28,0,0,{:.2f},128,[{} ]\n"
    takes = {}
    for name, amplitudes in np.load(data / "nexmon" / f"person{person}.npz").items():
        label, take = name.split("-")
        if int(take) <= last_take:
            values = np.zeros((len(amplitudes), 64, 2), int)
            values[:, np.r_[6:32, 33:59], 1] = amplitudes
            rows = enumerate(values.reshape(-1, 128).tolist(), 100)
            lines = (line.format(10_000 * tick, tick / 100, " ".join(map(str, row))) for tick, row in rows)
            takes[label, int(take)] = "".join(lines).encode()
    return takes


def about(data: Path, name: str) -> dict:
    return json.loads((data / name / "dataset.json").read_text())


def channels_of(data: Path, name: str) -> tuple[str, ...]:
    """The names of an IMU set's channels, in the units of `segments`."""
    return tuple(f"{one['name']} ({UNITS.get(one['unit'], [one['unit']])[0]})" for one in about(data, name)["channels"])


def segments(data: Path, name: str, person: int) -> list[Segment]:
    factors = np.float32([UNITS.get(one["unit"], ("", 1))[1] for one in about(data, name)["channels"]])
    arrays = dict(np.load(data / name / f"subject{person:02}.npz"))
    signal, label, recording = np.ascontiguousarray(arrays["signal"] * factors), arrays["label"], arrays["recording"]
    edges = [0, *np.flatnonzero(np.diff(label) | np.diff(recording)) + 1, len(label)]
    return [Segment(int(recording[start]), int(label[start]), signal[start:end]) for start, end in pairwise(edges)]


def as_one_stream(dumps: Iterable[bytes]) -> np.ndarray:
    """WiAR's records, a row each, on one even clock of 30 Hz."""
    content = b"".join(dump[: len(dump) - len(dump) % WIAR_RECORD] for dump in dumps)
    records = np.frombuffer(content, np.uint8).reshape(-1, WIAR_RECORD).copy()
    records[:, 3:7].view("<u4")[:, 0] = np.arange(len(records)) * 1e6 / 30
    records[:, 7:9].view("<u2")[:, 0] = np.arange(len(records))
    return records


def lay_out(folder: Path, takes: Takes) -> Path:
    for (label, take), content in takes.items():
        (folder / label).mkdir(parents=True, exist_ok=True)
        (folder / label / f"take{take}").write_bytes(content)
    return folder


def imu_header(places: int = 1) -> list[str]:
    sensors = [f"{name}_{axis} ({unit})" for name, unit in (("acc", "g"), ("gyro", "rad/s")) for axis in "xyz"]
    return ["time (s)", *(f"place{place}_{sensor}" for place in range(places) for sensor in sensors)]


def simulated_imu(activity: int, seconds: float, take: int = 0, places: int = 1) -> bytes:
    """A CSV file at 100 Hz. Each activity number has its own posture, tempo and swing."""
    own, noise = np.random.default_rng(activity), np.random.default_rng([activity, take])
    time, channels = np.arange(round(100 * seconds))[:, None] / 100, 6 * places
    wave = np.sin(2 * np.pi * own.uniform(0.7, 3) * (time + 0.1 * np.sin(time + take)) + own.uniform(0, 6, channels))
    values = own.uniform(-0.6, 0.6, channels) + own.uniform(0, 1, channels) * wave + noise.normal(0, 0.05, wave.shape)
    return as_csv(imu_header(places), np.hstack([time, values]))


def as_csv(header: list[str], rows: np.ndarray) -> bytes:
    text = io.BytesIO()
    np.savetxt(text, rows, "%.4f", ",", header=",".join(header), comments="")
    return text.getvalue()
