"""One simulated walk, among the clocks, labels and notes that people's own scripts and spreadsheets add."""

import numpy as np

from adapters.formats.table.dialects import ACC, GYRO, LINACC

ROWS = 80
BARE_ACC = ("acc_x", "acc_y", "acc_z")
SIGNAL = (np.sin(np.arange(ROWS)[:, None] / 3 + np.arange(6)) * 1.4 + [0, 0, 9.8, 0, 0, 0]).round(4)


def bare(*numbers):
    return tuple(f"column_{number}" for number in numbers)


def table(head, row, count=ROWS):
    """In `row`, A is acceleration, L is the same without gravity, W is rotation, and times go at 50 Hz."""
    lines = [head] if head else []
    for n, values in enumerate(SIGNAL[:count]):
        a, w = values[:3], values[3:]
        cells = {key: ",".join(map(str, own)) for key, own in (("A", a), ("W", w), ("L", (a - [0, 0, 9.8]).round(4)))}
        cells |= {"n": n, "s": n / 50, "later": (ROWS + n) / 50, "ms": 5000 + 20 * n, "half": 2 * n // ROWS}
        cells |= {"size": round(np.linalg.norm(a), 3), "rare": "" if n % 9 else 71.5, "side": w[0] if n < 9 else ""}
        cells |= {"slow": ",," if n % 5 else "30.1,2.5,-7.5", "coarse": f"2025-03-04 10:20:{n // 50:02}"}
        lines.append(row.format(a=a, w=w, **cells))
    return "".join(f"{line}\n" for line in lines).encode()


_XYZ = "ax (m/s2),ay (m/s2),az (m/s2)"
# The head, a row, the channels, and whether it has a clock.
TABLES = {
    "clock with a prefix": (f"imu.sensorTime[ms],{_XYZ}", "{ms},{A}", ACC, True),
    "clock with a foreign name": (f"{_XYZ},Laufzeit", "{A},{ms}", ACC, True),
    "clock in the middle of bare numbers": ("", "{A},{ms},{W}", bare(1, 2, 3, 5, 6, 7), True),
    "frozen clock first": (f"date,time (ms),uptime (s),{_XYZ}", "2025-03-04 10:20:30,7,{s},{A}", ACC, True),
    "coarse clock first": (f"date,stamp,{_XYZ}", "{coarse},{ms},{A}", ACC, True),
    "units in the cells": ("t;x;y;z", "{ms} ms;{a[0]}m/s2;{a[1]}m/s2;{a[2]}m/s2", ACC, True),
    "counter, person and label by name": (f"pktNo,userID,{_XYZ},Activity Code", "{n},3,{A},{half}", ACC, False),
    "label with a foreign name": (f"t (s),{_XYZ},Klasse", "{s},{A},{half}", ACC, True),
    "labels called y and gt": (f"t (s),{_XYZ},y,gt", "{s},{A},{half},{w[0]}", ACC, True),
    "gyroscope at rest": ("", "{ms},{A},0,0,0.00", bare(2, 3, 4, 5, 6, 7), True),
    "other sensors at rest or rising": (
        f"t (s),{_XYZ},fsr,flex1,co2", "{s},{A},0,512,{ms}", (*ACC, "fsr", "flex1", "co2"), True),
    "bare person, label and clock": ("", "33,Jogging,{ms}000000,{A};", bare(4, 5, 6), True),
    "bare labels among nine": ("", "4,{half},2,{A},{W}", bare(4, 5, 6, 7, 8, 9), False),
    "label as numpy writes it": ("", "{A},2.000000e+00", bare(1, 2, 3), False),
    "position": (f"t (s),{_XYZ},Lat,Long,Speed (m/s),Altitude", "{s},{A},48.1{n},11.5{n},{w[0]},{w[1]}", ACC, True),
    "total by name": (f"t (s),{_XYZ},accMagnitude", "{s},{A},{w[0]}", ACC, True),
    "total by value": (f"t (s),{_XYZ},R", "{s},{A},{size}", ACC, True),
    "bare total": ("", "{A},{size}", bare(1, 2, 3), False),
    "rows end in a semicolon": ("", "{A} ;", bare(1, 2, 3), False),
    "header far up in comments": ("# Columns: t(ms),x,y,z(m/s^2)" + "\n# note" * 12 + "\n@DATA", "{ms},{A}", ACC, True),
    "rate with no unit": (f"Sampling frequency;50\n{_XYZ}", "{A}", ACC, True),
    "rate as a period": (f"# sample interval: 20 ms\n{_XYZ}", "{A}", ACC, True),
    "rate below the header": (f"# {_XYZ}\n# fs = 50", "{A}", ACC, True),
    "sparse column": (f"t (s),{_XYZ},heart rate", "{s},{A},{rare}", ACC, True),
    "slow sensor": (f"t (s),{_XYZ},mx,my,mz", "{s},{A},{slow}", ACC, True),
    "side cells": (f"t (s),{_XYZ},,,", "{s},{A},,{side},{side}", ACC, True),
    "side cells with a title": (f"t (s),{_XYZ},,Mittel", "{s},{A},,{side}", ACC, True),
    "triples known by their units": (
        "t (s),f_b_x [m/s^2],f_b_y [m/s^2],f_b_z [m/s^2],omegaX [rad/s],omegaY [rad/s],omegaZ [rad/s]",
        "{s},{A},{W}", ACC + GYRO, True),
    "triple known by gravity": ("t (s),Sensor X,Sensor Y,Sensor Z", "{s},{A}", BARE_ACC, True),
    "numbered sensor": ("t (s),acc1_x,acc1_y,acc1_z", "{s},{A}", BARE_ACC, True),
    "bare position": ("", "{A},48.13715{half},11.57612{half}", bare(1, 2, 3), False),
    "minutes and seconds": (f"time,{_XYZ}", "07:{s:05.2f},{A}", ACC, True),
    "header after semicolons": (";Title, a logger\n;Headers, time,Ax,Ay,Az", "{s},{A}", BARE_ACC, True),
    "side cells with no padding": (f"t (s),{_XYZ}", "{s},{A},,mean,{side}", ACC, True),
    "two devices in turn": (f"t (s),device,{_XYZ}", "{s},left,{A}\n{later},right,{W}", ACC, True),
    "no gravity": (f"t (s),{_XYZ}", "{s},{L}", LINACC, True),
    "physics toolbox": ("time,ax,ay,az,aT", "{s},{L},{size}", LINACC, True),
    "json with bookkeeping": (
        "", '{{"bootTime":{ms},"msg":{n},"acc":[{A}],"gps":{{"x":1.5,"y":{w[0]},"z":2.5}},"mode":1}}', BARE_ACC, True),
}  # fmt: skip
