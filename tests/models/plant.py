"""A simulated process plant: 50 sensors driven by a few slow control loops, and faults that disturb some of them."""

import numpy as np

SENSORS, LOOPS = 50, 6
FAULTS = ("normal", "leak", "drift", "sticking valve", "noisy feed")
_LAYOUT = np.random.default_rng(0)
_MIXING, _UNITS = _LAYOUT.normal(size=(LOOPS, SENSORS)), 10 ** _LAYOUT.uniform(-2, 3, SENSORS)


def rows(fault, count, seed):
    rng = np.random.default_rng([seed, FAULTS.index(fault)])
    memory = 0.8 ** np.arange(30)
    loops = np.column_stack([np.convolve(rng.normal(size=count + 29), memory, "valid") for _ in range(LOOPS)]) * 0.6
    if fault == "leak":
        loops[:, 0] += 2.5
    elif fault == "sticking valve":
        loops[:, 1] += 1.5 * np.sign(np.sin(np.arange(count) / 3 + seed))
    values = loops @ _MIXING + 0.5 * rng.normal(size=(count, SENSORS))
    if fault == "drift":
        values[:, 20:24] += 4 + np.arange(count)[:, None] / count
    elif fault == "noisy feed":
        values[:, 30:36] += 2 * rng.normal(size=(count, 6))
    values[:, -1] = 0  # A set point that nobody changes.
    return (values + 100) * _UNITS


def write(folder, faults, *, count=600, seed=0, names=None, heading="sensor {}", encoding="utf-8"):
    for fault in faults:
        place = folder / (names or {}).get(fault, fault)
        place.mkdir(parents=True, exist_ok=True)
        header = ",".join(heading.format(number) for number in range(SENSORS))
        options = {"delimiter": ",", "header": header, "comments": "", "encoding": encoding, "newline": "\r\n"}
        np.savetxt(place / f"run{seed}.csv", rows(fault, count, seed), "%.6g", **options)
    return folder
