"""Converts a public data set's download for the benchmarks: `python -m benchmarks.prepare SET DOWNLOAD DATA`.

DOWNLOAD is a folder with the unpacked set or its git clone anywhere below. docs/results.md says where to get each.

wiar      height_factor_activity_data/90_rawdata/csi_a1_1.dat, and 60_rawdata
esp32     datasets/01-tvat-raw/tvat-JJ-1.csv
nexmon    walk/user_1_sample_2_walk_A.csv
hapt      RawData/acc_exp01_user01.txt, gyro_exp01_user01.txt and labels.txt
usc_had   Subject1/a1t1.mat
dsads     a01/p1/s01.txt
weda      dataset/50Hz/F07/U02_R03_accel.csv and U02_R03_gyro.csv, and dataset/fall_timestamps.csv
captures  The folder that holds full clones of Gi-z/CSIKit, citysu/csiread and cheeseBG/csi-visualization from GitHub

The product's readers are not used here, so that a change to them cannot change what they are measured on.
"""

import argparse
import bz2
import csv
import json
import re
import subprocess
import tarfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

HAPT_CLASSES = """walking walking_upstairs walking_downstairs sitting standing laying stand_to_sit sit_to_stand
    sit_to_lie lie_to_sit stand_to_lie lie_to_stand"""
USC_HAD_CLASSES = """walking_forward walking_left walking_right walking_upstairs walking_downstairs running_forward
    jumping_up sitting standing sleeping elevator_up elevator_down"""
DSADS_CLASSES = """sitting standing lying_on_back lying_on_right_side ascending_stairs descending_stairs
    standing_in_elevator moving_in_elevator walking_parking_lot treadmill_flat_4kmh treadmill_inclined_4kmh
    treadmill_running_8kmh stepper cross_trainer cycling_horizontal cycling_vertical rowing jumping basketball"""
WEDA_CLASSES = "walking jogging stairs sit_and_rise collapse_into_chair crouch stumble jump hit_table clap door fall"
DSADS_PLACES = ("torso", "right_arm", "left_arm", "right_leg", "left_leg")
DSADS_SEGMENTS, DSADS_STAIRS = 20, (4, 5)
WEDA_RATE_HZ, WEDA_FALL = 50, 11

# Each capture's clone, and its commit and path there. Some have since left their repository's newest commit.
CAPTURES = {
    "intel5300/changing_nrx_time_jump.dat": ("CSIKit", "c2bd0d5400:CSIKit/visualization/example_dat/los_100.dat"),
    "intel5300/ap_3x2.dat": ("csiread", "c81b248a82:material/5300/dataset/sample_0x1_ap.dat"),
    "intel5300/changing_ntx.dat": ("CSIKit", "a4f2cb34f1:CSIKit/data/intel/log.all_csi.6.7.6.dat"),
    "intel5300/monitor_0xc1.dat": ("csiread", "c81b248a82:material/5300/dataset/sample_0x5_64_3000.dat"),
    "atheros/le_3x2.dat": ("csiread", "c81b248a82:material/atheros/dataset/ath_csi_1.dat"),
    "nexmon/43455c0_20mhz_old.pcap": ("csi-visualization", "3adadb09aa:pcapfiles/class_0.pcap"),
    "nexmon/43455c0_80mhz_rssi.pcap": ("CSIKit", "a4f2cb34f1:CSIKit/data/nexmon/example_43455c0.pcap"),
    "nexmon/4366c0_80mhz.pcap": ("CSIKit", "f9f949ca5b:CSIKit/data/nexmon/example_4366c0.pcap"),
    "nexmon/4358_80mhz_2x2.pcap": ("CSIKit", "12a2b0c546:tests/reader/example.pcap"),
    "esp32/tool_no_header.csv": ("csiread", "252fc42b6a:material/esp32/dataset/example_csi.csv"),
    "esp32/tool_len384_prints128.csv": ("CSIKit", "0be6949b97:CSIKit/data/esp32/example_data.csv"),
    "feitcsi/VHT80.csi": ("CSIKit", "984f673b3b:CSIKit/data/feitcsi/VHT80_5500.csi"),
    "picoscenes/qca9300.csi": ("csiread", "cd86cb6d20:material/picoscenes/dataset/rx_by_qca9300.csi"),
    "picoscenes/ax200_a.csi": ("CSIKit", "3d0ec11ee9:CSIKit/data/intel/ax200_demo.csi"),
}
# A longer capture is cut after a whole record, at these sizes.
CAPTURE_BYTES = {
    "intel5300/monitor_0xc1.dat": 349_806,
    "atheros/le_3x2.dat": 398_563,
    "nexmon/43455c0_80mhz_rssi.pcap": 399_396,
    "picoscenes/qca9300.csi": 299_300,
    "picoscenes/ax200_a.csi": 399_820,
}


