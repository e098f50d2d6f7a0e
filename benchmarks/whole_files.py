"""Tables, arrays and JSON documents of simulated signal, read by `read` and by the library that a script would use.

The library only loads the numbers, from a layout that it is told. `read` also finds the format, the columns and their
units, repairs the clock, and brings CSI to decibels. So a ratio below 1 is the price of that.
"""

import io
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.io import loadmat, savemat

from benchmarks.rig import Row, medians, milliseconds
from harstream_adapters import read

RATE = 100
SMALL, LARGE_MOTION, LARGE_CSI = 200, 100_000, 5000  # Rows

Load = Callable[[Path], object]


class Case(NamedTuple):
    what: str
    content: bytes | dict[str, bytes]  # A file's, or a folder's by name.
    peer: str
    load: Load


def _saved(save: Callable[..., object], *arguments: Any, **keywords: Any) -> bytes:
    save(file := io.BytesIO(), *arguments, **keywords)
    return file.getvalue()


def _csv(header: str, *columns: np.ndarray, form: str = "%.10g") -> bytes:
    return _saved(np.savetxt, np.column_stack(columns), form, ",", header=header, comments="")


def _json(what: str, document: object, numbers: Callable[[Any], object]) -> Case:
    def load(path: Path) -> np.ndarray:
        return np.array(numbers(json.loads(path.read_bytes())), float)

    return Case(f"{what}, JSON", json.dumps(document).encode(), "json", load)


def _lines(what: str, records: list[dict[str, Any]], numbers: Callable[[Any], object]) -> Case:
    def load(path: Path) -> np.ndarray:
        return np.array([numbers(json.loads(line)) for line in path.read_bytes().splitlines()], float)

    return Case(f"{what}, JSON lines", "".join(f"{json.dumps(one)}\n" for one in records).encode(), "json", load)


def _merged(folder: Path) -> pd.DataFrame:
    return pd.merge_asof(*map(pd.read_csv, sorted(folder.iterdir())), on="time (s)")


def _motion(count: int) -> Iterator[Case]:
    noise, time = np.random.default_rng(0), np.arange(count) / RATE
    acc, gyro = noise.normal((0, 0, 9.8), 1, (count, 3)).round(4), noise.normal(0, 1, (count, 3)).round(4)
    table = _csv("time (s),acc_x,acc_y,acc_z,gyro_x,gyro_y,gyro_z", time, acc, gyro)
    yield Case("Motion, CSV", table, "pandas", pd.read_csv)
    yield Case("Motion, CSV", table, "loadtxt", partial(np.loadtxt, delimiter=",", skiprows=1))
    files = {"acc.csv": _csv("time (s),x,y,z", time, acc), "gyro.csv": _csv("time (s),x,y,z", time + 0.003, gyro)}
    yield Case("Motion, two CSV files side by side", files, "pandas", _merged)
    arrays = {"time": time, "acc": acc, "gyro": gyro}
    yield Case("Motion, `.npy`", _saved(np.save, np.column_stack([time, acc, gyro])), "numpy", np.load)
    yield Case("Motion, `.npz`", _saved(np.savez_compressed, **arrays), "numpy", lambda path: dict(np.load(path)))
    yield Case("Motion, `.mat`", _saved(savemat, arrays, do_compression=True), "scipy", loadmat)

    vectors = [dict(zip("xyz", row, strict=True)) for row in acc.tolist()]
    axes = [{"name": f"acc{axis}", "units": "m/s2"} for axis in "XYZ"]
    payload = {"interval_ms": 1000 / RATE, "sensors": axes, "values": acc.tolist()}
    yield _json("Edge Impulse", {"payload": payload}, lambda found: found["payload"]["values"])
    batches = [{"Timestamp": 1000 * at // RATE, "ArrayAcc": vectors[at : at + 8]} for at in range(0, count, 8)]
    yield _json("Movesense", batches, lambda found: [[*one.values()] for batch in found for one in batch["ArrayAcc"]])
    logged = [
        {"accelerometerTimestamp_sinceReboot": str(t)}
        | {f"accelerometerAcceleration{axis.upper()}": str(value) for axis, value in vector.items()}
        for t, vector in zip(time.tolist(), vectors, strict=True)
    ]
    yield _json("SensorLog", logged, lambda found: [[*one.values()] for one in found])
    records = [{"t_s": t, "acc": vector} for t, vector in zip(time.tolist(), vectors, strict=True)]
    yield _json("Other records", records, lambda found: [[one["t_s"], *one["acc"].values()] for one in found])
    yield _lines("Other records", records, lambda one: [one["t_s"], *one["acc"].values()])


def _csi(count: int) -> Iterator[Case]:
    tones, time = np.fft.ifftshift(np.arange(-32, 32)), np.arange(count) / RATE
    sizes = (30 + 12 * np.sin(tones / 7 + time[:, None])) * ((tones != 0) & (abs(tones) <= 26))
    csi = (sizes * np.exp(1j * (tones / 6 + RATE * time[:, None]))).round()
    pairs = csi.view(float).astype(int)
    amplitudes = _csv("time (s)," + ",".join(f"amp_{tone}" for tone in range(64)), time, abs(csi).round(3))
    yield Case("CSI amplitudes in columns, CSV", amplitudes, "pandas", pd.read_csv)
    rows = list(zip(time.tolist(), pairs.tolist(), strict=True))
    listed = "time (s),rssi,csi\n" + "".join(f'{t},-50,"{values}"\n' for t, values in rows)
    yield Case(
        "CSI pairs in a cell, CSV",
        listed.encode(),
        "pandas and json",
        lambda path: np.array([json.loads(cell) for cell in pd.read_csv(path)["csi"]], float),
    )
    yield _lines("CSI pairs", [{"t_s": t, "rssi": -50, "csi": values} for t, values in rows], lambda one: one["csi"])
    yield Case("Complex CSI, `.npz`", _saved(np.savez, time=time, csi=csi), "numpy", lambda path: dict(np.load(path)))


def _seconds(case: Case, count: int) -> list[float]:
    """Ours and the peer's."""

    def ours() -> None:
        assert len(read(path).values) >= count - 1  # Files side by side lose the instant before both have begun.

    with TemporaryDirectory() as folder:
        for name, content in case.content.items() if isinstance(case.content, dict) else [("take", case.content)]:
            Path(folder, name).write_bytes(content)
        path = Path(folder, "" if isinstance(case.content, dict) else "take")
        return medians(ours, partial(case.load, path), rounds=3, repeats=5 if count == SMALL else 1)


def rows(_room: object) -> Iterator[Row]:
    for cases, count in ((_motion, LARGE_MOTION), (_csi, LARGE_CSI)):
        for small, large in zip(cases(SMALL), cases(count), strict=True):
            (ours_small, peer_small), (ours, peer) = _seconds(small, SMALL), _seconds(large, count)
            yield Row(
                f"{large.what}, {count:,} rows and {SMALL}",
                f"{milliseconds(ours)} and {milliseconds(ours_small)}",
                f"{large.peer}: {milliseconds(peer)} and {milliseconds(peer_small)}",
                f"{peer / ours:.2g}x and {peer_small / ours_small:.2g}x",
            )
