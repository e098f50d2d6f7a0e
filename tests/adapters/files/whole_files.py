"""One simulated movement, saved in each kind of file that is read whole."""

import io
import json

import numpy as np
from scipy.io import savemat

RATE, G = 50, 9.80665
ACC = tuple(f"acc_{axis} (m/s^2)" for axis in "xyz")
GYRO = tuple(f"gyro_{axis} (rad/s)" for axis in "xyz")
UNITS = {"units": {"acc": "m/s^2", "gyro": "rad/s"}}


def movement(count):
    return np.random.default_rng(0).normal(0, 3, (count, 6)).round(3)


def saved(save, *arrays, **named):
    save(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


def mat(compressed=False, **variables):
    return saved(savemat, variables, do_compression=compressed)


def dumped(document, **options):
    return json.dumps(document, **options).encode()


def whole_files(count=40):
    """By name: the bytes, and the settings that they need to give `movement(count)` on ACC + GYRO at RATE."""
    values, time = movement(count), 100 + np.arange(count) / RATE
    acc, gyro, named = values[:, :3], values[:, 3:], {"columns": ACC + GYRO, "rate": RATE}
    fields = np.rec.fromarrays([time, *values.T], names=["time (s)", *ACC, *GYRO])
    records = [{"t_s": t, "acc": vector(a), "gyro": vector(w)} for t, a, w in zip(time, acc, gyro, strict=True)]

    def batches(**arrays):
        return [
            {"Timestamp": 1000 * at // RATE} | {key: list(map(vector, one[at : at + 4])) for key, one in arrays.items()}
            for at in range(0, count, 4)
        ]

    imu6 = batches(ArrayAcc=acc, ArrayGyro=np.degrees(gyro))
    apart = [{"MeasAcc": one} for one in batches(ArrayAcc=acc)]
    apart += [{"MeasGyro": one} for one in batches(ArrayGyro=np.degrees(gyro))]
    axes = [{"name": f"{n}{axis}", "units": u} for n, u in (("acc", "m/s2"), ("gyr", "rad/s")) for axis in "XYZ"]
    impulse = {"protected": {}, "payload": {"interval_ms": 1000 / RATE, "sensors": axes, "values": values.tolist()}}
    sensorlog = [
        {"accelerometerTimestamp_sinceReboot": str(t), "locationLatitude": str(t), "batteryLevel": "0.5", "label": "0"}
        | {f"accelerometerAcceleration{axis}": str(one / G) for axis, one in zip("XYZ", a, strict=True)}
        | {f"gyroRotation{axis}": str(one) for axis, one in zip("XYZ", w, strict=True)}
        for t, a, w in zip(time, acc, gyro, strict=True)
    ]
    turns = [{"sensor": "Metadata", "platform": "android"}] + [
        {"sensor": sensor, "time": str(1741083630 * 10**9 + n * 10**9 // RATE), "seconds_elapsed": str(n / RATE)}
        | vector(one[n])
        for n in range(count)
        for sensor, one in (("TotalAcceleration", acc), ("Gyroscope", gyro), ("Orientation", gyro))
    ]
    return {
        "npy": (saved(np.save, values), named),
        "npy, turned and big-endian": (saved(np.save, values.T.astype(">f4")), named),
        "npy, with fields": (saved(np.save, fields), {}),
        "npz": (saved(np.savez_compressed, acc=acc, gyro=gyro, fs=RATE, bias=np.ones(3)), UNITS),
        "npz, with names": (saved(np.savez, X=values, y=np.arange(count) // 9, t=time, columns=ACC + GYRO), {}),
        "npz, named by the user": (saved(np.savez, data=values, t=time, Y=values[:, :2] > 0), {"columns": ACC + GYRO}),
        "npz, each with its time": (saved(np.savez, acc=np.c_[time, acc], gyro=np.c_[time, gyro]), UNITS),
        "npz, chosen": (saved(np.savez, walk=values, run=np.ones((99, 6))), named | {"arrays": ["walk"]}),
        "mat": (mat(d_iner=values), named),
        "mat, a struct": (mat(trial={"time": time, "acc": acc.T, "gyro": gyro.T, "who": "anna"}), UNITS),
        "mat, takes": (mat(takes=np.array([values[:3], values], object)), named | {"arrays": ["takes.2"]}),
        "mat, cells": (mat(True, trace=np.array(records, object)), UNITS),
        "json, edge impulse": (dumped(impulse), {}),
        "json, edge impulse in utf-16": (json.dumps(impulse, indent=2).encode("utf-16"), {}),
        "json, edge impulse under a comment": (b"// Take 1\n" + dumped(impulse, indent=1), {}),
        "json, movesense": (dumped({"Meas": {"IMU6": imu6}}), {}),
        "json, movesense by line": (b"\n".join(dumped({"Body": batch}) for batch in imu6), {}),
        "json, movesense by sensor": (dumped({"Samples": apart}, indent=1), {}),
        "json, sensorlog": (dumped(sensorlog), {}),
        "json, sensor logger": (dumped(turns), {}),
        "json, records": (dumped({"device": {"id": 7}, "data": records}, indent=1), UNITS),
        "json, columns": (dumped({"rate": RATE, "acc": acc.tolist(), "gyro": gyro.tolist()}), UNITS),
        "json, rows": (dumped(values.tolist()), named),
    }


def vector(row):
    return dict(zip("xyz", row.tolist(), strict=True))