class Recording(NamedTuple):
    """`label` is one index for all rows, or one for each. benchmarks/data.py says what `number` is in each set."""

    person: int
    number: int
    signal: np.ndarray
    label: int | np.ndarray


def wiar(download: Path, out: Path) -> None:
    for height in (60, 90):
        dumps = _find(download, f"{height}_rawdata/csi_a*_*.dat")
        with tarfile.open(out / f"height{height}.tar.xz", "w:xz") as archive:
            for path in dumps:
                archive.add(path, path.name)


def esp32(download: Path, out: Path) -> None:
    for path in _find(download, "01-tvat-raw/tvat-??-[1-6].csv"):
        (out / f"{path.name.removeprefix('tvat-')}.bz2").write_bytes(bz2.compress(path.read_bytes()))


def nexmon(download: Path, out: Path) -> None:
    """Keeps every second packet, and scales each take to 7 bits, with its 99th percentile at 100."""
    people = defaultdict(dict)
    for path in _find(download, "user_*_sample_*.csv"):
        person, take = _numbers(path.name)[:2]
        amplitudes = np.loadtxt(path, delimiter=",")[::2]
        scaled = (100 * amplitudes / np.percentile(amplitudes, 99)).round().clip(0, 127)
        people[person][f"{path.parent.name.replace(' ', '')}-{take}"] = scaled.astype(np.int8)
    for person, takes in people.items():
        np.savez_compressed(out / f"person{person}.npz", **takes)


def hapt(download: Path, out: Path) -> None:
    def recordings() -> Iterator[Recording]:
        for path in _find(download, "acc_exp*_user*.txt"):
            experiment, person = _numbers(path.name)
            signal = np.hstack([np.loadtxt(path), np.loadtxt(path.with_name(path.name.replace("acc", "gyro")))])
            label, spans = np.full(len(signal), -1), np.loadtxt(path.with_name("labels.txt"), int, ndmin=2)
            for activity, first, last in spans[spans[:, 0] == experiment, 2:]:
                label[first - 1 : last] = activity - 1
            yield Recording(person, experiment, signal, label)

    _save(out, recordings(), HAPT_CLASSES, 50, _channels(acc="g", gyro="rad/s"))


def usc_had(download: Path, out: Path) -> None:
    """The label comes from the file's name, because Subject14/a3t2.mat states the wrong one inside."""
    from scipy.io import loadmat

    def recordings() -> Iterator[Recording]:
        for path in _find(download, "Subject*/a*t*.mat"):
            person, activity, trial = _numbers(path.parent.name + path.name)
            yield Recording(person, 5 * (activity - 1) + trial - 1, loadmat(path)["sensor_readings"], activity - 1)

    _save(out, recordings(), USC_HAD_CLASSES, 100, _channels(acc="g", gyro="deg/s"))


def dsads(download: Path, out: Path) -> None:
    """Joins the 5 s segments where they seem to follow each other. The set does not say where they do."""

    def recordings() -> Iterator[Recording]:
        for first in _find(download, "a??/p?/s01.txt"):
            activity, person = _numbers(first.parents[1].name + first.parent.name)
            label, paths = activity - 1, sorted(first.parent.glob("s??.txt"))[:DSADS_SEGMENTS]
            segments = np.stack([np.loadtxt(path, delimiter=",") for path in paths])
            magnetic = segments.reshape(*segments.shape[:2], len(DSADS_PLACES), 9)[..., 6:]
            jumps = abs(magnetic[1:, 0] - magnetic[:-1, -1]).mean((1, 2)) > 5 * abs(np.diff(magnetic, axis=1)).mean()
            starts = np.flatnonzero(jumps | (label in DSADS_STAIRS)) + 1  # Few segments of stairs follow each other.
            for start, run in zip((0, *starts), np.split(segments, starts), strict=True):
                signal = np.vstack(run)
                yield Recording(person, 100 * label + start, signal, np.where(signal.any(1), label, -1))  # 0 pads.

    sensors = _channels(acc="m/s^2", gyro="rad/s", mag="a.u.")
    channels = [one | {"name": f"{place}_{one['name']}"} for place in DSADS_PLACES for one in sensors]
    _save(out, recordings(), DSADS_CLASSES, 25, channels)


