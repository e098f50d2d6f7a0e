"""NumPy, MATLAB and JSON files of simulated motion, read to their samples beside the same samples as CSV."""

import io
import json
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.io import savemat

from benchmarks.rig import Row, medians
from harstream_adapters import SourceSettings, read_samples

ROWS, RATE = 40_000, 100


def rows(_room: object) -> Iterator[Row]:
    values = np.random.default_rng(0).normal(0, 3, (ROWS, 3)).round(4)
    time, listed = np.arange(ROWS) / RATE, values.tolist()
    vectors = [dict(zip("xyz", row, strict=True)) for row in listed]
    axes = [{"name": f"acc{axis}", "units": "m/s2"} for axis in "XYZ"]
    documents = {
        "Edge Impulse": {"payload": {"interval_ms": 1000 / RATE, "sensors": axes, "values": listed}},
        "Movesense": [{"Timestamp": 1000 * at // RATE, "ArrayAcc": vectors[at : at + 8]} for at in range(0, ROWS, 8)],
        "SensorLog": [
            {"accelerometerTimestamp_sinceReboot": str(t)}
            | {f"accelerometerAcceleration{axis.upper()}": str(value) for axis, value in vector.items()}
            for t, vector in zip(time.tolist(), vectors, strict=True)
        ],
        "Other records": [{"t_s": t, "acc": vector} for t, vector in zip(time.tolist(), vectors, strict=True)],
    }
    files = {
        "`.npy`": _saved(partial(np.save, arr=np.column_stack([time, values]))),
        "`.npz`": _saved(partial(np.savez_compressed, time=time, acc=values)),
        "`.mat`": _saved(partial(savemat, mdict={"time": time, "acc": values}, do_compression=True)),
    } | {f"{name}, JSON": json.dumps(document).encode() for name, document in documents.items()}
    table = _saved(partial(np.savetxt, X=np.column_stack([time, values]), fmt="%.4f", header="t_s ax ay az"))
    for name, content in files.items():
        ours, text = medians(partial(_read, content), partial(_read, table), rounds=3, repeats=1)
        yield Row(name, f"{1e6 * ours / ROWS:.1f} µs a row", f"CSV: {1e6 * text / ROWS:.1f} µs", f"{text / ours:.2f}x")


def _saved(save: Callable[[io.BytesIO], object]) -> bytes:
    save(file := io.BytesIO())
    return file.getvalue()


def _read(content: bytes) -> None:
    assert sum(len(run.values) for run in read_samples(content, SourceSettings())) == ROWS