def weda(download: Path, out: Path) -> None:
    """The watch stamps batches on arrival, so each sensor's samples are spread evenly over its recording."""
    with _find(download, "fall_timestamps.csv")[0].open() as file:
        falls = {row["filename"]: (float(row["start_time"]), float(row["end_time"])) for row in csv.DictReader(file)}

    def recordings() -> Iterator[Recording]:
        for path in _find(download, "50Hz/[DF]??/U??_R??_accel.csv"):
            take = path.name.removesuffix("_accel.csv")
            movement, person, trial = _numbers(path.parent.name + take)
            files = (path, path.with_name(f"{take}_gyro.csv"))
            tables = [np.loadtxt(file, delimiter=",", skiprows=1) for file in files]
            time = np.arange(int(WEDA_RATE_HZ * min(table[-1, 0] for table in tables))) / WEDA_RATE_HZ
            axes = [(np.linspace(0, table[-1, 0], len(table)), axis) for table in tables for axis in table.T[1:]]
            signal, label = np.column_stack([np.interp(time, *one) for one in axes]), movement - 1
            if path.parent.name.startswith("F"):
                start, end = falls[f"{path.parent.name}/{take}"]
                movement, label = 20 + movement, np.where((start <= time) & (time <= end), WEDA_FALL, -1)
            yield Recording(person, 100 * trial + movement, signal, label)

    _save(out, recordings(), WEDA_CLASSES, WEDA_RATE_HZ, _channels(acc="m/s^2", gyro="rad/s"))


def captures(download: Path, out: Path) -> None:
    for name, (clone, blob) in CAPTURES.items():
        content = subprocess.check_output(["git", "-C", download / clone, "cat-file", "blob", blob])
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_bytes(content[: CAPTURE_BYTES.get(name)])


def _find(download: Path, pattern: str) -> list[Path]:
    if paths := sorted(path for path in download.rglob(pattern) if "__MACOSX" not in path.parts):
        return paths
    raise FileNotFoundError(f"nothing under {download} matches {pattern}")


def _numbers(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", name)]


def _channels(**units: str) -> list[dict[str, str]]:
    return [{"name": f"{sensor}_{axis}", "unit": unit} for sensor, unit in units.items() for axis in "xyz"]


def _save(out: Path, recordings: Iterable[Recording], classes: str, rate_hz: int, channels: list[dict]) -> None:
    people = defaultdict(list)
    for one in sorted(recordings, key=lambda one: one.number):
        people[one.person].append(one)
    for person, own in people.items():
        np.savez_compressed(
            out / f"subject{person:02}.npz",
            signal=np.vstack([one.signal for one in own]).astype(np.float16),  # As for the published figures.
            label=np.concatenate([np.broadcast_to(one.label, len(one.signal)) for one in own]).astype(np.int8),
            recording=np.concatenate([np.full(len(one.signal), one.number, np.int16) for one in own]),
        )
    about = {"classes": classes.split(), "rate_hz": rate_hz, "channels": channels}
    (out / "dataset.json").write_text(json.dumps(about, indent=1))


SETS = {convert.__name__: convert for convert in (wiar, esp32, nexmon, hapt, usc_had, dsads, weda, captures)}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("download", type=Path)
    parser.add_argument("data", type=Path)
    options = parser.parse_args(arguments)
    (options.data / options.set).mkdir(parents=True, exist_ok=True)
    try:
        SETS[options.set](options.download, options.data / options.set)
    except (OSError, subprocess.CalledProcessError) as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
